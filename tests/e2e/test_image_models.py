"""Hugging Face folders that classify images, against transformers' pipeline."""

import base64
import json

import harness
import huggingface_hub
import images
import numpy as np
import pytest
import text_models
from images import files, recorded
from onnx.helper import make_node

FILE = images.samples()[0]
ENCODED = base64.b64encode(FILE).decode()
PNG = {"Content-Type": "image/png"}


def best(case="resnet", count=5):
    """What /predict gives for FILE."""
    description = recorded()["random"][case]
    labels = description["files"]["config.json"]["id2label"].values()
    ranked = sorted(zip(description["answers"][0], labels, strict=True), reverse=True)
    return [
        {"label": label, "score": pytest.approx(score, abs=1e-5)}
        for score, label in ranked[:count]
    ]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("classifiers")
    for case in recorded()["random"]:
        images.small_classifier(folder / case, case)
    text_models.small_model(folder / "embedder")
    with harness.serve(folder, "--exit-on-error=true") as running:
        yield running


@pytest.mark.parametrize("case", recorded()["random"])
def test_an_architecture_agrees(server, case):
    scores = server.infer(case, {"image": files(*images.samples() * 5)})["scores"]
    expected = recorded()["random"][case]["answers"]
    np.testing.assert_allclose(scores, expected * 5, atol=1e-5)
    alone = server.infer(case, {"image": files(FILE)})["scores"]
    np.testing.assert_array_equal(alone[0], scores[0])


@pytest.mark.parametrize("case", ["resnet", "vit"])
def test_a_config_may_leave_out_its_defaults(tmp_path, case):
    folder = images.small_classifier(tmp_path / "m", case)
    text_models.leave_out_defaults(folder / "config.json")
    with harness.serve(folder) as server:
        assert server.http("/predict", FILE, PNG) == (200, best(case))


def test_an_unknown_kind_of_block_is_refused(tmp_path):
    folder = images.small_classifier(tmp_path / "m", "resnet-basic")
    text_models.edit_json(folder / "config.json", layer_type="preactivation")
    error = harness.error_of("serve", folder, *harness.FREE_PORTS)
    assert "layer_type: expected basic or bottleneck" in error


def test_it_takes_tensors_too(server):
    values = np.array(images.upright(FILE).resize((32, 32), 2), "f") / 127.5 - 1
    inputs = {"pixel_values": values.transpose(2, 0, 1)[None].copy()}
    raw = server.infer("vit", {"image": files(FILE)}, parameters={"raw_scores": True})
    np.testing.assert_allclose(
        server.infer("vit", inputs)["logits"], raw["scores"], atol=1e-4
    )


@pytest.mark.parametrize(
    ("path", "body", "headers", "count"),
    [
        ("/predict", FILE, PNG, 5),
        ("/predict?top_k=2", FILE, {"Content-Type": "image/jpeg"}, 2),
        ("/?top_k=99", FILE, {"Content-Type": "application/x-www-form-urlencoded"}, 7),
        ("/models/m/predict", {"inputs": ENCODED}, {}, 5),
        ("/", {"inputs": "data:x," + ENCODED, "parameters": {"top_k": 1}}, {}, 1),
    ],
    ids=range(5),
)
def test_predict_takes_the_file(tmp_path, path, body, headers, count):
    with harness.serve(images.small_classifier(tmp_path / "m")) as server:
        assert server.http(path, body, headers) == (200, best(count=count))


def test_the_hubs_client_and_kserves_v1_can_send_one(server):
    client = huggingface_hub.InferenceClient(f"http://{server.http_address}/models/vit")
    for top_k in None, 3:
        reply = client.image_classification(FILE, top_k=top_k)
        assert [dict(each) for each in reply] == best("vit", top_k or 5)
    _, reply = server.http("/v1/models/vit:predict", {"instances": [{"b64": ENCODED}]})
    expected = recorded()["random"]["vit"]["answers"][:1]
    np.testing.assert_allclose(reply["predictions"], expected, atol=1e-5)


@pytest.mark.parametrize(
    ("path", "body", "words"),
    [
        ("/predict", FILE, "several models fit"),
        ("/predict?model=embedder", FILE, "it does not classify images"),
        ("/predict?model=vit&top_k=0", FILE, "top_k"),
        ("/models/vit", FILE[:99], "cut short"),
        ("/models/vit", b"GIF89a", "got GIF"),
        ("/models/vit", b"--boundary\r\n", "curl --data-binary"),
        ("/models/vit", {"inputs": "http://127.0.0.1:9/a.jpg"}, "never fetched"),
        ("/models/vit", {"inputs": "a cat!"}, "base64"),
        ("/models/vit/embed", {"inputs": "a cat"}, "it classifies images"),
        ("/embed", FILE, "an image's route is /predict"),
    ],
    ids=range(10),
)
def test_a_wrong_request_is_told_why(server, path, body, words):
    status, reply = server.http(path, body)
    assert status == 400
    assert words in reply["error"]


def test_infer_takes_the_file(server, tmp_path):
    (tmp_path / "a.png").write_bytes(FILE)
    arguments = ["vit", "--server", server.address, f"--input=image={tmp_path}/a.png"]
    harness.inlay("infer", *arguments, "--output-dir", tmp_path)
    expected = recorded()["random"]["vit"]["answers"][:1]
    np.testing.assert_allclose(np.load(tmp_path / "scores.npy"), expected, atol=1e-5)
    assert best("vit")[0]["label"] in harness.inlay("infer", *arguments).stdout


@pytest.mark.parametrize("place", ["model.onnx", "onnx/model.onnx"])
def test_another_architecture_is_served_by_its_export(tmp_path, place):
    config = {"architectures": ["SwinForImageClassification"], "model_type": "swin"}
    config["id2label"] = dict(enumerate(["red", "green", "blue"]))
    settings = {"config.json": json.dumps(config), "preprocessor_config.json": "{}"}
    folder = harness.lay_out(tmp_path / "m", settings | {place: ""})
    harness.save_model(
        folder / place,
        [
            make_node(
                "ReduceMean", ["pixel_values"], ["logits"], axes=[2, 3], keepdims=0
            )
        ],
        {"pixel_values": ("float32", [1, 3, 224, 224])},
        {"logits": ("float32", [1, 3])},
    )
    green = tmp_path / "green.png"
    green.write_bytes(images.encode(images.Image.new("RGB", (9, 9), (0, 255, 0))))
    with harness.serve(folder) as server:
        _, reply = server.http("/predict", green.read_bytes())
        score = pytest.approx(np.e / (np.e + 2 / np.e))
        assert reply[0] == {"label": "green", "score": score}
        harness.inlay(
            "infer", "m", "--server", server.address, f"--input=image={green}"
        )


def test_a_folder_whose_files_disagree_is_refused(tmp_path):
    folder = images.small_classifier(tmp_path / "m", "vit")
    text_models.edit_json(folder / "preprocessor_config.json", size=40)
    assert "a trial image fails" in harness.error_of("serve", folder)
    (folder / "preprocessor_config.json").unlink()
    assert "preprocessor_config.json" in harness.error_of("serve", folder)


@pytest.mark.parametrize("name", recorded()["published"])
def test_a_published_model_gives_the_pipelines_answer(name):
    folder = text_models.download(name, "*.json", "model.safetensors")
    with harness.serve(folder) as server:
        for case, expected in recorded()["published"][name].items():
            photograph, kind = case.split()
            file = images.KINDS[kind](images.photograph(photograph))
            status, reply = server.http("/predict", file)
            assert (status, reply[0]["label"]) == (200, expected[0][0]), case
            scores = {each["label"]: each["score"] for each in reply}
            for label, score in expected:
                assert scores[label] == pytest.approx(score, abs=0.01), case
