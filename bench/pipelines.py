"""From a JPEG to a class, and the cost of an ensemble's step."""

import http.client
import importlib.util
import io
import json
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import helper
from PIL import Image, ImageOps
from report import Settings, row, table
from servers import Server, served
from timing import alternate, median_ms

THREADS = 2
# As in microsoft/resnet-50's preprocessor_config.json.
EDGE, CROP = 256, 224
MEAN, DEVIATION = np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], "f")


def photograph(width: int, height: int) -> bytes:
    """One of scikit-learn's, repeated so that a large one has as much detail."""
    package = importlib.util.find_spec("sklearn")
    assert package is not None
    tile = Image.open(Path(str(package.origin)).parent / "datasets/images/china.jpg")
    pixels = np.tile(tile.resize((1280, 960) if width > 640 else (640, 480)), (4, 4, 1))
    file = io.BytesIO()
    Image.fromarray(pixels[:height, :width]).save(file, "JPEG", quality=90)
    return file.getvalue()


def with_pillow(session: onnxruntime.InferenceSession, file: bytes) -> float:
    """The best class's score."""
    image = Image.open(io.BytesIO(file))
    ImageOps.exif_transpose(image, in_place=True)
    width, height = (EDGE * side // min(image.size) for side in image.size)
    left, top = (width - CROP) // 2, (height - CROP) // 2
    resized = np.asarray(image.resize((width, height), Image.Resampling.BICUBIC))
    pixels = resized[top : top + CROP, left : left + CROP] / np.float32(255)
    batch = ((pixels - MEAN) / DEVIATION).transpose(2, 0, 1)[None]
    (logits,) = session.run(None, {"pixel_values": np.ascontiguousarray(batch)})
    return float(1 / np.exp(logits - logits.max()).sum())


def with_inlay(connection: http.client.HTTPConnection, file: bytes) -> float:
    connection.request("POST", "/predict", file, {"Content-Type": "image/jpeg"})
    return float(json.load(connection.getresponse())[0]["score"])


def images(settings: Settings) -> None:
    def timed(classify: Callable[[bytes], float], file: bytes) -> float:
        time.sleep(0.06)  # The last engine's threads spin for up to 50 ms.
        return median_ms(partial(classify, file), settings.seconds)

    table(
        "From a JPEG to a class, two threads",
        *("Pixels", "File", "Inlay ms", "Pillow and ONNX Runtime ms", "Speed-up"),
        "Spread",
    )
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = THREADS
    export = settings.folder / "resnet50_hub.onnx"
    theirs = partial(with_pillow, onnxruntime.InferenceSession(export, options))
    with served("hf://microsoft/resnet-50", f"--threads={THREADS}") as server:
        ours = partial(with_inlay, http.client.HTTPConnection(server.http_address))
        for width, height in (4000, 3000), (640, 480):
            file = photograph(width, height)
            assert abs(ours(file) - theirs(file)) < 1e-3
            result = alternate(
                partial(timed, ours, file),
                partial(timed, theirs, file),
                settings.rounds,
            )
            row(f"{width} x {height}", f"{len(file) / 1e6:.2f} MB", *result.cells())


def save_chain(folder: Path, length: int) -> None:
    steps = [
        f'step {{ model_name: "negate" input_map {{ key: "x" value: "t{i}" }}'
        f' output_map {{ key: "y" value: "t{i + 1}" }} }}'
        for i in range(length)
    ]
    (folder / f"chain{length}").mkdir()
    (folder / f"chain{length}/config.pbtxt").write_text(
        f'input {{ name: "t0" }} output {{ name: "t{length}" }}'
        f" ensemble_scheduling {{ {' '.join(steps)} }}"
    )


def chain_ms(server: Server, length: int, floats: int, seconds: float) -> float:
    report = server.load(f"chain{length}", seconds, f"--shape=t0={floats}")
    return float(report["p50_ms"])


def steps(settings: Settings) -> None:
    table("One more step, its own model included", "Floats", "Steps", "µs", "Spread")
    x, y = (helper.make_tensor_value_info(name, 1, ["n"]) for name in "xy")
    graph = helper.make_graph([helper.make_node("Neg", ["x"], ["y"])], "g", [x], [y])
    with tempfile.TemporaryDirectory() as folder:
        onnx.save(helper.make_model(graph), Path(folder, "negate.onnx"))
        for length in 1, 11, 101:
            save_chain(Path(folder), length)
        with served(folder, f"--threads={THREADS}") as server:
            # The larger tensor sends each step through the pool.
            for floats, more in (4, 10), (4, 100), (8192, 10), (8192, 100):
                result = alternate(
                    partial(chain_ms, server, 1, floats, settings.seconds / 2),
                    partial(chain_ms, server, 1 + more, floats, settings.seconds / 2),
                    settings.rounds,
                )
                each = np.subtract(result.second, result.first) * 1000 / more
                spread = f"{each.min():.1f} to {each.max():.1f}"
                row(floats, more, f"**{np.median(each):.1f}**", spread)


SUITES = (images, steps)
