"""Starting, failing to start, and stopping."""

import json
import os
import re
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
    ROOT,
    SERVE,
    error_of,
    inlay,
    raw_request,
    refusal,
    save_model,
    save_slow,
    serve,
    wait_until,
)
from onnx.helper import make_node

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
    assert "no .onnx, .mnn or .tflite files" in error_of("serve", tmp_path, *FREE_PORTS)


@pytest.mark.parametrize("size", [0, 1, 5000])
def test_a_truncated_file_stops_start_up_if_it_is_the_only_one(tmp_path, size):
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


@pytest.mark.parametrize("taken", FREE_PORTS[::2])
def test_port_in_use(taken):
    # The holder is willing to share, so the refusal must be Inlay's own.
    with socket.create_server(("127.0.0.1", 0), reuse_port=True) as holder:
        port = holder.getsockname()[1]
        flags = [f"{f}={port if f == taken else 0}" for f in FREE_PORTS[::2]]
        message = error_of("serve", DIGITS, *flags)
    assert f"127.0.0.1:{port}: Address already in use" in message
    assert taken in message


def test_a_host_that_is_not_this_machine():
    error = error_of("serve", DIGITS, "--host", "2001:db8::1", *FREE_PORTS)
    assert "cannot listen on [2001:db8::1]:0" in error


def test_a_restart_can_take_the_same_port():
    with serve(DIGITS) as first:
        assert first.client.is_server_ready()
    port = first.address.split(":")[1]
    with serve(
        DIGITS, ports=["--grpc-port", port, "--metrics-port=0", "--http-port=0"]
    ) as second:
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
    request = raw_request("digits", "image", np.zeros((500, 1, 8, 8), np.float32))
    with serve(DIGITS, "--threads", "1") as server:
        calls = [server.stub.ModelInfer.future(request) for _ in range(200)]
        wait_until(lambda: any(call.done() for call in calls))
        server.process.send_signal(stop)
        codes = {call.code() for call in calls}
        assert server.process.wait(PATIENCE_SECONDS) == 0
    refusals = {grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.CANCELLED}
    assert codes - refusals == {grpc.StatusCode.OK}


def begin_slow_requests(server, count):
    """Returns their futures once the server has them all."""
    request = raw_request("slow", "x", np.ones((1000, 1), np.float32))
    calls = [server.stub.ModelInfer.future(request) for _ in range(count)]
    wait_until(lambda: server.metrics()['inlay_queue_depth{model="slow"}'] == count - 1)
    return calls


def test_readiness_fails_on_sigterm_while_requests_finish(tmp_path):
    model = save_slow(tmp_path / "slow.onnx")
    with serve(model, "--threads=1", "--exit-timeout-secs=100") as server:
        calls = begin_slow_requests(server, 8)
        server.process.terminate()
        wait_until(lambda: not server.client.is_server_ready())
        status, message = refusal(server.infer, "slow", {"x": np.ones((1, 1), "f")})
        assert (status, message) == ("UNAVAILABLE", "the server is stopping")
        assert {call.code() for call in calls} == {grpc.StatusCode.OK}
        assert server.process.wait(PATIENCE_SECONDS) == 0


def test_the_exit_timeout_ends_requests_that_outlast_it(tmp_path):
    model = save_slow(tmp_path / "slow.onnx")
    request = raw_request("slow", "x", np.ones((200_000, 1), np.float32))
    with serve(model, "--threads=1", "--exit-timeout-secs=0") as server:
        call = server.stub.ModelInfer.future(request)
        wait_until(lambda: server.metrics()['inlay_queue_bytes{model="slow"}'])
        server.process.terminate()
        assert call.code() in {grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.CANCELLED}
        assert server.process.wait(PATIENCE_SECONDS) == 0
        assert "--exit-timeout-secs" in server.log()


def test_the_pool_follows_the_affinity_mask():
    one_cpu = ("taskset", "--cpu-list", str(min(os.sched_getaffinity(0))), *SERVE)
    with serve(DIGITS, start=one_cpu) as server:
        assert server.metrics()["inlay_threads"] == 1
        assert 'threads=1 from="affinity mask"' in server.log()


@pytest.mark.parametrize("name", ["plain", 'two\nlines "quoted" \\ ä'])
def test_every_line_of_a_json_log_is_an_object(tmp_path, name):
    shutil.copy(DIGITS, tmp_path / f"{name}.onnx")
    (tmp_path / "broken.onnx").write_text("?")
    with serve(tmp_path, "--log-format=json") as server:
        lines = [json.loads(line) for line in server.log().splitlines()]
    assert all({"time", "level", "message"} <= set(line) for line in lines)
    levels = {line["model"]: line["level"] for line in lines if "model" in line}
    assert levels == {name: "info", "broken": "error"}


def test_a_name_cannot_forge_a_line_of_the_text_log(tmp_path):
    with serve(shutil.copy(DIGITS, tmp_path / "a\nforged.onnx")) as server:
        assert all(line.startswith("[") for line in server.log().splitlines())


def test_a_failure_to_start_is_json_too(tmp_path):
    result = inlay(
        "serve", tmp_path / "absent.onnx", "--log-format=json", *FREE_PORTS, expect=1
    )
    lines = [json.loads(line) for line in result.stderr.splitlines()]
    assert "absent.onnx" in lines[-1]["reason"]


def test_the_environment_sets_flags_and_the_command_line_wins():
    variables = {
        "INLAY_PATH": DIGITS,
        "INLAY_THREADS": "3",
        "INLAY_MEMORY_LIMIT": "1GB",
    }
    # As Kubernetes sets it for a service called "inlay-grpc".
    variables["INLAY_GRPC_PORT"] = "tcp://127.0.0.1:8001"
    with serve("--memory-limit=2GB", env=os.environ | variables) as server:
        metrics = server.metrics()
    assert metrics["inlay_threads"] == 3
    assert metrics["inlay_memory_limit_bytes"] == 2e9


def test_a_bad_variable_is_named():
    environment = os.environ | {"INLAY_THREADS": "many"}
    assert "INLAY_THREADS" in inlay("serve", DIGITS, env=environment, expect=2).stderr


def test_every_flag_has_a_variable_and_a_place_in_the_manual():
    text = inlay("serve", "--help").stdout
    flags = re.findall(r"^ {2,10}(--[a-z-]+)", text, re.MULTILINE)
    manual = (ROOT / "docs/server.md").read_text()
    assert set(flags) == set(re.findall(r"^\| `(--[a-z-]+)", manual, re.MULTILINE))
    for flag in flags:
        assert "INLAY_" + flag[2:].upper().replace("-", "_") in text
