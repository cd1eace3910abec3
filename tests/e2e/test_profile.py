"""`inlay profile`, of a model that is serving."""

import contextlib
import json
import shutil
import struct
import threading
import time
from concurrent.futures import ThreadPoolExecutor, as_completed

import ensembles
import harness
import language_models
import numpy as np
import pytest
import text_models
from harness import DEMO, error_of, inlay


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = ensembles.arithmetic(tmp_path_factory.mktemp("profiled"))
    shutil.copy(DEMO / "digits.onnx", folder)
    text_models.small_model(folder / "embedder")
    language_models.save(folder / "llama")
    ensembles.configs(folder, chain=ensembles.chain("double", "next", "double"))
    with harness.serve(folder, "--threads=2") as running:
        yield running


@contextlib.contextmanager
def repeating(call):
    stop = threading.Event()

    def repeat():
        while not stop.is_set():
            call()

    (thread := threading.Thread(target=repeat)).start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


def profile(server, model, *flags):
    return inlay(
        "profile", model, "--server", server.address, "--seconds=1", *flags
    ).stdout


def test_it_has_the_commands_that_bench_shows(server):
    with repeating(
        lambda: server.infer("digits", {"image": np.load(DEMO / "seven.npy")})
    ):
        (live,) = json.loads(profile(server, "digits", "--json"))
        text = profile(server, "digits")
    flags = ["--profile", "--json", "--seconds=0", "--threads=2"]
    alone = json.loads(inlay("bench", DEMO / "digits.onnx", *flags).stdout)

    def described(report):
        keys = ("segment", "index", "kind", "node", "detail", "flops")
        return [[each[key] for key in keys] for each in report["profile"]["commands"]]

    assert described(live) == described(alone)
    assert live["runs"] > 0
    assert all(c["ms"] > 0 for c in live["profile"]["commands"])
    assert sum(c["share"] for c in live["profile"]["commands"]) == pytest.approx(1)
    assert text.startswith("digits, version 1: the mean of")
    assert "By kind" in text


def test_texts_of_many_lengths_share_their_rows(server):
    texts = ["a " * length for length in range(2, 30)]
    expected = text_models.embed(server, "embedder", texts)
    answers = []
    with repeating(
        lambda: answers.append(text_models.embed(server, "embedder", texts))
    ):
        (live,) = json.loads(profile(server, "embedder", "--json"))
    rows = live["profile"]["commands"]
    assert len(rows) < 2 * sum(row["segment"] == 0 for row in rows)
    assert all(np.array_equal(answer, expected) for answer in answers)


def test_an_ensemble_shows_each_member_once(server):
    with repeating(lambda: server.infer("chain", {"x": np.ones((1, 2), "f")})):
        double, following = json.loads(profile(server, "chain", "--json"))
    assert (double["model"], following["model"]) == ("double", "next")
    assert double["runs"] == pytest.approx(2 * following["runs"], rel=0.2, abs=4)


def test_a_language_model_over_http(server):
    body = {"prompt": "Hi", "n": 4, "max_tokens": 20, "ignore_eos": True}
    with repeating(lambda: server.http("/v1/completions", body)):
        status, reply = server.http("/v2/models/llama/profile", {"seconds": 1})
    assert status == 200
    products = [c for c in reply["models"][0]["commands"] if c["kind"] == "MatMul"]
    assert products
    assert all(c["ns"] > 0 and c["flops"] > 0 for c in products)


def test_an_unload_ends_it_early(tmp_path):
    flags = ["--model-control-mode=explicit", "--load-model=both"]
    with (
        harness.serve(ensembles.arithmetic(tmp_path), *flags) as server,
        ThreadPoolExecutor(9) as pool,
    ):
        ask = ("/v2/models/both/profile", {"seconds": 60})
        replies = as_completed(pool.submit(server.http, *ask) for _ in range(9))
        assert next(replies).result()[0] == 429  # So the others have begun.
        server.client.unload_model("both")
        assert all(reply.result()[1]["seconds"] < 60 for reply in replies)


def test_an_abandoned_profile_gives_up_its_place(server):
    method = server.channel.unary_unary("/inference.GRPCInferenceService/ModelProfile")
    a_minute = b"\x0a\x04both\x19" + struct.pack("<d", 60)
    calls = [method.future(a_minute) for _ in range(9)]
    harness.wait_until(lambda: any(call.done() for call in calls))
    assert server.http("/v2/models/both/profile", {"seconds": 0.01})[0] == 429
    for call in calls:
        call.cancel()
    # Were they to run on, none would have made room by then.
    for _ in range(500):
        if server.http("/v2/models/both/profile", {"seconds": 0.01})[0] == 200:
            return
        time.sleep(0.05)
    pytest.fail("they run on")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["both", "--seconds=0.01"], "profile it while it has requests"),
        (["both", "--seconds=61"], "at most 60"),
        (["both", "--model-version=9"], 'no version "9"'),
        (["none"], "unknown model"),
    ],
)
def test_an_error_names_its_cause(server, arguments, cause):
    assert cause in error_of("profile", *arguments, "--server", server.address)
