"""Ensembles: their answers, their refusals, and their members' lives."""

import contextlib
import itertools
import json
import shutil
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import grpc
import harness
import images
import numpy as np
import pytest
import text_models
import tritonclient.grpc as triton
from ensembles import arithmetic, chain, configs, ensemble, save_operation, step
from harness import floats, raw_request, refusal, serve, wait_until
from numpy.testing import assert_array_equal
from onnx.helper import make_node

X = floats(3, 5)
EXPLICIT = "--model-control-mode=explicit"
DIAMOND = ensemble(
    step("both", {"a": "left", "b": "right"}, {"sum": "y", "gap": "z"}),
    step("next", "x", "right"),
    step("double", "half", "left"),
    step("double", "x", "half"),
    outputs=["y", "z", "half"],
)


def successes(server, model):
    (stats,) = server.client.get_inference_statistics(model).model_stats
    return stats.inference_stats.success.count


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = arithmetic(tmp_path_factory.mktemp("ensembles"))
    for version in 1, 2:
        save_operation(folder / "versions", "Add", version * 100, version)
    save_operation(folder / "unbatched", "Add", 1, spec=("float32", [5]))
    harness.save_echo(folder / "words.onnx", object, ["n"])
    harness.save_slow(folder / "slow.onnx")
    vector = "data_type: TYPE_FP32 dims: [5]"
    configs(
        folder,
        diamond=DIAMOND,
        inner=chain("double", "next"),
        a_nest=chain("inner", "double", "inner"),
        long=chain(*["next"] * 900),
        versions="version_policy { all {} }",
        pinned=ensemble(step("versions", "x", "t", 1), step("versions", "t", "y")),
        of_items=chain("next", "unbatched", "double"),
        of_batches=chain(
            "unbatched",
            inputs=[f"x {vector}"],
            outputs=[f"y {vector}"],
            more="max_batch_size: 2",
        ),
        texts=chain("words", "words"),
        slowly=chain("double", "slow", "next"),
    )
    with serve(folder, "--exit-on-error=true", "--threads=2") as running:
        yield running


@pytest.mark.parametrize("rows", [3, 0, 70_000])
def test_steps_run_in_any_order_and_branch(server, rows):
    x = floats(rows, 5)
    for _ in range(3):  # The later ones may run on the transport's thread.
        result = server.infer("diamond", {"x": x})
        assert_array_equal(result["y"], 4 * x + (x + 1))
        assert_array_equal(result["z"], 4 * x - (x + 1))
        assert_array_equal(result["half"], 2 * x)


def test_only_the_steps_of_the_wanted_outputs_run_and_each_is_counted(server):
    before = [successes(server, name) for name in ("double", "both", "diamond")]
    half = [triton.InferRequestedOutput("half")]
    assert_array_equal(server.infer("diamond", {"x": X}, outputs=half)["half"], 2 * X)
    after = [successes(server, name) for name in ("double", "both", "diamond")]
    assert np.subtract(after, before).tolist() == [1, 0, 1]


def test_ensembles_nest_and_choose_versions(server):
    assert_array_equal(server.infer("a_nest", {"x": X})["y"], (2 * X + 1) * 4 + 1)
    zero = np.zeros((1, 1), "f")
    assert server.infer("pinned", {"x": zero})["y"].item() == 300
    assert [server.infer("long", {"x": zero})["y"].item() for _ in "ab"] == [900] * 2
    assert server.client.get_model_metadata("a_nest").platform == "ensemble"


def test_a_batch_of_one_passes_for_its_item(server):
    assert_array_equal(server.infer("of_items", {"x": X[:1]})["y"], (X[:1] + 1 + 1) * 2)
    assert_array_equal(server.infer("of_batches", {"x": X[:1]})["y"], X[:1] + 1)
    status, message = refusal(server.infer, "of_items", {"x": X})
    assert status == "INVALID_ARGUMENT"
    assert 'model "of_items": step 1 ("unbatched"): input "x": expected' in message


def test_strings_pass(server):
    words = np.array([b"", b"a\0b", b"c" * 99], object)
    assert_array_equal(server.infer("texts", {"x": words})["y"], words)


def test_a_missing_or_repeated_input_is_named(server):
    assert 'input "x" is missing' in refusal(server.infer, "diamond", {})[1]
    twice = harness.triton_inputs({"x": X}) * 2
    assert "given twice" in refusal(server.client.infer, "diamond", twice)[1]


def test_a_deadline_and_a_cancellation_stop_a_step_and_free_the_places(server):
    huge = raw_request("slowly", "x", floats(100_000, 1))
    before = successes(server, "slow")
    calls = [server.stub.ModelInfer.future(huge, timeout=0.2) for _ in range(8)]
    calls += [server.stub.ModelInfer.future(huge) for _ in range(150)]
    assert {call.code() for call in calls[:8]} == {grpc.StatusCode.DEADLINE_EXCEEDED}
    for call in calls:
        call.cancel()
    assert server.infer("slowly", {"x": np.ones((1, 1), "f")})["y"].item() == 3
    wait_until(lambda: server.metrics()['inlay_queue_depth{model="slowly"}'] == 0)
    assert successes(server, "slow") == before + 1


def test_a_priority_reaches_each_step_and_steps_batch(tmp_path):
    harness.save_slow(arithmetic(tmp_path) / "slow.onnx")
    wide = ("float32", [1, 1024])
    product = [make_node("MatMul", ["x", "w"], ["y"])]
    weights = {"w": floats(1024, 1024)}
    harness.save_model(
        tmp_path / "wide.onnx", product, {"x": wide}, {"y": wide}, weights
    )
    configs(tmp_path, slowly=chain("double", "slow"), widely=chain("wide", "wide"))
    with serve(tmp_path, "--threads=1") as server:
        long = server.stub.ModelInfer.future(
            raw_request("slow", "x", floats(400_000, 1))
        )
        wait_until(lambda: server.metrics()['inlay_queue_bytes{model="slow"}'] > 1e6)
        assert server.infer("slowly", {"x": floats(1, 1)}, priority=1)["y"].size == 1
        assert not long.done()
        long.cancel()

        def some_were_batched():
            request = raw_request("widely", "x", floats(1, 1024))
            calls = [server.stub.ModelInfer.future(request) for _ in range(50)]
            assert len({call.result().raw_output_contents[0] for call in calls}) == 1
            (stats,) = server.client.get_inference_statistics("wide").model_stats
            return stats.execution_count < stats.inference_count

        wait_until(some_were_batched)


def test_a_request_is_admitted_once(tmp_path):
    configs(arithmetic(tmp_path), diamond=DIAMOND)
    with serve(tmp_path, "--queue-requests=1") as server:
        assert_array_equal(server.infer("diamond", {"x": X})["half"], 2 * X)


def test_waiting_requests_do_not_all_become_tensors(tmp_path):
    harness.save_slow(tmp_path / "slow.onnx")
    one, many = ("float32", [1, 1]), ("float32", [1, 2_000_000])
    grow = [make_node("Expand", ["x", "shape"], ["y"])]
    shape = {"shape": np.array(many[1])}
    harness.save_model(tmp_path / "grow.onnx", grow, {"x": one}, {"y": many}, shape)
    nodes = [make_node("Sin", [f"t{i}"], [f"t{i + 1}"]) for i in range(3)]
    nodes.append(make_node("ReduceMax", ["t3"], ["y"], axes=[1]))
    harness.save_model(tmp_path / "shrink.onnx", nodes, {"t0": many}, {"y": one})
    steps = step("grow", "x", "big"), step("shrink", {"t0": "big"}, "y")
    configs(tmp_path, both=ensemble(*steps))
    with serve(tmp_path, "--threads=2", "--memory-limit=100MB") as server:
        request = raw_request("both", "x", np.zeros((1, 1), "f"))
        calls = [server.stub.ModelInfer.future(request) for _ in range(60)]
        assert {call.result().raw_output_contents[0] for call in calls} == {bytes(4)}


def test_each_step_of_a_sequence_keeps_its_own_state(tmp_path):
    one = ("float32", [1, 1])
    (tmp_path / "total/1").mkdir(parents=True)
    harness.save_model(
        tmp_path / "total/1/model.onnx",
        [
            make_node("Add", ["x", "sum"], ["after"]),
            make_node("Add", ["after", "last"], ["y"]),
        ],
        {"x": one, "sum": one, "last": one},
        {"y": one, "after": one},
    )
    total = """max_batch_size: 1 sequence_batching {
      max_sequence_idle_microseconds: 60000000
      state { input_name: "sum" output_name: "after" dims: [1] }
      control_input { name: "last"
        control { kind: CONTROL_SEQUENCE_END fp32_false_true: [0, 0.5] } } }"""
    inner, outer = chain("total", "double"), chain("inner", "total")
    with serve(
        configs(arithmetic(tmp_path), total=total, inner=inner, outer=outer)
    ) as s:

        def send(value, **flags):
            return s.infer("outer", {"x": np.full((1, 1), value, "f")}, **flags)[
                "y"
            ].item()

        assert send(1, sequence_id=1, sequence_start=True) == 2
        assert send(10, sequence_id=2, sequence_start=True) == 20
        assert send(2, sequence_id=1) == 2 + 6
        assert send(3, sequence_id=1, sequence_end=True) == 8 + 13 + 0.5
        assert "needs sequence_start" in refusal(send, 1, sequence_id=1)[1]
        assert "needs a sequence_id" in refusal(send, 1)[1]


@pytest.mark.parametrize(
    ("config", "words"),
    [
        (chain("next", "absent"), 'step 1 needs the model "absent": there is none'),
        (ensemble(step("next", "x", "y", 7)), 'has no version "7"; it has "1"'),
        (chain("e"), 'ensembles form a cycle: "e" calls "e"'),
        (chain("back"), '"e" calls "back", which calls "e"'),
        (
            ensemble(
                step("both", {"a": "x", "b": "t"}, {"sum": "y"}), step("next", "y", "t")
            ),
            'cycle: step 0 ("both") waits for step 1 ("next") waits for step 0',
        ),
        (
            ensemble(step("next", "x", "t"), step("next", "typo", "y")),
            'step 1 ("next") reads the tensor "typo", which is neither',
        ),
        (
            chain("next", "whole"),
            '"t1" is float32 [-1,-1] from step 0 ("next"), but int64 [-1,-1] for',
        ),
        (chain("next", inputs=["x data_type: TYPE_FP64"]), "float64 [-1,-1] from the"),
        (chain("next", outputs=["y dims: [1, 1, 1]"]), "for the ensemble's output"),
        (ensemble(step("both", {"a": "x"}, {"sum": "y"})), 'no input_map for "b"'),
        (ensemble(step("next", {"q": "x"}, "y")), 'step 0 ("next"): unknown input "q"'),
        (ensemble(*[step("next", "x", "y")] * 2), '"y" comes from both step 0'),
        (chain("next", outputs=["z"]), 'no step gives the output "z"'),
        (chain("next", inputs=["x", "w"]), 'no step reads the input "w"'),
        (chain("whole", more="max_batch_size: 9"), "max_batch_size of 4"),
        (chain(*["forty"] * 25), "over 1000 steps"),
        ('platform: "ensemble"', "must list its inputs, outputs and steps"),
        (chain("code"), 'backend: "tokenizer"'),
    ],
    ids=itertools.count(),
)
def test_a_wrong_ensemble_is_refused_by_name(tmp_path, config, words):
    save_operation(tmp_path / "whole", "Add", 1, spec=("int64", ["n", "m"]))
    configs(arithmetic(tmp_path), e=config, back=chain("e"), whole="max_batch_size: 4")
    configs(tmp_path, forty=chain(*["next"] * 40), code='backend: "python"')
    with serve(tmp_path) as server:
        state, reason = server.index()["e", 1]
    assert state == "UNAVAILABLE"
    assert words in reason


def ready(server):
    return {
        name for (name, _), (state, _) in server.index().items() if state == "READY"
    }


def test_members_load_with_it_and_it_lives_only_while_they_do(tmp_path):
    configs(arithmetic(tmp_path), inner=chain("double", "next"), a=chain("inner"))
    everything = {"a", "inner", "double", "next"}
    with serve(tmp_path, EXPLICIT, "--load-model=a") as server:
        assert ready(server) == everything
        server.client.unload_model("next")
        assert ready(server) == {"double"}
        assert '"next"' in refusal(server.infer, "a", {"x": X})[1]
        server.client.load_model("next")
        assert_array_equal(server.infer("a", {"x": X})["y"], 2 * X + 1)
        server.client.unload_model("a", unload_dependents=True)
        assert ready(server) == {"next"}
        server.client.load_model("a")
        assert ready(server) == everything


def test_a_member_that_no_longer_fits_leaves_the_ensemble_as_it_was(tmp_path):
    configs(arithmetic(tmp_path), e=chain("double", "next"))
    with serve(tmp_path, EXPLICIT, "--load-model=e") as server:
        save_operation(tmp_path / "next", "Add", 1, 2, ("int64", ["n", "m"]))
        server.client.load_model("next")
        assert "but int64" in server.index()["e", 1][1]
        assert_array_equal(server.infer("e", {"x": X})["y"], 2 * X + 1)


def test_loading_a_member_reads_no_ensembles_config(tmp_path):
    configs(arithmetic(tmp_path), e=chain("double", "next"), gone=chain("next"))
    with serve(tmp_path, EXPLICIT, "--load-model=e", "--load-model=gone") as server:
        (tmp_path / "e/config.pbtxt").write_text(chain("next"))
        shutil.rmtree(tmp_path / "gone")
        server.index()
        save_operation(tmp_path / "next", "Add", 5, 2)
        server.client.load_model("next")
        assert_array_equal(server.infer("e", {"x": X})["y"], 2 * X + 5)
        assert_array_equal(server.infer("gone", {"x": X})["y"], X + 5)
        server.client.load_model("e")
        server.client.unload_model("e", unload_dependents=True)
        assert ready(server) == {"gone", "next"}


def test_a_load_that_fails_changes_nothing_then_or_later(tmp_path):
    configs(arithmetic(tmp_path), e=chain("double", "absent"))
    with serve(tmp_path, EXPLICIT) as server:
        assert "absent" in refusal(server.client.load_model, "e")[1]
        assert ready(server) == set()
        (tmp_path / "e/config.pbtxt").write_text(chain("double"))
        server.client.load_model("double")
        assert ready(server) == {"double"}
        server.client.load_model("e")
        (tmp_path / "e/config.pbtxt").write_text(chain("double", "double"))
        (tmp_path / "double/1/model.onnx").write_bytes(b"broken")
        assert "double" in refusal(server.client.load_model, "e")[1]
        assert_array_equal(server.infer("e", {"x": X})["y"], 2 * X)


def test_it_does_not_outlive_the_version_that_a_step_names(tmp_path):
    configs(arithmetic(tmp_path), e=ensemble(step("next", "x", "y", 1)))
    with serve(tmp_path, EXPLICIT, "--load-model=e") as server:
        save_operation(tmp_path / "next", "Add", 5, 2)
        shutil.rmtree(tmp_path / "next/1")
        server.client.load_model("next")
        assert ready(server) == {"next"}


@pytest.mark.parametrize("polls", [False, True])
def test_reloading_a_member_under_load_loses_and_mixes_nothing(tmp_path, polls):
    """Version v adds v, and is used twice, so only even answers are right."""
    harness.save_slow(tmp_path / "slow.onnx")
    save_operation(tmp_path / "add", "Add", 1)
    configs(tmp_path, inner=chain("slow", "add"), e=chain("add", "inner"))
    flags = [EXPLICIT, "--load-model=e"]
    if polls:
        flags = ["--model-control-mode=poll", "--repository-poll-secs=0.01"]
    done = threading.Event()
    with serve(tmp_path, *flags) as server, ThreadPoolExecutor() as pool:

        def ask():
            return server.infer("e", {"x": np.zeros((1, 1), "f")})["y"].item()

        def keep_asking():
            return [ask() for _ in iter(done.is_set, True)]

        clients = [pool.submit(keep_asking) for _ in range(6)]
        with contextlib.ExitStack() as stack:
            stack.callback(done.set)
            for version in range(2, 30):
                save_operation(tmp_path / "add", "Add", version, version)
                if not polls:
                    server.client.load_model("add")
                    assert ask() == 2 * version
                wait_until(lambda version=version: ask() == 2 * version)
                shutil.rmtree(tmp_path / "add" / str(version - 1))
        answers = [answer for client in clients for answer in client.result()]
    assert len(set(answers)) > 10
    assert [answer for answer in answers if answer % 2] == []


def tokenizer_model(folder, config="", **settings):
    files = {"config.pbtxt": 'backend: "tokenizer" ' + config}
    files["1/tokenizer.json"] = text_models.small_tokenizer().to_str()
    files["1/tokenizer_config.json"] = json.dumps(settings)
    return harness.lay_out(folder / "tokens", files).parent


def test_a_tokeniser_gives_padded_matrices(tmp_path):
    library = text_models.small_tokenizer()
    library.enable_padding(pad_id=1)
    library.enable_truncation(50)
    texts = text_models.strings(text_models.TEXTS)
    expected = library.encode_batch(list(zip(texts, texts[::-1], strict=True)))
    with serve(tokenizer_model(tmp_path, model_max_length=50)) as server:
        result = server.infer("tokens", {"text": texts, "text_pair": texts[::-1]})
    fields = {"input_ids": "ids", "token_type_ids": "type_ids"}
    assert len(result) == 3
    for name, matrix in result.items():
        rows = [getattr(each, fields.get(name, name)) for each in expected]
        assert_array_equal(matrix, np.array(rows, np.int64), strict=True)


def test_a_tokeniser_keeps_a_python_steps_config(tmp_path):
    config = """max_batch_size: 8
      input { name: "TEXT" data_type: TYPE_STRING dims: [1] }
      output { name: "INPUT_IDS" data_type: TYPE_INT32 dims: [6] }"""
    padding = {"pad_token": {"content": "[MASK]"}, "padding_side": "left"}
    library = text_models.small_tokenizer()
    library.enable_padding(pad_id=4, length=6, direction="left")
    library.enable_truncation(6)
    texts = ["a", "a b c d e f g"]
    with serve(tokenizer_model(tmp_path, config, **padding)) as server:
        result = server.infer("tokens", {"TEXT": text_models.strings(texts)[:, None]})
    expected = np.array([each.ids for each in library.encode_batch(texts)], np.int32)
    assert_array_equal(result["INPUT_IDS"], expected, strict=True)


def test_steps_with_no_batch_take_one_item(tmp_path):
    python = """default_model_filename: "model.py"
      input { name: "IN" data_type: TYPE_STRING dims: [-1] }"""
    tokenizer_model(tmp_path, python + 'output { name: "input_ids" dims: [-1] }')
    pixels = python + 'output { name: "OUT" dims: [3, 8, 8] }'
    harness.lay_out(tmp_path, images.preprocessor("m", {"size": 8}, pixels))
    file = images.KINDS["png"](images.pattern(8, 8))
    with serve(tmp_path, "--exit-on-error=true") as server:
        ids = server.infer("tokens", {"IN": text_models.strings(["a b"])})["input_ids"]
        assert ids.tolist() == text_models.small_tokenizer().encode("a b").ids
        two = {"IN": text_models.strings(["a", "b"])}
        assert "room for one text" in refusal(server.infer, "tokens", two)[1]
        result = server.infer("m", {"IN": np.array([file], object)})["OUT"]
    expected = np.array(images.upright(file)).transpose(2, 0, 1) / 127.5 - 1
    np.testing.assert_allclose(result, expected, atol=1e-6)


def test_a_preprocessor_keeps_a_python_steps_config(tmp_path):
    config = """max_batch_size: 8
      input { name: "RAW" data_type: TYPE_UINT8 dims: [-1] }
      output { name: "OUT" data_type: TYPE_FP32 dims: [3, 8, 8] }"""
    harness.lay_out(tmp_path, images.preprocessor("m", {"size": 8}, config))
    contents = [images.KINDS[k](images.pattern(20, 9)) for k in ("jpeg", "png", "webp")]
    rows = np.array([list(file.ljust(99_999, b"\0")) for file in contents], np.uint8)
    with serve(tmp_path) as server:
        result = server.infer("m", {"RAW": rows})["OUT"].transpose(0, 2, 3, 1)
    expected = np.array([images.upright(file).resize((8, 8), 2) for file in contents])
    np.testing.assert_allclose(result, expected / 127.5 - 1, atol=1e-6)


def test_the_two_examples(tmp_path):
    example = harness.ROOT / "examples/pipelines"
    sentiment = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
    for name in sentiment, "microsoft/resnet-50":
        text_models.download(name, "config.json")
    harness.run(sys.executable, example / "fetch.py", tmp_path / "models")
    file = images.KINDS["jpeg"](images.photograph("flower"))
    (tmp_path / "flower.jpg").write_bytes(file)
    label, score = images.recorded()["published"]["microsoft/resnet-50"]["flower jpeg"][
        0
    ]

    def softmax(logits):
        return np.exp(logits) / np.exp(logits).sum(-1, keepdims=True)

    with serve(tmp_path / "models", "--exit-on-error=true") as server:
        flags = ["--server", server.address, "--image", tmp_path / "flower.jpg"]
        lines = harness.run(
            sys.executable, example / "ask.py", *flags, "--text", "Superb!"
        )
        said = [line.split(":")[2] for line in lines.stdout.splitlines()]
        assert said == ["POSITIVE", label]
        logits = server.infer("photograph", {"image": images.files([file])})["logits"]
        assert softmax(logits).max() == pytest.approx(score, abs=0.01)
        texts = text_models.strings(text_models.TEXTS)[:, None]
        logits = server.infer("sentiment", {"text": texts})["logits"]
        text_models.assert_agrees(softmax(logits), text_models.answers(sentiment))
