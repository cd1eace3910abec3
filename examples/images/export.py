"""Saves timm's pretrained ResNet-50 and its labels in a folder of models."""

import argparse
from pathlib import Path

import timm
import torch
from timm.data import ImageNetInfo

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", type=Path)
folder = parser.parse_args().folder / "resnet50"
folder.mkdir(parents=True, exist_ok=True)
network = timm.create_model("resnet50.a1_in1k", pretrained=True).eval()
torch.onnx.export(
    torch.nn.Sequential(network, torch.nn.Softmax(1)),
    (torch.zeros(1, 3, 224, 224),),
    folder / "model.onnx",
    input_names=["image"],
    output_names=["scores"],
    dynamo=False,
)
labels = map(ImageNetInfo().index_to_description, range(1000))
(folder / "labels.txt").write_text("\n".join(labels))
(folder / "config.pbtxt").write_text(
    'output { name: "scores" label_filename: "labels.txt" }\n'
)
