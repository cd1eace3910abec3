"""Decoding and resizing, against Pillow and transformers."""

import io
import itertools
import random
import struct
from concurrent.futures import ThreadPoolExecutor

import harness
import images
import numpy as np
import pytest
from images import KINDS, encode, files, pattern
from onnx import helper
from PIL import Image

BARE = {"do_rescale": False, "do_normalize": False}
OPERATORS = {
    "RGB": ("ImageDecoder", {}),
    "BGR": ("ImageDecoder", {"pixel_format": "BGR"}),
    "L": ("ImageDecoder", {"pixel_format": "Grayscale"}),
    "extension": ("DecodeImage", {"domain": "com.microsoft.extensions"}),
}


def save_decoder(path, operator, options):
    graph = helper.make_graph(
        [helper.make_node(operator, ["file"], ["y"], **options)],
        "decoder",
        [helper.make_tensor_value_info("file", 2, ["bytes"])],
        [helper.make_tensor_value_info("y", 2, ["height", "width", "channels"])],
    )
    path.write_bytes(helper.make_model(graph).SerializeToString())


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("images")
    harness.lay_out(folder, images.preprocessor("whole", BARE | {"do_resize": False}))
    harness.lay_out(folder, images.preprocessor("small", {"size": 8}))
    harness.lay_out(
        folder, images.preprocessor("wide", {"size": {"shortest_edge": 99}})
    )
    for name, case in images.recorded()["processors"].items():
        harness.lay_out(folder, images.preprocessor(name, case["file"]))
    for name, operator in OPERATORS.items():
        save_decoder(folder / f"{name}.onnx", *operator)
    with harness.serve(folder, "--exit-on-error=true") as running:
        yield running


def pixels(server, model, *contents):
    values = server.infer(model, {"image": files(*contents)})["pixel_values"]
    return values.transpose(0, 2, 3, 1)


def refusal(server, *contents, model="small"):
    status, message = harness.refusal(pixels, server, model, *contents)
    assert status == "INVALID_ARGUMENT"
    return message


@pytest.mark.parametrize("kind", KINDS)
def test_a_file_gives_pillows_pixels(server, kind):
    for size in [(1, 1), (67, 35), (600, 700)]:
        file = KINDS[kind](pattern(*size))
        expected = np.array(images.upright(file))
        np.testing.assert_array_equal(pixels(server, "whole", file)[0], expected)


def test_16_bit_grey_is_scaled_where_pillow_makes_it_white(server):
    grey = pattern(9, 7).convert("L")
    result = pixels(server, "whole", images.unusual_png(grey, bits=16))[0]
    np.testing.assert_array_equal(result, np.array(grey.convert("RGB")))


def test_an_orientation_is_found_wherever_pillow_finds_it(server):
    image = pattern(9, 5)
    plain = encode(image)
    little_endian = struct.pack("<2sHIHHHIII", b"II", 42, 8, 1, 0x112, 3, 1, 8, 0)
    after_pixels = plain[:-12] + images.png_chunk(b"eXIf", little_endian) + plain[-12:]
    xmp = b'<x tiff:Orientation="6"/>'
    for file in after_pixels, *(encode(image, k, xmp=xmp) for k in ("JPEG", "WEBP")):
        assert images.upright(file).size == (5, 9)
        np.testing.assert_array_equal(
            pixels(server, "whole", file)[0], images.upright(file)
        )


def test_resizing_gives_pillows_bytes(tmp_path, instruction_set):
    rng = random.Random(1)
    cases = {}
    for number, resample in enumerate(list(range(6)) * 3):
        size, crop = ([rng.randint(1, 70) for _ in range(2)] for _ in range(2))
        settings = {"size": size, "resample": resample, "crop_size": crop}
        settings["do_center_crop"] = number >= 6
        harness.lay_out(tmp_path, images.preprocessor(f"m{number}", BARE | settings))
        cases[f"m{number}"] = (size, crop if number >= 6 else size, resample)
    with harness.serve(tmp_path, *instruction_set) as server:
        for (name, case), turn in itertools.product(cases.items(), range(1, 9)):
            (height, width), crop, resample = case
            source = [rng.choice([3, 20, 300]) + rng.randrange(40) for _ in range(2)]
            file = encode(pattern(*source), orientation=turn, compress_level=0)
            top, left = (height - crop[0]) // 2, (width - crop[1]) // 2
            expected = images.upright(file).resize((width, height), resample)
            expected = expected.crop((left, top, left + crop[1], top + crop[0]))
            np.testing.assert_array_equal(
                pixels(server, name, file)[0], expected, f"{case} {source} {turn}"
            )


@pytest.mark.parametrize("name", images.recorded()["processors"])
def test_a_class_gives_transformers_values(server, name):
    results = [
        server.infer(name, {"image": files(file)})["pixel_values"]
        for file in images.samples()
    ]
    expected = images.recorded()["processors"][name]["answers"]
    assert [images.fingerprint(result) for result in results] == expected


@pytest.mark.parametrize("name", OPERATORS)
def test_an_operator_decodes_and_leaves_it_as_it_lies(server, name):
    for kind in "jpeg-turned", "png-alpha", "webp":
        file = KINDS[kind](pattern(900, 500))
        image = Image.open(io.BytesIO(file)).convert("RGB")
        expected = np.array(image.convert("L"))[..., None] if name == "L" else image
        if name in ("BGR", "extension"):
            expected = np.array(expected)[..., ::-1]
        result = server.infer(name, {"file": np.frombuffer(file, np.uint8)})["y"]
        np.testing.assert_array_equal(result, expected)


@pytest.mark.parametrize("kind", KINDS)
def test_a_file_that_is_cut_short_is_refused(server, kind):
    file = KINDS[kind](pattern(90, 70))
    for length in 20, len(file) // 3, len(file) * 9 // 10:
        message = refusal(server, encode(pattern(3, 3)), file[:length])
        assert "image 1: cannot decode the " in message
        assert "cut short" in message


def test_damage_is_refused_or_harmless(server):
    rng = random.Random(2)
    refused = 0
    for kind, _ in itertools.product(KINDS, range(20)):
        file = bytearray(KINDS[kind](pattern(40, 30)))
        at = rng.randrange(len(file))
        file[at : at + 4] = rng.randbytes(4)
        try:
            assert np.abs(pixels(server, "small", bytes(file))).max() <= 1
        except harness.InferenceServerException as error:
            refused += 1
            assert error.status() == "StatusCode.INVALID_ARGUMENT"  # noqa: PT017
    assert refused > 100


def test_a_jpeg_that_has_lost_its_middle_is_refused(server):
    file = KINDS["jpeg"](pattern(200, 200))
    assert "Corrupt JPEG data" in refusal(server, file[:5000] + file[-3000:])


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"", "got 0 bytes of something else"),
        (b"http://127.0.0.1:9/mug.jpg", "a URL, which is never fetched"),
        (b"/9j/4AAQSkZJRg", "got base64"),
        (encode(pattern(4, 4), "GIF"), "expected a JPEG, PNG or WebP file, got GIF"),
        (images.png_file(20_000, 20_000, b""), "20000 x 20000 pixels, but the limit"),
        (images.png_file(2**31 - 1, 1, b""), "and 65535 on a side"),
        (images.png_file(1, 1, bytes(200_000_000)), "far more data than its pixels"),
    ],
    ids=range(7),
)
def test_what_is_no_image_or_too_large_is_named(server, content, words):
    assert words in refusal(server, content)


def test_scans_are_counted_before_decoding(server):
    file = KINDS["jpeg-progressive"](pattern(16, 16))
    last = file[file.rindex(b"\xff\xda") : -2]
    bomb = file[:-2] + last * 200 + file[-2:]
    assert "210 scans, but the limit is 100" in refusal(server, bomb)


def test_small_files_of_many_pixels_are_bounded(server):
    file = images.png_file(11_000, 11_000, b"")
    assert "2420000000 pixels in all" in refusal(server, *[file] * 20)
    plain = encode(Image.new("RGB", (6000, 6000)), "WEBP", lossless=True, method=0)
    assert "the limit for WebP is 33554432" in refusal(server, plain)


def test_a_burst_of_photographs_is_decoded_in_turn(tmp_path):
    harness.lay_out(tmp_path, images.preprocessor("small", {"size": 8}))
    file = encode(Image.new("RGB", (2000, 2000)), "JPEG", progressive=True)
    with (
        harness.serve(tmp_path, "--memory-limit=100MB", "--threads=1") as server,
        ThreadPoolExecutor(24) as pool,
    ):
        results = pool.map(lambda _: pixels(server, "small", file).max(), range(48))
        assert set(results) == {-1}


def test_results_of_no_fixed_size_are_bounded_and_must_agree(server):
    strip = encode(Image.new("RGB", (1, 60_000)))
    assert pixels(server, "small", strip).shape == (1, 8, 8, 3)
    assert "resized to 99 x 5940000" in refusal(server, strip, model="wide")
    assert "image 1: its size differs" in refusal(
        server, *images.samples(), model="wide"
    )


def test_decoding_is_charged_to_the_memory_limit(tmp_path):
    harness.lay_out(tmp_path, images.preprocessor("small", {"size": 8}))
    blank = Image.new("RGB", (5000, 5000))
    with harness.serve(tmp_path, "--memory-limit=20MB") as server:
        before = server.resident_bytes("VmHWM")
        assert pixels(server, "small", encode(blank, "JPEG")).max() == -1
        status, message = harness.refusal(
            pixels, server, "small", encode(blank, "JPEG", progressive=True)
        )
        assert (status, message[-16:]) == ("RESOURCE_EXHAUSTED", "(--memory-limit)")
        if not harness.is_sanitized():
            assert server.resident_bytes("VmHWM") - before < 20e6


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"image_processor_type": "DetrImageProcessor"}, 'got "DetrImageProcessor"'),
        ({"size": {"shortest_edge": 8, "longest_edge": 9}}, "longest edge"),
        ({"size": 0}, "size"),
        ({"do_pad": True}, "do_pad"),
        ({"do_center_crop": True}, "crop_size"),
        ({"image_std": [1, 0, 1]}, "image_std"),
        ({"image_mean": [1, 2]}, "red, green and blue"),
        ({"resample": 9}, "resample"),
    ],
)
def test_a_setting_that_is_wrong_or_unknown_is_named(tmp_path, settings, words):
    harness.lay_out(tmp_path, images.preprocessor("m", settings))
    assert words in harness.error_of("serve", tmp_path, *harness.FREE_PORTS)
