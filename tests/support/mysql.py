"""A throwaway MySQL server, from the program that RECONCILE_TEST_MYSQLD names."""

import subprocess

from tests.support.mariadb import MariaDbServer


class MySqlServer(MariaDbServer):
    """It stands in for MariaDB in the tests of loads."""

    QUICK = ("--innodb-flush-log-at-trx-commit=0", "--skip-log-bin", "--performance-schema=0", "--mysqlx=0")

    def __init__(self, program, settings=QUICK):
        self._program = program
        super().__init__(settings)

    def _install(self, common):
        subprocess.run([self._program, *common, "--initialize-insecure"], check=True, capture_output=True)
        return self._program
