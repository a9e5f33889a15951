"""A throwaway MariaDB server, from the installed binaries."""

import getpass
import itertools
import shutil
import socket
import subprocess
import tempfile
import time
from pathlib import Path

from tests.support.postgres import free_port


class MariaDbServer:
    """Its zone is not UTC, as many servers' is not."""

    QUICK = ("--innodb-flush-log-at-trx-commit=0", "--innodb-file-per-table=0", "--debug-no-sync")

    def __init__(self, settings=QUICK):
        self._folder = Path(tempfile.mkdtemp(prefix="reconcile-mariadb-"))
        self._numbers = itertools.count()
        self.port = free_port()
        common = ["--no-defaults", f"--datadir={self._folder}/data", f"--user={getpass.getuser()}"]
        program = self._install(common)
        network = [f"--port={self.port}", "--bind-address=127.0.0.1", f"--socket={self._folder}/socket"]
        options = ["--default-time-zone=+01:00", "--character-set-server=utf8mb4", *settings]
        self._process = subprocess.Popen([program, *common, *network, *options], stderr=subprocess.DEVNULL)
        while self._process.poll() is None:
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", self.port)) == 0:
                    return
            time.sleep(0.05)
        raise RuntimeError("MariaDB did not start")

    def _install(self, common):
        """Makes the data folder, and returns the server's program."""
        options = ["--auth-root-authentication-method=normal", "--skip-test-db"]
        subprocess.run(["mariadb-install-db", *common, *options], check=True, capture_output=True)
        return shutil.which("mariadbd") or "/usr/sbin/mariadbd"

    def close(self):
        self._process.kill()
        self._process.wait()
        shutil.rmtree(self._folder)

    def connect(self, database=""):
        import MySQLdb

        return MySQLdb.connect(
            host="127.0.0.1",
            port=self.port,
            user="root",
            database=database,
            autocommit=True,
            charset="utf8mb4",
        )

    def new_database(self):
        """Returns its URL."""
        name = f"test_{next(self._numbers)}"
        with self.connect() as connection:
            connection.query(f"CREATE DATABASE {name}")
        return f"mysql://root@127.0.0.1:{self.port}/{name}"
