import platform
import shutil

import ml_dtypes
import numpy as np
import pytest
from onnx.helper import make_node

pytest.register_assert_rewrite("harness", "nets", "text_models")

import harness  # noqa: E402
import nets  # noqa: E402


@pytest.fixture(autouse=True)
def _same_random_values():
    nets.reseed()


@pytest.fixture(params=["best", "AVX2", "SSE4", "portable"])
def instruction_set(request):
    """The flags that choose each one."""
    if request.param in ("AVX2", "SSE4") and platform.machine() != "x86_64":
        pytest.skip("it is x86's")
    return [] if request.param == "best" else [f"--instruction-set={request.param}"]


@pytest.fixture(scope="session")
def models(tmp_path_factory):
    """A folder of small models."""
    folder = tmp_path_factory.mktemp("models")
    shutil.copy(harness.DEMO / "digits.onnx", folder)
    for dtype in harness.NUMPY_TYPES:
        harness.save_echo(folder / f"echo_{dtype}.onnx", dtype)
    harness.save_echo(folder / "echo_bfloat16.onnx", ml_dtypes.bfloat16)
    harness.save_model(
        folder / "dense.onnx",
        [
            make_node("Add", ["a", "b"], ["sum"], name="add"),
            make_node("MatMul", ["sum", "weights"], ["product"], name="project"),
        ],
        {"a": ("float32", ["batch", 4]), "b": ("float32", ["batch", 4])},
        {"sum": ("float32", ["batch", 4]), "product": ("float32", ["batch", 3])},
        {"weights": harness.floats(4, 3)},
    )
    harness.save_model(
        folder / "fill.onnx",
        [make_node("Expand", ["one", "shape"], ["ones"])],
        {"shape": ("int64", [2])},
        {"ones": ("float32", ["rows", "columns"])},
        {"one": np.ones(1, np.float32)},
    )
    return folder


@pytest.fixture(scope="session")
def server(models):
    """One server for all of `models`. The tests that share it must not stop it."""
    with harness.serve(models) as running:
        yield running
