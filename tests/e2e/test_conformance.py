"""The node tests of the installed `onnx` package, through the server."""

import warnings

import grpc
import harness
import numpy as np
import onnx
import pytest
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

# The cases that are refused, by how their names start, and the words of the refusal.
EXCEPTIONS = {
    # It decodes llama.cpp's block formats, which need that project's tables.
    "test_dequantizepacked": "unsupported operators: DequantizePacked",
    # ONNX's reference and ONNX Runtime disagree on the last windows' divisors.
    "test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True": (
        "AveragePool .* count_include_pad is not supported"
    ),
}
# The cases whose expected values carry more rounding than their own bounds allow.
LOOSER = {
    # The exact answer is 0, where NumPy's float32 transform leaves 2e-7.
    "test_dft_inverse": {"atol": 1e-6},
    "test_dft_inverse_opset19": {"atol": 1e-6},
    # The reference rounds each step inside Softmax to float16.
    "test_attention_4d_causal_fp16_expanded": {"rtol": 2e-3},
}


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


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("conformance")


@pytest.fixture(scope="module")
def stub(folder):
    with harness.serve(folder, "--model-control-mode=explicit") as server:
        yield server.stub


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


def check(stub, folder, case):
    onnx.save(case.model, folder / "case.onnx")
    stub.RepositoryModelUnload(
        service_pb2.RepositoryModelUnloadRequest(model_name="case")
    )
    stub.RepositoryModelLoad(service_pb2.RepositoryModelLoadRequest(model_name="case"))
    for inputs, outputs in case.data_sets:
        results = infer(stub, case.model.graph, inputs)
        for actual, wanted in zip(results, map(as_array, outputs), strict=True):
            assert (actual.dtype, actual.shape) == (wanted.dtype, wanted.shape)
            if wanted.dtype.kind in "biu":
                np.testing.assert_array_equal(actual, wanted)
                continue
            # The package's own runner allows bfloat16 the same two steps.
            rtol = max(case.rtol, 2**-6 if wanted.dtype.name == "bfloat16" else 0)
            bounds = {"rtol": rtol, "atol": case.atol} | LOOSER.get(case.name, {})
            np.testing.assert_allclose(actual.astype("d"), wanted.astype("d"), **bounds)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_case(stub, folder, case):
    words = next(
        (w for start, w in EXCEPTIONS.items() if case.name.startswith(start)), None
    )
    if words is None:
        check(stub, folder, case)
    else:
        with pytest.raises(grpc.RpcError, match=words):
            check(stub, folder, case)


def test_99_in_100_pass():
    refused = [case for case in CASES if case.name.startswith(tuple(EXCEPTIONS))]
    assert len(CASES) > 1900
    assert len(refused) + len(LOOSER) <= len(CASES) / 100
