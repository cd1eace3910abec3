"""Hugging Face folders as models, against their own libraries' answers."""

import json
import shutil
import time

import ml_dtypes
import numpy as np
import pytest
import safetensors.numpy
from harness import (
    DEMO,
    FREE_PORTS,
    assert_close,
    error_of,
    floats,
    inlay,
    lay_out,
    reference,
    refusal,
    save_model,
    serve,
    wait_until,
)
from onnx.helper import make_node
from text_models import (
    QUERY,
    TEXTS,
    WORDS,
    answers,
    assert_agrees,
    download,
    edit_json,
    embed,
    leave_out_defaults,
    post,
    recorded,
    score,
    small_model,
    small_tokenizer,
    strings,
)
from tokenizers import Tokenizer

CASES = list(recorded()["random"])
CLASSIFIERS = [name for name in CASES if name.endswith("-classifier")]
EMBEDDERS = [n for n in CASES if n not in CLASSIFIERS and "reranker" not in n]


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    folder = tmp_path_factory.mktemp("folders")
    for case in CASES:
        small_model(folder / case, case)
    with serve(folder, "--exit-on-error=true") as server:
        yield server


def tokens_of(tokenizer, texts, names, limit=160):
    """As one padded batch."""
    tokenizer.enable_truncation(limit)
    tokenizer.enable_padding(pad_id=tokenizer.token_to_id("[PAD]"))
    encodings = tokenizer.encode_batch(texts)
    fields = {"input_ids": "ids", "token_type_ids": "type_ids"}
    return {
        name: np.array([getattr(each, fields.get(name, name)) for each in encodings])
        for name in names
    }


def mean_of(states, mask):
    return (states * mask[..., None]).sum(1) / mask.sum(1, keepdims=True)


def unit(vectors):
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def input_names(server, model):
    return [each.name for each in server.client.get_model_metadata(model).inputs]


BERT_INPUTS = ["input_ids", "attention_mask", "token_type_ids"]


@pytest.mark.parametrize("case", EMBEDDERS)
def test_embeddings(served, case):
    assert_agrees(embed(served, case), answers(case))


@pytest.mark.parametrize("case", [*CLASSIFIERS, "bert-reranker"])
def test_logits(served, case):
    assert_agrees(score(served, case, raw_scores=True), answers(case))
    alone = score(served, case, query=None, raw_scores=True)
    assert_agrees(alone, answers(case, "alone"))


def test_a_config_may_leave_out_its_defaults(tmp_path):
    for case in CLASSIFIERS:
        leave_out_defaults(small_model(tmp_path / case, case) / "config.json")
    (small_model(tmp_path / "bert") / "1_Pooling/config.json").write_text("{}")
    with serve(tmp_path, "--exit-on-error=true") as server:
        for case in CLASSIFIERS:
            assert_agrees(score(server, case, raw_scores=True), answers(case))
        assert_agrees(embed(server, "bert"), answers("bert"))


@pytest.mark.parametrize(
    ("case", "changes"),
    [
        ("distilbert", {"n_heads": 4, "num_attention_heads": 2}),
        ("modernbert", {"local_attention": 99, "sliding_window": 5}),
    ],
)
def test_a_keys_other_name_outranks_it(tmp_path, case, changes):
    edit_json(small_model(tmp_path / "m", case) / "config.json", **changes)
    with serve(tmp_path / "m") as server:
        assert_agrees(embed(server, "m"), answers(case))


def test_a_reranker_made_of_modules(served):
    assert_agrees(score(served, "pooled-reranker"), answers("pooled-reranker"))


@pytest.mark.parametrize("case", ["prompt", "prompt-left-out"])
def test_a_named_prompt(served, case):
    assert_agrees(embed(served, case, prompt_name="other"), answers(case, "other"))
    _, message = refusal(embed, served, case, prompt_name="x")
    assert 'no prompt named "x"; it has "document", "other", "query"' in message


@pytest.mark.parametrize("case", CLASSIFIERS)
def test_a_padded_batch_of_tensors(served, case):
    has_types = case.startswith(("bert", "xlm"))
    inputs = tokens_of(small_tokenizer(), TEXTS, BERT_INPUTS[: 2 + has_types])
    (logits,) = served.infer(case, inputs).values()
    assert_agrees(logits, answers(case, "alone"))


def test_tensors_show_nothing_of_the_pooling(served):
    inputs = tokens_of(small_tokenizer(), TEXTS, BERT_INPUTS)
    for case in ("bert", "prompt-left-out"):
        outputs = served.infer(case, inputs)
        assert list(outputs) == ["last_hidden_state"]
        means = mean_of(outputs["last_hidden_state"], inputs["attention_mask"])
        assert_agrees(unit(means), answers("bert"))


def softmax(x):
    return np.exp(x) / np.exp(x).sum(1, keepdims=True)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


@pytest.mark.parametrize(
    ("case", "settings", "function"),
    [
        ("bert-classifier", {}, softmax),
        ("bert-classifier", {"problem_type": "multi_label_classification"}, sigmoid),
        ("bert-reranker", {}, sigmoid),
        ("bert-reranker", {"problem_type": "regression"}, np.array),
        (
            "bert-reranker",
            {"sentence_transformers": {"activation_fn": "torch.nn.Identity"}},
            np.array,
        ),
    ],
)
def test_scores_follow_the_config(case, settings, function, tmp_path):
    edit_json(small_model(tmp_path / "m", case) / "config.json", **settings)
    with serve(tmp_path) as server:
        assert_agrees(score(server, "m"), function(answers(case)))


@pytest.mark.parametrize(
    "name",
    [
        "sentence-transformers/all-MiniLM-L6-v2",
        "sentence-transformers/all-mpnet-base-v2",
        "cross-encoder/ms-marco-MiniLM-L6-v2",
        "distilbert/distilbert-base-uncased-finetuned-sst-2-english",
    ],
)
def test_published_from_the_hub(name):
    download(name, "config.json")
    model = name.split("/")[1]
    with serve(f"hf://{name}") as server:
        if name.startswith("sentence"):
            actual = embed(server, model)
        else:
            actual = score(server, model, query=QUERY if "marco" in name else None)
    assert_agrees(actual, answers(name))


@pytest.mark.parametrize("file", ["model.onnx", "model_quantized.onnx"])
def test_a_published_export(file):
    name = "Xenova/all-MiniLM-L6-v2"
    folder = download(name, "tokenizer.json", f"onnx/{file}")
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    run = reference(folder / "onnx" / file)
    expected = [
        run(tokens_of(tokenizer, [text], BERT_INPUTS, 512))["last_hidden_state"][
            0
        ].mean(0)
        for text in TEXTS
    ]
    flags = ["--onnx-variant=quantized"] if "quantized" in file else []
    with serve(f"hf://{name}", "--pooling=mean", *flags) as server:
        actual = embed(server, "all-MiniLM-L6-v2")
    if flags:  # A last digit may round a value to the next integer, in any layer.
        assert (unit(actual) * unit(np.array(expected))).sum(1).min() > 0.99
    else:
        assert_agrees(actual, expected)


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_sixteen_bit_weights(dtype, tmp_path):
    with serve(small_model(tmp_path / "m", "dense", dtype)) as server:
        assert_agrees(embed(server, "m"), answers("dense"))


def test_shards_with_a_heads_prefix_and_old_names(tmp_path):
    folder = small_model(tmp_path / "m")
    weights = safetensors.numpy.load_file(folder / "model.safetensors")
    (folder / "model.safetensors").unlink()
    shards, index = [{}, {"cls.positions": np.arange(3)}], {}
    for i, (name, weight) in enumerate(weights.items()):
        name = "bert." + name.replace("Norm.weight", "Norm.gamma")
        name = name.replace("Norm.bias", "Norm.beta")
        shards[i % 2][name], index[name] = weight, f"part{i % 2}.safetensors"
    for i, shard in enumerate(shards):
        safetensors.numpy.save_file(shard, folder / f"part{i}.safetensors")
    edit_json(folder / "model.safetensors.index.json", weight_map=index)
    with serve(folder) as server:
        assert_agrees(embed(server, "m"), answers("bert"))


def test_older_layouts(tmp_path):
    folder = small_model(tmp_path / "m", "every-pooling")
    (folder / "0_Transformer").mkdir()
    for name in "config.json tokenizer.json tokenizer_config.json".split():
        shutil.move(folder / name, folder / "0_Transformer")
    shutil.move(folder / "model.safetensors", folder / "0_Transformer")
    modules = [("0_Transformer", "Transformer"), ("1_Pooling", "Pooling")]
    flags = ["mean_tokens", "cls_token", "lasttoken"]
    files = {
        "modules.json": [
            {"path": path, "type": f"sentence_transformers.models.{kind}"}
            for path, kind in modules
        ],
        "1_Pooling/config.json": {f"pooling_mode_{flag}": True for flag in flags},
    }
    lay_out(folder, {name: "\ufeff" + json.dumps(v) for name, v in files.items()})
    modern = small_model(tmp_path / "modern", "modernbert-biased") / "config.json"
    edit_json(modern, rope_parameters=None, layer_types=None, local_rope_theta=50)
    with serve(tmp_path) as server:
        parts = answers("every-pooling").reshape(-1, 6, 16)
        assert_agrees(embed(server, "m"), parts[:, [2, 3, 1]].reshape(-1, 48))
        assert_agrees(embed(server, "modern"), answers("modernbert-biased"))


@pytest.mark.parametrize("pooling", ["max", "last", "cls", "mean"])
def test_the_flag_supplies_or_overrides_the_pooling(pooling, tmp_path):
    small_model(tmp_path / "own", "every-pooling")
    (small_model(tmp_path / "none") / "modules.json").unlink()
    small_model(tmp_path / "scores", "bert-classifier")
    place = ["max", "last", "cls", "mean"].index(pooling)
    with serve(tmp_path, "--pooling", pooling) as server:
        for model in ("own", "none"):
            expected = answers("every-pooling").reshape(-1, 6, 16)[:, place]
            assert_agrees(embed(server, model), expected)
        assert_agrees(score(server, "scores"), softmax(answers("bert-classifier")))


def test_the_pooling_is_never_guessed(tmp_path):
    (small_model(tmp_path / "m") / "modules.json").unlink()
    with serve(tmp_path) as server:
        assert "has lost modules.json" in refusal(embed, server, "m")[1]
    shutil.rmtree(tmp_path / "m/1_Pooling")
    with serve(tmp_path) as server:
        assert input_names(server, "m") == BERT_INPUTS
        inputs = tokens_of(small_tokenizer(), TEXTS, BERT_INPUTS)
        states = server.infer("m", inputs)["last_hidden_state"]
        assert_agrees(unit(mean_of(states, inputs["attention_mask"])), answers("bert"))
        assert "--pooling" in refusal(embed, server, "m")[1]
        for path, key in [("/embed", "inputs"), ("/v1/embeddings", "input")]:
            status, reply = server.http(path, {key: "a"})
            assert (status, "--pooling" in str(reply)) == (400, True)
        assert "--pooling" in server.log()


def test_the_length_limit_is_within_the_positions(tmp_path):
    for case in ("bert", "roberta", "mpnet"):
        edit_json(
            small_model(tmp_path / case, case) / "tokenizer_config.json",
            model_max_length=10**30,
        )
    with serve(tmp_path) as server:
        for case, limit in {"bert": 200, "roberta": 198, "mpnet": 198}.items():
            reply = post(server, "/v1/embeddings", {"model": case, "input": TEXTS[-1]})
            assert reply["usage"]["prompt_tokens"] == limit


TABLE = floats(len(WORDS), 4)


def export(folder, file="model.onnx", table=TABLE, more_inputs=()):
    """A folder of an unknown architecture, whose tokens' vectors are `table`."""
    (folder / file).parent.mkdir(parents=True, exist_ok=True)
    save_model(
        folder / file,
        [make_node("Gather", ["table", "input_ids"], ["last_hidden_state"])],
        dict.fromkeys(["input_ids", *more_inputs], ("int32", ["batch", "tokens"])),
        {"last_hidden_state": ("float32", ["batch", "tokens", 4])},
        {"table": table},
    )
    edit_json(folder / "config.json", model_type="novel")
    small_tokenizer().save(str(folder / "tokenizer.json"))
    return folder


def means_of_table(table=TABLE):
    return [table[each.ids].mean(0) for each in small_tokenizer().encode_batch(TEXTS)]


def test_exports_and_their_variants(tmp_path):
    export(tmp_path / "top", more_inputs=["position_ids"])
    export(tmp_path / "sub", "onnx/model.onnx")
    export(tmp_path / "versioned/3")
    export(export(tmp_path / "tuned"), "onnx/model_small.onnx", -TABLE)
    setting = 'parameters { key: "%s" value { string_value: "%s" } }'
    config = setting % ("onnx_variant", "small") + setting % ("pooling", "mean")
    export(tmp_path / "only_variant/1", "model_small.onnx", -TABLE)
    lay_out(
        tmp_path, {"tuned/config.pbtxt": config, "only_variant/config.pbtxt": config}
    )
    with serve(tmp_path, "--pooling=mean") as server:
        for model in ("top", "sub", "versioned"):
            assert_agrees(embed(server, model), means_of_table())
        for model in ("tuned", "only_variant"):
            assert_agrees(embed(server, model), means_of_table(-TABLE))
        assert input_names(server, "sub") == ["text"]
    error = error_of("serve", tmp_path / "sub", "--onnx-variant=q4", *FREE_PORTS)
    assert 'no "model_q4.onnx"' in error


def test_an_export_keeps_its_own_tensors(tmp_path):
    """Whatever lies beside it."""
    names = ["good", "bad_tokenizer", "bad_config", "decoder", "with_safetensors"]
    for name in names:
        export(tmp_path / name, more_inputs=["past"] * (name == "decoder"))
    small_model(tmp_path / "with_safetensors")
    names += ["in_subfolder", "folder_of_that_name"]
    export(tmp_path / "in_subfolder", "onnx/model.onnx", more_inputs=["past"])
    export(tmp_path / "folder_of_that_name/1", "model.onnx/model.onnx")
    lay_out(
        tmp_path, {"bad_tokenizer/tokenizer.json": "{", "bad_config/config.json": "["}
    )
    ids = np.array([[1, 2], [3, 4]], np.int32)
    with serve(tmp_path, "--pooling=mean") as server:
        for name in names:
            metadata = server.client.get_model_metadata(name)
            assert [each.name for each in metadata.outputs] == ["last_hidden_state"]
            inputs = dict.fromkeys(input_names(server, name), ids)
            assert_close(server.infer(name, inputs), {"last_hidden_state": TABLE[ids]})
        assert "tokenizer.json: it is not" in refusal(embed, server, "bad_tokenizer")[1]
        assert 'input "past"' in refusal(embed, server, "decoder")[1]
    with serve(tmp_path / "good/model.onnx") as server:
        assert input_names(server, "model") == ["input_ids"]
        assert (
            "serve a Hugging Face folder"
            in server.http("/embed", {"inputs": ""})[1]["error"]
        )


def test_names(tmp_path):
    folder = small_model(tmp_path / "mine")
    small_model(folder / "checkpoint-500")
    shutil.copy(DEMO / "digits.onnx", folder)
    lay_out(folder, {"nested/1/model.onnx": (DEMO / "digits.onnx").read_bytes()})
    with serve(".", cwd=folder) as server:
        assert list(server.index()) == [("digits", 1), ("mine", 1), ("nested", 1)]
    (folder / "digits.onnx").unlink()
    with serve(f"{folder}/", "--model-name=other") as server:
        assert list(server.index()) == [("other", 1)]
        assert_agrees(embed(server, "other"), answers("bert"))


def test_a_config_for_strings(tmp_path):
    config = """
        max_batch_size: 5
        input { name: "text" data_type: TYPE_STRING dims: 1 }
        model_warmup { name: "w" batch_size: 2 inputs { key: "text" value {
          data_type: TYPE_STRING dims: 1 input_data_file: "one" } } }"""
    folder = small_model(tmp_path / "m")
    lay_out(folder, {"config.pbtxt": config, "warmup/one": b"\2\0\0\0hi"})
    with serve(folder) as server:
        column = {"text": strings(TEXTS)[:, None]}
        assert_agrees(server.infer("m", column)["embedding"], answers("bert"))
        assert_agrees(post(server, "/embed", {"inputs": TEXTS}), answers("bert"))
        assert "at most 5" in server.http("/embed", {"inputs": ["a"] * 6})[1]["error"]
    lay_out(folder, {"config.pbtxt": config.replace("TYPE_STRING", "TYPE_FP32")})
    assert "the model has TYPE_STRING" in error_of("serve", folder, *FREE_PORTS)


def test_polling_follows_each_file(tmp_path):
    folder = small_model(tmp_path / "m", "every-pooling")
    with serve(
        tmp_path, "--model-control-mode=poll", "--repository-poll-secs=0.05"
    ) as server:
        edit_json(folder / "1_Pooling/config.json", pooling_mode="max")
        wait_until(lambda: embed(server, "m").shape[1] == 16)
        assert_agrees(embed(server, "m"), answers("every-pooling")[:, :16])


def test_the_compile_cache_knows_the_pooling(tmp_path):
    folder = small_model(tmp_path / "m", "every-pooling")
    time.sleep(3)  # Until then, the files are hashed on every start.
    parts = answers("every-pooling").reshape(-1, 6, 16)
    for pooling, place, found in [
        ("max", 0, False),
        ("cls", 2, False),
        ("max", 0, True),
    ]:
        with serve(
            folder, "--cache-dir", tmp_path / "cache", "--pooling", pooling
        ) as server:
            assert_agrees(embed(server, "m"), parts[:, place])
            assert ("in the compile cache" in server.log()) == found


def test_the_other_commands_take_a_folder(tmp_path):
    report = inlay("explain", small_model(tmp_path), "--shape", "input_ids=1x9").stdout
    assert report.count("2 heads of 8, 9 x 9") == 2


def cut_weights(folder):
    path = folder / "model.safetensors"
    path.write_bytes(path.read_bytes()[:-1])


def pickled(name):
    return lambda folder: (folder / name / "model.safetensors").rename(
        folder / name / "pytorch_model.bin"
    )


def configured(**changes):
    return lambda folder: edit_json(folder / "config.json", **changes)


def written(name, content):
    text = content if isinstance(content, str | bytes) else json.dumps(content)
    return lambda folder: lay_out(folder, {name: text})


def sentence_config(**settings):
    return written("sentence_bert_config.json", settings)


def word_list(words):
    def damage(folder):
        (folder / "tokenizer.json").unlink()
        lay_out(folder, {"vocab.txt": "\n".join(words), "tokenizer_config.json": "{}"})

    return damage


def one_module(path, kind):
    return written("modules.json", [{"path": path, "type": kind}])


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (configured(model_type="t5"), '"t5" is not built in; export it to ONNX with'),
        (configured(auto_map={"AutoModel": "own.Model"}), "code of its own"),
        (configured(position_embedding_type="alibi"), '"alibi" is not supported'),
        (configured(hidden_act="novel"), 'hidden_act: the activation "novel"'),
        (configured(hidden_size="16"), "config.json: hidden_size: expected a whole"),
        (configured(num_attention_heads=3), "expected a divisor of 16"),
        (configured(intermediate_size=25), "implies the shape [25,16], but it has"),
        (configured(num_hidden_layers=3), 'no tensor "encoder.layer.2.attention'),
        (pickled(""), "pytorch_model.bin is never read"),
        (pickled("2_Dense"), "2_Dense/ has no model.safetensors"),
        (cut_weights, "model.safetensors: the file is truncated"),
        (written("model.safetensors", "version https://git-lfs.example"), "git lfs"),
        (written("model.safetensors", "<html></html>"), "not a safetensors file"),
        (written("config.json", '{\n"a": 1,}'), "line 2, column 8"),
        (written("config.json", "{}".encode("utf-16")), "config.json: it is UTF-16"),
        (written("config.json", "[" * 10**6), "nested over 64 levels"),
        (lambda folder: (folder / "tokenizer.json").unlink(), "no tokenizer.json"),
        (sentence_config(query_length=8), "query_length: it is not supported"),
        (
            sentence_config(processing_kwargs={"text": {"add_special_tokens": False}}),
            "add_special_tokens: it is not supported",
        ),
        (
            sentence_config(
                modality_config={"text": {"method_output_name": "pooler_output"}}
            ),
            "expected last_hidden_state or logits",
        ),
        (word_list(["", *WORDS]), "lines, but config.json has a vocab_size of"),
        (word_list(list(WORDS)[:9]), "vocab.txt has 9 lines"),
        (one_module("", "own.Module"), 'the module "own.Module" is not supported'),
        (one_module("..", "sentence_transformers.Transformer"), "not a file within"),
    ],
)
def test_a_bad_folder_is_refused_with_its_cause(damage, message, tmp_path):
    damage(small_model(tmp_path / "m", "dense"))
    error = error_of("serve", tmp_path / "m", *FREE_PORTS)
    assert message in error
    assert str(tmp_path) not in error


def test_the_tokenisers_config_changes_its_special_tokens(tmp_path):
    split, added = small_tokenizer(), small_tokenizer()
    split.encode_special_tokens = True
    word = next(word for word in WORDS if word.startswith("##"))
    added.add_special_tokens([word])
    settings = {
        "split": {"split_special_tokens": True},
        "added": {"additional_special_tokens": [word]},
    }
    for name, setting in settings.items():
        edit_json(small_model(tmp_path / name) / "tokenizer_config.json", **setting)
    text = f"a [SEP] {word}"
    with serve(tmp_path) as server:
        for name, tokenizer in (("split", split), ("added", added)):
            tokens = post(server, "/tokenize", {"inputs": text, "model": name})[0]
            ids = [token["id"] for token in tokens]
            assert (
                ids == tokenizer.encode(text).ids != small_tokenizer().encode(text).ids
            )


def test_a_regression_is_not_squashed(tmp_path):
    folder = small_model(tmp_path / "m", "bert-classifier")
    edit_json(folder / "config.json", problem_type="regression")
    with serve(folder) as server:
        scores = [each["score"] for each in post(server, "/predict", {"inputs": "a"})]
        assert_agrees(
            scores,
            np.sort(server.infer("m", {"text": strings(["a"])})["scores"][0])[::-1],
        )
