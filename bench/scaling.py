"""The suite that makes a job ten times as large, and compares its cost."""

import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import onnx
import tritonclient.grpc as triton
import tritonclient.http as triton_http
from movement_graphs import Graph
from onnx import numpy_helper
from report import Settings, row, table
from servers import Server, infer, served
from timing import Arrays, Comparison

WIDTH = 64
# Each takes an empty folder and a size, and gives seconds and MiB.
Job = Callable[[Path, int], tuple[float, float]]


def weights(graph: Graph, *shape: int) -> str:
    name = f"w{len(graph.constants)}"
    values = np.random.default_rng(len(graph.constants)).normal(0, 0.1, shape)
    graph.constants.append(numpy_helper.from_array(values.astype("f"), name))
    return name


def deep(graph: Graph, nodes: int) -> None:
    x = graph.input(16, WIDTH)
    for _ in range(nodes // 5):
        y = graph.add("Relu", graph.add("MatMul", x, weights(graph, WIDTH, WIDTH)))
        y = graph.add("Softmax", graph.add("Transpose", y, perm=[0, 1]))
        x = graph.add("Add", x, y)


def element_wise(graph: Graph, nodes: int) -> None:
    x = graph.input(16, WIDTH)
    for _ in range(nodes // 2):
        x = graph.add("Tanh", graph.add("Add", x, weights(graph, WIDTH)))


def wide(graph: Graph, nodes: int) -> None:
    x = graph.input(16, WIDTH)
    parts = [graph.add("MatMul", x, weights(graph, WIDTH, 16)) for _ in range(nodes)]
    graph.add("Concat", *parts, axis=1)


def all_alive(graph: Graph, nodes: int) -> None:
    """As in a U-Net, each result of the first half is read in the second."""
    kept = [x := graph.input(16, WIDTH)]
    for _ in range(nodes // 3):
        kept.append(x := graph.add("Softmax", x))
    for y in reversed(kept):
        x = graph.add("Softmax", graph.add("Add", x, y))


def cost(
    folder: Path, work: Callable[[Server], object], *flags: str
) -> tuple[float, float]:
    """Over that of an idle server."""
    with served(folder, "--model-control-mode=explicit", *flags) as server:
        before, start = server.resident_mib(), time.perf_counter()
        work(server)
        return time.perf_counter() - start, server.peak_mib() - before


def load_and_run(names: list[str], inputs: Arrays, server: Server) -> None:
    with triton.InferenceServerClient(server.address) as client:
        for name in names:
            client.load_model(name)
            infer(client, name, inputs)


def one_graph(
    build: Callable[[Graph, int], None], folder: Path, nodes: int
) -> tuple[float, float]:
    build(graph := Graph(), nodes)
    graph.save(folder / "m.onnx")
    return cost(folder, partial(load_and_run, ["m"], graph.inputs))


def many_models(folder: Path, count: int) -> tuple[float, float]:
    deep(graph := Graph(), 100)
    graph.save(folder / "m0.onnx")
    names = [f"m{i}" for i in range(count)]
    for name in names[1:]:
        (folder / f"{name}.onnx").hardlink_to(folder / "m0.onnx")
    return cost(folder, partial(load_and_run, names, graph.inputs))


def one_request(protocol: str, folder: Path, values: int) -> tuple[float, float]:
    text = """<ir_version: 8, opset_import: ["": 17]>
        g (float[n] x) => (float[n] y) { y = Relu(x) }"""
    onnx.save(onnx.parser.parse_model(text), folder / "m.onnx")
    x = np.random.default_rng(0).standard_normal(values, np.float32)
    binary = protocol != "JSON"
    body, length = triton_http.InferenceServerClient.generate_request_body(
        [triton_http.InferInput("x", [values], "FP32").set_data_from_numpy(x, binary)],
        [triton_http.InferRequestedOutput("y", binary)],
    )

    def call(server: Server) -> None:
        if protocol != "gRPC":
            return server.post("/v2/models/m/infer", body, length)
        with triton.InferenceServerClient(server.address) as client:
            infer(client, "m", {"x": x})

    return cost(folder, call, "--load-model=m")


JOBS: list[tuple[str, int, Job]] = [
    ("Nodes in layers", 2000, partial(one_graph, deep)),
    ("Element-wise nodes", 2000, partial(one_graph, element_wise)),
    ("Nodes side by side", 2000, partial(one_graph, wide)),
    ("Nodes whose results all stay alive", 2000, partial(one_graph, all_alive)),
    ("Models, loaded one by one", 50, many_models),
    ("Floats over gRPC", 1_000_000, partial(one_request, "gRPC")),
    ("Floats over HTTP", 1_000_000, partial(one_request, "binary")),
    ("Floats in JSON", 150_000, partial(one_request, "JSON")),
]


def scaling(settings: Settings) -> None:
    figures = ["Ten times as many", "Ratio", "Spread"]
    table("Scaling", "Job", "Usual size", "ms", *figures, "MiB", *figures[:2])

    def measure(job: Job, size: int) -> tuple[float, float]:
        with tempfile.TemporaryDirectory() as folder:
            seconds, mib = job(Path(folder), size)
        return seconds * 1000, mib

    for name, size, job in JOBS:
        if settings.only not in name:
            continue
        rounds = [
            [measure(job, n) for n in (size, 10 * size)] for _ in range(settings.rounds)
        ]
        times, memory = (Comparison(*part) for part in np.array(rounds).T.tolist())
        row(name, f"{size:,}", *times.cells(), *memory.cells()[:3])
