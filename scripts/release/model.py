"""A stand-in for Ollama on loopback. It makes one call in each turn, and answers with that call's result."""

import json
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

CALLS = {"lookup_order": {"order": 1042}, "read_file": {"path": "notes.txt"}}


def reply(request: dict[str, Any]) -> dict[str, Any]:
    history = request["messages"]
    if history[-1]["role"] == "tool":
        turn = sum(message["role"] == "tool" for message in history)
        return {"role": "assistant", "content": f"Turn {turn}: {history[-1]['content']}"}
    name = next(name for name in CALLS if any(tool["function"]["name"] == name for tool in request["tools"]))
    return {"role": "assistant", "content": "", "tool_calls": [{"function": {"name": name, "arguments": CALLS[name]}}]}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.path != "/api/chat":
            return self.send_error(404)
        self.send_response(200)
        self.send_header("Content-Type", "application/x-ndjson")
        self.end_headers()
        self.wfile.write(json.dumps({"message": reply(request), "done": True, "done_reason": "stop"}).encode() + b"\n")

    def log_message(self, format: str, *arguments: object) -> None:
        pass


@contextmanager
def running() -> Iterator[str]:
    """Gives its address."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
