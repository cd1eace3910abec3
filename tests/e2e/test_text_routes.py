"""The ways to call a text model: stock clients, parameters, limits and errors."""

import http.client
import json
import threading
from concurrent.futures import ThreadPoolExecutor

import cohere
import huggingface_hub
import numpy as np
import openai
import pytest
import tritonclient.grpc
import tritonclient.http
from harness import error_of, inlay, json_request, lay_out, refusal, serve, wait_until
from langchain_openai import OpenAIEmbeddings
from text_models import (
    QUERY,
    TEXTS,
    answers,
    assert_agrees,
    edit_json,
    embed,
    post,
    score,
    small_model,
    small_tokenizer,
    strings,
)
from tritonclient.grpc import service_pb2

VECTORS = answers("bert")
RELEVANCE = 1 / (1 + np.exp(-answers("bert-reranker")[:, 0]))
BEST_FIRST = np.argsort(-RELEVANCE).tolist()
LABELS = ["no", 'may"be', "yes"]


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    """One model for each task."""
    folder = tmp_path_factory.mktemp("tasks")
    small_model(folder / "embedder")
    small_model(folder / "reranker", "bert-reranker")
    small_model(folder / "classifier", "bert-classifier")
    with serve(folder) as server:
        server.url = f"http://{server.http_address}"
        yield server


def unit(vectors):
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def probabilities(key):
    powers = np.exp(answers("bert-classifier", key))
    return powers / powers.sum(1, keepdims=True)


def by_label(predictions):
    scores = [each["score"] for each in predictions]
    assert scores == sorted(scores, reverse=True)
    return [{p["label"]: p["score"] for p in predictions}[label] for label in LABELS]


def test_openai(served):
    client = openai.OpenAI(base_url=f"{served.url}/v1", api_key="unused")
    tokens = sum(min(len(each), 160) for each in small_tokenizer().encode_batch(TEXTS))
    for options in ({}, {"encoding_format": "float"}):  # The first is in base64.
        reply = client.embeddings.create(model="embedder", input=TEXTS, **options)
        assert_agrees([each.embedding for each in reply.data], VECTORS)
        assert [each.index for each in reply.data] == list(range(len(TEXTS)))
        assert (reply.model, reply.usage.total_tokens) == ("embedder", tokens)
    short = client.embeddings.create(model="org/embedder", input=TEXTS[0], dimensions=4)
    assert_agrees(short.data[0].embedding, unit(VECTORS[0, :4]))
    assert [m.id for m in client.models.list()] == [
        "classifier",
        "embedder",
        "reranker",
    ]
    assert client.models.retrieve("embedder").created > 0
    with pytest.raises(openai.NotFoundError, match="the server has") as raised:
        client.embeddings.create(model="text-embedding-3-small", input="a")
    assert raised.value.code == "model_not_found"
    with pytest.raises(openai.BadRequestError, match="gives scores, not embeddings"):
        client.embeddings.create(model="reranker", input="a")


class OtherTokenizer:
    """Stands in for tiktoken's, which would be downloaded."""

    def encode_ordinary(self, text):
        return [7] * len(text)


def test_langchain(served, monkeypatch):
    settings = {
        "base_url": f"{served.url}/v1",
        "api_key": "unused",
        "model": "embedder",
    }
    embeddings = OpenAIEmbeddings(**settings, check_embedding_ctx_length=False)
    assert_agrees(embeddings.embed_documents(TEXTS), VECTORS)
    assert_agrees(embeddings.embed_query(TEXTS[0]), VECTORS[0])
    monkeypatch.setattr("tiktoken.get_encoding", lambda name: OtherTokenizer())
    with pytest.raises(openai.BadRequestError, match="embedding_ctx_length=False"):
        OpenAIEmbeddings(**settings).embed_query(TEXTS[0])


def test_cohere(served):
    second = cohere.ClientV2("unused", base_url=served.url)
    results = second.rerank(model="reranker", query=QUERY, documents=TEXTS).results
    assert [each.index for each in results] == BEST_FIRST
    assert_agrees([each.relevance_score for each in results], RELEVANCE[BEST_FIRST])
    (cut,) = second.rerank(
        model="reranker", query=QUERY, documents=["a b c d"], max_tokens_per_doc=2
    ).results
    assert_agrees(cut.relevance_score, score(served, "reranker", ["a b"])[0, 0])
    with pytest.raises(cohere.errors.BadRequestError, match="has 3 labels"):
        second.rerank(model="classifier", query=QUERY, documents=TEXTS)

    first = cohere.Client("unused", base_url=served.url)
    documents = [{"text": text} for text in TEXTS]
    results = first.rerank(
        query=QUERY, documents=documents, top_n=2, return_documents=True
    ).results
    assert [each.document.text for each in results] == [
        TEXTS[i] for i in BEST_FIRST[:2]
    ]


def test_huggingface_hub(served):
    def client(path):
        return huggingface_hub.InferenceClient(served.url + path, token="unused")

    for path in ("/embed", "/models/embedder"):
        assert_agrees(client(path).feature_extraction(TEXTS), VECTORS)
    short = client("/embed").feature_extraction(TEXTS[0], dimensions=4)
    assert_agrees(short, unit(VECTORS[:1, :4]))
    with pytest.raises(huggingface_hub.errors.HfHubHTTPError, match="limit of 160"):
        client("/embed").feature_extraction(TEXTS, truncate=False)
    cosines = client("").sentence_similarity(TEXTS[0], TEXTS[1:])
    assert_agrees(cosines, VECTORS[1:] @ VECTORS[0])
    classes = client("/models/classifier").text_classification(TEXTS[0])
    assert_agrees(by_label(classes), probabilities("alone")[0])
    assert len(client("/models/classifier").text_classification("a", top_k=2)) == 2


@pytest.mark.parametrize("binary", [True, False])
def test_tritonclient_over_http(served, binary):
    text = tritonclient.http.InferInput("text", [len(TEXTS), 1], "BYTES")
    text.set_data_from_numpy(strings(TEXTS)[:, None], binary_data=binary)
    with tritonclient.http.InferenceServerClient(served.http_address) as client:
        assert_agrees(client.infer("embedder", [text]).as_numpy("embedding"), VECTORS)
        best = tritonclient.http.InferRequestedOutput("scores", binary, class_count=1)
        rows = client.infer("classifier", [text], outputs=[best]).as_numpy("scores")
        config = client.get_model_config("reranker")
    labels = [(row[0].decode() if binary else row[0]).split(":")[2] for row in rows]
    assert labels == [LABELS[i] for i in probabilities("alone").argmax(1)]
    assert [(each["data_type"], each["optional"]) for each in config["input"]] == [
        ("TYPE_STRING", False),
        ("TYPE_STRING", True),
    ]


def test_typed_contents_and_a_bare_body(served):
    contents = {"bytes_contents": [text.encode() for text in TEXTS]}
    text = {"name": "text", "datatype": "BYTES", "shape": [5], "contents": contents}
    request = service_pb2.ModelInferRequest(model_name="embedder", inputs=[text])
    raw = served.stub.ModelInfer(request).raw_output_contents[0]
    assert_agrees(np.frombuffer(raw, np.float32), VECTORS.ravel())
    with served.connect() as connection:
        connection.sendall(
            b"POST /v2/models/embedder/infer HTTP/1.0\r\n"
            b"Inference-Header-Content-Length: 0\r\n"
            + f"Content-Length: {len(TEXTS[0])}\r\n\r\n{TEXTS[0]}".encode()
        )
        reply = connection.makefile("rb").read()
    assert_agrees(np.frombuffer(reply[-64:], np.float32), VECTORS[0])


def test_the_command_line(served, tmp_path):
    command = ["infer", "--server", served.address, "--output-dir", tmp_path]
    inlay(
        *command, "reranker", f"--text=text={QUERY}", "--text", f"text_pair={TEXTS[0]}"
    )
    assert_agrees(np.load(tmp_path / "scores.npy"), RELEVANCE[:1, None])
    lay_out(tmp_path, {"lines.txt": "\ufeff" + "\r\n".join(TEXTS) + "\r\n"})
    lines = f"--input=text={tmp_path}/lines.txt"
    inlay(*command, "embedder", lines)
    assert_agrees(np.load(tmp_path / "embedding.npy"), VECTORS)
    assert 'missing input "text"' in error_of(*command, "embedder")
    load = inlay("bench", "embedder", *command[1:3], lines, "--seconds=0.1", "--json")
    assert list(json.loads(load.stdout)["statuses"]) == ["OK"]


def test_tei_embed_and_rerank(served):
    assert_agrees(post(served, "/embed", {"inputs": TEXTS[0]}), VECTORS[:1])
    raw = np.array(post(served, "/embed", {"inputs": TEXTS, "normalize": False}))
    assert_agrees(unit(raw), VECTORS)
    assert np.linalg.norm(raw, axis=1).min() > 1.1
    request = {"query": QUERY, "texts": TEXTS}
    for path in ("/rerank", "/"):
        ranks = post(served, path, request)
        assert [sorted(each) for each in ranks] == [["index", "score"]] * len(TEXTS)
        assert_agrees([each["score"] for each in ranks], RELEVANCE[BEST_FIRST])
    ranks = post(served, "/rerank", request | {"raw_scores": True, "return_text": True})
    assert [each["text"] for each in ranks] == [TEXTS[i] for i in BEST_FIRST]
    assert_agrees([e["score"] for e in ranks], answers("bert-reranker")[BEST_FIRST, 0])


def test_tei_predict(served):
    def predict(inputs):
        return post(served, "/predict", {"model": "classifier", "inputs": inputs})

    assert_agrees(by_label(predict(TEXTS[0])), probabilities("alone")[0])
    assert_agrees(by_label(predict([QUERY, TEXTS[0]])), probabilities("answers")[0])
    alone = predict([[text] for text in TEXTS])
    assert_agrees([by_label(row) for row in alone], probabilities("alone"))
    pairs = predict([[QUERY, text] for text in TEXTS])
    assert_agrees([by_label(row) for row in pairs], probabilities("answers"))


def test_tei_info(served):
    info = served.http("/models/embedder/info")[1]
    assert info["model_type"] == {"embedding": {"pooling": "mean"}}
    assert (info["model_id"], info["max_input_length"]) == ("embedder", 160)
    labels = served.http("/models/classifier/info")[1]["model_type"]["classifier"]
    assert labels["label2id"] == {label: i for i, label in enumerate(LABELS)}
    assert "reranker" in served.http("/models/reranker/info")[1]["model_type"]


def test_a_long_reply_comes_whole_and_each_text_has_the_same_bits(served):
    texts = [TEXTS[i % 3] for i in range(2048)]
    alone = [embed(served, "embedder", [text])[0] for text in TEXTS[:3]]
    vectors = np.array(post(served, "/embed", {"inputs": texts}), np.float32)
    np.testing.assert_array_equal(vectors, [alone[i % 3] for i in range(2048)])


MEGABYTE = "a " * 2**19
EMBEDDINGS, RERANK = "/v1/embeddings", "/v2/rerank"
BAD_REQUESTS = {
    "no input": (EMBEDDINGS, {}, "input: expected a string or a list of strings"),
    "no texts": (EMBEDDINGS, {"input": []}, "expected from 1 to 2048 texts, got 0"),
    "null": (EMBEDDINGS, {"input": ["a", None]}, "input[1]: expected a string"),
    "ids": (EMBEDDINGS, {"input": [1, 2]}, "check_embedding_ctx_length"),
    "lists of ids": ("/embed", {"inputs": [[1, 2]]}, "got token ids"),
    "format": (EMBEDDINGS, {"input": "", "encoding_format": "int8"}, "float or base64"),
    "dimensions": (EMBEDDINGS, {"input": "", "dimensions": 17}, "from 1 to 16, got 17"),
    "too many": (EMBEDDINGS, {"input": [""] * 2049}, "2048 texts, got 2049"),
    "too long": (EMBEDDINGS, {"input": ["", MEGABYTE + "a"]}, "text 1: it has 1048577"),
    "too much": ("/embed", {"inputs": [MEGABYTE] * 17}, "send fewer at a time"),
    "long query": (RERANK, {"query": MEGABYTE, "documents": [""] * 17}, "bytes in all"),
    "values": ("/embed", {"inputs": [0] * 500_000}, "over 400000 values"),
    "not JSON": ("/embed", "inputs=a", "not valid JSON: parse error at line 1"),
    "a list": ("/embed", "[]", "a JSON object"),
    "deep": ("/embed", "[" * 100_000, "nested over 64 levels"),
    "Latin-1": ("/embed", b'{"inputs": "caf\xe9"}', "ill-formed UTF-8"),
    "surrogate": ("/embed", {"inputs": "\ud83d"}, "surrogate"),
    "strict": ("/embed", {"inputs": TEXTS, "truncate": False}, "text 4: it has more"),
    "side": ("/embed", {"inputs": "", "truncation_direction": "up"}, "left or right"),
    "flag": ("/embed", {"inputs": "", "truncate": "yes"}, "expected true or false"),
    "no documents": (RERANK, {"query": "", "documents": []}, "got 0"),
    "no query": ("/rerank", {"texts": ["a"]}, "query: expected a string"),
    "field": (RERANK, {"query": "", "documents": [{}]}, "documents[0].text: expected"),
    "triple": ("/models/classifier/predict", {"inputs": [""] * 3}, "a batch of lists"),
    "mixed": ("/models/classifier", {"inputs": [[""], ["", ""]]}, "separate requests"),
    "which": ("/predict", {"inputs": ""}, '"model": "classifier", "reranker"'),
    "id": ("/models/embedder/decode", {"ids": [10**6]}, "no token has the id"),
    "tokens": ("/models/embedder/tokenize", {"inputs": [MEGABYTE, "a"]}, "in all"),
}


@pytest.mark.parametrize("name", BAD_REQUESTS)
def test_each_api_has_its_own_errors(served, name):
    path, body, expected = BAD_REQUESTS[name]
    status, reply = served.http(path, body)
    assert status == 400
    if path == EMBEDDINGS:
        assert reply["error"]["type"] == "invalid_request_error"
        assert expected in reply["error"]["message"]
    elif path == RERANK:
        assert expected in reply["message"]
    else:
        assert reply["error_type"] == "Validation"
        assert expected in reply["error"]


def test_bad_tensors_of_strings(served):
    def message(arrays, model="reranker", **parameters):
        code, text = refusal(served.infer, model, arrays, parameters=parameters)
        assert code == "INVALID_ARGUMENT"
        return text

    one = strings(["a"])
    assert "text 1: it is not UTF-8, at byte 3" in message(
        {"text": strings([b"", b"caf\xe9"])}
    )
    assert "got [2,2]" in message({"text": strings([["a"] * 2] * 2)})
    assert '"text" is missing' in message({"text_pair": one})
    assert "got 2" in message({"text": one, "text_pair": strings(["a", "b"])})
    assert "unknown input" in message({"text": one, "text_pair": one}, "embedder")
    assert "true or false" in message({"text": one}, truncate=1)
    for raw, expected in [(b"\5\0\0\0a", "end within"), (b"\0" * 5, "1 more bytes")]:
        request = service_pb2.ModelInferRequest(
            model_name="embedder",
            inputs=[{"name": "text", "datatype": "BYTES", "shape": [1]}],
            raw_input_contents=[raw],
        )
        assert expected in served.stub.ModelInfer.future(request).details()
    request = json_request({"text": strings(["a", 1])})
    error = served.http("/v2/models/embedder/infer", request)[1]["error"]
    assert "a value of BYTES at index 1" in error


def test_the_token_and_the_metrics(tmp_path):
    lay_out(tmp_path, {"token": "secret-secret-secret"})
    allowed = {"authorization": "Bearer secret-secret-secret"}
    with serve(
        small_model(tmp_path / "m"), "--token-file", tmp_path / "token"
    ) as server:
        assert server.http("/health")[0] == 200
        for path in ("/info", "/v1/models"):
            assert server.http(path)[0] == 401
        for path in ("/", "/embed", "/tokenize", "/decode", RERANK, EMBEDDINGS):
            status, reply = server.http(path, {})
            assert status == 401
        assert reply["error"]["code"] == "invalid_api_key"
        usage = server.http(EMBEDDINGS, {"input": TEXTS}, allowed)[1]["usage"]
        assert server.http("/embed", {"inputs": []}, allowed)[0] == 400
        metrics = server.metrics()
    assert metrics['inlay_input_tokens_total{model="m"}'] == usage["prompt_tokens"]
    assert metrics['inlay_truncated_texts_total{model="m"}'] == 1
    for status in ("OK", "INVALID_ARGUMENT"):
        assert metrics[f'inlay_requests_total{{model="m",status="{status}"}}'] == 1


def test_a_large_request_lets_others_pass_and_stops_when_its_client_goes(tmp_path):
    folder = small_model(tmp_path / "m", "modernbert")
    edit_json(folder / "config.json", max_position_embeddings=8192)
    edit_json(folder / "tokenizer_config.json", model_max_length=4000)
    body = json.dumps({"inputs": ["a " * 4000] * 2048})
    with serve(folder, "--threads=1") as server:

        def count(status):
            return server.metrics().get(
                f'inlay_requests_total{{model="m",status="{status}"}}'
            )

        with server.connect() as large:
            head = f"POST /embed HTTP/1.1\r\nContent-Length: {len(body)}\r\n\r\n"
            large.sendall((head + body).encode())
            misses = 'inlay_plan_cache_misses_total{model="m",version="1"}'
            wait_until(lambda: server.metrics()[misses] > 1)
            assert_agrees(
                post(server, "/embed", {"inputs": TEXTS[0]}), answers("modernbert")[:1]
            )
            assert count("OK") == 1
        wait_until(lambda: count("CANCELLED") == 1)


def test_a_short_text_passes_long_requests_which_end_in_order(tmp_path):
    folder = small_model(tmp_path / "m", "modernbert")
    edit_json(folder / "config.json", max_position_embeddings=8192)
    edit_json(folder / "tokenizer_config.json", model_max_length=8000)
    ended = []
    with serve(folder, "--threads=1") as server, ThreadPoolExecutor(3) as pool:

        def call(name, texts):
            post(server, "/embed", {"inputs": texts})
            ended.append(name)

        misses = 'inlay_plan_cache_misses_total{model="m",version="1"}'
        pool.submit(call, "first", ["a " * 8000] * 8)
        wait_until(lambda: server.metrics()[misses] > 1)
        second = pool.submit(call, "second", ["a " * 8000] * 9)
        call("short", ["a"] * 40)
        second.result()
    assert ended == ["short", "first", "second"]


def test_similarity_takes_parameters_in_either_place(served):
    inputs = {"source_sentence": "a", "sentences": ["b", "c " * 999]}
    for more in ({"truncate": False}, {"parameters": {"truncate": False}}):
        status, reply = served.http("/similarity", {"inputs": inputs} | more)[:2]
        assert status == 400
        assert "text 1: it has more than" in reply["error"]


def test_a_reply_of_tokens_outlasts_a_stop(tmp_path):
    body = json.dumps({"inputs": "a " * 500_000})
    with serve(small_model(tmp_path / "m")) as server, server.connect() as client:
        head = f"POST /tokenize HTTP/1.1\r\nContent-Length: {len(body)}\r\n\r\n"
        client.sendall((head + body).encode())
        reply = http.client.HTTPResponse(client)
        reply.begin()
        server.process.terminate()
        assert len(json.load(reply)[0]) == 500_002


def test_many_clients_while_the_model_is_reloaded(tmp_path):
    folder = small_model(tmp_path / "m")
    done = threading.Event()
    flags = ["--model-control-mode=explicit", "--load-model=m", "--threads=3"]
    with serve(tmp_path, *flags) as server, ThreadPoolExecutor(4) as pool:

        def call():
            while not done.is_set():
                vectors = post(server, "/embed", {"inputs": TEXTS * 10})
                assert_agrees(vectors, np.tile(VECTORS, (10, 1)))
                assert (
                    server.http("/embed", {"inputs": TEXTS * 10, "truncate": False})[0]
                    == 400
                )

        calls = [pool.submit(call) for _ in range(4)]
        for number in range(20):
            edit_json(folder / "config.json", note=number)
            server.client.load_model("m")
        done.set()
        for each in calls:
            each.result()
