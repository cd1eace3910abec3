"""MNN files that its own tools make from Caffe and TensorFlow, or by calibration."""

import numpy as np
import pytest
from harness import serve
from mnn_package import calibrate, convert, mnn
from nets import Net, f, positive
from test_mnn import IMAGE, c, check, from_onnx


def varint(number):
    return (
        bytes([number])
        if number < 128
        else bytes([number & 127 | 128]) + varint(number >> 7)
    )


def field(number, *parts):
    """A protobuf field of a number, or of the bytes of `parts`."""
    if parts and isinstance(parts[0], int):
        return varint(number << 3) + varint(parts[0])
    body = b"".join(p.encode() if isinstance(p, str) else p for p in parts)
    return varint(number << 3 | 2) + varint(len(body)) + body


def caffe_blob(array):
    return field(
        7, field(7, *(field(1, n) for n in array.shape)), field(5, array.tobytes())
    )


# A layer's type, what it reads, its settings and its weights. `x` is an image,
# and `z` a smaller one.
CAFFE_LAYERS = [
    (
        "Convolution",
        "x",
        "convolution_param {num_output: 4 kernel_size: 3 pad: 1 group: 2}",
        f(4, 3, 3, 3),
        f(4),
    ),
    (
        "Deconvolution",
        "x",
        "convolution_param {num_output: 4 kernel_size: 2 stride: 2}",
        f(6, 4, 2, 2),
        f(4),
    ),
    ("InnerProduct", "x", "inner_product_param {num_output: 5}", f(5, 432), f(5)),
    ("Pooling", "x", "pooling_param {pool: MAX kernel_size: 3 stride: 2}"),
    ("Pooling", "x", "pooling_param {pool: AVE kernel_size: 3 pad: 1}"),
    ("BatchNorm", "x", "", f(6), positive(6), positive(1)),
    ("Scale", "x", "scale_param {bias_term: true}", f(6), f(6)),
    ("PReLU", "x", "", f(6)),
    ("LRN", "x", "lrn_param {local_size: 3 alpha: 0.2}"),
    (
        "Normalize",
        "x",
        "norm_param {across_spatial: false channel_shared: false}",
        f(6),
    ),
    ("Eltwise", "xx", "eltwise_param {coeff: 1 coeff: -1}"),
    ("Concat", "xx", ""),
    ("Crop", "xz", "crop_param {axis: 2 offset: 1 offset: 2}"),
    ("Softmax", "x", ""),
    ("Flatten", "x", ""),
    ("Reshape", "x", "reshape_param {shape {dim: 0 dim: -1 dim: 4}}"),
    ("Permute", "x", "permute_param {order: 0 order: 2 order: 3 order: 1}"),
    ("ShuffleChannel", "x", "shuffle_channel_param {group: 2}"),
    ("Upsample", "x", "upsample_param {scale: 2}"),
]


@pytest.mark.parametrize("layer", CAFFE_LAYERS, ids=lambda layer: layer[0])
def test_a_layer_from_caffe(tmp_path, layer):
    kind, reads, settings, *weights = layer
    inputs = {name: {"x": IMAGE, "z": f(2, 6, 4, 5)}[name] for name in reads}
    text = ""
    for name, array in inputs.items():
        shape = " ".join(f"dim: {n}" for n in array.shape)
        text += f'layer {{name: "{name}" type: "Input" top: "{name}"'
        text += f" input_param {{shape {{{shape}}}}}}}"
    bottoms = " ".join(f'bottom: "{name}"' for name in reads)
    text += f'layer {{name: "y" type: "{kind}" {bottoms} top: "y" {settings}}}'
    (tmp_path / "m.prototxt").write_text(text)
    source = tmp_path / "m.caffemodel"
    source.write_bytes(field(100, field(1, "y"), *map(caffe_blob, weights)))
    check(convert(source, "--prototxt", tmp_path / "m.prototxt", kind="CAFFE"), inputs)


def tf_node(name, op, *inputs, **attributes):
    """A NodeDef. An attribute is an encoded AttrValue."""
    pairs = [
        field(5, field(1, key), field(2, value)) for key, value in attributes.items()
    ]
    return field(
        1, field(1, name), field(2, op), *(field(3, x) for x in inputs), *pairs
    )


@pytest.mark.parametrize("start", [0, 4, 9])
def test_a_loop_from_tensorflow(tmp_path, start):
    real = field(6, 1)
    frame = {"frame_name": field(2, "w/while_context"), "T": real}
    scalar = {"dtype": real, "shape": field(7, field(2, field(1, 1)))}
    nodes = [tf_node(name, "Placeholder", **scalar) for name in "ixns"]
    for name in "ns":
        nodes.append(
            tf_node(f"w/{name}", "Enter", name, is_constant=field(5, 1), **frame)
        )
    nodes += [
        tf_node("w/less", "Less", "w/i_merge", "w/n", T=real),
        tf_node("w/go", "LoopCond", "w/less"),
    ]
    for name, update in {
        "i": ["Add", "w/i_now", "w/s"],
        "x": ["Sin", "w/x_now"],
    }.items():
        w = f"w/{name}_"
        nodes += [
            tf_node(w + "enter", "Enter", name, is_constant=field(5, 0), **frame),
            tf_node(w + "merge", "Merge", w + "enter", w + "next", T=real),
            tf_node(w + "switch", "Switch", w + "merge", "w/go", T=real),
            tf_node(w + "now", "Identity", w + "switch:1", T=real),
            tf_node(w + "new", *update, T=real),
            tf_node(w + "next", "NextIteration", w + "new", T=real),
            tf_node(w + "exit", "Exit", w + "switch", T=real),
        ]
    nodes.append(tf_node("y", "Mul", "w/i_exit", "w/x_exit", T=real))
    (tmp_path / "m.pb").write_bytes(b"".join(nodes))
    i, x = start, 1.0
    while i < 5:
        i, x = i + 2, np.sin(x)
    inputs = {
        k: np.float32([v]) for k, v in {"i": start, "x": 1, "n": 5, "s": 2}.items()
    }
    check(convert(tmp_path / "m.pb", kind="TF"), inputs, {"y": np.float32([i * x])})


def test_a_calibrated_model_is_within_two_steps(tmp_path):
    net, image = Net(), IMAGE[:1]
    x = net.Relu(net.Conv(image, c(16, 6, 3, 3), c(16)))
    y = net.Conv(net.Conv(x, c(16, 1, 3, 3), c(16), group=16), c(8, 16, 1, 1), c(8))
    path = from_onnx(tmp_path, net, y)
    calibrate(path, "v0", [f(*image.shape) for _ in range(8)])
    # Past the calibrated range, where a model in floats would differ.
    inputs = {"v0": image * 3}
    expected = mnn(path, inputs)[y]
    with serve(path) as server:
        actual = server.infer("m", inputs)[y]
    step = np.diff(np.unique(expected)).min()
    assert step > np.abs(expected).max() / 256
    np.testing.assert_allclose(actual, expected, rtol=0, atol=2.01 * step)
