"""Tensors that pass through system shared memory."""

import contextlib
import os
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import harness
import numpy as np
import pytest
import tritonclient.grpc
import tritonclient.http
from harness import floats, refusal
from tritonclient.utils import InferenceServerException, serialize_byte_tensor

A, B = floats(2, 4), floats(2, 4, seed=1)


@pytest.fixture(scope="module")
def server(models, tmp_path_factory):
    words = harness.save_echo(tmp_path_factory.mktemp("words") / "words.onnx", object)
    flags = ["--allow-client-shm=true", "--model-repository", words.parent]
    with harness.serve(models, *flags, "--max-message-size=10MB") as running:
        yield running


@pytest.fixture
def memory():
    """The file that shm_open knows by its name."""
    path = Path("/dev/shm", f"inlay-test-{uuid.uuid4()}")
    path.write_bytes(bytes(8) + A.tobytes() + bytes(1000))
    yield path
    path.unlink()


@pytest.fixture(params=["grpc", "http"])
def client(request, server, memory):
    api = getattr(tritonclient, request.param)
    address = server.address if request.param == "grpc" else server.http_address
    with api.InferenceServerClient(address) as made:
        made.api = api
        made.register_system_shared_memory("r", "/" + memory.name, 1000, offset=8)
        yield made
        made.unregister_system_shared_memory()


def add(client, a=("r", 32, 0), total=("r", 100, 64)):
    inputs = [client.api.InferInput(name, [2, 4], "FP32") for name in "ab"]
    inputs[0].set_shared_memory(*a)
    inputs[1].set_data_from_numpy(B)
    outputs = [client.api.InferRequestedOutput(name) for name in ("sum", "product")]
    outputs[0].set_shared_memory(*total)
    return client.infer("dense", inputs, outputs=outputs)


def test_some_tensors_pass_through_it_and_the_rest_as_usual(client, memory):
    result = add(client)
    assert memory.read_bytes()[72:105] == (A + B).tobytes() + b"\0"
    np.testing.assert_allclose(result.as_numpy("product"), (A + B) @ floats(4, 3), 1e-5)
    assert "shared_memory_region" in str(result.get_output("sum"))


def test_strings_pass(client, memory):
    raw = serialize_byte_tensor(np.array([b"ab", b""], object)).item()
    memory.write_bytes(bytes(8) + raw.ljust(1000, b"x"))
    text, copy = (
        client.api.InferInput("x", [2], "BYTES"),
        client.api.InferRequestedOutput("y"),
    )
    text.set_shared_memory("r", len(raw))
    copy.set_shared_memory("r", 500, offset=500)
    client.infer("words", [text], outputs=[copy])
    assert memory.read_bytes()[508:].startswith(raw + b"x")


def test_regions_are_listed_and_unregistered(client, server, memory):
    region = {"name": "r", "key": "/" + memory.name, "offset": 8, "byte_size": 1000}
    assert server.http("/v2/systemsharedmemory/region/r/status") == (200, [region])
    assert server.client.get_system_shared_memory_status().regions["r"].offset == 8
    assert "system_shared_memory" in server.client.get_server_metadata().extensions
    files = server.open_files()
    client.unregister_cuda_shared_memory()
    client.unregister_system_shared_memory("r")
    assert server.http("/v2/systemsharedmemory/status") == (200, [])
    assert server.open_files() <= files
    assert 'no region "r"' in refusal(add, client)[1]
    assert 'no region "r"' in refusal(client.get_system_shared_memory_status, "r")[1]


@pytest.mark.parametrize(
    ("places", "words"),
    [
        ({"a": ("r", 31, 0)}, "expected 32 bytes"),
        ({"a": ("r", 32, 990)}, "outside the region"),
        ({"a": ("r", 2**63 - 1, 2**63 - 1)}, "outside the region"),
        (
            {"total": ("r", 31, 0)},
            "it has 32 bytes, but its shared_memory_byte_size is 31",
        ),
    ],
)
def test_a_wrong_place_is_refused_and_nothing_is_written(client, memory, places, words):
    before = memory.read_bytes()
    assert words in refusal(add, client, **places)[1]
    assert memory.read_bytes() == before


def test_an_output_with_no_room_is_no_success(client, server):
    def successes():
        return server.metrics()['inlay_requests_total{model="dense",status="OK"}']

    before = successes()
    with pytest.raises(InferenceServerException, match="it has 32 bytes"):
        add(client, total=("r", 8, 64))
    assert successes() == before


def test_a_wrong_region_is_refused(client, memory):
    def why(name, key, size):
        return refusal(client.register_system_shared_memory, name, key, size)[1]

    assert "already registered" in why("r", memory.name, 8)
    assert "passes the end" in why("s", memory.name, 2000)
    assert "cannot open" in why("s", memory.name + "x", 8)
    assert "cannot open" in why("s", f"../shm/{memory.name}", 8)
    os.truncate(memory, 20_000_000)
    client.register_system_shared_memory("s", memory.name, 20_000_000)
    assert "--max-message-size" in refusal(add, client, a=("s", 20_000_000, 0))[1]


def test_a_client_that_shrinks_or_unregisters_harms_only_itself(server, memory):
    size, done = 4_000_000, threading.Event()

    def meddle():
        while not done.is_set():
            os.truncate(memory, size)
            with contextlib.suppress(InferenceServerException):
                server.client.register_system_shared_memory("big", memory.name, size)
            done.wait(0.002)
            os.truncate(memory, 0)
            server.client.unregister_system_shared_memory("big")

    x = tritonclient.grpc.InferInput("x", [size], "UINT8").set_shared_memory(
        "big", size
    )
    y = tritonclient.grpc.InferRequestedOutput("y")
    y.set_shared_memory("big", size)
    statuses = set()
    with ThreadPoolExecutor() as pool, contextlib.ExitStack() as stack:
        stack.callback(done.set)
        pool.submit(meddle)
        for _ in range(300):
            try:
                server.client.infer("echo_uint8", [x], outputs=[y])
            except InferenceServerException as error:
                statuses.add(error.status())
            assert (server.infer("dense", {"a": A, "b": B})["sum"] == A + B).all()
    assert statuses == {"StatusCode.INVALID_ARGUMENT"}


def test_it_is_off_by_default(models, memory):
    with harness.serve(models / "dense.onnx") as server:
        register = server.client.register_system_shared_memory
        assert "--allow-client-shm=true" in refusal(register, "r", memory.name, 8)[1]
        assert (
            "no GPU"
            in server.http("/v2/cudasharedmemory/region/r/register", "{}")[1]["error"]
        )
