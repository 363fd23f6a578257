"""The audit log blames the policy only for what the policy has refused."""

from harness import PATIENCE, eventually
from http_ends import Wire
from origins import CLIENT_FIRST, connect


def test_a_client_that_is_slow_to_speak_is_told_of_the_time_out(link, origin, decoy):
    def reasons():
        records = link.audit(kind="tcp", decision="deny")
        found = {(each["host"], each["port"]): each["reason"] for each in records}
        return found if len(found) >= 4 else None

    link.allow(origin.name)
    link.resolve(origin.name)
    link.connect(origin.address, 443).close()
    shaken = origin.alias(f"shaken.{origin.name}")
    link.allow(origin.name, shaken)
    silent = [Wire(link.connect(origin.address, port)) for port in (80, 443)]
    silent += [connect(link, origin, name=shaken), Wire(link.connect(decoy.address, CLIENT_FIRST))]
    for wire in silent:
        with wire:
            wire.socket.settimeout(45 * PATIENCE)
            assert wire.rest() == b""

    found = eventually(reasons)
    assert "to egress.allow" in found.pop((decoy.address, CLIENT_FIRST))
    assert found.keys() == {(origin.name, 80), (origin.name, 443), (shaken, 443)}
    assert set(found.values()) == {
        "timed out: the client sent no request or TLS handshake in its first 30 s"
    }
    assert sum(each["count"] for each in link.audit(kind="tcp", host=origin.name)) == 2
