"""With `ask`, what no rule covers waits for a person."""

import json
import re
import subprocess
from contextlib import closing

import pytest
from accounts import new_client
from approvals import approve, await_questions, meanwhile, questions, reject
from egress import Plugged, policy
from harness import eventually, refusal, succeed
from http_ends import Wire
from origins import NAMELESS, connect, fetch, trusting
from terminal import Terminal

from client import expect


def visit(link, origin, how="https", target="/", method="GET", port=None):
    """Looks the name up first, as a guest does."""
    [address] = link.resolve(origin.name)
    seen = type("Seen", (), {"name": origin.name, "address": address})
    return fetch(link, seen, how, target, method=method, port=port)


def allowed(link):
    return expect(link.api.get(f"{link.sandbox.path}/network-policy"), 200)["egress"]["allow"]


def was_looked_up(outside, name):
    return any(asked == name for asked, _ in outside.resolver.asked)


@pytest.mark.main_path
@pytest.mark.parametrize("how", ["http", "https", "h2"])
def test_g52_nothing_leaves_before_the_answer(link, origin, outside, how):
    link.allow(default="ask")
    reply = meanwhile(visit, link, origin, how, "/a/b?token=hidden", "DELETE")
    [question] = await_questions(link.sandbox)
    shown = [question[key] for key in ("sandbox_id", "host", "port", "method", "path")]
    assert shown == [link.sandbox.id, origin.name, 80 if how == "http" else 443, "DELETE", "/a/b"]
    assert origin.connections == []
    assert not was_looked_up(outside, origin.name)
    approve(link.api, question, once=True)
    assert reply.result().body == b"hello"
    assert origin.targets == ["/a/b?token=hidden"]
    approve(link.api, question, 404)
    assert [each["rule"] for each in link.audit(host=origin.name, kind="http")] == ["approval"]


def test_g52_a_rejected_request_never_leaves(link, origin, outside):
    link.allow(default="ask")
    reply = meanwhile(visit, link, origin)
    reject(link.api, *await_questions(link.sandbox))
    assert reply.result().status == 403
    assert b"rejected" in reply.result().body
    assert origin.connections == []
    assert not was_looked_up(outside, origin.name)


@pytest.mark.parametrize("how", ["https", "h2"])
def test_g52_once_covers_no_later_request_on_the_connection(link, origin, how):
    link.allow(default="ask")
    with connect(link, origin, how) as client:
        first = meanwhile(client.get, "/same")
        approve(link.api, *await_questions(link.sandbox), once=True)
        assert first.result().status == 200
        second = meanwhile(client.get, "/same")
        reject(link.api, *await_questions(link.sandbox))
        assert second.result().status == 403
    assert origin.targets == ["/same"]
    assert allowed(link) == []


def test_for_good_adds_the_host_and_releases_its_other_questions(link, origin, decoy):
    link.allow(decoy.name, default="ask")
    replies = [meanwhile(visit, link, origin, target=f"/{n}") for n in range(3)]
    approve(link.api, await_questions(link.sandbox, 3)[0])
    assert [reply.result().status for reply in replies] == [200] * 3
    assert allowed(link) == [{"domain": decoy.name}, {"domain": origin.name, "ports": [443]}]
    assert visit(link, origin, method="POST").status == 200
    await_questions(link.sandbox, 0)


@pytest.mark.parametrize("has_narrow_rule", [True, False])
def test_for_good_stays_as_narrow_as_the_hosts_rules(link, origin, has_narrow_rule):
    docs = {"domain": origin.name, "paths": ["/docs"]}
    link.allow(*[docs] * has_narrow_rule, default="ask")
    reply = meanwhile(visit, link, origin, target="/api", method="POST")
    approve(link.api, *await_questions(link.sandbox), narrow=not has_narrow_rule)
    assert reply.result().status == 200
    rule = {"domain": origin.name, "ports": [443], "methods": ["POST"], "paths": ["/api"]}
    assert allowed(link)[-1] == rule
    reply = meanwhile(visit, link, origin, target="/")
    approve(link.api, *await_questions(link.sandbox), 400)
    reject(link.api, *await_questions(link.sandbox))
    assert (reply.result().status, origin.targets) == (403, ["/api"])


def test_answers_at_once_lose_no_rule(link, origin):
    link.allow(default="ask")
    names = [origin.alias(f"{n}.{origin.name}") for n in range(6)]
    replies = [meanwhile(fetch, link, origin, name=name) for name in names]
    for answer in [meanwhile(approve, link.api, q) for q in await_questions(link.sandbox, 6)]:
        answer.result()
    assert {reply.result().status for reply in replies} == {200}
    assert {rule["domain"] for rule in allowed(link)} == set(names)


@pytest.mark.parametrize(("port", "expected"), [(5432, NAMELESS), (2222, b"SSH-2.0-mock\r\n")])
def test_g52_a_connection_is_asked_about_by_its_name_and_port(link, origin, port, expected):
    link.allow(default="ask")
    with Wire(link.connect(*link.resolve(origin.name), port)) as wire:
        if expected == NAMELESS:
            wire.send(NAMELESS)
        [question] = await_questions(link.sandbox)
        assert (question["host"], question["port"]) == (origin.name, port)
        assert "method" not in question
        assert origin.connections == []
        approve(link.api, question, once=True)
        assert wire.take(len(expected)) == expected


def test_g52_tls_that_is_not_opened_waits_too(link, origin, outside):
    link.allow(default="ask", exempt=[origin.name])
    reply = meanwhile(fetch, link, origin, context=trusting(outside))
    [question] = await_questions(link.sandbox)
    assert (question["host"], question.get("path"), origin.connections) == (origin.name, None, [])
    approve(link.api, question)
    assert reply.result().status == 200


def test_g53_a_deny_rule_and_a_closed_address_are_never_asked_about(link, origin, outside):
    link.allow(default="ask", deny=[{"domain": origin.name, "paths": ["/admin"]}, "*.no.test"])
    assert fetch(link, origin, target="/admin").status == 403
    assert fetch(link, origin, name=origin.alias("a.no.test")).status == 403
    with Wire(link.connect("10.1.2.3", 80), "10.1.2.3") as wire:
        assert wire.get().status == 403
    assert (questions(link.api), origin.connections) == ([], [])


def test_g53_an_approval_does_not_open_a_private_address(link, outside):
    reached = []
    outside.serve("10.7.7.7", 80, reached.append)
    outside.resolver.point("inside.test", "10.7.7.7")
    link.allow(default="ask")
    with Wire(link.connect(*link.resolve("inside.test"), 80), "inside.test") as wire:
        reply = meanwhile(wire.get)
        approve(link.api, *await_questions(link.sandbox))
        assert (reply.result().status, reached) == (403, [])


def test_g53_silence_is_no_and_the_operators_floor_is_not_asked_about(
    own_server, outside, origin, decoy, tmp_path
):
    profiles = tmp_path / "profiles.json"
    profiles.write_text(json.dumps({"p": {"mandatory": True, "only": [{"domain": origin.name}]}}))
    own_server.start(*outside.flags, "--ask-timeout", "3", "--egress-profiles", profiles)
    with closing(Plugged(own_server.api, network_policy=policy(default="ask"))) as link:
        assert b"operator" in fetch(link, decoy).body
        reply = meanwhile(fetch, link, origin)
        [question] = await_questions(link.sandbox)
        assert b"nobody answered" in reply.result().body
        approve(link.api, question, 404)
    assert origin.connections == decoy.connections == []


def test_g54_equal_questions_merge_and_a_flood_is_bounded(link, origin):
    link.allow(default="ask")
    equal = [meanwhile(fetch, link, origin, target=f"/same?{n}") for n in range(5)]
    [first] = await_questions(link.sandbox)
    others = [meanwhile(fetch, link, origin, target=f"/{n}") for n in range(30)]
    eventually(lambda: sum(reply.done() for reply in others) == 15)
    waiting = await_questions(link.sandbox, 16)
    approve(link.api, first, once=True)
    assert [reply.result().status for reply in equal] == [200] * 5
    for question in waiting[1:]:
        reject(link.api, question)
    assert {reply.result().status for reply in others} <= {403, 429}
    assert sorted(origin.targets) == [f"/same?{n}" for n in range(5)]


@pytest.mark.parametrize("how", ["http", "https", "h2"])
def test_a_question_goes_when_its_client_does(link, origin, how):
    link.allow(default="ask")
    with connect(link, origin, how) as client:
        client.open("/", method="GET", end=True)
        await_questions(link.sandbox)
    await_questions(link.sandbox, 0)
    assert origin.connections == []


def test_g55_only_a_key_that_reaches_the_sandbox_answers(link, origin, stranger):
    link.allow(default="ask")
    reply = meanwhile(fetch, link, origin)
    [question] = await_questions(link.sandbox)
    for other in (stranger, new_client(link.api, project="elsewhere")):
        assert questions(other) == []
        approve(other, question, 404)
        approve(other, question, 404, once=True)
        reject(other, question, 404)
    assert origin.connections == []
    reject(link.api, question)
    assert reply.result().status == 403


def test_a_question_outlasts_a_restart_of_the_server(own_server, outside, origin):
    own_server.start(*outside.flags)
    box = own_server.api.create(network_policy=policy(default="ask"))
    box.start(f"echo ready; curl -s https://{origin.name}/ >/tmp/reply")
    [question] = await_questions(box)
    own_server.stop()
    own_server.start_again(*outside.flags)
    approve(box.api, question, once=True)
    eventually(lambda: box.sh("cat /tmp/reply") == "hello")


def test_the_command_line_lists_and_answers(server, api, origin):
    argv = ["run", "--ask", "--", "sh", "-c", f"curl -s https://{origin.name}/[1-2]"]
    with server.spawn_cli(*argv, stderr=subprocess.PIPE) as run:
        notice = run.stderr.readline().decode()
        first = re.search(rf"GET {origin.name}:443/1 .*approve (apr_[-\w]+)", notice)[1]
        assert re.search(rf"{first} .* {origin.name} +443 +GET +/1", listed(server))
        succeed(server, "approve", "--once", first)
        second = re.search(r"/2 .*approve (apr_[-\w]+)", run.stderr.readline().decode())[1]
        succeed(server, "reject", second)
        assert run.stdout.read().startswith(b"hello")
    assert origin.targets == ["/1"]
    assert "no such question" in refusal(server, "approve", second)
    assert "--internet" in refusal(server, "create", "--ask", "--internet")


def listed(server):
    return succeed(server, "approvals").stdout.decode()


@pytest.mark.parametrize("flags", [(), ("-it",)])
def test_g55_run_asks_at_the_terminal_and_the_guest_cannot_answer(server, api, origin, flags):
    """The guest keeps writing an answer, and hides whatever follows."""
    script = (
        "while :; do printf 'y\\n\\033[8m'; sleep 0.1; done & "
        f"for n in 1 2 3; do curl -so /dev/null -w 'got %{{http_code}}' https://{origin.name}/$n; "
        "done; kill $!"
    )
    with Terminal(server, "run", "--ask", *flags, "--", "sh", "-c", script) as terminal:
        for path, answer in ((b"/1", b"o"), (b"/2", b"N"), (b"/3", b"yes")):
            shown = terminal.expect(rb"(?s)\033\[m((?!\033\[8m).)*asks for GET (\S+).*\[n\]o: $")
            assert shown[2] == f"{origin.name}:443".encode() + path
            terminal.type(b"\033[?1;2$y\r")  # as a terminal answers a guest's query
            terminal.expect(rb"\[n\]o: $")
            assert not terminal.read(0.5)
            terminal.type(answer + b"\r")
        assert terminal.wait() == 0
        assert terminal.modes() == terminal.modes_before
    assert origin.targets == ["/1", "/3"]


def test_ctrl_c_at_a_question_means_no(server, api, origin):
    fetching = ("curl", "-so", "/dev/null", "-w", "got %{http_code}", f"https://{origin.name}/")
    with Terminal(server, "run", "-it", "--ask", "--", *fetching) as terminal:
        terminal.expect(rb"\[n\]o: $")
        terminal.type(b"y\x03")
        terminal.expect(rb"got 403")
        assert terminal.wait() == 0
    assert origin.requests == []
