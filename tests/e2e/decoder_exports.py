"""A small language model, in the forms that exporters give one with a past."""

import json

import harness
import language_models as models
import numpy as np
from onnx.helper import make_node

HEADS, KV_HEADS, SIZE, LAYERS = 4, 2, 16, 2
HIDDEN = HEADS * SIZE
ORT = "com.microsoft"


class Writer:
    def __init__(self):
        self.nodes, self.weights = [], {}
        self.random = np.random.default_rng(0)

    def name(self, value):
        if isinstance(value, str):
            return value
        self.weights[f"w{len(self.weights)}"] = np.asarray(value)
        return f"w{len(self.weights) - 1}"

    def add(self, op, *inputs, to_names=None, **attributes):
        outputs = to_names or [f"t{len(self.nodes)}"]
        self.nodes.append(
            make_node(op, list(map(self.name, inputs)), outputs, **attributes)
        )
        return outputs[0]

    def quantised(self, columns):
        """Its levels, and its scales."""
        levels = self.random.integers(0, 256, (columns, HIDDEN // 32, 16), np.uint8)
        scales = self.random.uniform(-0.06, 0.06, (columns, HIDDEN // 32))
        return self.name(levels), self.name(scales.astype("f"))

    def linear(self, x, columns, weights=None, **more):
        weights = weights or self.quantised(columns)
        more |= {"K": HIDDEN, "N": columns, "block_size": 32, "domain": ORT}
        return self.add("MatMulNBits", x, *weights, **more)

    def grouped(self, x, pasts, presents, packed):
        widths = [HIDDEN, KV_HEADS * SIZE, KV_HEADS * SIZE]
        qkv = [self.linear(x, n) for n in ([sum(widths)] if packed else widths)]
        total = self.add(
            "Cast", self.add("ReduceSum", "attention_mask", [1], keepdims=0), to=6
        )
        lengths = self.add("Sub", total, np.int32(1))
        width = self.add("Gather", self.add("Shape", "attention_mask"), np.int64(1))
        angles = np.outer(np.arange(512), 0.5 ** np.arange(SIZE // 2)).astype("f")
        return self.add(
            "GroupQueryAttention",
            *[*qkv, "", ""][:3],
            *[*pasts, lengths, self.add("Cast", width, to=6)],
            *[np.cos(angles), np.sin(angles)],
            to_names=[f"t{len(self.nodes)}-", *presents],
            domain=ORT,
            num_heads=HEADS,
            kv_num_heads=KV_HEADS,
            do_rotary=1,
            rotary_interleaved=int(not packed),
            local_window_size=-1 if packed else 20,
        )

    def written_out(self, x, pasts, presents):
        add = self.add

        def heads(count):
            split = add("Reshape", self.linear(x, count * SIZE), [0, 0, count, SIZE])
            return add("Transpose", split, perm=[0, 2, 1, 3])

        def repeated(past, present):
            both = add("Concat", past, heads(KV_HEADS), axis=2, to_names=[present])
            twice = add("Expand", add("Unsqueeze", both, [2]), [1, 1, 2, 1, 1])
            return add("Reshape", twice, [1, HEADS, -1, SIZE])

        keys, values = map(repeated, pasts, presents)
        root = np.float32(SIZE**-0.25)
        keys = add("Mul", add("Transpose", keys, perm=[0, 1, 3, 2]), root)
        scores = add("MatMul", add("Mul", heads(HEADS), root), keys)
        counts = add("CumSum", "attention_mask", np.int64(1))
        unseen = add(
            "Greater", add("Sub", counts, [1]), add("Unsqueeze", "position_ids", [2])
        )
        mask = add("Where", unseen, np.float32(-1e30), np.float32(0))
        mixed = add("MatMul", add("Softmax", add("Add", scores, mask)), values)
        return add("Reshape", add("Transpose", mixed, perm=[0, 2, 1, 3]), [0, 0, -1])


def names(stem):
    return [f"{stem}.{i}.{kind}" for i in range(LAYERS) for kind in ("key", "value")]


def save(folder, kind):
    graph, words = Writer(), models.VOCABULARY
    pasts, presents = names("past_key_values"), names("present")
    table = graph.quantised(words)
    rows = graph.add("Reshape", table[0], [words, HIDDEN // 2])
    x = graph.add(
        "GatherBlockQuantized", rows, "input_ids", table[1], block_size=32, domain=ORT
    )
    for i in range(0, 2 * LAYERS, 2):
        layer = x, pasts[i : i + 2], presents[i : i + 2]
        if kind == "written-out":
            attended = graph.written_out(*layer)
        else:
            attended = graph.grouped(*layer, packed=kind == "packed")
        x = graph.add("Add", x, graph.linear(attended, HIDDEN))
    graph.linear(x, words, table, to_names=["logits"])

    inputs = {
        name: (x.dtype, [None] * x.ndim) for name, x in first_inputs([0], kind).items()
    }
    inputs |= dict.fromkeys(pasts, ("f", [None, KV_HEADS, None, SIZE]))
    outputs = dict.fromkeys(["logits", *presents], ("f", None))
    models.save_tokenizer(folder)
    config = models.config_of(hidden_size=HIDDEN)
    if kind == "written-out":
        (folder / "config.json").write_text(json.dumps(config))
    else:
        decoder = config | {"filename": "model.onnx", "head_size": SIZE}
        genai = {"model": {"context_length": 512, "decoder": decoder}}
        (folder / "genai_config.json").write_text(json.dumps(genai))
    return harness.save_model(
        folder / "model.onnx", graph.nodes, inputs, outputs, graph.weights
    )


def first_inputs(prompt, kind):
    ids = np.array([prompt])
    inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids)}
    if kind == "written-out":
        inputs["position_ids"] = np.arange(ids.size)[None]
    empty = np.zeros((1, KV_HEADS, 0, SIZE), "f")
    return inputs | dict.fromkeys(names("past_key_values"), empty)


def next_inputs(inputs, outputs, token):
    length = inputs["attention_mask"].size
    changes = {"input_ids": np.array([[token]]), "position_ids": np.array([[length]])}
    changes["attention_mask"] = np.ones((1, length + 1), np.int64)
    for past, present in zip(names("past_key_values"), names("present"), strict=True):
        changes[past] = outputs[present]
    return {name: changes[name] for name in inputs}
