"""Fills a folder with the language models that the generation benchmark reads.

It needs torch, transformers and onnxruntime-genai.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import torch
from huggingface_hub import snapshot_download
from transformers import AutoTokenizer, LlamaConfig, LlamaForCausalLM


def export(source: Path, target: Path) -> None:
    if target.exists():
        return
    with tempfile.TemporaryDirectory() as scratch:
        builder = [sys.executable, "-m", "onnxruntime_genai.models.builder"]
        places = ["-i", str(source), "-o", str(target), "-c", scratch]
        subprocess.run([*builder, *places, "-p", "int4", "-e", "cpu"], check=True)


def main(folder: Path) -> None:
    small = folder / "smollm2_bf16"
    files = ["*.json", "model.safetensors"]
    if not small.exists():
        name = "HuggingFaceTB/SmolLM2-135M-Instruct"
        small.symlink_to(snapshot_download(name, allow_patterns=files))
    export(small, folder / "smollm2_int4")
    # Llama 3.2 1B's layers, with the small model's vocabulary: 1.07 billion weights.
    config = LlamaConfig(
        vocab_size=49152,
        hidden_size=2048,
        intermediate_size=8192,
        num_hidden_layers=16,
        num_key_value_heads=8,
        tie_word_embeddings=True,
    )
    with tempfile.TemporaryDirectory() as scratch:
        LlamaForCausalLM(config).to(torch.bfloat16).save_pretrained(scratch)
        AutoTokenizer.from_pretrained(small).save_pretrained(scratch)
        export(Path(scratch), folder / "random_1b_int4")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
