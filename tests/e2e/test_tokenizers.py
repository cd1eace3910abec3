"""Token ids, offsets and decoded text, against the tokenizers package."""

import functools
import json
import random
import shutil
import unicodedata

import numpy as np
import pytest
from harness import FREE_PORTS, error_of, save_model, serve
from onnx.helper import make_node
from text_models import (
    TEXTS,
    WORDS,
    download,
    edit_json,
    post,
    score,
    small_model,
    small_tokenizer,
)
from tokenizers import (
    AddedToken,
    Regex,
    Tokenizer,
    decoders,
    models,
    normalizers,
    pre_tokenizers,
    processors,
    trainers,
)

PUBLISHED = [
    "google-bert/bert-base-uncased",
    "google-bert/bert-base-cased",
    "sentence-transformers/all-mpnet-base-v2",
    "FacebookAI/roberta-base",
    "FacebookAI/xlm-roberta-base",
    "openai-community/gpt2",
    "HuggingFaceTB/SmolLM2-135M-Instruct",
    "google-t5/t5-small",
    "answerdotai/ModernBERT-base",
]

# The first code points and the sizes of some scripts, marks and symbols.
BLOCKS = [
    *[(0, 128), (0x80, 0x200), (0x300, 0x70), (0x370, 0x1C0), (0x590, 0x170)],
    *[(0x900, 0x500), (0xE00, 0x100), (0x1100, 0x100), (0x1E00, 0x200)],
    *[(0x2000, 0x200), (0x3000, 0x400), (0x4E00, 0x5200), (0xAC00, 0x2BA4)],
    *[(0xF900, 0x700), (0x1D400, 0x400), (0x1F1E6, 26), (0x1F300, 0x800)],
    *[(0x2B800, 0x200), (0xE0000, 0x200), (0, 0x20000)],
]
FRAGMENTS = [
    *" ".join(TEXTS).split()[:40],
    *"[CLS] [MASK] <s> <mask> <|endoftext|> <|im_start|> <extra_id_1> [unk]".split(),
    *"'s 'LL 're n't ## ▁ Ġ 1234567 ΟΔΟΣ İ ǅ ﬃ ① ㌔ 👩‍👩‍👧 ❤️ 👍🏽 ｶﾞ".split(),
    "e\u0323\u0301\u0302",
    "\u1100\u1161\u11a8\uac00\u11a7",
    "x" * 101,
]
SPACES = [
    *"      \t\n\r\v\x1c\x85\xa0\u1680\u180e\u2003\u200b\u2028\u202f\u3000\ufeff\0",
    *["", "", "", "\r\n", "   ", " \n "],
]


def is_assigned(code):
    """In Python's Unicode, which is no newer than that of the system's libraries."""
    return unicodedata.category(chr(code)) not in ("Cn", "Cs")


def random_word(rng):
    if rng.random() < 0.4:
        return rng.choice(FRAGMENTS)
    first, size = rng.choice(BLOCKS)
    codes = (first + rng.randrange(size) for _ in range(rng.randint(1, 6)))
    return "".join(chr(code) for code in codes if is_assigned(code))


@functools.cache
def random_texts(count, seed=0):
    rng = random.Random(seed)
    return [
        "".join(
            rng.choice(SPACES) + random_word(rng) for _ in range(rng.randint(0, 16))
        )
        + rng.choice(SPACES)
        for _ in range(count)
    ]


def tokenizing_folder(folder, tokenizer):
    """A model with no pooling, so that only its tokeniser is used."""
    small_model(folder)
    (folder / "modules.json").unlink()
    (folder / "tokenizer_config.json").unlink()
    if isinstance(tokenizer, Tokenizer):
        tokenizer.save(str(folder / "tokenizer.json"))
    else:
        shutil.copyfile(tokenizer, folder / "tokenizer.json")
    return folder


def load(path):
    tokenizer = Tokenizer.from_file(str(path))
    tokenizer.no_padding()
    tokenizer.no_truncation()
    return tokenizer


def check_ids_and_decoding(server, tokenizer, texts):
    for start in range(0, len(texts), 1000):
        batch = texts[start : start + 1000]
        replies = post(server, "/tokenize", {"inputs": batch})
        ids = [encoding.ids for encoding in tokenizer.encode_batch(batch)]
        for text, reply, expected in zip(batch, replies, ids, strict=True):
            assert [token["id"] for token in reply] == expected, ascii(text)
    # Without its first token, a text may start within a character.
    ids = [row[1:] for row in ids[:200] if len(row) > 1]
    for skip in (True, False):
        decoded = post(server, "/decode", {"ids": ids, "skip_special_tokens": skip})
        assert decoded == tokenizer.decode_batch(ids, skip_special_tokens=skip)


@pytest.fixture(scope="module", params=PUBLISHED)
def published(request, tmp_path_factory):
    file = download(request.param, "tokenizer.json") / "tokenizer.json"
    with serve(tokenizing_folder(tmp_path_factory.mktemp("model"), file)) as server:
        yield server, load(file)


def test_published_on_random_texts(published):
    check_ids_and_decoding(*published, random_texts(10_000))


def test_published_on_every_character(published):
    codes = [code for code in range(0x20000) if is_assigned(code)]
    # The ideographs and Hangul's syllables are all alike.
    codes = [code for code in codes if not 0x3400 < code < 0xF8FF or code % 16 == 0]
    words = [f"a{chr(code)}\u0323's {chr(code)}1" for code in codes]
    check_ids_and_decoding(
        *published, [" ".join(words[i : i + 16]) for i in range(0, len(words), 16)]
    )


def test_published_offsets(published):
    server, tokenizer = published
    text = " Héllo,  wörld! It's 3.5 km past 東京 🙂"
    (tokens,) = post(server, "/tokenize", {"inputs": text, "add_special_tokens": False})
    expected = tokenizer.encode(text, add_special_tokens=False).offsets
    assert [(token["start"], token["stop"]) for token in tokens] == [
        (len(text[:start].encode()), len(text[:stop].encode()))
        for start, stop in expected
    ]
    assert [token["text"] for token in tokens] == [text[a:b] for a, b in expected]


@pytest.mark.parametrize("unit", ["ab", " ", "\u0323\u0301"])
def test_published_on_one_huge_word(published, unit):
    """Quadratic time would outlast the client's patience."""
    server, tokenizer = published
    text = "a" + unit * (600_000 // len(unit.encode()))
    (tokens,) = post(server, "/tokenize", {"inputs": text})
    assert [token["id"] for token in tokens] == tokenizer.encode(text).ids


def trained(model, trainer, **steps):
    tokenizer = Tokenizer(model)
    for name, step in steps.items():
        setattr(tokenizer, name, step)
    tokenizer.train_from_iterator(random_texts(300, seed=1), trainer)
    return tokenizer


def bpe(model=None, specials=(), trainer=None, **steps):
    trainer = trainers.BpeTrainer(
        vocab_size=1500,
        limit_alphabet=400,
        special_tokens=["<unk>", *specials],
        show_progress=False,
        **(trainer or {}),
    )
    return trained(
        models.BPE(**({"unk_token": "<unk>"} | (model or {}))), trainer, **steps
    )


def with_byte_tokens(tokenizer):
    """Gives the model itself a token for each byte."""
    file = json.loads(tokenizer.to_str())
    file["model"]["byte_fallback"] = True
    vocabulary = file["model"]["vocab"]
    for byte in range(0xF0):  # Some characters stay unknown.
        if isinstance(vocabulary, list):
            vocabulary.append([f"<0x{byte:02X}>", 0.0])
        else:
            vocabulary[f"<0x{byte:02X}>"] = len(vocabulary)
    return Tokenizer.from_str(json.dumps(file))


def unigram(**steps):
    trainer = trainers.UnigramTrainer(
        vocab_size=5000,
        special_tokens=["<unk>"],
        unk_token="<unk>",
        show_progress=False,
    )
    file = json.loads(trained(models.Unigram(), trainer, **steps).to_str())
    # Training is not repeatable, and the package may misread the last bit of a long
    # decimal, which would decide between the ways to cut a run of one letter.
    for entry in file["model"]["vocab"]:
        entry[1] = round(entry[1] * 1024) / 1024
    return Tokenizer.from_str(json.dumps(file))


def with_added_tokens():
    tokenizer = bpe(
        normalizer=normalizers.Lowercase(),
        pre_tokenizer=pre_tokenizers.Metaspace(prepend_scheme="first"),
        decoder=decoders.Metaspace(prepend_scheme="first"),
    )
    tokenizer.add_tokens(
        [
            AddedToken("PLAY", normalized=True),
            AddedToken("playing", normalized=True),
            AddedToken("is", single_word=True),
            AddedToken("It", normalized=False, rstrip=True),
            AddedToken("[MASK]", special=True, lstrip=True, rstrip=True),
        ]
    )
    return tokenizer


FALLBACK_DECODER = decoders.Sequence(
    [
        decoders.Replace("▁", " "),
        decoders.ByteFallback(),
        decoders.Fuse(),
        decoders.Strip(" ", 1, 0),
    ]
)
SPLIT_PATTERN = (
    r"(?i:'s|'ll)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*"
    r"|\s*[\r\n]+|\s+(?!\S)|\s+"
)
BEHAVIORS = "removed isolated merged_with_previous merged_with_next contiguous".split()


def split(pattern, behavior, invert=False):
    return lambda: bpe(pre_tokenizer=pre_tokenizers.Split(pattern, behavior, invert))


def normalized(*parts):
    return lambda: bpe(
        normalizer=normalizers.Sequence(list(parts)),
        pre_tokenizer=pre_tokenizers.ByteLevel(),
        decoder=decoders.ByteLevel(),
    )


MADE = {
    "fallback_bpe": lambda: with_byte_tokens(
        bpe(
            {"fuse_unk": True},
            normalizer=normalizers.Sequence(
                [normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")]
            ),
            decoder=FALLBACK_DECODER,
        )
    ),
    "fallback_unigram": lambda: with_byte_tokens(
        unigram(pre_tokenizer=pre_tokenizers.Metaspace(), decoder=FALLBACK_DECODER)
    ),
    "unsplit_unigram": lambda: unigram(
        pre_tokenizer=pre_tokenizers.Metaspace(prepend_scheme="never", split=False),
        decoder=decoders.Metaspace(prepend_scheme="never"),
    ),
    "split_then_bytes": lambda: bpe(
        {"ignore_merges": True},
        pre_tokenizer=pre_tokenizers.Sequence(
            [
                pre_tokenizers.Split(Regex(SPLIT_PATTERN), "isolated"),
                pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False),
            ]
        ),
        post_processor=processors.Sequence(
            [processors.ByteLevel(), processors.BertProcessing(("a", 5), ("b", 6))]
        ),
        decoder=decoders.ByteLevel(),
    ),
    "affixes": lambda: bpe(
        trainer={"continuing_subword_prefix": "##", "end_of_word_suffix": "</w>"},
        pre_tokenizer=pre_tokenizers.Whitespace(),
        decoder=decoders.BPEDecoder(),
    ),
    "no_unknown_token": lambda: trained(
        models.BPE(),
        trainers.BpeTrainer(limit_alphabet=100, show_progress=False),
        pre_tokenizer=pre_tokenizers.Sequence(
            [
                pre_tokenizers.CharDelimiterSplit("a"),
                pre_tokenizers.Punctuation("contiguous"),
                pre_tokenizers.Digits(),
            ]
        ),
    ),
    "added_tokens": with_added_tokens,
    "nested_class": split(Regex(r" ?[^(\s|[.,!?…])]+"), "isolated"),
    "nfkc": normalized(normalizers.Nmt(), normalizers.NFKC()),
    "nfkd": normalized(normalizers.NFKD(), normalizers.StripAccents()),
    "nfd": normalized(normalizers.NFD(), normalizers.Lowercase()),
    "replace": normalized(
        normalizers.Strip(), normalizers.Replace(Regex(r"\s{2,}|\d"), "_")
    ),
    **{name: split(Regex(r"[\sae]"), name) for name in BEHAVIORS},
    **{f"inverted_{name}": split(Regex(r"\p{L}"), name, True) for name in BEHAVIORS},
}


@pytest.mark.parametrize("name", MADE)
def test_other_parts(name, tmp_path):
    with serve(tokenizing_folder(tmp_path, MADE[name]())) as server:
        tokenizer = load(tmp_path / "tokenizer.json")
        check_ids_and_decoding(server, tokenizer, random_texts(2000))


@pytest.mark.parametrize(
    ("settings", "text"),
    [
        ({}, lambda lines: "\n".join(lines) + "\n"),
        ({"do_lower_case": False}, lambda lines: "\ufeff" + "\r\n".join(lines)),
        ({"strip_accents": False, "tokenize_chinese_chars": False}, "\n".join),
    ],
)
def test_a_word_list_is_berts_word_piece(settings, text, tmp_path):
    expected = small_tokenizer()
    expected.normalizer = normalizers.BertNormalizer(
        lowercase=settings.get("do_lower_case", True),
        strip_accents=settings.get("strip_accents"),
        handle_chinese_chars=settings.get("tokenize_chinese_chars", True),
    )
    expected.add_tokens(["guitar"])
    (tokenizing_folder(tmp_path, expected) / "tokenizer.json").unlink()
    (tmp_path / "vocab.txt").write_bytes(text(WORDS).encode())
    edit_json(tmp_path / "tokenizer_config.json", **settings)
    edit_json(tmp_path / "added_tokens.json", guitar=len(WORDS))
    with serve(tmp_path) as server:
        check_ids_and_decoding(server, expected, random_texts(1000))


def echoing_folder(folder, tokenizer, limit):
    """A classifier whose scores are its ids and their types, padded with -1."""
    nodes = []
    for name in ("input_ids", "token_type_ids"):
        nodes += [
            make_node("Concat", [name, "padding"], [f"{name}_long"], axis=1),
            make_node(
                "Slice", [f"{name}_long", "zero", "limit", "one"], [f"{name}_cut"]
            ),
        ]
    nodes += [
        make_node("Concat", ["input_ids_cut", "token_type_ids_cut"], ["both"], axis=1),
        make_node("Cast", ["both"], ["logits"], to=1),
    ]
    folder.mkdir()
    save_model(
        folder / "model.onnx",
        nodes,
        dict.fromkeys(["input_ids", "token_type_ids"], ("int64", [1, "tokens"])),
        {"logits": ("float32", [1, 2 * limit])},
        {"padding": np.full((1, limit), -1)}
        | {k: np.array([v]) for k, v in {"zero": 0, "one": 1, "limit": limit}.items()},
    )
    edit_json(
        folder / "config.json",
        architectures=["EchoForSequenceClassification"],
        num_labels=2 * limit,
    )
    edit_json(folder / "tokenizer_config.json", model_max_length=limit)
    tokenizer.save(str(folder / "tokenizer.json"))
    return folder


@pytest.mark.parametrize("limit", [11, 12])
@pytest.mark.parametrize("side", ["left", "right"])
@pytest.mark.parametrize("kind", ["template", "roberta", "none"])
def test_pairs_and_truncation(kind, side, limit, tmp_path):
    tokenizer = small_tokenizer()
    if kind != "template":
        roberta = processors.RobertaProcessing(("[SEP]", 2), ("[CLS]", 0))
        tokenizer.post_processor = roberta if kind == "roberta" else None
    folder = echoing_folder(tmp_path / "echo", tokenizer, limit)
    tokenizer.enable_truncation(limit, direction=side)
    texts = [" ".join("abcdefghijklmnop"[:size]) for size in range(1, 17)]

    def padded(values):
        return values + [-1] * (limit - len(values))

    with serve(folder) as server:
        for query in [None, "", *texts]:
            scores = score(
                server, "echo", texts, query, raw_scores=True, truncation_direction=side
            )
            inputs = texts if query is None else [(query, text) for text in texts]
            assert scores.tolist() == [
                padded(each.ids) + padded(each.type_ids)
                for each in tokenizer.encode_batch(inputs)
            ]


def regex_split(pattern):
    return {"type": "Split", "pattern": {"Regex": pattern}, "behavior": "Isolated"}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"normalizer": {"type": "Novel"}}, 'normalizer: the type "Novel" is not'),
        ({"pre_tokenizer": {"type": "UnicodeScripts"}}, '"UnicodeScripts" is not'),
        ({"post_processor": {"type": "Novel"}}, "post_processor: the type"),
        ({"decoder": {"type": "CTC"}}, 'decoder: the type "CTC"'),
        ({"model": {"type": "WordLevel"}}, 'model: the type "WordLevel"'),
        ({"model": {"vocab": {"a": 0}, "merges": ["a b"]}}, 'lacks the token "b"'),
        ({"model": {"vocab": {"a": 0}, "merges": [], "dropout": 0.1}}, "dropout"),
        ({"added_tokens": [{"content": 1}]}, "added_tokens[0].content: expected a"),
        ({"pre_tokenizer": regex_split("(")}, "pattern: missing closing"),
        ({"pre_tokenizer": regex_split(r"\h")}, r"\h is not supported"),
        ({"pre_tokenizer": regex_split(r"a{1,2}+")}, '"}+" is not supported'),
    ],
)
def test_a_part_is_refused_by_name(changes, message, tmp_path):
    edit_json(small_model(tmp_path) / "tokenizer.json", **changes)
    error = error_of("serve", tmp_path, *FREE_PORTS)
    assert "tokenizer.json: " in error
    assert message in error
