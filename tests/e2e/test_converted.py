"""Whole networks as MNN and TFLite files, against their own runtimes.

These run only on request, with the folder that bench/export_models.py and
bench/export_tflite.py fill. Any other .mnn or .tflite file there is checked too.

    INLAY_MODELS=FOLDER ./dev test -m pretrained
"""

import os
from pathlib import Path

import numpy as np
import pytest
from harness import floats, serve
from lite import litert
from mnn_package import convert, mnn
from tritonclient.utils import triton_to_np_dtype

pytestmark = pytest.mark.pretrained

FOLDER = Path(os.environ.get("INLAY_MODELS", "/nonexistent"))
FILES = sorted([*FOLDER.glob("*.mnn"), *FOLDER.glob("*.tflite")])
NETWORKS = "resnet50 mobilenet_v2 shufflenet_v2_x1_0 swin_t minilm bert_base"


def sample(port, seed):
    shape = [size if size >= 0 else 5 for size in port.shape]
    dtype = triton_to_np_dtype(port.datatype)
    if port.datatype == "INT32":  # Tokens, or their mask.
        return np.arange(np.prod(shape), dtype=dtype).reshape(shape) % 3 // 2
    return (floats(*shape, seed=seed) * (1 if port.datatype == "FP32" else 30)).astype(
        dtype
    )


def answers(path, count=1):
    """Pairs of inputs and Inlay's outputs."""
    with serve(path) as server:
        ports = server.client.get_model_metadata(path.stem).inputs
        cases = [{p.name: sample(p, seed) for p in ports} for seed in range(count)]
        return [(inputs, server.infer(path.stem, inputs)) for inputs in cases]


def error(actual, expected):
    """The largest difference, as a share of its output's largest magnitude."""
    errors = []
    for name, wanted in expected.items():
        assert (actual[name].dtype, actual[name].shape) == (wanted.dtype, wanted.shape)
        ours, wanted = actual[name].astype("d"), wanted.astype("d")
        errors.append(np.abs(ours - wanted).max() / (np.abs(wanted).max() or 1))
    return np.max(errors)


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.name)
def test_file(path):
    if path.stem.endswith(("_int8", "_dynamic")):
        return check_quantised(path)
    ((inputs, actual),) = answers(path)
    expected = (mnn if path.suffix == ".mnn" else litert)(path, inputs)
    assert error(actual, expected) <= 1e-3


def check_quantised(path):
    """Inlay is nearer to LiteRT than LiteRT's two sets of kernels are to each other."""
    if path.suffix == ".mnn":
        pytest.skip("MNN 3.6 no longer runs its older int8 operators")
    ours, theirs = [], []
    for inputs, actual in answers(path, 8):
        expected = litert(path, inputs, xnnpack=True)
        plain = litert(path, inputs)
        ours.append(error(actual, expected))
        theirs.append(error(plain, expected))
        for name, wanted in expected.items():
            if path.stem.endswith("_int8") and wanted.ndim == 2:
                # Classes are tied if nearer than those two are on average.
                scores = wanted.astype("d")
                tie = np.abs(plain[name] - scores).mean()
                assert scores.flat[actual[name].argmax()] >= scores.max() - tie
    assert np.mean(ours) <= np.mean(theirs)


@pytest.mark.parametrize("flags", [[], ["--fp16"], ["--weightQuantBits=8"]], ids=str)
@pytest.mark.parametrize("stem", NETWORKS.split())
def test_network_converted_to_mnn(tmp_path, stem, flags):
    (source := tmp_path / "m.onnx").symlink_to(FOLDER / f"{stem}.onnx")
    path = convert(source, *flags)
    ((inputs, actual),) = answers(path)
    assert error(actual, mnn(path, inputs)) <= 1e-3
    path.unlink()


def test_tensorflows_movement():
    x = floats(3, 6, 8, 3)
    padded = np.pad(x, [(0, 0), (1, 1), (0, 2), (0, 0)])
    expected = {
        "batches": np.concatenate(
            [padded[:, i::2, j::2] for i in (0, 1) for j in (0, 1)]
        ),
        "space": -x,
        "fill": np.full((3, 6), x.flat[0]),
        "zeros": 0 * x,
        "eye": np.eye(3, dtype="f"),
        "sized": x[:, 1:3, 2:5],
        "strided": x[:, ::-2, 1, None],
        "unpacked": x[..., 1],
    }
    with serve(FOLDER / "movement.tflite") as server:
        actual = server.infer("movement", {"x": x})
    # The converter numbers the outputs in order of their names.
    for ours, name in zip(sorted(actual), sorted(expected), strict=True):
        np.testing.assert_array_equal(actual[ours], expected[name], strict=True)
