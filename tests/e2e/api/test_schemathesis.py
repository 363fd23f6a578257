"""Schemathesis makes requests of the OpenAPI document: no 5xx, and no reply off the schema."""

import subprocess

import pytest
from egress import store_secret
from peers import BUILT

from client import expect

CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance,"
CHECKS += "response_schema_conformance"
ENDLESS = "/(lifecycle-events|metrics-stream)$"
# It cannot make such a body; tests/fuzz does.
WITHOUT_TAR = """
[[operations]]
include-name-regex = "^PUT .*/(context|archive)$"
enabled = false
"""
# With real ids, these would take away what the other routes are to be tried on.
RUINOUS = ":(stop|kill|set_timeout|rollback)$|/quota$|/warm-pools$"


@pytest.mark.slow
@pytest.mark.timeout(3600)
@pytest.mark.parametrize("ids", ["made up", "real"])
def test_generated_requests_get_documented_replies(own_server, tmp_path, ids):
    api = own_server.start("--max-memory", "64G").api
    # So a create is refused for its quota, and not with 503 for a lack of room.
    expect(api.request("PUT", "/admin/api/v1/orgs/default/quota", json={"max_sandboxes": 3}), 200)
    known, skipped = {}, ["--exclude-path-regex", ENDLESS]
    if ids == "real":
        box = api.create()
        known = {
            "sandbox_id": box.id,
            "process_id": box.start("echo up; exec sleep 9d").id,
            "secret_id": store_secret(api, "value", "a.test")["id"],
            "org": "default",
        }
        skipped = ["--exclude-path-regex", f"{ENDLESS}|{RUINOUS}", "--exclude-method", "DELETE"]
    settings = "".join(f'"path.{name}" = "{value}"\n' for name, value in known.items())
    (tmp_path / "schemathesis.toml").write_text(f"{WITHOUT_TAR}[parameters]\n{settings}")
    command = [
        *(BUILT / "schemathesis/bin/schemathesis", "run", f"{own_server.url}/openapi.json"),
        *("--url", own_server.url, "--header", f"Authorization: Bearer {api.key}"),
        *("--checks", CHECKS, "--phases", "coverage,fuzzing"),
        *("--max-examples", "30", "--seed", "1"),
        *("--header", "Prefer: wait=1", "--request-timeout", "60"),
        *("--suppress-health-check", "all", "--continue-on-failure", "--no-color", *skipped),
    ]
    result = subprocess.run(command, cwd=tmp_path, stdin=subprocess.DEVNULL, timeout=3400)
    assert result.returncode == 0
