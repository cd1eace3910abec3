"""The node tests of the installed `onnx` package, through the server."""

import grpc
import harness
import numpy as np
import onnxruntime
import pytest
from node_cases import CASES, as_array, infer, load

# The cases that are refused, by how their names start, and the words of the refusal.
EXCEPTIONS = {
    # It decodes llama.cpp's block formats, which need that project's tables.
    "test_dequantizepacked": "unsupported operators: DequantizePacked",
    **{
        f"test_image_decoder_decode_{kind}": "expected a JPEG, PNG or WebP file"
        for kind in ("bmp", "jpeg2k", "pnm", "tiff")
    },
}
# The cases where Inlay gives ONNX Runtime's answer instead of the package's.
BY_RUNTIME = {
    # The package counts a tap that ceil_mode hangs over the padding, though it does
    # not when the window has no dilation.
    "test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True",
}
# The cases whose expected values carry more rounding than their own bounds allow.
LOOSER = {
    # The exact answer is 0, where NumPy's float32 transform leaves 2e-7.
    "test_dft_inverse": {"atol": 1e-6},
    "test_dft_inverse_opset19": {"atol": 1e-6},
    # The reference rounds each step inside Softmax to float16.
    "test_attention_4d_causal_fp16_expanded": {"rtol": 2e-3},
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("conformance")


@pytest.fixture(scope="module")
def stub(folder):
    with harness.serve(folder, "--model-control-mode=explicit") as server:
        yield server.stub


def check(stub, folder, case):
    load(stub, folder, case.model)
    for inputs, outputs in case.data_sets:
        if case.name in BY_RUNTIME:
            session = onnxruntime.InferenceSession(case.model.SerializeToString())
            names = [port.name for port in case.model.graph.input]
            feeds = dict(zip(names, map(as_array, inputs), strict=True))
            outputs = session.run(None, feeds)
        results = infer(stub, case.model.graph, inputs)
        for actual, wanted in zip(results, map(as_array, outputs), strict=True):
            assert (actual.dtype, actual.shape) == (wanted.dtype, wanted.shape)
            if wanted.dtype.kind in "biuO":
                np.testing.assert_array_equal(actual, wanted)
                continue
            # The package's own runner allows bfloat16 the same two steps.
            rtol = max(case.rtol, 2**-6 if wanted.dtype.name == "bfloat16" else 0)
            bounds = {"rtol": rtol, "atol": case.atol} | LOOSER.get(case.name, {})
            np.testing.assert_allclose(actual.astype("d"), wanted.astype("d"), **bounds)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_case(stub, folder, case):
    words = next(
        (w for start, w in EXCEPTIONS.items() if case.name.startswith(start)), None
    )
    if words is None:
        check(stub, folder, case)
    else:
        with pytest.raises(grpc.RpcError, match=words):
            check(stub, folder, case)


def test_99_in_100_pass():
    refused = [case for case in CASES if case.name.startswith(tuple(EXCEPTIONS))]
    assert len(CASES) > 1900
    assert len(refused) + len(BY_RUNTIME) + len(LOOSER) <= len(CASES) / 100
