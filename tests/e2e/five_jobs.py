"""A model and a right answer for each job, and a root to serve them from."""

import contextlib
import http.server
import os
import shutil
import threading
import urllib.error
import urllib.request

import harness
import images
import language_models
import numpy as np
import pytest
import xgboost
from harness import DEMO, json_request, wait_until
from sklearn.datasets import load_iris
from text_models import download

USER = 10001
HUB_MODELS = {
    "text": "sentence-transformers/all-MiniLM-L6-v2",
    "images": "microsoft/resnet-50",
    "generation": language_models.PUBLISHED,
}
HUB_FLAGS = [f"--model-repository=hf://{name}" for name in HUB_MODELS.values()]
# How this machine reaches the hub. Its authorities are left for the root to have.
HUB_ENV = {
    name: value
    for name, value in os.environ.items()
    if name.endswith(("_proxy", "_PROXY"))
    or name in ("HF_ENDPOINT", "HF_HUB_ETAG_TIMEOUT", "HF_HUB_DOWNLOAD_TIMEOUT")
}

needs_shipped_build = pytest.mark.skipif(
    harness.is_sanitized() or not harness.has_debian_libraries(),
    reason="what is shipped is a plain build with Debian's libraries",
)


def published(job):
    return download(HUB_MODELS[job], "*.json", "model.safetensors")


def save_irises(path):
    model = xgboost.XGBClassifier(n_estimators=5, n_jobs=1)
    model.fit(*load_iris(return_X_y=True)).save_model(path)


def save_local_models(folder):
    folder.mkdir(parents=True, exist_ok=True)
    shutil.copy(DEMO / "digits.onnx", folder)
    save_irises(folder / "irises.json")


def post(server, path, body):
    status, reply = server.http(path, body)
    assert status == 200, reply
    return reply


def check_tensors(server, name="digits"):
    outputs = server.infer(name, {"image": np.load(DEMO / "seven.npy")})
    assert outputs["probabilities"].argmax() == 7


def check_tables(server, name="irises"):
    rows = np.array([[5.1, 3.5, 1.4, 0.2], [6.5, 3.0, 5.5, 1.8]], "f")
    reply = post(server, f"/v2/models/{name}/infer", json_request({"input": rows}))
    assert reply["outputs"][0]["data"] == [0, 2]


def check_text(server, name="all-MiniLM-L6-v2"):
    texts = ["live music", "A man plays the guitar.", "The bank raised its rate."]
    reply = post(server, "/v1/embeddings", {"model": name, "input": texts})
    query, near, far = (np.array(each["embedding"]) for each in reply["data"])
    assert query @ near > query @ far + 0.1


def check_images(server, name="resnet-50"):
    file = images.KINDS["jpeg"](images.photograph("flower"))
    label, _ = images.recorded()["published"][HUB_MODELS["images"]]["flower jpeg"][0]
    assert post(server, f"/models/{name}/predict", file)[0]["label"] == label


def check_generation(server, name="SmolLM2-135M-Instruct"):
    messages = [{"role": "user", "content": "What is the capital of France?"}]
    body = {"model": name, "messages": messages, "temperature": 0, "max_tokens": 8}
    reply = post(server, "/v1/chat/completions", body)
    assert "Paris" in reply["choices"][0]["message"]["content"]


CHECKS = {
    "tensors": check_tensors,
    "tables": check_tables,
    "text": check_text,
    "images": check_images,
    "generation": check_generation,
}


def check_all(server):
    for check in CHECKS.values():
        check(server)


def status_of(server, path):
    try:
        with urllib.request.urlopen(f"http://{server.http_address}{path}") as reply:
            return reply.status
    except urllib.error.HTTPError as error:
        return error.code


class Root:
    """A root file system, whose programs run as a user who owns none of it.

    Without root's rights, a user namespace stands in, and that user owns it all.
    """

    def __init__(self, folder, env, directory="/"):
        self.folder, self.directory = folder, directory
        self.env = env | HUB_ENV
        folder.chmod(0o755)
        for name in "/etc/hosts", "/etc/resolv.conf":
            shutil.copy(name, self / name)

    def __truediv__(self, path):
        return self.folder / path.lstrip("/")

    def make_writable(self, path):
        (self / path).mkdir(parents=True, exist_ok=True)
        (self / path).chmod(0o1777)

    def seed_cache(self):
        """With the weights alone, so that a start still downloads the other files."""
        for job in HUB_MODELS:
            snapshot = published(job)
            weights = (snapshot / "model.safetensors").resolve()
            folder = self.env["HF_HOME"]
            for part in "hub", snapshot.parents[1].name, "blobs":
                self.make_writable(folder := f"{folder}/{part}")
            # A hard link would change its stamp, and hold up another test's load.
            shutil.copy(weights, self / folder / weights.name)

    def command(self, *command):
        user = [f"--setuid={USER}", f"--setgid={USER}"]
        if os.geteuid() != 0:
            user = [f"--map-user={USER}", f"--map-group={USER}"]
        places = [f"--root={self.folder}", f"--wd={self.directory}"]
        return [shutil.which("unshare"), *places, *user, *command]

    def run(self, *command, expect=0, **env):
        return harness.run(*self.command(*command), expect=expect, env=self.env | env)

    @contextlib.contextmanager
    def serve(self, *command):
        """Yields a server that is ready, on free ports of loopback."""
        start = self.command(*command, "--host=127.0.0.1")
        with harness.serve(start=start, env=self.env) as server:
            wait_until(lambda: status_of(server, "/v2/health/ready") == 200)
            yield server

    def token_sent_by(self, *command):
        """What a hub is told when a start asks it for a model."""
        with refusing_host() as (url, requests):
            more = ["hf://owner/private", "--host=127.0.0.1", *harness.FREE_PORTS]
            self.run(*command, *more, expect=1, HF_ENDPOINT=url, no_proxy="*")
        return requests[0].headers["Authorization"]


@contextlib.contextmanager
def refusing_host():
    """Yields the URL of a hub or a proxy on loopback, and what it has been asked."""
    requests = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def refuse(self):
            requests.append(self)
            self.send_error(403)

        do_HEAD = do_CONNECT = refuse

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", requests
        finally:
            server.shutdown()
