"""Writes TFLite files with TensorFlow's own converter. The weights are random.

usage: export_tflite.py FOLDER
"""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras import layers


def segmenter() -> Any:
    """DeepLab's outline: a small trunk, dilated branches, and a resize."""

    def block(x: Any, filters: int, **more: Any) -> Any:
        x = layers.SeparableConv2D(filters, 3, padding="same", use_bias=False, **more)(
            x
        )
        return layers.ReLU()(layers.BatchNormalization()(x))

    image = keras.Input((192, 192, 3), batch_size=1, name="image")
    x = layers.Conv2D(32, 3, strides=2, padding="same", activation="relu")(image)
    x = block(block(block(x, 64, strides=2), 128, strides=2), 128, dilation_rate=2)
    branches = [
        layers.Conv2D(64, 3, dilation_rate=rate, padding="same", activation="relu")(x)
        for rate in (1, 3, 6)
    ]
    classes = layers.Conv2D(21, 1)(layers.Concatenate()(branches))
    return keras.Model(image, layers.UpSampling2D(4, interpolation="bilinear")(classes))


def save(model: Any, stem: Path) -> None:
    """In float32, float16, with 8-bit weights, and wholly in int8."""
    images = np.random.default_rng(0).standard_normal(
        (8, *model.input_shape[1:]), np.float32
    )
    # Without real statistics, the signal dies out in the first layers.
    for layer in model.layers:
        if isinstance(layer, layers.BatchNormalization):
            layer.momentum = 0.0
    model(images, training=True)

    def samples() -> Iterator[list[Any]]:
        yield from ([image[None]] for image in images)

    for suffix in ["", "_fp16", "_dynamic", "_int8"]:
        converter = tf.lite.TFLiteConverter.from_keras_model(model)
        if suffix:
            converter.optimizations = [tf.lite.Optimize.DEFAULT]
        if suffix == "_fp16":
            converter.target_spec.supported_types = [tf.float16]
        if suffix == "_int8":
            converter.representative_dataset = samples
        stem.with_name(f"{stem.name}{suffix}.tflite").write_bytes(converter.convert())


def movement(x: Any) -> dict[str, Any]:
    """Its batch is open, so that the converter cannot fold the fills."""
    margins = [[1, 1], [0, 2]]
    batches = tf.space_to_batch_nd(x, [2, 2], margins)
    return {
        "batches": batches,
        "space": tf.batch_to_space(-batches, [2, 2], margins),
        "fill": tf.fill(tf.shape(x)[:2], x[0, 0, 0, 0]),
        "zeros": tf.zeros_like(x),
        "eye": tf.eye(tf.shape(x)[0]),
        "sized": tf.slice(x, [0, 1, 2, 0], [-1, 2, 3, -1]),
        "strided": x[:, ::-2, 1, None],
        "unpacked": tf.unstack(x, axis=3)[1],
    }


def main() -> None:
    folder = Path(sys.argv[1])
    keras.utils.set_random_seed(0)
    function = tf.function(
        movement, input_signature=[tf.TensorSpec([None, 6, 8, 3], name="x")]
    )
    converter = tf.lite.TFLiteConverter.from_concrete_functions(
        [function.get_concrete_function()], function
    )
    (folder / "movement.tflite").write_bytes(converter.convert())
    image = keras.Input((224, 224, 3), batch_size=1, name="image")
    save(
        keras.applications.MobileNetV2(
            input_tensor=image, weights=None, classifier_activation=None
        ),
        folder / "keras_mobilenet_v2",
    )
    save(segmenter(), folder / "keras_segmenter")


if __name__ == "__main__":
    main()
