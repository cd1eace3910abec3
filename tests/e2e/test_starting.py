"""What a server does before it is ready, and the addresses that it listens on."""

import contextlib
import json
import os
import re
import shutil
import socket
import urllib.error
import urllib.request

import ensembles
import harness
import numpy as np
import pytest
import tritonclient.grpc as triton
from harness import BUILD, DEMO, error_of, inlay, serve, wait_until

DIGITS = DEMO / "digits.onnx"
SEVEN = {"image": np.load(DEMO / "seven.npy")}


def has_ipv6():
    with (
        contextlib.suppress(OSError),
        socket.create_server(("::1", 0), family=socket.AF_INET6),
    ):
        return True
    return False


def status_of(address, path, body=None):
    try:
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(f"http://{address}{path}", body) as reply:
            return reply.status
    except urllib.error.HTTPError as error:
        return error.code


@contextlib.contextmanager
def held_at_the_hub(command, log):
    """Yields the HTTP and gRPC ports of a start that waits for a silent hub."""
    with (
        socket.create_server(("127.0.0.1", 0)) as hub,
        harness.reserved_ports(2) as ports,
        log.open("w") as file,
    ):
        env = os.environ | {
            "HF_ENDPOINT": f"http://127.0.0.1:{hub.getsockname()[1]}",
            "HF_HOME": str(log.parent),
            "HF_HUB_ETAG_TIMEOUT": "999",
            "no_proxy": "*",
        }
        flags = [
            f"--http-port={ports[0]}",
            f"--grpc-port={ports[1]}",
            "--metrics-port=0",
            "--host=127.0.0.1",
        ]
        with harness.background(
            BUILD / "inlay", command, DIGITS, "hf://a/b", *flags, env=env, stderr=file
        ) as process:
            hub.settimeout(harness.PATIENCE_SECONDS)
            with hub.accept()[0]:
                yield ports
                process.terminate()
                assert process.wait(harness.PATIENCE_SECONDS) == 0


def test_serve_is_live_but_not_ready_while_it_loads(tmp_path):
    with held_at_the_hub("serve", tmp_path / "log") as (http_port, grpc_port):
        address = f"127.0.0.1:{http_port}"
        assert status_of(address, "/v2/health/live") == 200
        assert status_of(address, "/v2/health/ready") == 400
        assert status_of(address, "/health") == status_of(address, "/v1/models") == 503
        assert status_of(address, "/v1/embeddings", b'{"input": "a"}') == 503
        with triton.InferenceServerClient(f"127.0.0.1:{grpc_port}") as client:
            assert client.is_server_live()
            assert not client.is_server_ready()
            assert not client.is_model_ready("digits")
            with pytest.raises(
                triton.InferenceServerException, match=r"UNAVAILABLE.*still loading"
            ):
                client.infer("digits", harness.triton_inputs(SEVEN))
        assert (
            "not ready"
            in inlay("status", f"--server=127.0.0.1:{grpc_port}", expect=1).stdout
        )
        assert f'listening http="{address}"' in (tmp_path / "log").read_text()


def test_tritonserver_loads_first(tmp_path):
    with held_at_the_hub("tritonserver", tmp_path / "log") as ports:
        for port in ports:
            with pytest.raises(ConnectionRefusedError):
                socket.create_connection(("127.0.0.1", port))


def test_each_load_is_logged_as_it_happens(tmp_path):
    ensembles.save_operation(tmp_path / "a", "Add", 1)
    (tmp_path / "b.onnx").write_bytes(b"\xff")
    with serve(tmp_path, DIGITS, "--log-format=json") as server:
        wait_until(lambda: '"ready"' in server.log())
        lines = [json.loads(line) for line in server.log().splitlines()]
    events = [(line["message"], line.get("model")) for line in lines]
    start = events.index(("listening", None))
    assert events[start + 1 : start + 7] == [
        ("loading a model", "a"),
        ("loaded a model", "a"),
        ("loading a model", "b"),
        ("cannot load a model", "b"),
        ("loading a model", "digits"),
        ("loaded a model", "digits"),
    ]
    assert events[-1] == ("ready", None)
    assert 0 <= lines[start + 2]["seconds"] <= lines[-1]["seconds"]


@pytest.mark.skipif(not has_ipv6(), reason="this machine has no IPv6")
@pytest.mark.parametrize(
    ("flags", "hosts"),
    [
        ([], ["127.0.0.1", "[::1]"]),
        (["--host=::1"], ["[::1]"]),
        (["--host=[::1]"], ["[::1]"]),
        (["--host=127.0.0.1"], ["127.0.0.1"]),
        (["--host=::"], ["0.0.0.0", "[::]"]),
    ],
)
def test_ipv6(flags, hosts):
    with serve(DIGITS, *flags) as server:
        http_port, grpc_port = (
            a.rpartition(":")[2] for a in (server.http_address, server.address)
        )
        listed = re.search(r'listening http="(.*?)"', server.log())[1]
        assert listed.split() == [f"{host}:{http_port}" for host in hosts]
        for host in hosts:
            host = {"0.0.0.0": "127.0.0.1", "[::]": "[::1]"}.get(host, host)
            assert status_of(f"{host}:{http_port}", "/v2/health/ready") == 200
            assert "digits" in inlay("status", "--server", f"{host}:{grpc_port}").stdout


@pytest.mark.parametrize("command", ["run", "explain", "bench", "check"])
def test_a_subcommand_takes_a_models_folder(tmp_path, command):
    ensembles.save_operation(tmp_path / "m", "Add", 1, version=2)
    harness.lay_out(tmp_path, {"m/10/model.onnx": DIGITS.read_bytes()})
    flags = {"check": ["--precision=int8", "--seconds=0"], "bench": ["--seconds=0"]}
    for folder in "m", "m/10/":
        inlay(
            command,
            tmp_path / folder,
            f"--input=image={DEMO / 'seven.npy'}",
            *flags.get(command, []),
        )


def test_a_hub_id_without_its_scheme_gets_a_hint(tmp_path):
    assert "hf://owner/name" in error_of("explain", "owner/name", cwd=tmp_path)


def test_a_folder_that_is_not_one_graph_is_refused(tmp_path):
    ensembles.configs(ensembles.arithmetic(tmp_path), chain=ensembles.chain("double"))
    assert "only a server runs an ensemble" in error_of("explain", tmp_path / "chain")
    harness.lay_out(
        tmp_path,
        {"words/config.pbtxt": 'backend: "tokenizer"', "words/1/tokenizer.json": "{}"},
    )
    assert "only a server runs a tokeniser" in error_of("explain", tmp_path / "words")
    shutil.copy(DIGITS, tmp_path)
    assert "both both.onnx and digits.onnx" in error_of("explain", tmp_path)
