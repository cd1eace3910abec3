"""One graph for each seed."""

import contextlib

import numpy as np

from . import borrowed
from .builder import Builder, DiscardError
from .motifs import MOTIFS
from .operators import RULES

OPERATORS = sorted(borrowed.EXAMPLES)


def add_inputs(g):
    batch, channels = g.pick(1, 2, g.axis(1, 3)), g.pick(1, 3, 4, 16, 20, 33)
    shapes = [
        (batch, channels, g.axis(2, 12), g.pick(6, g.axis(2, 12))),
        (batch, g.axis(1, 20), channels),
        (g.axis(1, 40), channels),
        (channels, channels),
        [g.pick(1, 2, 3, 4, g.axis(1, 5)) for _ in range(g.between(0, 5))],
    ]
    for _ in range(g.between(1, 3)):
        g.input(*g.pick(*shapes))


def attempt(g, rule, *arguments):
    with contextlib.suppress(DiscardError):
        rule(g, *arguments)
    g.exact = False


def generate(seed):
    """Seeds take turns at the operators and the motifs, so that few reach them all."""
    random = np.random.default_rng(seed)
    op = OPERATORS[seed % len(OPERATORS)]
    example = borrowed.EXAMPLES[op][random.integers(len(borrowed.EXAMPLES[op]))]
    opsets = [n for n in borrowed.OPSETS if example.suits(n)]
    g = Builder(random, int(random.choice([n for n in opsets if n >= 18] or opsets)))
    add_inputs(g)

    def grow():
        for _ in range(g.between(0, 5)):
            attempt(g, borrowed.borrow if g.chance(0.06) else g.pick(*RULES))

    grow()
    attempt(g, MOTIFS[seed % len(MOTIFS)])
    grow()
    for draws in (True, False, False):
        if not any(op.endswith(node.op_type) for node in g.nodes[-1:]):
            attempt(g, borrowed.add, example, draws)
    grow()
    g.Identity(g.values[0])  # Every graph has an output.
    return g.finish()
