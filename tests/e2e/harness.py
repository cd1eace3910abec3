"""Runs the built program, and builds models for it."""

import contextlib
import http.client
import itertools
import json
import os
import queue
import re
import signal
import socket
import subprocess
import tempfile
import time
import urllib.request
from pathlib import Path

import grpc
import numpy as np
import onnx
import onnxruntime
import pytest
import tritonclient.grpc as triton
from onnx import helper, numpy_helper
from tritonclient.grpc import service_pb2, service_pb2_grpc
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

ROOT = Path(__file__).parents[2]
BUILD = Path(os.environ.get("INLAY_BUILD", ROOT / "build"))
DEMO = ROOT / "examples/digits"
SERVE = (BUILD / "inlay", "serve")
FREE_PORTS = ["--http-port", "0", "--grpc-port", "0", "--metrics-port", "0"]
# Only ends a test that would otherwise hang.
PATIENCE_SECONDS = 120


def build_setting(name, optional=False):
    """From CMake's cache. An optional one is empty if it is not set."""
    cache = (BUILD / "CMakeCache.txt").read_text()
    found = re.search(rf"^{name}:\w+=(.*)", cache, re.MULTILINE)
    assert found or optional, f"{name} is not in CMake's cache"
    return found[1] if found else ""


def has_debian_libraries():
    return build_setting("gRPC_DIR").startswith("/usr/lib/")


def is_sanitized():
    kinds = ("ADDRESS", "THREAD")
    return any(build_setting(f"INLAY_{kind}_SANITIZER") == "ON" for kind in kinds)


def run(*command, expect=0, **options):
    """Runs a program, and checks its exit status unless `expect` is None."""
    result = subprocess.run(
        [str(part) for part in command],
        capture_output=True,
        text=True,
        timeout=PATIENCE_SECONDS,
        **options,
    )
    assert expect in (None, result.returncode), result.stdout + result.stderr
    return result


def inlay(*arguments, **options):
    # A plan's commands may depend on the threads, and so on the machine.
    if arguments[:1] == ("explain",) and "--threads" not in str(arguments):
        arguments = ("explain", "--threads=2", *arguments[1:])
    return run(BUILD / "inlay", *arguments, **options)


def error_of(*arguments, **options):
    """The one line that a failing command prints."""
    lines = inlay(*arguments, expect=1, **options).stderr.splitlines()
    if arguments[0] in ("serve", "tritonserver"):  # Its log comes first.
        lines = [line for line in lines if not re.match(r"\[\d{4}-", line)]
    (line,) = lines
    assert line.startswith("error: ")
    return line


@contextlib.contextmanager
def background(*command, **options):
    """Yields a process, and ends it."""
    with subprocess.Popen([str(part) for part in command], **options) as process:
        try:
            yield process
        finally:
            process.kill()


@contextlib.contextmanager
def reserved_ports(count):
    """Yields loopback ports that a server may listen on, but no client is given."""
    with contextlib.ExitStack() as stack:
        holders = [stack.enter_context(socket.socket()) for _ in range(count)]
        for holder in holders:
            holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            holder.bind(("127.0.0.1", 0))
        yield [holder.getsockname()[1] for holder in holders]


def wait_until(condition):
    """Returns the first true value of `condition()`."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (value := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return value


class Server:
    """An `inlay serve` process that is ready, with stock clients for it."""

    def __init__(self, process, log_path):
        self.process, self.stopped = process, False
        self.log = log_path.read_text
        self.address = wait_until(lambda: self._logged(r'gRPC on ([^\s"]+)["\n]'))
        self.metrics_url = self._logged(r'metrics on ([^\s"]+)')
        self.http_address = self._logged(r'HTTP on ([^\s"]+)')
        self.client = triton.InferenceServerClient(self.address)
        self.channel = grpc.insecure_channel(self.address)
        self.stub = service_pb2_grpc.GRPCInferenceServiceStub(self.channel)

    def _logged(self, pattern):
        assert self.process.poll() is None, self.log()
        match = re.search(pattern, self.log())
        return match and match[1]

    def stop(self, how=signal.SIGTERM):
        """Checks that it ends as it should. Only the first call counts."""
        if not self.stopped:
            self.stopped = True
            self.process.send_signal(how)
            status = -how if how == signal.SIGKILL else 0
            assert self.process.wait(PATIENCE_SECONDS) == status, self.log()

    def infer(self, model, arrays, **options):
        """Returns the outputs by name."""
        result = self.client.infer(model, triton_inputs(arrays), **options)
        names = [output.name for output in result.get_response().outputs]
        return {name: result.as_numpy(name) for name in names}

    def http(self, path, body=None, headers=None, method=None):
        """Returns the status and the JSON of a reply. A body makes it a POST."""
        if isinstance(body, dict):
            body = json.dumps(body)
        method = method or ("GET" if body is None else "POST")
        with contextlib.closing(
            http.client.HTTPConnection(self.http_address, timeout=PATIENCE_SECONDS)
        ) as connection:
            connection.request(method, path, body, headers or {})
            reply = connection.getresponse()
            return reply.status, json.loads(reply.read())

    def connect(self):
        """A bare socket to the HTTP port."""
        host, port = self.http_address.split(":")
        return socket.create_connection((host, port), timeout=PATIENCE_SECONDS)

    def scrape(self):
        with urllib.request.urlopen(self.metrics_url) as response:
            return response.read().decode()

    def metrics(self):
        """Each sample's value, by its name and labels."""
        lines = [line for line in self.scrape().splitlines() if line[0] != "#"]
        return {k: float(v) for k, v in (line.rsplit(" ", 1) for line in lines)}

    def index(self):
        """Each version's state and reason, by its model's name and its number."""
        models = self.client.get_model_repository_index().models
        return {(m.name, int(m.version)): (m.state, m.reason) for m in models}

    def open_files(self):
        return len(os.listdir(f"/proc/{self.process.pid}/fd"))

    def resident_bytes(self, field="VmRSS"):
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(re.search(rf"{field}:\s*(\d+) kB", status)[1]) * 1024


@contextlib.contextmanager
def serve(*arguments, ports=FREE_PORTS, start=SERVE, **options):
    """Yields a Server, and checks that it then stops cleanly.

    Set limits through `start`. With `preexec_fn`, this process's gRPC threads
    restart in the child, and may abort it.
    """
    command = [*start, *arguments, *ports]
    with tempfile.NamedTemporaryFile() as log:
        process = subprocess.Popen(command, stderr=log, **options)
        try:
            server = Server(process, Path(log.name))
            with server.client, server.channel:
                yield server
            server.stop()
            server.last_log = server.log()
        finally:
            process.kill()
            process.wait()


def triton_inputs(arrays):
    return [
        triton.InferInput(
            name, array.shape, np_to_triton_dtype(array.dtype)
        ).set_data_from_numpy(array)
        for name, array in arrays.items()
    ]


def json_request(arrays, **fields):
    inputs = [
        {
            "name": name,
            "shape": x.shape,
            "datatype": np_to_triton_dtype(x.dtype),
            "data": x.tolist(),
        }
        for name, x in arrays.items()
    ]
    return {"inputs": inputs, **fields}


def lay_out(folder, files):
    """Writes each file's text or bytes, or copies it from a path."""
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        content = content.read_bytes() if isinstance(content, Path) else content
        (folder / name).write_bytes(
            content.encode() if isinstance(content, str) else content
        )
    return folder


@contextlib.contextmanager
def stream(server, **options):
    """Yields a streaming client, and a function for the next (result, error)."""
    replies = queue.Queue()
    with triton.InferenceServerClient(server.address) as client:
        client.start_stream(
            lambda result, error: replies.put((result, error)), **options
        )
        yield client, lambda: replies.get(timeout=PATIENCE_SECONDS)


def raw_request(model, name, array):
    """A request for the stub, with one input."""
    datatype = np_to_triton_dtype(array.dtype)
    return service_pb2.ModelInferRequest(
        model_name=model,
        inputs=[{"name": name, "datatype": datatype, "shape": array.shape}],
        raw_input_contents=[array.tobytes()],
    )


def refusal(call, *arguments, **options):
    """The status and message with which a call of Triton's client fails."""
    with pytest.raises(InferenceServerException) as raised:
        call(*arguments, **options)
    return raised.value.status().removeprefix("StatusCode."), raised.value.message()


def save_model(path, nodes, inputs, outputs, weights=None):
    """`inputs` and `outputs` map each name to a NumPy type and a shape."""

    def declare(tensors):
        return [
            helper.make_tensor_value_info(
                name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape
            )
            for name, (dtype, shape) in tensors.items()
        ]

    constants = [numpy_helper.from_array(v, k) for k, v in (weights or {}).items()]
    graph = helper.make_graph(
        nodes, path.stem, declare(inputs), declare(outputs), constants
    )
    domains = {node.domain for node in nodes} - {""}
    opsets = [helper.make_opsetid("", 17)]
    opsets += [helper.make_opsetid(domain, 1) for domain in domains]
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=8), path)
    return path


def save_echo(path, dtype, shape=None):
    """A model whose output `y` is its input `x`."""
    node = helper.make_node("Identity", ["x"], ["y"])
    return save_model(path, [node], {"x": (dtype, shape)}, {"y": (dtype, shape)})


def save_slow(path):
    """A model of many commands, which take longer the more rows its `x` has.

    Rows have one float each, so even a slow request is small.
    """
    layers, width = 200, 256
    nodes = [helper.make_node("MatMul", ["x", "widen"], ["t0"])]
    nodes += [
        helper.make_node("MatMul", [f"t{i}", "same"], [f"t{i + 1}"])
        for i in range(layers)
    ]
    nodes.append(helper.make_node("ReduceMax", [f"t{layers}"], ["y"], axes=[1]))
    weights = {"widen": np.ones((1, width), "f"), "same": np.eye(width, dtype="f")}
    column = ("float32", ["rows", 1])
    return save_model(path, nodes, {"x": column}, {"y": column}, weights)


def reference(path):
    """A function that gives ONNX Runtime's outputs by name."""
    session = onnxruntime.InferenceSession(path)
    names = [output.name for output in session.get_outputs()]
    return lambda arrays: dict(zip(names, session.run(names, arrays), strict=True))


def assert_close(actual, expected):
    """Each output is within 1e-4 of its largest expected magnitude."""
    assert list(actual) == list(expected)
    for name, wanted in expected.items():
        tolerance = 1e-4 * np.abs(wanted).max(initial=0)
        np.testing.assert_allclose(
            actual[name], wanted, rtol=0, atol=tolerance, strict=True
        )


def floats(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def extremes(dtype):
    """Values that use the whole of a type's range, with shape [2, 2]."""
    if dtype == "bool":
        return np.array([[True, False], [False, True]])
    limits = np.finfo(dtype) if "float" in dtype else np.iinfo(dtype)
    return np.array([[limits.min, 0], [1, limits.max]], dtype)


NUMPY_TYPES = [
    "bool",
    *(f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)),
    *(f"float{bits}" for bits in (16, 32, 64)),
]


def check_same_bits_alone_or_batched(path, width, *flags):
    """On any threads. The model's `x` has rows of `width` floats."""
    inputs = [floats(1 + i % 7, width, seed=i) * (1 + i) for i in range(100)]
    requests = [raw_request(path.stem, "x", x) for x in inputs]
    with serve(path, *flags, "--threads=1", "--batching=off") as server:
        alone = [server.stub.ModelInfer(r).raw_output_contents[0] for r in requests]

    def some_were_batched():
        calls = [server.stub.ModelInfer.future(request) for request in requests]
        assert [call.result().raw_output_contents[0] for call in calls] == alone
        metrics, label = server.metrics(), f'{{model="{path.stem}"}}'
        sizes = [metrics[f"inlay_batch_size_{k}{label}"] for k in ("sum", "count")]
        return sizes[0] > sizes[1]

    for threads in (1, 2, 5):
        with serve(path, *flags, f"--threads={threads}") as server:
            wait_until(some_were_batched)


def load_each_damage(path):
    """Loads a model with one byte changed, in many ways. The server must live on."""
    whole = path.read_bytes()
    with serve(
        path.parent, "--model-control-mode=explicit", "--memory-limit=100MB"
    ) as server:
        for at, byte in itertools.product(range(0, len(whole), 2), b"\0\xff"):
            path.write_bytes(whole[:at] + bytes([byte]) + whole[at + 1 :])
            with contextlib.suppress(InferenceServerException):
                server.client.load_model(path.stem)
        assert server.client.is_server_live()
