"""Random graphs, each run with changing shapes, against ONNX Runtime.

INLAY_RANDOM_GRAPHS sets how many. ONNX's reference evaluator settles disagreements.
"""

import json
import os
import re

import harness
import numpy as np
import onnx
import pytest
from differential.builder import TOLERANCE, agrees, by_reference
from differential.generate import generate
from node_cases import infer, load

SAMPLE = 700
COUNT = int(os.environ.get("INLAY_RANDOM_GRAPHS", SAMPLE))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("differential")


@pytest.fixture(scope="module")
def stub(folder):
    with harness.serve(folder, "--model-control-mode=explicit") as server:
        yield server.stub


@pytest.mark.parametrize("seed", range(COUNT))
def test_graph(stub, folder, seed):
    model, runs = generate(seed)
    load(stub, folder, model)
    graph = model.graph
    for inputs, expected in [*runs, runs[0]]:
        actual = infer(stub, graph, inputs)
        for i, port in enumerate(graph.output):
            if agrees(actual[i], expected[i], TOLERANCE):
                continue
            print(onnx.printer.to_text(model))
            feeds = dict(zip((x.name for x in graph.input), inputs, strict=True))
            settled = by_reference(model, feeds)[i]
            assert agrees(actual[i], settled, TOLERANCE), port.name


# Words of `inlay explain`, each of which shows a fusion or a fast path.
FUSIONS = [
    *(f"Attention .*{masks}$" for masks in (r"\d", r"\d \+mask", r"mask \+mask")),
    *(f"Normalize .*{norm}" for norm in ("layer_norm", "rms_norm")),
    *(f"Map .*{op}" for op in ("gelu", "silu", "hard_swish", "erf", "sigmoid")),
    *(rf"MatMul .*\+{part}" for part in ("scale", "bias", "residual", "clamp", "act")),
    "MatMul .*row groups",
    r"MatMul .*\+round, int8 to u?int8",
    "Window .*int8 to",
    "Winograd",
    "FusedBlock",
]


def test_the_sample_reaches_every_operator_and_fusion(tmp_path):
    table = (harness.ROOT / "docs/operators.md").read_text().split("| TFLite's")[0]
    table = re.sub(r"\| Random values.*", "", table)  # They have no one answer.
    table = re.sub(r"\| (Strings|N-grams|Image files) .*", "", table)  # Tested apart.
    table = re.sub(r"\| ONNX Runtime's (weights in|attention with) .*", "", table)
    operators = set(re.findall(r"`(?:com.microsoft.)?(\w+)`", table))
    fusions = set(FUSIONS)
    for seed in range(SAMPLE):
        model, ((inputs, _), *_) = generate(seed)
        operators -= {node.op_type for node in model.graph.node}
        if fusions:
            plan = "\n".join(commands(tmp_path, model, inputs))
            fusions = {word for word in fusions if not re.search(word, plan, re.M)}
        if not operators | fusions:
            break
    assert not operators | fusions


def commands(folder, model, inputs):
    onnx.save(model, folder / "m.onnx")
    flags = []
    for port, array in zip(model.graph.input, inputs, strict=True):
        np.save(folder / port.name, array)
        flags.append(f"--input={port.name}={folder / port.name}.npy")
    plan = harness.inlay("explain", folder / "m.onnx", "--json", *flags).stdout
    for segment in json.loads(plan)["segments"]:
        yield from (f"{c['kind']} {c['detail']}" for c in segment["commands"])
