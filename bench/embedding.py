"""From text to vectors: Inlay over HTTP, against ONNX Runtime in this process."""

import base64
import http.client
import json
import pydoc_data.topics
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download
from precision import manual_sentences
from report import Settings, row, table
from servers import Server, served
from timing import BUILD, TOLERANCE, alternate, output_of
from tokenizers import Tokenizer

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
EXPORT = "Xenova/all-MiniLM-L6-v2"
MAX_TOKENS = 256  # The model's own limit.
THREADS = 2
# Inlay gets the texts unsorted, as a TEI client would send them.
CLIENTS, TEXTS_PER_REQUEST = 2, 32
BATCH_SIZES = (1, 2, 4, 8, 16, 32, 64, 128)

Embed = Callable[[list[str]], Any]


def manual_paragraphs() -> list[str]:
    """Four hundred, from headings to lists that are over the model's limit."""
    whole = "\n\n".join(pydoc_data.topics.topics.values())
    found = list(dict.fromkeys(" ".join(part.split()) for part in whole.split("\n\n")))
    return found[:: len(found) // 400][:400]


def over_http(server: Server, texts: list[str]) -> Any:
    def request(start: int) -> list[Any]:
        body = {"input": texts[start : start + TEXTS_PER_REQUEST]}
        connection = http.client.HTTPConnection(server.http_address)
        connection.request(
            "POST", "/v1/embeddings", json.dumps(body | {"encoding_format": "base64"})
        )
        data = json.load(connection.getresponse())["data"]
        connection.close()
        return [np.frombuffer(base64.b64decode(e["embedding"]), "f") for e in data]

    with ThreadPoolExecutor(CLIENTS) as pool:
        starts = range(0, len(texts), TEXTS_PER_REQUEST)
        return np.concatenate(list(pool.map(request, starts)))


class Peer:
    """ONNX Runtime and tokenizers. `callers` share the threads."""

    def __init__(self, callers: int) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = THREADS // callers
        file = hf_hub_download(EXPORT, "onnx/model.onnx")
        self.session = onnxruntime.InferenceSession(file, options)
        self.tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json"))
        self.tokenizer.no_padding()
        self.tokenizer.enable_truncation(MAX_TOKENS)
        self.callers = callers

    def embed(self, batch_size: int, texts: list[str]) -> Any:
        """Sorts all the texts by their tokens, so that little is padding."""
        rows = [each.ids for each in self.tokenizer.encode_batch_fast(texts)]
        order = np.argsort([-len(ids) for ids in rows])
        vectors = np.empty((len(texts), 384), np.float32)

        def run(start: int) -> None:
            batch = order[start : start + batch_size]
            ids = np.zeros((len(batch), len(rows[batch[0]])), np.int64)
            for place, index in enumerate(batch):
                ids[place, : len(rows[index])] = rows[index]
            mask = (ids != 0).astype(np.int64)
            inputs = {"input_ids": ids, "attention_mask": mask}
            (states,) = self.session.run(None, inputs | {"token_type_ids": 0 * ids})
            vectors[batch] = (mask[:, None].astype(np.float32) @ states)[:, 0]

        with ThreadPoolExecutor(self.callers) as pool:
            list(pool.map(run, range(0, len(texts), batch_size)))
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def rate(embed: Embed, texts: list[str]) -> float:
    time.sleep(0.06)  # The last engine's threads spin for up to 50 ms.
    start = time.perf_counter()
    embed(texts)
    return len(texts) / (time.perf_counter() - start)


def best_peer(texts: list[str]) -> tuple[str, Embed]:
    arrangements = {
        f"{size} at a time, {peer.callers} at once": partial(peer.embed, size)
        for peer in (Peer(1), Peer(THREADS))
        for size in BATCH_SIZES
    }
    return max(
        arrangements.items(),
        key=lambda entry: max(rate(entry[1], texts) for _ in range(2)),
    )


def tokenising_seconds(texts: list[str]) -> float:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "texts.json").write_text(json.dumps(texts))
        files = hf_hub_download(MODEL, "tokenizer.json"), Path(folder, "texts.json")
        return float(output_of(BUILD / "bench/tokenizer_bench", *files))


def embedding(settings: Settings) -> None:
    table(
        "Embedding text, two threads",
        *("Texts", "ONNX Runtime's best", "Its texts a second", "Inlay's", "Speed-up"),
        *("Spread", "Tokenising", "int8", "Its least cosine"),
    )
    serve = partial(served, f"hf://{MODEL}", f"--threads={THREADS}")
    with serve() as exact, serve("--precision=int8") as rounded:
        ours, int8 = partial(over_http, exact), partial(over_http, rounded)
        for name, texts in [
            ("Sentences", manual_sentences()),
            ("Paragraphs", manual_paragraphs()),
        ]:
            if settings.only not in name:
                continue
            arrangement, theirs = best_peer(texts)
            vectors = ours(texts)
            assert np.abs(vectors - theirs(texts)).max() <= TOLERANCE
            cosines = (vectors * int8(texts)).sum(1)
            result = alternate(
                partial(rate, theirs, texts),
                partial(rate, ours, texts),
                settings.rounds,
            )
            busy_seconds = THREADS * len(texts) / np.median(result.second)
            row(
                name,
                arrangement,
                *result.cells(),
                f"{tokenising_seconds(texts) / busy_seconds:.1%}",
                f"{np.median([rate(int8, texts) for _ in range(settings.rounds)]):.0f}",
                f"{cosines.min():.4f}",
            )
