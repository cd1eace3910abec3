"""KServe's protocol v1, and its routes that list models."""

import harness
import numpy as np
import pytest
from harness import floats

A, B = floats(3, 4), floats(3, 4, seed=1)


def predict(server, model, instances):
    status, reply = server.http(f"/v1/models/{model}:predict", {"instances": instances})
    assert status == 200, reply
    return reply["predictions"]


@pytest.mark.parametrize("shape", [(3,), (2, 1), (2, 3, 1, 2), (2, 0), (3, 300, 200)])
def test_one_tensor_is_a_list_of_its_rows(server, shape):
    x = np.arange(np.prod(shape)).reshape(shape).tolist()
    assert predict(server, "echo_int32", x) == x


def test_several_tensors_go_by_name_or_in_order(server):
    pairs = list(zip(A.tolist(), B.tolist(), strict=True))
    named = predict(server, "dense", [{"b": b, "a": a} for a, b in pairs])
    assert named == predict(server, "dense", pairs)
    assert [list(each) for each in named] == [["sum", "product"]] * 3
    assert np.array_equal(np.float32([each["sum"] for each in named]), A + B)


def test_a_model_with_no_batch_takes_one_instance(server):
    assert predict(server, "fill", [[2, 3]]) == [[[1.0] * 3] * 2]


def test_a_column_takes_bare_values(tmp_path):
    with harness.serve(
        harness.save_echo(tmp_path / "m.onnx", object, ["n", 1])
    ) as server:
        assert predict(server, "m", ['a"', {"b64": "Yg=="}]) == [['a"'], ["b"]]


@pytest.mark.parametrize(
    ("model", "body", "words"),
    [
        ("echo_int32", '{"instances": [[1, 2], [3]]}', "instance 1: the lists of"),
        ("echo_int32", '{"instances": [[1], 2]}', "differ in length or in depth"),
        ("echo_int32", '{"instances": [1, [2]]}', "differ in length or in depth"),
        ("echo_int32", '{"instances": [[], [[]]]}', "differ in length or in depth"),
        ("echo_int32", '{"instances": [1, 1.5]}', "instance 1: expected values"),
        (
            "echo_int32",
            '{"instances":\n [1, "2"]}',
            'INT32 for input "x", at line 2, column',
        ),
        ("echo_int32", '{"instances": [[1, 2', "at line 1, column 21"),
        ("echo_int32", '{"instances": ["a', "at line 1, column 16"),
        ("echo_int32", "", "at line 1, column 1"),
        ("echo_int32", '{"instances": [' + "[" * 999 + "]" * 999 + "]}", "axes"),
        ("echo_int32", '{"instances": 3}', "to be a list"),
        ("echo_int32", '{"rows": [1]}', '"instances"'),
        ("echo_int32", "[1]", "a JSON object"),
        ("dense", '{"instances": [{"a": [1], "b": [1]}, {"a": [1]}]}', 'give "b" once'),
        ("dense", '{"instances": [{"c": 1}]}', 'unknown input "c"'),
        ("dense", '{"instances": [[1, 2, 3]]}', 'each of "a", "b"'),
    ],
    ids=range(16),
)
def test_a_wrong_body_is_told_why(server, model, body, words):
    status, reply = server.http(f"/v1/models/{model}:predict", body)
    assert status == 400
    assert words in reply["error"]


def test_the_other_routes(server):
    assert server.http("/") == (200, {"status": "alive"})
    assert "dense" in server.http("/v2/models")[1]["models"]
    assert (
        server.http("/v1/models")[1]["models"] == server.http("/v2/models")[1]["models"]
    )
    assert server.http("/v1/models/dense:explain", "{}")[0] == 501
    assert server.http("/v1/models/absent:predict", {"instances": [1]})[0] == 404
