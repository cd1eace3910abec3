"""The common ONNX operators, and every fusion, against ONNX Runtime."""

import numpy as np
import pytest
from nets import Const, Net, case, f, ints, positive, real, truth, whole
from onnx import numpy_helper

SPECIAL = np.float32([np.nan, np.inf, -np.inf, 0, -0.0, 0.5, 1.5, 2.5, -100, 100])
UNARY = "Abs Ceil Cos Erf Exp Floor Neg Relu Round Sigmoid Sign Sin Tanh HardSwish"
REDUCTIONS = "L1 L2 Max Mean Min Prod Sum SumSquare"
IMAGE = f(2, 5, 9, 8)
BOXES, SCORES = positive(2, 40, 4), positive(2, 3, 40)

ELEMENTWISE = [
    *(case(op, f(3, 37) * 3) for op in UNARY.split()),
    *(case(op, SPECIAL) for op in ["Exp", "Erf", "Relu", "Round", "IsNaN", "Sqrt"]),
    *(case(op, positive(3, 37)) for op in ["Log", "Sqrt", "Reciprocal"]),
    *(
        case(op, *operands)
        for op in ["Add", "Sub", "Mul", "Div", "Min", "Max", "Less", "Greater"]
        for operands in [
            (f(4, 1, 19), f(3, 1)),
            (whole(7), whole(2, 7, low=1)),
            (f(5).astype(np.float64), f().astype(np.float64)),
        ]
    ),
    *(
        case(op, whole(50), whole(50))
        for op in ["Equal", "LessOrEqual", "GreaterOrEqual"]
    ),
    *(case(op, truth(4, 5), truth(5)) for op in ["And", "Or", "Xor", "Equal"]),
    case("Not", truth(9)),
    case("Add", f(0, 3), f(3)),
    case("Mul", f(9).astype(np.float16), f(9).astype(np.float16)),
    case("Max", SPECIAL, SPECIAL[::-1].copy()),
    case("Sum", f(3), f(2, 3), f(1)),
    case("Mean", f(2, 3), f(2, 3), f(2, 3)),
    case("Pow", positive(9), f(9)),
    case("Pow", f(9), real(2)),
    case("Pow", f(9), real(3)),
    case("Pow", whole(9), whole(9, low=0, high=5)),
    case("Mod", whole(40), np.int64([3, -3] * 20)),
    case("Mod", f(9) * 5, f(9), fmod=1),
    case("Clip", f(40), real(-0.5), f()),
    case("Clip", f(40), real(1), real(-1)),
    case("Clip", whole(40), None, Const(3, np.int64)),
    case("Clip", f(40), min=-0.2, opset=9),
    case("LeakyRelu", f(40), alpha=0.3),
    case("PRelu", IMAGE, f(5, 1, 1)),
    case("HardSigmoid", f(40) * 4),
    case("Gelu", f(99) * 3),
    case("Gelu", f(99) * 3, approximate="tanh"),
    case("Where", truth(3, 1), f(4), f(3, 4)),
    *(case("Cast", positive(30) * 20, to=to) for to in [*range(2, 8), *range(9, 14)]),
    case("Cast", whole(9), to=1),
    case("CastLike", f(9) * 9, whole(2)),
]

MOVEMENT = [
    case("Identity", f(2, 3)),
    case("Dropout", f(2, 3), real(0.5), outputs=2),
    case("Shape", IMAGE, start=-3, end=-1),
    case("Size", IMAGE),
    case("Reshape", IMAGE, np.int64([0, -1, 4])),
    case("Flatten", IMAGE, axis=-1),
    case("Flatten", IMAGE, axis=4),
    case("Squeeze", f(1, 3, 1)),
    case("Squeeze", f(1, 3, 1), axes=[-1], opset=11),
    case("Unsqueeze", f(2, 3), ints(3, 0)),
    case("Transpose", IMAGE),
    *(
        case("Transpose", whole(70, 45, low=0, dtype=dtype))
        for dtype in [np.uint8, np.int16, np.int32, np.int64]
    ),
    case("Slice", IMAGE, ints(7, -100), ints(1, 100), ints(-1, 1), ints(-3, 2)),
    case("Slice", IMAGE, starts=[1, 2], ends=[2, -1], opset=9),
    case("Expand", f(3, 1), ints(2, 1, 4)),
    case("Tile", f(2, 3), ints(3, 2)),
    case("Concat", f(2, 3), f(2, 0), f(2, 5), axis=-1),
    case("Split", IMAGE, ints(2, 3), axis=1, outputs=2),
    case("Split", IMAGE, axis=2, outputs=3, opset=11),
    *(
        case("Pad", IMAGE, ints(0, 0, *pads[:2], 0, 1, *pads[2:]), mode=mode)
        for mode in ["constant", "edge", "reflect", "wrap"]
        for pads in [(2, 3, 1, 0), (-2, 1, 3, -1)]
    ),
    case("Pad", f(3, 4), ints(1, 2), f(), ints(-1)),
    case("Pad", f(3), pads=[1, 2], value=5.0, opset=9),
    *(
        case("DepthToSpace", f(2, 18, 3, 4), blocksize=3, mode=m)
        for m in ["DCR", "CRD"]
    ),
    case("SpaceToDepth", f(2, 3, 4, 6), blocksize=2),
    case("ConstantOfShape", ints(2, 3)),
    case("ConstantOfShape", np.int64([4]), value=numpy_helper.from_array(whole(1))),
    case("Constant", value_ints=[1, 2]),
    *(case("EyeLike", f(3, 5), k=k, dtype=7) for k in [-2, 0, 3]),
    case("Range", np.int64(10), np.int64(-3), np.int64(-4)),
    case("Range", real(0.5), real(3), real(0.25)),
    case("Gather", IMAGE, whole(2, 3, low=-9, high=9), axis=2),
    case("Gather", IMAGE, whole(30, low=0, high=8, dtype=np.int32), axis=3),
    case("Gather", IMAGE, ints(4, 3, 2, 0, 0, -1), axis=1),
    case("Gather", IMAGE, Const(1, np.int64)),
    case("GatherElements", IMAGE, whole(1, 4, 12, 8, low=-9, high=9), axis=2),
    case("ScatterND", IMAGE, np.int64([[1, 2], [0, -1]]), f(2, 9, 8)),
]

ARITHMETIC = [
    *(
        case("MatMul", f(*a), kind(f(*b)))
        for kind in [Const, np.asarray]
        for a, b in [
            ((7,), (7,)),
            ((300, 5), (5,)),
            ((13, 600), (600, 131)),
            ((2, 3, 17, 9), (9, 70)),
            ((2, 1, 5, 9), (3, 9, 4)),
            ((2, 3, 5, 9), (2, 1, 9, 4)),
            ((3, 0), (0, 4)),
        ]
    ),
    case(
        "Gemm", f(9, 5), Const(f(7, 9)), f(7), transA=1, transB=1, alpha=0.5, beta=2.0
    ),
    case("Gemm", f(5, 9), f(9, 7), f(5, 1)),
    *(
        case("Conv", f(*x), kind(f(*w)), kind(f(w[0])), **attributes)
        for kind in [Const, np.asarray]
        for x, w, attributes in [
            ((2, 3, 20, 21), (20, 3, 7, 7), {"pads": [3] * 4, "strides": [2, 2]}),
            ((1, 40, 7, 7), (70, 40, 3, 3), {"pads": [1, 0, 2, 1]}),
            ((1, 20, 9, 9), (8, 20, 1, 1), {"strides": [2, 2]}),
            ((1, 3, 8, 8), (5, 3, 4, 4), {"strides": [4, 4]}),
            ((2, 6, 9, 9), (9, 2, 3, 2), {"group": 3, "dilations": [2, 3]}),
            ((2, 37, 11, 12), (37, 1, 3, 3), {"group": 37, "pads": [1] * 4}),
            ((1, 4, 9, 9), (8, 1, 3, 3), {"group": 4, "auto_pad": "VALID"}),
            ((1, 1, 30), (4, 1, 4), {"auto_pad": "SAME_LOWER", "strides": [3]}),
            ((1, 2, 5, 5, 6), (3, 2, 2, 3, 2), {"auto_pad": "SAME_UPPER"}),
        ]
    ),
    *(
        case(op, IMAGE, kernel_shape=[3, 2], **attributes)
        for op in ["MaxPool", "AveragePool"]
        for attributes in [
            {},
            {"pads": [1, 1, 2, 0], "strides": [2, 3]},
            {"strides": [4, 4], "pads": [1, 1, 1, 1], "ceil_mode": 1},
            {"dilations": [2, 2]},
            {"auto_pad": "SAME_UPPER", "strides": [2, 2]},
        ]
    ),
    case("AveragePool", IMAGE, kernel_shape=[3, 3], pads=[1] * 4, count_include_pad=1),
    case("MaxPool", whole(1, 2, 7, dtype=np.int8), kernel_shape=[3], pads=[1, 1]),
    case("GlobalAveragePool", IMAGE),
    case("GlobalMaxPool", IMAGE),
    *(
        case(f"Reduce{kind}", f(3, 4, 70), ints(*axes), keepdims=len(axes) % 2)
        for kind in REDUCTIONS.split()
        for axes in [(-1,), (0, 1)]
    ),
    case("ReduceSum", whole(4, 5)),
    case("ReduceSum", f(3, 0), ints(1)),
    case("ReduceSum", f(3), noop_with_empty_axes=1),
    case("ReduceMean", IMAGE, axes=[0, 2], opset=13),
    case("ArgMax", whole(5, 30, dtype=np.int32), axis=1, select_last_index=1),
    case("ArgMin", IMAGE, axis=1, keepdims=0),
    case("CumSum", IMAGE, Const(-2, np.int32), exclusive=1, reverse=1),
    *(
        case(op, IMAGE * 9, axis=axis, opset=opset)
        for op in ["Softmax", "LogSoftmax"]
        for axis, opset in [(-1, 13), (1, 13), (1, 11)]
    ),
    case("LayerNormalization", IMAGE + 3, f(8), f(8)),
    case("LayerNormalization", IMAGE, f(9, 8), axis=2, epsilon=0.5, outputs=3),
    case("BatchNormalization", IMAGE, f(5), f(5), f(5), positive(5)),
    case("InstanceNormalization", IMAGE, f(5), f(5)),
]

SELECTION = [
    case("NonZero", whole(3, 4, 5, low=0, high=2)),
    case("NonZero", np.zeros(4, np.float32)),
    case("Compress", IMAGE, truth(7), axis=2),
    case("Compress", IMAGE, truth(100)),
    case("NonMaxSuppression", BOXES, SCORES, ints(9), real([0.3]), real([0.8])),
    case(
        "NonMaxSuppression", BOXES, SCORES, ints(2**62), real([0.2]), center_point_box=1
    ),
    case("NonMaxSuppression", BOXES, SCORES),
]


@pytest.mark.parametrize(
    ("op", "operands", "opset", "attributes"),
    ELEMENTWISE + MOVEMENT + ARITHMETIC + SELECTION,
)
def test_operator(tmp_path, op, operands, opset, attributes):
    net = Net(opset)
    net.check(tmp_path, getattr(net, op)(*operands, **attributes))


def conv(net, x, channels, filters, size=1, **attributes):
    weights = Const(f(filters, channels, size, size) / 4)
    return net.Conv(x, weights, pads=[size // 2] * 4, **attributes)


def written_out_layer_norm(net, x, axis=-1, other=None):
    centred = net.Sub(x, net.ReduceMean(other or x, ints(axis)))
    variance = net.ReduceMean(net.Pow(centred, real(2)), ints(axis))
    return net.Div(centred, net.Sqrt(net.Add(variance, real(1e-3))))


def written_out_gelu(net, x, root=2**0.5):
    gate = net.Add(net.Erf(net.Div(x, real(root))), real(1))
    return net.Mul(net.Mul(x, gate), real(0.5))


def test_written_out_layer_norm_is_one_command(tmp_path):
    net = Net()
    normal = written_out_layer_norm(net, net.name(f(2, 5, 40)))
    y = net.Add(net.Mul(normal, Const(f(40))), Const(f(40)))
    assert net.check(tmp_path, y) == ["Normalize"]


def test_dimensions_read_through_shape_and_gather(tmp_path):
    net = Net()
    x = net.name(IMAGE)
    sizes = [
        net.Gather(shape, Const(axis, np.int64))
        for shape in [net.Shape(x), net.Shape(x, start=1)]
        for axis in [1, -1, [2]]
    ]
    lists = [
        net.Unsqueeze(size, axes) for size in sizes for axes in [ints(0), ints(1, 0)]
    ]
    net.check(tmp_path, [*sizes, *lists, net.Unsqueeze(lists[0], ints(0))])


def test_near_misses_of_fusions_stay_right(tmp_path):
    net = Net()
    x = net.name(f(6, 6))
    product = net.MatMul(x, Const(f(6, 6)))
    outputs = [
        written_out_layer_norm(net, x, axis=0),
        written_out_layer_norm(net, x, other=net.Transpose(x)),
        written_out_gelu(net, x, root=1.5),
        net.Mul(net.Transpose(x), net.Sigmoid(x)),
        net.Mul(net.Add(net.MatMul(x, x), f(6)), real(3)),
        net.Add(net.Relu(net.MatMul(x, Const(f(6, 6)))), f(6)),
        net.Div(real(2), net.MatMul(net.Abs(x), Const(positive(6, 6)))),
        net.Add(net.MatMul(x, Const(f(6, 6))), f(6, 1)),
        net.Mul(net.Add(net.LayerNormalization(x, f(6)), f(6)), f(6)),
        net.Relu(product),
        product,
    ]
    net.check(tmp_path, outputs)


def test_bias_residual_and_gelu_join_the_product(tmp_path):
    net = Net()
    x = net.name(f(2, 9, 20))
    y = net.Add(Const(f(20)), net.MatMul(x, Const(f(20, 20))))
    assert net.check(tmp_path, written_out_gelu(net, net.Add(y, x))) == ["MatMul"]


def test_attention_heads_are_never_copied(tmp_path):
    net = Net()
    x = net.name(f(2, 7, 24))

    def heads(order):
        projected = net.MatMul(x, Const(f(24, 24) / 4))
        return net.Transpose(net.Reshape(projected, ints(0, 0, 3, 8)), perm=order)

    scores = net.MatMul(heads([0, 2, 1, 3]), heads([0, 2, 3, 1]))
    weights = net.Softmax(net.Add(net.Div(scores, real(8**0.5)), f(2, 1, 1, 7)))
    mixed = net.Transpose(net.MatMul(weights, heads([0, 2, 1, 3])), perm=[0, 2, 1, 3])
    kinds = net.check(tmp_path, net.Reshape(mixed, ints(0, 0, -1)))
    assert kinds == ["MatMul"] * 3 + ["Attention"]


def test_convolutions_write_into_their_concat_slots(tmp_path):
    net = Net()
    x = conv(net, f(1, 20, 6, 6), 20, 16)
    stats = [Const(f(17)), Const(f(17)), Const(f(17)), Const(positive(17))]
    left = net.Relu(net.BatchNormalization(conv(net, x, 16, 17), *stats))
    right = conv(net, x, 16, 30)
    joined = net.Concat(left, net.Mul(right, net.Sigmoid(right)), x, axis=1)
    y = net.GlobalMaxPool(conv(net, joined, 63, 16))
    # The one copy turns the input channels-last.
    assert net.check(tmp_path, y) == ["Raster"] + ["MatMul"] * 4 + ["Reduce"]


def test_shifted_windows_are_rows_of_a_product(tmp_path):
    net = Net()
    x = net.name(f(1, 8, 8, 16))

    def roll(y, by):
        for axis in [1, 2]:
            first = net.Slice(y, ints(by), ints(99), ints(axis))
            y = net.Concat(
                first, net.Slice(y, ints(0), ints(by), ints(axis)), axis=axis
            )
        return y

    def swap(y, split, shape):
        y = net.Transpose(net.Reshape(y, ints(*split)), perm=[0, 2, 1, 3, 4])
        return net.Reshape(y, ints(*shape))

    windows = swap(roll(x, 2), (2, 4, 2, 4, 16), (4, 16, 16))
    mixed = net.Softmax(net.MatMul(windows, Const(f(16, 16))))
    y = net.Add(x, roll(swap(mixed, (2, 2, 4, 4, 16), (1, 8, 8, 16)), -2))
    kinds = net.check(tmp_path, y)
    assert kinds[:2] == ["MatMul", "Normalize"]
    assert set(kinds[2:]) == {"Map"}
