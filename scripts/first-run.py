#!/usr/bin/env python3
"""Runs the README's first command as on a machine with no key and no server.

By default the hub is made to serve only the smallest model, which keeps the run cheap. With
--real-default the command gets the model that a user would, and must read a file through a tool call.
"""

import argparse
import json
import os
import socket
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

KEPT_VARIABLES = ("PATH", "HOME", "SSL_", "HF_", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "XDG_CACHE_HOME")
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "buffaly" / "local-model"
SMALL_MODELS = ("/HuggingFaceTB/SmolLM2-135M-Instruct/", "/sentence-transformers/")


def require(holds: object, claim: str) -> None:
    if not holds:
        sys.exit(f"FAILED: {claim}")
    print(f"ok   {claim}", flush=True)


class SmallHub(BaseHTTPRequestHandler):
    """Sends requests for the small models on to the real hub, and has no others."""

    def do_GET(self) -> None:
        if self.path.startswith(SMALL_MODELS):
            self.send_response(HTTPStatus.TEMPORARY_REDIRECT)
            self.send_header("Location", os.environ.get("HF_ENDPOINT", "https://huggingface.co") + self.path)
        else:
            self.send_response(HTTPStatus.NOT_FOUND)
        self.end_headers()

    do_HEAD = do_GET

    def log_message(self, format: str, *args: object) -> None:
        pass


@contextmanager
def small_hub() -> Iterator[dict[str, str]]:
    """Gives the variables that lead to it. The user's own cache could hold a larger model, so they name another."""
    with ThreadingHTTPServer(("127.0.0.1", 0), SmallHub) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}", "HF_HUB_CACHE": str(CACHE)}
        server.shutdown()


class Command:
    def __init__(self, binary: Path, folder: Path, variables: dict[str, str]) -> None:
        kept = {name: value for name, value in os.environ.items() if name.upper().startswith(KEPT_VARIABLES)}
        self.binary, self.folder, self.environment = binary, folder, kept | variables
        self.environment["XDG_DATA_HOME"] = str(folder / ".buffaly")

    def run(self, *arguments: str, typed: str = "") -> subprocess.CompletedProcess[str]:
        command, folder, variables = [str(self.binary), *arguments], self.folder, self.environment
        ran = subprocess.run(
            command, cwd=folder, env=variables, input=typed, capture_output=True, text=True, timeout=3600, check=False
        )
        # The smallest model often runs into the short output limit that it is given here.
        if ran.returncode and "answer was cut off at its output limit" not in ran.stderr:
            sys.exit(f"FAILED: {' '.join(command)} exited with {ran.returncode}:\n{ran.stderr}")
        return ran

    def chat(self, message: str) -> subprocess.CompletedProcess[str]:
        ran = self.run("chat", typed=f"{message}\n")
        print(ran.stderr, ran.stdout, sep="", flush=True)
        return ran

    def timeline(self) -> list[dict[str, Any]]:
        return [json.loads(line) for line in self.run("timeline", "default", "--json").stdout.splitlines()]


def talks(buffaly: Command) -> None:
    # Short replies keep the run short. The file names no model.
    (buffaly.folder / "buffaly.toml").write_text("max-output-tokens = 24\n")
    first = buffaly.chat("What is the capital of France?")
    require("Using local:" in first.stderr and first.stdout.strip(), "the built-in model is chosen, and replies")
    second = buffaly.chat("And of Italy?")
    require(second.stdout.strip() and "Downloading" not in second.stderr, "a second run replies with no download")

    entries = buffaly.timeline()
    counts = [entry["usage"]["input_tokens"] for entry in entries if entry["kind"] == "reply"]
    epochs = sum(entry["kind"] == "epoch.started" for entry in entries)
    require(epochs == 1 and counts[-1] > counts[0], "it continues the session, with the first turn in its request")


def reads_a_file(buffaly: Command) -> None:
    code = "48213"
    (buffaly.folder / "notes.txt").write_text(f"The door code is {code}.\n")
    ran = buffaly.chat("Read notes.txt and tell me the door code.")
    require("Using local:" in ran.stderr, "the built-in model is chosen")
    results = [json.dumps(entry) for entry in buffaly.timeline() if entry["kind"] == "call.finished"]
    require(any(code in result for result in results), "it reads the file through a tool call")
    require(code in ran.stdout, "it answers from the file")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binary", type=Path, required=True, help="the buffaly command to test")
    parser.add_argument("--real-default", action="store_true", help="download and run the real default model")
    arguments = parser.parse_args()
    # A port that is bound but not listening refuses connections, and no real server can have it.
    with tempfile.TemporaryDirectory(prefix="buffaly-first-run-") as folder, socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        binary, no_ollama = arguments.binary.resolve(), {"OLLAMA_HOST": f"127.0.0.1:{closed.getsockname()[1]}"}
        if arguments.real_default:
            reads_a_file(Command(binary, Path(folder), no_ollama))
        else:
            with small_hub() as variables:
                talks(Command(binary, Path(folder), no_ollama | variables))


if __name__ == "__main__":
    main()
