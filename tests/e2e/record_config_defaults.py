"""Rewrites tests/golden/config_defaults.json from transformers' config classes.

It needs transformers, which the tests themselves do not.
"""

import dataclasses
import json
from pathlib import Path

import transformers

GOLDEN = Path(__file__).parents[1] / "golden/config_defaults.json"
TYPES = "bert camembert distilbert llama mistral modernbert mpnet qwen2 qwen3 resnet"
TYPES += " roberta vit xlm-roberta"


def defaults_of(model_type):
    """As they are declared, before any is derived from another."""
    fields = dataclasses.fields(transformers.CONFIG_MAPPING[model_type])
    kinds = int | float | str | tuple
    return {f.name: f.default for f in fields if isinstance(f.default, kinds)}


if __name__ == "__main__":
    lines = (f'"{name}": {json.dumps(defaults_of(name))}' for name in TYPES.split())
    GOLDEN.write_text("{\n" + ",\n".join(lines) + "\n}\n")
