"""Models that only move data, at a chosen size."""

import math
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper
from timing import Arrays, worker

CHANNELS = 64


class Graph:
    """Builds one model. Operands are names, or lists of integers to store."""

    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []
        self.inputs: Arrays = {}

    def input(self, *shape: int) -> str:
        name = f"x{len(self.inputs)}"
        self.inputs[name] = np.random.default_rng(0).random(shape, np.float32)
        return name

    def shape_input(self, *shape: int) -> str:
        self.inputs["shape"] = np.array(shape, np.int64)
        return "shape"

    def many(self, op: str, count: int, *operands: Any, **attributes: Any) -> list[str]:
        names = []
        for operand in operands:
            if not isinstance(operand, str):
                name = f"c{len(self.constants)}"
                array = np.array(operand, np.int64)
                self.constants.append(numpy_helper.from_array(array, name))
                operand = name
            names.append(operand)
        outputs = [f"y{len(self.nodes)}_{i}" for i in range(count)]
        self.nodes.append(helper.make_node(op, names, outputs, **attributes))
        return outputs

    def add(self, op: str, *operands: Any, **attributes: Any) -> str:
        return self.many(op, 1, *operands, **attributes)[0]

    def shuffle(
        self, x: str, split: list[int], order: list[int], shape: list[int]
    ) -> None:
        moved = self.add("Transpose", self.add("Reshape", x, split), perm=order)
        self.add("Reshape", moved, shape)

    def save(self, path: Path) -> None:
        """The last node's outputs are the model's."""
        inputs = [
            helper.make_tensor_value_info(
                name, helper.np_dtype_to_tensor_dtype(a.dtype), a.shape
            )
            for name, a in self.inputs.items()
        ]
        outputs = [
            helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None)
            for name in self.nodes[-1].output
        ]
        graph = helper.make_graph(
            self.nodes, path.stem, inputs, outputs, self.constants
        )
        opsets = [helper.make_opsetid("", 17)]
        onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=8), path)


def movement_graphs(size_bytes: int) -> dict[str, Graph]:
    """Each works on images of 64 channels that come to `size_bytes`."""
    pixels = size_bytes // 4 // CHANNELS
    c, h = CHANNELS, 2 ** (int(math.log2(pixels)) // 2)
    w = pixels // h
    graphs: dict[str, Graph] = {}

    def new(name: str) -> Graph:
        return graphs.setdefault(name, Graph())

    g = new("Slice")
    g.add("Slice", g.input(1, c, h + 2, w + 2), [1, 1], [-1, -1], [2, 3])
    g = new("Split")
    g.many("Split", 2, g.input(1, c, h, w), axis=1)
    g = new("Concat")
    g.add("Concat", g.input(1, c // 2, h, w), g.input(1, c // 2, h, w), axis=1)
    g = new("Pad")
    g.add("Pad", g.input(1, c, h - 2, w - 2), [0, 0, 1, 1] * 2)
    g = new("ConstantOfShape")
    one = numpy_helper.from_array(np.ones(1, np.float32))
    g.add("ConstantOfShape", g.shape_input(1, c, h, w), value=one)
    g = new("DepthToSpace")
    g.add("DepthToSpace", g.input(1, c, h, w), blocksize=2)
    g = new("NCHW to NHWC")
    g.add("Transpose", g.input(1, c, h, w), perm=[0, 2, 3, 1])
    g = new("Space to batch")
    x = g.add("Pad", g.input(1, h - 2, w - 2, c), [0, 1, 1, 0] * 2)
    g.shuffle(x, [h // 2, 2, w // 2, 2, c], [1, 3, 0, 2, 4], [4, h // 2, w // 2, c])
    g = new("Channel shuffle")
    g.shuffle(g.input(1, c, h, w), [1, 2, c // 2, h, w], [0, 2, 1, 3, 4], [1, c, h, w])
    g = new("Shifted windows")
    x = g.input(1, h, w, c)
    for axis in (1, 2):
        rest = g.add("Slice", x, [4], [max(h, w)], [axis])
        x = g.add("Concat", rest, g.add("Slice", x, [0], [4], [axis]), axis=axis)
    g.shuffle(x, [h // 8, 8, w // 8, 8, c], [0, 2, 1, 3, 4], [-1, 64, c])
    return graphs


def call_overhead_ms() -> float:
    """ONNX Runtime's time for a model that does nothing: mostly Python's share."""
    graph = Graph()
    graph.add("Identity", graph.input(1))
    with tempfile.TemporaryDirectory() as folder:
        graph.save(model := Path(folder, "graph.onnx"))
        with worker("ONNX Runtime", model, [graph.inputs], 1) as theirs:
            return theirs.time(0.1)
