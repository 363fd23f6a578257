"""A secret is one thing, however many nodes use it."""

import itertools
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from duplex import open_websocket
from egress import bearer_rule, store_secret
from harness import eventually
from http_ends import TIMEOUT, Cut
from origins import connect, fetch, received

from client import expect


def inject(links, origin, value, **more):
    secret = store_secret(links[0].api, value, origin.name, **more)
    for link in links:
        link.allow(origin.name, rules=[bearer_rule(origin.name, secret)])
    return secret


def rotate(api, secret, value):
    return api.post(f"/v1/secrets/{secret['id']}:rotate", json={"value": value})


def test_it_is_injected_masked_audited_and_revoked_on_both_nodes(links, origin):
    secret = inject(links, origin, "sk-0123456789")
    origin.answer(b"sk-0123456789")
    assert [fetch(link, origin).body for link in links] == [b"*" * 13] * 2
    for link in links:
        eventually(lambda link=link: link.audit(kind="secret", secret=secret["id"]))
    assert links[1].api.request("DELETE", f"/v1/secrets/{secret['id']}").is_success
    assert [fetch(link, origin).status for link in links] == [403, 403]
    assert received(origin) == ["Bearer sk-0123456789"] * 2


def test_its_revocation_cuts_what_it_opened_on_both_nodes(links, origin):
    secret = inject(links, origin, "sk-0123456789")
    with connect(links[0], origin) as one, connect(links[1], origin) as other:
        sockets = [(near, open_websocket(near, origin)) for near in (one, other)]
        body = {"value": "renewed", "hosts": [origin.name]}
        expect(links[0].api.post(f"/v1/secrets/{secret['id']}:rotate", json=body), 200)
        for near, far in sockets:
            far.send_frame(b"still open")
            assert near.take_message() == b"still open"
        assert links[1].api.request("DELETE", f"/v1/secrets/{secret['id']}").is_success
        assert [end.rest() for ends in sockets for end in ends] == [b""] * 4


def test_a_node_that_cannot_hear_of_a_revocation_cuts_what_it_opened(cluster, links, origin):
    inject(links, origin, "sk-0123456789")
    nodes = [cluster.node_of(link.sandbox) for link in links]
    with connect(links[0], origin) as one, connect(links[1], origin) as other:
        for near in (one, other):
            open_websocket(near, origin)
            near.socket.settimeout(6 * TIMEOUT)
        nodes[0].kill()
        cluster.lan.isolate(nodes[1].host)
        assert (one.rest(), other.rest()) == (b"", b"")
    cluster.lan.heal()
    cluster.start()


def test_its_rate_limit_holds_across_nodes(links, origin):
    def burst(link):
        with connect(link, origin, "h2") as client:
            streams = [client.open("/", method="GET", end=True) for _ in range(6)]
            return [stream.finish().status for stream in streams]

    inject(links, origin, "paid", rate_limit={"requests": 7, "per_seconds": 86400})
    with ThreadPoolExecutor() as pool:
        statuses = sorted(itertools.chain(*pool.map(burst, links)))
    assert statuses == [200] * 7 + [429] * 5
    assert received(origin) == ["Bearer paid"] * 7


def test_no_node_uses_the_old_value_once_a_rotation_is_acknowledged(cluster, links, origin):
    def keep_asking(number):
        with connect(links[number], origin) as client:
            while not done.is_set():
                assert client.get(f"/{number}/{acknowledged}").status == 200

    secret, acknowledged, done = inject(links, origin, "value-0"), 0, threading.Event()
    with ThreadPoolExecutor() as pool:
        askers = [pool.submit(keep_asking, number) for number in range(2)]
        try:
            for turn in range(1, 9):
                expect(rotate(cluster.servers[turn % 2].api, secret, f"value-{turn}"), 200)
                acknowledged = turn
                eventually(lambda t=turn: {f"/0/{t}", f"/1/{t}"} <= set(origin.targets))
        finally:
            done.set()
    for asker in askers:
        asker.result()
    for request in origin.requests:
        assert int(request["authorization"][-1]) >= int(request.target[-1]), request


def test_nor_does_a_node_that_could_not_be_told(cluster, links, origin):
    secret, cut_off = inject(links, origin, "old"), links[1]
    node = cluster.node_of(cut_off.sandbox)
    with connect(cut_off, origin) as client:
        assert client.get().status == 200
        cluster.lan.isolate(node.host)
        expect(rotate(cluster.api, secret, "new"), 200)
        with suppress(Cut, OSError):
            client.get()
    assert fetch(links[0], origin).status == 200
    assert received(origin) == ["Bearer old", "Bearer new"]
