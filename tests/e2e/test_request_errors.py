"""A bad request gets an error that names the cause, and harms no other."""

import grpc
import numpy as np
import pytest
from harness import wait_until
from tritonclient.grpc import service_pb2

Code = grpc.StatusCode


def tensor(name="a", datatype="FP32", shape=(1, 4), **fields):
    return {"name": name, "datatype": datatype, "shape": shape, **fields}


def dense(a=None, a_bytes=16, **fields):
    """A valid request, but for what the arguments change."""
    return {
        "model_name": "dense",
        "inputs": [a or tensor(), tensor("b")],
        "raw_input_contents": [bytes(a_bytes), bytes(16)],
    } | fields


def typed(dtype, datatype, **contents):
    x = tensor("x", datatype, [2], contents=contents)
    return {"model_name": f"echo_{dtype}", "inputs": [x]}


def fill(*shape, **fields):
    sizes = tensor("shape", "INT64", [2], contents={"int64_contents": shape})
    return {"model_name": "fill", "inputs": [sizes], **fields}


def refusal(server, request, code):
    """Returns the error's message, having checked that the server still works."""
    with pytest.raises(grpc.RpcError) as caught:
        server.stub.ModelInfer(service_pb2.ModelInferRequest(**request))
    assert caught.value.code() == code, caught.value.details()
    assert server.stub.ModelInfer(service_pb2.ModelInferRequest(**dense())).outputs
    return caught.value.details()


INVALID = {
    "name": (dense(tensor("c")), ['unknown input "c"', '"a", "b"']),
    "missing": (
        dense(inputs=[tensor()], raw_input_contents=[bytes(16)]),
        ["missing", '"b"'],
    ),
    "no inputs": (dense(inputs=[], raw_input_contents=[]), ["missing", '"a"']),
    "repeated": (
        dense(
            inputs=[tensor(), tensor("b"), tensor("b")],
            raw_input_contents=[bytes(16)] * 3,
        ),
        ['"b"', "twice"],
    ),
    "type": (dense(tensor(datatype="INT32")), ['"a"', "FP32", "INT32"]),
    "strings": (dense(tensor(datatype="BYTES")), ['"a"', "FP32", "BYTES"]),
    "rank": (dense(tensor(shape=[4])), ['"a"', "[batch,4]", "[4]"]),
    "size": (dense(tensor(shape=[1, 5]), 20), ['"a"', "[batch,4]", "[1,5]"]),
    "bytes": (dense(a_bytes=15), ['"a"', "expected 16 bytes", "got 15"]),
    "negative size": (dense(tensor(shape=[-1, 4])), ['"a"', "negative"]),
    "overflow": (dense(tensor(shape=[2**62, 4]), 0), ['"a"', "limit"]),
    "huge rank": (dense(tensor(shape=[1] * 100_000), 4), ["rank 100000", "64"]),
    "raw count": (dense(raw_input_contents=[bytes(16)]), ["2 inputs", "got 1"]),
    "raw and typed": (
        dense(tensor(contents={"fp32_contents": [0] * 4})),
        ['"a"', "raw_input_contents"],
    ),
    "value count": (
        typed("float32", "FP32", fp32_contents=[1]),
        ["expected 2 values", "got 1"],
    ),
    "field": (typed("int64", "INT64", int_contents=[1, 2]), ["int64_contents"]),
    "typed half": (typed("float16", "FP16"), ["FP16", "raw_input_contents"]),
    "int8": (typed("int8", "INT8", int_contents=[0, -129]), ["index 1", "-129"]),
    "uint16": (typed("uint16", "UINT16", uint_contents=[65536, 0]), ["65536"]),
    "bool byte": (
        typed("bool", "BOOL") | {"raw_input_contents": [b"\1\2"]},
        ["0 or 1", "index 1", "got 2"],
    ),
    "output": (dense(outputs=[{"name": "z"}]), ['"z"', '"sum", "product"']),
    "output twice": (dense(outputs=[{"name": "sum"}] * 2), ['"sum"', "twice"]),
    "long name": (dense(tensor("é" * 500_000)), ["éé...", '"a", "b"']),
}


@pytest.mark.parametrize(("request_", "words"), INVALID.values(), ids=INVALID)
def test_invalid_argument(server, request_, words):
    message = refusal(server, request_, Code.INVALID_ARGUMENT)
    assert f'model "{request_["model_name"]}"' in message
    assert [word for word in words if word not in message] == [], message


def test_unknown_model_gets_the_names_that_exist(server):
    message = refusal(server, dense(model_name="sparse"), Code.NOT_FOUND)
    assert 'unknown model "sparse"' in message
    assert '"dense", "digits"' in message


def test_unknown_version(server):
    message = refusal(server, dense(model_version="2"), Code.NOT_FOUND)
    assert message == 'model "dense" has no version "2"; it has "1"'


@pytest.mark.parametrize("method", ["ModelConfig", "ModelMetadata"])
def test_other_calls_on_an_unknown_model(server, method):
    request = getattr(service_pb2, f"{method}Request")(name="sparse")
    with pytest.raises(grpc.RpcError) as caught:
        getattr(server.stub, method)(request)
    assert caught.value.code() == Code.NOT_FOUND


def test_parameters_that_would_change_the_answer_are_not_ignored(server):
    top_two = {"name": "sum", "parameters": {"classification": {"string_param": "2"}}}
    request = dense(outputs=[top_two])
    assert "classification" in refusal(server, request, Code.INVALID_ARGUMENT)

    shared = tensor(parameters={"shared_memory_region": {"string_param": "r"}})
    request = dense(shared, raw_input_contents=[bytes(16)])
    assert "--allow-client-shm" in refusal(server, request, Code.UNIMPLEMENTED)


def test_reply_over_the_message_limit(server):
    assert "2 GiB" in refusal(server, fill(2**15, 2**14), Code.RESOURCE_EXHAUSTED)


def test_output_larger_than_any_memory(server):
    refusal(server, fill(2**24, 2**24), Code.RESOURCE_EXHAUSTED)


def test_a_clients_text_stays_on_one_line_of_the_log(server):
    request = fill(2**24, 2**24, id="{}%s\nforged\x1b[2J")
    refusal(server, request, Code.RESOURCE_EXHAUSTED)
    wait_until(lambda: "forged" in server.log())
    (line,) = [line for line in server.log().splitlines() if "forged" in line]
    assert r'id="{}%s\nforged\x1b[2J" ' in line


def test_bytes_that_are_no_request(server):
    call = server.channel.unary_unary("/inference.GRPCInferenceService/ModelInfer")
    with pytest.raises(grpc.RpcError):
        call(b"\xff" * 100)
    assert server.infer("fill", {"shape": np.array([1, 1])})["ones"] == 1


def test_a_name_that_is_not_utf8_cannot_fill_the_log(server):
    call = server.channel.unary_unary("/inference.GRPCInferenceService/ModelInfer")
    before = server.log()
    with pytest.raises(grpc.RpcError):
        call(b"\x0a\x01\xff")  # Field 1, model_name, of one byte.
    assert server.log() == before
