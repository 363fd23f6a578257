"""Variables and the values in network policies are not in the database for anyone to read."""

import uuid

import pytest
from e2b_wire import E2b
from egress import policy, set_policy
from harness import holds, unique_name
from origins import fetch

from client import expect


def rule_with(host, value):
    binding = {"header_name": "authorization", "value": value}
    return {
        "rule_id": "plain",
        "destination": {"exact_host": host},
        "credential_header_bindings": [binding],
    }


@pytest.mark.main_path
def test_no_variable_or_header_value_is_stored_in_the_clear(server, api, link, origin):
    mark = uuid.uuid4().hex
    box = api.create(env={"OWN": f"{mark}-own"}, name=(name := unique_name()))
    assert box.sh("echo $OWN $ONCE", env={"ONCE": f"{mark}-once"}) == f"{mark}-own {mark}-once"
    with_value = policy(origin.name, rules=[rule_with(origin.name, f"Bearer {mark}")])
    set_policy(box, with_value)
    snapshot = box.snapshot(snapshot_type="disk")
    expect(api.post("/v1/templates", json={"name": name, "network_policy": with_value}), 201)
    with E2b(server) as e2b:
        rules = {origin.name: [{"transform": {"headers": {"X-Note": f"{mark}-e2b"}}}]}
        e2b.create(envVars={"E2B": mark}, network={"rules": rules})
    set_policy(link.sandbox, with_value)

    files = list(server.state.glob("airlock.db*"))
    assert any(holds(each, [name.encode()]) for each in files), "these are not the right files"
    assert not [each for each in files if holds(each, [mark.encode()])]
    assert mark not in server.log()

    assert fetch(link, origin).status == 200
    assert origin.requests[0]["authorization"] == f"Bearer {mark}"
    assert api.create(snapshot=snapshot).sh("echo $OWN") == f"{mark}-own"
    api.request("DELETE", f"/v1/snapshots/{snapshot}")
    api.request("DELETE", f"/v1/templates/{name}")
