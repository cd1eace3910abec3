"""Runs the fuzzers, starting from files that the tests make.

Their corpora, and any input that fails, are kept in build-sanitized/fuzzing.
"""

import argparse
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).parents[2]
BUILD = ROOT / "build-sanitized"
WORK = BUILD / "fuzzing"
TARGETS = ["onnx", "mnn", "tflite", "trees", "folder", "tokenizer"]
TARGETS += ["image", "template", "cache", "npy", "grpc", "http"]
SAMPLE_RUNS = 3000  # After the seeds themselves.
# AddressSanitizer's own memory grows by gigabytes, so the bound is on one allocation.
# With it, a graph of half the most nodes that are allowed takes 40 s to read.
FLAGS = ["-timeout=120", "-print_funcs=0", "-rss_limit_mb=8000", "-malloc_limit_mb=512"]


def fuzz(target, seconds):
    """Returns whether it found nothing."""
    folder = WORK / target
    if not seconds:  # The sample starts from the seeds alone, so that it repeats.
        shutil.rmtree(folder / "sample", ignore_errors=True)
    corpus = folder / ("corpus" if seconds else "sample")
    corpus.mkdir(parents=True, exist_ok=True)
    seeds = WORK / "seeds" / target
    runs = len(list(seeds.iterdir())) + SAMPLE_RUNS
    limits = [f"-max_total_time={seconds}"] if seconds else ["-seed=1", f"-runs={runs}"]
    program = BUILD / f"tests/fuzz/{target}_fuzzer"
    with (folder / "log").open("w") as log:
        result = subprocess.run(
            [program, corpus, seeds, *FLAGS, *limits],
            cwd=folder,
            stderr=log,
        )
    lines = (folder / "log").read_text(errors="replace").splitlines()
    print(
        f"{target}:", *lines[-60 if result.returncode else -1 :], sep="\n  ", flush=True
    )
    return result.returncode == 0


def make_seeds():
    """Unless they are newer than the tests that they come from."""
    models = WORK / "models"  # It is made last.
    changed = max(path.stat().st_mtime for path in ROOT.glob("tests/e2e/**/*.py"))
    if models.exists() and models.stat().st_mtime > changed:
        return
    for folder in (models, WORK / "seeds"):
        shutil.rmtree(folder, ignore_errors=True)
    subprocess.run([sys.executable, ROOT / "tests/e2e/fuzz_seeds.py", WORK], check=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--seconds", type=int, help="for each; by default, a seeded sample"
    )
    parser.add_argument("--only", action="append", choices=TARGETS)
    args = parser.parse_args()
    make_seeds()
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        clean = list(pool.map(lambda t: fuzz(t, args.seconds), args.only or TARGETS))
    sys.exit(0 if all(clean) else 1)


if __name__ == "__main__":
    main()
