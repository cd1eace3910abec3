"""The HTTP port: JSON, binary tensors, bad requests and bad connections."""

import contextlib
import gzip
import json

import harness
import numpy as np
import pytest
from harness import DEMO, floats, json_request, serve, wait_until

ECHO = "/v2/models/echo_float32/infer"
LENGTH = "Inference-Header-Content-Length"


@pytest.mark.parametrize("dtype", harness.NUMPY_TYPES)
def test_json_keeps_every_value(server, dtype):
    x = harness.extremes(dtype)
    if x.dtype.kind == "f":
        x = np.append(
            x, [np.nan, np.inf, -np.inf, -0.0, 0.1, np.finfo(dtype).tiny]
        ).astype(dtype)
    status, reply = server.http(
        f"/v2/models/echo_{dtype}/versions/1/infer",
        json_request({"x": x}, id='"\n', extra=[{}]),
    )
    assert (status, reply["id"], reply["model_version"]) == (200, '"\n', "1")
    (output,) = reply["outputs"]
    assert (
        np.array(output["data"], dtype).reshape(output["shape"]).tobytes()
        == x.tobytes()
    )


def test_keys_come_in_any_order_and_tensors_mix(server, models):
    a, b = floats(2, 4), floats(2, 4, seed=1)
    inputs = [
        {"data": a.tolist(), "shape": [2, 4], "datatype": "FP32", "name": "a"},
        {
            "parameters": {"binary_data_size": 32},
            "name": "b",
            "datatype": "FP32",
            "shape": [2, 4],
        },
    ]
    head = json.dumps(
        {"inputs": inputs, "outputs": [{"name": "sum"}], "parameters": None}
    ).encode()
    reply = server.http(
        "/v2/models/%64ense/infer?x=1", head + b.tobytes(), {LENGTH: len(head)}
    )[1]
    assert np.array_equal(np.float32(reply["outputs"][0]["data"]), (a + b).ravel())


def tensor(**changes):
    return {
        "inputs": [
            {"name": "x", "datatype": "FP32", "shape": [2], "data": [1, 2]} | changes
        ]
    }


def binary(size):
    return json.dumps(
        {
            "inputs": [
                {
                    "name": "x",
                    "datatype": "FP32",
                    "shape": [1],
                    "parameters": {"binary_data_size": size},
                }
            ]
        }
    )


@pytest.mark.parametrize(
    ("body", "headers", "expected"),
    [
        ("", {}, "cannot read the body"),
        ("[1]", {}, "cannot read the body"),
        ('{"inputs": [', {}, "cannot read"),
        (json.dumps(tensor()) + "{}", {}, "more after its JSON"),
        (json.dumps(tensor()).encode("utf-16"), {}, "UTF-16"),
        (b'{"id": "\xff"}', {}, "UTF-8"),
        ({"inputs": 3}, {}, '"inputs"'),
        ({}, {}, "missing"),
        (tensor(data=None, shape=[1]), {}, "got 0"),
        (tensor(data=[1]), {}, "expected 2 values for shape [2], got 1"),
        (tensor(data=[1, "2"]), {}, "FP32 at index 1"),
        (tensor(data=[1, 1e39]), {}, "FP32 at index 1"),
        (tensor(data=[1, 256], datatype="UINT8"), {}, "UINT8 at index 1"),
        (tensor(data=[1.5, 2], datatype="INT32"), {}, "INT32 at index 0"),
        (tensor(data=["1", "2"], datatype="BYTES"), {}, "expected datatype FP32"),
        (tensor(shape=[-2]), {}, "negative"),
        (tensor(shape=["2"]), {}, '"shape" of input 0'),
        (tensor(shape=[2**40] * 99), {}, "axes"),
        (
            json.dumps(tensor(data="X")).replace('"X"', "[" * 10**5 + "]" * 10**5),
            {},
            "too deep",
        ),
        ({"outputs": [{}] * 10_001}, {}, "limit of 10000"),
        (tensor() | {"parameters": {"priority": -1}}, {}, '"priority"'),
        (tensor() | {"parameters": {"sequence_end": 1}}, {}, '"sequence_end"'),
        (tensor() | {"parameters": {"triton_x": 1}}, {}, "reserved"),
        (binary(4) + "abc", {LENGTH: len(binary(4))}, "has 3 bytes left"),
        (binary(4) + "abcde", {LENGTH: len(binary(4))}, "has 1 bytes that no input"),
        (binary(-4), {}, "whole number"),
        ("{}", {LENGTH: 3}, "at most 2"),
        (gzip.compress(b"{}")[:-3], {"Content-Encoding": "gzip"}, "truncated"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 40 else "",
)
def test_a_bad_body_is_explained(server, body, headers, expected):
    status, reply = server.http(ECHO, body, headers)
    assert status == 400
    assert expected in reply["error"]


@pytest.mark.parametrize(
    ("path", "body", "headers", "status"),
    [
        ("/v1/models/digits:guess", {}, {}, 404),
        ("/v2/models/%ff%zz", None, {}, 404),
        ("/v2/models/%ff%00/ready", None, {}, 404),
        ("/v2/models/absent/infer", tensor(), {}, 404),
        (ECHO, None, {}, 405),
        (ECHO, "x", {"Content-Encoding": "br"}, 415),
        (ECHO, {"inputs": [{"parameters": {"shared_memory_region": "r"}}]}, {}, 501),
        ("/v2/repository/index", "[", {}, 400),
        ("/v2/repository/index", " " * 10**5, {}, 413),
        ("/v2/repository/models/digits/load", "", {}, 503),
    ],
    ids=lambda value: str(value)[:30],
)
def test_statuses(server, path, body, headers, status):
    found, reply = server.http(path, body, headers)
    assert (found, list(reply)) == (status, ["error"])


def everything_from(connection):
    return b"".join(iter(lambda: connection.recv(65536), b""))


def test_pipelined_requests_and_one_that_is_not_http(server):
    with server.connect() as connection:
        connection.sendall(
            b"HEAD /v2/health/live HTTP/1.1\r\n\r\n"
            b"GET /v2/health/live HTTP/1.1\r\n\r\n\x16\3\1"
        )
        replies = everything_from(connection)
    assert (replies.count(b"200 OK"), replies.count(b'{"live":true}')) == (2, 1)
    assert b"not valid HTTP" in replies


def test_the_size_limit_holds_however_a_body_is_sent(tmp_path):
    large = b" " * 20_000_000
    with serve(
        harness.save_echo(tmp_path / "m.onnx", "f"), "--max-message-size=1MB"
    ) as server:
        for body, headers in [
            (large, {}),
            (iter([large]), {}),
            (gzip.compress(large), {"Content-Encoding": "gzip"}),
        ]:
            status, reply = server.http("/v2/models/m/infer", body, headers)
            assert (status, "--max-message-size" in reply["error"]) == (413, True)
        assert (
            server.metrics()['inlay_refusals_total{model="",reason="message_size"}']
            == 3
        )


def head(model, length):
    line = f"POST /v2/models/{model}/infer HTTP/1.1"
    return f"{line}\r\nContent-Length: {length}\r\n\r\n".encode()


def test_slow_and_idle_connections_block_nobody(models):
    few_files = ("prlimit", "--nofile=200", *harness.SERVE)
    unread = json.dumps(json_request({"shape": np.int64([2000, 2000])})).encode()
    starts = [b"", b"GET /v2/hea", head("digits", 6 * 10**7) + b"{"]
    request = json_request({"image": np.load(DEMO / "seven.npy")})
    with serve(models, start=few_files) as server, contextlib.ExitStack() as stack:
        stack.enter_context(server.connect()).sendall(
            head("fill", len(unread)) + unread
        )
        for i in range(400):
            stack.enter_context(server.connect()).sendall(starts[i % 3])
            if i % 50 == 0:
                assert server.http("/v2/health/ready")[0] == 200
                assert server.http("/v2/models/digits/infer", request)[0] == 200
        assert server.client.is_server_ready()


def test_stalled_uploads_are_bounded(models):
    with serve(models, "--queue-size=1MB") as server, server.connect() as stalled:
        stalled.sendall(head("digits", 6 * 10**7) + bytes(3 * 10**7))
        assert server.http(ECHO, tensor())[0] == 200
        large = json.dumps(tensor()) + " " * 3_000_000
        wait_until(lambda: server.http(ECHO, large)[0] == 200)
        assert stalled.recv(1) == b""


def test_a_client_that_leaves_cancels_its_request(tmp_path):
    body = json.dumps(json_request({"x": np.ones((200_000, 1), "f")})).encode()
    with serve(harness.save_slow(tmp_path / "m.onnx")) as server:
        with server.connect() as connection:
            connection.sendall(head("m", len(body)) + body)
            wait_until(lambda: server.metrics()['inlay_queue_bytes{model="m"}'])
        wait_until(
            lambda: (
                'inlay_requests_total{model="m",status="CANCELLED"}' in server.metrics()
            )
        )
