"""Holds each folder to its allowed #includes; static libraries cannot."""

import graphlib
import re
from pathlib import Path, PurePosixPath

import pytest

ROOT = Path(__file__).parents[1]


def engine(names):
    return [f"engine/{name}/" for name in names.split()]


def server(names):
    return [f"server/{name}/" for name in names.split()]


# Any folder may include these, and its own files.
EVERYWHERE = [
    "absl/",
    "linux/",
    "sys/",
    *(f"inlay/{n}.h" for n in ["data_type", "half", "precision", "shape", "tensor"]),
]
# All that the rest of the program sees of the engine.
ENGINE_FACE = [
    "engine/formats/file_stamp.h",
    "engine/formats/hugging_face/folder_options.h",
    "engine/formats/hugging_face/generation_settings.h",
    "engine/formats/hugging_face/text_settings.h",
    "engine/formats/lease.h",
    "engine/formats/read_options.h",
    "engine/json/json.h",
    "engine/plan/report.h",
    "engine/run/job.h",
    "engine/run/profiler.h",
    "engine/run/run_options.h",
    "engine/session.h",
]
PROTOBUF = ["google/protobuf/"]
TRANSPORT = [*server("service tracing net admission base"), "boost/"]
MODEL_FOLDER = "engine/formats/hugging_face/model_folder.h"
IMAGE_FILES = "engine/image/decoder.h"
API = [
    *server("service tracing http grpc net model base"),
    "engine/json/",
    "proto/",
    "nlohmann/",
    *PROTOBUF,
]
TEXT_API = [
    *server("text_api service tracing http model base"),
    "engine/json/",
    "nlohmann/",
    IMAGE_FILES,
]

# What the files in each folder, and in its subfolders that have no row, may include.
# All but the public headers and the examples may also include engine/tensor.
ALLOWED = {
    "include": [],
    "examples": ["inlay/"],
    "engine/tensor": [],
    "engine/geometry": [],
    "engine/graph": engine("trees"),
    "engine/trees": engine("kernels"),
    "engine/image": [*engine("kernels"), "webp/"],
    "engine/json": ["nlohmann/"],
    "engine/text": engine("json"),
    "engine/jinja": engine("json text"),
    "engine/generation": [
        *engine("jinja kernels text"),
        "engine/formats/hugging_face/generation_settings.h",
        "engine/session.h",
    ],
    "engine/kernels": [*engine("geometry"), "hwy/"],
    "engine/system": ["engine/kernels/target.h", "oneapi/"],
    "engine/weights": engine("geometry kernels system"),
    "engine/exec": engine("geometry kernels system"),
    "engine/formats": [
        *engine("graph image json system trees"),
        "flatbuffers/",
        *PROTOBUF,
    ],
    "engine/lower": engine("geometry kernels"),
    "engine/ops": [*engine("geometry graph image kernels lower system trees"), "re2/"],
    "engine/passes": engine("exec geometry kernels lower system weights"),
    "engine/plan": engine("exec geometry graph kernels lower ops passes weights"),
    "engine/rewrite": engine("graph kernels lower ops plan"),
    "engine/run": engine("ops plan system"),
    "engine/store": engine("formats plan"),
    "engine": [
        *engine("formats kernels plan rewrite run store system"),
        "inlay/engine.h",
    ],
    "proto": [],
    "client": ["proto/", "inlay/client.h", "grpcpp/"],
    "server/base": [
        *ENGINE_FACE,
        "server/build_generated.h",
        *["arpa/", "curl/", "netinet/", "nlohmann/", "openssl/", "spdlog/"],
    ],
    "server/model": [*server("base"), *ENGINE_FACE, "engine/text/tokenizer.h"],
    "server/backends": [
        *server("model base"),
        *ENGINE_FACE,
        MODEL_FOLDER,
        "engine/formats/hugging_face/image_processor.h",
        "engine/generation/",
        "engine/image/preprocessing.h",
        "engine/text/tokenizer.h",
    ],
    "server/hub": [*server("base"), MODEL_FOLDER, "openssl/"],
    "server/config": [*server("model base"), "proto/", *PROTOBUF],
    "server/repository": server("config backends model base"),
    "server/admission": server("model base"),
    "server/tracing": [
        *server("model base"),
        "server/net/headers.h",
        "proto/otlp.pb.h",
        "curl/",
    ],
    "server/metrics": [
        *server("admission tracing repository model base"),
        "prometheus/",
    ],
    "server/service": [
        *server("admission metrics tracing repository model base"),
        "engine/run/profiler.h",
    ],
    "server/net": [*server("admission base"), "boost/", "netinet/", "openssl/"],
    "server/http": [*TRANSPORT, "server/model/servable.h"],
    "server/grpc": [*TRANSPORT, "nghttp2/", "proto/", *PROTOBUF],
    "server/kserve": [*API, "server/text_api/generate_call.h"],
    "server/text_api": TEXT_API,
    "server/cohere": TEXT_API,
    "server/openai": TEXT_API,
    "server/tei": TEXT_API,
    "server": server("cohere kserve openai tei hub http grpc net service metrics base"),
    "cli": [
        *ENGINE_FACE,
        *[
            IMAGE_FILES,
            "server/server.h",
            "server/base/",
            "server/hub/hub.h",
            "server/model/generation.h",
            "server/repository/model_files.h",
            "server/tracing/environment.h",
            "server/tracing/sampler.h",
            "client/connection.h",
            "inlay/client.h",
            "proto/wire.h",
        ],
        *["CLI/", "nlohmann/"],
    ],
}


def layer_of(path):
    """None for a new folder of the engine or the server, which needs a row."""
    folders = PurePosixPath(path).parts[:-1]
    layer = "/".join(folders[: 2 if folders[0] in ("engine", "server") else 1])
    return layer if layer in ALLOWED else None


def may_include(file, header):
    layer = layer_of(file)
    if layer is None or ".." in header:
        return False
    if "/" not in header or layer_of(header) == layer:
        return True
    if header.endswith("-inl.h"):  # It is compiled once for each SIMD target.
        return False
    tensor = [] if layer in ("include", "examples") else engine("tensor")
    return header.startswith((*ALLOWED[layer], *tensor, *EVERYWHERE))


def includes():
    for folder in sorted({layer.split("/")[0] for layer in ALLOWED}):
        for path in (ROOT / folder).rglob("*"):
            if path.suffix in (".h", ".cc"):
                pattern = r'^\s*#\s*include\s*["<](.+?)[">]'
                for header in re.findall(pattern, path.read_text(), re.MULTILINE):
                    yield str(path.relative_to(ROOT)), header


def test_every_include_is_allowed():
    found = list(includes())
    assert ("server/backends/graph.h", "engine/session.h") in found
    assert [pair for pair in found if not may_include(*pair)] == []


@pytest.mark.parametrize("unit", [layer_of, str], ids=["folders", "files"])
def test_the_includes_have_no_circle(unit):
    order = graphlib.TopologicalSorter()
    for file, header in includes():
        if (ROOT / header).is_file() and unit(file) != unit(header):
            order.add(unit(file), unit(header))
    assert len(list(order.static_order())) > 25


def test_few_files_lie_directly_in_the_server():
    assert sum(path.is_file() for path in (ROOT / "server").iterdir()) <= 5


@pytest.mark.parametrize(
    ("file", "header"),
    [
        ("engine/geometry/view.cc", "engine/kernels/copy.h"),
        ("engine/geometry/view.cc", "engine/tensor/../kernels/copy.h"),
        ("engine/formats/onnx/reader.cc", "engine/kernels/copy.h"),
        ("engine/lower/step.h", "engine/exec/command.h"),
        ("engine/lower/step.h", "engine/kernels/vector-inl.h"),
        ("engine/plan/planner.cc", "engine/session.h"),
        ("engine/exec/frame.h", "oneapi/tbb/task_arena.h"),
        ("engine/exec/command.cc", "hwy/highway.h"),
        ("engine/session.cc", "proto/wire.h"),
        ("engine/session.cc", "prometheus/counter.h"),
        ("engine/unlisted/file.cc", "engine/tensor/status.h"),
        ("include/inlay/engine.h", "engine/session.h"),
        ("client/client.cc", "engine/session.h"),
        ("server/service/service.cc", "engine/session.h"),
        ("server/service/service.cc", "grpcpp/server.h"),
        ("server/service/service.cc", "server/kserve/codec.h"),
        ("server/http/router.cc", "server/grpc/call.h"),
    ],
)
def test_the_table_refuses(file, header):
    assert not may_include(file, header)
