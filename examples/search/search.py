"""Finds the lines of a file that are nearest in meaning to a query."""

import argparse
import json
import urllib.request
from pathlib import Path

TEXTS_PER_REQUEST = 1000


def embed(server: str, texts: list[str]) -> list[list[float]]:
    """Each has a length of 1. The server batches texts of any lengths by itself."""
    vectors = []
    for start in range(0, len(texts), TEXTS_PER_REQUEST):
        body = json.dumps({"inputs": texts[start : start + TEXTS_PER_REQUEST]})
        with urllib.request.urlopen(f"http://{server}/embed", body.encode()) as reply:
            vectors += json.load(reply)
    return vectors


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("query")
    parser.add_argument("--server", default="127.0.0.1:8000")
    args = parser.parse_args()

    distinct = dict.fromkeys(args.file.read_text("utf-8-sig").splitlines())
    lines = [line for line in distinct if any(map(str.isalnum, line))]
    query, *vectors = embed(args.server, [args.query, *lines])
    scores = [sum(a * b for a, b in zip(v, query, strict=True)) for v in vectors]
    for score, line in sorted(zip(scores, lines, strict=True), reverse=True)[:3]:
        print(f"{score:.2f}  {line}")


if __name__ == "__main__":
    main()
