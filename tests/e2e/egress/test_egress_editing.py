"""policy allow, deny, remove and suggest, and the short forms of rules."""

import json

import pytest
from harness import refusal, succeed
from origins import CLIENT_FIRST, fetch, received, talk


def change(server, verb, box, *arguments, **options):
    result = succeed(server, "policy", verb, "--json", box.id, *arguments, **options)
    return json.loads(result.stdout)


@pytest.mark.parametrize(
    ("text", "selector"),
    [
        (
            "GET,HEAD api.shop.test/v1/docs",
            {"domain": "api.shop.test", "methods": ["GET", "HEAD"], "paths": ["/v1/docs"]},
        ),
        (
            " get, put  *.Shop.test:8080 ",
            {"wildcard_domain": "*.shop.test", "ports": [8080], "methods": ["GET", "PUT"]},
        ),
        ("192.0.2.0/24", {"cidr": "192.0.2.0/24"}),
        ("192.0.2.0/24:80/24", {"cidr": "192.0.2.0/24", "ports": [80], "paths": ["/24"]}),
        ("192.0.2.7/v1:run", {"ip": "192.0.2.7", "paths": ["/v1:run"]}),
    ],
)
def test_a_rule_has_a_short_form(server, link, text, selector):
    assert change(server, "set", link.sandbox, "--allow", text)["egress"]["allow"] == [selector]
    assert change(server, "remove", link.sandbox, text)["egress"]["allow"] == []


def test_a_rule_that_cannot_be_read_is_refused(server, link):
    for flag, text, words in [
        ("--allow", "a.test b.test", "is not a host"),
        ("--allow", "https://a.test/docs", "is not a host"),
        ("--allow", "192.0.2.0/33", "is not a host"),
        ("--deny", "a.test/admin/*", "already covers"),
        ("--allow-git", "a.test", "takes HOST/PATH"),
        ("--allow-git", "a.test/app:push", "takes HOST/PATH"),
        ("--allow-git", "https://me:hidden@a.test/app", "takes HOST/PATH"),
        ("--exclusive", "--internet", "goes with --secret"),
    ]:
        said = refusal(server, "policy", "set", link.sandbox.id, flag, text)
        assert words in said
        assert "hidden" not in said


@pytest.mark.main_path
def test_each_command_changes_one_thing_and_keeps_the_rest(server, link, origin, decoy):
    box, env = link.sandbox, {"TOKEN": "the-real-one"}
    first = ("--allow", origin.name, "--secret", f"TOKEN@{origin.name}", "--exempt", "pinned.test")
    before = change(server, "set", box, *first, env=env)
    change(server, "deny", box, f"DELETE {origin.name}")
    second = ("--secret", f"TOKEN@{decoy.name}")
    change(server, "allow", box, decoy.name, *second, "--exclusive", env=env)

    token = {"authorization": "airlock-TOKEN-placeholder"}
    assert [fetch(link, each, fields=token).status for each in (origin, decoy)] == [200, 200]
    assert received(origin) == received(decoy) == ["the-real-one"]
    assert fetch(link, origin, method="DELETE").status == 403
    assert fetch(link, decoy, fields={"authorization": "own"}).status == 403

    absent = refusal(server, "policy", "remove", box.id, "no.test")
    assert f"allows '{origin.name}', '{decoy.name}', and denies 'DELETE {origin.name}'" in absent
    change(server, "deny", box, decoy.name)
    assert "both allowed and denied" in refusal(server, "policy", "remove", box.id, decoy.name)
    change(server, "remove", box, "--deny", decoy.name, *second)
    assert change(server, "remove", box, decoy.name, f"delete {origin.name}") == before


def test_a_suggestion_covers_what_was_done_and_little_else(server, api, link, origin, decoy):
    raw = {"domain": decoy.name, "ports": [CLIENT_FIRST]}
    link.allow(raw, "unused.test", default="allow", deny=["denied.test"])
    done = [("GET", "/docs"), ("GET", "/docs/a?b"), ("POST", "/v1/run")]
    done += [("GET", f"/packages/{number}/file") for number in range(40)]
    for method, target in done:
        assert fetch(link, origin, target=target, method=method).status == 200
    link.resolve(decoy.name)
    assert talk(link, decoy)

    text = succeed(server, "policy", "suggest", link.sandbox.id).stdout
    egress = json.loads(text)["egress"]
    on_443 = {"domain": origin.name, "ports": [443]}
    assert [each for each in egress["allow"] if each["domain"] in (origin.name, decoy.name)][
        -3:
    ] == [
        {**on_443, "methods": ["GET"], "paths": ["/docs", "/packages"]},
        {**on_443, "methods": ["POST"], "paths": ["/v1/run"]},
        raw,
    ]
    assert egress["deny"] == [{"domain": "denied.test"}]

    succeed(server, "policy", "set", link.sandbox.id, "--policy", "-", input=text)
    for method, target in done[:4]:
        assert fetch(link, origin, target=target, method=method).status == 200
    assert talk(link, decoy)
    assert fetch(link, origin, target="/docs", method="POST").status == 403


def test_a_deleted_sandbox_gets_a_suggestion_too(server, api, origin):
    flags = ("--name", "tried-once", "--internet", "--secret", f"TOKEN@{origin.name}")
    script = f'curl -fsH "X-Key: $TOKEN" https://{origin.name}/a'
    succeed(server, "run", *flags, "sh", "-c", script, env={"TOKEN": "the-real-one"})
    result = succeed(server, "policy", "suggest", "tried-once")
    wanted = {"domain": origin.name, "ports": [443], "methods": ["GET"], "paths": ["/a"]}
    assert json.loads(result.stdout)["egress"]["allow"] == [wanted]
    assert f"add --secret TOKEN@{origin.name}" in result.stderr.decode()
