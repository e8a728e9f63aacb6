#!/usr/bin/env python3
"""Scores the `buffaly` command, or a plain agent, on a real model. Code checks each outcome, and no model judges.

Each task has a fresh workspace and store. The model's commands run there as you, without approval or a sandbox.
Standard output has a line for each task and a score for each seed. Keys come from each vendor's usual variable.
"""

import argparse
import inspect
import os
import shutil
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

import first
import held_out
import second
import summariser
from contestants import Buffaly, Contestant, Failed, Model, Peer
from trial import Trial

Task = Callable[[Trial], None]
SETS = {"first": first, "second": second, "held-out": held_out}


def program(name: str) -> str:
    # Not resolved, since a virtual environment's Python is a link that must be run by its own name.
    if found := shutil.which(name):
        return os.path.abspath(found)
    raise argparse.ArgumentTypeError(f"cannot run {name}; build or install it, or give its path")


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("prefixes", nargs="*", metavar="PREFIX", help="the group `work` or `lasting`, or single tasks; default all")
    add("--model", required=True, metavar="PROVIDER:NAME", help="as the command takes it")
    add("--base-url", metavar="URL", help="replaces the provider's address")
    add("--context-tokens", type=int, default=16000, metavar="N", help="the window; default %(default)s")
    add("--binary", type=program, metavar="PATH", help="the command; default $BUFFALY_BINARY, or else `buffaly`")
    add("--set", choices=SETS, default="first", help="each has the same kinds of task, in other words")
    add("--seed", type=int, action="append", metavar="N", help="chooses the tasks' values; repeatable; default 0")
    add("--peer", type=program, metavar="PYTHON", help="scores peer.py on `work`; needs openai-agents and --base-url")
    add("--transcripts", type=Path, metavar="DIR", help="keeps a file for each task, in place of standard error")
    add("--seconds", type=float, default=900, metavar="N", help="the most for one turn; default %(default)s")
    add("--floor", type=float, default=0, metavar="SHARE", help="exits with 1 if a seed passes less than this share")
    args = parser.parse_intermixed_args()

    provider, _, name = args.model.partition(":")
    args.model = Model(provider, name, args.base_url, args.context_tokens)
    if not (provider and name):
        parser.error("write the model as provider:name")
    if args.peer and not args.model.chat_url():
        parser.error("--peer needs a provider that speaks Chat Completions, and its --base-url")
    if not (args.peer or args.binary):
        try:
            args.binary = program(os.environ.get("BUFFALY_BINARY", "buffaly"))
        except argparse.ArgumentTypeError as error:
            parser.error(f"argument --binary: {error}")
    if not __debug__:
        parser.error("the tasks check with `assert`, so run without -O and PYTHONOPTIMIZE")

    groups = ("work_",) if args.peer else ("work_", "lasting_")
    tasks = {name: task for name, task in inspect.getmembers(SETS[args.set]) if name.startswith(groups)}
    for prefix in args.prefixes:
        if not any(name.startswith(prefix) for name in tasks):
            parser.error(f"no task starts with {prefix}; there are {', '.join(tasks)}")
    args.tasks = {name: task for name, task in tasks.items() if name.startswith(tuple(args.prefixes or [""]))}
    return args


def attempt(task: Task, trial: Trial) -> str | None:
    """Why the task failed, if it did."""
    try:
        task(trial)
    except AssertionError:
        return "wrong outcome"
    except Failed as failure:
        return str(failure)
    return None


def tokens(usage: Counter[str]) -> str:
    if not usage["input_tokens"] + usage["output_tokens"]:
        return "no tokens reported"
    return f"read {usage['input_tokens']} ({usage['cached_tokens']} cached), wrote {usage['output_tokens']}"


def run_task(args: argparse.Namespace, name: str, seed: int, summaries: str) -> tuple[bool, Counter[str]]:
    """Whether it passed, and the tokens that it took."""
    with ExitStack() as stack:
        root = Path(stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True))).resolve()
        log = sys.stderr
        if args.transcripts:
            path = args.transcripts / f"{'peer' if args.peer else 'buffaly'}-{args.set}-{seed}-{name}.txt"
            log = stack.enter_context(path.open("w", encoding="utf-8"))
        print(f"--- {name}", file=log, flush=True)
        agent: Contestant
        if args.peer:
            agent = Peer(root, log, args.seconds, args.peer, args.model)
        else:
            agent = Buffaly(root, log, args.seconds, args.binary, args.model, summaries)

        start = time.monotonic()
        fault = attempt(args.tasks[name], Trial(agent, f"{name}{seed}"))
        seconds, usage = time.monotonic() - start, Counter[str]()
        try:
            usage = agent.usage()
            if args.transcripts:
                print(agent.timelines(), file=log)
        except Failed as failure:
            print(f"The sessions could not be read: {failure}", file=log)
    line = f"{name} {tokens(usage)}, {seconds:.0f} s"
    print(f"FAIL {line}: {fault}" if fault else f"ok   {line}", flush=True)
    return fault is None, usage


def run_seed(args: argparse.Namespace, seed: int, summaries: str) -> float:
    """The share of tasks that passed."""
    passed, total, usage = Counter[str](), Counter[str](), Counter[str]()
    for name in args.tasks:
        has_passed, used = run_task(args, name, seed, summaries)
        group = name.partition("_")[0]
        passed[group] += has_passed
        total[group] += 1
        usage += used
    scores = "; ".join(f"{group} {passed[group]} of {total[group]}" for group in total)
    print(f"{args.set} set, seed {seed}: {scores}; {tokens(usage)}", flush=True)
    return passed.total() / total.total()


def main() -> int:
    args = arguments()
    if args.transcripts:
        args.transcripts.mkdir(parents=True, exist_ok=True)
    with summariser.running() as summaries:
        shares = [run_seed(args, seed, summaries) for seed in args.seed or [0]]
    return int(min(shares) < args.floor)


if __name__ == "__main__":
    sys.exit(main())
