"""Measures every figure in docs/performance.md, and prints them as Markdown.

Run it on an idle machine, with a folder that export_models.py has filled.
"""

import argparse
import json
import os
import statistics
import tempfile
from collections.abc import Callable
from pathlib import Path

import formats
import isolation
import onnxruntime
import peers
import pipelines
import precision
import serving
from embedding import embedding
from generation import generation
from movement_graphs import call_overhead_ms, movement_graphs
from report import Settings, cpu, row, shape_flags, table
from scaling import scaling
from small import small
from timing import BUILD, against_onnxruntime, build, output_of
from tracing import tracing
from trees import trees

VERSUS = ["Inlay ms", "ONNX Runtime ms", "Speed-up", "Spread"]


def movement(settings: Settings) -> None:
    table("Moving data, two threads", "Graph", "Size", *VERSUS)
    speedups, overhead = [], call_overhead_ms()
    for label, size in [("256 KB", 256 << 10), ("32 MB", 32 << 20)]:
        for name, graph in movement_graphs(size).items():
            if settings.only not in name:
                continue
            with tempfile.TemporaryDirectory() as folder:
                model = Path(folder, "graph.onnx")
                graph.save(model)
                result = against_onnxruntime(
                    model, graph.inputs, settings.rounds, settings.seconds / 4
                )
            result.second = [ms - overhead for ms in result.second]
            speedups.append(result.ratio)
            row(name, label, *result.cells())
    row(
        "Geometric mean",
        "",
        "",
        "",
        f"**{statistics.geometric_mean(speedups):.2f}**",
        "",
    )


def plans(settings: Settings) -> None:
    table(
        "Plans, two threads",
        "Model",
        "Commands",
        "Rasters",
        "Time in copies",
        "Arena / live",
    )
    for name, model, cases in peers.workloads(settings):
        flags = shape_flags(cases[0])
        plan = json.loads(
            output_of(BUILD / "inlay", "explain", model, *flags, "--json")
        )
        (segment,) = plan["segments"]
        kinds = [command["kind"] for command in segment["commands"]]
        timed = ["--profile", "--json", "--threads=2", f"--seconds={settings.seconds}"]
        profile = json.loads(output_of(BUILD / "inlay", "bench", model, *flags, *timed))
        row(
            name,
            len(kinds),
            kinds.count("Raster"),
            f"{profile['profile']['copy_share']:.1%}",
            f"{segment['arena_bytes'] / segment['peak_live_bytes']:.2f}",
        )


def many_threads(settings: Settings) -> None:
    counts = [f"{count} threads" for count in (2, 8, 16, 64)]
    table("Modelled speed-up over one thread", "Model", *counts, "Most time at 64")
    for name, model, (inputs, *others) in peers.workloads(settings):
        if not others:
            tokens = next(iter(inputs.values())).shape[1]
            row(name, output_of(BUILD / "bench/threads_model", model, tokens).strip())


def kernels(settings: Settings) -> None:
    print(output_of(BUILD / "bench/gemm_bench"), end="")


def native(settings: Settings) -> None:
    print(output_of(BUILD / "bench/raster_bench"), end="")
    for stem in ("minilm", "minilm_pretrained"):
        print(
            output_of(BUILD / "bench/cache_bench", settings.folder / f"{stem}.onnx"),
            end="",
        )


SUITES: dict[str, Callable[[Settings], None]] = {
    suite.__name__: suite
    for suite in (
        *peers.SUITES,
        *formats.SUITES,
        *precision.SUITES,
        small,
        movement,
        plans,
        many_threads,
        kernels,
        native,
        scaling,
        *serving.SUITES,
        tracing,
        embedding,
        trees,
        *pipelines.SUITES,
        generation,
        *isolation.SUITES,
    )
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--suite", action="append", choices=SUITES, help="default: all")
    parser.add_argument(
        "--only", default="", help="only the rows with this in their name"
    )
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument(
        "--seconds", type=float, default=0.8, help="per engine and round"
    )
    parser.add_argument(
        "--chart", type=Path, help="draw the peers suite in this SVG file"
    )
    parser.add_argument(
        "--only-avx2", action="store_true", help="hide AVX-512 from every engine"
    )
    args = parser.parse_args()
    settings = Settings(args.folder, args.rounds, args.seconds, args.only, args.chart)
    print(f"{cpu()}; ONNX Runtime {onnxruntime.__version__}")
    build(
        "inlay",
        "engine_worker",
        "echo_server",
        "cache_bench",
        "gemm_bench",
        "raster_bench",
        "threads_model",
        "tokenizer_bench",
    )
    if args.only_avx2:
        build("only_avx2")
        os.environ["LD_PRELOAD"] = str(BUILD / "bench/libonly_avx2.so")
    for suite in args.suite or SUITES:
        SUITES[suite](settings)


if __name__ == "__main__":
    main()
