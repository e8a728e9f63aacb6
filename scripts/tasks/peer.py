"""One turn of a plain agent on the OpenAI Agents SDK, with the six workspace tools: peer.py FOLDER MODEL URL TEXT.

It keeps its session in FOLDER, and adds a line to `usage.jsonl` there for each reply. Its key is in PEER_API_KEY.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

from agents import (
    Agent,
    ModelResponse,
    OpenAIChatCompletionsModel,
    RunContextWrapper,
    RunHooks,
    Runner,
    SQLiteSession,
    function_tool,
    set_tracing_disabled,
)
from openai import AsyncOpenAI


def _shell(*command: str) -> str:
    done = subprocess.run(command, capture_output=True, text=True, timeout=60, stdin=subprocess.DEVNULL, check=False)
    return f"{done.stdout}{done.stderr}Exit status {done.returncode}."


def _inside(path: str) -> Path:
    resolved = Path(path).resolve()
    if not resolved.is_relative_to(Path.cwd()):
        raise ValueError("the path is outside the workspace")
    return resolved


def read_file(path: str) -> str:
    """Reads a text file."""
    return _inside(path).read_text()


def write_file(path: str, content: str) -> str:
    """Creates or replaces a whole file."""
    _inside(path).parent.mkdir(parents=True, exist_ok=True)
    _inside(path).write_text(content)
    return "Written."


def edit_file(path: str, old_text: str, new_text: str) -> str:
    """Replaces exact text in a file."""
    text = _inside(path).read_text()
    if text.count(old_text) != 1:
        return "old_text must occur exactly once."
    _inside(path).write_text(text.replace(old_text, new_text))
    return "Replaced."


def list_files() -> str:
    """Lists all files."""
    return _shell("find", ".", "-type", "f")


def grep(pattern: str) -> str:
    """Finds matching lines in all files."""
    return _shell("grep", "-rnE", "--", pattern, ".")


def run_command(command: str) -> str:
    """Runs a shell command."""
    return _shell("sh", "-c", command)


class Recorder(RunHooks[None]):
    """Records each reply as it comes, so that a turn that fails is counted too."""

    def __init__(self, usage: Path) -> None:
        self.usage = usage

    async def on_llm_end(self, context: RunContextWrapper[None], agent: Agent[None], response: ModelResponse) -> None:
        usage = response.usage
        counts = {
            "input_tokens": usage.input_tokens,
            "cached_tokens": usage.input_tokens_details.cached_tokens,
            "output_tokens": usage.output_tokens,
        }
        with self.usage.open("a") as file:
            print(json.dumps(counts), file=file)
        for item in response.output:
            if item.type == "function_call":
                print(item.name, item.arguments, file=sys.stderr)


def main(folder: str, model: str, url: str, text: str) -> None:
    set_tracing_disabled(True)
    # Taken out of the environment, so that the model's commands do not inherit it.
    client = AsyncOpenAI(base_url=url, api_key=os.environ.pop("PEER_API_KEY"))
    agent = Agent[None](
        name="plain",
        instructions="You are an agent that works in one folder. Paths are relative to it.",
        model=OpenAIChatCompletionsModel(model, client),
        tools=[function_tool(tool) for tool in (read_file, write_file, edit_file, list_files, grep, run_command)],
    )
    session, recorder = SQLiteSession("s", Path(folder, "peer.db")), Recorder(Path(folder, "usage.jsonl"))
    print(Runner.run_sync(agent, text, session=session, hooks=recorder).final_output)


if __name__ == "__main__":
    main(*sys.argv[1:])
