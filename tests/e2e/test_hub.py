"""hf:// paths, against a hub of the test's own on loopback."""

import contextlib
import hashlib
import http.server
import os
import pty
import threading
import urllib.parse

import huggingface_hub
import pytest
from harness import (
    FREE_PORTS,
    SERVE,
    background,
    error_of,
    inlay,
    lay_out,
    reserved_ports,
    serve,
)
from text_models import answers, assert_agrees, edit_json, embed, small_model

MODEL = "hf://owner/small"
WEIGHTS = "model.safetensors"


class Handler(http.server.BaseHTTPRequestHandler):
    """As the hub does, it sends for a large file to a store on another port."""

    def log_message(self, *_):
        pass

    def reply(self, status, **headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()

    def do_HEAD(self):
        self.do_GET()

    def do_GET(self):
        hub = self.server.hub
        *_, revision, name = self.path.split("/", 5)
        is_store = self.server is hub.store
        hub.requests.append((self.command, name, is_store, dict(self.headers)))
        commit = hub.refs.get(urllib.parse.unquote(revision), revision)
        if hub.status or not self.path.startswith("/owner/small/resolve/"):
            return self.reply(hub.status or 401)
        if commit not in hub.commits or name not in hub.commits[commit]:
            return self.reply(404)
        content = hub.commits[commit][name]
        if name.endswith(".safetensors") and not is_store:
            return self.reply(
                302,
                Location=url_of(hub.store) + self.path,
                X_Linked_Etag=f'"{hashlib.sha256(content).hexdigest()}"',
                X_Repo_Commit=commit,
            )
        if is_store and self.command == "HEAD":
            return self.reply(403)
        return self.send_file(content, commit, hub.faults if is_store else [])

    def send_file(self, content, commit, faults):
        fault = faults.pop(0) if faults else None
        start = int(self.headers.get("Range", "bytes=0-")[6:-1])
        start *= fault != "no ranges"
        if start >= len(content):
            return self.reply(416)
        git_hash = hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest()
        span = f"bytes {start}-{len(content) - 1}/{len(content)}"
        self.reply(
            206 if start else 200,
            ETag=f'W/"{git_hash}"',
            X_Repo_Commit=commit,
            Content_Length=len(content) - start,
            **({"Content_Range": span} if start else {}),
        )
        body = content[start:]
        body = {"cut": body[:1000], "damage": body[::-1]}.get(fault, body)
        with contextlib.suppress(ConnectionError):
            return self.wfile.write(body * (self.command == "GET"))


def url_of(server):
    return f"http://127.0.0.1:{server.server_port}"


class Hub:
    def __init__(self, folder):
        self.commits, self.refs, self.requests, self.faults = {}, {}, [], []
        self.status = None
        self.home = folder / "home"
        self.cached = self.home / "hub/models--owner--small"
        self.front, self.store = self.listen(), self.listen()
        self.folder = small_model(folder / "model", "dense")
        lay_out(
            self.folder, dict.fromkeys(["pytorch_model.bin", "onnx/model.onnx"], "x")
        )
        self.publish("main")

    def listen(self):
        server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        server.hub = self
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        return server

    def publish(self, branch):
        commit = self.refs[branch] = f"{len(self.commits):040x}"
        self.commits[commit] = {
            str(path.relative_to(self.folder)): path.read_bytes()
            for path in self.folder.rglob("*.*")
        }
        return commit

    def env(self, **more):
        others = {k: v for k, v in os.environ.items() if not k.startswith("HF_")}
        own = {"HF_ENDPOINT": url_of(self.front) + "/", "HF_HOME": str(self.home)}
        return others | own | more

    def downloads(self):
        """Since it was last asked."""
        names = {name for method, name, *_ in self.requests if method == "GET"}
        self.requests.clear()
        return names

    def check_serves(self, path=MODEL, width=8, **env):
        with serve(path, env=self.env(**env)) as server:
            assert_agrees(embed(server, "small"), answers("dense")[:, :width])
            return server.log()

    def error(self, path=MODEL, **env):
        result = inlay("serve", path, *FREE_PORTS, expect=1, env=self.env(**env))
        return result.stderr.splitlines()[-1]


@pytest.fixture
def hub(tmp_path):
    hub = Hub(tmp_path)
    yield hub
    for server in (hub.front, hub.store):
        server.shutdown()
        server.server_close()


def test_only_what_is_needed_is_downloaded_once_into_the_standard_cache(hub):
    hub.check_serves()
    unneeded = {"pytorch_model.bin", "onnx/model.onnx", "3_Normalize/config.json"}
    unneeded.add("4_Dropout/config.json")
    assert hub.downloads() == set(hub.commits[hub.refs["main"]]) - unneeded
    hub.check_serves()
    assert [request[:2] for request in hub.requests] == [("HEAD", "config.json")]
    for name in (WEIGHTS, "2_Dense/config.json"):
        path = huggingface_hub.hf_hub_download(
            "owner/small", name, cache_dir=hub.home / "hub", local_files_only=True
        )
        assert os.path.samefile(
            os.path.dirname(os.path.realpath(path)), hub.cached / "blobs"
        )
        with open(path, "rb") as file:
            assert file.read() == (hub.folder / name).read_bytes()


def test_revisions(hub):
    first = hub.refs["main"]
    hub.check_serves()
    edit_json(hub.folder / "config_sentence_transformers.json", truncate_dim=3)
    hub.publish("refs/pr/1")
    hub.downloads()
    hub.check_serves(f"{MODEL}@refs/pr/1", width=3)
    assert hub.downloads() == {"config_sentence_transformers.json"}
    hub.publish("main")
    hub.check_serves(width=3)
    hub.check_serves(f"{MODEL}@{first}")
    assert "check the name and the revision" in hub.error(f"{MODEL}@absent")


def test_the_token_goes_only_to_the_hub(hub):
    log = hub.check_serves(HF_TOKEN="hf_secret\n")
    sent = {
        (store, headers.get("Authorization")) for *_, store, headers in hub.requests
    }
    assert sent == {(False, "Bearer hf_secret"), (True, None)}
    assert "hf_secret" not in log
    assert "HF_TOKEN" in hub.error("hf://owner/private")


def test_it_starts_from_the_cache_without_the_hub(hub):
    with reserved_ports(1) as (port,):
        closed = {"HF_ENDPOINT": f"http://127.0.0.1:{port}"}
        assert "cannot reach" in hub.error(**closed)
        assert "HF_HUB_OFFLINE is set" in hub.error(HF_HUB_OFFLINE="1")
        assert hub.requests == []
        hub.check_serves()
        assert "without the hub" in hub.check_serves(**closed)
    hub.requests.clear()
    hub.check_serves(HF_HUB_OFFLINE="TRUE")
    assert hub.requests == []
    hub.status = 503
    assert "answered 503" in hub.check_serves()


def test_a_cache_that_lacks_some_settings_is_not_used(hub):
    hub.check_serves()
    (hub.cached / "snapshots" / hub.refs["main"] / "sentence_bert_config.json").unlink()
    assert "lacks sentence_bert_config.json" in hub.error(HF_HUB_OFFLINE="1")


def test_other_files_in_a_snapshot_are_no_models(hub):
    hub.check_serves()
    (hub.cached / "snapshots" / hub.refs["main"] / "model.tflite").write_text("other")
    hub.check_serves()


def test_a_new_commit_that_fails_leaves_the_old_one(hub):
    hub.check_serves()
    lay_out(hub.folder, {WEIGHTS: "other weights"})
    hub.publish("main")
    hub.faults += ["damage"] * 3
    assert "checksum" in hub.check_serves()


@pytest.mark.parametrize(
    ("faults", "starts"),
    [
        (["cut"] * 4, [0, 1000, 2000, 3000, 4000]),
        (["cut", "no ranges"], [0, 1000, 0]),
        (["cut", "damage"], [0, 1000, 0]),
    ],
)
def test_a_download_resumes(hub, faults, starts):
    for name in hub.commits[hub.refs["main"]]:
        if name.endswith("/" + WEIGHTS):  # Only the encoder's are to fail.
            content = (hub.folder / name).read_bytes()
            lay_out(
                hub.cached, {f"blobs/{hashlib.sha256(content).hexdigest()}": content}
            )
    hub.faults += faults
    hub.check_serves()
    assert [
        int(headers.get("Range", "bytes=0-")[6:-1])
        for method, _, is_store, headers in hub.requests
        if is_store and method == "GET"
    ] == starts


@pytest.mark.parametrize("kept", [100, None])
def test_it_resumes_what_an_earlier_start_left(hub, kept):
    content = (hub.folder / WEIGHTS).read_bytes()
    name = f"blobs/{hashlib.sha256(content).hexdigest()}.incomplete"
    lay_out(hub.cached, {name: content[:kept]})
    hub.check_serves()
    assert hub.requests[-1][3]["Range"] == f"bytes={kept or len(content)}-"


def test_a_damaged_download_is_never_kept(hub):
    hub.faults += ["damage"] * 3
    assert (
        "model.safetensors: what came does not have the hub's checksum" in hub.error()
    )
    assert not list(hub.cached.rglob("*.safetensors")) + list(
        hub.cached.rglob("*.incomplete")
    )
    assert "HF_HUB_OFFLINE is set" in hub.error(HF_HUB_OFFLINE="1")


def test_a_terminal_gets_a_progress_bar(hub):
    edit_json(hub.folder / "tokenizer.json", padding="x" * 200_000)
    hub.publish("main")
    reader, writer = pty.openpty()
    with background(*SERVE, MODEL, *FREE_PORTS, env=hub.env(), stderr=writer):
        os.close(writer)
        shown = b""
        while b"serving gRPC" not in shown:
            shown += os.read(reader, 4096)
    os.close(reader)
    assert b"\rtokenizer.json [" in shown
    assert b" of 0.2 MB" in shown


def test_no_client_can_start_a_download(hub, tmp_path):
    flags = [small_model(tmp_path / "local"), "--model-control-mode=explicit"]
    with serve(*flags, env=hub.env()) as server:
        load = f"/v2/repository/models/{urllib.parse.quote(MODEL, safe='')}/load"
        assert "has no model" in server.http(load, {})[1]["error"]
        for name in (MODEL, "owner/small"):
            assert server.http("/v1/embeddings", {"model": name, "input": ""})[0] == 404
    assert hub.requests == []


@pytest.mark.parametrize("name", ["", "a/b/c", "../b", "a/b@", "a/b@../c", "a/b?x"])
def test_a_bad_name(hub, name):
    error = error_of("serve", f"hf://{name}", *FREE_PORTS, env=hub.env())
    assert "expected hf://OWNER/NAME" in error
