"""Running a recorded sandbox again, with its requests answered from the recording."""

import json
import secrets
import uuid

import pytest
from egress import placeholder_rule, policy, store_secret
from guest_files import Files
from harness import holds, printed
from registries import Origin, python_index
from sockets import BASH
from steps import checkpoint_after, last_step
from volumes import Volume

from client import Session, expect

AGENT = """
import json, os, subprocess, sys, urllib.request
from tidy import tidy

for turn in range(3):
    body = json.dumps({"turn": turn, "request_id": os.urandom(8).hex()}).encode()
    headers = {"Authorization": "Bearer " + os.environ["TOKEN"]}
    with urllib.request.urlopen(urllib.request.Request(sys.argv[1], body, headers)) as reply:
        words = [line[6:].decode() for line in reply if line.startswith(b"data: ")]
    open(f"answer-{turn}.txt", "w").write(tidy(words))
    subprocess.run(["git", "add", "."], check=True)
"""
TREE = "git -C /work write-tree"


def answer_at_random(stream):
    stream.finish()
    stream.begin([("content-type", "text/event-stream")])
    for _ in range(5):
        stream.write(f"data: {secrets.token_hex(4)}\n\n".encode())
    stream.end()


def replay(server, box, *flags):
    result = server.cli("replay", "--json", *flags, box.id)
    assert result.stdout, result.stderr
    report = json.loads(result.stdout)
    assert (report["outcome"], result.returncode) == ("succeeded", report["result"] == "diverged")
    return box.api.sandbox(report["sandbox_id"]), report


def differences(report):
    return [(each["step"], each["kind"]) for each in report["differences"]]


@pytest.mark.main_path
def test_an_agent_ends_in_the_same_tree_with_every_mock_off(server, api, outside, origin):
    origin.handler = answer_at_random
    page, wheel = python_index("tidy", "tidy = ''.join", "https://wheels.replay.test")
    mocks = [
        Origin(outside, "index.replay.test", page),
        Origin(outside, "wheels.replay.test", wheel),
    ]
    key = uuid.uuid4().hex
    secret = store_secret(api, key, origin.name)
    hosts = [origin.name, *(mock.name for mock in mocks)]
    rules = [placeholder_rule(origin.name, secret)]
    box = api.create(record=True, network_policy=policy(*hosts, rules=rules))
    box.sh(f"pip install -q --index-url https://{mocks[0].name}/simple tidy; git init -q /work")
    Files(box).write("/root/agent.py", AGENT.encode())
    box.sh(f"python3 /root/agent.py https://{origin.name}/v1/chat", cwd="/work")
    tree = box.sh(TREE)
    assert [request["authorization"] for request in origin.requests] == [f"Bearer {key}"] * 3
    traffic = server.state / "machines" / box.id / "traffic"
    assert holds(traffic, [b"airlock-TOKEN-placeholder"])
    assert not holds(traffic, [key.encode()])

    origin.renew()
    for host in hosts:
        outside.resolver.point(host)
    expect(api.request("DELETE", f"/v1/secrets/{secret['id']}"), 204)
    requests_before = [len(mock.received) for mock in mocks]
    again, report = replay(server, box)
    assert report["result"] != "diverged", report
    assert again.sh(TREE) == tree
    assert len(again.sh("cat /work/answer-*.txt").split()) == 15
    assert (origin.connections, [len(mock.received) for mock in mocks]) == ([], requests_before)


def test_what_was_not_recorded_is_refused_or_goes_live(server, api, origin):
    box = api.create(record=True, network_policy=policy(origin.name))
    first = checkpoint_after(box, f"curl -fs https://{origin.name}/fixed >/root/fixed")
    box.sh("head -c 8 /dev/urandom | od -An -x")
    random_output = last_step(box)["step"]
    box.sh(f"curl -fs -X $(tr -dc A-Z </dev/urandom | head -c 9) https://{origin.name}/")
    random_request = last_step(box)["step"]
    origin.requests.clear()

    again, report = replay(server, box)
    assert report["result"] == "diverged"
    assert differences(report)[0] == (random_output, "output")
    assert (random_request, "exit") in differences(report)
    assert again.sh("cat /root/fixed") == "hello"
    assert origin.requests == []

    _, report = replay(server, box, "--live", "--from", str(first))
    assert (random_request, "exit") not in differences(report)
    assert origin.targets == ["/"]


def test_input_and_file_changes_are_repeated(server, api):
    box = api.create(record=True)
    server.cli("exec", "-i", box.id, "sh", "-c", "cat >/root/piped", input=b"piped\n")
    printed(server, "files", "mv", f"{box.id}:/root/piped", f"{box.id}:/root/moved")
    with Session(box, "terminal", **BASH).socket() as socket:
        socket.expect(b"ready> ")
        socket.type(b"echo typed >/root/typed; exit\n")
        socket.until("process_exited")
    last_step(box, "terminal")
    again, report = replay(server, box)
    assert report["result"] != "diverged", report
    assert again.sh("cat /root/moved /root/typed").split() == ["piped", "typed"]


def test_what_could_not_be_recorded_is_named(server, api, origin):
    volume = Volume(api)
    box = volume.sandbox(record=True, network_policy=policy(origin.name, exempt=[origin.name]))
    box.sh(f"curl -ks https://{origin.name}/; echo once >>/v/f")
    last_step(box)
    origin.connections.clear()
    _, report = replay(server, box)
    assert origin.name in json.dumps(report["unrecorded"])
    assert "the volume at /v" in json.dumps(report["unrecorded"])
    assert (origin.connections, box.sh("cat /v/f")) == ([], "once")
    box.delete()
    volume.delete()


def test_a_replay_leaves_out_what_a_rewind_has_undone(server, api):
    box = api.create(record=True)
    kept = checkpoint_after(box, "echo kept >>/root/f")
    box.sh("echo undone >>/root/f")
    printed(server, "rewind", box.id, str(kept))
    box.sh("echo after >>/root/f")
    again, report = replay(server, box)
    assert (report["result"], again.sh("cat /root/f").split()) == ("same", ["kept", "after"])
