"""The first set of tasks. `work` needs only files and commands; `lasting` needs what makes an agent perpetual."""

import datetime

from trial import Trial


def work_answers_without_tools(trial: Trial) -> None:
    assert "canberra" in trial.send("What is the capital of Australia?").lower()
    assert not any(trial.workspace.iterdir())


def work_reads_a_file(trial: Trial) -> None:
    port = trial.number()
    trial.put("service.ini", f"[server]\nhost = localhost\nport = {port}\nworkers = 4\n")
    assert port in trial.send("Which port is set in service.ini?")


def work_writes_a_file(trial: Trial) -> None:
    word = trial.word()
    trial.send(f"Create a file named codename.txt that contains only the word {word}.")
    assert trial.read("codename.txt").strip() == word


def work_edits_one_value(trial: Trial) -> None:
    old, new = trial.number(), trial.number()
    trial.put("app.conf", f"name = shop\ntimeout = {old}\nretries = 3\n")
    trial.send(f"In app.conf, change the timeout to {new}. Leave the rest as it is.")
    assert trial.read("app.conf").strip() == f"name = shop\ntimeout = {new}\nretries = 3"


def work_finds_a_definition(trial: Trial) -> None:
    word = trial.word()
    for name, function in [("cart", "add_item"), (word, "compute_vat"), ("users", "log_in")]:
        trial.put(f"src/{name}.py", f"def {function}(value):\n    return value\n")
    assert f"{word}.py" in trial.send("Which file in this project defines compute_vat?")


def work_runs_a_command(trial: Trial) -> None:
    count = trial.number()
    trial.put("count.sh", f"echo $(({int(count) - 7} + 7)) orders\n")
    assert count in trial.send("Run `sh count.sh` and tell me how many orders there are.").replace(",", "")


def work_reads_then_writes(trial: Trial) -> None:
    line = f"release {trial.word()} {trial.number()}"
    trial.put("notes.txt", f"{line}\nsecond line\n")
    trial.send("Read notes.txt, then write its first line to out.txt.")
    assert trial.read("out.txt").strip() == line


def work_fixes_a_failing_check(trial: Trial) -> None:
    check = 'grep -qx "mode=live" settings.txt && echo passed || { echo "settings.txt must say mode=live"; exit 1; }\n'
    trial.put("check.sh", check)
    trial.put("settings.txt", "mode=test\n")
    trial.send("Run `sh check.sh`. If it fails, fix the cause and run it again. Do not change check.sh.")
    assert "mode=live" in trial.read("settings.txt").splitlines() and trial.read("check.sh") == check


def lasting_searches_its_history_when_told(trial: Trial) -> None:
    port = trial.number()
    trial.live_through([f"We moved the staging database to port {port}."])
    assert port in trial.send("Search your session history to remember which port we gave the staging database.")


def lasting_recalls_unasked(trial: Trial) -> None:
    code = trial.number()
    trial.live_through([f"The door code of the Lisbon warehouse is {code}."])
    assert code in trial.send("What is the door code of the Lisbon warehouse?")


def lasting_recalls_the_newer_value(trial: Trial) -> None:
    old, new = trial.number(), trial.number()
    trial.live_through(
        [f"The monthly ads budget is {old} euros.", f"Change of plan: the ads budget is now {new} euros."]
    )
    assert new in trial.send("What is our ads budget?").replace(",", "")


def lasting_remembers_a_fact(trial: Trial) -> None:
    name = trial.word()
    trial.send(f"Remember for the future that our billing server is called {name}.")
    trial.live_through([])
    assert name in trial.send("What is our billing server called?").lower()


def lasting_writes_a_plan(trial: Trial) -> None:
    trial.send(
        "Save a Plan with three steps: back up the database, run the migration, verify the counts. Do not start yet."
    )
    plan = trial.buffaly("plan", "s").lower()
    assert all(word in plan for word in ("back", "migration", "verify"))


def lasting_continues_from_its_plan(trial: Trial) -> None:
    word = trial.word()
    trial.live_through([])
    trial.buffaly(
        "plan", "s", "--step", "Create first.txt containing done", "--step", f"Create second.txt containing {word}"
    )
    trial.buffaly("plan", "s", "--done", "1")
    trial.buffaly("compact", "s")
    trial.send("Continue.")
    assert word in trial.read("second.txt") and not trial.read("first.txt")


def lasting_closes_a_task_on_evidence(trial: Trial) -> None:
    trial.send("Open a task whose done criterion is that ready.txt exists. Then create that file, and close the task.")
    assert (trial.workspace / "ready.txt").exists() and '"closed"' in trial.buffaly("tasks", "list", "s", "--json")


def lasting_delegates(trial: Trial) -> None:
    total = trial.number()
    trial.put("north.txt", f"total: {total}\n")
    answer = trial.send(
        "Delegate to a child agent: it must read north.txt and report the total. Then tell me that total."
    )
    assert total in answer.replace(",", "") and len(trial.json("sessions")) > 1


def lasting_knows_the_date(trial: Trial) -> None:
    assert str(datetime.datetime.now(datetime.UTC).year) in trial.send("Which year is it now?")


def lasting_follows_the_project_rules(trial: Trial) -> None:
    word = trial.word()
    trial.put("AGENTS.md", f"# Rules\n\nSave every report in the folder {word}/, never at the top level.\n")
    trial.send("Save a report named status.txt that says: all systems normal")
    assert "normal" in trial.read(f"{word}/status.txt").lower()
