"""--precision, for float models, and `inlay check`."""

import re

import harness
import ml_dtypes
import numpy as np
import pytest
from harness import floats, inlay, serve
from nets import Const, Net, f
from onnx.helper import make_node

SIZES = [(1, 32, 32), (7, 33, 47), (13, 64, 128), (300, 101, 90)]


@pytest.fixture(autouse=True)
def emulate(monkeypatch):
    """It changes nothing on a CPU that has the instruction."""
    monkeypatch.setenv("INLAY_TEST_EMULATE_BF16", "1")


def to_bf16(x):
    return x.astype(ml_dtypes.bfloat16).astype("d")


def save_layers(path, count=1, width=64):
    names = ["x", *(f"t{i}" for i in range(count - 1)), "y"]
    nodes = [
        make_node("MatMul", [names[i], f"w{i}"], [names[i + 1]]) for i in range(count)
    ]
    weights = {f"w{i}": floats(width, width, seed=i) / 32 for i in range(count)}
    rows = ("float32", ["rows", width])
    return harness.save_model(path, nodes, {"x": rows}, {"y": rows}, weights)


def test_bf16_rounds_operands_to_even_and_sums_in_f32(instruction_set, tmp_path):
    net, expected = Net(), {}
    for m, k, n in SIZES:
        x, w, bias, residual = f(m, k), f(k, n), f(n), f(m, n)
        for ties in x[0], w[:, 0]:
            ties[:] = 1 + (np.arange(k) + 0.5) / 128
        y = net.Relu(net.Add(net.Add(net.MatMul(x, Const(w)), Const(bias)), residual))
        expected[y] = np.maximum(to_bf16(x) @ to_bf16(w) + bias + residual, 0)
    expected = {name: y.astype("f") for name, y in expected.items()}
    net.expect(tmp_path, expected, options=[*instruction_set, "--precision=bf16"])


def test_int8_scales_each_row_and_column_alone(instruction_set, tmp_path):
    """Operands that lie on their steps lose nothing, however unlike their sizes."""
    random = np.random.default_rng(0)
    net, expected = Net(), {}
    for m, k, n in SIZES:
        x, w = random.integers(0, 256, (m, k)), random.integers(-127, 128, (k, n))
        x[:, :2], w[0] = [0, 255], 127
        x = x - random.integers(0, 256, (m, 1))
        rows = 2.0 ** random.integers(-20, 20, (m, 1))
        columns = 2.0 ** random.integers(-20, 20, n)
        y = net.MatMul((x * rows).astype("f"), Const(w * columns, "f"))
        expected[net.Div(y, (rows * columns).astype("f"))] = (x @ w).astype("f")
    net.expect(tmp_path, expected, options=[*instruction_set, "--precision=int8"])


@pytest.mark.parametrize(("precision", "error"), [("bf16", 0.01), ("int8", 0.03)])
def test_convolutions_are_near_f32(tmp_path, precision, error):
    net = Net()
    y = net.Conv(f(2, 20, 9, 11), Const(f(40, 20, 3, 3)), pads=[1] * 4, strides=[2, 1])
    y = net.Conv(net.Relu(y), Const(f(64, 40, 1, 1)), Const(f(64)))
    flag = f"--precision={precision}"
    net.check(tmp_path, y, error=error, options=[flag])
    assert inlay("explain", tmp_path / "net.onnx", flag).stdout.count(precision) >= 2


@pytest.mark.parametrize("transposed", [False, True])
def test_bf16_attention_rounds_the_operands_of_both_products(
    instruction_set, tmp_path, transposed
):
    """With one block of keys, whose weights are relative to the largest score."""
    net, expected = Net(), {}
    for queries, depth, keys, width in [
        (5, 7, 9, 3),
        (70, 33, 64, 50),
        (16, 64, 1, 32),
    ]:
        q, k, v = f(2, queries, depth), f(2, keys, depth), f(2, keys, width)

        def swapped(x):
            return net.Transpose(x, perm=[0, 2, 1])

        scores = net.MatMul(q, k.mT.copy() if transposed else swapped(k))
        y = net.MatMul(net.Softmax(scores), swapped(v.mT.copy()) if transposed else v)
        scores = to_bf16(q) @ to_bf16(k).mT
        weights = np.exp(scores - scores.max(-1, keepdims=True))
        mixed = to_bf16(weights) @ to_bf16(v) / weights.sum(-1, keepdims=True)
        expected[y] = mixed.astype("f")
    flags = [*instruction_set, "--precision=bf16"]
    # A weight near the middle of two bfloat16 may round the other way.
    assert net.expect(tmp_path, expected, 3e-4, flags) == ["Attention"] * 3


def test_bf16_attention_over_many_keys_is_near_f32(tmp_path):
    net = Net()
    scores = net.Add(net.MatMul(f(2, 20, 16) / 4, f(2, 16, 199)), f(20, 199))
    y = net.MatMul(net.Softmax(scores), f(2, 199, 24))
    assert net.check(tmp_path, y, 0.01, ["--precision=bf16"]) == ["Attention"]


@pytest.mark.parametrize("precision", ["bf16", "int8"])
@pytest.mark.parametrize(("wide", "activation"), [(75, "Relu"), (96, "Tanh")])
def test_fused_blocks_have_the_bits_of_separate_commands(
    instruction_set, tmp_path, precision, wide, activation
):
    net, flags = Net(), [*instruction_set, f"--precision={precision}"]
    expanded = net.Conv(f(2, 33, 30, 29), Const(f(wide, 33, 1, 1) / 6))
    filtered = net.Conv(expanded, Const(f(wide, 1, 3, 3) / 3), group=wide, pads=[1] * 4)
    y = net.Conv(getattr(net, activation)(filtered), Const(f(40, wide, 1, 1)))
    assert "FusedBlock" not in net.check(tmp_path, [y, expanded], 0.05, flags)
    apart = np.load(tmp_path / f"{y}.npy")
    assert "FusedBlock" in net.expect(tmp_path, {y: apart}, 0, flags)


@pytest.mark.parametrize("precision", ["bf16", "int8"])
def test_the_same_bits_on_any_number_of_threads(tmp_path, precision):
    net, flag = Net(), f"--precision={precision}"
    expanded = net.Conv(f(1, 33, 60, 59), Const(f(75, 33, 1, 1) / 6))
    filtered = net.Conv(expanded, Const(f(75, 1, 3, 3) / 3), group=75, pads=[1] * 4)
    image = net.Conv(net.Relu(filtered), Const(f(40, 75, 1, 1)))
    mask = np.where(np.arange(199) < 130, -np.inf, 0).astype("f")
    scores = net.Add(net.MatMul(f(3, 90, 256) / 16, f(3, 256, 199)), mask)
    mixed = net.MatMul(net.Softmax(scores), f(3, 199, 256))
    kinds = net.check(tmp_path, [image, mixed], 0.05, [flag, "--threads=1"])
    assert {"Attention", "FusedBlock"} <= set(kinds)
    alone = {name: np.load(tmp_path / f"{name}.npy") for name in (image, mixed)}
    for threads in (2, 5):
        net.expect(tmp_path, alone, 0, [flag, f"--threads={threads}"])


@pytest.mark.parametrize("precision", ["bf16", "int8"])
def test_odd_rows_spoil_only_themselves(tmp_path, precision):
    x = floats(5, 64)
    x[0], x[1, 3], x[2, 60] = 0, np.nan, np.inf
    with serve(save_layers(tmp_path / "m.onnx"), f"--precision={precision}") as server:
        y = server.infer("m", {"x": x})["y"]
        alone = server.infer("m", {"x": x[3:]})["y"]
    assert not y[0].any()
    assert not np.isfinite(y[1:3]).any()
    np.testing.assert_array_equal(y[3:], alone)


@pytest.mark.parametrize("precision", ["bf16", "int8"])
def test_the_same_bits_alone_or_batched(tmp_path, precision):
    path = save_layers(tmp_path / "mlp.onnx", 6, 2048)
    harness.check_same_bits_alone_or_batched(path, 2048, f"--precision={precision}")


def answer(*arguments):
    with serve(*arguments) as server:
        return server.infer("m", {"x": floats(3, 64)})["y"].tobytes()


def test_the_cache_keeps_precisions_apart(tmp_path):
    path = save_layers(tmp_path / "m.onnx")
    flags = [f"--precision={name}" for name in ("f32", "bf16", "int8")]
    plain = [answer(path, flag) for flag in flags]
    assert len(set(plain)) == 3
    cache = f"--cache-dir={tmp_path / 'cache'}"
    assert [answer(path, flag, cache) for flag in flags * 2] == plain * 2


def test_a_config_sets_its_models_precision(tmp_path):
    path = save_layers(tmp_path / "m.onnx")

    def folder(name):
        config = f'parameters {{ key: "precision" value {{ string_value: "{name}" }} }}'
        files = {"m/1/model.onnx": path, "m/config.pbtxt": config}
        return harness.lay_out(tmp_path / name, files)

    assert answer(folder("INT8")) == answer(path, "--precision=int8")
    assert answer(folder("f32"), "--precision=int8") == answer(path)
    with serve(folder("fp8"), "--model-control-mode=explicit") as server:
        _, reason = harness.refusal(server.client.load_model, "m")
    assert "f32, bf16, int8 or int4" in reason


def test_without_the_instruction_bf16_says_so_and_is_f32(tmp_path, monkeypatch):
    monkeypatch.delenv("INLAY_TEST_EMULATE_BF16")
    path = save_layers(tmp_path / "m.onnx")
    portable = "--instruction-set=portable"
    with serve(path, portable, "--precision=bf16") as server:
        y = server.infer("m", {"x": floats(3, 64)})["y"]
        assert "AVX512-BF16" in server.log()
    assert y.tobytes() == answer(path, portable)
    assert "AVX512-BF16" in inlay("explain", path, portable, "--precision=bf16").stderr
    assert "AVX512-BF16" in harness.error_of(
        "check", path, portable, "--precision=bf16"
    )


def test_check_gives_the_error_and_the_speed(tmp_path):
    path, x = save_layers(tmp_path / "m.onnx"), floats(9, 64, seed=5)
    np.save(tmp_path / "x", x)
    flags = ["--precision=bf16", "--seconds=0.01"]
    result = inlay("check", path, *flags, "--input", f"x={tmp_path}/x.npy")
    w = floats(64, 64) / 32
    exact, rounded = x.astype("d") @ w, to_bf16(x) @ to_bf16(w)
    error = np.abs(exact - rounded).max()
    norms = np.linalg.norm(exact, axis=1) * np.linalg.norm(rounded, axis=1)
    row = re.search(r"^ *y +(\S+) +(\S+) +(\S+) +(\d+) of 9", result.stdout, re.M)
    assert [float(row[1]), float(row[2])] == pytest.approx(
        [error, error / np.abs(exact).max()], rel=0.01
    )
    least = ((exact * rounded).sum(1) / norms).min()
    assert float(row[3]) == pytest.approx(least, abs=1e-6)
    assert int(row[4]) == (exact.argmax(1) == rounded.argmax(1)).sum()
    assert "times the speed" in result.stdout
    assert not result.stderr
    assert 'give "x" with --input' in inlay("check", path, *flags).stderr


def test_a_server_keeps_to_its_instruction_set(instruction_set, tmp_path):
    path, x = save_layers(tmp_path / "m.onnx"), {"x": floats(3, 64)}
    with serve(path, *instruction_set) as server:
        server.scrape()
        harness.assert_close(server.infer("m", x), harness.reference(path)(x))


@pytest.mark.parametrize("shared", [False, True])
def test_int8_frees_the_float_weights_that_one_product_reads(tmp_path, shared):
    w = floats(256, 256) / 16
    nodes = [make_node("MatMul", ["x", "w"], ["y"])]
    rows = ("float32", ["rows", 256])
    outputs = {"y": rows}
    if shared:
        nodes.append(make_node("Gather", ["w", "i"], ["z"]))
        outputs["z"] = rows
    inputs = {"x": rows, "i": ("int64", ["rows"])}
    path = harness.save_model(tmp_path / "m.onnx", nodes, inputs, outputs, {"w": w})
    with serve(path, "--precision=int8") as server:
        for count in (1, 300):
            x, i = floats(count, 256), np.arange(count) % 256
            answer = server.infer("m", {"x": x, "i": i})
            np.testing.assert_allclose(answer["y"], x @ w, atol=0.1)
            assert not shared or (answer["z"] == w[i]).all()
        held = server.metrics()['inlay_model_weight_bytes{model="m",version="1"}']
    assert (held < 0.3 * w.nbytes) != shared
