""".npy files as NumPy saves them, through `inlay run` on models that echo."""

import io

import numpy as np
import pytest
from harness import NUMPY_TYPES, error_of, extremes, floats, inlay


def saved(array, version=None):
    file = io.BytesIO()
    np.lib.format.write_array(file, np.asarray(array), version)
    return file.getvalue()


def with_header(header, data=b""):
    return b"\x93NUMPY\1\0" + len(header).to_bytes(2, "little") + header + data


def with_shape(shape):
    return with_header(b"{'descr': '<f4', 'fortran_order': False, 'shape': %b}" % shape)


def zipped():
    file = io.BytesIO()
    np.savez(file, x=floats(2))
    return file.getvalue()


@pytest.fixture
def arguments(models, tmp_path):
    def make(contents, dtype):
        (tmp_path / "x.npy").write_bytes(contents)
        flags = ["--input", f"x={tmp_path}/x.npy", "--output-dir", tmp_path]
        return ["run", models / f"echo_{dtype}.onnx", *flags]

    return make


@pytest.fixture
def echo(arguments, tmp_path):
    """Checks that the model receives `expected`, and returns the notes."""

    def check(contents, expected, dtype=None):
        notes = inlay(*arguments(contents, dtype or expected.dtype)).stderr
        result = np.load(tmp_path / "y.npy")
        np.testing.assert_array_equal(result, expected, strict=True)
        return notes

    return check


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("dtype", NUMPY_TYPES)
def test_every_type_in_both_byte_orders(echo, dtype, order):
    x = extremes(dtype)
    assert echo(saved(x.astype(x.dtype.newbyteorder(order))), x) == ""


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
def test_versions(echo, version):
    echo(saved(floats(2, 3), version), floats(2, 3))


@pytest.mark.parametrize("shape", [(), (0,), (5,), (2, 0, 3), (2, 3), (2, 3, 1, 4)])
@pytest.mark.parametrize("order", "CF")
def test_shapes_in_both_memory_orders(echo, shape, order):
    echo(saved(floats(*shape).copy(order)), floats(*shape))


def test_a_header_from_python_2_or_another_writer(echo):
    header = b'{"shape":(2L,1L),"fortran_order":False,"descr":"u1"}\n'
    echo(with_header(header, b"\1\2"), np.array([[1], [2]], np.uint8))


@pytest.mark.parametrize(
    ("values", "source", "target"),
    [
        ([0.1, 1e-60, -np.inf, np.nan], "float64", "float32"),
        ([0.1, 65504], "float32", "float16"),
        ([-(2**31), 2**31 - 1], "int32", "int64"),
        ([-(2**31), 2**31 - 1], "int64", "int32"),
        ([0, 2**63 - 1], "uint64", "int64"),
        ([3.0, -(2.0**63)], "float64", "int64"),
        ([0, 255], "uint8", "float32"),
        ([0, 1], "int64", "bool"),
        ([False, True], "bool", "int64"),
    ],
)
def test_values_that_fit_are_converted_with_a_note(echo, values, source, target):
    x = np.array(values, source)
    notes = echo(saved(x), x.astype(target))
    assert notes == f'note: converted input "x" from {source} to {target}\n'


def test_bfloat16_is_saved_as_float32(echo):
    x = np.array([1.5, -256], np.float32)
    assert "saved as float32" in echo(saved(x), x, "bfloat16")


@pytest.mark.parametrize(
    ("value", "source", "target"),
    [
        (1e39, "float64", "float32"),
        (70000, "float32", "float16"),
        (0.5, "float64", "int64"),
        (np.nan, "float32", "int32"),
        (2.0**63, "float64", "int64"),
        (2**31, "int64", "int32"),
        (2**63, "uint64", "int64"),
        (-1, "int8", "uint64"),
        (2**24 + 1, "int32", "float32"),
        (2, "int64", "bool"),
    ],
)
def test_values_that_do_not_fit_are_refused(arguments, value, source, target):
    message = error_of(*arguments(saved(np.array([0, value], source)), target))
    assert f"expected {target}, got {source}" in message
    assert "at index 1 does not fit" in message


BAD_FILES = {
    "empty": (b"", "empty"),
    "text": (b"1.0,2.0,3.0\n", "not a .npy file"),
    "npz": (zipped(), ".npz"),
    "version": (b"\x93NUMPY\4\0", "got 4.0"),
    "cut header": (saved(floats(4))[:40], "bytes of header, got 30"),
    "cut data": (saved(floats(4))[:-1], "16 bytes of float32 [4], got 15"),
    "far too little data": (with_shape(b"(4294967296, 4)"), "[4294967296,4], got 0"),
    "two arrays": (saved(floats(4)) * 2, "must hold one array"),
    "long header": (b"\x93NUMPY\2\0\xff\xff\xff\xff", "over the limit"),
    "no keys": (with_header(b"{}"), "lacks 'descr'"),
    "open string": (with_header(b"{'descr"), "damaged header"),
    "negative size": (with_shape(b"(-1,)"), "expected a size"),
    "overflow": (with_shape(b"(4294967296, 4294967296)"), "over the limit"),
    "strings": (saved(["one"]), 'dtype "<U3"'),
    "complex": (saved([1j]), 'dtype "<c16"'),
    "objects": (saved(np.array([{}])), "pickled"),
    "records": (saved(np.zeros(1, [("a", "f4")])), "structured"),
    "bool byte": (saved([True])[:-1] + b"\2", "0 or 1"),
}


@pytest.mark.parametrize(("contents", "words"), BAD_FILES.values(), ids=BAD_FILES)
def test_bad_files(arguments, contents, words):
    message = error_of(*arguments(contents, "float32"))
    assert words in message.split("x.npy: ")[1]
