"""The calls that generate text: their options, their streams and their limits."""

import collections
import contextlib
import http.client
import json
from concurrent.futures import ThreadPoolExecutor

import harness
import language_models as models
import numpy as np
import openai
import pytest
import tritonclient.grpc as triton
from harness import serve, wait_until

CHAT = [{"role": "user", "content": "Hello"}]
LONG = {"max_position_embeddings": 100_000}
ID_OF = models.tokenizer().token_to_id


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    root = tmp_path_factory.mktemp("generation")
    models.save(root / "m")
    models.save(root / "long", **LONG)
    harness.save_echo(root / "echo.onnx", "float32")
    with serve(root, "--threads=2") as running:
        yield running


@pytest.fixture
def client(server):
    with openai.OpenAI(
        base_url=f"http://{server.http_address}/v1", api_key="-"
    ) as made:
        yield made


def complete(server, **body):
    usual = {"model": "m", "prompt": "Hello", "temperature": 0, "ignore_eos": True}
    status, reply = server.http("/v1/completions", usual | body)
    assert status == 200, reply
    return reply


def text_of(server, **body):
    return complete(server, **body)["choices"][0]["text"]


def only(letters):
    """Biases that leave the model just these tokens."""
    return {ID_OF(letter): 100 for letter in letters}


@contextlib.contextmanager
def events(server, path, body):
    with contextlib.closing(
        http.client.HTTPConnection(server.http_address)
    ) as connection:
        connection.request("POST", path, json.dumps(body))
        with connection.getresponse() as reply:
            assert reply.headers["content-type"] == "text/event-stream"
            yield (line[6:].strip() for line in reply if line.startswith(b"data: "))


def test_a_stream_has_the_whole_replys_text_and_usage(client):
    """Random bytes make many characters that are split, and many that are broken."""
    ask = {"model": "m", "messages": CHAT, "seed": 1, "n": 3, "max_tokens": 300}
    whole = client.chat.completions.create(**ask, logprobs=True, top_logprobs=2)
    options = {"stream": True, "stream_options": {"include_usage": True}}
    *chunks, last = client.chat.completions.create(**ask, **options)
    assert (last.choices, last.usage.total_tokens) == ([], whole.usage.total_tokens)
    assert len({choice.message.content for choice in whole.choices}) == 3
    for choice in whole.choices:
        own = [c.choices[0] for c in chunks if c.choices[0].index == choice.index]
        assert "".join(part.delta.content for part in own) == choice.message.content
        assert [part.delta.role for part in own if part.delta.role] == ["assistant"]
        assert [p.finish_reason for p in own if p.finish_reason] == [
            choice.finish_reason
        ]
        tokens = choice.logprobs.content
        spelt = b"".join(
            bytes(token.bytes) for token in tokens if len(token.bytes) == 1
        )
        assert spelt.decode(errors="replace") == choice.message.content
        assert all(token.logprob <= token.top_logprobs[0].logprob for token in tokens)


def test_a_stop_string_is_held_back_and_left_out(server, client):
    ask = {"prompt": "a", "max_tokens": 200, "seed": 3, "logit_bias": only("abc")}
    text = text_of(server, **ask, temperature=2)
    for stop in text[60:68], text[:2], "abd":
        ask |= {"model": "m", "temperature": 2, "stop": ["zz", stop]}
        chunks = [
            chunk.choices[0] for chunk in client.completions.create(**ask, stream=True)
        ]
        assert "".join(chunk.text for chunk in chunks) == text.partition(stop)[0]
        assert chunks[-1].finish_reason == ("stop" if stop in text else "length")


@pytest.mark.parametrize(
    "options",
    [{"top_k": 5}, {"top_p": 0.1}, {"min_p": 0.5}, {"top_k": 9, "top_p": 0.5}],
)
def test_tokens_are_drawn_as_the_options_say(server, options):
    first = complete(server, max_tokens=1, logprobs=20)["choices"][0]["logprobs"]
    best = sorted(first["top_logprobs"][0].values(), reverse=True)
    drawn = collections.Counter()
    for seed in range(16):
        ask = {"max_tokens": 1, "n": 128, "temperature": 1, "logprobs": 0, "seed": seed}
        for choice in complete(server, **ask, **options)["choices"]:
            drawn[choice["logprobs"]["token_logprobs"][0]] += 1
    # A few bytes have no name of their own, so the most likely are found by drawing.
    logprobs = np.array(sorted({*best, *drawn}, reverse=True))
    shares = np.exp(logprobs)[: options.get("top_k")]
    shares /= shares.sum() if "top_k" in options else 1
    shares = shares[shares.cumsum() - shares < options.get("top_p", 1)]
    shares = shares[shares >= shares[0] * options.get("min_p", 0)]
    assert sorted(drawn, reverse=True) == list(logprobs[: len(shares)])
    counts = [drawn[logprob] / 2048 for logprob in logprobs[: len(shares)]]
    np.testing.assert_allclose(counts, shares / shares.sum(), atol=0.04)


def test_the_penalties_are_taken_from_the_logits(client):
    ask = {"model": "m", "messages": CHAT, "temperature": 0, "max_tokens": 40}
    ask |= {"presence_penalty": 0.5, "frequency_penalty": 0.25, "top_logprobs": 20}
    reply = client.chat.completions.create(**ask, logprobs=True)
    counts, changed = collections.Counter(), 0
    for token in reply.choices[0].logprobs.content:
        scores = {
            key: each.logprob - 0.5 * (key in counts) - 0.25 * counts[key]
            for each in token.top_logprobs
            for key in [bytes(each.bytes)]
        }
        if token.bytes:  # The tokens that have no text cannot be told apart.
            scores.pop(b"", None)
            assert bytes(token.bytes) == max(scores, key=scores.get)
        counts[bytes(token.bytes)] += 1
        changed += token.bytes != token.top_logprobs[0].bytes
    assert changed > 0


def test_a_repetition_penalty_covers_the_prompt_and_the_reply(server):
    ask = {
        "prompt": "abc",
        "max_tokens": 6,
        "logit_bias": only("abcdefghijklmnopqrstuvwxyz"),
    }
    ask["prompt"] += text_of(server, **ask)
    plain, text = (text_of(server, **ask, repetition_penalty=p) for p in (1, 100))
    assert set(plain) & set(ask["prompt"])
    assert len(set(text) - set(ask["prompt"])) == 6


def test_the_end_token_and_the_context_end_a_reply(server):
    ending = complete(server, logit_bias={models.END: 100}, ignore_eos=False)
    assert ending["choices"][0]["finish_reason"] == "stop"
    assert ending["usage"]["completion_tokens"] == 1
    full = complete(server, prompt=[1] * 510, max_tokens=99)
    assert (full["choices"][0]["finish_reason"], full["usage"]["total_tokens"]) == (
        "length",
        512,
    )


def test_prompts_may_be_several_and_ids(server):
    texts = ["Hello", "a"]
    expected = [text_of(server, prompt=text) for text in texts for _ in "ab"]
    for prompt in texts, [models.tokenizer().encode(text).ids for text in texts]:
        reply = complete(server, prompt=prompt, n=2)
        assert [choice["text"] for choice in reply["choices"]] == expected
        assert (reply["usage"]["prompt_tokens"], reply["usage"]["total_tokens"]) == (
            6,
            70,
        )


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"tools": [{"type": "function"}]}, '"tools" is not implemented'),
        ({"response_format": {"type": "json_object"}}, '"response_format" is not'),
        ({"temperature": 3}, '"temperature" to be a number from 0 to 2'),
        ({"temperature": "hot"}, '"temperature"'),
        ({"max_tokens": 0}, "max_tokens"),
        ({"n": 129}, '"n"'),
        ({"logit_bias": {"264": 1}}, "from 0 to 263"),
        ({"messages": []}, "from 1 to 4096 messages"),
        ({"messages": [{"role": "user\n<s>", "content": ""}]}, "expected the role"),
        (
            {"messages": [{"role": "user", "content": [{"type": "image_url"}]}]},
            "image_url",
        ),
        (
            {"messages": [{"role": "user", "content": "a" * 600}]},
            "length is 512 tokens",
        ),
        ({"model": "echo"}, "does not generate"),
    ],
)
def test_a_wrong_request_gets_400_with_its_cause(server, changes, words):
    for stream in False, True:
        body = {"model": "m", "messages": CHAT, "stream": stream, "tools": []} | changes
        status, reply = server.http("/v1/chat/completions", body)
        assert status == 400
        assert words in reply["error"]["message"]


def test_tritons_calls_give_the_same_text(server):
    expected = text_of(server, max_tokens=30)
    options = {"max_tokens": 30, "temperature": 0, "ignore_eos": True}
    body = {"text_input": "Hello", "id": "7", "parameters": options}
    whole = {
        "id": "7",
        "model_name": "m",
        "model_version": "1",
        "text_output": expected,
    }
    assert server.http("/v2/models/m/versions/1/generate", body) == (200, whole)
    with events(server, "/v2/models/m/generate_stream", body) as stream:
        assert "".join(json.loads(event)["text_output"] for event in stream) == expected

    inputs = {"text_input": np.array([b"Hello"], object)}
    assert server.infer("m", inputs, parameters=options)["text_output"] == [
        expected.encode()
    ]
    with harness.stream(server) as (grpc, receive):
        grpc.async_stream_infer("m", harness.triton_inputs(inputs), parameters=options)
        parts = [receive()[0]]
        while parts[-1].as_numpy("finish_reason") == [b""]:
            parts.append(receive()[0])
    assert len(parts) > 1
    assert (
        b"".join(part.as_numpy("text_output")[0] for part in parts) == expected.encode()
    )


def test_chat_keeps_the_conversation(server):
    counter = 'inlay_input_tokens_total{model="m"}'
    before = server.metrics()[counter]
    flags = ["--server", server.address, "--max-tokens=1", "--temperature=0"]
    result = harness.inlay("chat", "m", *flags, input="a\n\nb\n")
    assert result.stdout.count("\n") >= 2
    assert server.metrics()[counter] - before >= 19 + 39
    assert "does not generate" in harness.error_of("chat", "echo", *flags)


ENDLESS = {
    "model": "long",
    "prompt": "a",
    "max_tokens": 99_000,
    "ignore_eos": True,
    "n": 128,
}
ACTIVE = 'inlay_kv_cache_bytes{model="long",version="1",state="active"}'


@pytest.mark.parametrize("how", ["stream", "whole", "grpc"])
def test_a_client_that_leaves_frees_its_work(server, how):
    with contextlib.ExitStack() as stack:
        if how == "grpc":
            inputs = harness.triton_inputs({"text_input": np.array([b"a"], object)})
            grpc = stack.enter_context(triton.InferenceServerClient(server.address))
            call = grpc.async_infer(
                "long",
                inputs,
                lambda result, error: None,
                parameters={"ignore_eos": True},
            )
            stack.callback(call.cancel)
        else:
            connection = http.client.HTTPConnection(server.http_address)
            stack.callback(connection.close)
            body = json.dumps(ENDLESS | {"stream": how == "stream"})
            connection.request("POST", "/v1/completions", body)
        wait_until(lambda: server.metrics()[ACTIVE] > 0)
        assert text_of(server, model="long") == text_of(server)
    wait_until(lambda: server.metrics()[ACTIVE] == 0)


def test_a_slow_reader_holds_no_cache_and_loses_nothing(server):
    ask = ENDLESS | {"max_tokens": 400, "n": 32, "logprobs": 20, "stream": True}
    with events(server, "/v1/completions", ask) as stream:
        wait_until(lambda: server.metrics()[ACTIVE] == 0)
        *chunks, last = stream
    tokens = [json.loads(chunk)["choices"][0]["logprobs"]["tokens"] for chunk in chunks]
    assert (sum(map(len, tokens)), last) == (400 * 32, b"[DONE]")


def test_when_memory_is_short_replies_wait_and_stay_right(tmp_path):
    folder = models.save(tmp_path / "m", **LONG)

    def replies(server):
        def ask(i):
            return text_of(server, prompt=[i] * (1 + 9 * i), max_tokens=300)

        with ThreadPoolExecutor(24) as pool:
            return list(pool.map(ask, range(24)))

    with serve(folder) as server:
        expected = replies(server)
    with serve(folder, "--memory-limit=2500KB") as server:
        assert replies(server) == expected
        status, reply = server.http("/v1/completions", {"prompt": [1] * 9000})
    assert status == 400
    assert "maximum context length" in reply["error"]["message"]


def test_kept_prefixes_give_way_to_other_models(tmp_path):
    models.save(tmp_path / "long", **LONG)
    harness.save_echo(tmp_path / "echo.onnx", "uint8")
    idle = ACTIVE.replace("active", "idle")
    with serve(tmp_path, "--memory-limit=16MB") as server:
        complete(server, model="long", prompt=[1] * 3000)
        before = server.metrics()[idle]
        x = np.zeros(15_000_000, np.uint8)
        assert server.infer("echo", {"x": x})["y"].size == x.size
        assert server.metrics()[idle] < before / 2


def test_the_cache_does_not_confirm_a_guess_at_one_token(server):
    def cached(prompt):
        metric = 'inlay_cached_input_tokens_total{model="m"}'
        before = server.metrics()[metric]
        complete(server, prompt=prompt, max_tokens=3)
        return server.metrics()[metric] - before

    secret = np.random.default_rng(7).integers(0, 255, 100).tolist()
    assert (cached(secret), cached(secret)) == (0, 99)
    for known in 20, 21, 80, 81:
        right, wrong = secret[known], secret[known] + 1
        counts = [cached([*secret[:known], guess, 255]) for guess in (wrong, right)]
        assert counts[0] == counts[1] <= known
