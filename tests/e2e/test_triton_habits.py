"""What Triton's repositories, flags and clients rely on, as its source has it."""

import json
import socket

import harness
import numpy as np
import pytest
import tritonclient.grpc as triton
import tritonclient.http
from harness import refusal, serve
from onnx.helper import make_node

TRITON = (harness.BUILD / "inlay", "tritonserver", "--host=127.0.0.1")
X = np.float32([[1, 2, 3], [6, 5, 4]])
ROWS = ("float32", ["N", 3])


def entry(kind, name, dims, more=""):
    return f'{kind} {{ name: "{name}" data_type: TYPE_FP32 dims: {dims} {more} }}\n'


FULL = "max_batch_size: 4\n" + entry("input", "x", [3]) + entry("output", "y", [3])


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    root = tmp_path_factory.mktemp("habits")

    def add(name, config="", node=None, inputs=None, y=ROWS[1], files=(), **weights):
        harness.lay_out(root / name, {"1/model.onnx": "", **dict(files)})
        if config:
            (root / name / "config.pbtxt").write_text(config)
        return harness.save_model(
            root / name / "1/model.onnx",
            [node or make_node("Identity", ["x"], ["y"])],
            {k: ("float32", v) for k, v in (inputs or {"x": ROWS[1]}).items()},
            {"y": ("float32", y)},
            weights,
        )

    times = make_node("Mul", ["x", "w"], ["y"])
    labelled = entry("output", "y", [3], 'label_filename: "l.txt"')
    add("labels", labelled, files={"l.txt": "a\nb\nc\n"})
    add("input_only", entry("input", "x", [3]))
    add("scalar_in", entry("input", "w", [1]), times, {"x": [2], "w": []}, [2])
    total = make_node("ReduceSum", ["x"], ["y"], keepdims=0)
    add("scalar_out", entry("output", "y", [1]), total, {"x": [2]}, [])
    add("vector", inputs={"x": ["N"]}, y=["N"])
    optional = entry("input", "w", [1], "optional: true")
    add("optional", optional, times, {"w": [1], "x": [2]}, [2], w=np.float32([2]))
    odd = add(
        "odd_file", FULL + 'backend: "onnxruntime" default_model_filename: "n.bin"'
    )
    odd.rename(odd.with_name("n.bin"))
    sample = 'key: "x" value { data_type: TYPE_FP32 dims: [3] input_data_file: "x" }'
    warmup = f"model_warmup {{ batch_size: 1 inputs {{ {sample} }} }}"
    add("long_warmup", FULL + warmup, files={"warmup/x": bytes(24)})
    add("parameter", 'parameters { key: "precision" value { string_value: "FP32" } }')
    add(
        "timeout",
        "dynamic_batching { default_queue_policy { allow_timeout_override: 1 } }",
    )
    stray = add("stray", FULL)
    (root / "stray/model.onnx").write_bytes(stray.read_bytes())
    add("openvino", 'backend: "openvino"')
    add("plain", FULL, files={"configs/big.pbtxt": "max_batch_size: 64"})
    harness.save_echo(root / "flat.onnx", *ROWS)
    return root


@pytest.fixture(scope="module")
def server(folder):
    flags = ["--model-control=explicit", "--load-m=*", "--model-repo", folder]
    flags += ["--repository-poll-secs=0", "--exit-timeout-secs=7200"]
    with serve(*flags, start=TRITON) as running:
        yield running


@pytest.mark.parametrize(
    "model", "input_only odd_file long_warmup parameter stray openvino".split()
)
def test_it_loads(server, model):
    assert (server.infer(model, {"x": X})["y"] == X).all()


def test_a_half_listed_config_has_a_batch(server):
    best = [triton.InferRequestedOutput("y", class_count=1)]
    result = server.infer("labels", {"x": X}, outputs=best)["y"]
    assert result.tolist() == [[b"3.000000:2:c"], [b"6.000000:0:a"]]
    assert server.client.get_model_config("labels").config.max_batch_size == 4


def test_an_item_has_at_least_one_axis(server):
    x = np.float32([1, 2])
    assert server.infer("scalar_in", {"x": x, "w": x[1:]})["y"].tolist() == [2, 4]
    assert server.infer("scalar_out", {"x": x})["y"].tolist() == [3]
    for sent in np.ones((9, 1), "f"), np.ones(9, "f"):
        assert server.infer("vector", {"x": sent})["y"].tolist() == [[1]] * 9
    (described,) = server.http("/v2/models/vector/config")[1]["input"]
    assert (described["dims"], described["reshape"]) == ([1], {"shape": []})


def test_an_initializer_is_a_default(folder, tmp_path):
    x = np.float32([1, 2])
    for _ in range(2):  # The second start finds it in the cache.
        flags = ["--model-name=m", "--cache-dir", tmp_path]
        with serve(folder / "optional", *flags) as server:
            assert server.infer("m", {"x": x})["y"].tolist() == [2, 4]
            assert server.infer("m", {"x": x, "w": np.float32([5])})["y"].tolist() == [
                5,
                10,
            ]


def test_a_timeout_only_shortens_a_default(server):
    for _ in range(20):
        server.infer("timeout", {"x": np.ones((9999, 3), "f")}, timeout=1)


def test_its_name_words_and_defaults(server):
    assert server.client.get_server_metadata().name == "triton"
    message = refusal(server.infer, "absent", {"x": X})[1]
    assert message.startswith("Request for unknown model")
    assert refusal(server.client.load_model, "absent")[1].startswith("failed to load")
    config = server.http("/v2/models/plain/config")[1]
    assert config["version_policy"] == {"latest": {"num_versions": 1}}
    assert config["instance_group"][0]["kind"] == "KIND_CPU"
    assert (config["backend"], config["default_model_filename"]) == (
        "onnxruntime",
        "model.onnx",
    )


def test_without_the_flag_the_answers_are_inlays_own(folder):
    with serve(folder) as server:
        assert server.client.get_server_metadata().name == "inlay"
        assert server.infer("vector", {"x": np.ones(2, "f")})["y"].shape == (2,)
        assert server.infer("labels", {"x": np.ones((9, 3), "f")})["y"].shape == (9, 3)
        assert "both version 1" in server.index()["stray", 1][1]
        assert not server.client.is_model_ready("stray", "1")
        assert not server.client.is_model_ready("absent")


@pytest.mark.parametrize("model", ["plain", "flat"])
@pytest.mark.parametrize("port", ["grpc", "http"])
def test_a_load_may_give_a_config(server, model, port):
    client = server.client
    if port == "http":
        client = tritonclient.http.InferenceServerClient(server.http_address)

    def batch():
        return server.client.get_model_config(model).config.max_batch_size

    usual = batch()
    client.load_model(model, config='{"max_batch_size": "16"}')
    assert batch() == 16
    assert "in JSON" in refusal(client.load_model, model, config='{"max_batch": 1}')[1]
    outside = {"output": [{"name": "y", "label_filename": "labels/l.txt"}]}
    assert "l.txt" in refusal(client.load_model, model, config=json.dumps(outside))[1]
    files = {"file:1/model.onnx": b"x"}
    assert (
        "not supported"
        in refusal(client.load_model, model, config="{}", files=files)[1]
    )
    assert batch() == 16
    client.load_model(model)
    assert batch() == usual


def test_a_config_may_be_chosen_by_name(folder):
    with serve(
        "--model-store", folder, "--model-config-name=big", start=TRITON
    ) as server:
        sizes = [server.client.get_model_config(m).config for m in ("plain", "stray")]
    assert [config.max_batch_size for config in sizes] == [64, 4]


def test_a_start_that_fails_names_every_cause(tmp_path):
    harness.lay_out(tmp_path, {"a.onnx": "x", "b/1/model.py": ""})
    message = harness.error_of("tritonserver", "--model-repository", tmp_path)
    assert "a.onnx" in message
    assert "b/1/model.py: it is code; Inlay runs no Python" in message
    assert "it may be --" in harness.inlay("tritonserver", "--model-", expect=2).stderr


def test_old_and_proxied_http(server):
    with server.connect() as connection:
        connection.sendall(
            b"GET /v2/health/live HTTP/1.0\r\nConnection: Keep-Alive\r\n\r\n"
        )
        assert b"Connection: keep-alive\r\n" in connection.recv(9999)
        connection.sendall(b"GET http://a:1/v2/health/live HTTP/1.1\r\nHost: a\r\n\r\n")
        assert connection.recv(9999).startswith(b"HTTP/1.1 200")


def test_a_call_that_is_not_implemented_says_so(server):
    call = server.channel.unary_unary("/inference.GRPCInferenceService/Other")
    assert "not implemented" in call.future(b"").details()
    assert server.http("/v2/logging", {"log_file": "x"})[0] == 501


def test_a_client_that_answers_no_ping_is_let_go(folder):
    flags = ["--grpc-keepalive-time=20", "--grpc-keepalive-timeout=500"]
    flags.append("--grpc-keepalive-permit-without-calls=true")
    with serve(folder / "flat.onnx", *flags) as server:
        assert server.client.is_server_live()
        host, port = server.address.split(":")
        with socket.create_connection((host, port), harness.PATIENCE_SECONDS) as mute:
            mute.sendall(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\4\0\0\0\0\0")
            assert b"\0\0\x08\x06\0\0\0\0\0" in mute.makefile("rb").read(999)
            assert mute.recv(1) == b""
        assert server.client.is_server_live()
