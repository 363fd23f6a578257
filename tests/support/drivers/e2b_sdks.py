"""Runs the suites in tests/e2b with nothing but what `airlock e2b-env` prints."""

import os
import subprocess

from harness import PATIENCE, ROOT, succeed

SUITES = ROOT / "tests/e2b"


def client_runner(server, folder, key=None):
    """Its result runs a client from a shell, as a user would, and returns what that printed."""
    login = {"AIRLOCK_URL": server.url, "AIRLOCK_TOKEN": key} if key else {}
    exports = succeed(server, "e2b-env", env={"HOME": str(folder), **login}).stdout.decode()

    def run_client(*argv, status=0, **variables):
        env = {
            "PATH": os.environ["PATH"],
            "TMPDIR": str(folder),
            "AIRLOCK_TEST_NAMESPACE": os.readlink("/proc/thread-self/ns/net"),
            "AIRLOCK_TEST_PATIENCE": str(PATIENCE),
            **variables,
        }
        result = subprocess.run(
            ["sh", "-c", f'{exports}exec "$@"', "sh", *argv],
            stdin=subprocess.DEVNULL,
            env=env,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        assert result.returncode == status, result.stdout
        return result.stdout

    return run_client
