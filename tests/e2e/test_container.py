"""The image's root, started as Docker, Compose, the chart and KServe would start it.

No container engine is needed: each test reads the settings, and enters the root
by chroot.
"""

import json
import os
import re
import shutil
from pathlib import Path

import five_jobs
import kubernetes_validate
import pytest
import yaml
from five_jobs import CHECKS, HUB_FLAGS, HUB_MODELS, Root, status_of
from harness import BUILD, DEMO, FREE_PORTS, ROOT, lay_out, run, serve

pytestmark = five_jobs.needs_shipped_build

DEPLOY = ROOT / "deploy"


def instructions(name):
    """The arguments of each such line of the Dockerfile."""
    text = (ROOT / "Dockerfile").read_text()
    return re.findall(rf"^{name} (.*)", text, re.MULTILINE)


(ENTRYPOINT,) = json.loads(*instructions("ENTRYPOINT"))
HEALTH_CHECK = json.loads(instructions("HEALTHCHECK")[0].partition(" CMD ")[2])


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("image")
    assert instructions("RUN")[-1].endswith("deploy/image-root.sh build/inlay /image")
    run(DEPLOY / "image-root.sh", BUILD / "inlay", folder)
    return folder


@pytest.fixture
def image(built, tmp_path):
    assert instructions("USER") == [f"{five_jobs.USER}:{five_jobs.USER}"]
    run("cp", "--archive", "--link", built, tmp_path / "root")
    env = dict(pair.split("=") for pair in " ".join(instructions("ENV")).split())
    return Root(tmp_path / "root", env, instructions("WORKDIR")[-1])


def mount_models(image, path):
    shutil.rmtree(image / path)
    five_jobs.save_local_models(image / path)


def test_the_image_is_under_60_mb(built):
    size = int(run("du", "--bytes", "--summarize", built).stdout.split()[0])
    print(f"{size:,} bytes")
    assert size < 60e6


def test_the_image_serves_the_demo_and_is_healthy_despite_a_proxy(image):
    with (
        image.serve(ENTRYPOINT, *json.loads(*instructions("CMD"))) as server,
        five_jobs.refusing_host() as (proxy, _),
    ):
        five_jobs.check_tensors(server)
        settings = {"INLAY_SERVER": server.address, "https_proxy": proxy}
        assert ": ready" in image.run(*HEALTH_CHECK, **settings).stdout


def test_the_image_has_every_library_that_the_program_opens(image):
    def libraries(server):
        maps = Path(f"/proc/{server.process.pid}/maps").read_text()
        return set(re.findall(r"/(lib[a-z_+]+)[^/]*\.so[.\d]*$", maps, re.MULTILINE))

    with image.serve(ENTRYPOINT, "serve") as inside, serve(DEMO) as outside:
        assert libraries(inside) >= libraries(outside) > {"libc"}


def test_the_image_stands_in_for_tritons(image):
    with image.serve("tritonserver", "--model-repository=/models") as server:
        five_jobs.check_tensors(server)


def test_the_image_does_the_five_jobs_and_restarts_from_its_volume(image):
    assert instructions("VOLUME") == [image.env["HF_HOME"]]
    mount_models(image, "/models")
    image.seed_cache()
    for offline in "01":
        image.env["HF_HUB_OFFLINE"] = offline
        with image.serve(ENTRYPOINT, "serve", "/models", *HUB_FLAGS) as server:
            five_jobs.check_all(server)


def test_the_image_downloads_through_a_proxy(image):
    command = [ENTRYPOINT, "serve", "hf://owner/name", "--host=127.0.0.1", *FREE_PORTS]
    with five_jobs.refusing_host() as (proxy, requests):
        settings = {"HF_ENDPOINT": "https://hub.invalid", "https_proxy": proxy}
        image.run(*command, expect=1, **settings)
    assert (requests[0].command, requests[0].path) == ("CONNECT", "hub.invalid:443")


def start_compose(image, **variables):
    """Gives the image the service's settings, and returns its command."""
    env = {"PATH": os.environ["PATH"]} | variables
    flags = ["-f", DEPLOY / "compose.yaml", "config", "--format=json"]
    config = json.loads(run("docker-compose", *flags, env=env).stdout)
    service = config["services"]["inlay"]
    image.env |= {k: v for k, v in service["environment"].items() if v is not None}
    mounts = {each["target"]: each for each in service["volumes"]}
    assert mounts.pop(image.env["HF_HOME"])["source"] in config["volumes"]
    for target, mount in mounts.items():
        shutil.rmtree(image / target)
        shutil.copytree(mount["source"], image / target)
    for secret in service["secrets"]:
        with open(config["secrets"][secret["source"]]["file"]) as file:
            lay_out(image.folder, {secret["target"][1:]: file.read()})
    return [ENTRYPOINT, *service["command"]]


def test_compose_serves_the_demo_with_no_settings(image):
    command = start_compose(image)
    with image.serve(*command) as server:
        five_jobs.check_tensors(server)
    assert image.token_sent_by(*command) is None


def test_compose_does_the_five_jobs(image, tmp_path):
    five_jobs.save_local_models(tmp_path / "models")
    arguments = " ".join(["/models", *HUB_FLAGS])
    command = start_compose(image, MODELS=str(tmp_path / "models"), ARGS=arguments)
    image.seed_cache()
    with image.serve(*command) as server:
        five_jobs.check_all(server)


def test_compose_gives_the_hub_its_token(image, tmp_path):
    lay_out(tmp_path, {"token": "hf_secret\n"})
    command = start_compose(image, HF_TOKEN_FILE=str(tmp_path / "token"))
    assert image.token_sent_by(*command) == "Bearer hf_secret"


def start_pod(image, pod, secrets=None):
    """Gives the image a pod's settings, and returns its command.

    `secrets` has the value of each name and key.
    """
    (container,) = pod["containers"]
    for variable in container["env"]:
        if "value" in variable:
            image.env[variable["name"]] = variable["value"]
            continue
        source = variable["valueFrom"]["secretKeyRef"]
        if secrets or not source.get("optional"):
            image.env[variable["name"]] = secrets[source["name"], source["key"]]
    assert container["securityContext"]["readOnlyRootFilesystem"]
    (image / image.env["HF_HOME"]).chmod(0o555)
    for mount in container["volumeMounts"]:
        assert mount["name"] in [volume["name"] for volume in pod["volumes"]]
        if not mount.get("readOnly"):
            image.make_writable(mount["mountPath"])
    return [ENTRYPOINT, *container["args"]]


def check_probes(server, pod):
    (container,) = pod["containers"]
    probes = {k: v["httpGet"]["path"] for k, v in container.items() if "Probe" in k}
    assert {status_of(server, path) for path in probes.values()} == {200}
    assert probes.pop("readinessProbe") == "/v2/health/ready"
    assert set(probes.values()) == {"/v2/health/live"}  # Or a download is killed.


def chart_pod(**values):
    command = ["helm", "template", DEPLOY / "helm/inlay", "--values=-"]
    command += ["--kube-version=1.33.0", "--show-only=templates/deployment.yaml"]
    deployment = yaml.safe_load(run(*command, input=json.dumps(values)).stdout)
    return deployment["spec"]["template"]["spec"]


def test_the_chart_does_the_five_jobs(image):
    pod = chart_pod(
        models={"persistentVolumeClaim": {"claimName": "models"}},
        hub={"models": list(HUB_MODELS.values())},
    )
    command = start_pod(image, pod)
    mount_models(image, "/models")
    image.seed_cache()
    with image.serve(*command) as server:
        five_jobs.check_all(server)
        check_probes(server, pod)


def test_the_chart_serves_no_demo_beside_a_model_from_the_hub(image):
    command = start_pod(image, chart_pod(hub={"models": [HUB_MODELS["text"]]}))
    image.seed_cache()
    with image.serve(*command) as server:
        assert [name for name, _ in server.index()] == ["all-MiniLM-L6-v2"]


def test_the_chart_gives_the_hub_its_token(image):
    pod = chart_pod(hub={"tokenSecret": "mine"})
    command = start_pod(image, pod, {("mine", "HF_TOKEN"): "hf_secret"})
    assert image.token_sent_by(*command) == "Bearer hf_secret"


def test_the_chart_passes_on_arguments_and_variables(image):
    env = {"INLAY_MEMORY_LIMIT": 300_000_000, "INLAY_LOG_FORMAT": "text"}
    command = start_pod(image, chart_pod(args=["--threads=3"], env=env))
    with image.serve(*command) as server:
        assert server.metrics()["inlay_threads"] == 3
        assert server.metrics()["inlay_memory_limit_bytes"] == 300e6
        assert not server.log().startswith("{")


def test_the_chart_lets_its_user_write_to_the_cache_and_not_to_the_models():
    claim = {"persistentVolumeClaim": {"claimName": "mine"}}
    pod = chart_pod(models=claim, hub={"cache": claim})
    assert pod["securityContext"]["fsGroup"] == five_jobs.USER
    claims = {each["name"]: each["persistentVolumeClaim"] for each in pod["volumes"]}
    assert claims == {
        "cache": {"claimName": "mine"},
        "models": {"claimName": "mine", "readOnly": True},
    }


def kserve_runtime():
    """Its spec, for an InferenceService named "mine"."""
    text = (DEPLOY / "kserve-runtime.yaml").read_text().replace("{{.Name}}", "mine")
    return yaml.safe_load(text)["spec"]


def start_kserve(image, secrets=None):
    command = start_pod(image, kserve_runtime(), secrets)
    return [word for word in command if "-port=" not in word]


def test_the_kserve_runtime_describes_a_valid_pod_and_probes_its_own_port():
    runtime = kserve_runtime()
    spec = {key: runtime[key] for key in ("containers", "volumes")}
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "a"}, "spec": spec}
    kubernetes_validate.validate(pod, "1.33", strict=True)
    (container,) = runtime["containers"]
    for probe in "livenessProbe", "readinessProbe":
        assert f"--http-port={container[probe]['httpGet']['port']}" in container["args"]


@pytest.mark.parametrize("job", CHECKS)
def test_kserve_does_each_job_from_a_storage_uri(image, job):
    command, folder = start_kserve(image), image / "/mnt/models"
    folder.mkdir(parents=True)
    if job == "tensors":
        lay_out(folder, {"model.onnx": DEMO / "digits.onnx"})
    elif job == "tables":
        five_jobs.save_irises(folder / "model.json")
    else:
        options = {"copy_function": shutil.copy, "dirs_exist_ok": True}
        shutil.copytree(five_jobs.published(job), folder, **options)
    kind = {"tensors": "onnx", "tables": "xgboost"}.get(job, "huggingface")
    assert kind in [each["name"] for each in kserve_runtime()["supportedModelFormats"]]
    with image.serve(*command) as server:
        CHECKS[job](server, "mine")
        check_probes(server, kserve_runtime())


def test_kserve_downloads_a_model_that_its_arguments_name(image):
    command = start_kserve(image)
    image.seed_cache()
    with image.serve(*command, f"hf://{HUB_MODELS['text']}") as server:
        five_jobs.check_text(server, "mine")


def test_kserve_gives_the_hub_its_token(image):
    command = start_kserve(image, {("hf-token", "HF_TOKEN"): "hf_secret"})
    assert image.token_sent_by(*command) == "Bearer hf_secret"
