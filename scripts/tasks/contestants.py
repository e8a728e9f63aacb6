"""The agents that can be scored: the `buffaly` command, and the plain agent of peer.py."""

import json
import os
import subprocess
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, TextIO

Json = dict[str, Any]

# Nothing else of the user's environment is passed on, so that their own settings cannot change a score.
NETWORK = ("PATH", "*_PROXY", "*_proxy", "SSL_CERT_*")
VENDORS = ("*_API_KEY", "ANTHROPIC_AUTH_TOKEN", "LM_API_TOKEN", "*_BASE_URL", "OLLAMA_HOST", "HF_*")
KEY_VARIABLES = {"openai-chat": "OPENAI_API_KEY", "llamacpp": "LLAMA_API_KEY", "lmstudio": "LM_API_TOKEN"}


class Failed(Exception):
    """A command failed, or took too long."""


@dataclass(frozen=True)
class Model:
    provider: str
    name: str
    base_url: str | None
    context_tokens: int

    def chat_url(self) -> str | None:
        """Where it speaks Chat Completions, if that is known."""
        if self.provider in ("anthropic", "gemini", "local"):
            return None
        if self.provider == "ollama":
            return self.base_url and self.base_url.rstrip("/") + "/v1"
        return self.base_url


def _inherited(*patterns: str) -> dict[str, str]:
    names = (name for name in os.environ if any(fnmatchcase(name, pattern) for pattern in patterns))
    return {name: os.environ[name] for name in names if not name.startswith("BUFFALY_")}


def _total(usages: Iterable[Json]) -> Counter[str]:
    total = Counter[str]()
    for usage in usages:
        total.update(usage)
    return total


class Contestant(ABC):
    """An agent with a fresh folder of its own, which holds its workspace."""

    def __init__(self, root: Path, log: TextIO, seconds: float) -> None:
        self.root, self.log, self.seconds = root, log, seconds
        self.workspace = root / "workspace"
        self.workspace.mkdir()
        self.environment = _inherited(*NETWORK) | {"HOME": str(root)}

    @abstractmethod
    def send(self, session: str, text: str) -> str:
        """Runs a turn and gives its answer."""

    @abstractmethod
    def usage(self) -> Counter[str]:
        """The tokens of all replies so far, as the model's server reported them."""

    def timelines(self) -> str:
        return ""

    def run(self, *command: str) -> str:
        """Gives a command's output, and logs its progress."""
        try:
            done = subprocess.run(
                command,
                cwd=self.workspace,
                env=self.environment,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=self.log,
                encoding="utf-8",
                errors="replace",
                timeout=self.seconds,
                check=False,
            )
        except subprocess.TimeoutExpired:
            raise Failed(f"no answer in {self.seconds:g} s") from None
        if done.returncode != 0:
            raise Failed(f"exit status {done.returncode}")
        return done.stdout


class Buffaly(Contestant):
    def __init__(self, root: Path, log: TextIO, seconds: float, binary: str, model: Model, summariser: str) -> None:
        super().__init__(root, log, seconds)
        self.binary = binary
        settings = {
            "store": "store.db",
            "workspace": "workspace",
            "model": f"{model.provider}:{model.name}",
            "base-url": model.base_url,
            "context-tokens": model.context_tokens,
            "summary-model": "summariser:scripted",
            "search": "keyword",
            "allow": ["run_command", "write_file", "edit_file"],
            "providers.summariser.protocol": "openai-chat",
            "providers.summariser.base-url": summariser,
        }
        lines = (f"{key} = {json.dumps(value)}\n" for key, value in settings.items() if value is not None)
        (root / "settings.toml").write_text("".join(lines))
        self.environment |= _inherited(*VENDORS) | {
            "BUFFALY_CONFIG": str(root / "settings.toml"),
            # The user's own, so that a built-in model is not downloaded for each task.
            "XDG_CACHE_HOME": os.environ.get("XDG_CACHE_HOME") or str(Path.home() / ".cache"),
        }

    def command(self, *arguments: str) -> str:
        return self.run(self.binary, *arguments)

    def json(self, *arguments: str) -> list[Json]:
        # Text in JSON may hold Unicode's other line breaks, at which `splitlines` would cut.
        return [json.loads(line) for line in self.command(*arguments, "--json").split("\n") if line]

    def send(self, session: str, text: str) -> str:
        return self.command("send", session, text)

    def usage(self) -> Counter[str]:
        return _total(self.json("status", key)[0]["usage"] for key in self._sessions())

    def timelines(self) -> str:
        return "".join(f"\n=== Session {key}\n{self.command('timeline', key)}" for key in self._sessions())

    def _sessions(self) -> list[str]:
        return [row["key"] for row in self.json("sessions", "--all")] if (self.root / "store.db").exists() else []


class Peer(Contestant):
    def __init__(self, root: Path, log: TextIO, seconds: float, python: str, model: Model) -> None:
        super().__init__(root, log, seconds)
        script = Path(__file__).resolve().with_name("peer.py")
        self.command = (python, str(script), str(root), model.name, model.chat_url() or "")
        variable = KEY_VARIABLES.get(model.provider, f"{model.provider.upper()}_API_KEY")
        self.environment["PEER_API_KEY"] = os.environ.get(variable) or "unused"

    def send(self, session: str, text: str) -> str:
        return self.run(*self.command, text)

    def usage(self) -> Counter[str]:
        path = self.root / "usage.jsonl"
        return _total(map(json.loads, path.read_text().splitlines() if path.exists() else []))
