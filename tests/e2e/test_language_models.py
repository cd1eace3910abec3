"""Language models give their own library's answers, from each kind of folder."""

import json
from concurrent.futures import ThreadPoolExecutor

import decoder_exports
import harness
import language_models as models
import numpy as np
import onnx
import openai
import pytest
import text_models
from harness import serve
from language_models import CASES, PROMPT

RECORDED = json.loads(models.RECORDED.read_text())
AS_TENSORS = 'input { name: "input_ids" }'


def complete(server, model, prompt, **more):
    body = {"model": model, "prompt": prompt, "temperature": 0, "logprobs": 0}
    body |= {"max_tokens": 8, "ignore_eos": True}
    status, reply = server.http("/v1/completions", body | more)
    assert status == 200, reply
    return reply["choices"][0]["logprobs"]["token_logprobs"]


def logits_of(server, model):
    ids = np.array([PROMPT])
    inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids)}
    return server.infer(model, inputs)["logits"][0, -1]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    root = tmp_path_factory.mktemp("language")
    for name, changes in CASES.items():
        models.save(root / name, **changes)
        models.save(root / f"{name}-tensors/1", **changes)
        (root / f"{name}-tensors/config.pbtxt").write_text(AS_TENSORS)
    return root


@pytest.mark.parametrize("instruction_set", ["AVX-512", "AVX2", "SSE4", "portable"])
def test_each_architecture_agrees_with_transformers(folder, instruction_set):
    with serve(folder, f"--instruction-set={instruction_set}") as server:
        for name in CASES:
            expected = RECORDED[name]
            close = {"rtol": 0, "atol": 1e-4 * np.abs(expected["logits"]).max()}
            close["err_msg"] = name
            logits = logits_of(server, name + "-tensors")
            np.testing.assert_allclose(logits, expected["logits"], **close)
            logprobs = complete(server, name, PROMPT)
            np.testing.assert_allclose(logprobs, expected["logprobs"], **close)


@pytest.mark.parametrize("name", models.LONG_CASES)
def test_a_window_that_is_left_out_is_transformers_own(tmp_path, name):
    with serve(models.save(tmp_path / "m", **models.LONG_CASES[name])) as server:
        best = complete(server, "m", models.LONG_PROMPT, max_tokens=1)
    assert best == pytest.approx(RECORDED[name], abs=2e-4)


@pytest.mark.parametrize("file", ["generation_config.json", "config.json"])
def test_a_folder_that_samples_keeps_50_tokens_as_transformers_does(tmp_path, file):
    folder = models.save(tmp_path / "m")
    text_models.edit_json(folder / file, do_sample=True, temperature=2)
    body = {"prompt": "a", "max_tokens": 40, "seed": 1, "ignore_eos": True}
    with serve(folder) as server:
        usual, *others = (
            server.http("/v1/completions", body | more)[1]["choices"]
            for more in [{}, *({"temperature": 2, "top_k": k} for k in (0, 49, 50, 51))]
        )
    assert [usual == other for other in others] == [False, False, True, False]


@pytest.mark.parametrize(("precision", "error"), [("int8", 0.08), ("int4", 0.7)])
def test_a_lower_precision_stays_near_and_takes_less(folder, precision, error):
    gauge = 'inlay_model_weight_bytes{model="llama3",version="1"}'
    stored = (folder / "llama3/model.safetensors").stat().st_size
    with serve(folder / "llama3") as server:
        assert server.metrics()[gauge] < 1.1 * stored
    with serve(folder, f"--precision={precision}") as server:
        assert server.metrics()[gauge] < {"int8": 0.7, "int4": 0.5}[precision] * stored
        for name in CASES:
            expected = np.array(RECORDED[name]["logits"])
            gap = logits_of(server, name + "-tensors") - expected
            assert 0 < np.linalg.norm(gap) < error * np.linalg.norm(expected), name


@pytest.mark.parametrize("precision", ["f32", "int4"])
def test_a_reply_has_the_same_bits_alone_in_company_and_cached(folder, precision):
    prompts = [PROMPT[:count] for count in (1, 2, 30, 63, 64, 65, 129, 205)] * 3
    flags = [folder / "mistral", f"--precision={precision}"]
    options = {"max_tokens": 80, "temperature": 1, "seed": 5}
    alone = []
    for prompt in prompts[:8]:
        with serve(*flags, "--threads=1") as server:
            alone.append(complete(server, "", prompt, **options))
    with serve(*flags, "--threads=3") as server, ThreadPoolExecutor(24) as pool:
        for _ in "ab":
            together = pool.map(lambda p: complete(server, "", p, **options), prompts)
            assert list(together) == alone * 3
        metrics, label = server.metrics(), '{model="mistral"}'
    assert metrics["inlay_batch_size_sum" + label] > 48
    assert metrics["inlay_cached_input_tokens_total" + label] > 1000


def test_with_a_pooling_it_embeds(tmp_path):
    folder = models.save(tmp_path / "m", **CASES["qwen3"])
    modules = [("Transformer", ""), ("Pooling", "1_Pooling")]
    listed = [
        {"type": f"sentence_transformers.models.{t}", "path": p} for t, p in modules
    ]
    pooling = {"pooling_mode_lasttoken": True, "pooling_mode_mean_tokens": False}
    files = {"modules.json": listed, "1_Pooling/config.json": pooling}
    harness.lay_out(folder, {name: json.dumps(value) for name, value in files.items()})
    with serve(folder) as server:
        status, reply = server.http("/v1/embeddings", {"input": models.EMBEDDED})
    expected = np.array([RECORDED["qwen3"]["state"]])
    assert status == 200
    harness.assert_close(
        {"y": np.array([reply["data"][0]["embedding"]])}, {"y": expected}
    )


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"rope_scaling": {"type": "longrope"}}, 'the rope_type "longrope"'),
        ({"partial_rotary_factor": 0.5}, "partial_rotary_factor"),
        ({"hidden_act": "relu2"}, 'the activation "relu2"'),
        ({"quantization_config": {"bits": 4}}, "quantization_config"),
        ({"num_key_value_heads": 3}, "num_key_value_heads"),
    ],
)
def test_a_setting_that_is_not_implemented_is_named(tmp_path, changes, words):
    folder = models.save(tmp_path / "m", **changes)
    assert words in harness.error_of("serve", folder, *harness.FREE_PORTS)


@pytest.mark.parametrize("kind", ["packed", "separate", "written-out"])
def test_an_export_with_a_past_agrees_with_onnxruntime(tmp_path, kind):
    path = decoder_exports.save(tmp_path / "m", kind)
    reference = harness.reference(path)
    inputs, expected = decoder_exports.first_inputs(PROMPT, kind), []
    with serve(path) as server:
        for _ in range(8):
            outputs = reference(inputs)
            harness.assert_close(server.infer("model", inputs), outputs)
            logits = outputs["logits"][0, -1]
            expected.append(-np.log(np.exp(logits - logits.max()).sum()))
            inputs = decoder_exports.next_inputs(inputs, outputs, logits.argmax())
    with serve(path.parent) as server:
        np.testing.assert_allclose(complete(server, "m", PROMPT), expected, atol=3e-4)


def test_logits_that_change_in_number_are_an_error(tmp_path):
    path = decoder_exports.save(tmp_path / "m", "packed")
    model = onnx.load(path)
    model.graph.node[-1].output[0] = "all"
    shape = onnx.helper.make_node("Shape", ["input_ids"], ["count"], start=1)
    cut = onnx.helper.make_node("Slice", ["all", "count", "end", "axis"], ["logits"])
    model.graph.node.extend([shape, cut])
    for name, value in ("end", 3), ("axis", 2):
        model.graph.initializer.append(
            onnx.numpy_helper.from_array(np.array([value]), name)
        )
    onnx.save(model, path)
    with serve(path.parent) as server:
        reply = server.http("/v1/completions", {"prompt": [0, 0, 0]})[1]
    assert "logits has changed" in reply["error"]["message"]


def test_a_published_model_gives_transformers_replies():
    folder = text_models.download(models.PUBLISHED, "*.json", "model.safetensors")
    with serve(folder) as server, ThreadPoolExecutor(20) as pool:
        url = f"http://{server.http_address}/v1"
        create = openai.OpenAI(base_url=url, api_key="-").chat.completions.create

        def ask(chat, **more):
            most = models.REPLY_TOKENS
            return create(
                model="", messages=chat, temperature=0, max_tokens=most, **more
            )

        def whole(chat):
            reply = ask(chat)
            usage = reply.usage.model_dump(
                include={"prompt_tokens", "completion_tokens"}
            )
            return {"text": reply.choices[0].message.content} | usage

        def streamed(chat, **more):
            chunks = ask(chat, stream=True, **more)
            return "".join(chunk.choices[0].delta.content for chunk in chunks)

        texts = [each["text"] for each in RECORDED["chats"]]
        assert list(map(whole, models.CHATS)) == RECORDED["chats"]
        assert list(pool.map(whole, models.CHATS)) == RECORDED["chats"]
        assert list(pool.map(streamed, models.CHATS)) == texts
        stops = [text[len(text) // 2 :][:9] for text in texts]
        cut = pool.map(
            lambda chat, stop: streamed(chat, stop=stop), models.CHATS, stops
        )
        assert list(cut) == [
            t.partition(s)[0] for t, s in zip(texts, stops, strict=True)
        ]
