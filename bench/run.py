"""Measures every figure in docs/performance.md, and prints them as Markdown.

Run it on an idle machine, with a folder that export_models.py has filled.
"""

import argparse
import json
import statistics
import tempfile
from collections.abc import Callable
from pathlib import Path

import onnxruntime
import serving
from movement_graphs import movement_graphs
from report import Settings, cpu, image, row, shape_flags, table, text
from timing import BUILD, Arrays, against_onnxruntime, output_of

VERSUS = ["Inlay ms", "ONNX Runtime ms", "Speed-up", "Spread"]


def workloads(settings: Settings) -> list[tuple[str, Path, Arrays]]:
    rows = [
        ("ResNet-50", "resnet50", image()),
        ("MobileNetV2", "mobilenet_v2", image()),
        ("ShuffleNetV2 1.0", "shufflenet_v2_x1_0", image()),
        ("Swin-T", "swin_t", image()),
    ]
    for name, stem in [
        ("MiniLM-L6", "minilm"),
        ("all-MiniLM-L6-v2", "minilm_pretrained"),
        ("BERT-base", "bert_base"),
    ]:
        typed = stem == "minilm_pretrained"
        rows += [(f"{name}, {n} tokens", stem, text(n, typed)) for n in (16, 128)]
    return [
        (name, settings.folder / f"{stem}.onnx", inputs)
        for name, stem, inputs in rows
        if settings.only in name
    ]


def models(settings: Settings) -> None:
    table("Models", "Model", "Threads", *VERSUS)
    for name, model, inputs in workloads(settings):
        for threads in (1, 2):
            result = against_onnxruntime(
                model, inputs, threads, settings.rounds, settings.seconds
            )
            row(name, threads, *result.cells())


def movement(settings: Settings) -> None:
    table("Moving data, two threads", "Graph", "Size", *VERSUS)
    speedups = []
    for label, size in [("256 KB", 256 << 10), ("32 MB", 32 << 20)]:
        for name, graph in movement_graphs(size).items():
            if settings.only not in name:
                continue
            with tempfile.TemporaryDirectory() as folder:
                model = Path(folder, "graph.onnx")
                graph.save(model)
                result = against_onnxruntime(
                    model, graph.inputs, 2, settings.rounds, settings.seconds / 4
                )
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
    for name, model, inputs in workloads(settings):
        flags = shape_flags(inputs)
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


def native(settings: Settings) -> None:
    output_of("cmake", "--build", BUILD, "--target", "raster_bench", "cache_bench")
    print(output_of(BUILD / "bench/raster_bench"), end="")
    for stem in ("minilm", "minilm_pretrained"):
        print(
            output_of(BUILD / "bench/cache_bench", settings.folder / f"{stem}.onnx"),
            end="",
        )


SUITES: dict[str, Callable[[Settings], None]] = {
    suite.__name__: suite
    for suite in (models, movement, plans, native, *serving.SUITES)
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
    args = parser.parse_args()
    print(f"{cpu()}; ONNX Runtime {onnxruntime.__version__}")
    for suite in args.suite or SUITES:
        SUITES[suite](Settings(args.folder, args.rounds, args.seconds, args.only))


if __name__ == "__main__":
    main()
