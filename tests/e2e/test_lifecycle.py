"""Starting, failing to start, and stopping."""

import shutil
import signal
import socket

import grpc
import numpy as np
import pytest
from harness import (
    DEMO,
    FREE_PORTS,
    PATIENCE_SECONDS,
    error_of,
    inlay,
    save_model,
    serve,
    wait_until,
)
from onnx.helper import make_node
from tritonclient.grpc import service_pb2

DIGITS = DEMO / "digits.onnx"


def test_a_file_is_served_under_its_stem(tmp_path):
    with serve(shutil.copy(DIGITS, tmp_path / "reader.v2.onnx")) as server:
        assert server.client.is_model_ready("reader.v2")


def test_the_default_path_is_the_current_folder_less_stray_files(tmp_path):
    shutil.copy(DIGITS, tmp_path)
    for stray in ("notes.txt", "._digits.onnx"):
        (tmp_path / stray).write_text("not a model")
    with serve(cwd=tmp_path) as server:
        assert server.client.is_model_ready("digits")


def test_missing_file(tmp_path):
    message = error_of("serve", tmp_path / "absent.onnx", *FREE_PORTS)
    assert "absent.onnx" in message
    assert "No such file" in message


def test_folder_without_models(tmp_path):
    assert "no .onnx files" in error_of("serve", tmp_path, *FREE_PORTS)


@pytest.mark.parametrize("size", [0, 1, 5000])
def test_one_truncated_file_stops_start_up(tmp_path, size):
    shutil.copy(DIGITS, tmp_path)
    (tmp_path / "partial.onnx").write_bytes(DIGITS.read_bytes()[:size])
    assert "partial.onnx" in error_of("serve", tmp_path, *FREE_PORTS)


def test_unsupported_operators_are_listed_together(tmp_path):
    nodes = [
        make_node("Frobnicate", ["x"], ["t"], domain="example"),
        make_node("Discombobulate", ["t"], ["y"], domain="example"),
    ]
    vector = ("float32", [1])
    path = save_model(tmp_path / "odd.onnx", nodes, {"x": vector}, {"y": vector})
    message = error_of("serve", path, *FREE_PORTS)
    assert "Frobnicate" in message
    assert "Discombobulate" in message


@pytest.mark.parametrize(
    ("taken", "free"),
    [("--grpc-port", "--metrics-port"), ("--metrics-port", "--grpc-port")],
)
def test_port_in_use(taken, free):
    # The holder is willing to share, so the refusal must be Inlay's own.
    with socket.create_server(("127.0.0.1", 0), reuse_port=True) as holder:
        port = holder.getsockname()[1]
        message = error_of("serve", DIGITS, taken, port, free, 0)
    assert f"127.0.0.1:{port}: Address already in use" in message
    assert taken in message


def test_ipv6_host():
    assert "no IPv4 address" in error_of("serve", DIGITS, "--host", "::1", *FREE_PORTS)


def test_a_restart_can_take_the_same_port():
    with serve(DIGITS) as first:
        assert first.client.is_server_ready()
    port = first.address.split(":")[1]
    with serve(DIGITS, ports=["--grpc-port", port, "--metrics-port", "0"]) as second:
        assert second.address == first.address


@pytest.mark.parametrize(
    "flag",
    [
        "--threads=-1",
        "--grpc-port=65536",
        "--cache-size=lots",
        "--cache-size=-1",
        "--cache-size=99999999EiB",
    ],
)
def test_bad_flag(flag):
    assert flag.split("=")[0] in inlay("serve", DIGITS, flag, expect=2).stderr


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_under_load_stops_the_server_cleanly(stop):
    images = np.zeros((500, 1, 8, 8), np.float32)
    request = service_pb2.ModelInferRequest(
        model_name="digits",
        inputs=[{"name": "image", "datatype": "FP32", "shape": images.shape}],
        raw_input_contents=[images.tobytes()],
    )
    with serve(DIGITS, "--threads", "1") as server:
        calls = [server.stub.ModelInfer.future(request) for _ in range(200)]
        wait_until(lambda: any(call.done() for call in calls))
        server.process.send_signal(stop)
        codes = {call.code() for call in calls}
        assert server.process.wait(PATIENCE_SECONDS) == 0
    refusals = {grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.CANCELLED}
    assert codes - refusals == {grpc.StatusCode.OK}
