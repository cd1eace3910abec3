"""Clients that behave, on every route.

A turn takes a Link and one of VARIANTS, and returns what must be the same each time.
"""

import collections
import contextlib
import functools
import gzip
import json
import os
import queue
import re
import shutil
import struct
from pathlib import Path

import grpc
import harness
import images
import numpy as np
import pytest
from harness import floats
from text_models import QUERY, TEXTS
from tritonclient.grpc import service_pb2 as pb

from soak import repository
from soak.link import infer_request
from soak.repository import WIDTH

VARIANTS = range(3)
MODEL = ("/v2/models/NAME", "/v2/models/NAME/versions/VERSION")
# Each client's turns.
CLIENTS = collections.defaultdict(list)
# A copy of one of their requests would change what the others are told.
STATEFUL = ("sequences", "shared memory", "reloads", "profiles")


def turn_of(client):
    def add(turn):
        CLIENTS[client].append(turn)
        return turn

    return add


def steady(reply):
    """With 0 for the members that may differ between two right answers."""
    return re.sub(rb'("(id|created|cached_tokens)":) ?("[^"]*"|\d+)', rb"\g<1>0", reply)


def outputs(reply):
    return list(pb.ModelInferResponse.FromString(reply).raw_output_contents)


def streamed(reply):
    message = pb.ModelStreamInferResponse.FromString(reply)
    assert not message.error_message, message.error_message
    return message.infer_response


def infer_everywhere(link, model, arrays, **parameters):
    """Over gRPC, on a stream, and as binary tensors over HTTP. All must agree."""
    request = infer_request(model, arrays, **parameters)
    answer = outputs(link.call("ModelInfer", request))
    replies = link.stream("ModelStreamInfer", [request] * 2)
    assert [streamed(reply).raw_output_contents for reply in replies] == [answer] * 2

    inputs = [
        {"name": x.name, "datatype": x.datatype, "shape": list(x.shape)}
        | {"parameters": {"binary_data_size": len(raw)}}
        for x, raw in zip(request.inputs, request.raw_input_contents, strict=True)
    ]
    parameters["binary_data_output"] = True
    head = json.dumps({"inputs": inputs, "parameters": parameters}).encode()
    body = head + b"".join(request.raw_input_contents)
    headers = {"Inference-Header-Content-Length": len(head)}
    reply = link.http("/v2/models/NAME/infer", model, body, headers)
    assert reply.endswith(b"".join(answer))
    return answer


@functools.cache
def attention_case(path, variant):
    inputs = {"x": floats(1 + variant, 3 + 40 * variant, WIDTH)}
    return inputs, harness.reference(path)(inputs)["y"].ravel()


@turn_of("tensors")
def attention(link, variant):
    inputs, y = attention_case(link.target.folder / "attention.onnx", variant)
    (answer,) = infer_everywhere(link, "attention", inputs)
    harness.assert_close({"y": np.frombuffer(answer, "f")}, {"y": y})
    return answer


@turn_of("tensors")
def json_tensors(link, variant):
    image = floats(1 + 9 * variant, 1, 8, 8) * 8
    body = harness.json_request({"image": image})
    zipped = gzip.compress(json.dumps(body).encode(), 1)
    return [
        *(link.http(f"{model}/infer", "digits", body) for model in MODEL),
        link.http(f"{MODEL[0]}/infer", "digits", zipped, {"Content-Encoding": "gzip"}),
        link.http("/v1/models/NAME", "digits:predict", {"instances": image.tolist()}),
    ]


@turn_of("large tensors")
def a_large_request(link, variant):
    request = infer_request("pool", {"x": floats(1, 3, 224, 224).round()})
    coding = [None, grpc.Compression.Gzip, grpc.Compression.Deflate][variant]
    return link.call("ModelInfer", request, compression=coding)


@turn_of("large tensors")
def a_large_reply(link, variant):
    values = (1 << 20) >> variant
    request = infer_request("fill", {"x": np.int64([values])})
    assert outputs(link.call("ModelInfer", request)) == [bytes(4 * values)]


@turn_of("large tensors")
def a_megabyte_of_json(link, variant):
    x = np.full(200_000 >> variant, 0.5, "f")
    return link.http(f"{MODEL[0]}/infer", "tiny", harness.json_request({"x": x}))


@turn_of("one long stream")
def on_the_same_stream(link, variant):
    if not hasattr(link, "replies"):
        link.requests = queue.SimpleQueue()
        requests = iter(link.requests.get, None)
        link.replies = link.stream("ModelStreamInfer", requests, timeout=None)
        link.closing.callback(link.requests.put, None)
    x = np.abs(floats(1000, seed=variant))
    link.requests.put(infer_request("tiny", {"x": x}))
    assert streamed(next(link.replies)).raw_output_contents == [x.tobytes()]


@turn_of("text")
def text_as_tensors(link, variant):
    return infer_everywhere(link, "embedder", {"text": images.files(*TEXTS[variant:])})


@turn_of("text")
def openai_and_cohere(link, variant):
    embed = {"model": "embedder", "input": TEXTS[variant:]}
    rerank = {"model": "reranker", "query": QUERY, "documents": TEXTS[variant:]}
    return [
        link.http("/v1/embeddings", body=embed),
        link.http("/embeddings", body=embed | {"encoding_format": "base64"}),
        *(steady(link.http(f"/v{n}/rerank", body=rerank)) for n in (1, 2)),
    ]


@turn_of("text")
def tei(link, variant):
    texts = TEXTS[variant:]
    similar = {"source_sentence": QUERY, "sentences": texts}
    calls = [
        ("", "embedder", {"inputs": texts}),
        ("/embed", "embedder", {"inputs": texts}),
        ("/similarity", "embedder", {"inputs": similar}),
        ("/tokenize", "embedder", {"inputs": texts[0]}),
        ("/decode", "embedder", {"ids": [0, 20 + variant, 30]}),
        ("/rerank", "reranker", {"query": QUERY, "texts": texts}),
        ("/predict", "classifier", {"inputs": [[text] for text in texts]}),
    ]
    answers = []
    for route, model, body in calls:
        answers.append(link.http(f"/models/NAME{route}", model, body))
        assert link.http(route or "/", body=body | {"model": model}) == answers[-1]
    return answers


@turn_of("tables")
def trees(link, variant):
    rows = floats(30**variant, 5)
    rows[::3, 2] = np.nan
    instances = {"instances": rows[:20].tolist()}
    return [
        infer_everywhere(link, "forest", {"input": rows}),
        link.http("/v1/models/NAME", "forest:predict", instances),
    ]


@turn_of("tables")
def string_columns(link, variant):
    colours = np.array(["Red", "GREEN", "blue"] * 10**variant, object)
    codes = np.int64([1, 2, -1] * 10**variant)
    assert infer_everywhere(link, "colours", {"x": colours}) == [codes.tobytes()]


@functools.cache
def picture(variant):
    kind = ["jpeg", "png", "webp"][variant]
    return images.KINDS[kind](images.pattern(160, 120, variant))


@turn_of("images")
def photographs(link, variant):
    headers = {"Content-Type": "image/" + ["jpeg", "png", "webp"][variant]}
    files = images.files(*map(picture, VARIANTS[variant:]))
    return [
        link.http("/predict", "", picture(variant), headers),
        link.http("/models/NAME/predict", "resnet", picture(variant), headers),
        infer_everywhere(link, "resnet", {"image": files}),
    ]


@turn_of("ensembles")
def pipelines(link, variant):
    return [
        infer_everywhere(link, "text_pipeline", {"x": images.files(*TEXTS[:3])}),
        infer_everywhere(link, "image_pipeline", {"x": images.files(picture(variant))}),
    ]


def prompt_and_options(variant):
    """The longer prompts fill blocks of the KV cache, which later turns may reuse."""
    options = {"max_tokens": 12, "seed": variant, "temperature": variant / 2}
    return "Once upon a time. " * (1 + 5 * variant), options | {"ignore_eos": True}


def events(reply):
    found = re.findall(rb"^data: (\{.*)", reply, re.MULTILINE)
    return [json.loads(event) for event in found]


@turn_of("generation")
def chats_and_completions(link, variant):
    prompt, options = prompt_and_options(variant)
    chat = options | {"messages": [{"role": "user", "content": prompt}]}
    complete = options | {"prompt": prompt}
    said = link.http("/v1/chat/completions", body=chat | {"logprobs": True, "n": 2})
    written = link.http("/v1/completions", body=complete | {"logprobs": 2})

    parts = events(link.http("/chat/completions", body=chat | {"stream": True}))
    spoken = "".join(part["choices"][0]["delta"]["content"] for part in parts)
    parts = events(link.http("/completions", body=complete | {"stream": True}))
    text = "".join(part["choices"][0]["text"] for part in parts)
    assert text == json.loads(written)["choices"][0]["text"]
    return steady(said), steady(written), spoken


@turn_of("generation")
def tritons_generation(link, variant):
    prompt, options = prompt_and_options(variant)
    request = infer_request("llama", {"text_input": images.files(prompt)}, **options)
    text = outputs(link.call("ModelInfer", request))[0][4:].decode()
    parts = map(streamed, link.stream("ModelStreamInfer", [request]))
    assert b"".join(part.raw_output_contents[0][4:] for part in parts).decode() == text
    body = {"text_input": prompt, "parameters": options}
    for model in MODEL:
        whole = json.loads(link.http(f"{model}/generate", "llama", body))
        parts = events(link.http(f"{model}/generate_stream", "llama", body))
        assert whole["text_output"] == "".join(p["text_output"] for p in parts) == text
    return text


@turn_of("descriptions")
def describe_over_http(link, variant):
    name = ["embedder", "forest", "text_pipeline"][variant]
    routes = ["/", "/v2", "/v2/health/live", "/v2/health/ready", "/health"]
    routes += ["/v1/models/NAME", "/models/NAME/health"]
    routes += [model + end for model in MODEL for end in ("", "/ready", "/config")]
    changing = ["/v1/models", "/v2/models", "/v2/models/stats"]
    for route in changing + [f"{model}/stats" for model in MODEL]:
        assert name.encode() in link.http(route, name)
    assert name.encode() in link.http("/v2/repository/index", body={})
    assert b"inlay_requests_total" in link.scrape()
    return [
        *(json.loads(steady(link.http(route, name))) for route in routes),
        link.http("/models/NAME/info", "reranker"),
        link.http("/info", expect=400),  # Several models fit it.
    ]


@turn_of("descriptions")
def settings(link, _):
    routes = ["/v2/logging", "/v2/trace/setting", "/v2/models/NAME/trace/setting"]
    own = {"trace_level": ["TIMESTAMPS"], "trace_rate": "3"}
    link.http(routes[2], "tiny", own)
    # A careless client's copy of a call may change a value, but not which there are.
    return [
        *(sorted(json.loads(link.http(route, "tiny"))) for route in routes),
        sorted(pb.TraceSettingResponse.FromString(link.call("TraceSetting")).settings),
        sorted(pb.LogSettingsResponse.FromString(link.call("LogSettings")).settings),
    ]


@turn_of("profiles")
def profiles(link, variant):
    name = ["llama", "text_pipeline", "attention"][variant]
    seconds = 0.1
    request = pb.ModelMetadataRequest(name=name).SerializeToString()
    assert b"\x12" in link.call(
        "ModelProfile", request + b"\x19" + struct.pack("<d", seconds)
    )
    replies = [link.http(f"{m}/profile", name, {"seconds": seconds}) for m in MODEL]
    return [[each["name"] for each in json.loads(r)["models"]] for r in replies]


@turn_of("descriptions")
def describe_over_grpc(link, variant):
    name = ["llama", "resnet", "attention"][variant]
    named = pb.ModelMetadataRequest(name=name)  # The others have the same fields.
    assert name.encode() in link.call("ModelStatistics", named)
    assert name.encode() in link.call("RepositoryIndex")
    watch = link.stream("Watch", [b""])
    health = next(watch)
    watch.cancel()
    assert health == link.call("Check") == b"\x08\x01"  # SERVING.
    list_services = b"\x3a\0"
    return [
        *(link.call(f"Server{what}") for what in ("Live", "Ready", "Metadata")),
        *(link.call(f"Model{what}", named) for what in ("Ready", "Metadata", "Config")),
        *link.stream("ServerReflectionInfo", [list_services]),
    ]


@turn_of("sequences")
def a_sequence(link, variant):
    seen = [9]
    for i in range(5):
        seen.append(variant + i)
        place = {"sequence_start": i == 0, "sequence_end": i == 4}
        x = {"x": np.float32([seen[-1:]])}
        request = infer_request("m", x, sequence_id=1 + variant, **place)
        assert np.float32(seen).tobytes() in outputs(link.call("ModelInfer", request))


@contextlib.contextmanager
def shared_file(link, content):
    path = Path("/dev/shm", f"inlay-soak-{link.target.pid}")
    path.write_bytes(content)
    try:
        yield {"key": f"/{path.name}", "byte_size": len(content)}
    finally:
        path.unlink()


@turn_of("shared memory")
def through_shared_memory(link, variant):
    x = np.abs(floats(8, seed=variant))
    request = infer_request("tiny", {"x": x})
    request.ClearField("raw_input_contents")
    request.inputs[0].parameters["shared_memory_region"].string_param = "r"
    request.inputs[0].parameters["shared_memory_byte_size"].int64_param = x.nbytes
    base = "/v2/systemsharedmemory"
    with shared_file(link, x.tobytes()) as place:
        for route in "/region/NAME/unregister", "/unregister":
            link.http(f"{base}/region/NAME/register", "r", place)
            assert outputs(link.call("ModelInfer", request)) == [x.tobytes()]
            assert b"inlay-soak" in link.http(f"{base}/region/NAME/status", "r")
            link.http(base + route, "r", b"")
        register = pb.SystemSharedMemoryRegisterRequest(name="r", **place)
        link.call("SystemSharedMemoryRegister", register)
        assert b"inlay-soak" in link.call("SystemSharedMemoryStatus")
        link.call("SystemSharedMemoryUnregister")
    assert link.http(f"{base}/status") == b"[]"


@turn_of("shared memory")
def with_no_gpu(link, _):
    base = "/v2/cudasharedmemory"
    with pytest.raises(grpc.RpcError, match="GPU"):
        link.call("CudaSharedMemoryRegister")
    return [
        link.http(f"{base}/region/NAME/register", "r", {}, expect=501),
        *(link.http(f"{base}{at}/status", "r") for at in ("", "/region/NAME")),
        *(link.http(f"{base}{at}/unregister", "r", b"") for at in ("", "/region/NAME")),
        *(link.call(f"CudaSharedMemory{what}") for what in ("Status", "Unregister")),
    ]


@turn_of("versions")
def while_versions_change(link, variant):
    x = floats(1 + link.calls["ModelInfer"] % 50, WIDTH, seed=variant)
    reply = link.call("ModelInfer", infer_request("scale", {"x": x}))
    version = np.float32(pb.ModelInferResponse.FromString(reply).model_version)
    assert outputs(reply) == [(x * version).tobytes()]
    request = infer_request("scale_twice", {"x": np.ones((1, WIDTH), "f")})
    (y,) = outputs(link.call("ModelInfer", request))
    (square,) = set(np.frombuffer(y, "f").tolist())
    assert (square**0.5).is_integer(), "the ensemble mixed two versions"


@turn_of("reloads")
def a_new_version(link, _):
    (old,) = link.target.folder.glob("scale/*")
    # The squares of its numbers stay exact in float32.
    version = int(old.name) % 4000 + 1
    repository.save_scale(link.target.folder, version)
    shutil.rmtree(old)
    link.call("RepositoryModelLoad", pb.RepositoryModelLoadRequest(model_name="scale"))
    assert json.loads(link.http(MODEL[0], "scale"))["versions"] == [str(version)]


RELOADED = [
    (
        "attention.onnx",
        "embedder/model.safetensors",
        "pixels/1/preprocessor_config.json",
    ),
    ("forest.json", "llama/model.safetensors", "tokens/1/tokenizer.json"),
    ("m/1/model.onnx", "resnet/model.safetensors", "classifier/model.safetensors"),
]


@turn_of("reloads")
def the_same_files_again(link, variant):
    for file in RELOADED[variant]:
        name = re.split("[./]", file)[0]
        pattern = rb'inlay_model_loads_total\{model="%b",result="ok"\} (\d+)'
        loads = re.compile(pattern % name.encode())
        before = int(loads.search(link.scrape())[1])
        os.utime(link.target.folder / file)
        link.http("/v2/repository/models/NAME/load", name, {})
        assert int(loads.search(link.scrape())[1]) > before


@turn_of("reloads")
def load_and_unload(link, variant):
    link.http("/v2/repository/models/NAME/load", "spare", {})
    answer = infer_everywhere(link, "spare", {"x": floats(1, 5 + variant, WIDTH)})
    if variant:
        link.http("/v2/repository/models/NAME/unload", "spare", {})
    else:
        request = pb.RepositoryModelUnloadRequest(model_name="spare")
        link.call("RepositoryModelUnload", request)
    link.http("/v2/models/NAME", "spare", expect=404)
    return answer
