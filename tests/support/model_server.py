"""An OpenAI-compatible server on a private port, which answers as a test tells it to."""

import json
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@contextmanager
def model_server(reply):
    """`reply` takes a prompt, and gives a completion, a status, a status and its JSON, or the bytes of a whole body.

    If it gives None, the connection is dropped, as by a server that dies.
    """
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            requests.append(request | {"path": self.path, "key": self.headers["Authorization"]})
            given = reply(request.get("prompt") or request["messages"][0]["content"])
            if given is None:
                return
            choice = {"message": {"role": "assistant", "content": given}, "text": given, "finish_reason": "stop"}
            status, body = given if isinstance(given, tuple) else (200, given)
            if isinstance(given, int):
                status, body = given, {"error": {"message": f"refused {self.headers['Authorization']}"}}
            elif isinstance(given, str):
                body = {"choices": [choice]}
            body = body if isinstance(body, bytes) else json.dumps(body).encode()
            with suppress(ConnectionError):
                self.send_response(status)
                for header in (
                    ("Content-Type", "application/json"),
                    ("Content-Length", len(body)),
                    ("Retry-After-Ms", 1),
                ):
                    self.send_header(*header)
                self.end_headers()
                self.wfile.write(body)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/v1", requests
        finally:
            server.shutdown()
