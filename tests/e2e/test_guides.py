"""Follows each guide, and then the README's lines for its job, as a reader would.

Every `sh` and `console` block is run, and a `python` block is saved under the
last file name before it. In an answer, `...` stands for anything.
"""

import contextlib
import os
import re
import sysconfig
import urllib.error
import urllib.request

import harness
import pytest
from harness import ROOT, run
from text_models import download

JOBS = ["tensors", "text", "tables", "images", "generation"]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
# It goes on past the end of a line within quotes, or after a backslash.
COMMAND = r"""(?:'[^']*'|\\\n|[^'\n])+"""
FLOAT = re.compile(r"(-?\d+(?:\.\d+)?e[-+]\d+|-?\d+\.\d+)")


def agrees(answer, shown):
    """Floats may differ in their last digits, as they do between CPUs."""
    pattern, floats = "", []
    for i, part in enumerate(FLOAT.split(shown.strip())):
        if i % 2:
            pattern += r"(-?[\d.]+(?:e[-+]\d+)?)"
            floats.append(float(part))
        else:
            pattern += ".*?".join(map(re.escape, re.split(r"\s*\.\.\.\s*", part)))
    found = re.fullmatch(pattern, answer.strip(), re.DOTALL)
    return bool(found) and [float(number) for number in found.groups()] == (
        pytest.approx(floats, rel=2e-3)
    )


class Reader:
    """Has an installed Inlay, an empty folder, and a terminal for a server."""

    def __init__(self, home, ports):
        self.home = home
        self.folder = home / "empty"
        for folder in (self.folder, home / "bin", home / "share"):
            folder.mkdir()
        (home / "bin/inlay").symlink_to(harness.BUILD.resolve() / "inlay")
        (home / "share/inlay").symlink_to(harness.DEMO)
        self.http, self.grpc, metrics = ports
        self.env = os.environ | {
            "PATH": f"{home / 'bin'}:{sysconfig.get_path('scripts')}:"
            + os.environ["PATH"],
            "INLAY_HTTP_PORT": str(self.http),
            "INLAY_GRPC_PORT": str(self.grpc),
            "INLAY_METRICS_PORT": str(metrics),
            "INLAY_SERVER": f"127.0.0.1:{self.grpc}",
            # `pip install` finds the tests' own packages, and downloads none.
            "PYTHONPATH": sysconfig.get_path("purelib"),
            "PIP_NO_INDEX": "1",
        }

    def follow(self, page):
        """Checks the page's answers, and then stops its server."""
        assert "```console" in page
        for model in re.findall(r"hf://([\w./-]+)", page):
            download(model, "config.json")
        page = page.replace("localhost:8000", f"localhost:{self.http}")
        page = page.replace("localhost:8001", f"localhost:{self.grpc}")
        with contextlib.ExitStack() as self.servers:
            self.run_blocks(page)

    def run_blocks(self, page):
        for block in BLOCK.finditer(page):
            language, text = block.groups()
            if language == "python":
                name = re.findall(r"`(\w+\.py)`", page[: block.start()])[-1]
                (self.folder / name).write_text(text)
            elif language == "sh":
                for command in re.findall(COMMAND, text):
                    self.enter(command)
            else:
                assert language == "console"
                for entry in re.split(r"(?m)^\$ ", text)[1:]:
                    command = re.match(COMMAND, entry)[0]
                    self.check(command, shown=entry[len(command) :])

    def check(self, command, shown):
        answer = self.enter(command)
        assert agrees(answer, shown), f"$ {command}\n{answer}\nis shown as{shown}"

    def enter(self, command):
        """Returns its output. What it exports is kept for the next."""
        if command.startswith("inlay serve "):
            self.serve(command)
            return ""
        saved = self.home / "environment"
        script = f'{command}\nstatus=$?; env -0 > "$0"; exit $status'
        options = {"cwd": self.folder, "env": self.env}
        output = run("bash", "-o", "pipefail", "-c", script, saved, **options).stdout
        self.env = dict(x.split("=", 1) for x in saved.read_text().split("\0") if x)
        return output

    def serve(self, command):
        log = self.home / "log"
        with log.open("w") as file:
            options = {"cwd": self.folder, "env": self.env, "stderr": file}
            server = self.servers.enter_context(
                harness.background("bash", "-c", f"exec {command}", **options)
            )

        def is_ready():
            assert server.poll() is None, log.read_text()
            url = f"http://127.0.0.1:{self.http}/v2/health/ready"
            with contextlib.suppress(urllib.error.URLError):
                urllib.request.urlopen(url, timeout=harness.PATIENCE_SECONDS).close()
                return True
            return False

        harness.wait_until(is_ready)


@pytest.mark.parametrize("job", JOBS)
def test_a_guide_and_the_readme_give_the_answers_that_they_show(job, tmp_path):
    guide = (ROOT / f"docs/guides/{job}.md").read_text()
    readme = (ROOT / "README.md").read_text()
    section = re.search(rf"(?ms)^### {job.title()}$(.*?)^#", readme)[1]
    with harness.reserved_ports(3) as ports:
        reader = Reader(tmp_path, ports)
        reader.follow(guide)
        reader.follow(section)


def test_the_readmes_call_of_the_demo(server):
    section = (ROOT / "README.md").read_text().split("## Install")[1]
    arguments, shown = re.search(
        r"(?s)\$ build/inlay (.*?)\n(.*?)```", section
    ).groups()
    env = os.environ | {"INLAY_SERVER": server.address}
    assert agrees(harness.inlay(*arguments.split(), cwd=ROOT, env=env).stdout, shown)


def test_every_guide_is_followed():
    assert {path.stem for path in (ROOT / "docs/guides").iterdir()} == set(JOBS)


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        ('[{"score":0.99951,"index":7,"label":"palace"}]\n', True),
        ('[{"score":0.9,"index":7,"label":"palace"}]', False),
        ('[{"score":0.9995,"index":8,"label":"palace"}]', False),
        ('[{"score":0.9995,"index":7,"label":"tray"}]', False),
        ("", False),
    ],
)
def test_only_a_right_answer_agrees(answer, expected):
    assert agrees(answer, '[{"score":0.9995,"index":7, ... "palace"}]') == expected
