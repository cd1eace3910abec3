"""Small models for every job, in one folder."""

import shutil

import ensembles
import harness
import images
import language_models
import numpy as np
import onnx
import test_sequences
import text_models
import xgboost

WIDTH = 256
GRAPHS = {
    "tiny": "(float[N] x) => (float[N] y) { y = Relu(x) }",
    "pool": "(float[N,3,H,W] x) => (float[N,3,1,1] y) { y = GlobalAveragePool(x) }",
    "fill": "(int64[1] x) => (float[N] y) { y = ConstantOfShape(x) }",
    "attend": """(float[1] x) => (float[1,1,45000,128] y) {
      shape = Constant<value = int64[4] {1, 1, 45000, 128}>()
      tokens = Expand(x, shape)
      y = Attention(tokens, tokens, tokens)
    }""",
    "colours": """(string[N] x) => (int64[N] y) {
      lower = StringNormalizer<case_change_action = "LOWER">(x)
      y = ai.onnx.ml.LabelEncoder<
        keys_strings = ["red", "green"], values_int64s = [1, 2]>(lower)
    }""",
}
ATTENTION = """(float[b, n, 256] x) => (float[b, n, 256] y) {
  q = MatMul(x, w)
  k = Transpose<perm = [0, 2, 1]>(x)
  scores = MatMul(q, k)
  probabilities = Softmax(scores)
  mixed = MatMul(probabilities, x)
  y = MatMul(mixed, w)
}"""
SEQUENCES = "sequence_batching { max_sequence_idle_microseconds: 20000000 }"


def graph(text, **weights):
    head = '<ir_version: 10, opset_import: ["": 23, "ai.onnx.ml": 2]> g '
    model = onnx.parser.parse_model(head + text)
    for name, weight in weights.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(weight, name))
    return model.SerializeToString()


def save_scale(folder, version):
    """Each version multiplies by its own number."""
    text = "(float[N, 256] x) => (float[N, 256] y) { y = MatMul(x, w) }"
    model = graph(text, w=np.eye(WIDTH, dtype="f") * version)
    harness.lay_out(folder, {f"scale/{version}/model.onnx": model})


def save_pipelines(folder):
    harness.lay_out(
        folder,
        {
            **images.preprocessor("pixels", {"size": 24}),
            "tokens/config.pbtxt": 'backend: "tokenizer"',
            "tokens/1/tokenizer.json": folder / "embedder/tokenizer.json",
        },
    )
    ids = {"input_ids": "ids", "attention_mask": "mask", "token_type_ids": "types"}
    ensembles.configs(
        folder,
        text_pipeline=ensembles.ensemble(
            ensembles.step("tokens", {"text": "x"}, ids),
            ensembles.step("classifier", ids, {"logits": "y"}),
        ),
        image_pipeline=ensembles.ensemble(
            ensembles.step("pixels", {"image": "x"}, {"pixel_values": "t"}),
            ensembles.step("pool", "t", "y"),
        ),
        scale_twice=ensembles.chain("scale", "scale"),
        slow_pipeline=ensembles.chain("slow", "slow"),
    )


def save(folder):
    attention = graph(ATTENTION, w=harness.floats(WIDTH, WIDTH) / 99)
    files = {f"{name}.onnx": graph(text) for name, text in GRAPHS.items()}
    files |= {"attention.onnx": attention, "spare.onnx": attention}
    files["abandoned/model.onnx"] = files["tiny.onnx"]
    files["abandoned/config.pbtxt"] = SEQUENCES
    harness.lay_out(folder, files)
    shutil.copy(harness.DEMO / "digits.onnx", folder)
    harness.save_slow(folder / "slow.onnx")
    save_scale(folder, 1)
    test_sequences.joiner(folder)

    text_models.small_model(folder / "embedder")
    text_models.small_model(folder / "reranker", "bert-reranker")
    text_models.small_model(folder / "classifier", "bert-classifier")

    rows = harness.floats(500, 5)
    data = xgboost.DMatrix(rows, rows[:, 0] * rows[:, 1] > 0, nthread=1)
    settings = {"objective": "binary:logistic", "nthread": 1}
    xgboost.train(settings, data, 30).save_model(folder / "forest.json")

    images.small_classifier(folder / "resnet")
    language_models.save(folder / "llama", max_position_embeddings=4096)
    save_pipelines(folder)
    return folder
