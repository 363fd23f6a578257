"""Kills a server at a chosen step, through the library that crash_at.c is built into."""

import struct
import subprocess
from pathlib import Path

from harness import ENVIRONMENT

PLAN = struct.Struct("i28s")  # as in crash_at.c


class CrashPlan:
    """A server that is started with `env` follows it."""

    def __init__(self, folder):
        self.path = folder / "plan"
        library, source = folder / "crash_at.so", Path(__file__).with_name("crash_at.c")
        subprocess.run(
            ["cc", "-D_GNU_SOURCE", "-shared", "-fPIC", "-o", library, source], check=True
        )
        self.env = {
            "LD_PRELOAD": str(library),
            "CRASH_AT_FILE": str(self.path),
            "ASAN_OPTIONS": ENVIRONMENT["ASAN_OPTIONS"] + ":verify_asan_link_order=0",
        }
        self.path.write_bytes(PLAN.pack(0, b""))

    def arm(self, step):
        with self.path.open("r+b") as plan:
            plan.write(PLAN.pack(step, b""))

    def fatal_call(self):
        """Empty if there were fewer steps."""
        return PLAN.unpack(self.path.read_bytes())[1].rstrip(b"\0").decode()
