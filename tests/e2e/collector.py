"""A collector of traces on loopback. It reads them with OpenTelemetry's own schema."""

import contextlib
import http.server
import threading
from types import SimpleNamespace

from harness import wait_until
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2


def attributes_of(message):
    return {
        each.key: getattr(each.value, each.value.WhichOneof("value"))
        for each in message.attributes
    }


class Collector(http.server.ThreadingHTTPServer):
    """It answers with each of `statuses` in turn, and then with 200.

    Its replies have the body `reply`. Unless it `keeps` all, it reads only the first
    post.
    """

    def __init__(self, statuses, keeps):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.statuses, self.posts, self.spans = list(statuses), [], []
        self.keeps, self.reply = keeps, b""

    def take(self, post):
        if self.posts and not self.keeps:
            return
        self.posts.append(post)
        request = trace_service_pb2.ExportTraceServiceRequest.FromString(post.body)
        (process,) = request.resource_spans
        self.resource = attributes_of(process.resource)
        self.spans += process.scope_spans[0].spans

    def roots(self):
        """By their requests' ids."""
        servers = [span for span in self.spans if span.kind == span.SPAN_KIND_SERVER]
        return {attributes_of(span)["inlay.request_id"]: span for span in servers}

    def root(self, request_id):
        return wait_until(lambda: self.roots().get(request_id))

    def children(self, parent):
        return {s.name: s for s in self.spans if s.parent_span_id == parent.span_id}


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        status = self.server.statuses.pop(0) if self.server.statuses else 200
        if status == 200:
            post = SimpleNamespace(path=self.path, headers=self.headers, body=body)
            self.server.take(post)
        self.send_response(status)
        self.send_header("Content-Length", str(len(self.server.reply)))
        self.end_headers()
        self.wfile.write(self.server.reply)

    def log_message(self, *arguments):
        pass


@contextlib.contextmanager
def collecting(statuses=(), keeps=True):
    with Collector(statuses, keeps) as collector:
        threading.Thread(target=collector.serve_forever, args=[0.01]).start()
        try:
            yield collector
        finally:
            collector.shutdown()
