#!/usr/bin/env python3
"""Measures what recall adds to a message, unasked. It takes the same folder as recall.py, and needs no model.

Each question is sent to a fresh copy of its compacted conversation. As a control, so are questions about the next one.
"""

import argparse
import shutil
import subprocess
import tempfile
import threading
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from statistics import mean

from recall import ROOT, parse


class Refusal(BaseHTTPRequestHandler):
    """What is added is recorded before the model is asked, so the model need not answer."""

    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["Content-Length"]))
        self.send_error(HTTPStatus.UNAUTHORIZED)

    def log_message(self, format: str, *arguments: object) -> None:
        pass


def added(log: Path, questions: list[str], buffaly: list[str]) -> list[set[int]]:
    """For each question, the lines of the log that came with it."""
    with tempfile.TemporaryDirectory(prefix="buffaly-unasked-") as root:

        def run(folder: Path, *arguments: str) -> str:
            command = [*buffaly, "--store", f"{folder}/store.db", "--index", f"{folder}/search.db", *arguments]
            done = subprocess.run(command, capture_output=True, text=True, check=arguments[0] != "send", cwd=folder)
            return done.stdout

        past = Path(root, "past")
        past.mkdir()
        run(past, "import", "s", str(log.resolve()))
        run(past, "compact", "s")
        seqs = [entry["seq"] for entry in parse(run(past, "timeline", "s", "--json")) if "import" in entry["kind"]]
        found = []
        for number, question in enumerate(questions):
            copy = Path(shutil.copytree(past, Path(root, str(number))))
            run(copy, "send", "s", "--", question)
            items = [item for entry in parse(run(copy, "timeline", "s", "--json")) for item in entry.get("items", [])]
            found.append({seqs.index(item["entry"]) for item in items if item["type"] == "evidence"})
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other options, such as --search, go to the command.")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--binary", type=Path, default=ROOT / "target" / "debug" / "buffaly")
    parser.add_argument("--every", type=int, default=1, metavar="N", help="ask only every Nth question of a file")
    options, others = parser.parse_known_args()
    logs = sorted(options.folder.glob("*.messages.jsonl"))
    asked = [parse(log.with_name(log.name.replace(".messages.", ".questions.")).read_text()) for log in logs]
    asked = [questions[:: options.every] for questions in asked]
    hits, strays = [], []
    with ThreadingHTTPServer(("127.0.0.1", 0), Refusal) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        model = ["--model", "openai-chat:none", "--base-url", f"http://127.0.0.1:{server.server_port}/v1"]
        buffaly = [str(options.binary.resolve()), *model, "--context-tokens", "200000", *others]
        for log, own, foreign in zip(logs, asked, asked[1:] + asked[:1], strict=True):
            found = added(log, [question["question"] for question in own + foreign], buffaly)
            hits += [bool(lines & set(question["evidence"])) for question, lines in zip(own, found, strict=False)]
            strays += [bool(lines) for lines in found[len(own) :]]
        server.shutdown()
    print(f"{len(hits)} questions: {mean(hits):.0%} came with evidence for their answer")
    print(f"{len(strays)} questions about another conversation: {mean(strays):.0%} came with anything")


if __name__ == "__main__":
    main()
