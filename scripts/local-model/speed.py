#!/usr/bin/env python3
"""Measures the built-in model, in the `buffaly` command, beside a running llama-server that has the same model.

One chat reads messages of several lengths and writes a reply to each. The server then reads and writes
the same numbers of tokens, after the same length of cached conversation. Fails below half its speed.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
import urllib.request
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

REPLY_TOKENS = 48
# Each order takes nine tokens.
ORDERS_BY_MESSAGE = (110, 50, 10)
SETTINGS = f"""
max-output-tokens = {REPLY_TOKENS}
temperature = 0
instructions = "You keep a warehouse."
tools = []
builtins = []
search = "keyword"
store = "./speed.db"
"""


@dataclass
class Turn:
    cached: int
    read: int
    written: int
    reading_rate: float
    writing_rate: float


def message(orders: int) -> str:
    listed = " ".join(f"Order {1000 + number} holds {number * 7 % 23} boxes." for number in range(orders))
    return f"{listed} Write a long essay about these orders."


def seconds(entry: dict[str, Any]) -> float:
    return datetime.fromisoformat(entry["at"]).timestamp()


def built_in(binary: Path, model: str, folder: Path) -> list[Turn]:
    """Reading lasts from the end of the turn before until the first text is shown, and writing from there on."""
    (folder / "buffaly.toml").write_text(SETTINGS)
    # The first message only has the model loaded.
    (folder / "typed").write_text("\n".join(["Hello.", *map(message, ORDERS_BY_MESSAGE)]) + "\n")
    environment = {name: value for name, value in os.environ.items() if not name.startswith("BUFFALY_")}
    environment["XDG_DATA_HOME"] = str(folder / ".buffaly")
    began, shown = time.time(), []
    with (folder / "typed").open() as typed:
        command = [str(binary), "chat", "--model", model]
        with subprocess.Popen(command, cwd=folder, env=environment, stdin=typed, stdout=subprocess.PIPE) as chat:
            while chat.stdout and (text := os.read(chat.stdout.fileno(), 4096)):
                if text.strip():
                    shown.append(time.time())
    if chat.returncode:
        sys.exit(f"FAILED: the chat exited with {chat.returncode}")
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    print(f"first text after {shown[0] - began:.1f} s, peak memory {peak / 1e9:.2f} GB")

    timeline = subprocess.check_output([binary, "timeline", "default", "--json"], cwd=folder, env=environment)
    replies = [entry for entry in map(json.loads, timeline.splitlines()) if entry["kind"] == "reply"]
    turns = []
    for earlier, reply in zip(replies, replies[1:], strict=False):
        # The last text of a reply can be shown a moment after its entry is stored.
        first = min(at for at in shown if at > seconds(earlier) + 0.1)
        cached, written = reply["usage"]["cached_tokens"], reply["usage"]["output_tokens"]
        read = reply["usage"]["input_tokens"] - cached
        rates = read / (first - seconds(earlier)), (written - 1) / (seconds(reply) - first)
        turns.append(Turn(cached, read, written, *rates))
    return turns


def post(url: str, body: dict[str, Any]) -> dict[str, Any]:
    request = urllib.request.Request(url, json.dumps(body).encode(), {"Content-Type": "application/json"})
    with urllib.request.urlopen(request, timeout=900) as response:
        answer: dict[str, Any] = json.load(response)
    return answer


def llama_cpp(server: str, like: list[Turn]) -> list[Turn]:
    # The time at the start keeps the prompts of an earlier run out of the server's cache.
    tokens = post(f"{server}/tokenize", {"content": f"{time.time()} {message(2 * sum(ORDERS_BY_MESSAGE))}"})["tokens"]
    turns = []
    for turn in like:
        post(f"{server}/completion", {"prompt": tokens[: turn.cached], "n_predict": 1})
        body = {"prompt": tokens[: turn.cached + turn.read], "n_predict": turn.written, "ignore_eos": True}
        timings = post(f"{server}/completion", body)["timings"]
        names = ("cache_n", "prompt_n", "predicted_n", "prompt_per_second", "predicted_per_second")
        turns.append(Turn(*(timings[name] for name in names)))
    return turns


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binary", type=Path, required=True, help="the buffaly command to measure")
    parser.add_argument("--server", required=True, help="the address of llama-server, as in http://127.0.0.1:8080")
    parser.add_argument("--model", default="local:HuggingFaceTB/SmolLM3-3B", help="default: %(default)s")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="buffaly-speed-") as folder:
        ours = built_in(arguments.binary.resolve(), arguments.model, Path(folder))
    theirs = llama_cpp(arguments.server.rstrip("/"), ours)

    for a, b in zip(ours, theirs, strict=True):
        reading = f"read {a.read} at {a.reading_rate:.1f} and {b.reading_rate:.1f} tokens/s"
        writing = f"wrote {a.written} at {a.writing_rate:.1f} and {b.writing_rate:.1f}"
        print(f"after {a.cached} cached tokens, the built-in model and llama.cpp {reading}, and {writing}")
    reading_ratio = sum(t.read / t.reading_rate for t in theirs) / sum(t.read / t.reading_rate for t in ours)
    writing_ratio = sum(t.written / t.writing_rate for t in theirs) / sum(t.written / t.writing_rate for t in ours)
    print(f"in all, {reading_ratio:.2f} of llama.cpp's speed in reading and {writing_ratio:.2f} in writing")
    if min(reading_ratio, writing_ratio) < 0.5:
        sys.exit("FAILED: that is less than half")


if __name__ == "__main__":
    main()
