"""What the release build's programs are protected by."""

import subprocess

import pytest
from harness import ROOT


@pytest.mark.parametrize(
    "name",
    [
        "airlock",
        "airlock-launcher",
        "airlock-gateway",
        "airlock-fileserver",
        "airlock-imager",
        "airlock-resizer",
    ],
)
def test_a_host_program_has_every_protection(name):
    facts = subprocess.check_output(["readelf", "-Wlds", ROOT / "build" / name], text=True)
    assert "Flags: NOW PIE" in facts
    assert "GNU_RELRO" in facts
    assert "__stack_chk_fail@" in facts
    assert "printf_chk@" in facts
    [stack] = [line.split() for line in facts.splitlines() if "GNU_STACK" in line]
    assert stack[-2] == "RW"
