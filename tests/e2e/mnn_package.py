"""MNN's own converter and runtime."""

import json
import sys

import harness
import MNN
import numpy as np


def convert(source, *flags, kind=None):
    # The package's own command would upload a log.
    code = "import _tools, sys; _tools.mnnconvert(sys.argv)"
    kind, path = kind or source.suffix[1:].upper(), source.with_suffix(".mnn")
    harness.run(
        sys.executable,
        "-c",
        code,
        "-f",
        kind,
        "--modelFile",
        source,
        "--MNNModel",
        path,
        *flags,
    )
    return path


def calibrate(path, name, samples):
    """Makes a model int8, with a scale for each tensor."""
    for i, sample in enumerate(samples):
        folder = path.parent / f".samples/{i}"
        folder.mkdir(parents=True)
        np.savetxt(folder / f"{name}.txt", sample.ravel())
        ports = {"inputs": [{"name": name, "shape": sample.shape}], "outputs": []}
        (folder / "input.json").write_text(json.dumps(ports))
    settings = path.with_suffix(".json")
    settings.write_text(
        json.dumps(
            {
                "path": f"{folder.parent}/",
                "input_type": "sequence",
                "used_sample_num": len(samples),
                "feature_quantize_method": "KL",
                "weight_quantize_method": "MAX_ABS",
            }
        )
    )
    source = path.rename(path.with_suffix(".float"))
    harness.run(
        sys.executable,
        "-c",
        "import _tools, sys; _tools.mnnquant(sys.argv)",
        source,
        path,
        settings,
        cwd=path.parent,
    )


def mnn(path, inputs):
    expr = MNN.expr
    module = MNN.nn.load_module_from_file(
        str(path), [], [], precision_mode=expr.PrecisionMode.High
    )
    info = module.get_info()
    values = []
    for name, port in zip(info["inputNames"], info["inputs"], strict=True):
        layout = expr.NHWC if port.data_format == expr.NHWC else expr.NCHW
        value = expr.const(inputs[name], inputs[name].shape, layout, port.dtype)
        values.append(expr.convert(value, port.data_format))
    # Reading NC4HW4 would give its packed memory.
    outputs = [
        expr.convert(y, expr.NCHW) if y.data_format == expr.NC4HW4 else y
        for y in module.forward(values)
    ]
    return {
        n: y.read().copy() for n, y in zip(info["outputNames"], outputs, strict=True)
    }
