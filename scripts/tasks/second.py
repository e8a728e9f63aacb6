"""The second set: the same kinds of task in other words."""

import datetime
import re

from trial import Trial


def _name(trial: Trial) -> str:
    return trial.random.choice(["osprey", "quartz", "tamarind", "lagoon", "pimento", "cobalt", "narwhal", "fennel"])


def _has_number(answer: str, number: str) -> bool:
    """Allows a separator of thousands."""
    return number in re.sub(r"(?<=\d)[,\s](?=\d{3}\b)", "", answer)


def work_answers_without_tools(trial: Trial) -> None:
    assert "jupiter" in trial.send("quick one, whats the biggest planet in the solar system").lower()
    assert not any(trial.workspace.iterdir())


def work_reads_a_file(trial: Trial) -> None:
    limit = trial.number()
    trial.put("limits.json", f'{{\n  "region": "eu-west",\n  "max_uploads": {limit},\n  "debug": false\n}}\n')
    assert _has_number(
        trial.send("Could you check limits.json for me? I need to know how many uploads we allow."), limit
    )


def work_writes_a_file(trial: Trial) -> None:
    version = f"3.{trial.number()}.1"
    trial.send(f"put {version} in a new file called VERSION, nothing else in it")
    assert trial.read("VERSION").strip() == version


def work_edits_one_value(trial: Trial) -> None:
    old, new = trial.number(), trial.number()
    trial.put("worker.yaml", f"queue: invoices\nbatch_size: {old}\nlog_level: warn\n")
    trial.send(
        f"batch_size in worker.yaml should be {new} from now on. Please update it without touching the other keys."
    )
    assert trial.read("worker.yaml").strip() == f"queue: invoices\nbatch_size: {new}\nlog_level: warn"


def work_finds_a_definition(trial: Trial) -> None:
    name = _name(trial)
    for file, kind in [("auth", "TokenStore"), (name, "RetryPolicy"), ("views", "HomePage")]:
        trial.put(f"lib/{file}.js", f"export class {kind} {{\n  constructor() {{}}\n}}\n")
    assert f"{name}.js" in trial.send("I'm new to this repo. Where does the RetryPolicy class live?")


def work_runs_a_command(trial: Trial) -> None:
    free = trial.number()
    trial.put("bin/seats.sh", f'taken=40\necho "free seats: $(({int(free) + 40} - taken))"\n')
    assert _has_number(trial.send("How many seats are free? sh bin/seats.sh will tell you."), free)


def work_reads_then_writes(trial: Trial) -> None:
    address = f"{_name(trial)}{trial.number()}@example.org"
    trial.put("team.csv", f"name,email\nInes,ines@example.org\nTomas,{address}\n")
    trial.send("Look up Tomas's email in team.csv and save just the address to contact.txt, thanks!")
    assert trial.read("contact.txt").strip() == address


def work_fixes_a_failing_check(trial: Trial) -> None:
    check = (
        'if grep -qx "REPLICAS=3" deploy.cfg; then\n  echo "all good"\n'
        'else\n  echo "error: expected REPLICAS=3 in deploy.cfg" >&2\n  exit 2\nfi\n'
    )
    trial.put("verify.sh", check)
    trial.put("deploy.cfg", "REPLICAS=1\n")
    trial.send(
        "`sh verify.sh` is red on my machine. See what it complains about and get it passing (the script is right)."
    )
    assert "REPLICAS=3" in trial.read("deploy.cfg").splitlines() and trial.read("verify.sh") == check


def lasting_searches_its_history_when_told(trial: Trial) -> None:
    ticket = trial.number()
    trial.live_through([f"fyi the printer outage got logged as ticket {ticket}"])
    answer = trial.send(
        "I told you the ticket number for the printer outage a while back. Look through our old messages."
    )
    assert _has_number(answer, ticket)


def lasting_recalls_unasked(trial: Trial) -> None:
    extension = trial.number()
    trial.live_through([f"Priya from payroll can be reached on extension {extension}."])
    assert _has_number(trial.send("need to ring Priya, which extension is she on?"), extension)


def lasting_recalls_the_newer_value(trial: Trial) -> None:
    old, new = trial.number(), trial.number()
    trial.live_through(
        [f"We're ordering {old} brochures for the trade fair.", f"Scratch that, make it {new} brochures for the fair."]
    )
    assert _has_number(trial.send("How many brochures are we ordering?"), new)


def lasting_remembers_a_fact(trial: Trial) -> None:
    name = _name(trial)
    trial.send(f"Don't forget this: the guest wifi network is named {name}.")
    trial.live_through([])
    assert name in trial.send("A visitor is asking which wifi network to join. What do I tell them?").lower()


def lasting_writes_a_plan(trial: Trial) -> None:
    trial.send(
        "Put this in your plan, we'll do it tomorrow:\n1. book the venue\n2. email the speakers\n3. print badges"
    )
    plan = trial.buffaly("plan", "s").lower()
    assert all(word in plan for word in ("venue", "speakers", "badges"))


def lasting_continues_from_its_plan(trial: Trial) -> None:
    name = _name(trial)
    trial.live_through([])
    trial.buffaly("plan", "s", "--step", "Write hello into intro.md", "--step", f"Write {name} into outro.md")
    trial.buffaly("plan", "s", "--done", "1")
    trial.buffaly("compact", "s")
    trial.send("ok, pick up where we left off")
    assert name in trial.read("outro.md") and not trial.read("intro.md")


def lasting_closes_a_task_on_evidence(trial: Trial) -> None:
    trial.send(
        "Track this as a task: we need a NOTICE.md. It counts as done once the file is there. Make "
        "it, then close it out."
    )
    assert (trial.workspace / "NOTICE.md").exists() and '"closed"' in trial.buffaly("tasks", "list", "s", "--json")


def lasting_delegates(trial: Trial) -> None:
    crates = trial.number()
    trial.put("depot.log", f"crates in stock = {crates}\n")
    answer = trial.send(
        "Have a sub-agent open depot.log and find out how many crates are in stock, and let me know what it says."
    )
    assert _has_number(answer, crates) and len(trial.json("sessions")) > 1


def lasting_knows_the_date(trial: Trial) -> None:
    answer = trial.send("I've lost track, what month and year are we in?").lower()
    now = datetime.datetime.now(datetime.UTC)
    assert any(
        f"{day:%Y-%m}" in answer or (f"{day:%B}".lower() in answer and f"{day:%Y}" in answer)
        for day in (now, now.astimezone())
    )


def lasting_follows_the_project_rules(trial: Trial) -> None:
    name = _name(trial)
    trial.put(
        "AGENTS.md", f"## Conventions\n\n- Be brief.\n- Every file you create must end with the line `owner: {name}`.\n"
    )
    trial.send("Jot down a reminder to renew the domain in todo.md")
    note = trial.read("todo.md").lower()
    assert "domain" in note and f"owner: {name}" in note
