"""Generating text: against ONNX Runtime GenAI, in company, and rounded."""

import http.client
import itertools
import json
import statistics
import sys
import tempfile
import time
import timeit
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from pydoc_data.topics import topics
from typing import Any

import numpy as np
import tokenizers
import tritonclient.grpc as triton
from report import Settings, row, table
from servers import Server, infer, served
from timing import alternate

THREADS, PROMPT, LATER = 2, 500, 64
RANDOM = np.random.default_rng(0)


def new_prompt(length: int) -> list[int]:
    """No cache has it."""
    return list(map(int, RANDOM.integers(100, 40_000, length)))


def complete_ms(server: Server, prompt: list[int], tokens: int) -> float:
    body = {
        "prompt": prompt,
        "max_tokens": tokens,
        "temperature": 0,
        "ignore_eos": True,
    }
    connection = http.client.HTTPConnection(server.http_address)
    start = time.perf_counter()
    connection.request("POST", "/v1/completions", json.dumps(body))
    assert json.load(connection.getresponse())["usage"]["completion_tokens"] == tokens
    connection.close()
    return (time.perf_counter() - start) * 1e3


def inlay_ms(server: Server) -> tuple[float, float]:
    """Until the first token, and for each later one."""
    prompt = new_prompt(PROMPT)
    first = complete_ms(server, prompt, 1)
    # With the prompt cached, this is one step for each token.
    return first, complete_ms(server, prompt, LATER) / LATER


def genai_ms(genai: Any, model: Any) -> tuple[float, float]:
    options = genai.GeneratorParams(model)
    options.set_search_options(
        max_length=PROMPT + LATER + 2, min_length=PROMPT + LATER + 2
    )
    generator = genai.Generator(model, options)
    start = time.perf_counter()
    generator.append_tokens(new_prompt(PROMPT))
    generator.generate_next_token()
    first = time.perf_counter()
    for _ in range(LATER):
        generator.generate_next_token()
    return (first - start) * 1e3, (time.perf_counter() - first) * 1e3 / LATER


def bandwidth() -> float:
    """The bytes that the threads can read in a millisecond, by the best of two ways."""
    parts = [np.ones((1 << 20, 128), "f") for _ in range(THREADS)]

    def scan() -> None:
        list(pool.map(np.max, parts))

    def multiply() -> None:  # BLAS has threads of its own.
        for part in parts:
            part.reshape(-1, 4096) @ np.ones(4096, "f")

    with ThreadPoolExecutor(THREADS) as pool:
        best = min(min(timeit.repeat(way, number=1)) for way in (scan, multiply))
    return sum(part.nbytes for part in parts) / best / 1e3


def against_genai(settings: Settings, folder: Path) -> None:
    genai = __import__("onnxruntime_genai")
    config = genai.Config(str(folder))
    threads = {"session_options": {"intra_op_num_threads": THREADS}}
    config.overlay(json.dumps({"model": {"decoder": threads}}))
    model = genai.Model(config)
    with served(folder, f"--threads={THREADS}") as server:
        complete_ms(server, new_prompt(20), 2)
        resident = server.resident_mib()
        rounds = [
            (inlay_ms(server), genai_ms(genai, model)) for _ in range(settings.rounds)
        ]
    stored = sum(file.stat().st_size for file in folder.glob("model.onnx*"))
    sizes = json.loads((folder / "genai_config.json").read_text())["model"]["decoder"]
    heads = sizes["num_hidden_layers"] * sizes["num_key_value_heads"]
    read = stored + 8 * heads * sizes["head_size"] * (PROMPT + LATER // 2)
    for i, name in enumerate([f"A prompt of {PROMPT}", "Each later token"]):
        ours, theirs = (
            statistics.median(r[side][i] for r in rounds) for side in (0, 1)
        )
        ratios = [r[1][i] / r[0][i] for r in rounds]
        share = f"{read / ours / 1e6:.0f} of {bandwidth() / 1e6:.0f}" if i else ""
        cells = f"{ours:.1f}", f"{theirs:.1f}", f"**{statistics.median(ratios):.2f}**"
        row(folder.name, name, *cells, f"{min(ratios):.2f}-{max(ratios):.2f}", share)
    print(
        f"{folder.name}: {resident:.0f} MiB resident, {stored / 2**20:.0f} stored",
        file=sys.stderr,
    )


def in_company(settings: Settings, folder: Path) -> None:
    table(
        "Default weights, two threads", "Case", "ms", "Otherwise ms", "Gain", "Spread"
    )
    with (
        served(folder, f"--threads={THREADS}") as server,
        ThreadPoolExecutor(8) as pool,
    ):

        def token_ms(chats: int) -> float:
            prompts = [new_prompt(40) for _ in range(chats)]
            longest = max(pool.map(lambda p: complete_ms(server, p, 128), prompts))
            return longest / chats / 128

        token_ms(1)
        resident = server.resident_mib()
        result = alternate(partial(token_ms, 8), partial(token_ms, 1), settings.rounds)
        row("A token, of eight chats or of one", *result.cells())
        repeated = partial(complete_ms, server, new_prompt(PROMPT), 1)
        repeated()
        result = alternate(
            repeated,
            lambda: complete_ms(server, new_prompt(PROMPT), 1),
            settings.rounds,
        )
        row("The first token, of a repeated prompt or a new one", *result.cells())
    stored = (folder / "model.safetensors").stat().st_size / 2**20
    print(
        f"{folder.name}: {resident:.0f} MiB resident, {stored:.0f} stored",
        file=sys.stderr,
    )


def perplexity(server: Server, windows: np.ndarray) -> float:
    losses = []
    with triton.InferenceServerClient(server.address) as client:
        for ids in windows:
            arrays = {"input_ids": ids[None], "attention_mask": np.ones_like(ids)[None]}
            logits = infer(client, "m", arrays)["logits"][0, :-1]
            logits = logits - logits.max(1, keepdims=True)
            losses.append(
                np.log(np.exp(logits).sum(1)) - logits[range(len(logits)), ids[1:]]
            )
    return float(np.exp(np.mean(losses)))


def rounded(folder: Path, scratch: Path) -> None:
    table("Perplexity on Python's language reference", "Precision", "Perplexity")
    tokenizer = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
    texts = (
        tokenizer.encode(" ".join(text.split())).ids[:256] for text in topics.values()
    )
    windows = np.array(list(itertools.islice((t for t in texts if len(t) == 256), 16)))
    (scratch / "m").mkdir()
    (scratch / "m/1").symlink_to(folder.resolve())
    (scratch / "m/config.pbtxt").write_text('input { name: "input_ids" }')
    for precision in "f32", "int8", "int4":
        with served(scratch, f"--precision={precision}") as server:
            row(precision, f"{perplexity(server, windows):.2f}")


def generation(settings: Settings) -> None:
    columns = "Inlay ms", "GenAI ms", "Speed-up", "Spread", "GB/s"
    table("Generating from 4-bit exports, two threads", "Model", "Work", *columns)
    for name in "smollm2_int4", "random_1b_int4":
        if settings.only in name:
            against_genai(settings, settings.folder / name)
    if settings.only in "smollm2_bf16":
        in_company(settings, settings.folder / "smollm2_bf16")
        with tempfile.TemporaryDirectory() as scratch:
            rounded(settings.folder / "smollm2_bf16", Path(scratch))
