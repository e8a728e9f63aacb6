"""A throwaway PgBouncer in transaction mode, in front of the server of `server.py`."""

import os
import shutil
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import server

# With few server connections, used in turn, whatever relies on keeping one fails soon.
SETTINGS = """
[databases]
postgres = host=127.0.0.1 port={server}
single = host=127.0.0.1 port={server} dbname=postgres pool_size=1

[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {port}
unix_socket_dir =
pool_mode = transaction
default_pool_size = 10
server_round_robin = 1
server_login_retry = 1
max_client_conn = 500
auth_type = scram-sha-256
auth_file = pooler.users
client_tls_sslmode = allow
client_tls_cert_file = pooler.crt
client_tls_key_file = pooler.key
logfile = pooler.log
log_connections = 0
log_disconnections = 0
"""


def wait_for(pooler: subprocess.Popen[bytes], port: int, log: Path) -> None:
    deadline = time.monotonic() + 60
    while pooler.poll() is None and time.monotonic() < deadline:
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", port)) == 0:
                return
        time.sleep(0.05)
    sys.exit(f"PgBouncer did not start:\n{log.read_text()[-2000:] if log.exists() else ''}")


@contextmanager
def running(folder: Path, url: str) -> Iterator[str]:
    """Takes what `server.running` gives, and gives the superuser's URL through the pooler."""
    program = shutil.which("pgbouncer") or shutil.which("pgbouncer", path="/usr/sbin")
    if not program:
        sys.exit("PgBouncer is needed; on Debian, install the package pgbouncer")
    # Many servers have a certificate of version 1, from OpenSSL before 3.2.
    new = ["req", "-x509v1", "-config", os.devnull, "-days", "2", "-noenc", "-newkey", "rsa:2048"]
    server.run(folder, "openssl", *new, "-subj", "/CN=localhost", "-keyout", "pooler.key", "-out", "pooler.crt")
    secret = server.run(folder, "psql", "-XAtc", "SELECT rolpassword FROM pg_authid WHERE rolname = 'postgres'", url)
    direct, port = urlsplit(url).port, server.free_port()
    for name, text in [
        ("pooler.users", f'"postgres" "{secret.strip()}"\n'),
        ("pooler.ini", SETTINGS.format(server=direct, port=port)),
    ]:
        (folder / name).write_text(text)
        (folder / name).chmod(0o644)
    with subprocess.Popen([program, "--quiet", "pooler.ini"], cwd=folder, **server.as_owner(folder)) as pooler:
        try:
            wait_for(pooler, port, folder / "pooler.log")
            yield url.replace(f":{direct}/", f":{port}/")
        finally:
            pooler.kill()
