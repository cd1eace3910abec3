"""Triton's and KServe's clients, curl, and what perf_analyzer reads."""

import json
import sys

import numpy as np
import pytest
import stock_clients
from harness import (
    BUILD,
    DEMO,
    FREE_PORTS,
    error_of,
    json_request,
    lay_out,
    refusal,
    run,
    serve,
)
from stock_clients import IMAGE

DIGITS = DEMO / "digits.onnx"
LOOPBACK = ["--host=127.0.0.1"]
TRITON = (BUILD / "inlay", "tritonserver", *LOOPBACK)


@pytest.mark.parametrize("client", stock_clients.CLIENTS)
def test_client(client):
    with serve(DIGITS, "--model-control-mode=explicit", "--load-model=*") as server:
        run(
            sys.executable,
            stock_clients.__file__,
            client,
            server.address,
            server.http_address,
        )


def test_curl(server, tmp_path):
    def curl(*arguments):
        url = f"http://{server.http_address}/v2/models/digits/infer"
        return run("curl", "-sS", "--fail-with-body", url, *arguments).stdout

    body = tmp_path / "request.json"
    body.write_text(
        "\ufeff" + json.dumps(json_request({"image": IMAGE}), indent=1), newline="\r\n"
    )
    for header in ["Expect: 100-continue", "Transfer-Encoding: chunked"]:
        (output,) = json.loads(curl("--data-binary", f"@{body}", "-H", header))[
            "outputs"
        ]
        assert (output["shape"], np.argmax(output["data"])) == ([1, 10], 7)

    IMAGE.tofile(body)
    curl(
        "--data-binary",
        f"@{body}",
        "-H",
        "Inference-Header-Content-Length: 0",
        "-o",
        tmp_path / "reply",
    )
    assert np.frombuffer((tmp_path / "reply").read_bytes()[-40:], "f").argmax() == 7


def test_statistics_and_counters_agree_with_what_was_sent():
    with serve(DIGITS, "--triton-compat") as server:
        for batch in [1, 3]:
            server.infer("digits", {"image": IMAGE.repeat(batch, 0)})
        refusal(server.infer, "digits", {"other": IMAGE})
        (over_grpc,) = server.client.get_inference_statistics().model_stats
        (entry,) = server.http("/v2/models/digits/versions/1/stats")[1]["model_stats"]
        assert server.http("/v2/models/stats")[1] == {"model_stats": [entry]}
        assert server.http("/v2/models/digits/versions/2/stats")[0] == 404
        config = server.http("/v2/models/digits/config")[1]
        metrics = server.metrics()

    # perf_analyzer reads each of these as an unsigned number, without a check.
    assert (entry["inference_count"], entry["execution_count"]) == (4, 2)
    stages = entry["inference_stats"]
    parts = ["queue", "compute_input", "compute_infer", "compute_output"]
    counts = dict.fromkeys(["success", *parts], 2) | {
        "fail": 1,
        "cache_hit": 0,
        "cache_miss": 0,
    }
    assert {name: stage["count"] for name, stage in stages.items()} == counts
    assert 0 < sum(stages[part]["ns"] for part in parts) == stages["success"]["ns"]
    assert over_grpc.inference_stats.queue.ns == stages["queue"]["ns"]
    assert config["max_batch_size"] > 0
    assert (config["input"][0]["dims"], config["input"][0]["optional"]) == (
        [1, 8, 8],
        False,
    )
    assert "sequence_batching" not in config

    labels = '{model="digits",version="1"'
    assert metrics[f"nv_inference_request_success{labels}}}"] == 2
    assert metrics[f"nv_inference_count{labels}}}"] == 4
    assert metrics[f'nv_inference_request_failure{labels},reason="OTHER"}}'] == 1
    assert (
        metrics[f"nv_inference_queue_duration_us{labels}}}"]
        == stages["queue"]["ns"] // 1000
    )


def test_tritons_counters_need_the_flag(server):
    assert "nv_inference" not in server.scrape()


def test_tritons_command_line(tmp_path):
    lay_out(tmp_path, {"a/x/1/model.onnx": DIGITS, "b/y/1/model.onnx": DIGITS})
    (tmp_path / "tritonserver").symlink_to(BUILD / "inlay")
    flags = [
        f"--model-store={tmp_path}/a",
        "--model-repository",
        tmp_path / "b",
        "--allow-grpc=true",
        "--allow-http",
        "1",
    ]
    flags += [
        "--log-file=x",
        "--backend-config=a,b=1",
        "--backend-config=c,d=2",
        "--disable-auto-complete-config",
        "--allow-sagemaker=false",
        "--exit-timeout-secs=1",
        "--exit-timeout-secs=2",
    ]
    for start in [TRITON, (tmp_path / "tritonserver", *LOOPBACK)]:
        with serve(*flags, start=start) as server:
            assert set(server.index()) == {("x", 1), ("y", 1)}
            assert "nv_inference_count" in server.scrape()
            assert "--backend-config --log-file" in server.log()
    refused = run(*TRITON, "--http-restricted-api=health:a=b", expect=2)
    assert "--http-restricted-api" in refused.stderr
    assert "only local folders" in error_of(
        *TRITON[1:], "--model-store=s3://b/m", *FREE_PORTS
    )


def test_as_in_triton_one_bad_model_stops_the_start_or_readiness(tmp_path):
    lay_out(tmp_path, {"good/1/model.onnx": DIGITS, "bad/1/model.onnx": "text"})
    assert "--exit-on-error" in error_of(*TRITON[1:], tmp_path, *FREE_PORTS)
    for strict, status in [("true", 400), ("false", 200)]:
        with serve(
            tmp_path,
            "--exit-on-error=false",
            f"--strict-readiness={strict}",
            start=TRITON,
        ) as server:
            assert server.http("/v2/health/ready")[0] == status
            assert server.client.is_model_ready("good")


@pytest.mark.parametrize(
    "file",
    ["model.onnx", "any.onnx", "3/model.onnx", "3/any.onnx", "mine/3/model.onnx"],
)
def test_kserves_folder_of_one_model(tmp_path, file):
    with serve(lay_out(tmp_path, {file: DIGITS}), "--model-name=mine") as server:
        assert server.index() == {("mine", 3 if "3" in file else 1): ("READY", "")}


def test_a_models_own_folder_without_its_name_gets_a_warning(tmp_path):
    folder = lay_out(tmp_path, {"model.onnx": DIGITS, "config.pbtxt": ""})
    with serve(folder) as server:
        assert "add --model-name" in server.log()
    with serve(folder, "--model-name=mine") as server:
        assert "add --model-name" not in server.log()
