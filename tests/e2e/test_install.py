"""What `cmake --install` and CPack make, and the examples."""

import re
import shutil
import sys

import five_jobs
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


@pytest.fixture(scope="module")
def package(tmp_path_factory):
    if not harness.has_debian_libraries():
        pytest.skip("the package is made with Debian's libraries")
    folder = tmp_path_factory.mktemp("package")
    flags = ["-B", folder, "-D", "CPACK_COMPONENTS_ALL=server"]
    run("cpack", "--config", BUILD / "CPackConfig.cmake", *flags)
    (file,) = folder.glob("inlay_*.deb")
    return file


def test_the_package_depends_on_its_libraries_and_on_certificates(package):
    depends = run("dpkg-deb", "--field", package, "Depends").stdout
    assert "libgrpc++" in depends
    assert "ca-certificates" in depends


def start_service(package, folder, arguments="", token=None):
    """Unpacks it beside its dependencies alone, and does as its unit says.

    Returns that root, and the service's command.
    """
    run("dpkg-deb", "--extract", package, folder)
    needed = re.findall(r"/\S+", run("ldd", folder / "usr/bin/inlay").stdout)
    needed.append("/etc/ssl/certs/ca-certificates.crt")
    run("cp", "--parents", "--dereference", "-t", folder, *needed)
    unit = (folder / "usr/lib/systemd/system/inlay.service").read_text()
    for specifier, path in {"%C": "/var/cache", "%S": "/var/lib", "%d": "/run"}.items():
        unit = unit.replace(specifier, path)

    def words(key):
        return " ".join(re.findall(rf"^{key}=(.*)", unit, re.MULTILINE)).split()

    env = dict(pair.split("=") for pair in words("Environment"))
    root = five_jobs.Root(folder, env | {"PATH": "/usr/bin"})
    root.make_writable("/var/cache/" + "".join(words("CacheDirectory")))
    root.make_writable("/var/lib/" + "".join(words("StateDirectory")))
    (root / words("ExecStartPre")[-1]).mkdir(parents=True)
    lay_out(root / "/run", dict.fromkeys(words("LoadCredential"), token or "\n"))
    return root, " ".join(words("ExecStart")).replace("$ARGS", arguments).split()


@five_jobs.needs_shipped_build
def test_the_installed_package_does_the_five_jobs(package, tmp_path):
    root, command = start_service(package, tmp_path, " ".join(five_jobs.HUB_FLAGS))
    five_jobs.save_irises(root / "/srv/inlay/irises.json")
    shutil.copy(root / "/usr/share/inlay/digits.onnx", root / "/srv/inlay")
    root.seed_cache()
    with root.serve(*command) as server:
        five_jobs.check_all(server)
        flags = ["--input=image=/usr/share/inlay/seven.npy", "--server", server.address]
        assert "at [0,7]" in root.run("inlay", "infer", "digits", *flags).stdout


@five_jobs.needs_shipped_build
@pytest.mark.parametrize("token", [None, "hf_secret"])
def test_the_service_gives_the_hub_its_token(package, tmp_path, token):
    root, command = start_service(package, tmp_path, token=token)
    assert root.token_sent_by(*command) == (token and f"Bearer {token}")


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
