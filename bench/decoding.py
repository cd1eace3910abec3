"""Greedy generation with a decoder of the zoo."""

import numpy as np
from timing import Arrays


def next_step(inputs: Arrays, outputs: Arrays) -> Arrays:
    return {
        "input_ids": outputs["logits"][:, -1:].argmax(-1),
        "attention_mask": np.pad(inputs["attention_mask"], [(0, 0), (0, 1)], "edge"),
        "position_ids": inputs["position_ids"][:, -1:] + 1,
    } | {
        name.replace("present", "past"): array
        for name, array in outputs.items()
        if name != "logits"
    }
