"""What must hold on a real server. The model is tiny, so nothing here judges what it says."""

import json
import os
import subprocess
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from proxy import Exchange, Json, recording
from servers import MODEL, WINDOW, Failure, Server

FILE = "notes.txt"
CONTENT = "the gate code is plum-4172"
FIRST, SECOND = f"Read {FILE}", "Thank you"
SETTINGS = """\
model = "{provider}:{model}"
base-url = "{url}"
context-tokens = {window}
instructions = "You are a helpful assistant."
tools = ["read_file", "write_file"]
builtins = []
temperature = 0.0
max-output-tokens = 200
"""


@dataclass(frozen=True)
class Host:
    """The command, in a folder of its own. Each run is a new process."""

    binary: Path
    folder: Path
    exchanges: list[Exchange]

    def run(self, *arguments: str, stdin: str = "", status: int = 0) -> subprocess.CompletedProcess[str]:
        unwanted = ("BUFFALY_", "OPENAI_", "ANTHROPIC_", "OLLAMA_")
        env = {name: value for name, value in os.environ.items() if not name.startswith(unwanted)}
        # Should the model take it into its head to write, the turn must not stop to ask.
        env["BUFFALY_ALLOW"] = "write_file"
        env["BUFFALY_CONFIG"] = "buffaly.toml"
        env["BUFFALY_SEARCH"] = "keyword"
        env["XDG_DATA_HOME"] = str(self.folder / ".buffaly")
        command = [str(self.binary), *arguments]
        done = subprocess.run(
            command, cwd=self.folder, env=env, input=stdin, capture_output=True, text=True, timeout=600, check=False
        )
        # So small a model may well loop or ramble until its turn fails, which says nothing against the protocol.
        has_no_answer = "gave no answer in" in done.stderr or "answer was cut off" in done.stderr
        is_models_fault = status == 0 and done.returncode == 1 and has_no_answer
        expect(done.returncode == status or is_models_fault, f"`buffaly {arguments[0]}` exits with {status}", done)
        return done

    def timeline(self, session: str) -> list[Json]:
        return [json.loads(line) for line in self.run("timeline", session, "--json").stdout.split("\n") if line]


def expect(holds: object, claim: str, evidence: object) -> None:
    if not holds:
        raise Failure(f"It does not hold that {claim}:\n{str(evidence)[-4000:]}")


def of_kind(entries: list[Json], kind: str) -> list[Json]:
    return [entry for entry in entries if entry["kind"] == kind]


def results_of(history: list[Json], wire_id: str) -> list[Json]:
    """The results of a call, which Messages puts inside a message and the other protocols beside them."""
    blocks = [block for message in history if isinstance(message.get("content"), list) for block in message["content"]]
    keys = ("tool_call_id", "tool_use_id", "call_id")
    return [item for item in history + blocks if wire_id in map(item.get, keys) and "arguments" not in item]


def check_turn(entries: list[Json], exchanges: list[Exchange], text: str) -> None:
    """One turn ran to its end, and the timeline agrees with the wire."""
    expect([entry["text"] for entry in of_kind(entries, "input")] == [text], "the input is recorded once", entries)
    expect(len(of_kind(entries, "turn.completed")) == 1, "the turn completes", entries)
    expect(all(exchange.status == 200 for exchange in exchanges), "the server accepts every request", exchanges)
    expect(all(exchange.request["stream"] for exchange in exchanges), "replies are streamed", exchanges)
    replies, rejected = of_kind(entries, "reply"), [entry for entry in entries if "rejected" in entry]
    expect(len(replies) + len(rejected) == len(exchanges) > 0, "each request has one recorded reply", entries)
    counted = all(reply["usage"].get("input_tokens") and reply["usage"].get("output_tokens") for reply in replies)
    expect(counted, "each reply has the server's token counts", replies)


def reads_a_file(host: Host) -> None:
    """An agent reads a real file through a tool call."""
    (host.folder / FILE).write_text(CONTENT + "\n")
    host.run("send", "main", FIRST)
    entries = host.timeline("main")
    check_turn(entries, host.exchanges, FIRST)

    calls = [block for block in of_kind(entries, "reply")[0]["blocks"] if block["type"] == "call"]
    reads = [call for call in calls if call["name"] == "read_file" and call["arguments"].get("path") == FILE]
    expect(reads, f"the first reply calls read_file on {FILE}", entries)
    wire_id = reads[0]["wire_id"]
    expect(wire_id.encode() in host.exchanges[0].response, "the call keeps the server's id", host.exchanges[0])

    started = of_kind(entries, "call.started")
    succeeded = [entry for entry in of_kind(entries, "call.finished") if entry["status"] == "succeeded"]
    finished = [entry for entry in succeeded if CONTENT in entry["text"]]
    expect(started and finished and started[0]["seq"] < finished[0]["seq"], "the call reads the file", entries)

    before, after = (exchange.history for exchange in host.exchanges[:2])
    results = [json.dumps(result) for result in results_of(after, wire_id)]
    expect(len(results) == 1 and CONTENT in results[0], "the next request has the call's result", after)
    expect(CONTENT not in json.dumps(before), "the model sees the file only through the call", before)


def continues_the_session(host: Host) -> None:
    """A new process continues the session with its history."""
    earlier, sent = host.timeline("main"), len(host.exchanges)
    # The content can now come only from the store.
    (host.folder / FILE).unlink()
    host.run("send", "main", SECOND)
    entries = host.timeline("main")
    expect(entries[: len(earlier)] == earlier, "the timeline only grows", entries)
    expect(all(b["seq"] == a["seq"] + 1 for a, b in pairwise(entries)), "the timeline has no gaps", entries)
    check_turn(entries[len(earlier) :], host.exchanges[sent:], SECOND)

    for one, following in pairwise(host.exchanges):
        extends = following.settings == one.settings and following.history[: len(one.history)] == one.history
        expect(extends, "each request extends the last", (one.request, following.request))
    resumed = host.exchanges[sent].history
    expect(CONTENT in json.dumps(resumed) and SECOND in json.dumps(resumed[-1]), "the history is sent", resumed)
    counts = [reply["usage"]["input_tokens"] for reply in of_kind(entries, "reply")]
    expect(all(a < b for a, b in pairwise(counts)), "the server reads a longer prompt each time", counts)


def refuses_an_oversized_prompt(host: Host) -> None:
    """A prompt that does not fit is refused, and not cut."""
    sent = len(host.exchanges)
    # Each digit is a token, so this passes for a short text and only the server can tell.
    done = host.run("send", "oversized", "-", stdin="1234567890" * (WINDOW // 8), status=1)
    statuses = [exchange.status for exchange in host.exchanges[sent:]]
    expect(statuses == [400], "the server is asked once and refuses", host.exchanges[sent:])
    expect("does not fit the model's window" in done.stderr, "the error names the cause", done.stderr)
    entries = host.timeline("oversized")
    expect(of_kind(entries, "input") and not of_kind(entries, "reply"), "the input is kept, with no reply", entries)


def check(server: Server, binary: Path, folder: Path) -> None:
    """Runs every check, in order, against one server."""
    folder.mkdir()
    with recording(server.port) as (port, exchanges):
        url = f"http://127.0.0.1:{port}{server.base_path}"
        settings = SETTINGS.format(provider=server.provider, model=MODEL, url=url, window=WINDOW)
        (folder / "buffaly.toml").write_text(settings)
        for step in (reads_a_file, continues_the_session, refuses_an_oversized_prompt):
            step(Host(binary, folder, exchanges))
            print(f"ok  {server.name}, {server.provider}: {step.__doc__}", flush=True)
