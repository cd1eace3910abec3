"""The node tests of the installed `onnx` package that a server can be asked."""

import warnings

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from onnx.backend.test.loader import load_model_tests
from tritonclient.grpc import service_pb2
from tritonclient.utils import deserialize_bytes_tensor, serialize_byte_tensor

WIRE_TYPES = {
    TensorProto.BOOL: "BOOL",
    TensorProto.BFLOAT16: "BF16",
    TensorProto.FLOAT16: "FP16",
    TensorProto.FLOAT: "FP32",
    TensorProto.DOUBLE: "FP64",
    TensorProto.STRING: "BYTES",
    **{
        getattr(TensorProto, name): name
        for bits in (8, 16, 32, 64)
        for name in (f"INT{bits}", f"UINT{bits}")
    },
}
# test_random.py tests these by their distributions.
RANDOM = ("bernoulli", "multinomial", "random", "training_dropout")


def in_scope(case):
    graph = case.model.graph
    ports = [*graph.input, *graph.output]
    return (
        all(port.type.tensor_type.elem_type in WIRE_TYPES for port in ports)
        and all(
            o.domain == "ai.onnx.ml" or (o.domain == "" and o.version >= 7)
            for o in case.model.opset_import
        )
        and (
            "zero_ratio" in case.name
            or not case.name.removeprefix("test_").startswith(RANDOM)
        )
    )


with warnings.catch_warnings(action="ignore"):
    CASES = list(filter(in_scope, load_model_tests(kind="node")))


def as_array(value):
    if isinstance(value, TensorProto):
        return numpy_helper.to_array(value)
    array = np.asarray(value)
    return array.astype(object) if array.dtype.kind == "U" else array


def to_bytes(array):
    if array.dtype != object:
        return array.tobytes()
    return serialize_byte_tensor(array).item() if array.size else b""


def from_bytes(data, dtype):
    if dtype != np.dtype(object):
        return np.frombuffer(data, dtype)
    return np.array([text.decode() for text in deserialize_bytes_tensor(data)], object)


def infer(stub, graph, values):
    request = service_pb2.ModelInferRequest(model_name="case")
    for port, array in zip(graph.input, map(as_array, values), strict=True):
        kind = WIRE_TYPES[helper.np_dtype_to_tensor_dtype(array.dtype)]
        request.inputs.add(name=port.name, datatype=kind, shape=array.shape)
        request.raw_input_contents.append(to_bytes(array))
    reply = stub.ModelInfer(request)
    types = {v: helper.tensor_dtype_to_np_dtype(k) for k, v in WIRE_TYPES.items()}
    return [
        from_bytes(data, types[output.datatype]).reshape(tuple(output.shape))
        for output, data in zip(reply.outputs, reply.raw_output_contents, strict=True)
    ]


def load(stub, folder, model):
    """As "case", in a server whose control mode is explicit."""
    onnx.save(model, folder / "case.onnx")
    stub.RepositoryModelUnload(
        service_pb2.RepositoryModelUnloadRequest(model_name="case")
    )
    stub.RepositoryModelLoad(service_pb2.RepositoryModelLoadRequest(model_name="case"))
