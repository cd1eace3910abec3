"""Makes a repository of the two pipelines: their configs, and published files."""

import argparse
import json
import shutil
from pathlib import Path

from huggingface_hub import hf_hub_download

DISTILBERT = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
RESNET = "microsoft/resnet-50"
TOKENIZER = ["vocab.txt", "tokenizer_config.json", "config.json"]
FILES = {
    "tokenizer": (DISTILBERT, TOKENIZER),
    "distilbert": (DISTILBERT, [*TOKENIZER, "model.safetensors"]),
    "preprocess": (RESNET, ["preprocessor_config.json"]),
    "resnet": (
        RESNET,
        ["config.json", "preprocessor_config.json", "model.safetensors"],
    ),
}


def write_labels(network: Path, ensemble: Path) -> None:
    names = json.loads((network / "1/config.json").read_text())["id2label"]
    lines = [names[str(index)] + "\n" for index in range(len(names))]
    (ensemble / "labels.txt").write_text("".join(lines))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    shutil.copytree(Path(__file__).parent / "models", folder, dirs_exist_ok=True)
    for model, (source, names) in FILES.items():
        (folder / model / "1").mkdir(parents=True, exist_ok=True)
        for name in names:
            shutil.copyfile(hf_hub_download(source, name), folder / model / "1" / name)
    write_labels(folder / "distilbert", folder / "sentiment")
    write_labels(folder / "resnet", folder / "photograph")


if __name__ == "__main__":
    main()
