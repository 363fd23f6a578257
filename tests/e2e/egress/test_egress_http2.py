"""What HTTP/2's own specifications ask of a gateway."""

import pytest
from egress import placeholder_rule, store_secret
from hpack import NeverIndexedHeaderTuple
from origins import connect, fetch

GOAWAY_WITHOUT_ERROR = b"\0\0\x08\x07\0\0\0\0\0" + b"\0\0\0\x01" + bytes(4)


@pytest.fixture
def origin_speaks():
    return "h2"


@pytest.mark.parametrize("status", ["000", "051"])
def test_a_status_below_100_is_a_bad_reply(link, origin, status):
    link.allow(origin.name)
    origin.handler = lambda stream: stream.begin(status=status)
    assert fetch(link, origin, "h2").status == 502


def test_secrets_and_what_the_guest_marks_are_never_compressed(link, origin):
    secret = store_secret(link.api, "swordfish", origin.name)
    rule = placeholder_rule(origin.name, secret)
    rule["credential_header_bindings"] = [{"header_name": "x-bound", "secret": secret["name"]}]
    link.allow(origin.name, rules=[rule])
    with connect(link, origin, "h2") as client:
        marked = [
            NeverIndexedHeaderTuple("x-own", "1"),
            NeverIndexedHeaderTuple("cookie", "a" * 99),
        ]
        assert client.get("/", [*marked, ("x-plain", "2")]).status == 200
    [request] = origin.requests
    kept_out = {each[0] for each in request.fields if isinstance(each, NeverIndexedHeaderTuple)}
    assert kept_out == {"x-bound", "x-own", "cookie"}


@pytest.mark.slow
@pytest.mark.timeout(600)
def test_an_idle_connection_ends_with_goaway(link, origin):
    link.allow(origin.name)
    with connect(link, origin, "h2") as client:
        assert client.get().status == 200
        client.reader.join()
        assert client.raw.endswith(GOAWAY_WITHOUT_ERROR)
