"""Reads a server's metrics and its log."""

import json
import subprocess

from harness import ROOT


def samples_of(response):
    """By name and labels, once promtool has passed them."""
    assert response.status_code == 200, response.text
    checked = subprocess.run(
        [ROOT / "build/peers/promtool", "check", "metrics"],
        input=response.content,
        capture_output=True,
    )
    assert (checked.returncode, checked.stdout + checked.stderr) == (0, b"")
    pairs = [line.rsplit(" ", 1) for line in response.text.splitlines() if line[0] != "#"]
    assert len(dict(pairs)) == len(pairs)
    return {name: float(value) for name, value in pairs}


def lines_about(log, request_id):
    lines = [json.loads(line) for line in log.split("\n")[:-1]]
    return [line for line in lines if line.get("request_id") == request_id]
