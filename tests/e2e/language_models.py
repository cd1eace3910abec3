"""Small language models with random weights, and chats to try on them."""

import json
from pathlib import Path

import numpy as np
import tokenizers

PUBLISHED = "HuggingFaceTB/SmolLM2-135M-Instruct"
RECORDED = Path(__file__).parents[1] / "golden/language_models.json"
SPECIAL = ["<s>", "</s>", "<|turn|>"]
VOCABULARY = 264  # A byte each, those three, and some that have no token.
END = 257
TEMPLATE = (
    "{% for m in messages %}<|turn|>{{ m.role }}\n{{ m.content }}</s>{% endfor %}"
    "<|turn|>assistant\n"
)
# Longer than one chunk, and than three blocks of the cache.
PROMPT = np.random.default_rng(1).integers(0, 256, 205).tolist()
EMBEDDED = "What does this mean?"

YARN = {"type": "yarn", "factor": 4.0, "original_max_position_embeddings": 128}
LLAMA3 = {"rope_type": "llama3", "factor": 8.0, "original_max_position_embeddings": 64}
LLAMA3 |= {"low_freq_factor": 1.0, "high_freq_factor": 4.0}
CASES = {
    "llama2": {"num_key_value_heads": 4, "dtype": "float16"},
    "llama3": {"rope_scaling": LLAMA3, "rope_theta": 5e5, "tie_word_embeddings": True},
    "biased": {
        "attention_bias": True,
        "mlp_bias": True,
        "rope_scaling": {"type": "linear", "factor": 2.0},
        "dtype": "float32",
    },
    "mistral": {"model_type": "mistral", "sliding_window": 70, "head_dim": 80},
    "qwen2": {
        "model_type": "qwen2",
        "rope_scaling": YARN,
        "use_sliding_window": True,
        "sliding_window": 9,
        "max_window_layers": 1,
    },
    "qwen3": {
        "model_type": "qwen3",
        "head_dim": 32,
        "num_key_value_heads": 1,
        "rope_parameters": {"rope_type": "default", "rope_theta": 1e6},
    },
    # It has no biases, whatever its files hold.
    "ministral": {
        "model_type": "mistral",
        "layer_types": ["full_attention", "sliding_attention"],
        "sliding_window": 9,
        "head_dim": 24,
        "attention_bias": True,
        "mlp_bias": True,
    },
    "outer-context": {"rope_scaling": LLAMA3, "original_max_position_embeddings": 16},
}

LEFT_OUT = object()  # As the value of a key.
# Longer than the window that transformers assumes.
LONG_PROMPT = np.random.default_rng(2).integers(0, 256, 4500).tolist()
SPARSE = dict.fromkeys(["max_position_embeddings", "rms_norm_eps"], LEFT_OUT)
LONG_CASES = {
    "mistral-usual-window": SPARSE | {"model_type": "mistral"},
    "mistral-no-window": SPARSE | {"model_type": "mistral", "sliding_window": None},
    "qwen2-usual-window": SPARSE
    | {"model_type": "qwen2", "use_sliding_window": True, "max_window_layers": 1},
}

QUESTIONS = [
    "What is the capital of France?",
    "Count from 1 to 10.",
    "Write a haiku about rain.",
    "Translate 'good morning' into Chinese and Japanese.",
    "Reply with three emoji: 🙂🎉🌍",
    "Write a Python function that adds two numbers.",
    "Why is the sky blue?",
    "  Spaces,\ttabs\nand lines.  ",
    "Qu'est-ce qu'un café crème ?",
    "{{ 7 * 7 }} {% raw %}",
]
CHATS = [[{"role": "user", "content": question}] for question in QUESTIONS] + [
    [
        {"role": "system", "content": "You answer briefly. " * (1 + 6 * i)},
        {"role": "user", "content": QUESTIONS[i - 1]},
        {"role": "assistant", "content": "I would rather not."},
        {"role": "user", "content": question},
    ]
    for i, question in enumerate(QUESTIONS)
]
REPLY_TOKENS = 32


def tokenizer():
    alphabet = sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet())
    model = tokenizers.models.BPE({c: i for i, c in enumerate(alphabet)}, [])
    made = tokenizers.Tokenizer(model)
    made.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    made.decoder = tokenizers.decoders.ByteLevel()
    made.add_special_tokens(SPECIAL)
    return made


def config_of(**changes):
    kind = changes.get("model_type", "llama")
    config = {
        "model_type": kind,
        "architectures": [kind.capitalize() + "ForCausalLM"],
        "hidden_size": 96,
        "intermediate_size": 136,
        "num_attention_heads": 4,
        "num_key_value_heads": 2,
        "num_hidden_layers": 2,
        "max_position_embeddings": 512,
        "vocab_size": VOCABULARY,
        "rms_norm_eps": 1e-5,
        "tie_word_embeddings": False,
        "eos_token_id": END,
        "dtype": "bfloat16",
    } | changes
    return {key: value for key, value in config.items() if value is not LEFT_OUT}


def shapes_of(config):
    hidden, inner = config["hidden_size"], config["intermediate_size"]
    size = config.get("head_dim", hidden // config["num_attention_heads"])
    q, kv = size * config["num_attention_heads"], size * config["num_key_value_heads"]
    layers = {"self_attn.q": (q, hidden), "self_attn.o": (hidden, q)}
    layers |= {"self_attn.k": (kv, hidden), "self_attn.v": (kv, hidden)}
    layers |= {"mlp.gate": (inner, hidden), "mlp.up": (inner, hidden)}
    layers |= {"mlp.down": (hidden, inner)}
    table = (config["vocab_size"], hidden)
    shapes = {"model.embed_tokens.weight": table, "model.norm.weight": (hidden,)}
    if not config["tie_word_embeddings"]:
        shapes["lm_head.weight"] = table
    for layer in range(config["num_hidden_layers"]):
        stem = f"model.layers.{layer}."
        for name, shape in layers.items():
            shapes[f"{stem}{name}_proj.weight"] = shape
            in_qwen2 = config["model_type"] == "qwen2" and name[-2:] in ".q.k.v"
            if in_qwen2 or config.get("mlp_bias"):
                shapes[f"{stem}{name}_proj.bias"] = shape[:1]
        for name in "input", "post_attention":
            shapes[f"{stem}{name}_layernorm.weight"] = (hidden,)
        for name in "qk" if config["model_type"] == "qwen3" else "":
            shapes[f"{stem}self_attn.{name}_norm.weight"] = (size,)
    return shapes


def save_weights(path, config):
    code, width = {"float32": ("F32", 4), "float16": ("F16", 2)}.get(
        config["dtype"], ("BF16", 2)
    )
    header, end = {"__metadata__": {"format": "pt"}}, 0
    for name, shape in shapes_of(config).items():
        offsets = [end, end := end + width * int(np.prod(shape))]
        header[name] = {"dtype": code, "shape": shape, "data_offsets": offsets}
    text = json.dumps(header).encode()
    random = np.random.default_rng(0)
    with path.open("wb") as file:
        file.write(len(text).to_bytes(8, "little") + text)
        for name, shape in shapes_of(config).items():
            values = random.random(shape, np.float32) * 2 - 1
            values *= 2.5 / shape[-1] ** 0.5
            values += "norm" in name
            if code == "BF16":
                file.write((values.view("u4") >> 16).astype("u2").tobytes())
            else:
                file.write(values.astype(config["dtype"]).tobytes())


def save_tokenizer(folder, template=TEMPLATE):
    folder.mkdir(parents=True, exist_ok=True)
    tokenizer().save(str(folder / "tokenizer.json"))
    settings = {"bos_token": "<s>", "eos_token": "</s>", "chat_template": template}
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))


def save(folder, template=TEMPLATE, **changes):
    config = config_of(**changes)
    save_tokenizer(folder, template)
    (folder / "config.json").write_text(json.dumps(config))
    save_weights(folder / "model.safetensors", config)
    return folder
