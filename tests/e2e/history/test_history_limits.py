"""The limits of histories, webhooks and recordings, just past their edges."""

import json
from concurrent.futures import ThreadPoolExecutor

from egress import policy
from guest_files import Files
from registries import Origin
from steps import checkpoint_after, last_step

from client import expect

MIB = 1 << 20


def test_long_arguments_are_cut(shared_sandbox):
    fitting = 16384 - len('"true",') - len('"",')
    for length, is_cut in [(fitting, False), (fitting + 1, True)]:
        shared_sandbox.run(["true", "x" * length])
        assert last_step(shared_sandbox).get("is_cut", False) == is_cut


def test_webhooks_are_limited_in_number_and_length(stranger, outside):
    receiver = Origin(outside, "many.hooks.test", lambda _: (204, {}, b""))
    url = f"https://{receiver.name}/".ljust(2048, "x")
    expect(stranger.post("/v1/webhooks", json={"url": url + "x"}), 400)
    hooks = [expect(stranger.post("/v1/webhooks", json={"url": url}), 201) for _ in range(32)]
    expect(stranger.post("/v1/webhooks", json={"url": url}), 409)
    for hook in hooks:
        expect(stranger.request("DELETE", f"/v1/webhooks/{hook['id']}"), 204)


def test_a_budget_has_bounds(api):
    for mib in (15, 1048577):
        expect(api.post("/v1/sandboxes", json={"record": True, "record_budget_mib": mib}), 400)


def test_a_full_recording_fails_nothing_and_is_named(server, api, outside):
    large = Origin(outside, "large.replay.test", lambda _: (200, {}, bytes(2 * MIB)))
    box = api.create(record=True, record_budget_mib=16, network_policy=policy(large.name))
    assert box.sh(f"curl -s https://{large.name}/ | wc -c") == str(2 * MIB)
    Files(box).write("/root/large", bytes(2 * MIB))
    assert box.sh("wc -c </root/large") == str(2 * MIB)
    last_step(box)
    report = json.loads(server.cli("replay", "--json", box.id).stdout)
    unrecorded = sorted(each["what"] for each in report["unrecorded"])
    assert unrecorded == [
        "some of its input: the recording is full",
        "the traffic after the recording was full",
    ]


def test_a_fifth_diff_at_once_is_refused(api):
    box = api.create(record=True)
    body = {"from": 1, "to": checkpoint_after(box, "touch /root/f"), "patch": False}
    with ThreadPoolExecutor(5) as pool:
        replies = pool.map(lambda _: api.post(f"{box.path}:diff", json=body), range(5))
    assert sorted(reply.status_code for reply in replies) == [200] * 4 + [429]
