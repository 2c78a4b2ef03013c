"""An OpenAI-compatible server on a private port, which answers as a test tells it to."""

import json
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@contextmanager
def model_server(reply):
    """`reply` takes a prompt, and gives a completion, an HTTP status, or the bytes of a whole body."""
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            requests.append(request | {"path": self.path, "key": self.headers["Authorization"]})
            given = reply(request.get("prompt") or request["messages"][0]["content"])
            choice = {"message": {"role": "assistant", "content": given}, "text": given, "finish_reason": "stop"}
            error = {"error": {"message": f"refused {self.headers['Authorization']}"}}
            body = (
                given
                if isinstance(given, bytes)
                else json.dumps(error if isinstance(given, int) else {"choices": [choice]}).encode()
            )
            with suppress(ConnectionError):
                self.send_response(given if isinstance(given, int) else 200)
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
