"""OAuth 2 and GitHub App credentials are minted by the server, and a gateway gets only tokens."""

import json
import signal
import threading
import time
from contextlib import closing

import pytest
from approvals import meanwhile
from egress import Plugged, bearer_rule, gateway_memory, store_secret
from harness import eventually, holds, refusal, succeed, unique_name
from issuers import GitHub, OAuth2, store_minted
from origins import fetch, fresh_origin, received

from client import expect


@pytest.fixture
def issuer(outside):
    return OAuth2(fresh_origin(outside, "issuer"))


def bind(link, origin, settings, kind="oauth2", **more):
    secret = store_minted(link.api, kind, settings, origin.name, **more)
    link.allow(origin.name, rules=[bearer_rule(origin.name, secret)])
    return secret


def fetch_until(link, origin, condition):
    eventually(lambda: (fetch(link, origin), condition())[1])


@pytest.mark.parametrize("client_auth", ["basic", "post"])
def test_g56_a_gateway_gets_the_token_and_never_the_clients_secret(
    link, origin, issuer, client_auth
):
    secret = bind(link, origin, issuer.settings(scope="read write", client_auth=client_auth))
    assert issuer.forms == []
    origin.handler = lambda stream: stream.respond(stream.finish()["authorization"].encode())
    replies = [each.result() for each in [meanwhile(fetch, link, origin) for _ in range(8)]]
    [token] = issuer.issued
    assert received(origin) == [f"Bearer {token}"] * 8
    assert {bytes(reply.body) for reply in replies} == {b"Bearer " + b"*" * len(token)}
    assert issuer.forms[0]["scope"] == "read write"
    memory = gateway_memory(link.sandbox)
    assert token.encode() in memory
    assert b"s3cret" not in memory
    assert secret["kind"] == "oauth2"
    assert "s3cret" not in link.api.get(f"/v1/secrets/{secret['id']}").text


def test_a_token_is_renewed_before_it_expires(link, origin, issuer):
    issuer.lifetime = 2
    bind(link, origin, issuer.settings())
    fetch_until(link, origin, lambda: len(set(received(origin))) == 3)
    assert {each.removeprefix("Bearer ") for each in received(origin)} <= set(issuer.issued)


def test_waiting_for_a_token_uses_up_no_rate(link, origin, issuer):
    issuer.before_reply = lambda _: time.sleep(1)
    bind(link, origin, issuer.settings(), rate_limit={"requests": 2, "per_seconds": 3600})
    assert [fetch(link, origin).status for _ in range(3)] == [200, 200, 429]


def test_a_refusal_is_explained_without_what_the_issuer_echoes(link, origin, issuer):
    secret = bind(link, origin, issuer.settings(client_secret="wrong-one", client_auth="post"))
    replies = [fetch(link, origin) for _ in range(3)]
    assert {reply.status for reply in replies} == {502}
    assert b"401 (invalid_client)" in replies[0].body
    assert b"wrong-one" not in replies[0].body
    assert (len(issuer.forms), origin.requests) == (1, [])
    rotation = {"settings": issuer.settings()}
    expect(link.api.post(f"/v1/secrets/{secret['id']}:rotate", json=rotation), 200)
    assert fetch(link, origin).status == 200


@pytest.mark.parametrize(
    "reply",
    [{"access_token": "a\r\nx-smuggled: 1"}, {"access_token": 7}, "<html>", "x" * 300_000],
    ids=["line-end", "number", "html", "huge"],
)
def test_a_hostile_issuer_puts_nothing_into_a_request(link, origin, issuer, reply):
    issuer.failure = 200, reply
    bind(link, origin, issuer.settings())
    assert (fetch(link, origin).status, origin.requests) == (502, [])


def test_g57_a_token_endpoint_is_held_to_the_rules_of_private_addresses(
    link, origin, outside, issuer, decoy
):
    reached = []
    outside.serve("10.7.7.8", 443, reached.append)
    outside.resolver.point("private-issuer.test", "10.7.7.8")
    for host in ("private-issuer.test", "10.7.7.8"):
        bind(link, origin, issuer.settings(token_url=f"https://{host}/token"))
        assert b"--allow-private" in fetch(link, origin).body
    issuer.origin.answer(fields={"location": f"https://{decoy.name}/token"}, status=307)
    bind(link, origin, issuer.settings())
    assert fetch(link, origin).status == 502
    assert reached == decoy.connections == origin.requests == []


def test_g58_a_rotating_refresh_token_outlasts_restarts(own_server, outside, origin, issuer):
    issuer.lifetime = 1
    own_server.start(*outside.flags)
    settings = issuer.settings(refresh_token=issuer.first)
    with closing(Plugged(own_server.api)) as link:
        secret = bind(link, origin, settings)
        fetch_until(link, origin, lambda: len(issuer.issued) >= 2)

        time.sleep(1)
        asked = threading.Event()
        issuer.before_reply = lambda _: (asked.set(), time.sleep(2))
        pending = meanwhile(fetch, link, origin)
        assert asked.wait(30)
        own_server.stop()  # while the issuer's reply is on its way
        issuer.before_reply = lambda _: None
        own_server.start_again(*outside.flags)
        pending.result()
        assert fetch(link, origin).status == 200

        time.sleep(1)
        own_server.restart(*outside.flags, how=signal.SIGKILL)
        rotation = {"settings": settings}  # the user still has only the first token
        expect(own_server.api.post(f"/v1/secrets/{secret['id']}:rotate", json=rotation), 200)
        assert fetch(link, origin).status == 200
        assert received(origin)[-1] == f"Bearer {issuer.issued[-1]}"
        assert b"refresh-" not in gateway_memory(link.sandbox)
        assert not holds(own_server.state / "airlock.db-wal", [issuer.current.encode()])
    assert len(set(issuer.presented)) == len(issuer.presented) == len(issuer.issued)


def test_g58_a_refresh_token_that_was_refused_or_not_sent_is_kept(link, origin, outside, issuer):
    issuer.origin.context = outside.authority.context("another.test")
    bind(link, origin, issuer.settings(refresh_token=issuer.first))
    assert fetch(link, origin).status == 502
    issuer.origin.context, issuer.failure = None, (503, "")
    fetch_until(link, origin, lambda: issuer.origin.requests)
    issuer.failure = None
    fetch_until(link, origin, lambda: origin.requests)
    assert issuer.presented == [issuer.first]


@pytest.mark.slow
def test_g58_a_refresh_token_whose_answer_was_lost_is_not_sent_again(link, origin, issuer):
    issuer.before_reply = lambda stream: stream.abort()
    secret = bind(link, origin, issuer.settings(refresh_token=issuer.first))
    assert fetch(link, origin).status == 502
    issuer.before_reply = lambda _: None
    time.sleep(36)
    assert b"set the secret again" in fetch(link, origin).body
    assert issuer.presented == [issuer.first]
    rotation = {"settings": issuer.settings(refresh_token=issuer.current)}
    expect(link.api.post(f"/v1/secrets/{secret['id']}:rotate", json=rotation), 200)
    assert fetch(link, origin).status == 200


def test_g56_a_github_apps_token_is_narrowed(server, link, origin, outside, tmp_path):
    github, name = GitHub(fresh_origin(outside, "issuer")), unique_name().replace("-", "_")
    key = tmp_path / "app.pem"
    key.write_bytes(b"\xef\xbb\xbf" + github.pem.replace("\n", "\r\n").encode())
    settings = json.dumps(github.settings(permissions={"contents": "read"}), indent=1)
    argv = ("secret", "set", "--json", "--kind", "github-app", "--key-file", key, name, origin.name)
    secret = json.loads(succeed(server, *argv, input=settings.encode("utf-8-sig")).stdout)
    link.allow(origin.name, rules=[bearer_rule(origin.name, secret)])
    assert fetch(link, origin).status == 200
    assert received(origin) == ["Bearer ghs_installation"]
    assert github.orders == [{"repositories": ["app"], "permissions": {"contents": "read"}}]
    assert github.pem.splitlines()[1].encode() not in gateway_memory(link.sandbox)
    assert "github-app" in succeed(server, "secret", "ls").stdout.decode()
    assert "has settings" in refusal(server, "secret", "set", name, origin.name, input=b"plain")


def test_bad_settings_are_refused(api, issuer):
    github = {"app_id": 1, "installation_id": 1, "private_key": "x", "repositories": ["a"]}
    for status, word, body in [
        (422, "settings", {"kind": "oauth2"}),
        (400, "value", {"kind": "oauth2", "value": "v", "settings": issuer.settings()}),
        (400, "settings", {"value": "v", "settings": issuer.settings()}),
        (422, "scopes", {"kind": "oauth2", "settings": issuer.settings(scopes="a")}),
        (422, "settings", {"kind": "oauth2", "settings": "text"}),
        (400, "https", {"kind": "oauth2", "settings": issuer.settings(token_url="http://a.test")}),
        (400, "client_secret", {"kind": "oauth2", "settings": issuer.settings(client_secret=None)}),
        (400, "--kind", {"value": json.dumps(issuer.settings(), indent=1)}),
        (400, "control", {"kind": "oauth2", "settings": issuer.settings(client_secret="a\r")}),
        (400, "private_key", {"kind": "github-app", "settings": github}),
        (400, "repositories", {"kind": "github-app", "settings": {**github, "repositories": []}}),
        (422, "kind", {"kind": "aws-secrets-manager", "settings": {"secret_arn": "a"}}),
    ]:
        reply = api.post("/v1/secrets", json={"name": "BAD", "hosts": ["a.test"], **body})
        assert (reply.status_code, word in reply.text) == (status, True), reply.text
        assert "s3cret" not in reply.text
    plain = store_secret(api, "value", "a.test")
    expect(api.post(f"/v1/secrets/{plain['id']}:rotate", json={"settings": issuer.settings()}), 400)


def test_an_error_in_the_settings_does_not_repeat_them(server):
    command = ("secret", "set", "--kind", "oauth2", "BROKEN", "a.test")
    error = refusal(server, *command, input=b'{"client_secret" "s3cret"}')
    assert "line 1" in error
    assert "s3cret" not in error
