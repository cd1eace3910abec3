"""Fills a folder with the models that the benchmarks and opt-in tests use.

Needs PyTorch, torchvision, timm, transformers and onnx, which the rest of the
project does not. Models that are already in the folder are left alone.
"""

import argparse
import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import timm
import torch
import torchvision
import transformers
from huggingface_hub import hf_hub_download

MINILM = "Xenova/all-MiniLM-L6-v2"


def export(
    model: Any,
    example: dict[str, Any],
    path: Path,
    axes: Any = None,
    output: str = "output",
) -> None:
    torch.onnx.export(
        model.eval(),
        tuple(example.values()),
        str(path),
        input_names=list(example),
        output_names=[output],
        dynamic_axes=axes,
        opset_version=17,
        dynamo=False,
    )


def export_vision(make: Callable[[], Any], path: Path) -> None:
    export(make(), {"image": torch.randn(1, 3, 224, 224)}, path)


def export_pretrained_resnet(path: Path) -> None:
    model = timm.create_model("resnet50.a1_in1k", pretrained=True)
    axes = {"image": {0: "batch"}, "output": {0: "batch"}}
    export(model, {"image": torch.randn(1, 3, 224, 224)}, path, axes)


def export_hub_resnet(path: Path) -> None:
    kind = transformers.AutoModelForImageClassification
    example = {"pixel_values": torch.randn(1, 3, 224, 224)}
    export(kind.from_pretrained("microsoft/resnet-50"), example, path, output="logits")


class Encoder(torch.nn.Module):  # type: ignore[misc]
    """BERT's embeddings and encoder, with the mask made additive in the graph."""

    def __init__(self, **sizes: int) -> None:
        super().__init__()
        config = transformers.BertConfig(attn_implementation="eager", **sizes)
        self.bert = transformers.BertModel(config, add_pooling_layer=False)

    def forward(self, input_ids: Any, attention_mask: Any) -> Any:
        lowest = torch.finfo(torch.float32).min
        mask = (1.0 - attention_mask[:, None, None, :].float()) * lowest
        hidden = self.bert.embeddings(input_ids=input_ids)
        return self.bert.encoder(hidden, attention_mask=mask)[0]


def export_encoder(path: Path, **sizes: int) -> None:
    names = ["input_ids", "attention_mask"]
    example = {name: torch.ones(2, 16, dtype=torch.int64) for name in names}
    axes = {name: {0: "batch", 1: "tokens"} for name in [*names, "output"]}
    export(Encoder(**sizes), example, path, axes)


def download(name: str, path: Path) -> None:
    shutil.copyfile(hf_hub_download(MINILM, name), path)


FILES: dict[str, Callable[[Path], None]] = {
    "minilm_pretrained.onnx": partial(download, "onnx/model.onnx"),
    "minilm_tokenizer.json": partial(download, "tokenizer.json"),
    "resnet50_pretrained.onnx": export_pretrained_resnet,
    "resnet50_hub.onnx": export_hub_resnet,
    "minilm.onnx": partial(
        export_encoder,
        num_hidden_layers=6,
        hidden_size=384,
        num_attention_heads=12,
        intermediate_size=1536,
    ),
    "bert_base.onnx": export_encoder,
    **{
        f"{name}.onnx": partial(export_vision, getattr(torchvision.models, name))
        for name in ["resnet50", "mobilenet_v2", "shufflenet_v2_x1_0", "swin_t"]
    },
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    folder.mkdir(parents=True, exist_ok=True)
    for name, make in FILES.items():
        if not (folder / name).exists():
            print("making", name, flush=True)
            torch.manual_seed(0)
            unfinished = folder / f"{name}.part"
            make(unfinished)
            unfinished.rename(folder / name)


if __name__ == "__main__":
    main()
