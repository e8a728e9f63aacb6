"""Runs the PostgreSQL store's tests, the worker scenes, the chat clients and the chaos test, on a throwaway server."""

import argparse
import os
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import server

ROOT = Path(__file__).resolve().parents[2]


def run(*command: str, **variables: str) -> None:
    if status := subprocess.run(command, cwd=ROOT, env=os.environ | variables).returncode:
        sys.exit(status)


def main() -> None:
    target = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target"))
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other options go to the chaos test.")
    parser.add_argument("--binary", type=Path, default=target / "debug" / "buffaly")
    parser.add_argument("--only", choices=["tests", "scenes", "clients", "chaos"])
    options, others = parser.parse_known_args()
    binary = ["--binary", str(options.binary.resolve())]
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("terminated"))
    with server.running() as (folder, url):
        if options.only in (None, "tests"):
            # The whole workspace, so that cargo reuses what `cargo test --workspace` has built.
            tests = ["cargo", "test", "--workspace", "--test", "it", "--", "--ignored", "postgres::"]
            run(*tests, BUFFALY_TEST_POSTGRES=url, BUFFALY_TEST_POSTGRES_CA=str(folder / "ca.crt"))
        if options.only in (None, "scenes"):
            run(sys.executable, "scripts/chaos/scenes.py", *binary, "--store", f"{url}?schema=scenes")
        if options.only in (None, "clients"):
            run("npm", "--prefix", "scripts/chat-clients", "test", BUFFALY_TEST_POSTGRES=url, BUFFALY_BINARY=binary[1])
        if options.only in (None, "chaos"):
            stop, start = (
                shlex.join([sys.executable, server.__file__, verb, str(folder)]) for verb in ("stop", "start")
            )
            store = ["--store", f"{url}?schema=chaos&sslmode=disable", "--stop", stop, "--start", start]
            run(sys.executable, "scripts/chaos/run.py", *binary, *store, *others)


if __name__ == "__main__":
    main()
