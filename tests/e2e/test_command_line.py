"""`inlay status`, `infer` and `run`."""

import socket

import numpy as np
import pytest
from harness import (
    DEMO,
    assert_close,
    error_of,
    floats,
    inlay,
    reference,
    save_model,
)
from onnx.helper import make_node

SEVEN = f"image={DEMO}/seven.npy"


@pytest.fixture(params=["run", "infer"])
def command(request, server, models):
    """The arguments that run a model, with and without a server."""
    if request.param == "run":
        return lambda model: ["run", models / f"{model}.onnx"]
    return lambda model: ["infer", model, "--server", server.address]


def test_no_subcommand_shows_them_all():
    assert "explain" in inlay(expect=2).stderr
    assert "sevre" in inlay("sevre", expect=2).stderr


def test_status(server):
    output = inlay("status", "digits", "--server", server.address).stdout
    lines = [line.split() for line in output.splitlines()]
    assert lines[0][-2:] == [f"{server.address}:", "ready"]
    assert lines[1:] == [
        ["digits,", "version", "1:", "ready"],
        ["input", "image", "float32", "[?,1,8,8]"],
        ["output", "probabilities", "float32", "[?,10]"],
    ]


@pytest.mark.parametrize("subcommand", ["status", "infer"])
def test_unknown_model(server, subcommand):
    assert '"digits"' in error_of(subcommand, "digit", "--server", server.address)


def test_no_server():
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{deaf.getsockname()[1]}"
        assert f"no answer from {address}" in error_of("status", "--server", address)


def test_a_url_is_not_an_address(server):
    assert "no scheme" in error_of("status", "--server", f"http://{server.address}")


def test_the_demo_sees_a_seven(command):
    result = inlay(*command("digits"), "--input", SEVEN)
    assert "probabilities: float32 [1,10]" in result.stdout
    assert result.stdout.endswith(" at [0,7]\n")
    assert result.stderr == ""


def test_outputs_are_saved(command, models, tmp_path):
    inputs = {"a": floats(3, 4), "b": floats(3, 4, seed=1)}
    for name, array in inputs.items():
        np.save(tmp_path / name, array)
    flags = ["--input", "b=b.npy", "--input", "a=a.npy", "--output-dir", "new/out"]
    inlay(*command("dense"), *flags, cwd=tmp_path)
    expected = reference(models / "dense.onnx")(inputs)
    saved = {name: np.load(tmp_path / f"new/out/{name}.npy") for name in expected}
    assert_close(saved, expected)


@pytest.mark.parametrize(
    ("inputs", "words"),
    [
        ([], 'missing input "image" (float32 ['),
        (["seven.npy"], 'expected --input NAME=FILE.npy, got "seven.npy"'),
        (["picture=seven.npy"], 'input "picture"; the model\'s inputs are "image"'),
        ([SEVEN, SEVEN], '"image" is given twice'),
        (["image=absent.npy"], "absent.npy: cannot open it: No such file"),
        ([f"image={DEMO}"], "Is a directory"),
    ],
)
def test_bad_input_flags(command, inputs, words):
    flags = [f"--input={argument}" for argument in inputs]
    assert words in error_of(*command("digits"), *flags)


def test_wrong_shape(command, tmp_path):
    np.save(tmp_path / "flat", floats(64))
    message = error_of(*command("digits"), "--input", f"image={tmp_path}/flat.npy")
    assert "[batch,1,8,8]" in message
    assert "[64]" in message


def test_unwritable_outputs(command, tmp_path):
    arguments = [*command("digits"), "--input", SEVEN, "--output-dir"]
    (tmp_path / "file").touch()
    assert "cannot create the folder" in error_of(*arguments, tmp_path / "file")
    (tmp_path / "probabilities.npy").mkdir()
    assert "probabilities.npy: Is a directory" in error_of(*arguments, tmp_path)


def test_output_names_stay_in_the_folder_and_apart(tmp_path):
    files = {
        "a/b": "a_b_2.npy",
        "a_b": "a_b.npy",
        "../up": "_._up.npy",
        "/root": "_root.npy",
        "..": "_..npy",
        "layer.0:1": "layer.0:1.npy",
        "n" * 300: "n" * 197 + "....npy",
        "n" * 301: "n" * 197 + "..._2.npy",
    }
    scalar = ("float32", [])
    model = save_model(
        tmp_path / "names.onnx",
        [make_node("Add", ["x", f"k{i}"], [name]) for i, name in enumerate(files)],
        {"x": scalar},
        dict.fromkeys(files, scalar),
        {f"k{i}": np.array(i, np.float32) for i in range(len(files))},
    )
    np.save(tmp_path / "x", np.float32(100))
    inlay("run", model, "--input", "x=x.npy", "--output-dir", "out", cwd=tmp_path)
    assert {path.name for path in tmp_path.iterdir()} == {"names.onnx", "x.npy", "out"}
    saved = {path.name: np.load(path) for path in (tmp_path / "out").iterdir()}
    assert saved == {file: 100 + i for i, file in enumerate(files.values())}


def test_common_slips_name_their_cause(server):
    assert "tritonserver" in inlay("serv", expect=2).stderr
    assert "such as 1500MB" in inlay("serve", "--memory-limit=1.5GB", expect=2).stderr
    assert "its HTTP port" in error_of("status", "--server", server.http_address)
    assert (
        "use TLS"
        in inlay("status", "--tls", "--server", server.address, expect=1).stderr
    )
    load = ["digits", "--server", server.address, "--seconds=0.01"]
    assert "the server has its own" in inlay("bench", *load, "--precision=int8").stderr
