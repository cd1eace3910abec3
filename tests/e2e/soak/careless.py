"""Clients that send too much, read too little, and leave early.

Each is a generator that makes a call, and yields how it ended.
"""

import collections
import contextlib
import functools
import gzip
import http.client
import itertools
import json
import os
import random
import resource
import signal
import socket
import struct
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import grpc
import images
import numpy as np
from harness import PATIENCE_SECONDS
from PIL import Image

from soak.link import BEARER, METADATA, Target, infer_request, path_of

MIB = 1 << 20
INFER = path_of("ModelInfer")
# How the server may turn away any careless call, when it has no room for it.
NO_ROOM = {"RESOURCE_EXHAUSTED", "CANCELLED", "UNAVAILABLE", "429", "503", "closed"}


@dataclass(frozen=True)
class Storm:
    """A spell of careless use."""

    over: threading.Event
    target: Target
    # The good clients' requests. One that is `stateful` must never be carried out.
    http_requests: list
    grpc_requests: list


def message(model, x, name="x", **parameters):
    return infer_request(model, {name: x}, **parameters).SerializeToString()


def pictures(count):
    return message("pool", np.ones((count, 3, 224, 224), "f"))


def fill(values):
    return message("fill", np.int64([values]))


def head(path, length, headers=BEARER, method="POST"):
    fields = {"content-length": length} | headers
    lines = "".join(f"{name}: {value}\r\n" for name, value in fields.items())
    return f"{method} {path} HTTP/1.1\r\n{lines}\r\n".encode()


def post(path, body, **headers):
    body = json.dumps(body).encode() if isinstance(body, dict) else body
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    return head(path, len(body), BEARER | headers) + body


def post_tensor(model, datatype, value, count=1):
    x = {"name": "x", "datatype": datatype, "shape": [count], "data": ["DATA"]}
    data = f"{value}, " * (count - 1) + str(value)
    body = json.dumps({"inputs": [x]}).replace('"DATA"', data)
    return post(f"/v2/models/{model}/infer", body.encode())


def post_story(prompt="", **options):
    body = {"prompt": f"{random.random()}{prompt}", "ignore_eos": True}
    return post("/v1/completions", body | options)


def exchange(storm, request):
    """Returns the status, having read the whole reply."""
    try:
        with storm.target.connect("http") as connection:
            connection.sendall(request)
            reply = http.client.HTTPResponse(connection)
            reply.begin()
            while reply.read(MIB):
                pass
            return str(reply.status)
    except (ConnectionError, http.client.HTTPException):
        return "closed"


def leave(storm, request, seconds):
    """Sends it, and hangs up or resets the connection."""
    with contextlib.suppress(ConnectionError), storm.target.connect("http") as link:
        link.sendall(request)
        if random.random() < 0.5:
            link.setsockopt(
                socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0)
            )
        time.sleep(random.random() * seconds)
    return "left"


def status_of(channel, body, path=INFER, **options):
    options = {"timeout": PATIENCE_SECONDS, "metadata": METADATA} | options
    try:
        channel.unary_unary(path)(body, **options)
    except grpc.RpcError as error:
        return error.code().name
    return "OK"


def raw_calls(messages, ends):
    """A connection's HTTP/2 frames for calls whose replies will never be read."""

    def frame(kind, flags, stream, body):
        return len(body).to_bytes(3) + struct.pack(">BBI", kind, flags, stream) + body

    fields = [(":method", "POST"), (":scheme", "http"), (":authority", "inlay")]
    fields += [(":path", INFER), ("content-type", "application/grpc"), *METADATA]
    headers = b"".join(
        bytes([0, len(name), *name.encode(), len(value), *value.encode()])
        for name, value in fields
    )
    frames = [b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n", frame(4, 0, 0, b"")]
    frames.append(frame(4, 1, 0, b""))
    for i, body in enumerate(messages):
        frames += [frame(1, 4, 2 * i + 1, headers), frame(0, ends, 2 * i + 1, body)]
    return b"".join(frames)


MADE_ONCE = []


def once(make):
    """prepare() calls it, since making a large request would hold up the others."""
    MADE_ONCE.append(functools.cache(make))
    return MADE_ONCE[-1]


def calling(make, **options):
    make = once(make)

    def client(storm):
        with storm.target.channel() as channel:
            while True:
                yield status_of(channel, make(), **options)

    return client


def posting(make):
    make = once(make)

    def client(storm):
        while True:
            yield exchange(storm, make())

    return client


def holding(port, count, make=bytes):
    """Opens connections, says its piece on each, and then neither writes nor reads."""

    def client(storm):
        data = make()
        while True:
            with contextlib.ExitStack() as stack:
                start = time.monotonic()
                for i in range(count):
                    with contextlib.suppress(ConnectionError):
                        stack.enter_context(storm.target.connect(port)).sendall(data)
                    # A good client's new connection is as silent as these until it
                    # has sent its request, so it must not become the oldest at once.
                    due = start + i * min(0.03, 2.5 / count)
                    if storm.over.wait(due - time.monotonic()):
                        break
                storm.over.wait(5)
            yield "held"

    return client


def unread_stream(make, count):
    def client(storm):
        while True:
            with storm.target.channel() as channel:
                call = channel.stream_stream(path_of("ModelStreamInfer"))
                replies = call(iter([make()] * count), metadata=METADATA)
                storm.over.wait(5)
                replies.cancel()
            yield "held"

    return client


def many_at_once(storm):
    with storm.target.channel() as channel:
        call, body = channel.unary_unary(INFER), pictures(1)
        while True:
            calls = [call.future(body, metadata=METADATA) for _ in range(400)]
            yield collections.Counter(each.code().name for each in calls)


def abandoning_sequences(storm):
    with storm.target.channel() as channel:
        while True:
            place = {"sequence_id": random.randrange(1, 2**31), "sequence_start": True}
            yield status_of(channel, message("abandoned", np.ones(4, "f"), **place))


def with_new_shapes(storm):
    """Keeps the plan cache evicting."""
    with storm.target.channel() as channel:
        while True:
            shape = random.randint(1, 3), random.randint(1, 200), 256
            yield status_of(channel, message("attention", np.ones(shape, "f")))
            texts = ["a " * random.randrange(200) for _ in range(3)]
            yield status_of(channel, message("embedder", images.files(*texts), "text"))


def with_wrong_names(storm):
    with storm.target.channel() as channel:
        while True:
            name = f"absent{random.randrange(2**31)}"
            yield status_of(channel, message(name, np.ones(1, "f")))
            yield exchange(storm, post("/embed", {"model": name, "inputs": "a"}))
            yield status_of(channel, message("attention", np.ones((1, 2, 255), "f")))


@once
def photograph():
    return images.encode(Image.new("RGB", (4000, 3000), "teal"), "JPEG")


def impatient(storm):
    """Gives up on long work of every job: by a deadline, a cancel or a hang-up."""
    rows, files = np.ones((3000, 1), "f"), images.files(*[photograph()] * 8)
    story = {"max_tokens": 3000, "ignore_eos": True, "n": 4}
    requests = [
        message("slow", rows),
        message("slow_pipeline", rows),
        message("embedder", images.files(*["the " * 150] * 1000), "text"),
        message("forest", np.ones((100_000, 5), "f"), "input"),
        message("resnet", files, "image"),
        message("image_pipeline", files),
        message("llama", images.files("Once"), "text_input", **story),
    ]
    for request in itertools.cycle(requests):
        with storm.target.channel() as channel:
            yield status_of(channel, request, timeout=random.random() / 20)
            call = channel.unary_unary(INFER).future(request, metadata=METADATA)
            time.sleep(random.random() / 20)
            if random.random() < 0.5:
                call.cancel()


def leaving_long_work(storm):
    while True:
        yield leave(storm, post_story(max_tokens=3000, n=8, stream=True), 0.1)
        yield leave(storm, post_story("a" * 3000), 0.05)
        yield leave(storm, post("/embed", {"inputs": ["the " * 150] * 1000}), 0.05)
        yield leave(
            storm, post("/predict", photograph(), content_type="image/jpeg"), 0.02
        )


def spoiling_http(storm):
    """Makes each of the good clients' requests in a wrong way."""
    while True:
        stateful, (method, path, headers, body) = random.choice(storm.http_requests)
        whole = head(path, len(body), BEARER | headers, method) + body
        yield leave(storm, whole[: random.randrange(len(whole))], 0.002)
        yield exchange(storm, head(path, len(body), headers, method) + body)
        if not stateful:
            yield leave(storm, whole, 0.002)
            cut = body[: random.randint(0, len(body))]
            yield exchange(storm, head(path, len(cut), BEARER | headers, method) + cut)


def spoiling_grpc(storm):
    with storm.target.channel() as channel:

        def attempt(method, body, metadata=METADATA):
            timeout = random.choice([0.001, 0.01, 0.1])
            call = channel.stream_stream(path_of(method))
            replies = call(iter([body]), timeout=timeout, metadata=metadata)
            with contextlib.suppress(grpc.RpcError):
                collections.deque(replies, 0)
            return replies.code().name

        while True:
            stateful, (method, body) = random.choice(storm.grpc_requests)
            yield attempt(method, body, metadata=[])
            if not stateful:
                yield attempt(method, body)
                yield attempt(method, body[: random.randint(0, len(body))])


def hanging_up(storm):
    while True:
        os.kill(storm.target.pid, signal.SIGHUP)
        yield "sent"


def not_reading_the_log(storm):
    while True:
        os.kill(storm.target.log_reader, signal.SIGSTOP)
        try:
            storm.over.wait(30)
        finally:
            os.kill(storm.target.log_reader, signal.SIGCONT)
        yield "held"


@dataclass(frozen=True)
class Kind:
    client: object
    pause: float  # Seconds between its calls.
    outcomes: str  # The first is what it is for. Any of NO_ROOM may also come.
    copies: int = 1


GZIP = {"compression": grpc.Compression.Gzip}
FULL = "RESOURCE_EXHAUSTED"
LATE = "DEADLINE_EXCEEDED"
KINDS = {
    "gRPC, bursts of 18 MiB": Kind(calling(lambda: pictures(32)), 2, "OK", 16),
    "gRPC, 400 images at once": Kind(many_at_once, 5, "OK"),
    "gRPC, over the limit": Kind(calling(lambda: bytes(100 * MIB)), 2, FULL),
    "gRPC, inflates to 128 MiB": Kind(
        calling(lambda: bytes(128 * MIB), **GZIP), 15, FULL
    ),
    "gRPC, empty inputs": Kind(
        calling(lambda: b"\x2a\0" * 8 * MIB), 1, "INVALID_ARGUMENT"
    ),
    "gRPC, large and no token": Kind(
        calling(
            lambda: b"\x2a\0" * 8 * MIB, path=path_of("ModelMetadata"), metadata=[]
        ),
        1,
        "UNAUTHENTICATED",
    ),
    "gRPC, fills the log": Kind(calling(lambda: fill(1 << 40)), 0.02, FULL),
    "gRPC, one long command": Kind(
        calling(lambda: message("attend", np.ones(1, "f")), timeout=1),
        10,
        f"{LATE} OK",
        2,
    ),
    "gRPC, abandoned sequences": Kind(abandoning_sequences, 0.02, "OK"),
    "gRPC, new shapes": Kind(with_new_shapes, 0.05, "OK"),
    "gRPC, gives up": Kind(impatient, 0.2, f"{LATE} OK"),
    "gRPC, unread streams": Kind(unread_stream(lambda: fill(MIB), 512), 1, "held", 4),
    "gRPC, an unread story": Kind(
        unread_stream(
            lambda: message(
                "llama", images.files("Once"), "text_input", max_tokens=200, n=4
            ),
            8,
        ),
        1,
        "held",
    ),
    "gRPC, unread calls": Kind(
        holding(
            "grpc",
            2,
            lambda: raw_calls([len(m := fill(MIB)).to_bytes(5) + m] * 500, ends=True),
        ),
        1,
        "held",
    ),
    "gRPC, half-sent calls": Kind(
        holding(
            "grpc",
            4,
            lambda: raw_calls(
                [(60 * MIB).to_bytes(5) + bytes(9000)] * 1000, ends=False
            ),
        ),
        1,
        "held",
    ),
    "gRPC, spoilt calls": Kind(
        spoiling_grpc, 0.02, f"UNAUTHENTICATED INVALID_ARGUMENT NOT_FOUND OK {LATE}"
    ),
    "gRPC, idle connections": Kind(holding("grpc", 2500), 5, "held"),
    "HTTP, idle connections": Kind(holding("http", 2500), 5, "held"),
    "Metrics, idle connections": Kind(holding("metrics", 100), 1, "held"),
    "HTTP, half-sent bodies": Kind(
        holding(
            "http",
            20,
            lambda: head("/v2/models/tiny/infer", 60 * MIB) + bytes(10 * MIB),
        ),
        1,
        "held",
    ),
    "HTTP, unread replies": Kind(
        holding("http", 20, lambda: post_tensor("fill", "INT64", 4_000_000)), 1, "held"
    ),
    "HTTP, unread stories": Kind(
        holding("http", 4, lambda: post_story(max_tokens=200, n=8, stream=True)),
        1,
        "held",
    ),
    "HTTP, long JSON replies": Kind(
        posting(lambda: post_tensor("fill", "INT64", 4_000_000)), 3, "200", 4
    ),
    "HTTP, long JSON requests": Kind(
        posting(lambda: post_tensor("tiny", "FP32", 0, 15_000_000)), 10, "200", 2
    ),
    "HTTP, inflates to 512 MiB": Kind(
        posting(
            lambda: post(
                "/v2/models/tiny/infer",
                gzip.compress(bytes(8 * MIB)) * 64,
                content_encoding="gzip",
            )
        ),
        3,
        "413 400",
        2,
    ),
    "HTTP, texts of a megabyte": Kind(
        posting(lambda: post("/embed", {"inputs": ["the " * 250_000] * 4})), 5, "200"
    ),
    "HTTP, a small file of many pixels": Kind(
        posting(
            lambda: post(
                "/predict",
                images.png_file(60_000, 60_000, b""),
                content_type="image/png",
            )
        ),
        0.5,
        "400",
    ),
    "HTTP, gives up": Kind(leaving_long_work, 0.3, "left"),
    "HTTP, spoilt requests": Kind(spoiling_http, 0.02, "401 400 200 left"),
    "Wrong names and shapes": Kind(
        with_wrong_names, 0.05, "NOT_FOUND 404 INVALID_ARGUMENT"
    ),
    "SIGHUP": Kind(hanging_up, 1, "sent"),
    "An unread log": Kind(not_reading_the_log, 5, "held"),
}


def prepare():
    """Readies a process to rage in."""
    for make in MADE_ONCE:
        make()
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))


def run_kind(name, storm):
    """Makes at least one call. Returns how they ended."""
    counts = collections.Counter()
    with contextlib.closing(KINDS[name].client(storm)) as client:
        for outcome in client:
            counts.update([outcome] if isinstance(outcome, str) else outcome)
            if storm.over.wait(KINDS[name].pause):
                return counts


def take_turns(target, *requests):
    """One call of each kind, alone: in a storm the largest may never find room."""
    storm = Storm(threading.Event(), target, *requests)
    storm.over.set()
    return {name: run_kind(name, storm) for name in KINDS}


def rage(seconds, target, *requests):
    """Runs every kind at once. Returns how each kind's calls ended."""
    storm = Storm(threading.Event(), target, *requests)
    names = [name for name, kind in KINDS.items() for _ in range(kind.copies)]
    ready = threading.Barrier(len(names) + 1)

    def run(name):
        ready.wait()
        return run_kind(name, storm)

    outcomes = collections.defaultdict(collections.Counter)
    with ThreadPoolExecutor(len(names)) as threads:
        results = threads.map(run, names)
        ready.wait()
        time.sleep(seconds)
        storm.over.set()
        for name, counts in zip(names, results, strict=True):
            outcomes[name] += counts
    return outcomes
