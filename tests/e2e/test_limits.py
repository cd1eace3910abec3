"""The limits of text, tables, images, ensembles and generation, at their very edge.

What is at a limit is served, and one more is refused with the limit in the message.
Those that take seconds to reach are tried only from above, here or in each job's tests.
"""

import json
import struct

import ensembles
import grpc
import harness
import images
import language_models
import numpy as np
import pytest
import text_models
from harness import lay_out
from language_models import END
from onnx.helper import make_node
from PIL import Image
from soak.link import infer_request
from soak.repository import graph

MIB = 1 << 20
STRINGS = {
    "same": "(string[N] x) => (int64[1] y) { y = Shape(x) }",
    "lower": """(string[N] x) => (string[N] y) {
      y = StringNormalizer<case_change_action = "LOWER">(x) }""",
    "split": "(string[N] x) => (int64[N] y) { parts, y = StringSplit(x) }",
}
# It renders only the last message, so any number of them fit the context.
FORGETFUL = "{{ messages[-1].content[:9] }}"


def save_models(folder):
    text_models.small_model(folder / "embedder")
    text_models.small_model(folder / "reranker", "bert-reranker")
    images.small_classifier(folder / "resnet")
    language_models.save(folder / "llama", FORGETFUL)
    language_models.save(folder / "long", max_position_embeddings=MIB)
    lay_out(folder, images.preprocessor("small", {"size": 8}))
    lay_out(folder, images.preprocessor("wide", {"size": {"shortest_edge": 3}}))
    return lay_out(folder, {f"{k}.onnx": graph(text) for k, text in STRINGS.items()})


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = save_models(tmp_path_factory.mktemp("limits"))
    flags = [
        "--memory-limit=1GiB",
        "--max-message-size=256MiB",
        "--queue-size=512MiB",
    ]
    with harness.serve(folder, *flags) as running:
        yield running


def refusal_of(server, request):
    """The message, or None if it is served. It is gRPC's, or a path and a body."""
    if isinstance(request, tuple):
        status, reply = server.http(*request)
        assert status in (200, 400), reply
        return None if status == 200 else str(reply)
    call = server.stub.ModelInfer.future(request, timeout=harness.PATIENCE_SECONDS)
    assert call.code() in (grpc.StatusCode.OK, grpc.StatusCode.INVALID_ARGUMENT)
    return call.exception() and call.details()


def strings(model, name, items):
    return infer_request(model, {name: np.array(items, object)})


def pieces(total, size=MIB):
    """Different texts, of so many bytes in all."""
    starts = range(0, total, size)
    return [f"{at} ".ljust(size, "a")[: total - at] for at in starts]


def embed(inputs, **more):
    return "/embed", {"inputs": inputs, **more}


def complete(**body):
    return "/v1/completions", {"model": "llama", "prompt": "a", "max_tokens": 1, **body}


def chat(*contents, model="llama"):
    messages = [{"role": "user", "content": content} for content in contents]
    return "/v1/chat/completions", {
        "model": model,
        "messages": messages,
        "max_tokens": 1,
    }


def nest(levels):
    return json.loads("[" * levels + "]" * levels)


def decode(file, model="small"):
    return strings(model, "image", [file])


def blank(width, height, kind="PNG", **options):
    return images.encode(Image.new("L", (width, height)), kind, **options)


def jpeg_of_scans(count):
    """Each of its 64 coefficients may have a first scan, and then a refinement."""

    def segment(marker, content):
        return bytes([255, marker]) + (len(content) + 2).to_bytes(2) + content

    def scan(index, high, low):
        return segment(0xDA, bytes([1, 1, 0, index, index, high << 4 | low])) + b"\x7f"

    one_code = bytes([1] + [0] * 16)
    scans = [scan(i, 0, 1) for i in range(64)] + [scan(i, 1, 0) for i in range(64)]
    return b"".join(
        [
            b"\xff\xd8" + segment(0xDB, bytes([0] + [1] * 64)),
            segment(0xC2, struct.pack(">BHHB3B", 8, 8, 8, 1, 1, 0x11, 0)),
            segment(0xC4, b"\0" + one_code + b"\x10" + one_code),
            *scans[:count],
            b"\xff\xd9",
        ]
    )


def webp_of_chunks(count):
    frame = blank(8, 8, "WEBP", lossless=True)[12:]
    extended = b"VP8X" + struct.pack("<II", 10, 0) + (7).to_bytes(3, "little") * 2
    content = b"WEBP" + extended + frame + b"note\0\0\0\0" * (count - 2)
    return b"RIFF" + struct.pack("<I", len(content)) + content


# Each has its limit, and makes a request of a given size.
REQUESTS = {
    "texts": (2048, lambda n: embed(["a"] * n)),
    "texts as a tensor": (2048, lambda n: strings("embedder", "text", ["a"] * n)),
    "pairs": (2048, lambda n: ("/rerank", {"query": "a", "texts": ["b"] * n})),
    "a text's bytes": (MIB, lambda n: embed("a" * n)),
    "all texts' bytes": (16 * MIB, lambda n: embed(pieces(n))),
    "bytes to tokenise": (
        MIB,
        lambda n: ("/models/embedder/tokenize", {"inputs": pieces(n, MIB // 2)}),
    ),
    "a body's bytes": (32 * MIB, lambda n: ("/embed", '{"inputs": "a"}'.ljust(n))),
    "a body's values": (400_000, lambda n: embed("a", more=[0] * (n - 2))),
    "a body's nesting": (64, lambda n: embed("a", more=nest(n - 1))),
    "strings' bytes": (16 * MIB, lambda n: strings("same", "x", pieces(n))),
    "a changed string's bytes": (MIB, lambda n: strings("lower", "x", ["a" * n])),
    "a split string's bytes": (MIB, lambda n: strings("split", "x", ["a" * n])),
    "images": (1024, lambda n: strings("small", "image", [blank(1, 1)] * n)),
    "an image's width": (65_535, lambda n: decode(blank(n, 1))),
    "an image's height": (65_535, lambda n: decode(blank(1, n))),
    "an untyped file's bytes": (
        32 * MIB,
        lambda n: ("/models/resnet/predict", blank(8, 8).ljust(n, b"\0")),
    ),
    "a JPEG's scans": (100, lambda n: decode(jpeg_of_scans(n))),
    "a WebP's chunks": (10_000, lambda n: decode(webp_of_chunks(n))),
    "a prompt and a reply": (512, lambda n: complete(prompt=[1] * (n - 1))),
    "messages": (4096, lambda n: chat(*["a"] * n)),
    "messages' bytes": (MIB, lambda n: chat(*pieces(n, MIB // 2))),
    "choices": (128, lambda n: complete(n=n)),
    "prompts": (128, lambda n: complete(prompt=["a"] * n)),
    "logprobs": (
        4_000_000,
        lambda n: complete(
            model="long", max_tokens=-(-n // 20), logprobs=19, logit_bias={END: 100}
        ),
    ),
    "stop strings": (64, lambda n: complete(stop=[f"s{i}" for i in range(n)])),
    "a stop string's bytes": (1024, lambda n: complete(stop="s" * n)),
}


@pytest.mark.parametrize("name", REQUESTS)
def test_a_request_at_its_limit_and_past_it(server, name):
    limit, make = REQUESTS[name]
    assert str(limit) in (refusal_of(server, make(limit + 1)) or "it was served")
    assert refusal_of(server, make(limit)) is None


def test_a_side_is_bounded_once_it_is_resized(server):
    assert "65538 x 3" in refusal_of(server, decode(blank(21_846, 1), "wide"))
    assert refusal_of(server, decode(blank(21_845, 1), "wide")) is None


def test_a_chat_template_has_a_size_and_a_budget(tmp_path):
    loop = "{%% for i in range(%d) %%}{%% set x = i %%}{%% endfor %%}a"
    templates = {
        "full": "{#" + " " * ((256 << 10) - 5) + "#}a",
        "overfull": "{#" + " " * ((256 << 10) - 4) + "#}a",
        "busy": loop % 10_000,
        "overworked": loop % 90_000,
    }
    for name, template in templates.items():
        language_models.save(tmp_path / name, template)
    with harness.serve(tmp_path) as server:
        said = {name: refusal_of(server, chat("a", model=name)) for name in templates}
    assert (said["full"], said["busy"]) == (None, None)
    assert "262144" in said["overfull"]
    assert "work" in said["overworked"]


def save_forest(folder, trees=1, targets=1, feature=0):
    """Each tree is one split, and adds to the first target and to the last."""
    ids = np.repeat(np.arange(trees), 3).tolist()
    node = make_node(
        "TreeEnsembleRegressor",
        ["x"],
        ["y"],
        domain="ai.onnx.ml",
        n_targets=targets,
        nodes_treeids=ids,
        nodes_nodeids=[0, 1, 2] * trees,
        nodes_modes=["BRANCH_LEQ", "LEAF", "LEAF"] * trees,
        nodes_featureids=[feature, 0, 0] * trees,
        nodes_values=[0.0] * 3 * trees,
        nodes_truenodeids=[1, 0, 0] * trees,
        nodes_falsenodeids=[2, 0, 0] * trees,
        target_treeids=np.repeat(np.arange(trees), 2).tolist(),
        target_nodeids=[1, 2] * trees,
        target_ids=[0, targets - 1] * trees,
        target_weights=[1.0, 1.0] * trees,
    )
    rows = ("float32", None)
    harness.save_model(folder / "m.onnx", [node], {"x": rows}, {"y": rows})


def save_steps(folder, count):
    ensembles.save_operation(folder / "next", "Add", 1)
    ensembles.configs(folder, m=ensembles.chain(*["next"] * count))


def save_vocabulary(folder, token="rare", number=200):
    tokenizer = json.loads(text_models.small_tokenizer().to_str())
    tokenizer["model"]["vocab"][token] = number
    config = 'backend: "tokenizer"'
    lay_out(
        folder, {"m/config.pbtxt": config, "m/1/tokenizer.json": json.dumps(tokenizer)}
    )


def save_settings(folder, text):
    save_vocabulary(folder)
    lay_out(folder, {"m/1/tokenizer_config.json": text})


# Each has its limit, and saves a model `m` of a given size.
MODELS = {
    "targets": (1 << 16, lambda folder, n: save_forest(folder, targets=n)),
    "features": (1 << 24, lambda folder, n: save_forest(folder, feature=n - 1)),
    "steps": (1000, save_steps),
    "a token's id": (1 << 22, lambda folder, n: save_vocabulary(folder, number=n)),
    "a token's bytes": (2048, lambda folder, n: save_vocabulary(folder, token="a" * n)),
    "a file's nesting": (
        64,
        lambda folder, n: save_settings(folder, json.dumps({"more": nest(n - 1)})),
    ),
}


@pytest.mark.parametrize("name", MODELS)
def test_a_model_at_its_limit_and_past_it(tmp_path, name):
    limit, save = MODELS[name]
    flags = ["--model-control-mode=explicit", "--memory-limit=512MiB"]
    with harness.serve(tmp_path, *flags) as server:
        save(tmp_path, limit + 1)
        assert str(limit) in harness.refusal(server.client.load_model, "m")[1]
        save(tmp_path, limit)
        server.client.load_model("m")
        assert server.client.is_model_ready("m")


def test_sparse_leaves_are_bounded_once_they_are_laid_out(tmp_path):
    """Each tree has two values in the file, and 2^17 in memory."""
    save_forest(tmp_path, trees=129, targets=1 << 16)
    limit = (1 << 24) + 16 * 3 * 129
    assert f"limit is {limit}" in harness.error_of("explain", tmp_path / "m.onnx")


def test_the_strings_in_a_tensor_are_counted(server):
    request = strings("same", "x", [""])

    def refusal(count):
        request.inputs[0].shape[0] = count
        request.raw_input_contents[0] = bytes(4 * count)
        return refusal_of(server, request)

    assert "4194304 strings" in refusal((1 << 22) + 1)
    assert refusal(1 << 22) is None


def test_prompts_are_bounded_in_all(server):
    request = complete(model="long", prompt=pieces(MIB + 1, MIB // 4))
    assert "prompts are over the limit of 1048576" in refusal_of(server, request)


def test_an_image_file_is_bounded(server):
    file = blank(8, 8).ljust(128 * MIB + 1, b"\0")
    assert "limit is 134217728" in refusal_of(server, decode(file))


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: "{}".ljust(128 * MIB + 1), "134217728 bytes"),
        (lambda: "[" + "0," * 8_000_000 + "0]", "8000000 values"),
    ],
    ids=["bytes", "values"],
)
def test_a_folders_json_is_bounded(tmp_path, make, words):
    save_settings(tmp_path, make())
    assert words in harness.error_of("serve", tmp_path, *harness.FREE_PORTS)
    (tmp_path / "m/1/tokenizer_config.json").unlink()  # pytest keeps the folder.


def test_logprobs_and_strings_are_charged_before_they_take_memory(tmp_path):
    flags = ["--memory-limit=64MiB", "--max-message-size=64MiB", "--queue-size=128MiB"]
    with harness.serve(save_models(tmp_path), *flags) as server:
        status, reply = server.http(
            *complete(model="long", n=125, max_tokens=1600, logprobs=19)
        )
        assert status == 429
        assert "logprobs" in str(reply)
        assert "--memory-limit" in str(reply)
        assert (
            server.http(*complete(model="long", max_tokens=20, logprobs=19))[0] == 200
        )
        before = server.resident_bytes("VmHWM")
        request = strings("same", "x", [i.to_bytes(3, "big") for i in range(1 << 21)])
        call = server.stub.ModelInfer.future(request)
        assert call.code() == grpc.StatusCode.RESOURCE_EXHAUSTED
        # The request is held twice besides. All their ids would take 250 MiB.
        assert (
            harness.is_sanitized()
            or server.resident_bytes("VmHWM") - before < 120 * MIB
        )
