"""Times engines in turn, each in its own process.

A worker is given a model, and a folder whose subfolders 0, 1, ... each hold one
case's inputs. It saves the first case's outputs there as out0.npy, out1.npy, ...
and prints "ms" and its time to load. Then, for each number of seconds that it
reads, it runs the cases for that long and prints "ms" and their time.
"""

import contextlib
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

BUILD = Path(__file__).parents[1] / "build"
Arrays = dict[str, Any]
# ONNX Runtime's own error is well inside this share of the largest output.
TOLERANCE = 1e-4
# The same, for a model with convolutions that Winograd's method computes.
WINOGRAD_TOLERANCE = 1e-3


def output_of(*command: object) -> str:
    parts = [str(part) for part in command]
    return subprocess.run(parts, check=True, stdout=subprocess.PIPE, text=True).stdout


def memory_mib(pid: int, field: str) -> float:
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if field in line) / 1024


def median_ms(call: Callable[[], object], seconds: float) -> float:
    """Warms up for a tenth of the time, as `inlay bench` does."""
    samples: list[float] = []
    for budget in (seconds / 10, seconds):
        samples = []
        end = time.perf_counter() + budget
        while not samples or time.perf_counter() < end:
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

    def fine_cells(self) -> list[str]:
        """For a difference near the noise: with the ratio's 95% confidence interval
        in place of its range. It is the sign test's, so rounds must be independent."""
        ratios = sorted(self.ratios)
        assert len(ratios) >= 6, "a 95% interval needs six rounds"
        outside = max(0, int((len(ratios) - 1.96 * len(ratios) ** 0.5 - 1) / 2))
        return [
            *self.cells()[:2],
            f"**{self.ratio:.3f}**",
            f"{ratios[outside]:.3f} to {ratios[-1 - outside]:.3f}",
        ]


def alternate(
    first: Callable[[], float], second: Callable[[], float], rounds: int
) -> Comparison:
    pairs = [(first(), second()) for _ in range(rounds)]
    return Comparison([a for a, _ in pairs], [b for _, b in pairs])


Timer = contextlib.AbstractContextManager[Callable[[], float]]


ROUNDS_PER_START = 5


def alternate_starts(
    first: Callable[[], Timer], second: Callable[[], Timer], starts: int
) -> Comparison:
    """Where a process's memory lies changes its speed by some percent. So both are
    started several times, and take turns to go first. Each start gives one round of
    the result: its median one."""
    result = Comparison([], [])
    for attempt in range(starts):
        order = 1 if attempt % 2 == 0 else -1
        with contextlib.ExitStack() as stack:
            timers = [
                stack.enter_context(start()) for start in [first, second][::order]
            ]
            more = alternate(timers[0], timers[1], ROUNDS_PER_START)
        if order < 0:
            more = Comparison(more.second, more.first)
        middle = more.ratios.index(statistics.median_low(more.ratios))
        result.first.append(more.first[middle])
        result.second.append(more.second[middle])
    return result


class Worker:
    def __init__(self, process: "subprocess.Popen[str]", folder: Path) -> None:
        self.process = process
        self.load_ms = self._read()
        self.outputs = [np.load(path) for path in sorted(folder.glob("out*.npy"))]

    def _read(self) -> float:
        for line in self.process.stdout or []:
            if line.startswith("ms "):
                return float(line[3:])
        raise RuntimeError(f"{self.process.args!r} failed")

    def time(self, seconds: float) -> float:
        time.sleep(0.06)  # The last engine's threads spin for up to 50 ms.
        print(seconds, file=self.process.stdin, flush=True)
        return self._read()

    def peak_mib(self) -> float:
        return memory_mib(self.process.pid, "VmHWM")

    def error_from(self, other: "Worker") -> float:
        pairs = zip(self.outputs, other.outputs, strict=True)
        return float(np.max([error_between(ours, theirs) for ours, theirs in pairs]))


def error_between(actual: Any, expected: Any) -> float:
    """As a share of the largest magnitude."""
    if (actual.shape, actual.dtype) != (expected.shape, expected.dtype):
        return np.inf
    return float(np.abs(actual - expected).max() / (np.abs(expected).max() or 1))


@contextlib.contextmanager
def worker(
    engine: str,
    model: Path,
    cases: list[Arrays],
    threads: int,
    variant: str = "",
    build: Path = BUILD,
) -> Iterator[Worker]:
    with tempfile.TemporaryDirectory() as folder:
        for number, inputs in enumerate(cases):
            Path(folder, str(number)).mkdir()
            for name, array in inputs.items():
                np.save(Path(folder, str(number), f"{name}.npy"), array)
        command = [
            sys.executable,
            str(Path(__file__).with_name("peer_worker.py")),
            engine,
        ]
        if engine == "Inlay":
            command = [str(build / "bench/engine_worker")]
        command += [str(model), folder, str(threads), variant]
        pipe = subprocess.PIPE
        with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True) as process:
            yield Worker(process, Path(folder))


def build(*targets: str) -> None:
    output_of("cmake", "--build", BUILD, "--target", *targets)


def against_onnxruntime(
    model: Path,
    inputs: Arrays,
    rounds: int,
    seconds: float,
    tolerance: float = TOLERANCE,
) -> Comparison:
    """On two threads. Fails unless the two engines' outputs agree."""
    with (
        worker("Inlay", model, [inputs], 2) as ours,
        worker("ONNX Runtime", model, [inputs], 2) as theirs,
    ):
        assert ours.error_from(theirs) <= tolerance, f"the engines disagree on {model}"
        return alternate(
            lambda: ours.time(seconds), lambda: theirs.time(seconds), rounds
        )
