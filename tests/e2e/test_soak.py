"""Every job, on every route, beside every kind of misuse, for INLAY_SOAK_SECONDS.

Good clients call throughout, and models reload. Each round is a storm of careless
clients and then a calm, in which the server must give back what they took.
"""

import collections
import contextlib
import itertools
import multiprocessing
import os
import re
import statistics
import threading
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import harness
from collector import collecting
from soak import careless, good, repository
from soak.link import BEARER, TOKEN, Link, Target, served_routes

SECONDS = float(os.environ.get("INLAY_SOAK_SECONDS", 6))
ROUNDS = max(1, round(SECONDS / 60))
# Fewer cannot tell a leak from the filling of the caches and of the allocator.
ROUNDS_FOR_A_TREND = 8
# The server leaves this much freed memory untrimmed: see server/base/heap.cc.
SPARE_MIB = 16

# The limits are those that the Helm chart's memory gives.
MEMORY_MIB = 2048
OPEN_FILES = 5462  # A port then takes 2048 connections.
FLAGS = [
    "--threads=2",
    "--max-message-size=64MiB",
    "--queue-size=128MiB",
    "--memory-limit=1536MiB",
    "--cache-size=8MiB",  # Small, so that plans are evicted.
    "--model-control-mode=explicit",
    "--load-model=*",
    "--allow-client-shm=true",
    "--log-requests",
]
# Each is 0 when no request is in progress.
HELD = ("inlay_queue_depth", "inlay_queue_bytes", "inlay_transfer_bytes")
HELD += ("inlay_transfers_waiting", "inlay_kv_cache_bytes")


@contextlib.contextmanager
def serve(home):
    """Its log passes through a process that a careless client can pause."""
    folder = repository.save(home / "models")
    (home / "token").write_text(TOKEN)
    relay = 'exec "$@" 2> >(echo $BASHPID > "$0"; exec cat >&2)'
    start = ["bash", "-c", relay, home / "reader", "prlimit", f"--nofile={OPEN_FILES}"]
    flags = [*FLAGS, "--token-file", home / "token"]
    with (
        collecting(keeps=False) as collector,
        harness.serve(
            folder,
            *flags,
            "--otlp-endpoint",
            collector.url,
            start=[*start, *harness.SERVE],
        ) as server,
    ):
        addresses = {
            "http": server.http_address,
            "grpc": server.address,
            "metrics": server.metrics_url,
        }
        ports = {k: int(re.findall(r":(\d+)", v)[-1]) for k, v in addresses.items()}
        reader = int((home / "reader").read_text())
        target = Target(server.process.pid, reader, folder, ports)
        # So that the connection to the collector is among an idle server's files.
        assert server.http("/embed", {}, BEARER)[0] == 400
        harness.wait_until(lambda: collector.spans)
        yield server, target


def check_same(now, before):
    if isinstance(before, list):
        for pair in zip(now, before, strict=True):
            check_same(*pair)
    elif now != before:
        raise AssertionError(f"{before!r:.180} became {now!r:.180}")


class GoodClient:
    """Takes each of its turns on a quiet server, and then expects the same answers."""

    def __init__(self, name, target):
        self.name, self.link = name, Link(target)
        turns = itertools.product(good.VARIANTS, good.CLIENTS[name])
        self.answers = {(turn, i): turn(self.link, i) for i, turn in turns}
        self.link.calls.clear()
        self.failures, self.longest = [], 0

    def run(self, done):
        with self.link.closing:
            for count, (turn, variant) in enumerate(itertools.cycle(self.answers)):
                start = time.monotonic()
                try:
                    check_same(turn(self.link, variant), self.answers[turn, variant])
                except Exception as error:
                    self.failures.append(f"{turn.__name__}: {error!r:.400}")
                self.longest = max(self.longest, time.monotonic() - start)
                if done.wait(0.2) and count >= len(good.CLIENTS[self.name]):
                    return


def requests_of(clients, sent):
    return [
        (client.name in good.STATEFUL, request)
        for client in clients
        for request in getattr(client.link, sent).values()
    ]


def watch(server, is_over):
    """Returns samples of the resident MiB, and of the open files."""
    samples = []
    while not (samples and is_over()):
        assert server.process.poll() is None, server.log()[-5000:]
        samples.append((server.resident_bytes() >> 20, server.open_files()))
        time.sleep(0.25)
    return zip(*samples, strict=True)


def run_rounds(server, target, clients):
    """Returns the careless calls' outcomes, and each measure's value in each round."""
    requests = requests_of(clients, "http_sent"), requests_of(clients, "grpc_sent")
    outcomes = collections.defaultdict(collections.Counter)
    rounds = collections.defaultdict(list)
    # In a process of their own, they cannot starve the good clients of the GIL.
    spawn = multiprocessing.get_context("spawn")
    done, length = threading.Event(), SECONDS / ROUNDS
    with ProcessPoolExecutor(1, spawn) as apart, ThreadPoolExecutor(32) as threads:
        apart.submit(careless.prepare).result()
        if ROUNDS > 1:
            outcomes = apart.submit(careless.take_turns, target, *requests).result()
        running = [threads.submit(client.run, done) for client in clients]
        try:
            for _ in range(ROUNDS):
                storm = apart.submit(careless.rage, 0.7 * length, target, *requests)
                memory, files = watch(server, storm.done)
                rounds["most MiB in each storm"].append(max(memory))
                rounds["most files in each storm"].append(max(files))
                for name, counts in storm.result().items():
                    outcomes[name] += counts
                end = time.monotonic() + 0.3 * length
                memory, files = watch(server, lambda end=end: time.monotonic() > end)
                rounds["least MiB in each calm"].append(min(memory))
                rounds["least files in each calm"].append(min(files))
        finally:
            done.set()
        for each in running:
            each.result()
    return outcomes, rounds


def summarise(clients, calls, outcomes, rounds):
    print("Good calls:", ", ".join(f"{k} {n}" for k, n in sorted(calls.items())))
    for client in clients:
        print(
            f"good      {client.name}: {client.link.calls.total()} calls,",
            f"{len(client.failures)} failed; longest turn {client.longest:.1f} s",
        )
    for name, counts in outcomes.items():
        print(f"careless  {name}:", ", ".join(f"{k} {n}" for k, n in counts.items()))
    for name, values in rounds.items():
        print(f"The {name}:", *values)


def is_idle(server):
    held = {k: v for k, v in server.metrics().items() if k.startswith(HELD)}
    return not any(v for k, v in held.items() if 'state="idle"' not in k)


def test_soak(tmp_path):
    with serve(tmp_path) as (server, target):
        idle_files = server.open_files()
        clients = [GoodClient(name, target) for name in good.CLIENTS]
        outcomes, rounds = run_rounds(server, target, clients)
        calls = sum((client.link.calls for client in clients), collections.Counter())
        peak = server.resident_bytes("VmHWM") >> 20
        summarise(clients, calls, outcomes, rounds)
        failures = collections.Counter(f for c in clients for f in c.failures)
        print(
            f"{failures.total()} of {calls.total()} good calls failed. Peak: {peak} MiB"
        )

        assert not failures, "\n".join(
            f"{n} x {f}" for f, n in failures.most_common(20)
        )
        assert not served_routes() - set(calls), "add a turn for each to soak/good.py"
        for name, kind in careless.KINDS.items():
            intended, *others = kind.outcomes.split()
            assert set(outcomes[name]) <= {intended, *others, *careless.NO_ROOM}, name
            assert outcomes[name][intended] or ROUNDS == 1, name

        # The harness's own two connections may stay open.
        harness.wait_until(lambda: server.open_files() <= idle_files + 2)
        harness.wait_until(lambda: is_idle(server))
        if not harness.is_sanitized():  # The sanitiser keeps freed memory.
            assert peak < MEMORY_MIB
            if ROUNDS >= ROUNDS_FOR_A_TREND:
                calm, quarter = rounds["least MiB in each calm"], ROUNDS // 4
                early, late = calm[quarter : 2 * quarter], calm[-quarter:]
                assert statistics.median(late) - statistics.median(early) <= SPARE_MIB
