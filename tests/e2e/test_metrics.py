"""What /metrics reports."""

import re
import shutil

import harness
import language_models
import onnx
import pytest
from harness import DEMO, ROOT, floats, run, serve
from onnx import numpy_helper
from tritonclient.utils import InferenceServerException

DIGITS = DEMO / "digits.onnx"
MODEL = '{model="digits"}'
VERSION = '{model="digits",version="1"}'


def classify(server, batch):
    server.infer("digits", {"image": floats(batch, 1, 8, 8)})


def fail(server, model):
    with pytest.raises(InferenceServerException):
        server.infer(model, {"image": floats(1)})


def test_requests_are_counted_by_model_and_status():
    with serve(DIGITS) as server:
        for _ in range(3):
            classify(server, 1)
        fail(server, "digits")
        fail(server, "unknown-1")
        fail(server, "unknown-2")
        metrics = server.metrics()
    assert {k: v for k, v in metrics.items() if "requests_total" in k} == {
        'inlay_requests_total{model="digits",status="OK"}': 3,
        'inlay_requests_total{model="digits",status="INVALID_ARGUMENT"}': 1,
        'inlay_requests_total{model="",status="NOT_FOUND"}': 2,
    }
    seconds = {}
    for stage in ("queue", "compute", "request"):
        assert metrics[f"inlay_{stage}_duration_seconds_count{MODEL}"] == 3
        seconds[stage] = metrics[f"inlay_{stage}_duration_seconds_sum{MODEL}"]
    assert min(seconds.values()) > 0
    rounding = 1e-9  # The two sides may be equal.
    assert seconds["queue"] + seconds["compute"] <= seconds["request"] + rounding


def test_each_new_shape_is_planned_once():
    with serve(DIGITS) as server:
        for batch in (1, 2, 1, 1, 2):
            classify(server, batch)
        metrics = server.metrics()
    assert metrics[f"inlay_plan_cache_misses_total{VERSION}"] == 2
    assert metrics[f"inlay_plan_cache_hits_total{VERSION}"] == 3
    assert metrics[f"inlay_plan_cache_entries{VERSION}"] == 2
    assert metrics[f"inlay_plan_cache_bytes{VERSION}"] > 0
    assert metrics[f"inlay_shape_cache_misses_total{VERSION}"] > 0


def test_memory_and_state_are_reported_for_each_model(server):
    metrics = server.metrics()
    assert metrics[f"inlay_model_ready{VERSION}"] == 1
    weights = onnx.load(DIGITS).graph.initializer
    in_file = sum(numpy_helper.to_array(weight).nbytes for weight in weights)
    assert in_file <= metrics[f"inlay_model_weight_bytes{VERSION}"] < 8 * in_file


def test_cache_size_bounds_both_caches():
    with serve(DIGITS, "--cache-size", "128KiB") as server:
        for batch in range(1, 200):
            classify(server, batch)
        metrics = server.metrics()
    held = [metrics[f"inlay_{c}_cache_bytes{VERSION}"] for c in ("plan", "shape")]
    assert 0 < sum(held) <= 128 * 1024
    assert metrics[f"inlay_plan_cache_evictions_total{VERSION}"] > 0


def test_promtool_accepts_the_scrape_whatever_a_model_is_called(tmp_path):
    name = 'a "quoted" \\ näme'
    with serve(shutil.copy(DIGITS, tmp_path / f"{name}.onnx")) as server:
        server.infer(name, {"image": floats(1, 1, 8, 8)})
        fail(server, "unknown")
        run("promtool", "check", "metrics", input=server.scrape())


def test_promtool_accepts_the_scrape_configuration():
    run("promtool", "check", "config", ROOT / "deploy/prometheus.yml")


def test_the_manual_lists_exactly_the_metrics_that_exist(server, tmp_path):
    manual = (ROOT / "docs/metrics.md").read_text()
    listed = re.findall(r"^\| `(inlay_\w+)`", manual, re.MULTILINE)
    with harness.serve(language_models.save(tmp_path / "m")) as generator:
        scrapes = server.scrape() + generator.scrape()
    found = set(re.findall(r"# TYPE (inlay_\w+)", scrapes))
    assert set(listed) == found | {"inlay_tls_certificate_expiry_timestamp_seconds"}
