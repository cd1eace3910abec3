"""Folders of models: versions, the index, loading, polling and swapping."""

import contextlib
import os
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from harness import (
    FREE_PORTS,
    SERVE,
    Server,
    background,
    error_of,
    inlay,
    is_sanitized,
    refusal,
    save_model,
    serve,
    wait_until,
)
from onnx.helper import make_node

EXPLICIT = "--model-control-mode=explicit"
POLL = ["--model-control-mode=poll", "--repository-poll-secs=0.005"]
READY = ("READY", "")


def save_multiplier(path, factor, width=64):
    """A model that multiplies by `factor`, so its answers tell it apart."""
    path.parent.mkdir(parents=True, exist_ok=True)
    rows = ("float32", ["rows", width])
    nodes = [make_node("MatMul", ["x", "w"], ["y"])]
    weights = {"w": np.eye(width, dtype=np.float32) * factor}
    return save_model(path, nodes, {"x": rows}, {"y": rows}, weights)


def save_version(root, number, name="m"):
    return save_multiplier(root / name / str(number) / "model.onnx", number)


def truncate(path):
    path.write_bytes(path.read_bytes()[:5000])


def factor_of(server, name="m", width=64, **options):
    y = server.infer(name, {"x": np.ones((1, width), np.float32)}, **options)["y"]
    (factor,) = np.unique(y)
    return factor


def test_the_highest_number_is_served_by_default(tmp_path):
    for number in (2, 9, 10):
        save_version(tmp_path, number)
    with serve(tmp_path) as server:
        assert factor_of(server) == factor_of(server, model_version="10") == 10
        status, message = refusal(factor_of, server, model_version="9")
        assert status == "UNAVAILABLE"
        assert "--versions" in message
        assert refusal(factor_of, server, model_version="3")[0] == "NOT_FOUND"


def test_several_versions_can_be_served(tmp_path):
    for number in (1, 2, 3):
        save_version(tmp_path, number)
    with serve(tmp_path, "--versions=2") as server:
        assert server.client.get_model_metadata("m").versions == ["2", "3"]
        assert factor_of(server, model_version="2") == 2
        assert factor_of(server) == 3


def test_one_models_folder_is_pointed_out_unless_it_is_named(tmp_path):
    def warns(*arguments):
        with serve(*arguments) as server:
            return "serve its parent, or add --model-name" in server.log()

    save_version(tmp_path, 3)
    assert warns(tmp_path / "m")
    assert not warns(tmp_path / "m", "--model-name=m")
    assert not warns(tmp_path)
    (tmp_path / "config.pbtxt").touch()
    assert warns(tmp_path)


def test_a_bad_model_is_reported_and_the_rest_are_served(tmp_path):
    save_multiplier(tmp_path / "good.onnx", 5)
    truncate(save_version(tmp_path, 1, "bad"))
    with serve(tmp_path) as server:
        assert factor_of(server, "good") == 5
        assert server.client.is_server_ready()
        state, reason = server.index()["bad", 1]
        assert state == "UNAVAILABLE"
        assert reason.startswith("bad/1/model.onnx: ")
        assert reason in server.log()
        assert reason in refusal(factor_of, server, "bad")[1]
        assert reason in inlay("status", "--server", server.address).stdout
        problem = 'inlay_model_problem{model="bad",version="1",reason="invalid"}'
        assert server.metrics()[problem] == 1


@pytest.mark.parametrize("mode", ["none", "poll"])
def test_loading_is_off_unless_enabled(tmp_path, mode):
    save_version(tmp_path, 1)
    with serve(tmp_path, "--model-control-mode", mode) as server:
        for call in (server.client.load_model, server.client.unload_model):
            assert "--model-control-mode explicit" in refusal(call, "m")[1]
        assert factor_of(server) == 1


def test_load_and_unload(tmp_path):
    save_version(tmp_path, 1, "first")
    with serve(tmp_path, EXPLICIT, "--load-model=first") as server:
        save_version(tmp_path, 7)
        assert server.index() == {
            ("first", 1): READY,
            ("m", 7): ("UNAVAILABLE", "it is not loaded"),
        }
        server.client.load_model("m")
        assert factor_of(server) == 7
        server.client.unload_model("m")
        assert "not loaded" in refusal(factor_of, server)[1]
        assert factor_of(server, "first") == 1


def test_a_misspelt_model_to_load_stops_start_up(tmp_path):
    save_version(tmp_path, 1)
    assert '"n"' in error_of("serve", tmp_path, EXPLICIT, "--load-model=n", *FREE_PORTS)


def test_names_cannot_escape_the_folder(tmp_path):
    save_version(tmp_path / "served", 1)
    save_version(tmp_path, 1, "outside")
    save_multiplier(tmp_path / "outside.onnx", 1)
    names = ["../outside", "m/../../outside", str(tmp_path / "outside"), "..", "m\0"]
    with serve(tmp_path / "served", EXPLICIT) as server:
        for name in names:
            assert "has no model" in refusal(server.client.load_model, name)[1]
        assert list(server.index()) == [("m", 1)]


def test_polling_follows_the_folder(tmp_path):
    with serve(tmp_path, *POLL) as server:
        save_version(tmp_path, 1)
        wait_until(lambda: server.index() == {("m", 1): READY})

        whole = save_multiplier(tmp_path / ".whole", 2).read_bytes()
        copy = tmp_path / "m/2/model.onnx"
        copy.parent.mkdir()
        copy.write_bytes(whole[:5000])
        problem = 'inlay_model_problem{model="m",version="2",reason="invalid"}'
        wait_until(lambda: server.metrics().get(problem))
        assert factor_of(server) == 1

        copy.write_bytes(whole)
        wait_until(lambda: factor_of(server) == 2)
        shutil.rmtree(tmp_path / "m")
        wait_until(lambda: not server.index())


@contextlib.contextmanager
def steady_load(server, clients=4):
    """Yields the factors that each client has seen. A failed request raises."""
    stop = threading.Event()
    seen = [[] for _ in range(clients)]

    def call(factors):
        while not stop.is_set():
            factors.append(factor_of(server))

    with ThreadPoolExecutor(clients) as pool:
        futures = [pool.submit(call, factors) for factors in seen]
        try:
            yield seen
        finally:
            stop.set()
        for future in futures:
            future.result()


@pytest.mark.parametrize("flags", [[EXPLICIT, "--load-model=m"], POLL])
def test_200_swaps_under_load_fail_no_request(tmp_path, flags):
    root = tmp_path / "models"
    save_version(root, 1)
    good = [1]

    def offer(number, broken):
        staged = save_version(tmp_path, number)
        if broken:
            truncate(staged)
        staged.parent.rename(root / "m" / str(number))
        if flags is POLL:
            labels = f'model="m",version="{number}"'
            sample = f"inlay_model_ready{{{labels}}}"
            if broken:
                sample = f'inlay_model_problem{{{labels},reason="invalid"}}'
            wait_until(lambda: server.metrics().get(sample))
        elif broken:
            assert f"m/{number}/model.onnx" in refusal(server.client.load_model, "m")[1]
        else:
            server.client.load_model("m")

    with serve(root, *flags) as server, steady_load(server) as seen:
        for number in range(2, 202):
            offer(number, broken := number % 5 == 0)
            good += [] if broken else [number]
            assert factor_of(server) == good[-1]
    for factors in seen:
        assert factors == sorted(factors)
        assert set(factors) <= set(good)
        assert len(set(factors)) > 10


def test_200_loads_and_unloads_give_the_memory_back(tmp_path):
    width, factor = 1024, 4099  # It is no float16, so the weights take 4 MiB.
    save_multiplier(tmp_path / "m.onnx", factor, width)

    def cycle():
        """Returns the resident bytes with the model, and then without it."""
        server.client.load_model("m")
        assert factor_of(server, width=width) == factor
        loaded = server.resident_bytes()
        server.client.unload_model("m")
        wait_until(lambda: server.metrics()["inlay_memory_used_bytes"] < width * width)
        return loaded, server.resident_bytes()

    with serve(tmp_path, EXPLICIT) as server:
        for _ in range(5):  # The process itself grows a little in the first few.
            cycle()
        cycles = [cycle() for _ in range(200)]
        if is_sanitized():  # It keeps freed memory, and reports leaks at the exit.
            return
        assert min(loaded for loaded, _ in cycles) > 1.1 * cycles[0][1]
        wait_until(lambda: server.resident_bytes() <= 1.1 * cycles[0][1])


@pytest.mark.parametrize("owner", [True, False])
def test_polling_waits_for_a_writer_to_close_the_file(tmp_path, owner):
    path = save_multiplier(tmp_path / "models/m.onnx", 1)
    new = save_multiplier(tmp_path / "new/m.onnx", 2).read_bytes()
    start = SERVE
    if not owner:
        if os.getuid() != 0:
            pytest.skip("only root can give a file away")
        os.chown(path, 12345, 12345)
        start = ("setpriv", "--bounding-set=-lease", *SERVE)
    with serve(path.parent, *POLL, start=start) as server:
        with path.open("r+b", 0) as file:
            file.write(new[: len(new) // 2])
            # A model that appears later is loaded in a later round.
            for name in "ab":
                save_multiplier(path.with_stem(name), 1)
                wait_until(lambda name=name: server.index().get((name, 1)) == READY)
            assert factor_of(server) == 1
            assert "still changing" in server.index()["m", 1][1]
            file.write(new[len(new) // 2 :])
        wait_until(lambda: factor_of(server) == 2)


def test_polling_waits_for_a_writer_from_the_start(tmp_path):
    path = save_multiplier(tmp_path / "m.onnx", 2)
    with path.open("r+b") as file, serve(tmp_path, *POLL) as server:
        assert "still changing" in server.index()["m", 1][1]
        file.close()
        wait_until(lambda: server.index()["m", 1] == READY)


@contextlib.contextmanager
def changing(path):
    """Changes the file's times, until the block ends or the function is called."""
    done = threading.Event()

    def touch():
        while not done.wait(0.0005):
            path.touch()

    with ThreadPoolExecutor() as pool:
        pool.submit(touch)
        try:
            yield done.set
        finally:
            done.set()


@pytest.mark.parametrize("flags", [[], [POLL[0], "--repository-poll-secs=0"]])
def test_a_start_reads_a_file_again_if_it_changed_meanwhile(tmp_path, flags):
    path = save_multiplier(tmp_path / "m.onnx", 2, width=2048)
    log = tmp_path / "log"
    with (
        changing(path) as settle,
        log.open("w") as file,
        background(*SERVE, path, *flags, *FREE_PORTS, stderr=file) as process,
    ):
        wait_until(lambda: "to stop changing" in log.read_text())
        settle()
        assert factor_of(Server(process, log), width=2048) == 2


def test_a_load_reads_a_changing_file_again_but_not_for_ever(tmp_path):
    path = save_multiplier(tmp_path / "m.onnx", 2, width=2048)
    with serve(tmp_path, EXPLICIT) as server, changing(path) as settle:
        assert "still changing" in refusal(server.client.load_model, "m")[1]
        assert server.log().count("cannot load") == 1
        waits = server.log().count("to stop changing")
        with ThreadPoolExecutor() as pool:
            loaded = pool.submit(server.client.load_model, "m")
            wait_until(lambda: server.log().count("to stop changing") > waits)
            settle()
            loaded.result()
        assert factor_of(server, width=2048) == 2


def test_a_server_whose_folder_is_emptied_is_not_ready(tmp_path):
    path = save_multiplier(tmp_path / "m.onnx", 1)
    with serve(tmp_path, *POLL) as server:
        path.unlink()
        wait_until(lambda: not server.client.is_server_ready())
        save_multiplier(path, 1)
        wait_until(server.client.is_server_ready)
