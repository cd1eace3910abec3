"""Starts servers on loopback, and puts load on them."""

import contextlib
import json
import re
import subprocess
import tempfile
import threading
import urllib.request
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tritonclient.grpc as triton
from timing import BUILD, Arrays, memory_mib
from tritonclient.utils import np_to_triton_dtype


@dataclass
class Server:
    pid: int
    address: str
    metrics_url: str
    http_address: str

    def load(self, model: str, seconds: float, *flags: str) -> Any:
        """The report of `inlay bench --server`."""
        command = [str(BUILD / "inlay"), "bench", model, "--server", self.address]
        command += ["--json", f"--seconds={seconds}", *flags]
        return json.loads(
            subprocess.run(command, check=True, capture_output=True).stdout
        )

    def sum_and_count(self, histogram: str) -> tuple[float, float]:
        """For a server with one model."""
        with urllib.request.urlopen(self.metrics_url) as response:
            pattern = rf"^inlay_{histogram}_(sum|count)\S* (\S+)"
            found = dict(re.findall(pattern, response.read().decode(), re.MULTILINE))
        return float(found["sum"]), float(found["count"])

    def post(self, path: str, body: bytes, json_length: int | None) -> None:
        length = (
            {"Inference-Header-Content-Length": str(json_length)} if json_length else {}
        )
        request = urllib.request.Request(
            f"http://{self.http_address}{path}", body, length
        )
        with urllib.request.urlopen(request) as response:
            response.read()

    def resident_mib(self) -> float:
        return memory_mib(self.pid, "VmRSS")

    def peak_mib(self) -> float:
        return memory_mib(self.pid, "VmHWM")


@contextlib.contextmanager
def started(*command: object) -> Iterator[Server]:
    parts = [str(part) for part in command]
    with subprocess.Popen(parts, stderr=subprocess.PIPE, text=True) as process:
        try:
            addresses = {"metrics": "", "HTTP": ""}
            for line in process.stderr or []:
                addresses |= dict(re.findall(r"serving (\w+) on (\S+)", line))
                if "gRPC" in addresses:
                    break
            # A full pipe would stop the server's log.
            threading.Thread(target=list, args=[process.stderr], daemon=True).start()
            yield Server(
                process.pid, addresses["gRPC"], addresses["metrics"], addresses["HTTP"]
            )
        finally:
            process.terminate()
            process.wait()


def served(model: Path | str, *flags: str) -> contextlib.AbstractContextManager[Server]:
    ports = ["--http-port=0", "--grpc-port=0", "--metrics-port=0"]
    return started(BUILD / "inlay", "serve", model, *ports, *flags)


def triton_inputs(arrays: Arrays) -> list[Any]:
    return [
        triton.InferInput(
            name, array.shape, np_to_triton_dtype(array.dtype)
        ).set_data_from_numpy(array)
        for name, array in arrays.items()
    ]


def infer(client: Any, model: str, arrays: Arrays) -> Arrays:
    result = client.infer(model, triton_inputs(arrays))
    return {o.name: result.as_numpy(o.name) for o in result.get_response().outputs}


@contextlib.contextmanager
def echo_of(server: Server, model: str, inputs: Arrays) -> Iterator[Server]:
    """A bare gRPC server that repeats what `server` says to these inputs."""
    with tempfile.TemporaryDirectory() as folder:
        with triton.InferenceServerClient(server.address) as client:
            messages = {
                Path(folder, "metadata"): client.get_model_metadata(model),
                Path(folder, "reply"): client.infer(
                    model, triton_inputs(inputs)
                ).get_response(),
            }
        for path, message in messages.items():
            path.write_bytes(message.SerializeToString())
        with started(BUILD / "bench/echo_server", *messages) as echo:
            yield echo
