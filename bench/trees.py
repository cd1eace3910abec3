"""The suite for tree ensembles, against ONNX Runtime and their own libraries."""

import pickle
import statistics
from functools import partial
from pathlib import Path
from typing import Any

import lightgbm
import numpy as np
import onnx
import onnxmltools
import skl2onnx
import xgboost
from movement_graphs import call_overhead_ms
from onnxmltools.convert.common.data_types import FloatTensorType
from report import Settings, row, table
from sklearn import datasets, ensemble
from timing import (
    TOLERANCE,
    Comparison,
    alternate,
    error_between,
    worker,
)

TRAINING_ROWS, ROWS, FEATURES = 20_000, 1000, 40
# Each is a model, and how many classes it tells apart; 0 for a regression.
MODELS: dict[str, tuple[Any, int]] = {
    "XGBoost, 100 trees of depth 6": (xgboost.XGBClassifier(), 2),
    "XGBoost, 500 trees of depth 8": (
        xgboost.XGBRegressor(n_estimators=500, max_depth=8, learning_rate=0.05),
        0,
    ),
    "XGBoost, 10 classes": (xgboost.XGBClassifier(), 10),
    "LightGBM, 100 trees of 31 leaves": (lightgbm.LGBMClassifier(verbose=-1), 2),
    "LightGBM, 300 trees of 255 leaves": (
        lightgbm.LGBMRegressor(n_estimators=300, num_leaves=255, verbose=-1),
        0,
    ),
    "LightGBM, 10 classes": (lightgbm.LGBMClassifier(verbose=-1), 10),
    "Random forest, 100 full trees": (ensemble.RandomForestClassifier(n_jobs=-1), 2),
    "Random forest, 10 classes": (ensemble.RandomForestClassifier(50, n_jobs=-1), 10),
    "Extra trees, 50 full trees": (
        ensemble.ExtraTreesRegressor(50, max_features=0.3, n_jobs=-1),
        0,
    ),
}
LIBRARIES = {
    "xgboost": ("XGBoost", ".ubj"),
    "lightgbm": ("LightGBM", ".txt"),
    "sklearn": ("scikit-learn", ".pickle"),
}


def data(classes: int) -> tuple[Any, Any]:
    count = TRAINING_ROWS + ROWS
    if classes:
        x, y = datasets.make_classification(
            count, FEATURES, n_informative=20, n_classes=classes, random_state=0
        )
    else:
        x, y = datasets.make_friedman1(count, FEATURES, noise=1, random_state=0)
    return x.astype(np.float32), y


def train(model: Any, x: Any, y: Any, own: Path) -> None:
    """Saves it, and beside that its export, which has no ZipMap to slow the peer."""
    model.set_params(random_state=0).fit(x, y)
    types = [("input", FloatTensorType([None, FEATURES]))]
    if own.suffix == ".ubj":
        model.save_model(own)
        exported = onnxmltools.convert_xgboost(model, initial_types=types)
    elif own.suffix == ".txt":
        model.booster_.save_model(own)
        exported = onnxmltools.convert_lightgbm(
            model, initial_types=types, zipmap=False
        )
        exported.graph.output[0].type.tensor_type.shape.dim[0].dim_param = "rows"
    else:
        own.write_bytes(pickle.dumps(model))
        options = {"zipmap": False} if hasattr(model, "classes_") else None
        named = [
            ("input", skl2onnx.common.data_types.FloatTensorType([None, FEATURES]))
        ]
        exported = skl2onnx.to_onnx(model, initial_types=named, options=options)
    onnx.save(exported, own.with_suffix(".onnx"))


def against_library(
    library: str, own: Path, rows: Any, settings: Settings
) -> Comparison:
    """Inlay reads the library's own file, unless that is a pickle."""
    inputs = [{"input": rows.astype(np.float64) if library == "LightGBM" else rows}]
    file = own.with_suffix(".onnx") if own.suffix == ".pickle" else own
    with (
        worker("Inlay", file, inputs, 2) as ours,
        worker(library, own, inputs, 2) as theirs,
    ):
        expected = theirs.outputs[0]
        actual = (
            ours.outputs[-1][..., -1]
            if expected.ndim < ours.outputs[-1].ndim
            else ours.outputs[-1]
        )
        assert error_between(actual.astype(expected.dtype), expected) <= TOLERANCE, own
        seconds = settings.seconds / 4
        return alternate(
            partial(ours.time, seconds), partial(theirs.time, seconds), settings.rounds
        )


def against_export(path: Path, batches: list[Any], settings: Settings) -> Comparison:
    cases = [{"input": rows} for rows in batches]
    with (
        worker("Inlay", path, cases, 2) as ours,
        worker("ONNX Runtime", path, cases, 2) as theirs,
    ):
        # Not the labels: on two threads the peer's rounding breaks tied votes.
        assert error_between(ours.outputs[-1], theirs.outputs[-1]) <= TOLERANCE, path
        seconds = settings.seconds / 4
        return alternate(
            partial(ours.time, seconds), partial(theirs.time, seconds), settings.rounds
        )


def trees(settings: Settings) -> None:
    columns = [
        "1,000 rows, ms",
        "Over ONNX Runtime",
        "Over its library",
        "One row, µs",
        "Over ONNX Runtime",
        "If it is always the same row",
    ]
    table("Tree ensembles, two threads", "Model", *columns)
    folder = settings.folder / "trees"
    folder.mkdir(exist_ok=True)
    ratios, overhead = [], call_overhead_ms()
    for name, (model, classes) in MODELS.items():
        if settings.only not in name:
            continue
        library, suffix = LIBRARIES[type(model).__module__.split(".")[0]]
        own = folder / (name.replace(",", "").replace(" ", "_") + suffix)
        export = own.with_suffix(".onnx")
        x, y = data(classes)
        if not export.exists():
            train(model, x[ROWS:], y[ROWS:], own)
        many = against_export(export, [x[:ROWS]], settings)
        native = against_library(library, own, x[:ROWS], settings)
        varied = against_export(export, list(x[:200, None]), settings)
        same = against_export(export, [x[:1]], settings)
        for one in (varied, same):
            one.second = [ms - overhead for ms in one.second]
        ratios.append(many.ratio)
        ms, _, ratio, spread = many.cells()
        microseconds = statistics.median(varied.first) * 1000
        row(
            name,
            ms,
            f"{ratio} ({spread})",
            f"{native.ratio:.1f}",
            f"{microseconds:.1f}",
            f"**{varied.ratio:.2f}**",
            f"{same.ratio:.2f}",
        )
    row("Geometric mean", "", f"**{statistics.geometric_mean(ratios):.2f}**", *[""] * 4)
