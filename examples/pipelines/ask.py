"""Asks the two pipelines for their best class, with Triton's stock client."""

import argparse
from pathlib import Path

import numpy as np
import tritonclient.grpc as triton


def best_class(server: str, model: str, name: str, content: bytes) -> str:
    """As "logit:index:label"."""
    tensor = triton.InferInput(name, [1, 1], "BYTES")
    tensor.set_data_from_numpy(np.array([[content]], object))
    output = triton.InferRequestedOutput("logits", class_count=1)
    with triton.InferenceServerClient(server) as client:
        result = client.infer(model, [tensor], outputs=[output])
    return str(result.as_numpy("logits")[0, 0].decode())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--server", default="localhost:8001")
    parser.add_argument("--text")
    parser.add_argument("--image", type=Path)
    args = parser.parse_args()
    if args.text is not None:
        print(best_class(args.server, "sentiment", "text", args.text.encode()))
    if args.image is not None:
        print(best_class(args.server, "photograph", "image", args.image.read_bytes()))


if __name__ == "__main__":
    main()
