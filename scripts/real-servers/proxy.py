"""A loopback proxy that records what Buffaly and a server say to each other. It drops each message's time."""

import http.client
import json
import re
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

Json = dict[str, Any]

# The tiny model calls a tool only for a message like its template's examples, and would recite this instead.
TIME_NOTE = re.compile(rb"\\n\\n<system_note>.*?</system_note>")


@dataclass
class Exchange:
    """One request for a reply, and the server's answer."""

    request: Json
    status: int
    response: bytearray = field(default_factory=bytearray)

    @property
    def history(self) -> list[Json]:
        """The conversation in the request, without the cache breakpoints that move along it."""
        text = json.dumps(self.request.get("messages") or self.request.get("input") or [])
        history: list[Json] = json.loads(text, object_hook=lambda fields: without(fields, "cache_control"))
        return history

    @property
    def settings(self) -> Json:
        """The rest of the request, less what constrains one reply."""
        return without(self.request, "messages", "input", "format", "response_format", "tool_choice")


def without(fields: Json, *names: str) -> Json:
    return {name: value for name, value in fields.items() if name not in names}


@contextmanager
def recording(upstream_port: int) -> Iterator[tuple[int, list[Exchange]]]:
    """Gives the proxy's port, and the list that it adds chat exchanges to."""
    exchanges: list[Exchange] = []

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_POST(self) -> None:
            body = self.rfile.read(int(self.headers.get("content-length", "0")))
            with closing(http.client.HTTPConnection("127.0.0.1", upstream_port, timeout=600)) as upstream:
                forwarded = TIME_NOTE.sub(b"", body)
                upstream.request(self.command, self.path, forwarded, {"content-type": "application/json"})
                response = upstream.getresponse()
                exchange = Exchange(json.loads(body or "{}"), response.status)
                if exchange.history:
                    exchanges.append(exchange)
                self.send_response(response.status)
                self.send_header("content-type", response.headers.get("content-type", "text/plain"))
                self.send_header("transfer-encoding", "chunked")
                self.send_header("connection", "close")
                self.end_headers()
                while piece := response.read1():
                    exchange.response += piece
                    self.wfile.write(b"%x\r\n%b\r\n" % (len(piece), piece))
                self.wfile.write(b"0\r\n\r\n")

        do_GET = do_POST

        def log_message(self, format: str, *args: object) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as proxy:
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        try:
            yield proxy.server_port, exchanges
        finally:
            proxy.shutdown()
