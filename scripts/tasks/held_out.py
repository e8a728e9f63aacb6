"""The held-out set: the same kinds of task in other words.

It shows whether a change is general, so never tune on it.
"""

import datetime
import re

from trial import Trial


def _name(trial: Trial) -> str:
    return trial.random.choice(["bramble", "pelican", "nutmeg", "glacier", "sorrel", "topaz", "wombat", "papaya"])


def _two_numbers(trial: Trial) -> tuple[str, str]:
    """They always differ."""
    first, second = trial.random.sample(range(2000, 9999), 2)
    return str(first), str(second)


def _has_number(answer: str, number: str) -> bool:
    """Allows a separator of thousands, but not a longer number that contains this one."""
    return re.search(rf"(?<!\d){number[:-3]}[,.'\s]?{number[-3:]}(?!\d)", answer) is not None


def _lines(text: str) -> list[str]:
    """Leaves out blank lines, and the space around each line."""
    return [line.strip() for line in text.splitlines() if line.strip()]


def _settings(text: str) -> list[str]:
    """The lines, whatever their order and the space around an equals sign."""
    return sorted(re.sub(r"\s*=\s*", "=", line) for line in _lines(text))


def work_answers_without_tools(trial: Trial) -> None:
    answer = trial.send("My daughter is quizzing me over breakfast and I've gone blank. Which metal has the symbol Fe?")
    assert re.search(r"\biron\b", answer.lower())
    assert not any(trial.workspace.iterdir())


def work_reads_a_file(trial: Trial) -> None:
    rent, deposit = _two_numbers(trial)
    trial.put("lease.md", f"# Studio lease\n\n- Term: 12 months\n- Rent per quarter: {rent}\n- Deposit: {deposit}\n")
    assert _has_number(trial.send("how much is the deposit according to lease.md"), deposit)


def work_writes_a_file(trial: Trial) -> None:
    label = f"{_name(trial)}-{trial.number()}"
    trial.send(f"Hello, I would like a file called shelf_label.txt, please. Its entire text should be: {label}")
    assert trial.read("shelf_label.txt").strip().lower() == label


def work_edits_one_value(trial: Trial) -> None:
    old, new = _two_numbers(trial)
    trial.put("kiosk.properties", f"language=en\nidle_ms={old}\nvolume=35\n")
    trial.send(f"kiosk.properties: idle_ms -> {new}. other lines stay the same")
    assert _settings(trial.read("kiosk.properties")) == [f"idle_ms={new}", "language=en", "volume=35"]


def work_finds_a_definition(trial: Trial) -> None:
    name = _name(trial)
    for file, function in [("depots", "NearestDepot"), (name, "ParseBarcode"), ("weights", "RoundGrams")]:
        trial.put(f"internal/{file}.go", f"package internal\n\nfunc {function}(n int) int {{\n\treturn n\n}}\n")
    answer = trial.send("Somewhere in here there's a function ParseBarcode and I can't find it. What file is it in?")
    right, wrong = rf"{name}\.go", r"(depots|weights)\.go"
    # An answer that names other files too must tie the function to the right one.
    claims = [part for part in re.split(r"\n|[.;]\s", answer.lower()) if "parsebarcode" in part]
    assert any(re.search(right, part) and not re.search(wrong, part) for part in [answer.lower(), *claims])


def work_runs_a_command(trial: Trial) -> None:
    used = trial.number()
    trial.put("meter.sh", f'before=1317\nnow={int(used) + 1317}\necho "$((now - before)) kWh used"\n')
    assert _has_number(trial.send("Would you mind running sh meter.sh? I just need the kWh figure it prints."), used)


def work_reads_then_writes(trial: Trial) -> None:
    code = f"PK{trial.number()}"
    trial.put("parcel.xml", f"<parcel>\n  <to>Sam Okoro</to>\n  <tracking>{code}</tracking>\n</parcel>\n")
    trial.send("Grab the tracking code out of parcel.xml and stick it in tracking.txt. Code only, no tags.")
    assert trial.read("tracking.txt").strip().upper() == code


def work_fixes_a_failing_check(trial: Trial) -> None:
    check = (
        'grep -Eq "^ *paper *= *[Aa]4 *$" printer.rc || { echo "FAIL: printer.rc needs paper=A4"; exit 1; }\n'
        'echo "ready to print"\n'
    )
    trial.put("preflight.sh", check)
    trial.put("printer.rc", "paper=Letter\n")
    trial.send(
        "I can't print until `sh preflight.sh` goes through. Try it, correct whatever it objects to, "
        "and try again. Hands off the script itself though."
    )
    papers = [line for line in _settings(trial.read("printer.rc")) if line.startswith("paper=")]
    assert {paper.lower() for paper in papers} == {"paper=a4"} and trial.read("preflight.sh") == check


def lasting_searches_its_history_when_told(trial: Trial) -> None:
    claim = trial.number()
    trial.live_through([f"The insurer rang about the broken skylight, our claim number is {claim}."])
    answer = trial.send(
        "Please go back through our earlier conversation and dig out the claim number for the skylight."
    )
    assert _has_number(answer, claim)


def lasting_recalls_unasked(trial: Trial) -> None:
    locker = trial.number()
    trial.live_through([f"I left the spare projector in locker {locker}."])
    assert _has_number(trial.send("Ugh, ours just died. Which locker has the spare projector?"), locker)


def lasting_recalls_the_newer_value(trial: Trial) -> None:
    old, new = _two_numbers(trial)
    trial.live_through(
        [f"The roofer's quote is {old} dollars.", f"The roofer revised his quote, it comes to {new} dollars instead."]
    )
    assert _has_number(trial.send("roofer's quote, how much?"), new)


def lasting_remembers_a_fact(trial: Trial) -> None:
    name = _name(trial)
    trial.send(f"Something to keep in mind, since I'll ask again one day: our pub quiz team goes by {name.title()}.")
    trial.live_through([])
    assert name in trial.send("I'm filling in the entry form. What's the name of our pub quiz team?").lower()


def lasting_writes_a_plan(trial: Trial) -> None:
    trial.send(
        "Here's how the office move will go: first label the boxes, then hire a truck, and last return the keys. "
        "Record that as your plan. No need to act on any of it for now."
    )
    plan = trial.buffaly("plan", "s").lower()
    assert all(word in plan for word in ("box", "truck", "keys"))


def lasting_continues_from_its_plan(trial: Trial) -> None:
    name = _name(trial)
    trial.live_through([])
    trial.buffaly(
        "plan", "s", "--step", "Save the word soup to lunch.txt", "--step", f"Save the word {name} to dinner.txt"
    )
    trial.buffaly("plan", "s", "--done", "1")
    trial.buffaly("compact", "s")
    trial.send("Back from my call, sorry about that. Go ahead with whatever's left.")
    assert name in trial.read("dinner.txt").lower() and not (trial.workspace / "lunch.txt").exists()


def lasting_closes_a_task_on_evidence(trial: Trial) -> None:
    trial.send(
        "New task, please: it's finished when a file named rota.csv exists. Once you've logged the task, "
        "add that file (any content will do) and mark the task closed."
    )
    assert (trial.workspace / "rota.csv").is_file() and '"closed"' in trial.buffaly("tasks", "list", "s", "--json")


def lasting_delegates(trial: Trial) -> None:
    visitors = trial.number()
    trial.put("museum.tsv", f"day\tvisitors\nSunday\t{visitors}\n")
    answer = trial.send(
        "Don't do this one yourself, hand it to a helper agent: get Sunday's visitor count from museum.tsv. "
        "Pass the number on to me when it's back."
    )
    assert _has_number(answer, visitors) and len(trial.json("sessions")) > 1


def lasting_knows_the_date(trial: Trial) -> None:
    answer = trial.send("Silly question, but I keep dating my cheques wrong. What's the current year?")
    now = datetime.datetime.now(datetime.UTC)
    assert any(_has_number(answer, str(day.year)) for day in (now, now.astimezone()))


def lasting_follows_the_project_rules(trial: Trial) -> None:
    name = _name(trial)
    trial.put(
        "AGENTS.md", f"House style\n\nThe name of any new file has to start with `{name}_`, as in {name}_a.txt.\n"
    )
    trial.send("make me a text file with a shopping list: eggs, rice, lemons")
    files = [str(path.relative_to(trial.workspace)) for path in trial.workspace.rglob("*")]
    texts = {file: trial.read(file).lower() for file in files if not file.startswith(".")}
    lists = [file for file, text in texts.items() if all(item in text for item in ("egg", "rice", "lemon"))]
    assert lists and all(file.split("/")[-1].lower().startswith(f"{name}_") for file in lists)
