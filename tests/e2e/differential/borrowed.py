"""Adds any operator, with the attributes and shapes of one of its fixed tests."""

import contextlib
from collections import defaultdict
from dataclasses import dataclass

import numpy as np
import onnx
import test_large_operators
from nets import Const
from node_cases import CASES, as_array
from onnx import helper

from .builder import DiscardError
from .operators import filled

OPSETS = range(7, 30)


@dataclass
class Example:
    op: str
    opset: int
    operands: list
    attributes: dict

    def suits(self, opset):
        if not onnx.defs.has(self.op):
            # The experimental operators end with opset 9.
            return self.opset > 9 or opset == self.opset
        if any(isinstance(a, onnx.GraphProto) for a in self.attributes.values()):
            return opset == self.opset
        with contextlib.suppress(onnx.defs.SchemaError):
            versions = [onnx.defs.get_schema(self.op, n) for n in (opset, self.opset)]
            return versions[0].since_version == versions[1].since_version
        return False


def examples():
    for case in CASES:
        graph = case.model.graph
        inputs, outputs = ([*map(as_array, part)] for part in case.data_sets[0])
        node = graph.node[0]
        odd = any(x.dtype.name.endswith("float16") for x in inputs + outputs)
        # test_ml_operators.py and test_tabular_exports.py have these.
        odd |= any(x.dtype == object for x in inputs + outputs)
        odd |= node.domain != "" or node.op_type in ("ImageDecoder", "TfIdfVectorizer")
        if len(graph.node) > 1 or graph.initializer or "" in node.output or odd:
            continue
        given = dict(zip((port.name for port in graph.input), inputs, strict=True))
        attributes = {a.name: helper.get_attribute_value(a) for a in node.attribute}
        yield Example(
            node.op_type,
            case.model.opset_import[0].version,
            [given.get(name) for name in node.input],
            attributes | {"outputs": len(node.output)},
        )
    for case in test_large_operators.CASES:
        op, operands, opset, attributes = case.values
        operands = [x.array if isinstance(x, Const) else x for x in operands]
        attributes = {name.rstrip("_"): value for name, value in attributes.items()}
        yield Example(op, opset, operands, attributes)


EXAMPLES = defaultdict(list)
for example in examples():
    EXAMPLES[example.op].append(example)
del EXAMPLES["DequantizePacked"]  # Inlay lacks it.


def drawn(g, shape):
    """Elements of some tensor of the graph, in a shape of the example's."""
    x = g.some(filled)
    places = g.Mod(g.random.integers(0, 999, shape), g.Size(x))
    return g.Gather(g.Reshape(x, np.int64([-1])), places)


def operand(g, array, draws):
    """As a constant, an input, or a view that is not dense."""
    if array is None or (g.chance(0.5 if array.size > 1 else 0.9) and not draws):
        return array
    order = g.random.permutation(array.ndim) if g.opset >= 13 else []
    stored = array.transpose(order).copy() if len(order) > 1 else array
    x = (
        drawn(g, stored.shape)
        if draws
        else g.input(*stored.shape, make=lambda *_: stored)
    )
    return g.Transpose(x, perm=np.argsort(order).tolist()) if len(order) > 1 else x


def add(g, example, draws):
    """If it draws, its first operand comes from the graph."""
    operands = [
        operand(g, x, draws and i == 0 and x is not None and x.dtype == "f")
        for i, x in enumerate(example.operands)
    ]
    g.add(example.op, *operands, **example.attributes)


def borrow(g):
    example = g.pick(*EXAMPLES[g.pick(*EXAMPLES)])
    if not example.suits(g.opset):
        raise DiscardError
    add(g, example, g.chance(0.8))
