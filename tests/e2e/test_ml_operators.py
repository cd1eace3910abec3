"""The corners of ai.onnx.ml and of strings that no converter's export reaches."""

import grpc
import numpy as np
import onnx
import onnxruntime
import pytest
import skl2onnx
from harness import error_of, serve
from node_cases import as_array, infer, load
from onnx import TensorProto, helper
from onnx.reference import ReferenceEvaluator
from sklearn.linear_model import LogisticRegression
from sklearn.multioutput import MultiOutputClassifier

ML, MICROSOFT = "ai.onnx.ml", "com.microsoft"
TRANSFORMS = ["NONE", "LOGISTIC", "SOFTMAX", "SOFTMAX_ZERO", "PROBIT"]
MODES = [f"BRANCH_{name}" for name in ["LEQ", "LT", "GTE", "GT", "EQ", "NEQ"]]
VALUES = [-np.inf, -1, -0.0, 1e-45, 0.1, 1, 2, 3.5, np.inf, np.nan]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ml")

    def run_model(model, *inputs):
        load(server.stub, folder, model)
        onnx.save(model, tmp_path_factory.mktemp("seed") / "model.onnx")
        return infer(server.stub, model.graph, inputs)

    with serve(folder, "--model-control-mode=explicit") as server:
        yield run_model


def model_of(nodes, x, outputs, version=3):
    def declare(name, dtype):
        return helper.make_tensor_value_info(
            name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), None
        )

    graph = helper.make_graph(
        nodes,
        "g",
        [declare("x", x.dtype)],
        [declare(*pair) for pair in outputs.items()],
    )
    opsets = [
        helper.make_opsetid(*pair) for pair in [("", 20), (ML, version), (MICROSOFT, 1)]
    ]
    return helper.make_model(graph, opset_imports=opsets, ir_version=9)


def one_node(op, x, types, domain=ML, version=3, **attributes):
    outputs = dict(zip("yz", types, strict=False))
    return model_of(
        [helper.make_node(op, ["x"], outputs, domain=domain, **attributes)],
        x,
        outputs,
        version,
    )


def check(run, op, x, types="f", **attributes):
    x = as_array(x)
    model = one_node(op, x, types, **attributes)
    expected = onnxruntime.InferenceSession(model.SerializeToString()).run(
        None, {"x": x}
    )
    for actual, wanted in zip(run(model, x), expected, strict=True):
        if wanted.dtype.kind == "f":
            np.testing.assert_allclose(
                actual, wanted, rtol=2e-5, atol=2e-6, strict=True
            )
        else:
            np.testing.assert_array_equal(actual, wanted, strict=True)


def random_trees(rng, fewest_targets):
    """Of every mode, with up to some hundred splits each."""
    nodes, weights = [], []
    for tree in range(3):
        count = 2 * int(rng.choice([0, 3, 20, 150])) + 1
        leaves, children = [0], {}
        for child in range(1, count, 2):
            children[leaves.pop(rng.integers(len(leaves)))] = child
            leaves += [child, child + 1]
        for node in range(count):
            mode = "LEAF" if node in leaves else str(rng.choice(MODES))
            child = children.get(node, 0)
            nodes.append(
                (
                    tree,
                    node,
                    mode,
                    int(rng.integers(3)),
                    float(rng.choice(VALUES)),
                    child,
                    child + 1,
                    int(rng.integers(2)),
                )
            )
        weights += [
            (tree, leaf, int(t), float(rng.random()) / 4)
            for leaf in leaves
            for t in rng.permutation(3)[: rng.integers(fewest_targets, 4)]
        ]
    names = "treeids nodeids modes featureids values truenodeids falsenodeids"
    names += " missing_value_tracks_true"
    columns = dict(
        zip(
            [f"nodes_{n}" for n in names.split()], zip(*nodes, strict=True), strict=True
        )
    )
    return columns | dict(
        zip(
            [f"target_{n}" for n in ["treeids", "nodeids", "ids", "weights"]],
            zip(*weights, strict=True),
            strict=True,
        )
    )


@pytest.mark.parametrize("seed", range(24))
def test_random_trees(run, seed):
    rng = np.random.default_rng(seed)
    dtype = [np.float32, np.float64][seed % 2]
    is_sparse = seed % 3 > 0
    trees = random_trees(rng, 1 if is_sparse else 3)
    if seed % 4 == 1:
        trees["nodes_values_as_tensor"] = onnx.numpy_helper.from_array(
            np.array(trees.pop("nodes_values"))
        )
    near = np.array([*VALUES, np.float32(0.1)], dtype)
    x = rng.choice(
        np.concatenate(
            [near, np.nextafter(near, dtype(9)), np.nextafter(near, dtype(-9))]
        ),
        (131, 3),
    )
    aggregate = ["SUM", "AVERAGE", "MIN", "MAX"][seed // 4 % 4]
    check(
        run,
        "TreeEnsembleRegressor",
        x,
        n_targets=3,
        # ONNX Runtime drops the base of a target that no leaf names.
        base_values=[0.0] * 3 if is_sparse else [1.0, 2.0, 3.0],
        aggregate_function=aggregate,
        **trees,
    )


@pytest.mark.parametrize("transform", TRANSFORMS)
def test_transforms(run, transform):
    x = np.array([[0.2, 0, 0.7], [0.01, 0.5, 0.99], [0.3, 0.3, 0.1]], np.float32)
    x = np.maximum(x, 0.05) if transform == "PROBIT" else x
    weights = {
        "coefficients": np.eye(3).ravel(),
        "intercepts": [0.0] * 3,
        "post_transform": transform,
    }
    check(
        run, "LinearClassifier", x, "Of", classlabels_strings=["a", "b", "c"], **weights
    )


STUMP = {
    "nodes_treeids": [0] * 3,
    "nodes_nodeids": [0, 1, 2],
    "nodes_featureids": [0] * 3,
    "nodes_modes": ["BRANCH_LEQ", "LEAF", "LEAF"],
    "nodes_values": [0.0] * 3,
    "nodes_truenodeids": [1, 0, 0],
    "nodes_falsenodeids": [2, 0, 0],
}
SIDES = np.array([[-1], [1]], np.float32)


@pytest.mark.parametrize("weights", [[0.5, 0.7], [-0.2, 0.3]])
@pytest.mark.parametrize("transform", ["NONE", "LOGISTIC"])
def test_two_classes_with_one_score(run, weights, transform):
    leaves = {
        "class_treeids": [0, 0],
        "class_nodeids": [1, 2],
        "class_ids": [0, 0],
        "class_weights": weights,
    }
    check(
        run,
        "TreeEnsembleClassifier",
        SIDES,
        "qf",
        classlabels_int64s=[0, 1],
        post_transform=transform,
        **STUMP,
        **leaves,
    )


@pytest.mark.parametrize(
    ("op", "x", "types", "attributes"),
    [
        *[
            ("Normalizer", np.float32([[-4, 2], [0, 0], [-1, -2]]), "f", {"norm": n})
            for n in ("MAX", "L1", "L2")
        ],
        (
            "Scaler",
            np.float64([[2**25 + 1, 3]]),
            "f",
            {"offset": [2.0**25], "scale": [2.0]},
        ),
        (
            "Imputer",
            np.int64([[1, -1], [-1, 2]]),
            "q",
            {"imputed_value_int64s": [7, 8], "replaced_value_int64": -1},
        ),
        (
            "FeatureVectorizer",
            np.int64([[1, 2, 3], [4, 5, 6]]),
            "f",
            {"inputdimensions": [4]},
        ),
        ("OneHotEncoder", np.float32([1.5, -1, 2]), "f", {"cats_int64s": [2, 1]}),
        (
            "LabelEncoder",
            np.float32([np.nan, -0.0, 1]),
            "O",
            {"keys_floats": [np.nan, 0.0], "values_strings": ["?", "0"], "version": 4},
        ),
        (
            "LabelEncoder",
            ["b", "z"],
            "q",
            {"classes_strings": ["a", "b"], "version": 1},
        ),
        (
            "LabelEncoder",
            np.int64([1, 5]),
            "O",
            {"classes_strings": ["a", "b"], "version": 1},
        ),
        (
            "CategoryMapper",
            ["b", ""],
            "q",
            {"cats_strings": ["a", "b"], "cats_int64s": [7, 9], "default_int64": 3},
        ),
        (
            "CategoryMapper",
            np.int64([9, 0]),
            "O",
            {"cats_strings": ["a", "b"], "cats_int64s": [7, 9], "default_string": "?"},
        ),
        (
            "Cast",
            np.float32([1.5, 1e10, np.nan, 1 / 3, -np.inf]),
            "O",
            {"to": TensorProto.STRING, "domain": ""},
        ),
        (
            "Cast",
            np.int64([-(2**62) - 1]),
            "O",
            {"to": TensorProto.STRING, "domain": ""},
        ),
        ("Cast", ["1.5", "-INF", "1e3"], "f", {"to": TensorProto.FLOAT, "domain": ""}),
        ("Cast", [str(2**62 + 1)], "q", {"to": TensorProto.INT64, "domain": ""}),
        ("Identity", [["a", ""], ["é", "a"]], "O", {"domain": ""}),
        ("Transpose", [["a", ""], ["é", "a"]], "O", {"domain": ""}),
        (
            "StringNormalizer",
            ["Éß", "The", "İΣ"],
            "O",
            {
                "domain": "",
                "locale": "C.UTF-8",
                "case_change_action": "LOWER",
                "stopwords": ["THE"],
            },
        ),
        (
            "StringNormalizer",
            ["éßǆ"],
            "O",
            {"domain": "", "locale": "C.UTF-8", "case_change_action": "UPPER"},
        ),
    ],
)
def test_as_in_onnx_runtime(run, op, x, types, attributes):
    check(run, op, x, types, **attributes)


@pytest.mark.parametrize(
    "attributes",
    [
        {"tokenexp": r"\w+"},
        {"tokenexp": "."},
        {"tokenexp": r"\b\w\w+\b"},
        {"tokenexp": r"a|ab|\bc|x*"},
        {"tokenexp": r"\w+", "mincharnum": 2, "mark": 1},
        {"separators": [" ", ";"], "mincharnum": 2},
        {"separators": [""], "mark": 1},
    ],
)
def test_the_tokenizer(run, attributes):
    usual = {"mark": 0, "mincharnum": 1, "pad_value": "#"}
    check(
        run,
        "Tokenizer",
        ["ab c;d  éf", "", "the\ncat"] * 999,
        "O",
        domain=MICROSOFT,
        **usual | attributes,
    )


def test_sets_and_shared_leaves(run):
    tensor = onnx.numpy_helper.from_array
    x = np.array([[1], [2], [40], [np.nan], [2.5]], np.float64)
    model = one_node(
        "TreeEnsemble",
        x,
        "d",
        version=5,
        n_targets=2,
        tree_roots=[0, 1],
        nodes_featureids=[0, 0],
        nodes_modes=tensor(np.uint8([6, 6])),
        nodes_splits=tensor(np.zeros(2)),
        nodes_truenodeids=[0, 1],
        nodes_falsenodeids=[1, 2],
        nodes_trueleafs=[1, 1],
        nodes_falseleafs=[1, 1],
        nodes_missing_value_tracks_true=[0, 1],
        membership_values=tensor(np.array([*range(2, 41), np.nan, 1, 2.5, np.nan])),
        leaf_targetids=[0, 1, 0],
        leaf_weights=tensor(np.array([0.1, 20, 300])),
    )
    np.testing.assert_array_equal(
        run(model, x)[0], ReferenceEvaluator(model).run(None, {"x": x})[0]
    )


def test_bad_strings_are_refused_and_others_go_on(run):
    lower = one_node(
        "StringNormalizer", as_array([""]), "O", "", case_change_action="LOWER"
    )
    split = one_node("StringSplit", as_array([""]), "Oq", "")
    number = one_node("Cast", as_array([""]), "f", "", to=TensorProto.FLOAT)
    for model, texts, message in [
        (lower, ["a", b"\xff"], "string 1: it is not UTF-8"),
        (lower, ["a" * (16 << 20), "b"], "over the limit of 16777216 bytes"),
        (lower, ["a", "b" * (2 << 20)], "string 1: it has 2097152 bytes"),
        (split, ["a " * 10_000] + [""] * 10_000, "send the longest apart"),
        (number, ["1", "3x"], "string 1: it is not a number"),
    ]:
        with pytest.raises(grpc.RpcError, match=message):
            run(model, np.array(texts, object))
    assert run(lower, as_array(["A"]))[0].tolist() == ["a"]


def regressor(**changes):
    leaves = {
        "target_treeids": [0],
        "target_nodeids": [1],
        "target_ids": [0],
        "target_weights": [1.0],
        "n_targets": 1,
    }
    return one_node("TreeEnsembleRegressor", SIDES, "f", **STUMP | leaves | changes)


def with_strings(op, *inputs, **attributes):
    return model_of(
        [helper.make_node(op, inputs, ["y"], **attributes)], as_array([""]), {"y": "O"}
    )


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (regressor(nodes_truenodeids=[0, 0, 0]), "tree 0: it has a cycle"),
        (regressor(nodes_truenodeids=[7, 0, 0]), "tree 0 has no node 7"),
        (regressor(nodes_featureids=[-1, 0, 0]), "feature -1 is out of range"),
        (regressor(nodes_values=[0.0]), "expected 3 of nodes_values, got 1"),
        (regressor(target_ids=[1]), "target 1 is out of range"),
        (regressor(n_targets=2**40), "targets, but the limit is 65536"),
        (
            one_node("Neg", np.int64([1]), "O", ""),
            "declared as string, but the graph computes numbers",
        ),
        (with_strings("Add", "x", "x"), "it is not supported for strings"),
        (with_strings("Gather", "x", "x"), "both strings and numbers"),
        (
            with_strings("Shape", "x"),
            "declared as string, but the graph computes numbers",
        ),
        (with_strings("RegexFullMatch", "x", pattern="(?=a)"), "is not RE2's"),
    ],
)
def test_a_bad_model_is_refused_with_its_cause(model, message, tmp_path):
    onnx.save(model, tmp_path / "m.onnx")
    assert message in error_of("explain", tmp_path / "m.onnx")


def test_all_that_a_model_lacks_is_in_one_message(tmp_path):
    nodes = [
        helper.make_node("DictVectorizer", ["x"], ["a"], domain=ML),
        helper.make_node("Novel", ["a"], ["y"]),
    ]
    model = model_of(nodes, SIDES, {"y": "F"})
    scalar = helper.make_tensor_type_proto(TensorProto.FLOAT, [])
    model.graph.input[0].type.CopyFrom(
        helper.make_map_type_proto(TensorProto.STRING, scalar)
    )
    onnx.save(model, tmp_path / "m.onnx")
    error = error_of("explain", tmp_path / "m.onnx")
    for part in [
        "Novel, ai.onnx.ml.DictVectorizer",
        'input "x": only tensors',
        'output "y": complex',
    ]:
        assert part in error


def test_one_target_takes_a_leafs_first_weight(run):
    leaves = {
        "target_treeids": [0] * 3,
        "target_nodeids": [1, 1, 2],
        "target_ids": [0] * 3,
    }
    check(
        run,
        "TreeEnsembleRegressor",
        SIDES,
        n_targets=1,
        target_weights=[1.0, 2.0, 4.0],
        **STUMP,
        **leaves,
    )


def test_a_classifier_of_several_targets(run):
    x = np.random.default_rng(0).standard_normal((50, 3), np.float32)
    fitted = MultiOutputClassifier(LogisticRegression()).fit(
        x, (x[:, :2] > 0).astype(int)
    )
    labels, *scores = run(skl2onnx.to_onnx(fitted, x[:1]), x)
    np.testing.assert_array_equal(labels, fitted.predict(x))
    np.testing.assert_allclose(scores, fitted.predict_proba(x), atol=1e-6)
