"""The node tests of the installed `onnx` package that a server can be asked."""

import warnings

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from onnx.backend.test.loader import load_model_tests
from tritonclient.grpc import service_pb2

WIRE_TYPES = {
    TensorProto.BOOL: "BOOL",
    TensorProto.BFLOAT16: "BF16",
    TensorProto.FLOAT16: "FP16",
    TensorProto.FLOAT: "FP32",
    TensorProto.DOUBLE: "FP64",
    **{
        getattr(TensorProto, name): name
        for bits in (8, 16, 32, 64)
        for name in (f"INT{bits}", f"UINT{bits}")
    },
}
LEFT_OUT = {"ImageDecoder", "TfIdfVectorizer"}
# test_random.py tests these by their distributions.
RANDOM = ("bernoulli", "multinomial", "random", "training_dropout")


def in_scope(case):
    graph = case.model.graph
    ports = [*graph.input, *graph.output]
    return (
        all(port.type.tensor_type.elem_type in WIRE_TYPES for port in ports)
        and all(node.op_type not in LEFT_OUT for node in graph.node)
        and all(o.domain == "" and o.version >= 7 for o in case.model.opset_import)
        and (
            "zero_ratio" in case.name
            or not case.name.removeprefix("test_").startswith(RANDOM)
        )
    )


with warnings.catch_warnings(action="ignore"):
    CASES = list(filter(in_scope, load_model_tests(kind="node")))


def as_array(value):
    return (
        numpy_helper.to_array(value)
        if isinstance(value, TensorProto)
        else np.asarray(value)
    )


def infer(stub, graph, values):
    request = service_pb2.ModelInferRequest(model_name="case")
    for port, array in zip(graph.input, map(as_array, values), strict=True):
        kind = WIRE_TYPES[helper.np_dtype_to_tensor_dtype(array.dtype)]
        request.inputs.add(name=port.name, datatype=kind, shape=array.shape)
        request.raw_input_contents.append(array.tobytes())
    reply = stub.ModelInfer(request)
    types = {v: helper.tensor_dtype_to_np_dtype(k) for k, v in WIRE_TYPES.items()}
    return [
        np.frombuffer(data, types[output.datatype]).reshape(tuple(output.shape))
        for output, data in zip(reply.outputs, reply.raw_output_contents, strict=True)
    ]


def load(stub, folder, model):
    """As "case", in a server whose control mode is explicit."""
    onnx.save(model, folder / "case.onnx")
    stub.RepositoryModelUnload(
        service_pb2.RepositoryModelUnloadRequest(model_name="case")
    )
    stub.RepositoryModelLoad(service_pb2.RepositoryModelLoadRequest(model_name="case"))
