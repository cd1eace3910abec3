"""The suites for quantised files, and for float files at a lower precision."""

import contextlib
import os
import pydoc_data.topics
import re
import statistics
from pathlib import Path

import numpy as np
import quantize
from peers import file_for, workloads
from report import Settings, image, row, table, text
from servers import infer, served
from sklearn.datasets import load_sample_images
from timing import Arrays, Comparison, alternate, worker
from tokenizers import Tokenizer
from tritonclient.grpc import InferenceServerClient

PEERS = ["ONNX Runtime", "OpenVINO"]


def quantised_workloads(settings: Settings) -> list[tuple[str, Path, list[Arrays]]]:
    rows = [
        (f"{name}, {tokens} tokens", quantize.dynamic, stem, text(tokens))
        for name, stem in [("MiniLM-L6", "minilm"), ("BERT-base", "bert_base")]
        for tokens in (16, 128)
    ]
    rows += [
        ("ResNet-50", quantize.static, "resnet50", image()),
        ("MobileNetV2", quantize.static, "mobilenet_v2", image()),
    ]
    return [
        (name, convert(settings.folder / f"{stem}.onnx"), [inputs])
        for name, convert, stem, inputs in rows
        if settings.only in name
    ]


def quantised(settings: Settings) -> None:
    """Each engine's error is from ONNX Runtime's answer with exact sums."""
    table(
        "Quantised files, two threads, ms",
        "Model",
        "Inlay",
        *PEERS,
        "Speed-up",
        "Spread",
        "Error",
        *(f"{peer}'s" for peer in PEERS),
    )
    ratios = []
    for name, model, cases in quantised_workloads(settings):
        with contextlib.ExitStack() as stack:
            workers = [
                stack.enter_context(worker(engine, file_for(engine, model), cases, 2))
                for engine in ["Inlay", *PEERS]
            ]
            times = np.array(
                [
                    [w.time(settings.seconds) for w in workers]
                    for _ in range(settings.rounds)
                ]
            )
        with worker("ONNX Runtime", model, cases, 2, "exact") as exact:
            errors = [w.error_from(exact) for w in workers]
        # A level that rounds the other way spreads through later layers.
        assert errors[0] <= 0.05, errors
        medians = np.median(times, axis=0)
        result = Comparison(list(times[:, 0]), list(times[:, 1 + medians[1:].argmin()]))
        ratios.append(result.ratio)
        row(
            name,
            *(f"{ms:.3g}" for ms in medians),
            *result.cells()[2:],
            *(f"{error:.1e}" for error in errors),
        )
    row(
        "Geometric mean",
        *[""] * 3,
        f"**{statistics.geometric_mean(ratios):.2f}**",
        *[""] * 4,
    )


def lowered(settings: Settings, precision: str, rival: str, variant: str) -> None:
    table(
        f"--precision {precision}, two threads, ms",
        "Model",
        precision,
        f"{rival} {variant}",
        "Speed-up",
        "Spread",
        "Error",
    )
    ratios = []
    for name, model, cases in workloads(settings):
        with (
            worker("Inlay", model, cases, 2, precision) as ours,
            worker(rival, file_for(rival, model), cases, 2, variant) as theirs,
            worker("Inlay", model, cases, 2) as exact,
        ):
            result = alternate(
                lambda: ours.time(settings.seconds),
                lambda: theirs.time(settings.seconds),
                settings.rounds,
            )
        ratios.append(result.ratio)
        row(name, *result.cells(), f"{ours.error_from(exact):.1e}")
    row(
        "Geometric mean", "", "", f"**{statistics.geometric_mean(ratios):.2f}**", "", ""
    )


def int8(settings: Settings) -> None:
    lowered(settings, "int8", "Inlay", "f32")


def bf16(settings: Settings) -> None:
    if "avx512_bf16" in Path("/proc/cpuinfo").read_text():
        lowered(settings, "bf16", "OpenVINO", "bf16")
    else:
        print("\nThis CPU has no AVX512-BF16, so bf16 is not timed.")


def manual_sentences() -> list[str]:
    """Four hundred, from Python's own manual."""
    prose = " ".join(" ".join(pydoc_data.topics.topics.values()).split())
    found = sorted(set(re.findall(r"[A-Z][a-z][^.]{8,400}\.", prose)))
    return found[:: len(found) // 400][:400]


def sentences(folder: Path) -> list[Arrays]:
    tokenizer = Tokenizer.from_file(str(folder / "minilm_tokenizer.json"))
    cases = []
    for sentence in manual_sentences():
        tokens = tokenizer.encode(sentence)
        ids = np.array([tokens.ids[: sum(tokens.attention_mask)]], np.int64)
        cases.append(
            {
                "input_ids": ids,
                "attention_mask": np.ones_like(ids),
                "token_type_ids": np.zeros_like(ids),
            }
        )
    return cases


def photographs() -> list[Arrays]:
    """Crops of scikit-learn's two, at two scales."""
    mean, deviation = np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])
    crops = [
        np.pad(photo, [(11, 11), (0, 0), (0, 0)], "edge")[y::step, x::step][:224, :224]
        for photo in load_sample_images().images
        for step, ys, xs in [
            (1, range(0, 201, 100), range(0, 401, 100)),
            (2, [0], range(0, 193, 48)),
        ]
        for y in ys
        for x in xs
    ]
    return [
        {
            "image": ((crop / 255 - mean) / deviation)
            .astype("f")
            .transpose(2, 0, 1)[None]
        }
        for crop in crops
    ]


def answers(model: Path, precision: str, cases: list[Arrays]) -> np.ndarray:
    """A row for each case: its first output, averaged over any tokens."""
    with (
        served(model, f"--precision={precision}") as server,
        InferenceServerClient(server.address) as client,
    ):
        outputs = [
            next(iter(infer(client, model.stem, case).values())) for case in cases
        ]
    return np.array([y.reshape(-1, y.shape[-1]).mean(0) for y in outputs], "d")


def accuracy(settings: Settings) -> None:
    """Without AVX512-BF16, the kernels compute what its instruction would."""
    os.environ["INLAY_TEST_EMULATE_BF16"] = "1"
    table(
        "Pretrained models, against f32",
        "Model",
        "Precision",
        "Inputs",
        "Mean cosine",
        "Least",
        "Same top class",
        "Widest gap",
    )
    for name, stem, cases in [
        ("MiniLM-L6", "minilm_pretrained", sentences(settings.folder)),
        ("ResNet-50", "resnet50_pretrained", photographs()),
    ]:
        model = settings.folder / f"{stem}.onnx"
        exact = answers(model, "f32", cases)
        for precision in ["bf16", "int8"]:
            rounded = answers(model, precision, cases)
            cosines = (
                (exact * rounded).sum(1)
                / np.linalg.norm(exact, axis=1)
                / np.linalg.norm(rounded, axis=1)
            )
            same = (exact.argmax(1) == rounded.argmax(1)).sum()
            # How far apart f32 had the two classes, where they differ.
            chosen = exact[np.arange(len(cases)), rounded.argmax(1)]
            gap = (exact.max(1) - chosen).max()
            row(
                name,
                precision,
                len(cases),
                f"{cosines.mean():.6f}",
                f"{cosines.min():.6f}",
                *([same, f"{gap:.2g}"] if "image" in cases[0] else ["", ""]),
            )


SUITES = (quantised, int8, bf16, accuracy)
