"""Models of scikit-learn, XGBoost and LightGBM, as their converters export them."""

import functools
import warnings

import lightgbm
import numpy as np
import onnx
import onnxmltools
import pandas as pd
import skl2onnx
import xgboost
from onnxmltools.convert.common.data_types import FloatTensorType
from sklearn import (
    calibration,
    cluster,
    decomposition,
    discriminant_analysis,
    ensemble,
    feature_selection,
    impute,
    linear_model,
    mixture,
    multiclass,
    multioutput,
    naive_bayes,
    neighbors,
    neural_network,
    preprocessing,
    svm,
    tree,
)
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction import text
from sklearn.pipeline import make_pipeline, make_union

ROWS, TRAINING = 400, 300
RNG = np.random.default_rng(0)
NUMBERS = RNG.standard_normal((ROWS, 6)).astype(np.float32)
SIGNAL = NUMBERS[:, 0] + NUMBERS[:, 1] * NUMBERS[:, 2] + RNG.normal(0, 0.3, ROWS)
COLOURS = np.array(["red", "grün", "blue", "", "unseen"], object)
WORDS = "the The cat sat on a mat dog ran far don't e-mail café 42 x".split()

FEATURES = {
    "numbers": NUMBERS,
    "doubles": NUMBERS.astype(np.float64) / 3,
    "counts": np.abs(NUMBERS * 2).astype(np.int64),
    "missing": np.where(RNG.random(NUMBERS.shape) < 0.1, np.nan, NUMBERS),
    "table": pd.DataFrame(
        {
            "age": np.where(RNG.random(ROWS) < 0.1, np.nan, NUMBERS[:, 0]),
            "income": NUMBERS[:, 1],
            "visits": np.abs(NUMBERS[:, 2] * 2).astype(np.int64),
            # Only the rows that are left out of training have the last.
            "colour": COLOURS[RNG.integers(0, 4 + (np.arange(ROWS) >= TRAINING))],
            "size": RNG.choice(["S", "M", "L"], ROWS).astype(object),
        }
    ),
    "text": np.array(
        [" ".join(RNG.choice(WORDS, RNG.integers(0, 12))) + "." for _ in range(ROWS)],
        object,
    ),
}
TARGETS = {
    "value": SIGNAL,
    "values": np.stack([SIGNAL, NUMBERS[:, 3]], 1),
    "two": (SIGNAL > 0).astype(np.int64),
    "three": np.digitize(SIGNAL, [-0.5, 0.5]),
    "codes": np.array([-7, 10, 3])[np.digitize(SIGNAL, [-0.5, 0.5])],
    "yes or no": np.where(SIGNAL > 0, "yes", "no"),
    "names": np.array(["low", "mid", "hígh"])[np.digitize(SIGNAL, [-0.5, 0.5])],
}


def columns(encoder, last):
    numeric = make_pipeline(impute.SimpleImputer(), preprocessing.StandardScaler())
    return make_pipeline(
        make_column_transformer(
            (numeric, ["age", "income"]),
            (preprocessing.OneHotEncoder(handle_unknown="ignore"), ["visits"]),
            (encoder, ["colour", "size"]),
            sparse_threshold=0,
        ),
        last,
    )


def then_logistic(*steps):
    return make_pipeline(*steps, linear_model.LogisticRegression())


FEW = {"n_estimators": 12}
QUIET = FEW | {"verbose": -1, "n_jobs": 1}
ONE_HOT = preprocessing.OneHotEncoder(handle_unknown="ignore")
ORDINAL = preprocessing.OrdinalEncoder(
    handle_unknown="use_encoded_value", unknown_value=-1
)
# Each is a model, its features and its target.
CASES = {
    "logistic_two": (linear_model.LogisticRegression(), "numbers", "two"),
    "logistic_names": (linear_model.LogisticRegression(), "numbers", "names"),
    "logistic_counts": (linear_model.LogisticRegression(), "counts", "codes"),
    "logistic_doubles": (linear_model.LogisticRegression(), "doubles", "names"),
    "linear": (linear_model.LinearRegression(), "numbers", "values"),
    "ridge_classifier": (linear_model.RidgeClassifier(), "numbers", "yes or no"),
    "sgd": (linear_model.SGDClassifier(loss="log_loss"), "numbers", "names"),
    "linear_svc": (svm.LinearSVC(), "numbers", "two"),
    "linear_svr": (svm.LinearSVR(), "numbers", "value"),
    "svc_two": (svm.SVC(), "numbers", "yes or no"),
    "svc_three": (svm.SVC(kernel="poly"), "numbers", "codes"),
    "svc_probabilities": (svm.SVC(probability=True), "numbers", "names"),
    "svc_two_probabilities": (svm.SVC(probability=True), "numbers", "two"),
    "nu_svc": (svm.NuSVC(nu=0.9, kernel="linear"), "numbers", "two"),
    "svr": (svm.SVR(kernel="sigmoid"), "numbers", "value"),
    "one_class_svm": (svm.OneClassSVM(), "numbers", "value"),
    "tree": (tree.DecisionTreeClassifier(), "numbers", "yes or no"),
    "tree_regressor": (tree.DecisionTreeRegressor(), "numbers", "values"),
    "forest_two": (ensemble.RandomForestClassifier(**FEW), "numbers", "two"),
    "forest_names": (ensemble.RandomForestClassifier(**FEW), "counts", "names"),
    "forest_missing": (ensemble.RandomForestClassifier(**FEW), "missing", "codes"),
    "forest_regressor": (ensemble.RandomForestRegressor(**FEW), "numbers", "value"),
    "forest_doubles": (ensemble.RandomForestRegressor(**FEW), "doubles", "value"),
    "extra_trees": (ensemble.ExtraTreesClassifier(**FEW), "numbers", "three"),
    "boosting_two": (ensemble.GradientBoostingClassifier(**FEW), "numbers", "two"),
    "boosting_names": (ensemble.GradientBoostingClassifier(**FEW), "numbers", "names"),
    "boosting": (ensemble.GradientBoostingRegressor(**FEW), "numbers", "value"),
    "histogram_two": (ensemble.HistGradientBoostingClassifier(), "missing", "two"),
    "histogram_three": (ensemble.HistGradientBoostingClassifier(), "missing", "three"),
    "histogram": (ensemble.HistGradientBoostingRegressor(), "missing", "value"),
    "ada_boost": (ensemble.AdaBoostClassifier(**FEW), "numbers", "names"),
    "ada_boost_regressor": (ensemble.AdaBoostRegressor(**FEW), "numbers", "value"),
    "bagging": (ensemble.BaggingClassifier(), "numbers", "names"),
    "isolation_forest": (ensemble.IsolationForest(n_estimators=3), "numbers", "value"),
    "voting": (
        ensemble.VotingClassifier(
            [("a", naive_bayes.GaussianNB()), ("b", tree.DecisionTreeClassifier())],
            voting="soft",
            flatten_transform=False,
        ),
        "numbers",
        "names",
    ),
    "stacking": (
        ensemble.StackingClassifier(
            [
                ("a", linear_model.LogisticRegression()),
                ("b", tree.DecisionTreeClassifier()),
            ]
        ),
        "numbers",
        "yes or no",
    ),
    "calibrated": (calibration.CalibratedClassifierCV(), "numbers", "names"),
    "one_vs_rest": (multiclass.OneVsRestClassifier(svm.SVC()), "numbers", "names"),
    "one_vs_one": (multiclass.OneVsOneClassifier(svm.LinearSVC()), "numbers", "three"),
    "multi_output": (multioutput.MultiOutputRegressor(svm.SVR()), "numbers", "values"),
    "neighbours": (neighbors.KNeighborsClassifier(), "numbers", "names"),
    "perceptron": (neural_network.MLPClassifier(max_iter=20), "numbers", "names"),
    "naive_bayes": (naive_bayes.BernoulliNB(), "numbers", "codes"),
    "discriminant": (
        discriminant_analysis.LinearDiscriminantAnalysis(),
        "numbers",
        "two",
    ),
    "k_means": (cluster.KMeans(3), "numbers", "value"),
    "mixture": (mixture.GaussianMixture(2), "numbers", "value"),
    "transformers": (
        then_logistic(
            impute.SimpleImputer(strategy="median"),
            make_union(
                preprocessing.RobustScaler(),
                preprocessing.MinMaxScaler(),
                preprocessing.MaxAbsScaler(),
                preprocessing.Normalizer("l1"),
                preprocessing.Normalizer("max"),
                preprocessing.Binarizer(threshold=0.5),
                preprocessing.PolynomialFeatures(),
                preprocessing.KBinsDiscretizer(encode="onehot-dense"),
                decomposition.PCA(2),
            ),
            feature_selection.SelectKBest(k=40),
        ),
        "missing",
        "three",
    ),
    "one_hot": (columns(ONE_HOT, linear_model.LogisticRegression()), "table", "names"),
    "ordinal": (
        columns(ORDINAL, ensemble.RandomForestClassifier(**FEW)),
        "table",
        "two",
    ),
    "imputed_strings": (
        columns(
            make_pipeline(
                impute.SimpleImputer(missing_values="", strategy="most_frequent"),
                ONE_HOT,
            ),
            linear_model.Ridge(),
        ),
        "table",
        "value",
    ),
    "rare_categories": (
        columns(
            preprocessing.OneHotEncoder(
                handle_unknown="infrequent_if_exist", max_categories=3
            ),
            linear_model.Ridge(),
        ),
        "table",
        "value",
    ),
    "target_encoder": (
        columns(preprocessing.TargetEncoder(), svm.SVR()),
        "table",
        "value",
    ),
    "tf_idf": (
        then_logistic(text.TfidfVectorizer(ngram_range=(1, 2))),
        "text",
        "names",
    ),
    "counted_words": (
        make_pipeline(
            text.CountVectorizer(stop_words=["the", "on"]), naive_bayes.MultinomialNB()
        ),
        "text",
        "yes or no",
    ),
    "characters": (
        then_logistic(
            text.TfidfVectorizer(analyzer="char", ngram_range=(1, 3), lowercase=False)
        ),
        "text",
        "two",
    ),
    "xgboost_two": (xgboost.XGBClassifier(**FEW), "missing", "two"),
    "xgboost_three": (xgboost.XGBClassifier(**FEW), "missing", "three"),
    "xgboost": (xgboost.XGBRegressor(**FEW), "missing", "value"),
    "xgboost_forest": (xgboost.XGBRFClassifier(**FEW), "numbers", "two"),
    "lightgbm_two": (lightgbm.LGBMClassifier(**QUIET), "missing", "two"),
    "lightgbm_names": (lightgbm.LGBMClassifier(**QUIET), "missing", "names"),
    "lightgbm": (lightgbm.LGBMRegressor(**QUIET), "missing", "value"),
    "lightgbm_poisson": (
        lightgbm.LGBMRegressor(objective="poisson", **QUIET),
        "numbers",
        "two",
    ),
}


@functools.cache
def export(case):
    """The model, and its inputs for all the rows."""
    model, features, target = CASES[case]
    x = FEATURES[features]
    np.random.seed(0)
    with warnings.catch_warnings(action="ignore"):
        model.fit(x[:TRAINING], TARGETS[target][:TRAINING])
        library = type(model).__module__.split(".")[0]
        if library == "sklearn":
            # Its converter of isolation forests asks for an older opset.
            opset = {"": 21, "ai.onnx.ml": 3} if case == "isolation_forest" else None
            exported = skl2onnx.to_onnx(model, x[:1], target_opset=opset)
        else:
            convert = getattr(onnxmltools, f"convert_{library}")
            exported = convert(model, initial_types=[("X", FloatTensorType([None, 6]))])
    for node in exported.graph.node:
        # ONNX Runtime would ask for en_US, which few machines have.
        if node.op_type == "StringNormalizer":
            node.attribute.append(onnx.helper.make_attribute("locale", "C.UTF-8"))
    if features == "table":
        return exported, {name: x[[name]].to_numpy() for name in x}
    return exported, {"X": x}
