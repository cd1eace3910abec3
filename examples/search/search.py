"""Finds the lines of a file that are nearest in meaning to a query."""

import argparse
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import tritonclient.grpc as triton
from tokenizers import Tokenizer


def embed(client: Any, tokenizer: Any, sentence: str) -> Any:
    """The mean of the tokens' vectors, with a length of 1."""
    tokens = tokenizer.encode(sentence)
    ids = np.array([tokens.ids[: sum(tokens.attention_mask)]], np.int64)  # Unpadded.
    arrays = {
        "input_ids": ids,
        "attention_mask": np.ones_like(ids),
        "token_type_ids": np.zeros_like(ids),
    }
    inputs = [
        triton.InferInput(name, ids.shape, "INT64").set_data_from_numpy(array)
        for name, array in arrays.items()
    ]
    mean = client.infer("minilm", inputs).as_numpy("last_hidden_state")[0].mean(0)
    return mean / np.linalg.norm(mean)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tokenizer", help="the model's tokenizer.json")
    parser.add_argument("file", type=Path)
    parser.add_argument("query")
    parser.add_argument("--server", default="127.0.0.1:8001")
    args = parser.parse_args()

    tokenizer = Tokenizer.from_file(args.tokenizer).compile()
    distinct = dict.fromkeys(args.file.read_text("utf-8-sig").splitlines())
    lines = [line for line in distinct if any(map(str.isalnum, line))]
    with (
        triton.InferenceServerClient(args.server) as client,
        ThreadPoolExecutor(16) as pool,
    ):
        # The server batches these by itself, whatever their lengths.
        query, *vectors = pool.map(
            partial(embed, client, tokenizer), [args.query, *lines]
        )
    scores = [float(vector @ query) for vector in vectors]
    for score, line in sorted(zip(scores, lines, strict=True), reverse=True)[:3]:
        print(f"{score:.2f}  {line}")


if __name__ == "__main__":
    main()
