"""Prints ONNX Runtime's median milliseconds for one model.

usage: onnxruntime_worker.py MODEL FOLDER THREADS SECONDS TOLERANCE

The inputs are FOLDER/in/*.npy. Fails unless the outputs match FOLDER/out/*.npy.
"""

import sys
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from onnx import TensorProto, helper
from timing import Arrays, median_ms


def measure(
    model: Any, inputs: Arrays, threads: int, seconds: float
) -> tuple[float, Arrays]:
    """Outputs go to buffers that are made beforehand, as in `inlay bench`."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(model, options)
    names = [output.name for output in session.get_outputs()]
    outputs = dict(zip(names, session.run(names, inputs), strict=True))
    binding = session.io_binding()
    for name, array in inputs.items():
        binding.bind_cpu_input(name, array)
    for name, array in outputs.items():
        binding.bind_output(name, "cpu", 0, array.dtype, array.shape, array.ctypes.data)
    return median_ms(lambda: session.run_with_iobinding(binding), seconds), outputs


def call_overhead_ms() -> float:
    """The time of a model that does nothing: mostly Python's share of a call."""
    x, y = (helper.make_tensor_value_info(n, TensorProto.FLOAT, [1]) for n in "xy")
    graph = helper.make_graph(
        [helper.make_node("Identity", ["x"], ["y"])], "g", [x], [y]
    )
    opsets = [helper.make_opsetid("", 17)]
    model = helper.make_model(graph, opset_imports=opsets, ir_version=8)
    return measure(model.SerializeToString(), {"x": np.ones(1, np.float32)}, 1, 0.05)[0]


def main() -> None:
    model, folder, threads, seconds, tolerance = sys.argv[1:]
    onnxruntime.disable_telemetry_events()
    inputs = {path.stem: np.load(path) for path in Path(folder, "in").iterdir()}
    overhead = call_overhead_ms()
    ms, outputs = measure(model, inputs, int(threads), float(seconds))
    for name, expected in outputs.items():
        actual = np.load(Path(folder, "out", f"{name}.npy"))
        limit = float(tolerance) * np.abs(expected).max()
        if (
            actual.shape != expected.shape
            or not np.abs(actual - expected).max() <= limit
        ):
            sys.exit(f"{model}: the engines disagree on {name}")
    print(ms - overhead)


if __name__ == "__main__":
    main()
