"""What every suite shares: its settings, its inputs, and Markdown tables."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from timing import Arrays

# Skewed like sentences' lengths: the median is 21, and the mean 25.
LENGTHS = [
    *(21, 18, 29, 21, 14, 24, 43, 35, 13, 9, 13, 20, 4, 17, 9, 12, 14, 16, 25, 37, 18),
    *(45, 13, 24, 34, 21, 12, 11, 15, 22, 10, 17, 18, 27, 22, 24, 13, 18, 32, 49, 9),
    *(49, 45, 32, 23, 16, 48, 65, 59, 44, 24, 9, 20, 29, 9, 25, 25, 30, 9, 13, 15, 9),
    *(57, 14),
]


@dataclass
class Settings:
    folder: Path
    rounds: int
    seconds: float
    only: str
    chart: Path | None


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def table(title: str, *columns: str) -> None:
    print(f"\n## {title}\n")
    row(*columns)
    row(*["---"] * len(columns))


def image() -> Arrays:
    return {
        "image": np.random.default_rng(0).standard_normal((1, 3, 224, 224), np.float32)
    }


def text(tokens: int, typed: bool = False) -> Arrays:
    ids = np.random.default_rng(0).integers(1000, 30000, (1, tokens))
    inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids)}
    return inputs | ({"token_type_ids": np.zeros_like(ids)} if typed else {})


def shape_flags(inputs: Arrays) -> list[str]:
    return [f"--shape={k}={'x'.join(map(str, v.shape))}" for k, v in inputs.items()]


def cpu() -> str:
    lines = Path("/proc/cpuinfo").read_text().split("\n\n")[0].splitlines()
    info = {k.strip(): v.strip() for k, _, v in (line.partition(":") for line in lines)}
    return f"{info['model name']} (family {info['cpu family']}, model {info['model']})"
