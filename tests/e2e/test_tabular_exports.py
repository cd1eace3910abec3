"""Default exports of scikit-learn, XGBoost and LightGBM, against ONNX Runtime."""

import numpy as np
import onnx
import onnxruntime
import pytest
import tritonclient.grpc as triton
from harness import inlay, refusal, serve, triton_inputs
from tabular_exports import CASES, FEATURES, TRAINING, export

# ONNX Runtime cannot run these, so the answers are the model's own.
BY_LIBRARY = {"forest_doubles", "logistic_doubles"}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("exports")


@pytest.fixture(scope="module")
def served(folder):
    with serve(folder, "--model-control-mode=explicit") as server:
        yield server


def load(server, folder, case):
    model, inputs = export(case)
    onnx.save(model, folder / f"{case}.onnx")
    server.client.load_model(case)
    return model, inputs


def as_tensor(value):
    """With a ZipMap's rows as a matrix, and strings as they are on the wire."""
    if isinstance(value, list):
        return np.array([list(row.values()) for row in value], np.float32)
    if value.dtype.kind in "OU":
        return np.array([text.encode() for text in value.flat], object).reshape(
            value.shape
        )
    return value


def expected_of(case, model, inputs):
    if case in BY_LIBRARY:
        fitted = CASES[case][0]
        if hasattr(fitted, "predict_proba"):
            return [fitted.predict(inputs["X"]), fitted.predict_proba(inputs["X"])]
        return [fitted.predict(inputs["X"])[:, None]]
    # On more threads it adds trees in another order, which breaks tied votes.
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(
        None, inputs
    )


@pytest.mark.parametrize("case", CASES)
def test_it_agrees_in_any_batch(served, folder, case):
    model, inputs = load(served, folder, case)
    if case == "rare_categories":  # Its export takes no unseen category.
        assert "none of the categories" in refusal(served.infer, case, inputs)[1]
        inputs = {name: column[:TRAINING] for name, column in inputs.items()}
    results = served.infer(case, inputs)
    assert list(results) == [output.name for output in model.graph.output]
    for actual, wanted in zip(
        results.values(), map(as_tensor, expected_of(case, model, inputs)), strict=True
    ):
        assert actual.shape == wanted.shape
        if wanted.dtype.kind == "f":
            np.testing.assert_allclose(
                actual, wanted, rtol=0, atol=1e-5 * np.abs(wanted).max()
            )
        else:
            np.testing.assert_array_equal(actual, wanted, strict=True)
    if any(node.op_type == "ReduceSum" for node in model.graph.node):
        return  # Its order of sums, and so its last bit, depends on the shape.
    for rows in (slice(7, 8), slice(10, 77)):
        some = served.infer(
            case, {name: column[rows] for name, column in inputs.items()}
        )
        for name, actual in some.items():
            np.testing.assert_array_equal(actual, results[name][rows])


def test_the_labels_are_in_the_metadata_and_the_classes(served, folder):
    _, inputs = load(served, folder, "logistic_names")
    fitted = CASES["logistic_names"][0]
    assert served.http("/v2/models/logistic_names")[1]["outputs"] == [
        {"name": "output_label", "datatype": "BYTES", "shape": [-1]},
        {
            "name": "output_probability",
            "datatype": "FP32",
            "shape": [-1, 3],
            "labels": list(fitted.classes_),
        },
    ]
    best = [triton.InferRequestedOutput("output_probability", class_count=1)]
    reply = served.client.infer("logistic_names", triton_inputs(inputs), outputs=best)
    labels = [
        text.decode().split(":")[2] for (text,) in reply.as_numpy("output_probability")
    ]
    assert labels == list(fitted.predict(inputs["X"]))
    status = inlay("status", "logistic_names", f"--server={served.address}").stdout
    assert '"hígh" "low" "mid"' in status


def test_string_columns_over_json(served, folder):
    load(served, folder, "one_hot")
    table = FEATURES["table"][-9:].fillna(0)
    kinds = {"f": "FP32", "i": "INT64", "O": "BYTES"}
    inputs = [
        {
            "name": name,
            "shape": [9, 1],
            "datatype": kinds[table[name].dtype.kind],
            "data": table[name].tolist(),
        }
        for name in table
    ]
    status, reply = served.http("/v2/models/one_hot/infer", {"inputs": inputs})
    assert status == 200, reply
    assert reply["outputs"][0]["data"] == list(CASES["one_hot"][0].predict(table))


@pytest.mark.parametrize("case", ["ordinal", "tf_idf"])
def test_the_compile_cache_keeps_strings_and_labels(case, tmp_path):
    model, inputs = export(case)
    onnx.save(model, tmp_path / "m.onnx")
    seen = []
    for flags in ([], *2 * [[f"--cache-dir={tmp_path / 'cache'}"]]):
        with serve(tmp_path / "m.onnx", *flags) as server:
            results = {
                name: array.tolist()
                for name, array in server.infer("m", inputs).items()
            }
            seen.append((results, server.http("/v2/models/m")))
            log = server.log()
    assert "in the compile cache" in log
    assert seen[0] == seen[1] == seen[2]


def test_the_other_commands_take_strings(tmp_path):
    onnx.save(export("ordinal")[0], path := tmp_path / "table.onnx")
    assert "forest" in inlay("explain", path).stdout
    assert "p50" in inlay("bench", path, "--seconds=0.01").stdout.replace(
        "median", "p50"
    )
    model, inputs = export("tf_idf")
    onnx.save(model, path := tmp_path / "text.onnx")
    (tmp_path / "texts.txt").write_text("\n".join(inputs["X"][:2]))
    printed = inlay("run", path, f"--input=X={tmp_path / 'texts.txt'}").stdout
    assert all(
        label in printed for label in CASES["tf_idf"][0].predict(inputs["X"][:2])
    )
