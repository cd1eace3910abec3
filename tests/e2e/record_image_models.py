"""Rewrites tests/golden/image_models.json from transformers.

It needs PyTorch, which is too large to install for every run of the tests:

    pip install scikit-learn torch transformers
    python tests/e2e/record_image_models.py
"""

import json
import tempfile
from pathlib import Path

import images
import safetensors.numpy
import torch
import transformers
from record_text_models import one_line_each, rounded

CLASSES = "Beit Bit CLIP ConvNext DeiT EfficientNet Levit MobileNetV1 MobileNetV2"
CLASSES += " MobileViT PoolFormer Pvt Segformer Siglip ViT"
VARIED = [
    ("ConvNext", {"size": 40, "crop_pct": 0.9, "resample": 2}),
    ("DeiT", {"size": [20, 30], "crop_size": {"height": 25, "width": 17}}),
    ("EfficientNet", {"rescale_offset": True, "rescale_factor": 1 / 127.5}),
    ("EfficientNet", {"resample": 0, "include_top": False, "image_std": 0.3}),
    ("MobileViT", {"do_flip_channel_order": False, "do_center_crop": False}),
    ("PoolFormer", {"size": {"height": 50, "width": 60}, "crop_size": 32}),
    ("ViT", {"do_resize": False, "do_rescale": False, "do_normalize": False}),
    ("ViT", {"size": {"shortest_edge": 33}, "image_mean": [0.1, 0.2, 0.3]}),
]
SMALL_RESNET = {"embedding_size": 8, "hidden_sizes": [16, 32], "depths": [2, 1]}
SMALL_VIT = {"hidden_size": 16, "num_attention_heads": 2, "num_hidden_layers": 2}
SMALL_VIT |= {"intermediate_size": 24, "image_size": 32, "patch_size": 8}
RANDOM = {
    "resnet": ("resnet", SMALL_RESNET),
    "resnet-early": ("resnet", SMALL_RESNET | {"downsample_in_bottleneck": True}),
    "resnet-basic": (
        "resnet",
        SMALL_RESNET | {"layer_type": "basic", "downsample_in_first_stage": True},
    ),
    "vit": ("vit", SMALL_VIT),
    "vit-many-labels": (
        "vit",
        SMALL_VIT | {"qkv_bias": False, "problem_type": "multi_label_classification"},
    ),
}
LABELS = ["ant", "bee", "cat", "dog", "eel", 'fox, "red"', "gnu"]
PUBLISHED = ["microsoft/resnet-50", "google/vit-base-patch16-224"]


def processors():
    cases = [(name, {}) for name in CLASSES.split()]
    cases += [(name, {"size": 48}) for name in CLASSES.split()] + VARIED
    for number, (name, settings) in enumerate(cases):
        kind = getattr(transformers, f"{name}ImageProcessorPil")
        processor = kind.from_dict(dict(settings))
        results = [
            processor(images.upright(file), return_tensors="np")["pixel_values"]
            for file in images.samples()
        ]
        yield (
            f"{name}{number}",
            {
                "file": {"image_processor_type": f"{name}ImageProcessor"} | settings,
                "answers": [images.fingerprint(result) for result in results],
            },
        )


def random_model(folder, model_type, settings):
    config = transformers.AutoConfig.for_model(model_type, **settings)
    config.id2label = dict(enumerate(LABELS))
    kind = transformers.AutoModelForImageClassification
    kind.from_config(config).save_pretrained(folder)
    weights = safetensors.numpy.load_file(folder / "model.safetensors")
    description = {
        "files": {
            "config.json": json.loads((folder / "config.json").read_text()),
            "preprocessor_config.json": {"size": 32},
        },
        "tensors": {k: v.shape for k, v in weights.items() if v.dtype.kind == "f"},
    }
    images.write_folder(folder, description)
    processor = transformers.AutoImageProcessor.from_pretrained(folder, backend="pil")
    pipeline = transformers.pipeline(
        "image-classification", str(folder), image_processor=processor
    )
    rows = pipeline([images.upright(file) for file in images.samples()], top_k=99)
    scores = [sorted((x["label"], x["score"]) for x in row) for row in rows]
    return description | {"answers": rounded([[s for _, s in row] for row in scores])}


def published_model(name):
    pipeline = transformers.pipeline("image-classification", name)
    answers = {}
    with tempfile.NamedTemporaryFile() as file:
        for photograph in ("china", "flower"):
            for kind, make in images.KINDS.items():
                Path(file.name).write_bytes(make(images.photograph(photograph)))
                answers[f"{photograph} {kind}"] = [
                    [x["label"], round(x["score"], 4)]
                    for x in pipeline(file.name, top_k=2)
                ]
    return answers


if __name__ == "__main__":
    with torch.no_grad(), tempfile.TemporaryDirectory() as scratch:
        parts = {
            "processors": dict(processors()),
            "random": {
                name: random_model(Path(scratch, name), *case)
                for name, case in RANDOM.items()
            },
            "published": {name: published_model(name) for name in PUBLISHED},
        }
    lines = [f'"{name}":{one_line_each(cases)}' for name, cases in parts.items()]
    images.GOLDEN.write_text("{" + ",\n".join(lines) + "}\n")
