"""--allow, --secret and --internet; policy, secret and audit."""

import json
import uuid

import pytest

from client import expect


def said(result):
    assert result.returncode == 0, result.stderr
    return result.stdout.decode().strip()


@pytest.mark.main_path
def test_run_swaps_the_secret_for_one_host_and_reaches_no_other(server, api, origin, decoy):
    flags = ("--allow", origin.name, "--secret", f"TOKEN@{origin.name}")
    script = f'echo $TOKEN; curl -s -H "X-Key: $TOKEN" https://{origin.name} https://{decoy.name}'
    result = server.cli("run", *flags, "--", "sh", "-c", script, env={"TOKEN": "the-real-one"})
    assert (result.returncode, result.stdout.split()[0]) == (6, b"airlock-TOKEN-placeholder")
    assert f"; add --allow {decoy.name}\n" in result.stderr.decode()
    assert [request["x-key"] for request in origin.requests] == ["the-real-one"]
    assert decoy.connections == []
    assert expect(api.get("/v1/secrets?name=TOKEN"), 200)["data"] == []


def test_internet_is_every_public_host_but_those_denied(server, api, origin, decoy):
    urls = (f"https://{origin.name}", f"http://{decoy.address}", "http://169.254.169.254")
    curl = ["curl", "-s", "-w", "%{http_code} ", *(f for url in urls for f in ("-o/dev/null", url))]
    assert said(server.cli("run", "--internet", "--deny", decoy.address, *curl)) == "200 403 403"


@pytest.mark.main_path
def test_policy_secret_and_audit(server, api, origin, tmp_path):
    name = f"S{uuid.uuid4().hex}"
    first = said(server.cli("secret", "set", name, origin.name, env={name: "first"}))
    again = server.cli("secret", "set", "--rate", "5/10s", name, origin.name, input=b"second\n")
    assert said(again) == first
    assert [name, origin.name] == next(
        line.split()[1:3] for line in said(server.cli("secret", "ls")).splitlines() if first in line
    )

    file = tmp_path / "policy.json"
    file.write_text('\ufeff{"egress": {"allow": [{"cidr": "192.0.2.0/24"}]}}\r\n')
    box = said(server.cli("create"))
    said(server.cli("policy", "set", "--policy", file, "--secret", f"{name}@{origin.name}", box))
    said(server.cli("policy", "allow", box, origin.name, "*.DB.test:5432,22", origin.name))
    assert json.loads(said(server.cli("policy", "get", box)))["egress"]["allow"] == [
        {"cidr": "192.0.2.0/24"},
        {"domain": origin.name},
        {"wildcard_domain": "*.db.test", "ports": [5432, 22]},
    ]

    curl = f'curl -so /dev/null -w %{{http_code}} -H "X-Key: ${name}" https://{origin.name}/a'
    with server.spawn_cli("audit", "-f", "--json", "--secret", name, box) as follower:
        try:
            assert said(server.cli("exec", box, "sh", "-c", curl)) == "200"
            assert said(server.cli("secret", "rm", name)) == first
            assert said(server.cli("exec", box, "sh", "-c", curl)) == "403"
            decisions = [json.loads(follower.stdout.readline())["decision"] for _ in range(2)]
        finally:
            follower.kill()
    assert decisions == ["allow", "deny"]
    assert [request["x-key"] for request in origin.requests] == ["second"]
    assert f"GET {origin.name}:443/a" in said(server.cli("audit", "--denied", "-n", "1", box))
    assert json.loads(said(server.cli("policy", "reset", "--json", box)))["egress"]["allow"] == []


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        (["--allow", "https://a.test/"], "is not a host"),
        (["--allow", "a.test:0"], "is not a host"),
        (["--secret", "hidden-value"], "--secret takes"),
        (["--secret", "UNSET@a.test"], "$UNSET is not set"),
        (["--secret", "BAD@a.test"], "no control character"),
        (["--policy", "/dev/null"], "line 1"),
        (["--profile", "none"], "no profile 'none'"),
    ],
)
def test_a_bad_flag_is_explained_and_leaves_no_sandbox(server, api, flags, complaint):
    before = api.sandbox_ids()
    result = server.cli("run", *flags, "true", env={"BAD": "hidden\nvalue"})
    assert (result.returncode, api.sandbox_ids()) == (125, before)
    assert complaint in result.stderr.decode()
    assert b"hidden" not in result.stderr
