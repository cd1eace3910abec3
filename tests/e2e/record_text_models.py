"""Rewrites tests/golden/text_models.json from the models' own libraries.

They need PyTorch, which is too large to install for every run of the tests:

    pip install pytest sentence-transformers
    python tests/e2e/record_text_models.py
"""

import json
import tempfile
from pathlib import Path

import numpy as np
import safetensors.numpy
import torch
import transformers
from sentence_transformers import CrossEncoder, SentenceTransformer
from sentence_transformers.sentence_transformer import modules
from text_models import GOLDEN, QUERY, TEXTS, WORDS, small_tokenizer, write_folder

SIZES = {"hidden_size": 16, "num_attention_heads": 2, "num_hidden_layers": 2}
SIZES |= {"vocab_size": len(WORDS), "max_position_embeddings": 200, "pad_token_id": 1}
WIDE = {"intermediate_size": 24}
MODERN = WIDE | {"local_attention": 10, "global_attn_every_n_layers": 2}
MODERN |= dict.fromkeys(["bos_token_id", "cls_token_id"], 0)
MODERN |= dict.fromkeys(["eos_token_id", "sep_token_id"], 2)
ARCHITECTURES = {
    "bert": ("bert", WIDE),
    "distilbert": ("distilbert", {"hidden_dim": 24, "activation": "relu"}),
    "roberta": ("roberta", WIDE | {"type_vocab_size": 1, "layer_norm_eps": 1e-2}),
    "xlm-roberta": ("xlm-roberta", WIDE | {"hidden_act": "gelu_new"}),
    "mpnet": ("mpnet", WIDE),
    "modernbert": ("modernbert", MODERN),
    "modernbert-biased": (
        "modernbert",
        MODERN
        | dict.fromkeys(["attention_bias", "mlp_bias", "norm_bias"], True)
        | {"classifier_bias": True, "classifier_pooling": "mean"}
        | {"local_rope_theta": 50.0, "hidden_activation": "silu"},
    ),
}
EMBEDDERS = ["all-MiniLM-L6-v2", "all-mpnet-base-v2"]
RERANKER = "cross-encoder/ms-marco-MiniLM-L6-v2"
CLASSIFIER = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
PAIRS = [(QUERY, text) for text in TEXTS]
PROMPTS = {"prompts": {"query": "the query: ", "other": "x"}}


def rounded(array):
    return np.round(np.asarray(array, np.float64), 6).tolist()


def save_transformer(folder, architecture, labels=None):
    model_type, settings = ARCHITECTURES[architecture]
    config = transformers.AutoConfig.for_model(model_type, **SIZES, **settings)
    kind = transformers.AutoModel
    if labels:
        config.id2label = dict(enumerate(labels))
        kind = transformers.AutoModelForSequenceClassification
    kind.from_config(config).save_pretrained(folder)
    transformers.PreTrainedTokenizerFast(
        tokenizer_object=small_tokenizer(),
        model_max_length=160,
        model_input_names=["input_ids", "attention_mask"]
        + ["token_type_ids"] * (model_type == "bert"),
        **dict(zip(["cls_token", "pad_token", "sep_token"], WORDS, strict=False)),
    ).save_pretrained(folder)


def describe(folder):
    """Also gives the folder the weights that the tests will."""
    description = {
        "files": {
            str(path.relative_to(folder)): json.loads(path.read_text())
            for path in sorted(folder.rglob("*.json"))
            if path.name != "tokenizer.json"
        },
        "tensors": {
            str(path.relative_to(folder)): {
                name: weight.shape
                for name, weight in sorted(safetensors.numpy.load_file(path).items())
            }
            for path in sorted(folder.rglob("*.safetensors"))
        },
    }
    write_folder(folder, description)
    return description


def embedder(architecture, *later, lowers=False, **settings):
    folder = Path(tempfile.mkdtemp())
    save_transformer(folder, architecture)
    first = modules.Transformer(str(folder))
    SentenceTransformer(modules=[first, *later], **settings).save(str(folder))
    if lowers:  # As older versions wrote it.
        old = {"max_seq_length": 40, "do_lower_case": True}
        (folder / "sentence_bert_config.json").write_text(json.dumps(old))
    description = describe(folder)
    model = SentenceTransformer(str(folder))
    description["answers"] = rounded(model.encode(TEXTS))
    if "prompts" in settings:
        description["other"] = rounded(model.encode(TEXTS, prompt_name="other"))
    return description


def classifier(architecture, labels):
    folder = Path(tempfile.mkdtemp())
    save_transformer(folder, architecture, labels)
    description = describe(folder)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    model = transformers.AutoModelForSequenceClassification.from_pretrained(folder)
    for key, texts in [("answers", PAIRS), ("alone", TEXTS)]:
        batch = tokenizer(texts, padding=True, truncation=True, return_tensors="pt")
        description[key] = rounded(model(**batch).logits)
    return description


def pooled_reranker():
    folder = Path(tempfile.mkdtemp())
    save_transformer(folder, "modernbert")
    last = modules.Dense(16, 1, activation_function=None, module_output_name="scores")
    parts = [modules.Transformer(str(folder)), modules.Pooling(16, "cls"), last]
    CrossEncoder(modules=parts).save(str(folder))
    description = describe(folder)
    description["answers"] = rounded(CrossEncoder(str(folder)).predict(PAIRS)[:, None])
    return description


def random_models():
    cases = {}
    for name in ARCHITECTURES:
        cases[name] = embedder(name, modules.Pooling(16), modules.Normalize())
        cases[f"{name}-classifier"] = classifier(name, ["no", 'may"be', "yes"])
    cases["bert-reranker"] = classifier("bert", ["relevance"])
    cases["pooled-reranker"] = pooled_reranker()
    modes = ("max", "lasttoken", "cls", "mean", "weightedmean", "mean_sqrt_len_tokens")
    cases["every-pooling"] = embedder("bert", modules.Pooling(16, modes))
    cases["prompt"] = embedder(
        "bert", modules.Pooling(16), default_prompt_name="query", **PROMPTS
    )
    cases["prompt-left-out"] = embedder(
        "bert",
        modules.Pooling(16, modes, include_prompt=False),
        default_prompt_name="query",
        **PROMPTS,
    )
    cases["dense"] = embedder(
        "bert",
        modules.Pooling(16, "cls"),
        modules.Dense(16, 12),
        modules.Normalize(),
        modules.Dropout(),
        modules.Dense(12, 8, False, torch.nn.GELU(), use_residual=True),
        modules.LayerNorm(8),
    )
    cases["truncated"] = embedder(
        "bert", modules.Pooling(16), modules.Normalize(), truncate_dim=5
    )
    cases["lower-case"] = embedder("bert", modules.Pooling(16), lowers=True)
    return cases


def published_models():
    cases = {}
    for name in (f"sentence-transformers/{name}" for name in EMBEDDERS):
        cases[name] = rounded(SentenceTransformer(name).encode(TEXTS))
    cases[RERANKER] = rounded(CrossEncoder(RERANKER).predict(PAIRS)[:, None])
    pipeline = transformers.pipeline("text-classification", CLASSIFIER, top_k=None)
    cases[CLASSIFIER] = rounded(
        [
            [each["score"] for each in sorted(row, key=lambda each: each["label"])]
            for row in pipeline(TEXTS, truncation=True)
        ]
    )
    return {name: {"answers": answers} for name, answers in cases.items()}


def one_line_each(cases):
    lines = [
        f"{json.dumps(name)}:{json.dumps(case, separators=(',', ':'))}"
        for name, case in cases.items()
    ]
    return "{\n" + ",\n".join(lines) + "\n}"


if __name__ == "__main__":
    with torch.no_grad():
        random, published = map(one_line_each, [random_models(), published_models()])
    GOLDEN.write_text(f'{{"random":{random},\n"published":{published}}}\n')
