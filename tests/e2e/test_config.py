"""Repositories with a config.pbtxt."""

import re
from concurrent.futures import ThreadPoolExecutor

import harness
import numpy as np
import pytest
import tritonclient.grpc as triton
from harness import (
    DEMO,
    FREE_PORTS,
    error_of,
    floats,
    json_request,
    lay_out,
    refusal,
    serve,
    wait_until,
)

DIGITS = DEMO / "digits.onnx"
IMAGE = np.load(DEMO / "seven.npy")
WORDS = ["zéro", *"abcdef", 'sev"en', "eight", "nine"]
CONFIG = """# Reads handwriting.
name: "digits"
platform: "onnxruntime_onnx"
max_batch_size: 8
version_policy: { latest: { num_versions: 2 } }
input [
  {
    name: "image"
    data_type: TYPE_FP32
    format: FORMAT_NONE
    dims: [ 64 ]
    reshape { shape: [ 1, 8, 8 ] }
  }
]
output [
  {
    name: "probabilities"
    data_type: TYPE_FP32
    dims: [ 2, 5 ]
    reshape: { shape: [ 10 ] }
    label_filename: "labels.txt"
  }
]
instance_group [ { count: 2, kind: KIND_GPU, gpus: [ 0 ] } ]
dynamic_batching {
  preferred_batch_size: [ 4, 8 ]
  max_queue_delay_microseconds: 100
}
parameters { key: "intra_op_thread_count" value: { string_value: "1" } }
model_warmup [ {
  name: "blank" batch_size: 2
  inputs { key: "image" value { data_type: TYPE_FP32 dims: [ 64 ] random_data: true } }
} ]
"""
SAVINGS = {
    "plain": lambda text: text,
    "windows": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "old mac": lambda text: text.replace("\n", "\r").rstrip(),
}


def repository(folder, config=CONFIG, save=str, more=None):
    files = {f"digits/{version}/model.onnx": DIGITS for version in (1, 2, 10)}
    files |= {
        "digits/config.pbtxt": save(config),
        "digits/labels.txt": save("\n".join(WORDS) + "\n"),
    }
    return lay_out(folder, files | (more or {}))


@pytest.mark.parametrize("saving", SAVINGS)
def test_a_repository_as_tritons_manual_teaches(tmp_path, saving):
    strays = [
        ".DS_Store",
        "digits/._config.pbtxt",
        "digits/10/._model.onnx",
        "digits/.ipynb_checkpoints/config.pbtxt",
        "digits/Thumbs.db",
    ]
    images = np.concatenate([IMAGE, floats(2, 1, 8, 8)])
    expected = harness.reference(DIGITS)({"image": images})["probabilities"]
    inputs = {"image": images.reshape(3, 64)}
    with serve(
        repository(tmp_path, save=SAVINGS[saving], more=dict.fromkeys(strays, b"\0\5"))
    ) as server:
        assert (
            server.metrics()['inlay_plan_cache_entries{model="digits",version="10"}']
            == 1
        )
        metadata = server.client.get_model_metadata("digits")
        assert (metadata.versions, metadata.inputs[0].shape) == (["2", "10"], [-1, 64])
        config = server.client.get_model_config("digits").config
        assert (config.max_batch_size, config.output[0].dims) == (8, [2, 5])
        assert re.search(
            r"instance_group, parameters \(\w+.*\), preferred_", server.log()
        )
        harness.assert_close(
            server.infer("digits", inputs, model_version="2"),
            {"probabilities": expected.reshape(3, 2, 5)},
        )

        best = [triton.InferRequestedOutput("probabilities", class_count=99)]
        classes = server.infer("digits", inputs, outputs=best)["probabilities"]
        for row, scores in zip(classes, expected, strict=True):
            found = [text.decode().split(":") for text in row]
            assert [(int(i), word) for _, i, word in found] == [
                (i, WORDS[i]) for i in np.argsort(-scores)
            ]
            np.testing.assert_allclose(
                [float(s) for s, _, _ in found], np.sort(scores)[::-1], atol=1e-5
            )
        best = [{"name": "probabilities", "parameters": {"classification": 1}}]
        (output,) = server.http(
            "/v2/models/digits/infer", json_request(inputs, outputs=best)
        )[1]["outputs"]
        assert (output["datatype"], output["shape"], output["data"][0]) == (
            "BYTES",
            [3, 1],
            '1.000000:7:sev"en',
        )

        assert (
            "at most 8, got 9"
            in refusal(server.infer, "digits", {"image": floats(9, 64)})[1]
        )
        assert (
            "shape [-1,64], got [1,1,8,8]"
            in refusal(server.infer, "digits", {"image": IMAGE})[1]
        )


def test_classes_of_an_unbatched_output_put_nan_last_and_ties_in_order(server):
    x = np.float32([[np.nan, 2], [-np.inf, 2]])
    best = [triton.InferRequestedOutput("y", class_count=4)]
    classes = server.infer("echo_float32", {"x": x}, outputs=best)["y"]
    assert classes.tolist() == [b"2.000000:1", b"2.000000:3", b"-inf:2", b"nan:0"]


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("max_batch_size: 8", "max_batch_sise: 8", "line 4, column 15"),
        ("TYPE_FP32\n    format", "TYPE_FLOAT\n    format", 'value of "TYPE_FLOAT"'),
        ('"image"\n', "\u201cimage\u201d\n", "line 8, column 11"),
        ('name: "digits"', 'name: "other"', 'expected the name "digits"'),
        (
            'platform: "onnxruntime_onnx"',
            'backend: "python" batch_input {}',
            'backend "python", batch_input',
        ),
        ("TYPE_FP32\n    format", "TYPE_INT32\n    format", "the model has TYPE_FP32"),
        ("[ 1, 8, 8 ]", "[ 8, 8 ]", "is [-1,8,8], but the model has [-1,1,8,8]"),
        ("[ 1, 8, 8 ]", "[ 1, 8, 9 ]", "cannot be reshaped"),
        ("[ 2, 5 ]", "[ -2, -5 ]", "negative"),
        ('"probabilities"', '"scores"', 'unknown output "scores"'),
        ("labels.txt", "absent.txt", '"absent.txt": No such file'),
        ("labels.txt", "../other/labels.txt", "within the model's folder"),
        ("labels.txt", r"\xff.txt", "not UTF-8"),
        (
            "random_data: true",
            'input_data_file: "short"',
            "512 bytes for float32 [2,64], got 3",
        ),
        ("batch_size: 2", "batch_size: 9", "at most 8"),
        (
            "{ latest: { num_versions: 2 } }",
            "{ specific {} }",
            "names no version",
        ),
        (
            "preferred_batch_size: [ 4, 8 ]",
            "priority_levels: 2",
            "default_priority_level from 1 to 2",
        ),
    ],
)
def test_a_mistake_is_named(tmp_path, old, new, expected):
    assert old in CONFIG
    repository(
        tmp_path, CONFIG.replace(old, new, 1), more={"digits/warmup/short": "abc"}
    )
    result = harness.inlay("serve", tmp_path, *FREE_PORTS, expect=1)
    assert "digits/config.pbtxt: " in result.stderr
    assert expected in result.stderr


def test_utf16_is_refused_by_name(tmp_path):
    lay_out(tmp_path, {"all/config.pbtxt": "max_batch_size: 1".encode("utf-16")})
    assert "UTF-16" in error_of("serve", tmp_path, *FREE_PORTS)


def test_a_config_is_followed_and_a_broken_one_changes_nothing(tmp_path):
    def edit(config):
        lay_out(tmp_path, {"digits/config.pbtxt": config})

    def versions():
        return server.client.get_model_metadata("digits").versions

    repository(
        tmp_path, "version_policy { all {} }", more={"digits/2/other.onnx": DIGITS}
    )
    with serve(
        tmp_path, "--model-control-mode=poll", "--repository-poll-secs=0.02"
    ) as server:
        assert versions() == ["1", "2", "10"]
        edit("version_policy {")
        wait_until(lambda: "line 1" in server.index()["digits", 1][1])
        assert versions() == ["1", "2", "10"]
        edit("version_policy { specific { versions: [1, 10] } }")
        wait_until(lambda: versions() == ["1", "10"])
        edit(
            'default_model_filename: "other.onnx"'
            " version_policy { specific { versions: 2 } }"
        )
        (tmp_path / "digits/2/model.onnx").write_text("not this one")
        wait_until(lambda: versions() == ["2"])


def test_a_load_sees_new_labels_and_a_missing_version(tmp_path):
    config = """output { name: "probabilities" label_filename: "in/labels" }
    version_policy { specific { versions: [1, 5] } }"""
    best = [triton.InferRequestedOutput("probabilities", class_count=1)]
    with serve(repository(tmp_path, config), "--model-control-mode=explicit") as server:
        for label in ["old", "newer"]:
            lay_out(tmp_path, {"digits/in/labels": f"{label}\n" * 10})
            assert (
                "5/model.onnx: No such"
                in refusal(server.client.load_model, "digits")[1]
            )
            classes = server.infer("digits", {"image": IMAGE}, outputs=best)
            assert classes["probabilities"].item().decode().endswith(label)


def test_a_config_hides_outputs_and_needs_equal_batches(models, tmp_path):
    config = 'max_batch_size: 4 output { name: "product" data_type: TYPE_FP32 dims: 3 }'
    with serve(
        lay_out(
            tmp_path,
            {"m/config.pbtxt": config, "m/1/model.onnx": models / "dense.onnx"},
        )
    ) as server:
        inputs = {"a": floats(2, 4), "b": floats(2, 4, seed=1)}
        expected = harness.reference(models / "dense.onnx")(inputs)
        harness.assert_close(
            server.infer("m", inputs), {"product": expected["product"]}
        )
        assert (
            "like the others"
            in refusal(server.infer, "m", inputs | {"b": floats(1, 4)})[1]
        )


@pytest.mark.parametrize(
    ("flags", "full", "late"),
    [([], 429, "DEADLINE_EXCEEDED"), (["--triton-compat"], 503, "UNAVAILABLE")],
)
def test_queue_policy(tmp_path, flags, full, late):
    config = """dynamic_batching {
      priority_levels: 2 default_priority_level: 2
      default_queue_policy { max_queue_size: 1 }
      priority_queue_policy { key: 1 value {
        allow_timeout_override: true default_timeout_microseconds: 1000000000 } }
    }"""
    lay_out(tmp_path, {"m/config.pbtxt": config})
    harness.save_slow(tmp_path / "m/model.onnx")
    small = {"x": floats(1, 1)}

    def wait_for(depth):
        def reached():
            metrics = server.metrics()
            return (
                metrics['inlay_queue_depth{model="m"}'] == depth
                and metrics['inlay_plan_cache_misses_total{model="m",version="1"}'] == 1
            )

        wait_until(reached)

    with serve(tmp_path, "--threads=1", *flags) as server, ThreadPoolExecutor() as pool:
        blocker = server.stub.ModelInfer.future(
            harness.raw_request("m", "x", floats(200_000, 1))
        )
        wait_for(0)
        # Its level does not let it set a timeout.
        usual = pool.submit(server.infer, "m", small, timeout=1)
        wait_for(1)
        status, reply = server.http("/v2/models/m/infer", json_request(small))
        assert (status, "max_queue_size" in reply["error"]) == (full, True)
        # Its level has room. It pauses the blocker, so it waits only a moment.
        code, message = refusal(server.infer, "m", small, priority=1, timeout=1)
        assert (code, "past its timeout" in message) == (late, True)
        blocker.cancel()
        harness.assert_close(usual.result(), {"y": small["x"]})
