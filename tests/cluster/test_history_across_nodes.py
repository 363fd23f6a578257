"""Histories, events and recordings, when sandboxes move and nodes are lost."""

import json

from egress import policy
from harness import eventually, printed
from scenes import take_away
from steps import checkpoint_after, last_step, org_events, output_of_step


def test_a_recording_moves_with_its_sandbox(cluster, api, origin):
    server = cluster.servers[1]
    box = api.create(record=True, network_policy=policy(origin.name))
    early = checkpoint_after(box, f"curl -fs https://{origin.name}/ >/root/f")
    checkpoint_after(box, "echo again >>/root/f")
    home = cluster.node_of(box)
    printed(server, "node", "drain", home.name)
    eventually(lambda: not home.holds(box))
    take_away(cluster, home, "without power")

    origin.requests.clear()
    report = json.loads(printed(server, "replay", "--json", box.id))
    assert (report["result"], origin.requests) == ("same", [])
    assert api.sandbox(report["sandbox_id"]).sh("cat /root/f") == "helloagain"
    changed = printed(server, "diff", "--name-status", "--from", str(early), box.id)
    assert changed == "M  /root/f"
    printed(server, "rewind", box.id, str(early))
    assert box.sh("cat /root/f") == "hello"


def test_a_lost_node_leaves_the_history_and_an_event(cluster, api):
    box = api.create(record=True)
    checkpoint_after(box, "echo kept")
    place, _ = org_events(api)[-1]
    home = cluster.node_of(box)
    take_away(cluster, home, "without power")
    home.await_state("lost")

    ((_, event),) = eventually(lambda: org_events(cluster.servers[1].api, place))
    assert (event["type"], event["sandbox_id"]) == ("sandbox.failed", box.id)
    assert output_of_step(box, last_step(box)) == b"kept\n"
    assert last_step(box, "state")["reason_code"] == "node_lost"
