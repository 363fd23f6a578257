"""Runs the suites in tests/e2b with nothing but what `airlock e2b-env` prints."""

import os
import subprocess

from harness import PATIENCE, ROOT, succeed

SUITES = ROOT / "tests/e2b"


def client_runner(server, folder):
    """Its result runs a client from a shell, as a user would."""
    exports = succeed(server, "e2b-env", env={"HOME": str(folder)}).stdout.decode()

    def run_client(*argv, **variables):
        env = {
            "PATH": os.environ["PATH"],
            "TMPDIR": str(folder),
            "AIRLOCK_TEST_NAMESPACE": os.readlink("/proc/thread-self/ns/net"),
            "AIRLOCK_TEST_PATIENCE": str(PATIENCE),
            **variables,
        }
        result = subprocess.run(
            ["sh", "-c", f'{exports}exec "$@"', "sh", *argv],
            env=env,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        assert result.returncode == 0, result.stdout

    return run_client
