"""Makes ONNX Runtime's quantised forms of the models that export_models.py saves."""

from pathlib import Path

from onnxruntime import quantization
from report import image
from timing import Arrays


class Calibration:
    def __init__(self) -> None:
        self.left = [image()]

    def get_next(self) -> Arrays | None:
        return self.left.pop() if self.left else None


def dynamic(model: Path) -> Path:
    """Weights are int8, and activations are quantised on each run."""
    path = model.with_suffix(".dynamic.onnx")
    if not path.exists():
        quantization.quantize_dynamic(
            model, path, per_channel=True, op_types_to_quantize=["MatMul"]
        )
    return path


def static(model: Path) -> Path:
    """In QDQ form, with the uint8 activations that suit the peers on x86."""
    path = model.with_suffix(".qdq.onnx")
    if not path.exists():
        quantization.quant_pre_process(model, path, skip_symbolic_shape=True)
        quantization.quantize_static(
            path,
            path,
            Calibration(),
            per_channel=True,
            activation_type=quantization.QuantType.QUInt8,
        )
    return path
