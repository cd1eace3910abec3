"""Real models, served to the stock client and compared with ONNX Runtime.

These run only on request, with the folder that bench/export_models.py fills:

    INLAY_MODELS=FOLDER ./dev test -m pretrained
"""

import os
from pathlib import Path

import numpy as np
import pytest
from harness import assert_close, floats, reference, serve
from sklearn.datasets import load_digits
from tokenizers import Tokenizer

pytestmark = pytest.mark.pretrained

SENTENCES = [
    "A man is playing a guitar on the stage.",
    "Someone performs music for a crowd.",
    "The interest rate rose by a quarter of a point, the third rise this year.",
    "Hi!",
    "Où est la gare? It's 3.5 km away, past the café.",
    "The river rises in the hills and runs east through farms and towns. " * 8,
]


@pytest.fixture(scope="module")
def folder():
    return Path(os.environ["INLAY_MODELS"])


@pytest.fixture(scope="module")
def served(request, folder):
    """A function that checks the server's outputs, and returns them."""
    path = folder / f"{request.param}.onnx"
    expected = reference(path)
    with serve(path) as server:

        def check(inputs):
            outputs = server.infer(request.param, inputs)
            assert_close(outputs, expected(inputs))
            return outputs

        yield check


def tokenize(folder, sentences, length=None):
    """Pads to `length`, or to the longest sentence."""
    # The file's own settings pad every sentence to 128 tokens.
    tokenizer = Tokenizer.from_file(str(folder / "minilm_tokenizer.json"))
    encodings = [tokenizer.encode(sentence) for sentence in sentences]
    length = length or max(sum(each.attention_mask) for each in encodings)
    fields = {
        "input_ids": "ids",
        "attention_mask": "attention_mask",
        "token_type_ids": "type_ids",
    }
    return {
        name: np.array([getattr(each, field)[:length] for each in encodings], np.int64)
        for name, field in fields.items()
    }


@pytest.mark.parametrize("served", ["minilm_pretrained"], indirect=True)
class TestMiniLm:
    @pytest.mark.parametrize("sentence", range(len(SENTENCES)))
    def test_one_sentence(self, served, folder, sentence):
        served(tokenize(folder, [SENTENCES[sentence]]))

    @pytest.mark.parametrize("length", [None, 128])
    @pytest.mark.parametrize("batch", [2, 3, 5, 6])
    def test_padded_batch(self, served, folder, batch, length):
        inputs = tokenize(folder, SENTENCES[:batch], length)
        assert not inputs["attention_mask"].all()
        served(inputs)

    def test_like_sentences_are_nearest(self, served, folder):
        inputs = tokenize(folder, SENTENCES)
        states = served(inputs)["last_hidden_state"]
        vectors = (states * inputs["attention_mask"][..., None]).sum(axis=1)
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
        assert np.argmax(vectors[1:] @ vectors[0]) == 0


@pytest.mark.parametrize("served", ["resnet50_pretrained"], indirect=True)
class TestResNet50:
    @pytest.mark.parametrize("batch", [1, 3])
    def test_noise(self, served, batch):
        served({"image": floats(batch, 3, 224, 224)})

    def test_pictures(self, served):
        digits = load_digits().images[:2, None] / 4 - 2
        enlarged = np.kron(digits, np.ones((1, 3, 28, 28)))
        served({"image": enlarged.astype(np.float32)})
