"""Weights that are quantised by blocks, against ONNX Runtime and plain arithmetic."""

import itertools
import json

import harness
import ml_dtypes
import numpy as np
import pytest
from harness import floats, serve
from onnx.helper import make_node

ORT = {"domain": "com.microsoft"}
RANDOM = np.random.default_rng(0)


def packed(levels, bits):
    """Each row as whole bytes, low bits first."""
    each = 8 // bits
    rows = np.pad(levels, [(0, 0), (0, -levels.shape[1] % each)])
    parts = rows.reshape(len(rows), -1, each) << bits * np.arange(each)
    return parts.sum(2).astype(np.uint8)


def save_product(path, bits, block, depth, zeros, accuracy):
    """Returns the weights and the bias that it stands for."""
    columns, blocks = 77, -(-depth // block)
    levels = RANDOM.integers(0, 2**bits, (columns, blocks * block))
    points = RANDOM.integers(0, 2**bits, (columns, blocks))
    weights = {"b": packed(levels, bits).reshape(columns, blocks, -1)}
    weights |= {"scales": floats(columns, blocks), "bias": floats(columns)}
    if zeros == "floats":
        points = weights["zeros"] = (points + 0.3).astype("f")
    elif zeros:
        weights["zeros"] = packed(points, bits)
    else:
        points[:] = 2 ** (bits - 1)
    inputs = ["x", "b", "scales", zeros and "zeros", "", "bias"]
    sizes = {"K": depth, "N": columns, "bits": bits, "block_size": block}
    node = make_node(
        "MatMulNBits", inputs, ["y"], accuracy_level=accuracy, **sizes, **ORT
    )
    harness.save_model(path, [node], {"x": ("f", None)}, {"y": ("f", None)}, weights)
    real = (levels - points.repeat(block, 1)) * weights["scales"].repeat(block, 1)
    return real[:, :depth], weights["bias"]


@pytest.mark.parametrize("instruction_set", ["AVX-512", "AVX2", "portable"])
def test_matmul_nbits(tmp_path, instruction_set):
    forms = [2, 4, 8], [16, 32, 128], [40, 608], ["", "packed", "floats"], [0, 4]
    cases = list(itertools.product(*forms))
    meanings = [
        save_product(tmp_path / f"{i}.onnx", *case) for i, case in enumerate(cases)
    ]
    with serve(tmp_path, f"--instruction-set={instruction_set}") as server:
        for i, (weights, bias) in enumerate(meanings):
            x = floats(2, 7, weights.shape[1])
            expected = x @ weights.T + bias
            actual = server.infer(str(i), {"x": x})["y"]
            error = np.abs(actual - expected).max() / np.abs(expected).max()
            assert error < (0.02 if cases[i][-1] == 4 else 1e-5), cases[i]


def test_accuracy_level_4_rounds_as_onnxruntime_does(tmp_path):
    path, inputs = tmp_path / "m.onnx", {"x": floats(5, 256)}
    save_product(path, 4, 32, 256, "packed", 4)
    with serve(path) as server:
        harness.assert_close(server.infer("m", inputs), harness.reference(path)(inputs))


@pytest.mark.parametrize("dtype", [ml_dtypes.int4, ml_dtypes.uint4])
def test_dequantised_nibbles_stay_small(tmp_path, dtype):
    low = int(ml_dtypes.iinfo(dtype).min)
    levels, zeros = (RANDOM.integers(low, low + 16, (n, 128)) for n in (256, 4))
    weights = {"w": levels.astype(dtype), "z": zeros.astype(dtype), "s": floats(4, 128)}
    nodes = [
        make_node("DequantizeLinear", ["w", "s", "z"], ["b"], axis=0, block_size=64)
    ]
    nodes.append(make_node("MatMul", ["x", "b"], ["y"]))
    path, x = tmp_path / "m.onnx", floats(3, 256)
    harness.save_model(path, nodes, {"x": ("f", x.shape)}, {"y": ("f", None)}, weights)
    real = (levels - zeros.repeat(64, 0)).astype("f") * weights["s"].repeat(64, 0)
    with serve(path) as server:
        harness.assert_close(server.infer("m", {"x": x}), {"y": x @ real})
        held = server.metrics()['inlay_model_weight_bytes{model="m",version="1"}']
    assert held < 0.7 * levels.size
    assert "4-bit" in json.dumps(harness.inlay("explain", path).stdout)


def test_nibbles_are_refused_where_their_width_would_show(tmp_path):
    weights = {"s": np.float32(1), "z": np.zeros((), ml_dtypes.int4)}
    nodes = [make_node("QuantizeLinear", ["x", "s", "z"], ["q"])]
    nodes.append(make_node("DequantizeLinear", ["q", "s", "z"], ["y"]))
    one = ("f", [1])
    path = harness.save_model(
        tmp_path / "m.onnx", nodes, {"x": one}, {"y": one}, weights
    )
    assert "4-bit tensors are supported only" in harness.error_of("explain", path)


def test_gather_block_quantized(tmp_path):
    kinds = [np.uint8, ml_dtypes.int4, ml_dtypes.uint4]
    cases = list(itertools.product(kinds, [16, 32], [False, True], ["f", "e"]))
    for i, (dtype, block, has_zeros, real) in enumerate(cases):
        levels, zeros = (RANDOM.integers(0, 16, (70, n)) for n in (64, 64 // block))
        weights = {"w": levels, "z": zeros} if has_zeros else {"w": levels}
        for name, x in weights.items():
            weights[name] = packed(x, 4) if dtype is np.uint8 else x.astype(dtype)
        weights["s"] = floats(*zeros.shape).astype(real)
        inputs = ["w", "i", "s", "z"][: 3 + has_zeros]
        node = make_node("GatherBlockQuantized", inputs, ["y"], block_size=block, **ORT)
        ends = {"i": ("int64", None)}, {"y": (real, None)}
        harness.save_model(tmp_path / f"{i}.onnx", [node], *ends, weights)
    inputs = {"i": np.array([[0, 69, -3], [64, 5, 5]])}
    with serve(tmp_path) as server:
        for name in map(str, range(len(cases))):
            expected = harness.reference(tmp_path / f"{name}.onnx")(inputs)
            harness.assert_close(server.infer(name, inputs), expected)
            assert "70" in harness.refusal(server.infer, name, {"i": np.array([70])})[1]
