"""What tracing costs a trivial model, where it shows most."""

import contextlib
import http.server
import tempfile
import threading
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from report import Settings, row, table
from servers import served
from serving import CLIENTS, rate_of, trivial
from timing import alternate_starts


class Discard(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response_only(200)
        self.send_header("Content-Length", "0")
        self.end_headers()


@contextlib.contextmanager
def collector() -> Iterator[str]:
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Discard) as server:
        threading.Thread(target=server.serve_forever).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def tracing(settings: Settings) -> None:
    """The cost is near the noise, so the rounds are many and short.

    The first row sets two plain servers against each other, to show that noise.
    """
    table(
        "A trivial model's requests a second",
        "With",
        "Plain",
        "With it",
        "Ratio",
        "95% interval",
    )
    with tempfile.TemporaryDirectory() as folder, collector() as url:
        model, _ = trivial(Path(folder))

        @contextlib.contextmanager
        def start(*flags: str) -> Iterator[Callable[[], float]]:
            with served(model, *flags) as server:
                yield partial(rate_of, server, model.stem, 0.2, CLIENTS)

        for name, flags in {
            "Nothing": [],
            "1 in 100 traced": [f"--otlp-endpoint={url}", "--trace-rate=100"],
            "All traced": [f"--otlp-endpoint={url}"],
        }.items():
            if settings.only not in name:
                continue
            result = alternate_starts(
                start, partial(start, *flags), settings.rounds * 8
            )
            row(name, *result.fine_cells())
