"""A real Postgres server on loopback, for the tests and benchmarks/postgres.py."""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import quote

from seqtab.tasks.launch.server import free_port

_FOLDERS = [*Path("/usr/lib/postgresql").glob("*/bin"), Path(sys.prefix) / "postgresql/bin"]
INITDB = shutil.which("initdb", path=os.pathsep.join([*map(str, _FOLDERS), os.environ["PATH"]]))
SECRET = "hunter2xq"  # the part of the password that looks the same however it is escaped
PASSWORD = f"p@s/s?{SECRET}#1"
_ACCOUNT = 65534 if os.geteuid() == 0 else None  # Postgres refuses to run as root


class PostgresServer:
    def __init__(self, folder):
        self.folder, self.port, self.programs = folder, free_port(), Path(INITDB).resolve().parent
        self.url = f"postgresql://analyst@127.0.0.1:{self.port}/postgres"
        self.url_with_password = self.url.replace("@", f":{quote(PASSWORD, safe='')}@")
        self._options = {"user": _ACCOUNT, "cwd": folder, "stdout": subprocess.DEVNULL}
        (folder / "password").write_text(PASSWORD)
        (folder / "password").chmod(0o644)
        if _ACCOUNT:
            os.chown(folder, _ACCOUNT, -1)
        flags = ["-U", "analyst", "--pwfile=password", "--auth=scram-sha-256", "--no-sync"]
        command = [self.programs / "initdb", "data", *flags, "-E", "UTF8", "--no-locale"]
        subprocess.run(command, check=True, **self._options)

    def start(self):
        # Neither the server's time zone nor its way to write dates may reach the results.
        settings = ["fsync=off", "timezone=Asia/Tokyo", "datestyle=German"]
        command = [self.programs / "postgres", "-D", "data", "-h", "127.0.0.1", "-k", ""]
        command += ["-p", str(self.port), *(f"--{setting}" for setting in settings)]
        with (self.folder / "log").open("ab") as log:
            self.process = subprocess.Popen(command, stderr=log, **self._options)
        ready = [self.programs / "pg_isready", "-q", "-h", "127.0.0.1", "-p", str(self.port)]
        while subprocess.run(ready).returncode:
            assert self.process.poll() is None, (self.folder / "log").read_text()
            time.sleep(0.05)

    def kill(self):
        """End the server and its sessions at once, as a crash does."""
        self.process.send_signal(signal.SIGQUIT)
        self.process.wait()

    def psql(self, *arguments):
        return [
            self.programs / "psql",
            "-XqAt",
            "-vON_ERROR_STOP=1",
            self.url_with_password,
            *arguments,
        ]

    def run(self, statements, given=None):
        done = subprocess.run(
            self.psql("-c", statements), input=given, capture_output=True, text=True
        )
        assert not done.returncode, done.stderr
        return done.stdout.strip()


@contextmanager
def postgres_server():
    with tempfile.TemporaryDirectory(prefix="seqtab-postgres-") as folder:
        server = PostgresServer(Path(folder))
        server.start()
        try:
            yield server
        finally:
            server.kill()
