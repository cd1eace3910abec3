"""`inlay explain` and `inlay bench`."""

import itertools
import json

import numpy as np
import pytest
from harness import error_of, floats, inlay, save_model
from onnx.helper import make_node


@pytest.fixture
def mixed(tmp_path):
    """A product that can read through a slice, and a transpose that must copy."""
    return save_model(
        tmp_path / "mixed.onnx",
        [
            make_node("Slice", ["x", "zero", "half", "one"], ["left"], name="slice"),
            make_node("MatMul", ["left", "weights"], ["y"], name="project"),
            make_node("Transpose", ["x"], ["flipped"], name="flip"),
        ],
        {"x": ("float32", ["rows", 64])},
        {"y": ("float32", ["rows", 16]), "flipped": ("float32", [64, "rows"])},
        {
            "weights": floats(32, 16),
            "zero": np.array([0]),
            "half": np.array([32]),
            "one": np.array([1]),
        },
    )


def report(*arguments):
    return json.loads(inlay(*arguments, "--json").stdout)


def shapes(result):
    return {each["name"]: each["shape"] for each in result["inputs"]}


def test_explain_as_json(mixed):
    plan = report("explain", mixed, "--shape", "x=8x64")
    (segment,) = plan["segments"]
    commands = {command["kind"]: command for command in segment["commands"]}
    assert set(commands) == {"MatMul", "Raster"}
    assert commands["MatMul"]["flops"] == plan["flops"] == 2 * 8 * 32 * 16
    assert commands["Raster"]["bytes_copied"] == plan["bytes_copied"] == 8 * 64 * 4
    assert commands["Raster"]["reason"]
    assert any("slice" in view for view in segment["views"])


def test_explain_for_a_person(mixed):
    arguments = ["explain", mixed, "--shape", "x=8x64"]
    text = inlay(*arguments).stdout
    (segment,) = report(*arguments)["segments"]
    for command in segment["commands"]:
        assert command["detail"] in text
        assert command["reason"] in text
    for words in [*segment["views"], "2.0 KiB", "Arena"]:
        assert words in text


def test_explain_follows_the_values_of_an_input(models, tmp_path):
    np.save(tmp_path / "shape", np.array([3, 5]))
    flags = ["--input", f"shape={tmp_path}/shape.npy"]
    plan = report("explain", models / "fill.onnx", *flags)
    assert plan["segments"][-1]["keyed_by"] == ["shape"]
    assert plan["bytes_copied"] == 3 * 5 * 4


def test_an_open_axis_follows_the_input_that_shares_its_name(models):
    result = inlay("explain", models / "dense.onnx", "--shape", "b=7x4", "--json")
    assert shapes(json.loads(result.stdout)) == {"a": [7, 4], "b": [7, 4]}
    assert result.stderr == ""


def test_any_other_open_axis_is_one_with_a_note(mixed):
    result = inlay("explain", mixed, "--json")
    assert shapes(json.loads(result.stdout)) == {"x": [1, 64]}
    assert "using [1,64]" in result.stderr


def test_an_open_rank_needs_a_shape(models):
    echo = models / "echo_int64.onnx"
    assert "--shape" in error_of("explain", echo)
    assert shapes(report("explain", echo, "--shape", "x=")) == {"x": []}


@pytest.mark.parametrize("subcommand", ["explain", "bench"])
@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--shape", "x=8,64"], "expected a shape such as 1x16; ranges and lists"),
        (["--shape", "x=-1x64"], "negative"),
        (["--shape", "x=8x63"], "[rows,64]"),
        (["--shape", "x=1000000000000x64"], "more than the machine's memory"),
        (["--shape", "z=8x64"], 'unknown input "z"'),
        (["--shape", "x=8x64", "--input", "x=x.npy"], "not both"),
    ],
)
def test_bad_shapes(mixed, subcommand, flags, words):
    assert words in error_of(subcommand, mixed, *flags)


def test_bench_as_json(mixed):
    result = report("bench", mixed, "--shape=x=8x64", "--threads=1", "--seconds=0.05")
    assert shapes(result) == {"x": [8, 64]}
    assert result["threads"] == 1
    assert result["runs"] >= 3
    assert result["cpu"]
    assert result["instruction_set"]
    times = [result[f"{name}_ms"] for name in ("min", "p50", "p90", "p99", "max")]
    assert times[0] > 0
    assert times == sorted(times)
    assert "profile" not in result


def test_profile_accounts_for_every_command(mixed):
    arguments = ["bench", mixed, "--shape=x=256x64", "--seconds=0", "--profile"]
    result = report(*arguments)
    profile = result["profile"]
    commands = {command["kind"]: command for command in profile["commands"]}
    product, copy = commands["MatMul"], commands["Raster"]
    assert product["ms"] + copy["ms"] <= result["mean_ms"]
    assert product["share"] + copy["share"] == pytest.approx(1)
    assert product["gflop_per_second"] == pytest.approx(
        product["flops"] / product["ms"] / 1e6
    )
    assert profile["copy_share"] == copy["share"]
    assert {kind["kind"]: kind["ms"] for kind in profile["kinds"]} == {
        "MatMul": product["ms"],
        "Raster": copy["ms"],
    }

    text = inlay(*arguments).stdout
    for words in ("GFLOP/s", "project", "By kind", "Copies take", "p50"):
        assert words in text


def test_trace_has_one_event_per_command(models, tmp_path):
    digits = models / "digits.onnx"
    inlay("bench", digits, "--seconds=0", "--trace", tmp_path / "trace.json")
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    (segment,) = report("explain", digits)["segments"]
    assert [event["args"] for event in events] == segment["commands"]
    assert {event["ph"] for event in events} == {"X"}
    nanosecond = 1e-3
    for before, after in itertools.pairwise(events):
        assert before["ts"] + before["dur"] <= after["ts"] + nanosecond
