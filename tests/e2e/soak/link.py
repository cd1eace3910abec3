"""A client's connections to the soaked server."""

import collections
import contextlib
import http.client
import json
import re
import socket
from dataclasses import dataclass
from pathlib import Path

import grpc
from harness import PATIENCE_SECONDS, ROOT
from tritonclient.grpc import service_pb2
from tritonclient.utils import np_to_triton_dtype, serialize_byte_tensor

TOKEN = "soak"
BEARER = {"authorization": f"Bearer {TOKEN}"}
METADATA = list(BEARER.items())
SERVICES = {
    "Check": "grpc.health.v1.Health",
    "Watch": "grpc.health.v1.Health",
    "ServerReflectionInfo": "grpc.reflection.v1alpha.ServerReflection",
}


def path_of(method):
    return f"/{SERVICES.get(method, 'inference.GRPCInferenceService')}/{method}"


def served_routes():
    """The gRPC methods, and the paths in the server's tables of HTTP routes."""
    protos = "".join(path.read_text() for path in ROOT.glob("proto/*.proto"))
    sources = [path.read_text() for path in ROOT.glob("server/**/*.cc")]
    tables = re.findall(r"Route k\w+\[\] = \{.*?\};", "".join(sources), re.DOTALL)
    methods = re.findall(r"^\s*rpc (\w+)", protos, re.MULTILINE)
    paths = re.findall(r'"(/[^"]*)"', "".join(tables))
    assert "ModelInfer" in methods
    assert "/v2/health/live" in paths
    return {*methods, *paths}


def infer_request(model, arrays, **parameters):
    request = service_pb2.ModelInferRequest(model_name=model)
    for name, x in arrays.items():
        request.inputs.add(
            name=name, datatype=np_to_triton_dtype(x.dtype), shape=x.shape
        )
        raw = serialize_byte_tensor(x).item() if x.dtype == object else x.tobytes()
        request.raw_input_contents.append(raw)
    fields = {bool: "bool_param", int: "int64_param", float: "double_param"}
    for name, value in parameters.items():
        setattr(request.parameters[name], fields[type(value)], value)
    return request


@dataclass(frozen=True)
class Target:
    pid: int
    log_reader: int
    folder: Path
    ports: dict

    def connect(self, port):
        address = "127.0.0.1", self.ports[port]
        return socket.create_connection(address, timeout=PATIENCE_SECONDS)

    def http(self, port="http"):
        return http.client.HTTPConnection(
            "127.0.0.1", self.ports[port], timeout=PATIENCE_SECONDS
        )

    def channel(self):
        """With a connection of its own."""
        options = {
            "grpc.max_receive_message_length": -1,
            "grpc.use_local_subchannel_pool": 1,
            "grpc.enable_http_proxy": 0,
        }
        address = f"127.0.0.1:{self.ports['grpc']}"
        return grpc.insecure_channel(address, list(options.items()))


class Link:
    """One good client. A call that fails raises an error, and is never retried."""

    def __init__(self, target):
        self.target = target
        self.closing = contextlib.ExitStack()
        self.connection = self.closing.enter_context(contextlib.closing(target.http()))
        self.channel = self.closing.enter_context(target.channel())
        self.calls = collections.Counter()
        # The latest request for each route and model, for careless clients to spoil.
        self.http_sent, self.grpc_sent = {}, {}

    def http(self, route, name="", body=None, headers=None, expect=200):
        """Returns the reply's bytes. A body makes it a POST."""
        path = route.replace("NAME", name).replace("VERSION", "1")
        method = "GET" if body is None else "POST"
        body = json.dumps(body).encode() if isinstance(body, dict) else body
        self.calls[route] += 1
        self.http_sent[method, route, name] = method, path, headers or {}, body or b""
        try:
            self.connection.request(method, path, body, BEARER | (headers or {}))
            reply = self.connection.getresponse()
            content = reply.read()
        except (OSError, http.client.HTTPException):
            self.connection.close()
            raise
        assert reply.status == expect, f"{path}: {reply.status} {content[:200]}"
        return content

    def scrape(self):
        """On a new connection."""
        self.calls["/metrics"] += 1
        with contextlib.closing(self.target.http("metrics")) as connection:
            connection.request("GET", "/metrics")
            return connection.getresponse().read()

    def _note(self, method, request):
        message = request if isinstance(request, bytes) else request.SerializeToString()
        self.calls[method] += 1
        self.grpc_sent[method, getattr(request, "model_name", "")] = method, message
        return message

    def call(self, method, request=b"", **options):
        """Returns the reply's bytes."""
        return self.channel.unary_unary(path_of(method))(
            self._note(method, request),
            timeout=PATIENCE_SECONDS,
            metadata=METADATA,
            **options,
        )

    def stream(self, method, requests, timeout=PATIENCE_SECONDS):
        """Returns the call, which yields the replies' bytes."""
        messages = (self._note(method, request) for request in requests)
        call = self.channel.stream_stream(path_of(method))
        return call(messages, timeout=timeout, metadata=METADATA)
