"""XGBoost's and LightGBM's own files, against those libraries' predictions."""

import json
import pickle
import re
import resource
import sys
from concurrent.futures import ThreadPoolExecutor

import lightgbm
import numpy as np
import pytest
import xgboost
from harness import (
    FREE_PORTS,
    ROOT,
    error_of,
    inlay,
    is_sanitized,
    lay_out,
    refusal,
    run,
    serve,
    wait_until,
)

RNG = np.random.default_rng(0)
ROWS = 600
X = RNG.standard_normal((ROWS, 5))
X[:, 3] = RNG.integers(0, 70, ROWS)  # Categories.
X[:, 4] *= RNG.random(ROWS) < 0.5  # Many zeros.
VALUE = X[:, 0] + X[:, 1] * X[:, 2] + np.sin(X[:, 3] * 7) + (X[:, 4] == 0)
X[:, :2][RNG.random((ROWS, 2)) < 0.1] = np.nan
POSITIVE, TWO, THREE = np.abs(VALUE) + 0.1, VALUE > 0, np.digitize(VALUE, [0, 1])
SEVERAL = np.stack([VALUE, X[:, 2], POSITIVE], 1)
GROUPS = [20] * (ROWS // 20)

# Each is a target, and settings.
XGBOOST = {
    "regression": (VALUE, {}),
    "deep": (VALUE, {"max_depth": 14, "min_child_weight": 0}),
    "pruned": (VALUE, {"tree_method": "exact", "gamma": 9}),
    "stumps": (VALUE, {"gamma": 1e9}),
    "dart": (
        TWO,
        {"objective": "binary:logistic", "booster": "dart", "rate_drop": 0.5},
    ),
    "forest": (
        THREE,
        {"objective": "multi:softprob", "num_class": 3, "num_parallel_tree": 2},
    ),
    "targets": (SEVERAL, {}),
    "labels": (SEVERAL > 0.5, {"objective": "binary:logistic"}),
    "vector_leaves": (SEVERAL, {"multi_strategy": "multi_output_tree"}),
    "quantiles": (
        VALUE,
        {"objective": "reg:quantileerror", "quantile_alpha": [0.2, 0.8]},
    ),
    "softmax": (THREE, {"objective": "multi:softmax", "num_class": 3}),
    "base_score": (TWO, {"objective": "binary:logitraw", "base_score": 0.2}),
    **{
        o: (TWO, {"objective": o})
        for o in "binary:logistic binary:hinge reg:logistic rank:map".split()
    },
    **{o: (THREE, {"objective": o}) for o in ["rank:ndcg", "rank:pairwise"]},
    **{
        o: (POSITIVE, {"objective": o})
        for o in "count:poisson reg:gamma reg:tweedie reg:absoluteerror "
        "reg:pseudohubererror reg:squaredlogerror survival:cox survival:aft".split()
    },
}
LIGHTGBM = {
    "regression": (VALUE, {}),
    "deep": (VALUE, {"num_leaves": 300, "min_data_in_leaf": 1}),
    "stumps": (VALUE, {"min_gain_to_split": 1e9}),
    "sqrt": (VALUE, {"reg_sqrt": True}),
    "zero_as_missing": (VALUE, {"zero_as_missing": True}),
    "no_missing": (VALUE, {"use_missing": False}),
    "dart": (VALUE, {"boosting": "dart"}),
    "forest": (
        TWO,
        {
            "objective": "binary",
            "boosting": "rf",
            "bagging_freq": 1,
            "bagging_fraction": 0.7,
        },
    ),
    "binary": (TWO, {"objective": "binary", "sigmoid": 0.7}),
    "own": (
        VALUE,
        {"objective": lambda p, data: (p - data.get_label(), np.ones_like(p))},
    ),
    **{
        o: (THREE, {"objective": o, "num_class": 3})
        for o in ["multiclass", "multiclassova"]
    },
    **{
        o: (TWO, {"objective": o})
        for o in "cross_entropy cross_entropy_lambda lambdarank rank_xendcg".split()
    },
    **{
        o: (POSITIVE, {"objective": o})
        for o in "l1 huber fair poisson quantile mape gamma tweedie".split()
    },
}


def train_xgboost(case, rounds=6):
    target, settings = XGBOOST[case]
    kinds = None if case in ("pruned", "vector_leaves") else list("qqqcq")
    data = xgboost.DMatrix(X, target, feature_types=kinds, enable_categorical=True)
    if case.startswith("rank"):
        data.set_group(GROUPS)
    if case == "survival:aft":
        data.set_info(label_lower_bound=target, label_upper_bound=target)
    return xgboost.train({"nthread": 1} | settings, data, rounds)


def train_lightgbm(case, rounds=6):
    target, settings = LIGHTGBM[case]
    data = lightgbm.Dataset(
        X, target, categorical_feature=[3], group=GROUPS if "rank" in case else None
    )
    usual = {"verbose": -1, "num_threads": 1, "min_data_per_group": 3, "cat_smooth": 1}
    return lightgbm.train(usual | settings, data, rounds)


def awkward_rows(splits, dtype):
    """Rows with each threshold, its neighbours, and odd values in each column."""
    tiny = float(np.float32(1e-35))
    odd = [
        np.nan,
        0,
        -0.0,
        np.inf,
        -np.inf,
        tiny,
        -tiny,
        1e-40,
        -0.5,
        -1,
        2.5,
        70,
        999,
        2**24,
        3e9,
    ]
    places = [(column, value) for column in range(5) for value in odd * 4]
    for column, threshold in (split for split in splits if split[0] < 5):
        with np.errstate(over="ignore"):
            at = dtype(threshold)
            places += [
                (column, v)
                for v in (
                    at,
                    np.nextafter(at, dtype(np.inf)),
                    np.nextafter(at, dtype(-np.inf)),
                )
                * 2
            ]
    rows = X[np.random.default_rng(1).integers(0, ROWS, len(places))].astype(dtype)
    for row, (column, value) in zip(rows, places, strict=True):
        row[column] = value
    return np.concatenate([X.astype(dtype), rows])


def assert_predicts(results, expected):
    tolerance = 2e-6 if expected.dtype == np.float32 else 1e-12
    actual = results.get("prediction")
    if actual is None:
        actual = results["probabilities"]
        np.testing.assert_array_equal(results["label"], actual.argmax(1))
        actual = actual[:, 1] if expected.ndim == 1 else actual
    np.testing.assert_allclose(actual, expected, tolerance, tolerance, strict=True)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("boosters")


@pytest.fixture(scope="module")
def served(folder):
    with serve(folder, "--model-control-mode=explicit") as server:
        yield server


@pytest.mark.parametrize("case", XGBOOST)
def test_xgboost(served, folder, case):
    booster = train_xgboost(case)
    saved = json.loads(booster.save_raw("json"))["learner"]["gradient_booster"]
    trees = saved.get("gbtree", saved)["model"]["trees"]
    splits = [
        pair
        for t in trees
        for pair in zip(t["split_indices"], t["split_conditions"], strict=True)
    ]
    rows = awkward_rows(splits, np.float32)
    expected = booster.inplace_predict(rows)
    for extension in ("json", "ubj"):
        name = f"{extension}_{case.replace(':', '_')}"
        booster.save_model(folder / f"{name}.{extension}")
        served.client.load_model(name)
        results = served.infer(name, {"input": rows})
        if case == "softmax":
            np.testing.assert_array_equal(results["label"], expected)
        else:
            assert_predicts(results, expected)


@pytest.mark.parametrize("case", LIGHTGBM)
def test_lightgbm(served, folder, case):
    booster = train_lightgbm(case)
    booster.save_model(folder / f"{case}.txt")
    lists = [
        " ".join(
            re.findall(f"^{key}=(.*)", booster.model_to_string(), re.MULTILINE)
        ).split()
        for key in ("split_feature", "threshold")
    ]
    rows = awkward_rows(
        zip(map(int, lists[0]), map(float, lists[1]), strict=True), np.float64
    )
    served.client.load_model(case)
    assert_predicts(served.infer(case, {"input": rows}), booster.predict(rows))


def test_early_stopping_counts_as_in_the_class_that_saved_it(tmp_path):
    model = xgboost.XGBClassifier(early_stopping_rounds=3, learning_rate=1, n_jobs=1)
    model.fit(X[:300], THREE[:300], eval_set=[(X[300:], THREE[300:])], verbose=False)
    model.save_model(tmp_path / "best.json")
    model.get_booster().save_model(tmp_path / "all.json")
    rows = X.astype(np.float32)
    assert model.best_iteration + 1 < model.get_booster().num_boosted_rounds()
    with serve(tmp_path) as server:
        assert_predicts(
            server.infer("best", {"input": rows}), model.predict_proba(rows)
        )
        assert_predicts(
            server.infer("all", {"input": rows}),
            model.get_booster().inplace_predict(rows),
        )


def test_the_bits_are_equal_on_any_threads_and_in_any_batch(tmp_path):
    train_xgboost("deep", rounds=150).save_model(tmp_path / "m.ubj")
    rows = np.tile(X, (8, 1)).astype(np.float32)
    with serve(tmp_path, "--threads=1", "--instruction-set=portable") as server:
        expected = server.infer("m", {"input": rows})["prediction"]
    with serve(tmp_path, "--threads=3") as server, ThreadPoolExecutor(8) as pool:

        def check(count):
            actual = server.infer("m", {"input": rows[count:][:count]})["prediction"]
            np.testing.assert_array_equal(actual, expected[count:][:count])

        list(pool.map(check, [0, 5, 6, 63, 64, 65, 69, 70, 513, 2400] + [1, 2, 3] * 50))
        np.testing.assert_array_equal(
            server.infer("m", {"input": rows})["prediction"], expected
        )


def fil_config(model_type, width, **parameters):
    lines = [
        'backend: "fil" max_batch_size: 32768',
        "instance_group [{ kind: KIND_AUTO }] dynamic_batching {}",
        'input [{ name: "input__0" data_type: TYPE_FP32 dims: [ 5 ] }]',
        f'output [{{ name: "output__0" data_type: TYPE_FP32 dims: [ {width} ] }}]',
    ]
    parameters |= {"model_type": model_type, "storage_type": "AUTO"}
    lines += [
        f'parameters {{ key: "{k}" value: {{ string_value: "{v}" }} }}'
        for k, v in parameters.items()
    ]
    return "\n".join(lines)


def test_a_repository_for_fil(tmp_path):
    rows = X.astype(np.float32)
    two, three, value = (
        train_xgboost("binary:logistic"),
        train_lightgbm("multiclass"),
        train_xgboost("regression"),
    )
    second, each = two.inplace_predict(rows), three.predict(rows)
    as_json = ("xgboost_json", "xgboost.json", bytes(two.save_raw("json")))
    as_text = ("lightgbm", "model.txt", three.model_to_string())
    chances = {"is_classifier": "true", "predict_proba": "true"}
    cases = {
        "value": (
            ("xgboost_ubj", "xgboost.ubj", bytes(value.save_raw())),
            1,
            {"output_class": "false"},
            value.inplace_predict(rows),
        ),
        "old_name": (
            ("xgboost", "xgboost.model", bytes(two.save_raw())),
            1,
            {"output_class": "true"},
            second > 0.5,
        ),
        "threshold": (
            as_json,
            1,
            {"is_classifier": "true", "threshold": 0.8},
            second > np.float32(0.8),
        ),
        "second": (as_json, 1, chances, second),
        "both": (as_json, 2, chances, np.stack([1 - second, second], 1)),
        "class": (
            as_text,
            1,
            {"is_classifier": "true", "predict_proba": "false"},
            each.argmax(1),
        ),
        "each": (as_text, 3, chances, each),
    }
    for name, ((kind, file, content), width, parameters, _) in cases.items():
        lay_out(
            tmp_path / name,
            {
                "config.pbtxt": fil_config(kind, width, **parameters),
                f"1/{file}": content,
            },
        )
    with serve(tmp_path, "--exit-on-error=true") as server:
        for name, (*_, expected) in cases.items():
            actual = server.infer(name, {"input__0": rows})["output__0"]
            np.testing.assert_allclose(
                actual, expected.astype(np.float32), atol=1e-6, strict=True
            )
    for config, message in [
        (
            fil_config("lightgbm", 2, **chances),
            "2 columns, but with those parameters the model has 3",
        ),
        (
            fil_config("treelite_checkpoint", 3),
            '"treelite_checkpoint" is not supported',
        ),
        (
            fil_config("lightgbm", 3, predict_proba="maybe"),
            "predict_proba to be true or false",
        ),
    ]:
        lay_out(tmp_path / "each", {"config.pbtxt": config})
        assert message in error_of(
            "serve", tmp_path / "each", "--model-name=each", *FREE_PORTS
        )


def test_which_files_are_models(tmp_path):
    booster, text = (
        train_xgboost("regression", 1),
        train_lightgbm("regression", 1).model_to_string(),
    )
    saved = booster.save_raw("json").decode()
    files = {
        "pretty.json": "\ufeff" + json.dumps(json.loads(saved), indent=4),
        "windows.txt": "\ufeff" + text.replace("\n", "\r\n"),
        "nested/model.bst": bytes(booster.save_raw()),
        "versioned/2/any_name.txt": text,
        "versioned/2/features.txt": "tree\nheight\n",
        "reordered.json": json.dumps(dict(reversed(json.loads(saved).items()))),
        "settings.json": booster.save_config(),
        "notes.txt": "trees",
    }
    with serve(lay_out(tmp_path, files), "--exit-on-error=true") as server:
        assert list(server.index()) == [
            ("nested", 1),
            ("pretty", 1),
            ("reordered", 1),
            ("versioned", 2),
            ("windows", 1),
        ]
        assert_predicts(
            server.infer("pretty", {"input": X.astype("f")}), booster.inplace_predict(X)
        )
        assert_predicts(
            server.infer("windows", {"input": X}),
            lightgbm.Booster(model_str=text).predict(X),
        )


def test_a_file_that_is_being_written_again_stays_served(tmp_path):
    path = tmp_path / "m.txt"
    train_lightgbm("regression", 1).save_model(path)
    with serve(
        tmp_path, "--model-control-mode=poll", "--repository-poll-secs=0.05"
    ) as server:
        before = server.infer("m", {"input": X})
        path.write_text("")
        wait_until(lambda: "the file is empty" in server.log())
        assert_predicts(server.infer("m", {"input": X}), before["prediction"])


def test_the_other_commands(tmp_path):
    booster = train_lightgbm("regression", 1)
    booster.save_model(path := tmp_path / "m.txt")
    np.save(tmp_path / "x.npy", X[:1])
    assert (
        f"{booster.predict(X[:1])[0]:.6f}"[:5]
        in inlay("run", path, f"--input=input={tmp_path / 'x.npy'}").stdout
    )
    assert "forest" in inlay("explain", path).stdout
    assert (
        "forest"
        in inlay(
            "bench", path, "--shape=input=100x5", "--seconds=0.01", "--profile"
        ).stdout
    )


def xgboost_with(**changes):
    def make():
        saved = json.loads(train_xgboost("regression", 1).save_raw("json"))
        for key, value in changes.items():
            saved["learner"]["gradient_booster"]["model"]["trees"][0][key][1] = value
        return json.dumps(saved)

    return make


def xgboost_text(old, new):
    return lambda: (
        train_xgboost("regression", 1).save_raw("json").decode().replace(old, new)
    )


def lightgbm_with(pattern, new):
    return lambda: re.sub(
        pattern, new, train_lightgbm("regression", 1).model_to_string(), count=1
    )


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (xgboost_with(left_children=0), "tree 0: it has a cycle"),
        (
            xgboost_with(right_children=999),
            "right_children[1]: expected a whole number from 0 to",
        ),
        (xgboost_with(split_indices=5), "feature 5 is out of range"),
        (
            xgboost_text("reg:squarederror", "reg:novel"),
            'the objective "reg:novel" is not supported',
        ),
        (
            xgboost_text('"name":"gbtree"', '"name":"gblinear"'),
            'the booster "gblinear" is not supported',
        ),
        (
            xgboost_text('"num_class":"0"', '"num_class":"999999"'),
            "num_class: expected a whole number up to 65536",
        ),
        (
            lambda: bytes(train_xgboost("regression", 1).save_raw())[:-99],
            "UBJSON, or is truncated",
        ),
        (lambda: b"{i\1a[$Z#L\x7f" + b"\xff" * 7, "not valid UBJSON"),
        (lambda: b"{i\1a" + b"[" * 10**6, "not valid UBJSON"),
        (
            lambda: json.dumps(train_lightgbm("regression", 1).dump_model()),
            'save_model("model.txt")',
        ),
        (lambda: b"binf\0\0\0?", "old binary format must be saved again"),
        (
            lambda: pickle.dumps([1]),
            'never read. Save the model with model.save_model("model.json")',
        ),
        (lightgbm_with(r"left_child=\S+", "left_child=0"), "tree 0: it has a cycle"),
        (
            lightgbm_with(r"left_child=\S+", "left_child=-999"),
            "tree 0: a child is out of range",
        ),
        (
            lightgbm_with(r"split_feature=\d", "split_feature=-1"),
            "feature -1 is out of range",
        ),
        (
            lightgbm_with(r"num_leaves=\d+", "num_leaves=2000000000"),
            "leaf_value: expected 2000000000 numbers",
        ),
        (lightgbm_with("is_linear=0", "is_linear=1"), "linear_tree is not supported"),
        (
            lightgbm_with("=regression", "=novel"),
            'the objective "novel" is not supported',
        ),
        (lightgbm_with(r"(?s)end of trees.*", ""), "it is truncated"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(make, message, tmp_path):
    lay_out(tmp_path, {"m.model": make()})
    assert message in error_of("explain", tmp_path / "m.model")


def test_the_manuals_example(tmp_path):
    run(sys.executable, ROOT / "examples/tables/irises.py", cwd=tmp_path)
    page = (ROOT / "docs/tables.md").read_text()
    path, body, start = re.search(
        r"curl localhost:8000(\S+) -d '(.*)'\n(.*) \.\.\.", page
    ).groups()
    with serve(tmp_path / "irises.json") as server:
        assert run("curl", server.http_address + path, "-d", body).stdout.startswith(
            start
        )


def test_a_load_that_the_system_denies_memory_fails_alone(tmp_path):
    if is_sanitized():
        pytest.skip("the sanitiser ends a process whose allocation fails")
    fitted = lightgbm.train({"verbose": -1}, lightgbm.Dataset(X, VALUE), 1)
    head, tree, tail = re.split(
        r"(?=Tree=0|end of trees)", fitted.model_to_string(), maxsplit=2
    )
    lay_out(tmp_path, {"large.txt": head + tree * 20_000 + tail})
    with serve(tmp_path, "--model-control-mode=explicit") as server:
        pid = server.process.pid
        cap = server.resident_bytes("VmData") + (32 << 20)
        before = resource.prlimit(pid, resource.RLIMIT_DATA)
        resource.prlimit(pid, resource.RLIMIT_DATA, (cap, before[1]))
        status, message = refusal(server.client.load_model, "large")
        assert status == "RESOURCE_EXHAUSTED"
        assert "the system has too little memory" in message
        resource.prlimit(pid, resource.RLIMIT_DATA, before)
        server.client.load_model("large")
