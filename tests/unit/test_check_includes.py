"""Runs scripts/check_includes.py on small source trees, each of which breaks one rule."""

import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

SCRIPT = Path(__file__).resolve().parents[2] / "scripts/check_includes.py"

# The pool calls a machine, and each function is declared in its own module's header.
SOUND = {
    "node/machine/machine.h": "/* Boots; see pool_fill(). */\nint machine_boot(void);\n",
    "node/machine/machine.c": "static int step(void)\n{\n}\nint machine_boot(void)\n{\n}\n",
    "node/pool/pool.h": "void pool_fill(void);\n",
    "node/pool/pool.c": '#include "node/machine/machine.h"\n'
    "void pool_fill(void)\n{\n\tif (true) {\n\t\tmachine_boot();\n\t}\n}\n",
}


def complaints(changes: dict[str, str]) -> list[str]:
    with tempfile.TemporaryDirectory() as root:
        for name, text in (SOUND | changes).items():
            path = Path(root, "src", name)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)
        run = subprocess.run(
            [sys.executable, "-B", SCRIPT], cwd=root, capture_output=True, text=True, check=False
        )
    assert bool(run.returncode) == bool(run.stderr)
    return run.stderr.splitlines()


class CheckIncludes(unittest.TestCase):
    def test_a_sound_tree_passes(self) -> None:
        assert complaints({}) == []

    def test_an_upward_include_fails(self) -> None:
        assert complaints({"node/machine/save.c": '#include "node/pool/pool.h"\n'}) == [
            "src/node/machine/save.c: may not include node/pool/pool.h"
        ]

    def test_modules_that_include_each_other_fail(self) -> None:
        [complaint] = complaints(
            {
                "node/pool/a.c": '#include "node/pool/b.h"\n',
                "node/pool/b.c": '#include "node/pool/a.h"\n',
            }
        )
        assert complaint.startswith("these modules include each other: node/pool/")

    def test_a_function_declared_in_a_shared_header_fails(self) -> None:
        assert complaints({"node/pool/pool.h": "", "node/private.h": "void pool_fill(void);"}) == [
            "src/node/pool/pool.h: must declare pool_fill, which its module defines",
            "src/node/private.h: may not declare pool_fill, which belongs in node/pool/pool.h",
        ]

    def test_a_caller_that_declares_a_function_itself_fails(self) -> None:
        assert complaints({"node/machine/save.c": "void pool_fill(void);\n"}) == [
            "src/node/machine/save.c: may not declare pool_fill, which belongs in node/pool/pool.h"
        ]


if __name__ == "__main__":
    unittest.main()
