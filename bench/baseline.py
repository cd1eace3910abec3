"""Compares this build's speed with another's, and prints the ratios as Markdown.

The other build folder needs its targets inlay and engine_worker. Run it on an idle
machine, with a folder that export_models.py has filled.
"""

import argparse
import contextlib
import statistics
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import peers
import precision
import serving
from report import Settings, cpu, row, shape_flags, table, text
from servers import started
from timing import BUILD, Arrays, Comparison, Timer, alternate_starts, build, worker

COLUMNS = ["This", "Other", "Speed-up", "95% interval"]


def compare(start: Callable[[Path], Timer], other: Path, starts: int) -> Comparison:
    return alternate_starts(partial(start, BUILD), partial(start, other), starts)


def engine(settings: Settings, other: Path) -> None:
    in_process(peers.workloads(settings), settings, other)


def quantised(settings: Settings, other: Path) -> None:
    in_process(precision.quantised_workloads(settings), settings, other)


def in_process(
    workloads: list[tuple[str, Path, list[Arrays]]], settings: Settings, other: Path
) -> None:
    @contextlib.contextmanager
    def start(
        model: Path, cases: list[Arrays], threads: int, folder: Path
    ) -> Iterator[Callable[[], float]]:
        with worker("Inlay", model, cases, threads, build=folder) as process:
            yield lambda: process.time(settings.seconds)

    for threads in (1, 2):
        table(f"Threads: {threads}, ms", "Model", *COLUMNS)
        ratios = []
        for name, model, cases in workloads:
            result = compare(
                partial(start, model, cases, threads), other, settings.rounds
            )
            ratios.append(result.ratio)
            row(name, *result.fine_cells())
        mean = statistics.geometric_mean(ratios)
        row("Geometric mean", "", "", f"**{mean:.3f}**", "")


def server(settings: Settings, other: Path) -> None:
    table("Served, ms for each answer", "Model", "Clients", *COLUMNS)
    ports = ["--http-port=0", "--grpc-port=0", "--metrics-port=0"]

    @contextlib.contextmanager
    def start(
        model: Path, flags: list[str], folder: Path
    ) -> Iterator[Callable[[], float]]:
        with started(folder / "inlay", "serve", model, *ports) as target:
            rate = partial(serving.rate_of, target, model.stem, settings.seconds)
            rate(*flags)  # Until every shape has its plan.
            yield lambda: 1000 / rate(*flags)

    with tempfile.TemporaryDirectory() as folder:
        trivial, _ = serving.trivial(Path(folder))
        minilm = settings.folder / "minilm.onnx"
        for model, clients, shapes in [
            *((trivial, clients, []) for clients in (1, 4, 16, 64)),
            (minilm, 1, shape_flags(text(16))),
            (minilm, 16, [serving.MIXED]),
            (settings.folder / "resnet50.onnx", 4, []),
        ]:
            flags = [f"--concurrency={clients}", *shapes]
            result = compare(partial(start, model, flags), other, settings.rounds)
            row(model.stem, clients, *result.fine_cells())


SUITES = {suite.__name__: suite for suite in (engine, quantised, server)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("other", type=Path, help="the other build folder")
    parser.add_argument("--suite", action="append", choices=SUITES, help="default: all")
    parser.add_argument("--only", default="", help="only the engine's rows with this")
    parser.add_argument("--starts", type=int, default=10, help="of each build")
    parser.add_argument(
        "--seconds", type=float, default=0.1, help="per build and round"
    )
    args = parser.parse_args()
    settings = Settings(args.folder, args.starts, args.seconds, args.only, None)
    print(cpu())
    build("inlay", "engine_worker")
    for suite in args.suite or SUITES:
        SUITES[suite](settings, args.other)


if __name__ == "__main__":
    main()
