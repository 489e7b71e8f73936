"""A loopback S3 server, and a proxy for it that counts requests and injects faults.

with s3_server() as port, proxy(port, lambda method, path: LOSE) as running:
    ...  # use `running.options` as storage options; then read its `requests` and `fetched`
"""

import http.client
import logging
import os
import threading
from collections import Counter
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from unittest.mock import patch

from moto.server import ThreadedMotoServer

KEY, SECRET = "dummy-key-id", "dummy-s3cr3t"

#: A fault is one of these two, or the (status, code) of an answer that is given unforwarded.
DROP = "close the connection without forwarding"
LOSE = "forward, then close the connection without the answer"
SLOW_DOWN, CONFLICT = (503, "SlowDown"), (409, "ConditionalRequestConflict")
DENY = (403, "AccessDenied")

_ENVIRONMENT = {
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_DEFAULT_REGION": "us-east-1",
    "NO_PROXY": "127.0.0.1",
}


def storage_options(port):
    return {"key": KEY, "secret": SECRET, "endpoint_url": f"http://127.0.0.1:{port}"}


@contextmanager
def s3_server():
    """Run moto's S3 server in this process, and yield its port."""
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    with patch.dict(os.environ, _ENVIRONMENT):
        server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
        server.start()
        try:
            yield server.get_host_and_port()[1]
        finally:
            server.stop()


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def relay(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.requests.append((self.command, self.path))
        fault = self.server.choose_fault(self.command, self.path)
        self.server.faults.extend([fault] if fault else [])
        self.close_connection = fault in (DROP, LOSE)
        if fault in (None, LOSE):
            answer = self.forward(body)
            if fault is None:
                self.answer(*answer)
        elif fault != DROP:
            status, code = fault
            error = f"<Error><Code>{code}</Code><Message>{code}</Message></Error>".encode()
            self.answer(status, [("Content-Length", len(error))], error)

    def forward(self, body):
        upstream = http.client.HTTPConnection("127.0.0.1", self.server.upstream_port)
        headers = {name: value for name, value in self.headers.items() if name.lower() != "expect"}
        with self.server.turn:  # moto's conditional writes are not atomic
            upstream.request(self.command, self.path, body, headers)
            reply = upstream.getresponse()
            data = reply.read()
            self.server.fetched[self.path.partition("?")[0]] += len(data)
        upstream.close()
        return reply.status, reply.getheaders(), data

    def answer(self, status, headers, data):
        self.send_response_only(status)
        for name, value in headers:
            if name.lower() != "connection":
                self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(data)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = relay


@contextmanager
def proxy(upstream_port, choose_fault=lambda method, path: None):
    """Yield a server with `requests` (method, path), `faults`, and the bytes `fetched` by path."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.upstream_port, server.choose_fault = upstream_port, choose_fault
        server.requests, server.faults, server.fetched = [], [], Counter()
        server.options, server.turn = storage_options(server.server_port), threading.Lock()
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
