"""Following a request: in its trace, in the log and in Server-Timing."""

import contextlib
import http.client
import json
import os
import queue
import re
import shutil
import socket
import time

import ensembles
import harness
import images
import language_models
import numpy as np
import pytest
import text_models
import tritonclient.http
from collector import attributes_of, collecting
from harness import BUILD, DEMO, inlay, json_request, refusal, serve, wait_until
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2
from tritonclient.utils import InferenceServerException

SEVEN = {"image": np.load(DEMO / "seven.npy")}
DIGITS = DEMO / "digits.onnx"
INFER = "/v2/models/digits/infer"
ROWS = {"x": np.ones((2, 3), "f")}
TRACE, SPAN = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"
SECRET = "Zanzibar"
TRITON = (BUILD / "inlay", "tritonserver", "--host=127.0.0.1")


def environment(**variables):
    return os.environ | {"OTEL_BSP_SCHEDULE_DELAY": "20", "no_proxy": "*"} | variables


def post(server, path, body, **headers):
    """Returns the reply, once it has been read. A header's _ is its -."""
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    with contextlib.closing(http.client.HTTPConnection(server.http_address)) as link:
        link.request(
            "POST", path, json.dumps(body) if type(body) is dict else body, headers
        )
        reply = link.getresponse()
        reply.read()
        return reply


def timing_of(reply):
    entries = [e.strip().split(";") for e in reply.headers["Server-Timing"].split(",")]
    return {name: json.loads(value.partition("=")[2]) for name, value in entries}


def line_of(server, request_id):
    def find():
        lines = map(json.loads, server.log().split("\n")[:-1])
        return [line for line in lines if line.get("id") == request_id]

    (line,) = wait_until(find)
    return line


def traced(server, collector, count, prefix, model="digits", inputs=SEVEN):
    """How many of so many requests are traced. A last one shows that all have come."""
    for i in range(count):
        server.infer(model, inputs, request_id=f"{prefix}{i}")
    parent = {"traceparent": f"00-{TRACE}-{SPAN}-01"}
    server.infer("digits", SEVEN, request_id=f"({prefix})", headers=parent)
    collector.root(f"({prefix})")
    return sum(name.startswith(prefix) for name in collector.roots())


@pytest.fixture(scope="module")
def collector():
    with collecting() as running:
        yield running


@pytest.fixture(scope="module")
def server(tmp_path_factory, collector):
    folder = ensembles.arithmetic(tmp_path_factory.mktemp("observed"))
    shutil.copy(DIGITS, folder)
    text_models.small_model(folder / "embedder")
    images.small_classifier(folder / "resnet")
    language_models.save(folder / "llama")
    ensembles.configs(
        folder,
        inner=ensembles.chain("double", "next"),
        outer=ensembles.chain("inner", "double"),
    )
    flags = ["--otlp-endpoint", collector.url, "--log-requests", "--log-format=json"]
    with serve(folder, *flags, env=environment()) as running:
        yield running


def test_one_request_is_in_its_trace_the_log_and_server_timing(server, collector):
    before = time.time_ns()
    reply = post(server, INFER, json_request(SEVEN, id="order-17"))
    timing, line = timing_of(reply), line_of(server, "order-17")
    root = collector.root("order-17")

    assert timing["id"] == reply.headers["X-Request-Id"] == "order-17"
    assert timing["traceparent"] == f"00-{root.trace_id.hex()}-{root.span_id.hex()}-01"
    assert line["trace"] == root.trace_id.hex()
    assert (line["model"], line["version"], line["status"]) == ("digits", "1", "OK")
    assert line["shapes"] == attributes_of(root)["inlay.shapes"] == "image[1,1,8,8]"
    assert line["route"] == root.name == "POST /v2/models/NAME/infer"
    assert (line["queue_ms"], line["compute_ms"]) == (
        timing["queue"],
        timing["compute"],
    )
    assert 0 < timing["compute"] <= timing["total"] <= line["total_ms"]
    assert root.parent_span_id == b""
    assert before < root.start_time_unix_nano < root.end_time_unix_nano < time.time_ns()

    phases = collector.children(root)
    assert list(phases) == ["read", "queue", "decode", "plan", "compute", "reply"]
    starts = [span.start_time_unix_nano for span in phases.values()]
    assert starts[2:] == sorted(starts[2:])
    assert starts[0] == root.start_time_unix_nano
    assert phases["reply"].end_time_unix_nano <= root.end_time_unix_nano
    assert collector.posts[0].path == "/v1/traces"
    assert collector.posts[0].headers["Content-Type"] == "application/x-protobuf"
    assert collector.resource["service.name"] == "inlay"


@pytest.mark.parametrize(
    ("path", "body", "phases"),
    [
        ("/v1/embeddings", {"input": [SECRET] * 50}, "tokenize plan compute"),
        ("/models/resnet/predict", images.samples()[0], "decode plan compute"),
        *(
            (
                "/v1/completions",
                {
                    "prompt": SECRET,
                    "max_tokens": 9,
                    "ignore_eos": True,
                    "stream": stream,
                },
                "tokenize schedule plan prefill generate",
            )
            for stream in (False, True)
        ),
    ],
    ids=["text", "image", "generation", "stream"],
)
def test_each_job_has_its_phases_once(server, collector, path, body, phases):
    reply = post(server, path, body)
    assert reply.status == 200
    made_up = timing_of(reply)["id"]
    root, line = collector.root(made_up), line_of(server, made_up)
    names = [s.name for s in collector.spans if s.parent_span_id == root.span_id]
    assert names == ["read", "queue", *phases.split(), "reply"]
    assert line["status"] == "OK"
    if "generate" in phases:
        assert (
            line["output_tokens"]
            == attributes_of(root)["gen_ai.usage.output_tokens"]
            == 9
        )
    if "embeddings" in path:
        assert attributes_of(collector.children(root)["tokenize"])["inlay.count"] == 50
        tokens = len(text_models.small_tokenizer().encode(SECRET))
        assert (line["shapes"], line["input_tokens"]) == ("text[50]", 50 * tokens)


def test_an_ensemble_has_a_span_for_each_step(server, collector):
    server.infer("outer", ROWS, request_id="steps")
    steps = collector.children(collector.root("steps"))
    assert {"step inner", "step double"} < set(steps)
    inner = collector.children(steps["step inner"])
    assert set(inner) == {"queue", "step double", "step next"}
    assert set(collector.children(inner["step next"])) == {
        "queue",
        "decode",
        "plan",
        "compute",
    }
    assert (
        inner["step double"].end_time_unix_nano
        <= inner["step next"].start_time_unix_nano
    )


def send_with(server, port, request_id, **headers):
    if port == "http":
        assert (
            post(
                server, INFER, json_request(SEVEN), X_Request_Id=request_id, **headers
            ).status
            == 200
        )
    else:
        server.infer("digits", SEVEN, headers=headers | {"x-request-id": request_id})


@pytest.mark.parametrize("port", ["http", "grpc"])
def test_a_traceparent_and_its_flag_are_obeyed(server, collector, port):
    send_with(server, port, f"{port} off", traceparent=f"00-{TRACE}-{SPAN}-00")
    assert line_of(server, f"{port} off")["trace"] == TRACE
    send_with(
        server,
        port,
        f"{port} on",
        traceparent=f"00-{TRACE}-{SPAN}-03",
        tracestate="a=b",
    )
    root = collector.root(f"{port} on")
    assert (root.trace_id.hex(), root.parent_span_id.hex()) == (TRACE, SPAN)
    assert root.trace_state == "a=b"
    assert f"{port} off" not in collector.roots()


@pytest.mark.parametrize(
    ("header", "is_valid"),
    [
        (f"01-{TRACE}-{SPAN}-01-more", True),
        (f"00-{TRACE}-{SPAN}-01-more", False),
        (f"ff-{TRACE}-{SPAN}-01", False),
        (f"00-{TRACE.upper()}-{SPAN}-01", False),
        (f"00-{'0' * 32}-{SPAN}-01", False),
        (f"00-{TRACE}-{'0' * 16}-01", False),
        (f"00-{TRACE}-{SPAN}", False),
    ],
)
def test_a_wrong_traceparent_starts_a_new_trace(server, collector, header, is_valid):
    send_with(server, "http", header, traceparent=header)
    assert bool(collector.root(header).parent_span_id) == is_valid


def test_nothing_of_a_users_is_kept_even_from_errors(server, collector):
    failures = {
        "NOT_FOUND": (f"/v2/models/{SECRET}/infer", json_request(SEVEN)),
        "INVALID_ARGUMENT": (INFER, json_request({SECRET: SEVEN["image"]})),
    }
    for status, (path, body) in failures.items():
        assert timing_of(post(server, path, body, X_Request_Id=status))["id"] == status
        assert line_of(server, status)["status"] == status
        assert attributes_of(collector.root(status))["inlay.status"] == status
        assert collector.root(status).status.code == 0  # The server is not at fault.
    chat = {"messages": [{"role": "user", "content": SECRET}], "max_tokens": 2}
    for body in chat, chat | {SECRET: SECRET}, SECRET:
        made_up = timing_of(post(server, "/v1/chat/completions", body))["id"]
        assert collector.root(made_up)
        assert line_of(server, made_up)
    assert SECRET not in server.log()
    assert not any(SECRET.encode() in each.body for each in collector.posts)


def test_an_id_stays_text(server):
    odd = 'a"\r\nSet-Cookie: é, b;\\'
    reply = post(server, INFER, json_request(SEVEN, id=odd))
    assert "Set-Cookie" not in reply.headers
    assert timing_of(reply)["id"] == "a%22%0D%0ASet-Cookie: %C3%A9%2C b%3B%5C"
    assert line_of(server, odd)["status"] == "OK"
    assert (
        len(timing_of(post(server, INFER, json_request(SEVEN, id="x" * 99_999)))["id"])
        < 120
    )


def test_an_id_that_is_not_utf8_leaves_the_log_readable():
    with serve(DIGITS, "--log-requests") as server:
        post(server, INFER, {}, X_Request_Id=b"\xff\xfe x")
    assert 'id="\ufffd\ufffd x"' in server.last_log


def test_other_replies_have_a_time_and_no_line(server):
    before = server.log().count("\n")
    for path in "/v2/repository/index", "/nowhere":
        assert list(timing_of(post(server, path, {}))) == ["total"]
    assert not re.search("index|nowhere", "".join(server.log().splitlines()[before:]))


def test_each_request_of_a_stream_has_a_line(server):
    requests = [
        harness.raw_request(name, "image", SEVEN["image"])
        for name in ("digits", "none")
    ]
    for request in requests:
        request.id = f"streamed to {request.model_name}"
    assert len(list(server.stub.ModelStreamInfer(iter(requests)))) == 2
    assert [line_of(server, r.id)["status"] for r in requests] == ["OK", "NOT_FOUND"]


def test_a_request_that_is_refused_unread_has_a_line(tmp_path):
    (tmp_path / "token").write_text("sesame")
    flags = ["--token-file", tmp_path / "token", "--log-requests", "--log-format=json"]
    with serve(DIGITS, *flags) as server:
        assert post(server, INFER, {}, X_Request_Id="http").status == 401
        refusal(server.infer, "digits", SEVEN, headers={"x-request-id": "grpc"})
        for port in "http", "grpc":
            assert line_of(server, port)["status"] == "UNAUTHENTICATED"


def test_the_tokenizers_own_route_has_its_model(server, collector):
    post(server, "/models/embedder/tokenize", {"inputs": SECRET}, X_Request_Id="split")
    assert list(collector.children(collector.root("split"))) == ["read", "tokenize"]
    assert line_of(server, "split")["model"] == "embedder"


def test_a_call_whose_message_never_comes_has_a_line(server):
    never = queue.SimpleQueue()
    method = server.channel.stream_unary("/inference.GRPCInferenceService/ModelInfer")
    call = method.future(
        iter(never.get, None), timeout=1, metadata=[("x-request-id", "mute")]
    )
    assert line_of(server, "mute")["status"] in ("CANCELLED", "DEADLINE_EXCEEDED")
    assert call.exception()
    never.put(None)


def test_a_size_from_an_inputs_values_is_not_logged(models):
    with serve(models / "fill.onnx", "--log-requests") as server:
        for side in 987_654, 987_654_321_987:
            refusal(server.infer, "fill", {"shape": np.int64([side, side])})
    assert "a request failed" in server.last_log
    assert not re.search("987654|3901841", server.last_log)


def test_the_wait_for_a_place_to_generate_counts_as_queueing(server, collector):
    body = {"prompt": "a", "max_tokens": 1}
    made_up = timing_of(post(server, "/v1/completions", body))["id"]
    phases = collector.children(collector.root(made_up))
    waits = [
        phases[name].end_time_unix_nano - phases[name].start_time_unix_nano
        for name in ("queue", "schedule")
    ]
    assert line_of(server, made_up)["queue_ms"] == sum(waits) // 1000 / 1000


def test_only_slow_requests_are_logged_under_a_threshold():
    for threshold, lines in ("1e-6", 1), ("1e6", 0):
        with serve(DIGITS, "--log-slow-ms", threshold) as server:
            server.infer("digits", SEVEN, request_id="late")
        assert server.last_log.count('[warning] slow request id="late"') == lines
        assert " request " not in server.last_log.replace("slow request", "")


@pytest.mark.parametrize(
    ("level", "shown"), [("warning", {"warning", "error"}), ("error", {"error"})]
)
def test_the_level_drops_what_is_less_serious(tmp_path, level, shown):
    (tmp_path / "broken.onnx").write_bytes(b"\xff")
    flags = [
        "--log-format=json",
        "--log-level",
        level,
        "--trace-rate=5",
        *harness.FREE_PORTS,
    ]
    lines = inlay("serve", tmp_path, *flags, expect=1).stderr.splitlines()
    assert {json.loads(line)["level"] for line in lines} == shown


def test_the_standard_variables():
    with collecting() as collector:
        env = environment(
            OTEL_EXPORTER_OTLP_ENDPOINT="http://127.0.0.1:1",
            OTEL_EXPORTER_OTLP_TRACES_ENDPOINT=collector.url + "/own/path",
            OTEL_EXPORTER_OTLP_HEADERS="authorization=Bearer%20k, team = a=b",
            OTEL_RESOURCE_ATTRIBUTES="service.name=no,zone=west",
            OTEL_SERVICE_NAME="scorer",
            OTEL_TRACES_SAMPLER="parentbased_traceidratio",
            OTEL_TRACES_SAMPLER_ARG="0.25",
            OTEL_BSP_MAX_QUEUE_SIZE="many",
        )
        with serve(DIGITS, env=env) as server:
            assert 50 < traced(server, collector, 400, "r") < 155  # Six deviations.
            assert 'name="OTEL_BSP_MAX_QUEUE_SIZE"' in server.log()
        first = collector.posts[0]
        assert first.path == "/own/path"
        assert (first.headers["Authorization"], first.headers["team"]) == (
            "Bearer k",
            "a=b",
        )
        assert (
            collector.resource.items()
            > {"service.name": "scorer", "zone": "west"}.items()
        )


@pytest.mark.parametrize(
    ("variables", "is_sent"),
    [
        ({}, True),
        ({"OTEL_SDK_DISABLED": "TRUE"}, False),
        ({"OTEL_TRACES_EXPORTER": "none"}, False),
        ({"OTEL_TRACES_SAMPLER": "always_off"}, False),
        ({"OTEL_EXPORTER_OTLP_PROTOCOL": "grpc"}, False),
    ],
)
def test_a_stop_sends_what_is_left_unless_tracing_is_off(variables, is_sent):
    with collecting() as collector:
        env = environment(
            OTEL_EXPORTER_OTLP_ENDPOINT=collector.url + "/",
            OTEL_BSP_SCHEDULE_DELAY="999999",
            **variables,
        )
        with serve(DIGITS, env=env) as server:
            send_with(server, "grpc", "last", traceparent=f"00-{TRACE}-{SPAN}-01")
        assert ("last" in collector.roots()) == is_sent


def test_a_log_whose_file_can_grow_no_more_stops_nothing():
    start = ("prlimit", "--fsize=3000", "--core=0", *harness.SERVE)
    with serve(DIGITS, "--log-requests", start=start, env=environment()) as server:
        for _ in range(100):
            assert server.infer("digits", SEVEN)["probabilities"].argmax() == 7
        wait_until(lambda: len(server.log()) == 3000)


def test_a_collector_that_is_briefly_away_loses_nothing():
    with (
        collecting([503]) as collector,
        serve(DIGITS, "--otlp-endpoint", collector.url, env=environment()) as server,
    ):
        server.infer("digits", SEVEN, request_id="kept")
        assert collector.root("kept")
        assert server.metrics()["inlay_spans_dropped_total"] == 0


def test_spans_that_a_collector_rejects_are_counted_and_not_sent_again():
    rejection = trace_service_pb2.ExportTraceServiceResponse(
        partial_success={"rejected_spans": 3, "error_message": "too old"}
    )
    with (
        collecting() as collector,
        serve(DIGITS, "--otlp-endpoint", collector.url, env=environment()) as server,
    ):
        collector.reply = rejection.SerializeToString()
        server.infer("digits", SEVEN)
        wait_until(lambda: "too old" in server.log())
        collector.reply = b"not a message" * 10_000
        for request_id in "first", "second":
            server.infer("digits", SEVEN, request_id=request_id)
            assert collector.root(request_id)
        assert server.metrics()["inlay_spans_dropped_total"] == 3
        assert len(collector.spans) == 3 * 7


def test_a_collector_that_never_answers_costs_only_spans():
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"http://127.0.0.1:{silent.getsockname()[1]}"
        env = environment(
            OTEL_EXPORTER_OTLP_TIMEOUT="9999999", OTEL_BSP_MAX_QUEUE_SIZE="70"
        )
        with serve(DIGITS, "--otlp-endpoint", url, env=env) as server:
            for _ in range(200):
                assert server.infer("digits", SEVEN)["probabilities"].argmax() == 7
            # It holds no more than the queue and a batch.
            wait_until(
                lambda: (
                    server.metrics()["inlay_spans_dropped_total"] >= 200 * 7 - 2 * 70
                )
            )
        assert "still in progress" not in server.last_log


def test_tritons_flags_and_trace_settings(tmp_path):
    shutil.copy(DIGITS, ensembles.arithmetic(tmp_path))
    with collecting() as collector:
        config = [
            "mode=opentelemetry",
            f"opentelemetry,url={collector.url}/v1/traces",
            "level=TIMESTAMPS",
            "rate=1",
            "count=3",
            "triton,file=x",
        ]
        flags = [f"--trace-config={each}" for each in config]
        with serve(tmp_path, *flags, start=TRITON, env=environment()) as server:
            assert 'flags="--trace-config triton,file"' in server.log()
            assert traced(server, collector, 5, "a") == 3
            client = tritonclient.http.InferenceServerClient(server.http_address)
            assert client.get_trace_settings()["trace_count"] == "0"
            own = client.update_trace_settings("double", {"trace_count": "2"})
            assert (own["trace_level"], own["trace_rate"]) == (["TIMESTAMPS"], "1")
            assert traced(server, collector, 5, "b") == 0
            assert traced(server, collector, 5, "c", "double", ROWS) == 2
            server.client.update_trace_settings(settings={"trace_count": "-1"})
            server.client.update_trace_settings(
                "double", {"trace_count": None, "trace_level": ["OFF"]}
            )
            assert traced(server, collector, 5, "d", "double", ROWS) == 0
            client.update_trace_settings("double", {"trace_level": None})
            assert traced(server, collector, 5, "e", "double", ROWS) == 5
            for wrong in (
                {"trace_level": ["TENSORS"]},
                {"trace_rate": "-1"},
                {"trace_file": "x"},
            ):
                with pytest.raises(InferenceServerException, match=next(iter(wrong))):
                    client.update_trace_settings(settings={"trace_count": "7"} | wrong)
            assert server.client.get_trace_settings().settings["trace_count"].value == [
                "-1"
            ]
            assert server.http("/v2/models/none/trace/setting")[0] == 404


def test_tritons_flags_and_log_settings():
    flags = ["--log-verbose=1", "--log-warning=false", "--log-format=json"]
    with serve(DIGITS, *flags, start=TRITON) as server:
        client = tritonclient.http.InferenceServerClient(server.http_address)
        settings = client.get_log_settings()
        assert (
            settings.items()
            > {"log_info": True, "log_warning": False, "log_verbose_level": 1}.items()
        )
        server.client.update_log_settings({"log_verbose_level": 0})
        server.infer("digits", SEVEN, request_id="unseen")
        server.infer("digits", SEVEN)  # By now, that one's record has ended.
        assert client.update_log_settings({"log_verbose_level": 2}) == settings
        server.infer("digits", SEVEN, request_id="seen")
        assert line_of(server, "seen")
        assert "unseen" not in server.log()
        assert server.log().count("a client has changed what is logged") == 2
        for wrong in {"log_info": 1}, {"log_verbose_level": -1}, {"log_file": "x"}:
            with pytest.raises(InferenceServerException, match=next(iter(wrong))):
                client.update_log_settings(wrong)
        with pytest.raises(InferenceServerException, match="--otlp-endpoint"):
            client.update_trace_settings(settings={"trace_level": ["TIMESTAMPS"]})


def test_the_process_and_the_sizes_that_arrive_have_metrics(tmp_path):
    text_models.small_model(ensembles.arithmetic(tmp_path) / "embedder")
    before = time.time()
    with serve(tmp_path) as server:
        server.infer("double", {"x": np.ones((5, 100), "f")})
        usage = server.http("/v1/embeddings", {"input": ["a b", "c"]})[1]["usage"]
        metrics = server.metrics()
        assert metrics['inlay_request_bytes_sum{model="double"}'] == 2000
        assert metrics['inlay_request_items_sum{model="double"}'] == 5
        assert metrics['inlay_request_items_sum{model="embedder"}'] == 2
        assert (
            metrics['inlay_request_tokens_sum{model="embedder"}']
            == usage["prompt_tokens"]
        )
        assert before < metrics["process_start_time_seconds"] < time.time()
        assert metrics["process_cpu_seconds_total"] > 0
        assert metrics["process_resident_memory_bytes"] == pytest.approx(
            server.resident_bytes(), rel=0.2
        )
        assert metrics["process_open_fds"] == pytest.approx(server.open_files(), abs=2)
        assert metrics["process_open_fds"] < metrics["process_max_fds"]
