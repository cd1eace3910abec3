"""TFLite files, against LiteRT."""

import re

import harness
import numpy as np
import pytest
from harness import error_of, serve
from lite import Lite, make, options
from nets import Const, f, positive, truth, whole

IMAGE = f(2, 9, 8, 6)
RELU6 = {"fusedActivationFunction": 3}


def i32(*values):
    return Const(values, np.int32)


def one(value):
    return Const(value, np.int32)


def small(*shape, low=-9, high=10):
    return whole(*shape, low=low, high=high, dtype=np.int32)


def case(op, *operands, **settings):
    return pytest.param(op, operands, settings, id=op)


def window(kind, padding, **more):
    return options(kind, padding=padding, strideH=2, strideW=3, **RELU6, **more)


UNARY = "ABS CEIL COS ELU EXP FLOOR HARD_SWISH LOGISTIC LOG_SOFTMAX NEG RELU RELU6"
UNARY += " RELU_0_TO_1 RELU_N1_TO_1 ROUND SIGN SIN SQUARE TANH ZEROS_LIKE"
BINARY = "FLOOR_DIV FLOOR_MOD MAXIMUM MINIMUM PRELU SQUARED_DIFFERENCE"
COMPARISONS = "EQUAL NOT_EQUAL LESS LESS_EQUAL GREATER GREATER_EQUAL"
CASES = [
    *(case(op, IMAGE * 4) for op in UNARY.split()),
    *(case(op, positive(3, 7)) for op in ["LOG", "SQRT", "RSQRT"]),
    *(case(op, IMAGE, f(6)) for op in BINARY.split()),
    *(case(op, small(30), i32(*[3, -3] * 15), types="i") for op in BINARY.split()[:2]),
    *(case(op, small(30), small(30), types="?") for op in COMPARISONS.split()),
    *(case(f"LOGICAL_{op}", truth(9), truth(9), types="?") for op in ["AND", "OR"]),
    *(
        case(op.upper(), IMAGE * 4, f(8, 1), options=options(op, **RELU6))
        for op in ["Add", "Sub", "Mul", "Div"]
    ),
    case("LOGICAL_NOT", truth(9), types="?"),
    case("POW", positive(9), f(9)),
    case("ADD_N", f(4), f(4), f(4)),
    case("CAST", f(9) * 9, types="i"),
    case("DEQUANTIZE", f(9).astype(np.float16)),
    case("LEAKY_RELU", IMAGE, options=options("LeakyRelu", alpha=0.3)),
    *(case("GELU", IMAGE, options=options("Gelu", approximate=a)) for a in (0, 1)),
    case("SELECT", truth(3), f(3, 3), f(3, 3)),
    case("SELECT_V2", truth(3), f(3, 3), f(3, 1)),
    case("SOFTMAX", IMAGE, options=options("Softmax", beta=2.0)),
    case("L2_NORMALIZATION", IMAGE, options=options("L2Norm")),
    *(
        case(op, IMAGE, i32(1, -1), options=options("Reducer", keepDims=op == "SUM"))
        for op in ["MEAN", "SUM", "REDUCE_MAX", "REDUCE_MIN", "REDUCE_PROD"]
    ),
    *(
        case(op, truth(20, 2), one(1), types="?", options=options("Reducer"))
        for op in ["REDUCE_ANY", "REDUCE_ALL"]
    ),
    case("ARG_MAX", IMAGE, one(1), types="i", options=options("ArgMax", outputType=2)),
    case("ARG_MIN", IMAGE, one(-1), types="l", options=options("ArgMin", outputType=4)),
    case("CUMSUM", IMAGE, one(1), options=options("Cumsum", exclusive=1, reverse=1)),
    case("TOPK_V2", IMAGE, one(3), types="fi"),
    *(
        each
        for padding in (0, 1)
        for each in [
            case(
                "CONV_2D",
                IMAGE,
                Const(f(5, 2, 3, 6)),
                Const(f(5)),
                options=window("Conv2D", padding, dilationHFactor=2),
            ),
            case(
                "CONV_2D",
                IMAGE,
                Const(f(4, 3, 3, 3)),
                Const(f(4)),
                options=window("Conv2D", padding),
            ),
            case(
                "DEPTHWISE_CONV_2D",
                IMAGE,
                Const(f(1, 3, 2, 12)),
                Const(f(12)),
                options=window("DepthwiseConv2D", padding, depthMultiplier=2),
            ),
            case(
                "TRANSPOSE_CONV",
                i32(2, 17 + 3 * padding, 23 + 2 * padding, 5),
                Const(f(5, 3, 4, 6)),
                IMAGE,
                Const(f(5)),
                options=window("TransposeConv", padding),
            ),
            *(
                case(
                    f"{kind}_POOL_2D",
                    IMAGE,
                    options=window("Pool2D", padding, filterHeight=2, filterWidth=3),
                )
                for kind in ["AVERAGE", "MAX"]
            ),
        ]
    ),
    *(
        case(op, f(2, 14, 26, 3), i32(46, 22), options=options(kind, **mode))
        for op, kind in [
            ("RESIZE_BILINEAR", "ResizeBilinear"),
            ("RESIZE_NEAREST_NEIGHBOR", "ResizeNearestNeighbor"),
        ]
        for mode in [{}, {"alignCorners": 1}, {"halfPixelCenters": 1}]
    ),
    *(
        case(
            "RESIZE_NEAREST_NEIGHBOR",
            f(1, 4, 9, 2),
            size,
            options=options(
                "ResizeNearestNeighbor", alignCorners=1, halfPixelCenters=centres
            ),
        )
        for size in [i32(7, 5), i32(1, 20), np.int32([13, 1])]
        for centres in (0, 1)
    ),
    case("DEPTH_TO_SPACE", f(1, 2, 3, 8), options=options("DepthToSpace", blockSize=2)),
    case("SPACE_TO_DEPTH", f(1, 4, 6, 3), options=options("SpaceToDepth", blockSize=2)),
    case("SPACE_TO_BATCH_ND", IMAGE, i32(2, 3), i32([1, 0], [2, 2])),
    case("BATCH_TO_SPACE_ND", IMAGE, i32(2, 1), i32([1, 0], [2, 2])),
    case(
        "LOCAL_RESPONSE_NORMALIZATION",
        IMAGE,
        options=options(
            "LocalResponseNormalization", radius=2, bias=1.5, alpha=0.1, beta=0.6
        ),
    ),
    *(
        case(
            "FULLY_CONNECTED",
            IMAGE,
            Const(f(5, 6)),
            bias,
            options=options("FullyConnected", keepNumDims=bias is None, **RELU6),
        )
        for bias in [None, Const(f(5))]
    ),
    case(
        "BATCH_MATMUL",
        f(2, 3, 4),
        f(5, 3),
        options=options("BatchMatMul", adjX=1, adjY=1),
    ),
    case(
        "CONV_3D",
        f(2, 5, 6, 7, 3),
        Const(f(2, 3, 2, 3, 4)),
        Const(f(4)),
        options=window("Conv3D", 0, strideD=1, dilationDFactor=2),
    ),
    case("SHAPE", IMAGE, types="i", options=options("Shape", outType=2)),
    case("RANK", IMAGE, types="i"),
    case("RESHAPE", IMAGE, np.int32([-1, 4])),
    case("RESHAPE", IMAGE, options=options("Reshape", newShape=[3, -1])),
    case("SQUEEZE", f(1, 3, 1), options=options("Squeeze", squeezeDims=[-1])),
    case("EXPAND_DIMS", IMAGE, one(-2)),
    case("TRANSPOSE", IMAGE, i32(2, 0, 3, 1)),
    case("CONCATENATION", IMAGE, IMAGE, options=options("Concatenation", axis=-2)),
    case("PACK", f(2, 3), f(2, 3), options=options("Pack", valuesCount=2, axis=1)),
    case("UNPACK", f(4, 2, 3), types="ff", options=options("Unpack", num=2, axis=1)),
    case("SPLIT", one(3), IMAGE, types="fff", options=options("Split", numSplits=3)),
    case(
        "SPLIT_V",
        IMAGE,
        i32(2, -1),
        one(1),
        types="ff",
        options=options("SplitV", numSplits=2),
    ),
    case("PAD", f(3, 4), i32([1, 2], [0, 3])),
    case("PADV2", f(3, 4), i32([1, 2], [0, 3]), Const(7, "f")),
    case("MIRROR_PAD", f(3, 4), i32([1, 2], [0, 3]), options=options("MirrorPad")),
    case("SLICE", f(3, 4), np.int32([1, 0]), i32(-1, 3)),
    *(
        case(
            "STRIDED_SLICE",
            IMAGE,
            i32(1, 7, -2),
            i32(2, 1, 0),
            i32(1, -2, -1),
            options=options("StridedSlice", **masks),
        )
        for masks in [
            {},
            {"beginMask": 2, "endMask": 4},
            {"shrinkAxisMask": 1},
            {"ellipsisMask": 1},
            {"newAxisMask": 2},
        ]
    ),
    case("TILE", f(2, 3), i32(2, 2)),
    case("BROADCAST_TO", f(3, 1), i32(2, 3, 4)),
    case("FILL", np.int32([2, 3]), f()),
    case("RANGE", one(9), np.int32(-2), one(-3), types="i"),
    case("REVERSE_V2", IMAGE, i32(1)),
    case(
        "GATHER", IMAGE, small(3, 2, low=0, high=8), options=options("Gather", axis=2)
    ),
    case(
        "GATHER",
        IMAGE,
        small(2, 5, low=0, high=8),
        options=options("Gather", axis=1, batchDims=1),
    ),
    case("GATHER_ND", IMAGE, small(5, 2, low=0, high=2)),
    case("EMBEDDING_LOOKUP", small(5, low=0, high=7), Const(f(7, 3))),
    case(
        "ONE_HOT",
        small(20),
        one(5),
        Const(3, "f"),
        Const(-1, "f"),
        options=options("OneHot", axis=-1),
    ),
    case("WHERE", truth(4, 5), types="l"),
    case("MATRIX_DIAG", f(2, 3)),
    *(case("MATRIX_SET_DIAG", f(2, *shape), f(2, 3)) for shape in [(3, 5), (5, 3)]),
    *(
        case("MEAN", IMAGE, axes, options=options("Reducer"))
        for axes in [i32(1, 1), i32(3, -1, 0), np.int32([-3, 1])]
    ),
    case("SQUEEZE", f(1, 2, 1), options=options("Squeeze", squeezeDims=[0, -3])),
    case("RESHAPE", f(1), options=options("Reshape", newShape=[0])),
    *(
        case("RANGE", *(np.array(n, "f") for n in bounds))
        for bounds in [(0, 0.3, 0.1), (1, -0.8, -0.3)]
    ),
    *(
        case(
            "GATHER",
            f(2, 3, 4, 5),
            small(*shape, low=0, high=3),
            options=options("Gather", axis=axis, batchDims=batch),
        )
        for shape, axis, batch in [
            ((2, 6), -1, 1),
            ((2, 6, 2), 2, 1),
            ((2, 3, 2), -2, -1),
            ((2,), 1, 1),
        ]
    ),
    *(
        case("MIRROR_PAD", f(3, 4, 2), pads, options=options("MirrorPad", mode=1))
        for pads in [i32([1, 3], [0, 2], [0, 0]), np.int64([[2, 0], [4, 1], [1, 1]])]
    ),
    *(
        case(
            "TRANSPOSE_CONV",
            np.int32([2, *size, 5]),
            Const(f(5, *kernel, 6)),
            IMAGE,
            Const(f(5)),
            options=window("TransposeConv", padding),
        )
        for padding, kernel, size in [
            (0, (3, 4), (17, 22)),
            (0, (5, 1), (18, 24)),
            (0, (1, 7), (17, 23)),
            (1, (3, 4), (19, 25)),
            (1, (3, 4), (20, 27)),
        ]
    ),
    *(
        case(
            "CONV_3D_TRANSPOSE",
            i32(1, *size, 4),
            Const(f(2, 3, 2, 4, 3)),
            f(1, 3, 4, 2, 3),
            Const(f(4)),
            options=window("Conv3D", padding, strideD=1),
        )
        for padding, size in [(0, (3, 7, 6)), (1, (4, 9, 5))]
    ),
    *(
        case(
            f"{kind}_POOL_2D",
            IMAGE,
            options=window("Pool2D", 0, filterHeight=height, filterWidth=3),
        )
        for kind, height in [("L2", 2), ("AVERAGE", 21), ("MAX", 21)]
    ),
    case(
        "ATAN2", *np.meshgrid(*[np.float32([-np.inf, -2, -0.0, 0, 0.5, 2, np.inf])] * 2)
    ),
    case("BITCAST", f(9), types="i"),
    case("BITWISE_XOR", small(9), small(9), types="i"),
    case("RIGHT_SHIFT", small(20) * 99, small(20, low=0), types="i"),
    case(
        "BUCKETIZE",
        small(30).astype("f"),
        types="i",
        options=options("Bucketize", boundaries=[-3, 0, 0.5, 4]),
    ),
    case("BROADCAST_ARGS", np.int32([4, 1, 3]), np.int32([5, 1]), types="i"),
    case("SCATTER_ND", small(9, 2, low=0, high=2), f(9, 4), i32(2, 3, 4)),
    case(
        "SPARSE_TO_DENSE",
        np.int32([[0, 1], [2, 0]]),
        i32(3, 2),
        f(2),
        f(),
        options=options("SparseToDense"),
    ),
    case(
        "SPARSE_TO_DENSE",
        np.int32([1, 4]),
        i32(6),
        f(),
        f(),
        options=options("SparseToDense"),
    ),
    case("SEGMENT_SUM", f(5, 3), np.int32([0, 0, 1, 2, 2])),
    *(
        case(f"UNSORTED_SEGMENT_{kind}", f(6, 3), np.int32([2, 0, -1, 2, 1, 0]), one(3))
        for kind in ["SUM", "PROD", "MAX", "MIN"]
    ),
    *(
        case("DYNAMIC_UPDATE_SLICE", f(3, 5, 4), f(2, 2, 4), np.int32(starts))
        for starts in [(1, 2, 0), (-1, 9, 3)]
    ),
    *(
        case(
            "REVERSE_SEQUENCE",
            f(3, 3, 3),
            np.int32([2, 3, 1]),
            options=options("ReverseSequence", seqDim=time, batchDim=batch),
        )
        for time, batch in [(1, 0), (0, 2), (2, 1)]
    ),
    case("UNIQUE", small(30), types="ii", options=options("Unique")),
]


# Those that have tests of their own.
OTHERS = """ASSIGN_VARIABLE CALL_ONCE DENSIFY IF LSTM NON_MAX_SUPPRESSION_V4
NON_MAX_SUPPRESSION_V5 QUANTIZE READ_VARIABLE RFFT2D RNN STABLEHLO_COMPOSITE SVDF
UNIDIRECTIONAL_SEQUENCE_LSTM UNIDIRECTIONAL_SEQUENCE_RNN VAR_HANDLE WHILE"""


@pytest.mark.parametrize(("op", "operands", "settings"), CASES)
def test_operator(tmp_path, op, operands, settings):
    lite = Lite()
    getattr(lite, op)(*operands, **settings)
    lite.check(tmp_path)


PARTS = ["COMPLEX_ABS", "REAL", "IMAG"]


@pytest.mark.parametrize("part", [*PARTS, "CAST"])
@pytest.mark.parametrize("lengths", [(1, 16), (4, 8)])
def test_a_spectrum(tmp_path, part, lengths):
    lite = Lite()
    x = lite.RFFT2D(f(3, 3, 12), i32(*lengths), types="F")
    x = lite.RESHAPE(x, i32(3, -1, 1), types="F")
    getattr(lite, part)(
        lite.SQUEEZE(x, types="F", options=options("Squeeze", squeezeDims=[-1]))
    )
    lite.check(tmp_path)


def test_other_operators_refuse_complex_numbers(tmp_path):
    lite = Lite()
    x = lite.RFFT2D(f(1, 8), i32(1, 8), types="F")
    lite.REAL(lite.MUL(x, x, types="F"))
    assert "not supported on complex" in error_of(
        "explain", lite.save(tmp_path / "m.tflite")
    )


def test_every_listed_operator_has_a_case():
    rows = re.findall(r"TFLite's .*", (harness.ROOT / "docs/operators.md").read_text())
    listed = set(re.findall(r"`([A-Z0-9_]+)`", "".join(rows)))
    assert listed - {case.id for case in CASES} == {*OTHERS.split(), *PARTS}


def test_a_negative_index_is_out_of_range(tmp_path):
    lite = Lite()
    lite.EMBEDDING_LOOKUP(np.int32([2, -1]), Const(f(7, 3)))
    with serve(lite.save(tmp_path / "m.tflite")) as server:
        assert harness.refusal(server.infer, "m", lite.inputs)[0] == "INVALID_ARGUMENT"


def test_full_int8_is_within_one_step(tmp_path):
    lite, scales = Lite(), positive(5) / 200
    x = lite.QUANTIZE(IMAGE, types="b", shape=IMAGE.shape, scale=0.03, zero=-7)
    weights = lite.operand(
        Const(whole(5, 3, 3, 6, low=-127, high=128), "b"), scale=scales
    )
    bias = lite.operand(Const(small(5) * 99), scale=scales * np.float32(0.03))
    y = lite.CONV_2D(
        x, weights, bias, options=window("Conv2D", 0), types="b", scale=0.04, zero=-100
    )
    lite.PAD(y, i32([0, 0], [1, 0], [0, 1], [0, 0]), types="b", scale=0.04, zero=-100)
    assert (
        "int8 to int8" in harness.inlay("explain", lite.check(tmp_path, steps=1)).stdout
    )


@pytest.mark.parametrize(("dtype", "middle"), [("b", 0), ("B", 128)])
@pytest.mark.parametrize("op", ["CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED"])
def test_layers_of_bytes_run_on_integers(tmp_path, op, dtype, middle):
    shape, settings = {
        "CONV_2D": ((6, 3, 3, 6), window("Conv2D", 0)),
        "DEPTHWISE_CONV_2D": (
            (1, 3, 3, 6),
            window("DepthwiseConv2D", 0, depthMultiplier=1),
        ),
        "FULLY_CONNECTED": ((6, 48), options("FullyConnected")),
    }[op]
    lite, stored = Lite(), {"types": dtype, "zero": middle - 7}
    x = lite.QUANTIZE(IMAGE, shape=IMAGE.shape, scale=0.03, **stored)
    values = whole(*shape, low=middle - 127, high=middle + 128)
    weights = lite.operand(Const(values, dtype), scale=0.005, zero=middle)
    bias = lite.operand(Const(small(6) * 99), scale=0.005 * 0.03)
    getattr(lite, op)(x, weights, bias, options=settings, scale=0.06, **stored)
    plan = harness.inlay("explain", lite.check(tmp_path, steps=1)).stdout
    assert f"int8 to {np.dtype(dtype)}" in plan


@pytest.mark.parametrize(("crop", "shuffles"), [(1, False), (4, True)])
def test_a_convolution_between_shuffles_is_a_dilated_one(tmp_path, crop, shuffles):
    lite = Lite()
    x = lite.SPACE_TO_BATCH_ND(
        IMAGE, i32(2, 3), i32([2, 3], [3, 4]), shape=(12, 7, 5, 6)
    )
    y = lite.CONV_2D(
        x,
        Const(f(5, 3, 3, 6)),
        Const(f(5)),
        options=options("Conv2D", padding=1, strideH=1, strideW=1),
    )
    lite.BATCH_TO_SPACE_ND(y, i32(2, 3), i32([0, crop], [0, 1]))
    plan = harness.inlay("explain", lite.check(tmp_path)).stdout
    assert (f"{2 * 9 * 8} x 54 x 5" in plan) != shuffles


@pytest.mark.parametrize("taken", [False, True])
def test_if(tmp_path, taken):
    lite = Lite()
    lite.IF(
        np.array([taken]),
        f(3),
        options=options("If", thenSubgraphIndex=1, elseSubgraphIndex=2),
    )
    for op in ["NEG", "EXP"]:
        lite.begin()
        getattr(lite, op)(f(3))
    lite.check(tmp_path)


@pytest.mark.parametrize("start", [0, 4, 9])
def test_while(tmp_path, start):
    lite = Lite()
    lite.WHILE(
        np.int32([start]),
        f(3),
        types="if",
        options=options("While", condSubgraphIndex=1, bodySubgraphIndex=2),
    )
    lite.begin()
    lite.LESS(np.int32([0]), i32(5), types="?")
    lite.operand(f(3))
    lite.begin()
    count = lite.ADD(np.int32([0]), i32(1), types="i", options=options("Add"))
    lite.graph.outputs = [count, lite.SIN(f(3))]
    lite.check(tmp_path)


def test_a_signature_names_the_ports_and_an_open_axis_takes_any_size(tmp_path):
    lite = Lite()
    x = lite.operand(f(1, 3), shapeSignature=[-1, 3])
    y = lite.NEG(x, shape=(1, 3), shapeSignature=[-1, 3])
    aliases = {
        "inputs": [make("TensorMap", name="a", tensorIndex=x)],
        "outputs": [make("TensorMap", name="b", tensorIndex=y)],
    }
    lite.model.signatureDefs = [
        make("SignatureDef", signatureKey="serving_default", **aliases)
    ]
    (tmp_path / "m/3").mkdir(parents=True)
    lite.save(tmp_path / "m/3/model.TFLite")
    with serve(tmp_path) as server:
        metadata = server.client.get_model_metadata("m")
        assert (metadata.platform, metadata.inputs[0].shape) == (
            "tensorflow_lite",
            [-1, 3],
        )
        assert np.array_equal(
            server.infer("m", {"a": IMAGE[0, :, 0, :3]})["b"], -IMAGE[0, :, 0, :3]
        )


@pytest.mark.parametrize("listed", [1, 2])
def test_a_signature_may_give_an_output_two_names(tmp_path, listed):
    lite = Lite()
    y = lite.NEG(f(3))
    lite.graph.outputs = [y] * listed
    inputs = [make("TensorMap", name="t0", tensorIndex=0)]
    outputs = [make("TensorMap", name=name, tensorIndex=y) for name in "ab"]
    lite.model.signatureDefs = [
        make("SignatureDef", signatureKey="k", inputs=inputs, outputs=outputs)
    ]
    lite.check(tmp_path)


@pytest.mark.parametrize(
    ("op", "kind", "shape"),
    [
        ("CONV_2D", "Conv2D", (12, 3, 3, 6)),
        ("DEPTHWISE_CONV_2D", "DepthwiseConv2D", (1, 3, 3, 12)),
    ],
)
def test_an_image_may_have_open_channels(tmp_path, op, kind, shape):
    lite = Lite()
    x = lite.operand(IMAGE, shapeSignature=[2, 9, 8, -1])
    lite.graph.tensors[x].shape = [2, 9, 8, 1]
    more = {} if op == "CONV_2D" else {"depthMultiplier": 2}
    getattr(lite, op)(
        x, Const(f(*shape)), Const(f(12)), options=window(kind, 0, **more)
    )
    lite.check(tmp_path)


def test_a_composite_is_its_subgraph(tmp_path):
    lite = Lite()
    settings = options(
        "StableHLOComposite",
        name="a.b",
        decompositionSubgraphIndex=1,
        compositeAttributes=[0],
    )
    lite.STABLEHLO_COMPOSITE(f(3), f(3), shape=[3], options=settings)
    lite.begin()
    lite.SUB(f(3), f(3), shape=[3], options=options("Sub"))
    lite.check(tmp_path)


def test_what_is_unsupported_is_named_at_once(tmp_path):
    lite = Lite()
    lite.SKIP_GRAM(lite.NEG(lite.CUSTOM(f(3), custom="Detect")))
    assert "unsupported operators: Detect (custom), SKIP_GRAM" in error_of(
        "explain", lite.save(tmp_path / "m.tflite")
    )


def test_a_subgraph_that_uses_itself(tmp_path):
    lite = Lite()
    lite.WHILE(f(3), options=options("While"))
    assert "limit of 32" in error_of("explain", lite.save(tmp_path / "m.tflite"))


def test_a_wrong_extension_is_named(tmp_path):
    lite = Lite()
    lite.NEG(f(3))
    assert "the extension .tflite" in error_of(
        "explain", lite.save(tmp_path / "m.onnx")
    )
    assert "the extension .tflite" in error_of("explain", lite.save(tmp_path / "m.bin"))
    assert "not a TFLite model" in error_of(
        "explain", harness.save_echo(tmp_path / "m.tflite", "f")
    )


def test_damaged_files_never_stop_the_server(tmp_path):
    lite = Lite()
    y = lite.CONV_2D(
        IMAGE, Const(f(2, 1, 1, 6)), Const(f(2)), options=window("Conv2D", 0)
    )
    lite.SPLIT(one(3), y, types="ff", options=options("Split", numSplits=2))
    harness.load_each_damage(lite.save(tmp_path / "m.tflite"))
