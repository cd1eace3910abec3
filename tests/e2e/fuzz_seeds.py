"""usage: fuzz_seeds.py FOLDER

Fills FOLDER/seeds with the fuzzers' first inputs, and FOLDER/models with the models
that their requests name.
"""

import base64
import gzip
import hashlib
import json
import shutil
import sys
import tempfile
from pathlib import Path

import decoder_exports
import ensembles
import harness
import images
import language_models
import numpy as np
import pytest
import safetensors.numpy
import test_chat_templates
import test_sequences
import test_tokenizers
import text_models
from differential.generate import OPERATORS, generate
from harness import floats, json_request, raw_request

# Those that save small files of many kinds.
TESTS = "control_flow external_data mnn mnn_sources npy operators random tflite"
TESTS += " tflite_custom tflite_state tflite_weights boosters ml_operators blockwise"
# Larger files are mostly weights, where a change finds nothing.
MAX_BYTES = 12_000
MAX_FOLDER_BYTES = 100_000  # An export with a past takes nearly that.


def files():
    with tempfile.TemporaryDirectory() as folder:
        tests = [str(Path(__file__).with_name(f"test_{t}.py")) for t in TESTS.split()]
        assert pytest.main(["-q", "-n=auto", f"--basetemp={folder}", *tests]) == 0
        for target in ("onnx", "mnn", "tflite", "npy"):
            for path in filter(Path.is_file, Path(folder).rglob(f"*.{target}")):
                yield target, path.read_bytes()
        for pattern in ("*.json", "*.ubj", "*.txt"):
            for path in filter(Path.is_file, Path(folder).rglob(pattern)):
                yield "trees", path.read_bytes()
    for seed in range(2 * len(OPERATORS)):
        yield "onnx", generate(seed)[0].SerializeToString()


def shrunk(case):
    """A recorded folder's files, with sizes so small that they are mostly header."""
    sizes = {8: 2, 12: 3, 16: 2, 24: 3, 48: 6, 200: 9, len(text_models.WORDS): 7}
    files = {}
    for name, content in case["files"].items():
        if isinstance(content, dict):
            content = {
                k: sizes.get(v, v) if type(v) is int else v for k, v in content.items()
            }
            content |= {k: 1 for k in content if k.endswith("_heads")}
        files[name] = json.dumps(content).encode()
    dtype = np.float16 if b"Classification" in files["config.json"] else np.float32
    for name, shapes in case["tensors"].items():
        weights = {
            key: np.ones([sizes.get(n, n) for n in shape], dtype)
            for key, shape in shapes.items()
        }
        weights |= {k: np.ones((32, 1), dtype) for k in weights if "relative_att" in k}
        files[name] = safetensors.numpy.save(weights)
    return files


def written_folders(root):
    sizes = {"hidden_size": 8, "intermediate_size": 3, "vocab_size": 7}
    for name, changes in language_models.CASES.items():
        language_models.save(root / name, **changes | sizes | {"head_dim": 2})
    sampling = {"do_sample": True, "top_p": 0.9, "top_k": 3, "eos_token_id": [1, 2]}
    text_models.edit_json(root / "llama3/generation_config.json", **sampling)
    (root / "qwen3/chat_template.jinja").write_text(language_models.TEMPLATE)
    (root / "llama2/model.safetensors").rename(root / "llama2/a.safetensors")
    shards = {"model.norm.weight": "a.safetensors"}
    text_models.edit_json(
        root / "llama2/model.safetensors.index.json", weight_map=shards
    )
    for kind in "packed", "written-out":
        decoder_exports.save(root / kind, kind)
    for case in "resnet", "vit":
        images.small_classifier(root / case, case)
    for folder in sorted(root.iterdir()):
        (folder / "tokenizer.json").unlink(missing_ok=True)
        yield {path.name: path.read_bytes() for path in sorted(folder.iterdir())}


def folders():
    every = [shrunk(case) for case in text_models.recorded()["random"].values()]
    with tempfile.TemporaryDirectory() as root:
        every += written_folders(Path(root))
    config = b'{"architectures": ["ForImageClassification"]}'
    every += [
        {
            "config.json": config,
            "preprocessor_config.json": json.dumps(c["file"]).encode(),
        }
        for c in images.recorded()["processors"].values()
    ]
    for files in every:
        parts = (f"\n--file {name}\n".encode() + data for name, data in files.items())
        yield "folder", b"".join(parts)


def tokenizers():
    # A map of one key, "A", at the offsets of its root and of that byte.
    units = np.zeros(256, np.uint32)
    units[ord("A")], units[ord("A") ^ 1] = 1 << 10 | 1 << 8 | ord("A"), 1 << 31
    table = np.uint32(units.nbytes).tobytes() + units.tobytes() + "é\0".encode()
    mapped = {
        "type": "Precompiled",
        "precompiled_charsmap": base64.b64encode(table).decode(),
    }
    files = [json.loads(make().to_str()) for make in test_tokenizers.MADE.values()]
    small = json.loads(text_models.small_tokenizer().to_str())
    for i, file in enumerate([*files, small, small | {"normalizer": mapped}]):
        model = file["model"]
        if model["type"] == "Unigram":
            model["vocab"] = model["vocab"][:150]
        elif model["type"] == "BPE":
            model["merges"] = model["merges"][:20]
            prefix = len(model["continuing_subword_prefix"] or "")
            words = {w for a, b in model["merges"] for w in (a, b, a + b[prefix:])}
            words |= {"<unk>", "<0x0A>", *"Hlo"}
            model["vocab"] = {word: n for n, word in enumerate(sorted(words))}
        text = test_tokenizers.random_texts(100)[i]
        yield "tokenizer", f"{json.dumps(file, ensure_ascii=False)}\0A{text}".encode()


def word_lists():
    added = {"content": "<x>", "lstrip": True, "normalized": False, "special": True}
    config = {"do_lower_case": False, "unk_token": {"content": "[UNK]"}}
    config |= {"added_tokens_decoder": {"200": added}, "extra_special_tokens": ["<y>"]}
    rest = ["A<x> <y>the <z>", json.dumps(config), '{"<z>": 201}']
    for first in "\n".join(text_models.WORDS), text_models.small_tokenizer().to_str():
        yield "tokenizer", "\0".join([first, *rest]).encode()


def text_requests():
    texts = ["Où?", "b"]
    for path, body in [
        (
            "v1/embeddings",
            {"input": texts, "dimensions": 2, "encoding_format": "base64"},
        ),
        ("embed", {"inputs": "a", "truncate": False, "truncation_direction": "Left"}),
        ("", {"inputs": {"source_sentence": "a", "sentences": texts}}),
        ("predict", {"inputs": [texts], "raw_scores": True}),
        ("rerank", {"query": "a", "texts": texts, "return_text": True}),
        ("v2/rerank", {"query": "a", "documents": [{"text": "b"}], "top_n": 1}),
        ("tokenize", {"model": "embedder", "inputs": texts}),
        ("models/reranker/decode", {"ids": [[1, 20, 100], []]}),
        (
            "v2/models/embedder/infer",
            json_request({"text": text_models.strings(texts)}),
        ),
    ]:
        yield "http", f"POST\n/{path}\n\n\n{json.dumps(body)}".encode()
    request = raw_request("reranker", "text", text_models.strings(texts))
    request.raw_input_contents[0] = b"\1\0\0\0a\0\0\0\0"
    yield "grpc", request.SerializeToString()


def image_files():
    for make in images.KINDS.values():
        yield "image", make(images.pattern(19, 17))


def other_requests():
    file = images.encode(images.pattern(4, 3))
    encoded = base64.b64encode(file).decode()
    yield "http", b"POST\n/predict?top_k=2\n\n\n" + file
    for path, body in [
        ("models/images", {"inputs": encoded, "parameters": {"top_k": 1}}),
        ("v1/models/images:predict", {"instances": [{"b64": encoded}]}),
        ("v1/models/both:predict", {"instances": [{"a": [1, 2], "b": [3, 4]}]}),
        ("v1/models/echo_int8:predict", {"instances": [[[1], [2]], [[3], [4]]]}),
        ("v2/models/chain/infer", json_request({"x": floats(2, 2)})),
    ]:
        yield "http", f"POST\n/{path}\n\n\n{json.dumps(body)}".encode()


def damage():
    for kind in (0x00, 0x42, 0x81, 0xC3):
        for file in range(3):
            yield "cache", bytes([kind + file, 40, 0]) + b"damage"


def requests():
    examples = [("digits", "image", floats(1, 1, 8, 8), {})]
    examples += [
        (f"echo_{t}", "x", harness.extremes(t), {}) for t in harness.NUMPY_TYPES
    ]
    examples += [
        ("m", "x", floats(1, 2), {"sequence_id": 7, "sequence_start": True}),
        ("m", "x", floats(1, 2), {"sequence_id": "a", "sequence_end": True}),
        ("echo_int32", "x", np.int32(3), {"priority": 1, "timeout": 9999}),
    ]
    for model, name, array, parameters in examples:
        yield from (("grpc", r) for r in over_grpc(model, name, array, parameters))
        yield from (("http", r) for r in over_http(model, name, array, parameters))
    for path in (
        "",
        "/health/ready",
        "/models/digits/versions/1/config",
        "/models/stats",
    ):
        yield "http", f"GET\n/v2{path}".encode()
    for path in ("index", "models/digits/load"):
        yield "http", f'POST\n/v2/repository/{path}\n\n\n{{"ready": true}}'.encode()
    for path, body in [
        ("trace/setting", {"trace_level": ["OFF"], "trace_rate": "5"}),
        ("models/digits/trace/setting", {"trace_count": None}),
        ("logging", {"log_info": True, "log_verbose_level": 0}),
    ]:
        yield "http", f"POST\n/v2/{path}\n\n\n{json.dumps(body)}".encode()
    parent = f"00-{'ab' * 16}-{'cd' * 8}-01"
    yield "http", f"POST\n/v1/embeddings\n\n{parent}\n{{}}".encode()


def over_grpc(model, name, array, parameters):
    request = raw_request(model, name, array)
    for key, value in parameters.items():
        field = {bool: "bool", int: "int64", str: "string"}[type(value)]
        setattr(request.parameters[key], f"{field}_param", value)
    yield request.SerializeToString()
    request.outputs.add(name="y").parameters["classification"].int64_param = 2
    yield request.SerializeToString()
    del request.raw_input_contents[:]
    field = {"f": "fp32", "i": "int64", "u": "uint64", "b": "bool"}[array.dtype.kind]
    field = field.replace("64", "") if array.itemsize < 8 else field
    getattr(request.inputs[0].contents, f"{field}_contents").extend(
        array.ravel().tolist()
    )
    yield request.SerializeToString()


def over_http(model, name, array, parameters):
    def message(body, encoding="", length=""):
        return f"POST\n/v2/models/{model}/infer\n{encoding}\n{length}\n".encode() + body

    request = json_request({name: array}, parameters=parameters, id="7")
    yield message(json.dumps(request).encode())
    yield message(gzip.compress(json.dumps(request).encode(), mtime=0), "gzip")
    yield message(array.tobytes(), length=0)
    del request["inputs"][0]["data"]
    request["inputs"][0]["parameters"] = {"binary_data_size": array.nbytes}
    asked = {"classification": 2, "binary_data": True}
    head = json.dumps(request | {"outputs": [{"name": "y", "parameters": asked}]})
    yield message(head.encode() + array.tobytes(), length=len(head))


def generation():
    for template in test_chat_templates.TEMPLATES.values():
        yield "template", template.encode()
    options = {"max_tokens": 3, "stop": ["a"], "top_p": 0.5, "logit_bias": {"7": 1}}
    chat = {"messages": [{"role": "user", "content": "a"}], "logprobs": True}
    for path, body in [
        ("/v1/chat/completions", chat),
        ("/v1/completions", {"prompt": [[1, 2], [3]], "n": 2, "stream": True}),
        ("/v2/models/talker/generate_stream", {"text_input": "a"}),
    ]:
        yield "http", f"POST\n{path}\n\n\n{json.dumps(body | options)}".encode()


def main(folder):
    for target, content in [
        *files(),
        *folders(),
        *tokenizers(),
        *word_lists(),
        *damage(),
        *requests(),
        *text_requests(),
        *image_files(),
        *generation(),
        *other_requests(),
    ]:
        if len(content) <= (MAX_FOLDER_BYTES if target == "folder" else MAX_BYTES):
            name = hashlib.sha1(content).hexdigest()
            harness.lay_out(folder / "seeds" / target, {name: content})
    models = test_sequences.joiner(folder / "models", idle=10**6)
    shutil.copy(harness.DEMO / "digits.onnx", models)
    language_models.save(models / "talker", max_position_embeddings=32)
    images.small_classifier(models / "images")
    ensembles.configs(
        ensembles.arithmetic(models), chain=ensembles.chain("next", "next")
    )
    text_models.small_model(models / "embedder")
    text_models.small_model(models / "reranker", "bert-reranker")
    for dtype in harness.NUMPY_TYPES:
        harness.save_echo(models / f"echo_{dtype}.onnx", dtype)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
