"""Times Inlay and ONNX Runtime in turn, each in its own process."""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

BUILD = Path(__file__).parents[1] / "build"
Arrays = dict[str, Any]
# ONNX Runtime's own error is well inside this share of the largest output.
TOLERANCE = 1e-4


def output_of(*command: object) -> str:
    parts = [str(part) for part in command]
    return subprocess.run(parts, check=True, stdout=subprocess.PIPE, text=True).stdout


def median_ms(call: Callable[[], object], seconds: float) -> float:
    """Warms up for a tenth of the time, as `inlay bench` does."""
    samples: list[float] = []
    for budget in (seconds / 10, seconds):
        samples = []
        end = time.perf_counter() + budget
        while len(samples) < 3 or time.perf_counter() < end:
            start = time.perf_counter()
            call()
            samples.append(time.perf_counter() - start)
    return statistics.median(samples) * 1000


@dataclass
class Comparison:
    """The figures of two contestants, round by round."""

    first: list[float]
    second: list[float]

    @property
    def ratios(self) -> list[float]:
        return [b / a for a, b in zip(self.first, self.second, strict=True)]

    @property
    def ratio(self) -> float:
        """The second's figure over the first's."""
        return statistics.median(self.ratios)

    def cells(self) -> list[str]:
        medians = map(statistics.median, (self.first, self.second))
        return [
            *(f"{m:.3g}" if m < 100 else f"{m:.0f}" for m in medians),
            f"**{self.ratio:.2f}**",
            f"{min(self.ratios):.2f} to {max(self.ratios):.2f}",
        ]


def alternate(
    first: Callable[[], float], second: Callable[[], float], rounds: int
) -> Comparison:
    pairs = [(first(), second()) for _ in range(rounds)]
    return Comparison([a for a, _ in pairs], [b for _, b in pairs])


def save_inputs(inputs: Arrays, folder: Path) -> list[str]:
    """Returns the flags that give the saved inputs to `inlay`."""
    folder.mkdir()
    flags = []
    for name, array in inputs.items():
        np.save(folder / name, array)
        flags += ["--input", f"{name}={folder / name}.npy"]
    return flags


def against_onnxruntime(
    model: Path,
    inputs: Arrays,
    threads: int,
    rounds: int,
    seconds: float,
    tolerance: float = TOLERANCE,
) -> Comparison:
    """Also fails unless the two engines' outputs agree."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        flags = [*save_inputs(inputs, folder / "in"), "--threads", str(threads)]
        inlay = BUILD / "inlay"
        output_of(inlay, "run", model, *flags, "--output-dir", folder / "out")

        def ours() -> float:
            text = output_of(
                inlay, "bench", model, *flags, "--json", "--seconds", seconds
            )
            return float(json.loads(text)["p50_ms"])

        def theirs() -> float:
            worker = Path(__file__).with_name("onnxruntime_worker.py")
            return float(
                output_of(
                    sys.executable, worker, model, folder, threads, seconds, tolerance
                )
            )

        return alternate(ours, theirs, rounds)
