"""What a task works with."""

import json
import random

from contestants import Buffaly, Contestant, Failed, Json


class Trial:
    """One task's agent, workspace and random values."""

    def __init__(self, agent: Contestant, seed: str) -> None:
        self.agent, self.workspace = agent, agent.workspace
        self.random = random.Random(seed)

    def number(self) -> str:
        return str(self.random.randrange(2000, 9999))

    def word(self) -> str:
        return self.random.choice(["heron", "basalt", "juniper", "marlin", "saffron", "tundra", "walnut", "zephyr"])

    def put(self, name: str, text: str) -> None:
        path = self.workspace / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)

    def read(self, name: str) -> str:
        path = self.workspace / name
        return path.read_text(errors="replace") if path.is_file() else ""

    def send(self, text: str, session: str = "s") -> str:
        print(f"> {text}", file=self.agent.log, flush=True)
        answer = self.agent.send(session, text)
        print(answer, file=self.agent.log, flush=True)
        return answer

    def buffaly(self, *arguments: str) -> str:
        return self._buffaly().command(*arguments)

    def json(self, *arguments: str) -> list[Json]:
        return self._buffaly().json(*arguments)

    def live_through(self, said: list[str], session: str = "s") -> None:
        """Gives the session a past in which the user said these things, far behind a summary."""
        chores = [f"Routine check {n} of the {self.word()} queue found nothing to do." for n in range(120)]
        log = self.agent.root / "past.jsonl"
        with log.open("w") as file:
            for text in [*chores[:20], *said, *chores[20:]]:
                print(json.dumps({"role": "user", "content": text}), file=file)
                print(json.dumps({"role": "assistant", "content": "Noted."}), file=file)
        self.buffaly("import", session, str(log))
        self.buffaly("compact", session)

    def _buffaly(self) -> Buffaly:
        if not isinstance(self.agent, Buffaly):
            raise Failed("the task needs the buffaly command")
        return self.agent
