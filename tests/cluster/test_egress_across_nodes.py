"""Approvals, refresh tokens and neighbours, where the sandboxes are on different nodes."""

import os
import socket
import time
from urllib.parse import urlsplit

from approvals import approve, await_questions, meanwhile
from egress import bearer_rule, set_policy
from harness import eventually
from http_ends import Wire
from issuers import OAuth2, store_minted
from neighbours import dial, greeting, reaching, serve_echo
from origins import fetch, fresh_origin, received


def test_any_api_server_answers_a_question(links, origin):
    one, other = links
    one.allow(default="ask")
    for once in (True, False):
        reply = meanwhile(fetch, one, origin, target=f"/{once}")
        approve(other.api, *await_questions(one.sandbox), once=once)
        assert reply.result().status == 200
    assert fetch(one, origin).status == 200


def test_g58_two_nodes_never_use_a_refresh_token_twice(links, origin, outside):
    issuer = OAuth2(fresh_origin(outside, "issuer"), lifetime=2)
    issuer.before_reply = lambda _: time.sleep(0.3)
    settings = issuer.settings(refresh_token=issuer.first)
    secret = store_minted(links[0].api, "oauth2", settings, origin.name)

    def use(link):
        link.allow(origin.name, rules=[bearer_rule(origin.name, secret)])
        while len(issuer.presented) < 8:
            assert fetch(link, origin).status == 200

    for user in [meanwhile(use, link) for link in links]:
        user.result()
    assert len(set(issuer.presented)) == len(issuer.presented) == len(issuer.issued)
    assert {each.removeprefix("Bearer ") for each in received(origin)} <= set(issuer.issued)


def test_a_neighbour_on_another_node_is_reached_woken_and_followed(cluster, links):
    db = serve_echo(cluster.api.create(name="db"))
    link = next(each for each in links if cluster.node_of(each.sandbox) is not cluster.node_of(db))
    set_policy(link.sandbox, reaching("db", 5432))
    data = os.urandom(1 << 20)
    with dial(link, "db") as wire:
        reply = meanwhile(wire.rest)
        wire.send(data)
        wire.socket.shutdown(socket.SHUT_WR)
        assert reply.result() == b"hi" + data + b"bye"
    [address] = link.resolve("db.sandbox.internal")
    assert greeting(link, address, 5433) == b""

    db.do("suspend")
    assert greeting(link, address) == b"hi"
    first_node = cluster.node_of(db)
    with cluster.avoiding(first_node):
        eventually(lambda: cluster.node_of(db) not in (None, first_node), 120)
        eventually(lambda: greeting(link, address) == b"hi", 60)


def test_g60_a_client_cannot_pass_for_a_neighbour(cluster):
    db = serve_echo(cluster.api.create())
    url = urlsplit(cluster.api.url)
    forged = {"Airlock-Neighbour": f"{db.id} {db.id} 5432 {'0' * 64}"}
    authority = f"5432-{db.id.replace('_', '-')}.localhost:80"
    with Wire(socket.create_connection((url.hostname, url.port))) as wire:
        assert wire.get(authority, forged, "CONNECT", authority).status == 401
