"""Checks each published crate with no feature and with each alone, and what the core and a default build depend on."""

import json
import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
# Parts of the names of database drivers, HTTP stacks and model runtimes.
NOT_FOR_CORE = re.compile(r"sql|postgres|tiberius|http|hyper|reqwest|tls|candle|tokenizers|^ort$|buffaly-(?!core)")
CLOUDS = ["azure", "bedrock", "vertex"]
OF_A_CLOUD = re.compile(r"^(aws-(?!lc)|azure|google-cloud)")


def cargo(*arguments: str) -> str:
    done = subprocess.run(["cargo", *arguments, "--locked"], cwd=ROOT, stdout=subprocess.PIPE, text=True, check=False)
    if done.returncode:
        sys.exit(f"FAILED: cargo {' '.join(arguments)}")
    return done.stdout


def dependencies(*selection: str) -> set[str]:
    tree = cargo("tree", *selection, "--edges=no-dev", "--prefix=none")
    return {line.split()[0] for line in tree.splitlines() if line}


def check_clouds() -> None:
    if unwanted := sorted(filter(OF_A_CLOUD.search, dependencies("--workspace"))):
        sys.exit(f"FAILED: a default build depends on {', '.join(unwanted)}")
    # These need more than a C compiler, or a library of the system.
    clouds = dependencies("-p", "buffaly-cli", f"--features={','.join(CLOUDS)}")
    if unwanted := sorted(clouds & {"aws-lc-sys", "cmake", "openssl-sys"}):
        sys.exit(f"FAILED: the clouds depend on {', '.join(unwanted)}")
    print("ok   the clouds add nothing to a default build, and need no other tools")


def check_core() -> None:
    names = dependencies("-p", "buffaly-core", "--all-features")
    if unwanted := sorted(filter(NOT_FOR_CORE.search, names)):
        sys.exit(f"FAILED: buffaly-core depends on {', '.join(unwanted)}")
    print(f"ok   none of the {len(names) - 1} dependencies of buffaly-core is for a database, HTTP or a model")


def check_features() -> None:
    for package in json.loads(cargo("metadata", "--no-deps", "--format-version=1"))["packages"]:
        if package["publish"] == []:
            continue
        features = [name for name in package["features"] if name != "default"]
        if package["name"] == "buffaly-cli":
            # It only passes these on, and each would have all its dependencies checked again.
            features = [*(name for name in features if name not in CLOUDS), ",".join(CLOUDS)]
        for feature in ["", *features]:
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
    check_clouds()
    check_features()
