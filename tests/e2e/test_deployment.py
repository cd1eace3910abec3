"""The files in deploy/, with a real Prometheus, HAProxy and Helm."""

import contextlib
import http.client
import json
import re
import signal
import socketserver
import ssl
import struct
import subprocess
import threading
import urllib.parse
import urllib.request

import kubernetes_validate
import language_models
import pytest
import yaml
from harness import (
    BUILD,
    DEMO,
    PATIENCE_SECONDS,
    ROOT,
    background,
    lay_out,
    reserved_ports,
    run,
    serve,
    wait_until,
)

DEPLOY = ROOT / "deploy"
DIGITS = DEMO / "digits.onnx"


def load(address, *flags):
    """Keeps requests going through the client library, for a bounded time."""
    command = [
        BUILD / "inlay",
        "bench",
        "digits",
        "--server",
        address,
        "--json",
        *flags,
    ]
    return background(*command, stdout=subprocess.PIPE)


def test_alerts_fire_when_they_should():
    run("promtool", "test", "rules", ROOT / "tests/e2e/alerts_test.yml")
    names = [
        re.findall(r"alert(?:name)?: (\w+)", (ROOT / file).read_text())
        for file in ["deploy/alerts.yml", "tests/e2e/alerts_test.yml"]
    ]
    assert set(names[0]) == set(names[1])


def test_every_query_of_the_dashboard_has_data(tmp_path):
    def has_data(query):
        query = query.replace("$model", ".*").replace("$__rate_interval", "1m")
        url = f"http://127.0.0.1:{port}/api/v1/query?query={urllib.parse.quote(query)}"
        with contextlib.suppress(OSError), urllib.request.urlopen(url) as reply:
            series = json.load(reply)["data"]["result"]
            return any(sample["value"][1] != "NaN" for sample in series)

    panels = json.loads((DEPLOY / "grafana/dashboard.json").read_text())["panels"]
    queries = [target["expr"] for panel in panels for target in panel["targets"]]
    queries += re.findall(r"inlay_\w+", (DEPLOY / "alerts.yml").read_text())
    command = "openssl req -x509 -noenc -newkey ec -pkeyopt ec_paramgen_curve:P-256"
    command += " -subj /CN=inlay -addext subjectAltName=IP:127.0.0.1"
    run(*command.split(), "-out", "tls.pem", "-keyout", "tls.key", cwd=tmp_path)
    trust = ssl.create_default_context(cafile=tmp_path / "tls.pem")
    tls = ["--tls-cert", tmp_path / "tls.pem", "--tls-key", tmp_path / "tls.key"]
    model = language_models.save(tmp_path / "writer")

    def generate():
        body = json.dumps({"prompt": "Hello", "max_tokens": 3, "ignore_eos": True})
        url = f"https://{server.http_address}/v1/completions"
        with urllib.request.urlopen(url, body.encode(), context=trust) as reply:
            return json.load(reply)

    with serve(model, *tls) as server, reserved_ports(1) as (port,):
        config = (DEPLOY / "prometheus.yml").read_text().replace(": 5s", ": 200ms")
        config = config.replace("inlay:8002", server.metrics_url.split("/")[2])
        lay_out(
            tmp_path, {"prometheus.yml": config, "alerts.yml": DEPLOY / "alerts.yml"}
        )
        flags = [
            "--config.file=prometheus.yml",
            "--storage.tsdb.path=data",
            f"--web.listen-address=127.0.0.1:{port}",
        ]
        with background("prometheus", *flags, cwd=tmp_path):
            for query in queries:
                wait_until(lambda query=query: generate() and has_data(query))


class Replica:
    def __init__(self, stack, http, grpc):
        self.stack, self.address = stack, f"127.0.0.1:{grpc}"
        self.ports = [f"--http-port={http}", f"--grpc-port={grpc}", "--metrics-port=0"]
        self.start()

    def start(self):
        self.server = self.stack.enter_context(
            serve(DIGITS, "--threads=1", ports=self.ports)
        )

    def await_requests(self):
        name = 'inlay_requests_total{model="digits",status="OK"}'
        before = self.server.metrics()[name]
        wait_until(lambda: self.server.metrics()[name] > before + 50)

    def restart(self, how):
        self.await_requests()
        self.server.stop(how)
        self.start()
        self.await_requests()


@contextlib.contextmanager
def haproxy(folder, ports):
    """`ports` has HTTP and gRPC for each replica, then its own gRPC and HTTP."""
    old = [8010, 8011, 8020, 8021, 8030, 8031, 9001, 9000]
    config = re.sub(
        r"\b[89]0\d\d\b",
        lambda port: str(ports[old.index(int(port[0]))]),
        (DEPLOY / "haproxy.cfg").read_text(),
    )
    status = [BUILD / "inlay", "status", f"--server=127.0.0.1:{ports[6]}"]
    with background("haproxy", "-f", lay_out(folder, {"cfg": config}) / "cfg"):
        wait_until(lambda: run(*status, expect=None).returncode == 0)
        yield


@pytest.mark.parametrize("proxy", [True, False], ids=["haproxy", "round_robin"])
def test_restarting_and_killing_replicas_loses_no_request(tmp_path, proxy):
    with reserved_ports(8) as ports, contextlib.ExitStack() as stack:
        replicas = [Replica(stack, *ports[i : i + 2]) for i in (0, 2, 4)]
        address = ",".join(replica.address for replica in replicas)
        if proxy:
            stack.enter_context(haproxy(tmp_path, ports))
            address = f"127.0.0.1:{ports[6]}"
        with load(
            address, "--concurrency=16", "--attempts=5", f"--seconds={PATIENCE_SECONDS}"
        ) as client:
            for replica in replicas:
                replica.restart(signal.SIGTERM)
            replicas[0].restart(signal.SIGKILL)
            client.send_signal(signal.SIGINT)
            assert list(json.load(client.stdout)["statuses"]) == ["OK"]


def test_haproxy_streams_a_reply_and_a_client_that_leaves_stops_it(tmp_path):
    most = 100_000  # It would take minutes.
    model = language_models.save(tmp_path / "writer", max_position_embeddings=2 * most)
    ended = 'inlay_requests_total{model="writer",status="CANCELLED"}'
    with reserved_ports(8) as ports, contextlib.ExitStack() as stack:
        flags = [f"--http-port={ports[0]}", f"--grpc-port={ports[1]}"]
        server = stack.enter_context(serve(model, ports=[*flags, "--metrics-port=0"]))
        stack.enter_context(haproxy(tmp_path, ports))
        for left, stream in enumerate([True, False], 1):
            body = {"prompt": "a", "max_tokens": most, "ignore_eos": True}
            client = http.client.HTTPConnection("127.0.0.1", ports[7], PATIENCE_SECONDS)
            with contextlib.closing(client):
                text = json.dumps(body | {"stream": stream})
                client.request("POST", "/v1/completions", text)
                if stream:
                    with client.getresponse() as reply:
                        assert reply.readline().startswith(b"data: {")
                wait_until(lambda: is_generating(server))
            wait_until(lambda left=left: server.metrics().get(ended) == left)
            wait_until(lambda: not is_generating(server))


def is_generating(server):
    return any(v for k, v in server.metrics().items() if 'state="active"' in k)


EVERYTHING = (
    "autoscaling.enabled=true,serviceMonitor.enabled=true,serviceMonitor.labels.team=a,"
    "tlsSecret=a,tokenSecret=b,models.persistentVolumeClaim.claimName=c,args={--threads=2},"
    "hub.models={a/b,c/d},hub.cache.persistentVolumeClaim.claimName=d,hub.tokenSecret=e,"
    "hub.caConfigMap=f,env.A=1,env.B.fieldRef.fieldPath=metadata.name,"
    "envFrom[0].configMapRef.name=g"
)


@pytest.mark.parametrize(("values", "count"), [("replicas=3", 4), (EVERYTHING, 6)])
def test_the_chart(values, count):
    chart = [DEPLOY / "helm/inlay", "--set", values, "--kube-version=1.33.0"]
    run("helm", "lint", "--strict", *chart)
    objects = list(yaml.safe_load_all(run("helm", "template", *chart).stdout))
    assert len(objects) == count
    for each in objects:
        if each["kind"] != "ServiceMonitor":  # Its schema is not Kubernetes' own.
            kubernetes_validate.validate(each, "1.33", strict=True)


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ("args: [--tls-client-ca=a]", "every probe"),
        ("env: {INLAY_TLS_CLIENT_CA: a}", "every probe"),
        ("image: {tag: 1.10}", "quotes"),
    ],
)
def test_the_chart_refuses_what_cannot_work(values, cause):
    command = ["helm", "template", DEPLOY / "helm/inlay", "--values=-"]
    result = subprocess.run(command, input=values, text=True, capture_output=True)
    assert result.returncode != 0
    assert cause in result.stderr


@contextlib.contextmanager
def name_server(hosts):
    """Yields the loopback port of a DNS server. Any name has 127.0.0.N for each N."""

    class Answer(socketserver.DatagramRequestHandler):
        def handle(self):
            query = self.rfile.read()
            question = query[12 : query.index(0, 12) + 5]
            found = list(hosts) if question[-4:-2] == b"\0\1" else []
            reply = query[:2] + struct.pack(">5H", 0x8180, 1, len(found), 0, 0)
            records = [
                struct.pack(">3HIH4B", 0xC00C, 1, 1, 1, 4, 127, 0, 0, n) for n in found
            ]
            self.wfile.write(reply + question + b"".join(records))

    with socketserver.UDPServer(("127.0.0.1", 0), Answer) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server.server_address[1]
        server.shutdown()


def test_a_client_follows_a_name_to_a_new_replica():
    hosts = [1]
    with reserved_ports(1) as (port,), name_server(hosts) as dns:
        ports = [f"--grpc-port={port}", "--http-port=0", "--metrics-port=0"]
        with (
            serve(DIGITS, "--grpc-max-connection-age=500", ports=ports) as old,
            serve(DIGITS, "--host=127.0.0.2", ports=ports) as new,
            load(
                f"dns://127.0.0.1:{dns}/replicas.test:{port}",
                "--rate=50",
                "--attempts=5",
                "--seconds=20",  # gRPC's own pause between look-ups is longer.
            ) as client,
        ):
            answered = 'inlay_requests_total{model="digits",status="OK"}'
            wait_until(lambda: old.metrics().get(answered, 0) > 1)
            hosts.append(2)
            wait_until(lambda: new.metrics().get(answered) or client.poll() is not None)
            assert new.metrics().get(answered)
