"""A throwaway PostgreSQL server on loopback. As a command, `server.py stop|start FOLDER` crashes or restarts one."""

import os
import pwd
import secrets
import shutil
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

PACKAGES = ["postgresql=18", "pgvector"]

# The defaults are hostile on purpose: the store has to override them.
SETTINGS = """
listen_addresses = '127.0.0.1'
port = {port}
unix_socket_directories = ''
max_connections = 200
synchronous_commit = off
default_transaction_isolation = 'serializable'
ssl = on
"""


def install(link: Path) -> None:
    """Installs conda-forge's PostgreSQL in the user's cache, and makes `link` lead to it.

    The server refuses to be root, and no other user can read root's cache. So root keeps only the packages there.
    """
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").resolve() / "buffaly"
    prefix = link if os.geteuid() == 0 else cache / "postgres"
    # Written last, so that an interrupted installation is started again.
    installed = prefix / "installed"
    if not installed.exists() or installed.read_text().split() != PACKAGES:
        if not shutil.which("micromamba"):
            sys.exit("micromamba is needed to install PostgreSQL; see https://mamba.readthedocs.io")
        shutil.rmtree(prefix, ignore_errors=True)
        create = ["micromamba", "create", "-qy", "--root-prefix", str(cache / "conda"), "--prefix", str(prefix)]
        channel = ["--override-channels", "--channel", "conda-forge"]
        if subprocess.run([*create, *channel, *PACKAGES], umask=0o022).returncode:
            sys.exit(f"micromamba could not install {' and '.join(PACKAGES)}")
        installed.write_text(" ".join(PACKAGES))
    if prefix != link:
        link.symlink_to(prefix)


def as_owner(folder: Path) -> dict[str, Any]:
    """The arguments that make a process the folder's owner's, if this one is root's."""
    owner = folder.stat()
    return {"user": owner.st_uid, "group": owner.st_gid, "extra_groups": []} if os.geteuid() == 0 else {}


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


def run(folder: Path, program: str, *arguments: str) -> str:
    """Runs one of the server's programs as the owner of its folder, and gives what it prints."""
    done = subprocess.run(
        [folder / "install" / "bin" / program, *arguments],
        cwd=folder,
        env={"PATH": os.defpath, "LC_ALL": "C", "TZ": "UTC0", "PGDATA": str(folder / "data")},
        capture_output=True,
        text=True,
        timeout=180,
        **as_owner(folder),
    )
    if done.returncode:
        log = (folder / "log").read_text()[-2000:] if (folder / "log").exists() else ""
        sys.exit(f"{program} failed:\n{done.stdout}{done.stderr}{log}")
    return str(done.stdout)


def start(folder: Path) -> None:
    run(folder, "pg_ctl", "start", "--wait", "--timeout=120", "--log=log")


def stop(folder: Path) -> None:
    """Stops without a checkpoint, so that the next start recovers as after a crash."""
    if (folder / "data" / "postmaster.pid").exists():
        run(folder, "pg_ctl", "stop", "--wait", "--mode=immediate")


def certify(folder: Path) -> None:
    """Makes an authority, `ca.crt`, and with it the server's certificate for the name localhost."""
    new = ["req", "-x509", "-config", os.devnull, "-days", "2", "-noenc", "-newkey", "rsa:2048"]
    authority = ["-subj", "/CN=Test authority", "-addext", "basicConstraints=critical,CA:TRUE"]
    run(folder, "openssl", *new, *authority, "-keyout", "ca.key", "-out", "ca.crt")
    server = ["-subj", "/CN=localhost", "-addext", "subjectAltName=DNS:localhost", "-CA", "ca.crt", "-CAkey", "ca.key"]
    run(folder, "openssl", *new, *server, "-keyout", "data/server.key", "-out", "data/server.crt")


@contextmanager
def running() -> Iterator[tuple[Path, str]]:
    """Gives the folder of a new server and its superuser's URL, and removes it afterwards."""
    password = secrets.token_hex(12)
    with tempfile.TemporaryDirectory(prefix="buffaly-postgres-") as name:
        folder = Path(name)
        install(folder / "install")
        (folder / "password").write_text(password)
        if os.geteuid() == 0:
            nobody = pwd.getpwnam("nobody")
            for path in [folder, folder / "password"]:
                os.chown(path, nobody.pw_uid, nobody.pw_gid)
        # A debug build would spend most of a short command on the usual 4,096 rounds.
        login = ["--username=postgres", "--pwfile=password", "--auth=scram-sha-256", "--set=scram_iterations=16"]
        # This collation does not sort as bytes do.
        run(folder, "initdb", *login, "--no-sync", "--encoding=UTF8", "--locale-provider=icu", "--icu-locale=en")
        certify(folder)
        port = free_port()
        with (folder / "data" / "postgresql.conf").open("a") as settings:
            settings.write(SETTINGS.format(port=port))
        try:
            start(folder)
            yield folder, f"postgres://postgres:{password}@127.0.0.1:{port}/postgres"
        finally:
            stop(folder)


if __name__ == "__main__":
    {"start": start, "stop": stop}[sys.argv[1]](Path(sys.argv[2]))
