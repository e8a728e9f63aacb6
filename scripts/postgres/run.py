"""Runs the PostgreSQL store's tests, the worker scenes, the chat clients and the chaos test, on a throwaway server.

The tests and a shorter chaos test also run through PgBouncer in transaction mode.
"""

import argparse
import os
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import pooler
import server

ROOT = Path(__file__).resolve().parents[2]


def run(*command: str, **variables: str) -> None:
    if status := subprocess.run(command, cwd=ROOT, env=os.environ | variables).returncode:
        sys.exit(status)


def main() -> None:
    target = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target"))
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other options go to the chaos test.")
    parser.add_argument("--binary", type=Path, default=target / "debug" / "buffaly")
    parser.add_argument("--only", choices=["tests", "scenes", "clients", "chaos", "pooled-chaos"])
    options, others = parser.parse_known_args()
    binary = ["--binary", str(options.binary.resolve())]
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("terminated"))
    with server.running() as (folder, url), pooler.running(folder, url) as pooled:
        if options.only in (None, "tests"):
            # The whole workspace, so that cargo reuses what `cargo test --workspace` has built.
            tests = ["cargo", "test", "--workspace", "--test", "it", "--", "--ignored", "postgres::"]
            authority = str(folder / "ca.crt")
            run(*tests, BUFFALY_TEST_POSTGRES=url, BUFFALY_TEST_POSTGRES_CA=authority, BUFFALY_TEST_PGBOUNCER=pooled)
        if options.only in (None, "scenes"):
            run(sys.executable, "scripts/chaos/scenes.py", *binary, "--store", f"{url}?schema=scenes")
        if options.only in (None, "clients"):
            run("npm", "--prefix", "scripts/chat-clients", "test", BUFFALY_TEST_POSTGRES=url, BUFFALY_BINARY=binary[1])
        stop, start = (shlex.join([sys.executable, server.__file__, verb, str(folder)]) for verb in ("stop", "start"))
        chaos = [sys.executable, "scripts/chaos/run.py", *binary, "--stop", stop, "--start", start]
        if options.only in (None, "chaos"):
            run(*chaos, "--store", f"{url}?schema=chaos&sslmode=disable", *others)
        if options.only in (None, "pooled-chaos"):
            shorter = ["--sessions", "60", "--messages", "600"]
            run(*chaos, "--store", f"{pooled}?schema=pooled&sslmode=disable", *shorter, *others)


if __name__ == "__main__":
    main()
