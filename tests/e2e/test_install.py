"""What `cmake --install` and CPack make, and the examples."""

import re
import sys

import harness
import pytest
from harness import BUILD, ROOT, lay_out, run, save_model, serve
from onnx.helper import make_node
from PIL import Image
from text_models import download

EXAMPLES = ROOT / "examples"


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("prefix")
    run("cmake", "--install", BUILD, "--prefix", folder)
    return folder


def test_a_project_outside_the_tree_builds_against_both_libraries(
    prefix, server, tmp_path
):
    sanitizers = "-fsanitize=address,undefined -fno-sanitize=vptr"
    libraries = harness.build_setting("CMAKE_PREFIX_PATH", optional=True)
    run(
        "cmake",
        "-S",
        EXAMPLES,
        "-B",
        tmp_path,
        "-GNinja",
        f"-DCMAKE_PREFIX_PATH={prefix};{libraries}",
        f"-DCMAKE_CXX_COMPILER={harness.build_setting('CMAKE_CXX_COMPILER')}",
        *([f"-DCMAKE_CXX_FLAGS={sanitizers}"] if harness.is_sanitized() else []),
    )
    run("cmake", "--build", tmp_path)
    assert "is a 6" in run(tmp_path / "classify", server.address).stdout
    assert (
        "is a 1"
        in run(tmp_path / "embedded", prefix / "share/inlay/digits.onnx").stdout
    )


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("s", "serve status"),
        ("--v", "--version"),
        ("serve m.onnx --grpc-p", "--grpc-port"),
        ("serve m", ""),
    ],
)
def test_completion(prefix, words, expected):
    script = f"""source share/bash-completion/completions/inlay
        COMP_WORDS=(inlay {words}) COMP_CWORD={len(words.split())}
        _inlay bin/inlay; echo "${{COMPREPLY[*]}}" """
    assert run("bash", "-c", script, cwd=prefix).stdout.strip() == expected


def test_the_version_names_the_build_and_the_instruction_set(server):
    text = harness.inlay("--version").stdout
    version, target = re.fullmatch(r"inlay (\S+) \(build \w+, (\S+)\)\n", text).groups()
    assert f'{{instruction_set="{target}",version="{version}"}}' in server.scrape()


def test_the_package_depends_on_its_libraries(tmp_path):
    if not harness.has_debian_libraries():
        pytest.skip("the package is made with Debian's libraries")
    run(
        "cpack",
        "--config",
        BUILD / "CPackConfig.cmake",
        "-B",
        tmp_path,
        "-D",
        "CPACK_COMPONENTS_ALL=server",
    )
    (package,) = tmp_path.glob("inlay_*.deb")
    assert "libgrpc++" in run("dpkg-deb", "--field", package, "Depends").stdout
    assert (
        "systemd/system/inlay.service" in run("dpkg-deb", "--contents", package).stdout
    )


def test_search(tmp_path):
    lines = ["The bank raised its rate.", "", "A man plays the guitar.", "|--|", "Snow"]
    (tmp_path / "lines").write_text("\n".join(lines * 2))
    model = "sentence-transformers/all-MiniLM-L6-v2"
    download(model, "config.json")
    with serve(f"hf://{model}") as server:
        command = [EXAMPLES / "search/search.py", tmp_path / "lines", "live music"]
        found = run(sys.executable, *command, "--server", server.http_address).stdout
    ranked = [line.split("  ")[1] for line in found.splitlines()]
    assert (ranked[0], sorted(ranked)) == (lines[2], sorted(lines[::2]))


def test_image_classification(tmp_path):
    """With a model that scores each colour by its mean."""
    config = 'output { name: "scores" label_filename: "labels.txt" }'
    lay_out(
        tmp_path,
        {"resnet50/config.pbtxt": config, "resnet50/labels.txt": "red\ngreen\nblue"},
    )
    mean = make_node("ReduceMean", ["image"], ["scores"], axes=[2, 3], keepdims=0)
    save_model(
        tmp_path / "resnet50/model.onnx",
        [mean],
        {"image": ("f", [1, 3, 224, 224])},
        {"scores": ("f", [1, 3])},
    )
    Image.new("RGB", (300, 200), "blue").save(tmp_path / "photo.png")
    with serve(tmp_path) as server:
        text = run(
            sys.executable,
            EXAMPLES / "images/classify.py",
            tmp_path / "photo.png",
            "--server",
            server.http_address,
        ).stdout
    assert text.splitlines() == ["2.64  blue", "-2.04  green", "-2.12  red"]
