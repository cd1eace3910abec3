"""Hugging Face folders for the tests: small random ones, and published ones.

tests/golden/text_models.json describes each, with the answers that its own
library gave. record_text_models.py writes that file.
"""

import functools
import json
import string
import zlib
from pathlib import Path

import huggingface_hub
import numpy as np
import pytest
import safetensors.numpy
from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers
from tokenizers.processors import TemplateProcessing

GOLDEN = Path(__file__).parents[1] / "golden/text_models.json"

TEXTS = [
    "A man is playing a guitar on the stage.",
    "Où est la gare? It's 3.5 km away, past the café. 東京 🙂",
    "Hi [PAD] there <pad> [SEP] </s>!",
    "",
    "The river rises in the hills and runs east through farms and towns. " * 60,
]
QUERY = "Who plays music?"

# The padding has RoBERTa's id.
WORDS = ["[CLS]", "[PAD]", "[SEP]", "[UNK]", "[MASK]", *string.printable[:94]]
WORDS += ["##" + letter for letter in string.ascii_lowercase] + ["the", "##ing"]


def small_tokenizer(second_type=1):
    ids = {word: i for i, word in enumerate(WORDS)}
    tokenizer = Tokenizer(models.WordPiece(ids, unk_token="[UNK]"))
    tokenizer.normalizer = normalizers.BertNormalizer(lowercase=False)
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    tokenizer.decoder = decoders.WordPiece()
    tokenizer.add_special_tokens(WORDS[:5])
    tokenizer.post_processor = TemplateProcessing(
        single="[CLS] $A [SEP]",
        pair=f"[CLS] $A [SEP] $B:{second_type} [SEP]:{second_type}",
        special_tokens=[("[CLS]", 0), ("[SEP]", 2)],
    )
    return tokenizer


def random_weight(name, shape):
    """The same for the same name. It is exact in both 16-bit floats."""
    rng = np.random.default_rng(zlib.crc32(name.encode()))
    is_scale = "norm.weight" in name.lower()
    return (rng.integers(-48, 49, shape) / 128 + is_scale).astype(np.float32)


@functools.cache
def recorded():
    return json.loads(GOLDEN.read_text())


def edit_json(path, **changes):
    old = json.loads(path.read_text()) if path.exists() else {}
    path.write_text(json.dumps(old | changes))


def leave_out_defaults(path):
    """Takes from a config.json each key that has transformers' default."""
    config = json.loads(path.read_text())
    defaults = json.loads(GOLDEN.with_name("config_defaults.json").read_text())
    usual = defaults[config["model_type"]].items()
    path.write_text(json.dumps(dict(i for i in config.items() if i not in usual)))


def write_folder(folder, description, dtype=np.float32):
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in description["files"].items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(json.dumps(content))
    for name, shapes in description["tensors"].items():
        weights = {k: random_weight(k, v).astype(dtype) for k, v in shapes.items()}
        safetensors.numpy.save_file(weights, folder / name, {"format": "pt"})
    is_bert = any(
        name.endswith("config.json") and content.get("model_type") == "bert"
        for name, content in description["files"].items()
    )
    small_tokenizer(int(is_bert)).save(str(folder / "tokenizer.json"))
    return folder


def small_model(folder, case="bert", dtype=np.float32):
    return write_folder(folder, recorded()["random"][case], dtype)


def answers(case, key="answers"):
    cases = recorded()["random"] | recorded()["published"]
    return np.array(cases[case][key], np.float32)


def download(name, *patterns):
    """A published model's folder. The test is skipped if the hub refuses it."""
    try:
        return Path(huggingface_hub.snapshot_download(name, allow_patterns=patterns))
    except huggingface_hub.errors.HfHubHTTPError as error:
        if error.response.status_code not in (403, 404):
            raise
        pytest.skip(f"the hub does not have {name}")


def strings(texts):
    return np.array(texts, object)


def embed(server, model, texts=TEXTS, **parameters):
    arrays = {"text": strings(texts)}
    return server.infer(model, arrays, parameters=parameters)["embedding"]


def score(server, model, texts=TEXTS, query=QUERY, **parameters):
    """Of each text as a pair with `query`, or alone if that is None."""
    arrays = {"text": strings(texts)}
    if query is not None:
        arrays = {"text": strings([query] * len(texts)), "text_pair": strings(texts)}
    return server.infer(model, arrays, parameters=parameters)["scores"]


def post(server, path, body):
    """The JSON of a reply that must succeed."""
    status, reply = server.http(path, json.dumps(body))
    assert status == 200, reply
    return reply


def assert_agrees(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-4)
