"""Checks each published crate with no feature and with each alone, and what the core depends on."""

import json
import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
# Parts of the names of database drivers, HTTP stacks and model runtimes.
NOT_FOR_CORE = re.compile(r"sql|postgres|tiberius|http|hyper|reqwest|tls|candle|tokenizers|^ort$|buffaly-(?!core)")


def cargo(*arguments: str) -> str:
    done = subprocess.run(["cargo", *arguments, "--locked"], cwd=ROOT, stdout=subprocess.PIPE, text=True, check=False)
    if done.returncode:
        sys.exit(f"FAILED: cargo {' '.join(arguments)}")
    return done.stdout


def check_core() -> None:
    tree = cargo("tree", "-p", "buffaly-core", "--all-features", "--edges=no-dev", "--prefix=none")
    names = {line.split()[0] for line in tree.splitlines() if line}
    if unwanted := sorted(filter(NOT_FOR_CORE.search, names)):
        sys.exit(f"FAILED: buffaly-core depends on {', '.join(unwanted)}")
    print(f"ok   none of the {len(names) - 1} dependencies of buffaly-core is for a database, HTTP or a model")


def check_features() -> None:
    for package in json.loads(cargo("metadata", "--no-deps", "--format-version=1"))["packages"]:
        if package["publish"] == []:
            continue
        for feature in ["", *(name for name in package["features"] if name != "default")]:
            alone = ["-p", package["name"], "--no-default-features", f"--features={feature}"]
            done = subprocess.run(
                ["cargo", "check", "--locked", *alone], cwd=ROOT, capture_output=True, text=True, check=False
            )
            # Denying warnings with a flag would rebuild every dependency.
            if done.returncode or re.search(r"generated \d+ warning", done.stderr):
                sys.exit(f"{done.stderr}FAILED: cargo check {' '.join(alone)}")
            print(f"ok   {package['name']} with {feature or 'no feature'}", flush=True)


if __name__ == "__main__":
    check_core()
    check_features()
