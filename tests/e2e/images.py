"""Image files for the tests, and what Pillow makes of them.

tests/golden/image_models.json has the answers that transformers gave for some.
record_image_models.py writes it.
"""

import functools
import importlib.util
import io
import json
import struct
import zlib
from pathlib import Path

import numpy as np
import safetensors.numpy
from PIL import Image, ImageOps

GOLDEN = Path(__file__).parents[1] / "golden/image_models.json"
ORIENTATION = 0x0112


@functools.cache
def recorded():
    return json.loads(GOLDEN.read_text())


def photograph(name):
    """scikit-learn has two: china and flower."""
    package = Path(importlib.util.find_spec("sklearn").origin).parent
    return Image.open(package / f"datasets/images/{name}.jpg")


def pattern(width, height, seed=0):
    """Noise over gradients, which overshoots when it is resized."""
    y, x = np.mgrid[:height, :width]
    smooth = np.stack([x * 255 / width, y * 255 / height, (x + y) * 7 % 256], -1)
    noise = np.random.default_rng(seed).integers(-90, 90, smooth.shape)
    return Image.fromarray(np.clip(smooth + noise, 0, 255).astype(np.uint8))


def encode(image, kind="PNG", orientation=None, **options):
    if orientation:
        options["exif"] = Image.Exif()
        options["exif"][ORIENTATION] = orientation
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def png_chunk(kind, content):
    checked = kind + content
    return struct.pack(">I", len(content)) + checked + zlib.crc32(checked).to_bytes(4)


def png_file(width, height, data, bits=8, colour=2, interlace=0):
    header = struct.pack(">IIBBBBB", width, height, bits, colour, 0, 0, interlace)
    chunks = [(b"IHDR", header), (b"IDAT", zlib.compress(data)), (b"IEND", b"")]
    return b"\x89PNG\r\n\x1a\n" + b"".join(png_chunk(*chunk) for chunk in chunks)


def unusual_png(image, bits=8, interlaced=False):
    """Pillow writes neither 16-bit colour nor interlacing."""
    pixels = np.array(image)
    if bits == 16:
        pixels = (pixels.astype(np.uint16) * 256 + 77).astype(">u2")
    adam7 = [(0, 0, 8, 8), (0, 4, 8, 8), (4, 0, 8, 4), (0, 2, 4, 4), (2, 0, 4, 2)]
    adam7 += [(0, 1, 2, 2), (1, 0, 2, 1)]
    data = b"".join(
        b"\0" + row.tobytes()
        for top, left, down, across in (adam7 if interlaced else [(0, 0, 1, 1)])
        for row in pixels[top::down, left::across]
        if row.size
    )
    colour = 0 if image.mode == "L" else 2
    return png_file(*image.size, data, bits, colour, int(interlaced))


def with_alpha(image):
    image = image.copy()
    image.putalpha(Image.linear_gradient("L").resize(image.size))
    return image


def lying_down(image):
    return image.transpose(Image.Transpose.ROTATE_90)


# Each makes a file of an RGB image.
KINDS = {
    "jpeg": lambda x: encode(x, "JPEG", quality=90),
    "jpeg-444": lambda x: encode(x, "JPEG", subsampling=0),
    "jpeg-grey": lambda x: encode(x.convert("L"), "JPEG"),
    "jpeg-cmyk": lambda x: encode(with_alpha(x).convert("CMYK"), "JPEG"),
    "jpeg-black-ink": lambda x: encode(
        Image.merge("CMYK", [*ImageOps.invert(x).split(), x.split()[1]]), "JPEG"
    ),
    "jpeg-progressive": lambda x: encode(x, "JPEG", progressive=True),
    "jpeg-restarts": lambda x: encode(x, "JPEG", restart_marker_blocks=3),
    "jpeg-turned": lambda x: encode(lying_down(x), "JPEG", orientation=6),
    "png": encode,
    "png-grey": lambda x: encode(x.convert("L")),
    "png-grey-alpha": lambda x: encode(with_alpha(x.convert("L"))),
    "png-1-bit": lambda x: encode(x.convert("1")),
    "png-palette": lambda x: encode(x.quantize(200), transparency=3),
    "png-small-palette": lambda x: encode(x.quantize(13), bits=4),
    "png-alpha": lambda x: encode(with_alpha(x)),
    "png-16-bits": lambda x: unusual_png(x, bits=16),
    "png-interlaced": lambda x: unusual_png(x, interlaced=True),
    "png-turned": lambda x: encode(lying_down(x), orientation=6),
    "webp": lambda x: encode(x, "WEBP", quality=90),
    "webp-lossless": lambda x: encode(x, "WEBP", lossless=True, method=0),
    "webp-alpha": lambda x: encode(with_alpha(x), "WEBP"),
    "webp-turned": lambda x: encode(lying_down(x), "WEBP", orientation=6),
    "webp-animated": lambda x: encode(
        x, "WEBP", save_all=True, append_images=[ImageOps.invert(x)]
    ),
}


def upright(file):
    """As transformers' pipelines load one."""
    return ImageOps.exif_transpose(Image.open(io.BytesIO(file))).convert("RGB")


def files(*contents):
    return np.array(contents, object)


SAMPLES = [(70, 45), (31, 90)]


def samples():
    return [encode(pattern(*size)) for size in SAMPLES]


def fingerprint(array):
    return [*array.shape, zlib.crc32(np.ascontiguousarray(array, np.float32))]


def random_weight(name, shape):
    """The same for the same name."""
    values = np.random.default_rng(zlib.crc32(name.encode())).uniform(-1, 1, shape)
    if name.endswith(("running_var", "normalization.weight")) or "layernorm" in name:
        return (1 + values / 4).astype(np.float32)
    return (values * 2 / np.sqrt(np.prod(shape[1:]) + 4)).astype(np.float32)


def write_folder(folder, description):
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in description["files"].items():
        (folder / name).write_text(json.dumps(content))
    weights = {k: random_weight(k, v) for k, v in description["tensors"].items()}
    safetensors.numpy.save_file(weights, folder / "model.safetensors", {"format": "pt"})
    return folder


def small_classifier(folder, case="resnet"):
    return write_folder(folder, recorded()["random"][case])


def preprocessor(name, settings, config=""):
    """The files of a model that only preprocesses, for harness.lay_out."""
    settings = {"image_processor_type": "ViTImageProcessor"} | settings
    return {
        f"{name}/config.pbtxt": 'backend: "image_preprocessor" ' + config,
        f"{name}/1/preprocessor_config.json": json.dumps(settings),
    }
