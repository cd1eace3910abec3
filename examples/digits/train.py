"""Trains the demo model, and writes digits.onnx and seven.npy beside this file.

The data is scikit-learn's copy of "Optical Recognition of Handwritten Digits"
(E. Alpaydin and C. Kaynak, UCI Machine Learning Repository): 1,797 images of
8 x 8 pixels, each from 0 to 16. Nothing is downloaded.
"""

from pathlib import Path

import numpy as np
import onnx
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper
from sklearn.datasets import load_digits

Floats = NDArray[np.float64]
Weights = dict[str, Floats]

MAX_PIXEL = 16
FILTERS = 16
HELD_OUT = 300
EPOCHS = 60
BATCH = 32
LEARNING_RATE = 0.05
MOMENTUM = 0.9


def windows(images: Floats) -> Floats:
    """Each pixel's zero-padded 3 x 3 neighbourhood: [N, 8, 8] to [N, 8, 8, 9]."""
    padded = np.pad(images, ((0, 0), (1, 1), (1, 1)))
    return sliding_window_view(padded, (3, 3), axis=(1, 2)).reshape(-1, 8, 8, 9)


def forward(weights: Weights, patches: Floats) -> tuple[Floats, Floats, Floats]:
    """Returns the activations in 2 x 2 blocks, their maxima, and probabilities."""
    convolved = np.einsum("nyxk,fk->nfyx", patches, weights["filters"])
    active = np.maximum(convolved + weights["filter_bias"][:, None, None], 0)
    blocks = active.reshape(-1, FILTERS, 4, 2, 4, 2)
    pooled = blocks.max(axis=(3, 5), keepdims=True)
    scores = pooled.reshape(len(patches), -1) @ weights["dense"] + weights["dense_bias"]
    odds = np.exp(scores - scores.max(axis=1, keepdims=True))
    return blocks, pooled, odds / odds.sum(axis=1, keepdims=True)


def gradients(weights: Weights, patches: Floats, labels: NDArray[np.int64]) -> Weights:
    """Of the mean cross-entropy."""
    blocks, pooled, probabilities = forward(weights, patches)
    d_scores = (probabilities - np.eye(10)[labels]) / len(labels)
    d_pooled = (d_scores @ weights["dense"].T).reshape(pooled.shape)
    chosen = (blocks == pooled) & (blocks > 0)
    d_convolved = (d_pooled * chosen).reshape(-1, FILTERS, 8, 8)
    return {
        "filters": np.einsum("nfyx,nyxk->fk", d_convolved, patches),
        "filter_bias": d_convolved.sum(axis=(0, 2, 3)),
        "dense": pooled.reshape(len(labels), -1).T @ d_scores,
        "dense_bias": d_scores.sum(axis=0),
    }


def train(
    patches: Floats, labels: NDArray[np.int64], random: np.random.Generator
) -> Weights:
    weights = {
        "filters": random.normal(0, 0.4, (FILTERS, 9)),
        "filter_bias": np.zeros(FILTERS),
        "dense": random.normal(0, 0.05, (FILTERS * 4 * 4, 10)),
        "dense_bias": np.zeros(10),
    }
    velocity = {name: np.zeros_like(value) for name, value in weights.items()}
    for _ in range(EPOCHS):
        order = random.permutation(len(labels))
        for batch in np.array_split(order, len(labels) // BATCH):
            step = gradients(weights, patches[batch], labels[batch])
            for name in weights:
                velocity[name] = MOMENTUM * velocity[name] - LEARNING_RATE * step[name]
                weights[name] += velocity[name]
    return weights


def to_onnx(weights: Weights) -> onnx.ModelProto:
    # Scaling the filters lets the model take the pixels as they are.
    filters = weights["filters"].reshape(FILTERS, 1, 3, 3) / MAX_PIXEL
    node = helper.make_node
    nodes = [
        node("Conv", ["image", "filters", "filter_bias"], ["convolved"], pads=[1] * 4),
        node("Relu", ["convolved"], ["active"]),
        node("MaxPool", ["active"], ["pooled"], kernel_shape=[2, 2], strides=[2, 2]),
        node("Flatten", ["pooled"], ["features"]),
        node("Gemm", ["features", "dense", "dense_bias"], ["scores"]),
        node("Softmax", ["scores"], ["probabilities"]),
    ]
    for each in nodes:
        each.name = each.op_type.lower()
    value = helper.make_tensor_value_info
    graph = helper.make_graph(
        nodes,
        "digits",
        [value("image", TensorProto.FLOAT, ["batch", 1, 8, 8])],
        [value("probabilities", TensorProto.FLOAT, ["batch", 10])],
        [
            numpy_helper.from_array(array.astype(np.float32), name)
            for name, array in (weights | {"filters": filters}).items()
        ],
    )
    opset = helper.make_opsetid("", 17)
    model = helper.make_model(graph, opset_imports=[opset], ir_version=8)
    onnx.checker.check_model(model, full_check=True)
    return model


def main() -> None:
    digits = load_digits()
    random = np.random.default_rng(0)
    held_out, training = np.split(random.permutation(len(digits.target)), [HELD_OUT])
    patches = windows(digits.images / MAX_PIXEL)
    weights = train(patches[training], digits.target[training], random)

    guesses = forward(weights, patches[held_out])[2].argmax(axis=1)
    right = np.sum(guesses == digits.target[held_out])
    print(f"{right} of {HELD_OUT} held-out images are classified correctly")

    folder = Path(__file__).parent
    onnx.save(to_onnx(weights), folder / "digits.onnx")
    seven = digits.images[held_out[digits.target[held_out] == 7][0]]
    np.save(folder / "seven.npy", seven.astype(np.float32).reshape(1, 1, 8, 8))


if __name__ == "__main__":
    main()
