"""MNN's own converter and runtime."""

import sys

import harness
import MNN


def convert(source, *flags):
    # The package's own command would upload a log.
    code = "import _tools, sys; _tools.mnnconvert(sys.argv)"
    kind, path = source.suffix[1:].upper(), source.with_suffix(".mnn")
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


def mnn(path, inputs):
    expr = MNN.expr
    module = MNN.nn.load_module_from_file(
        str(path), [], [], precision_mode=expr.PrecisionMode.High
    )
    info = module.get_info()
    values = []
    for name, port in zip(info["inputNames"], info["inputs"], strict=True):
        layout = expr.NHWC if port.data_format == expr.NHWC else expr.NCHW
        values.append(expr.const(inputs[name], inputs[name].shape, layout, port.dtype))
    # Reading NC4HW4 would give its packed memory.
    outputs = [
        expr.convert(y, expr.NCHW) if y.data_format == expr.NC4HW4 else y
        for y in module.forward(values)
    ]
    return {
        n: y.read().copy() for n, y in zip(info["outputNames"], outputs, strict=True)
    }
