"""Another engine as one of the contestants of timing.py, which gives the protocol.

usage: peer_worker.py ENGINE MODEL FOLDER THREADS VARIANT

It imports only the engine that it runs, since its memory is measured too.
"""

import pickle
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from timing import Arrays, median_ms


class OnnxRuntime:
    """Outputs go to buffers that are made beforehand, as Inlay's do."""

    def __init__(self) -> None:
        import onnxruntime

        onnxruntime.disable_telemetry_events()
        self.module = onnxruntime

    def load(self, model: str, threads: int, variant: str) -> None:
        options = self.module.SessionOptions()
        options.intra_op_num_threads = threads
        options.log_severity_level = 3
        if variant == "exact":  # Without VNNI, its faster int8 kernels saturate.
            options.add_session_config_entry("session.x64quantprecision", "1")
        self.session = self.module.InferenceSession(model, options)

    def prepare(self, inputs: Arrays) -> Callable[[], list[Any]]:
        outputs: list[Any] = self.session.run(None, inputs)
        binding = self.session.io_binding()
        for name, array in inputs.items():
            binding.bind_cpu_input(name, array)
        for port, y in zip(self.session.get_outputs(), outputs, strict=True):
            binding.bind_output(port.name, "cpu", 0, y.dtype, y.shape, y.ctypes.data)
        return lambda: self.session.run_with_iobinding(binding) or outputs


class OpenVino:
    def __init__(self) -> None:
        import openvino

        self.core = openvino.Core()

    def load(self, model: str, threads: int, variant: str) -> None:
        precision = "bf16" if variant == "bf16" else "f32"
        settings = {
            "INFERENCE_NUM_THREADS": threads,
            "INFERENCE_PRECISION_HINT": precision,
            "PERFORMANCE_HINT": "LATENCY",
        }
        compiled = self.core.compile_model(model, "CPU", settings)
        assert (
            compiled.get_property("INFERENCE_PRECISION_HINT").get_type_name()
            == precision
        )
        self.request = compiled.create_infer_request()

    def prepare(self, inputs: Arrays) -> Callable[[], list[Any]]:
        return lambda: list(
            self.request.infer(inputs, share_inputs=True, share_outputs=True).values()
        )


class Mnn:
    """It takes a file that peers.py has converted."""

    def __init__(self) -> None:
        import MNN

        self.mnn = MNN

    def load(self, model: str, threads: int, variant: str) -> None:
        self.runtime = self.mnn.nn.create_runtime_manager(
            ({"backend": 0, "numThread": threads, "precision": "high"},)
        )
        self.module = self.mnn.nn.load_module_from_file(
            model, [], [], runtime_manager=self.runtime, rearrange=True
        )

    def prepare(self, inputs: Arrays) -> Callable[[], list[Any]]:
        expr, info = self.mnn.expr, self.module.get_info()
        values = []
        for name, declared in zip(info["inputNames"], info["inputs"], strict=True):
            whole = inputs[name].dtype.kind == "i"
            array = inputs[name].astype(np.int32) if whole else inputs[name]
            layout = expr.NHWC if declared.data_format == expr.NHWC else expr.NCHW
            values.append(
                expr.const(
                    array, array.shape, layout, expr.int if whole else expr.float
                )
            )

        def run() -> list[Any]:
            self.outputs = self.module.forward(values)  # They own what is read.
            return [y.read() for y in self.outputs]

        return run


class LiteRt:
    """With XNNPACK, which is its default."""

    def __init__(self) -> None:
        from ai_edge_litert import interpreter

        self.module = interpreter

    def load(self, model: str, threads: int, variant: str) -> None:
        self.runtime = self.module.Interpreter(model, num_threads=threads)
        self.runtime.allocate_tensors()

    def prepare(self, inputs: Arrays) -> Callable[[], list[Any]]:
        (port,), (array,) = self.runtime.get_input_details(), inputs.values()
        outputs = [p["index"] for p in self.runtime.get_output_details()]

        def run() -> list[Any]:
            self.runtime.set_tensor(port["index"], array)
            self.runtime.invoke()
            return [self.runtime.get_tensor(index) for index in outputs]

        return run


class Xgboost:
    def __init__(self) -> None:
        import xgboost

        self.module = xgboost

    def load(self, model: str, threads: int, variant: str) -> None:
        self.booster = self.module.Booster({"nthread": threads}, model_file=model)

    def prepare(self, inputs: Arrays) -> Callable[[], list[Any]]:
        return lambda: [self.booster.inplace_predict(inputs["input"])]


class LightGbm:
    def __init__(self) -> None:
        import lightgbm

        self.module = lightgbm

    def load(self, model: str, threads: int, variant: str) -> None:
        self.booster, self.threads = self.module.Booster(model_file=model), threads

    def prepare(self, inputs: Arrays) -> Callable[[], list[Any]]:
        return lambda: [self.booster.predict(inputs["input"], num_threads=self.threads)]


class ScikitLearn:
    """It takes a pickle that trees.py has written."""

    def load(self, model: str, threads: int, variant: str) -> None:
        self.model = pickle.loads(Path(model).read_bytes())
        self.model.n_jobs = threads

    def prepare(self, inputs: Arrays) -> Callable[[], list[Any]]:
        predict = getattr(self.model, "predict_proba", self.model.predict)
        return lambda: [predict(inputs["input"])]


def main() -> None:
    name, model, folder, threads, variant = sys.argv[1:]
    engines: dict[str, Any] = {
        "ONNX Runtime": OnnxRuntime,
        "OpenVINO": OpenVino,
        "MNN": Mnn,
        "LiteRT": LiteRt,
        "XGBoost": Xgboost,
        "LightGBM": LightGbm,
        "scikit-learn": ScikitLearn,
    }
    engine = engines[name]()
    start = time.perf_counter()
    engine.load(model, int(threads), variant)
    load_ms = (time.perf_counter() - start) * 1000
    cases = sorted(
        (p for p in Path(folder).iterdir() if p.is_dir()), key=lambda p: int(p.name)
    )
    runs = [
        engine.prepare({p.stem: np.load(p) for p in case.iterdir()}) for case in cases
    ]
    for number, output in enumerate(runs[0]()):
        np.save(Path(folder, f"out{number}"), output)
    print("ms", load_ms, flush=True)
    for line in sys.stdin:
        print(
            "ms",
            median_ms(lambda: [run() for run in runs], float(line)) / len(runs),
            flush=True,
        )


if __name__ == "__main__":
    main()
