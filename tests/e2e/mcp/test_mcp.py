"""The MCP tools, through the official SDK: on both transports, and in both eras of the protocol."""

import base64
import json
import os
import re
import signal
import subprocess
import uuid
from contextlib import ExitStack
from urllib.parse import urlencode

import pytest
from egress import policy, store_secret
from harness import BUILD, ENVIRONMENT, PATIENCE, ROOT, SANITIZER_REPORT, eventually, vmm_pid
from mcp_wire import sleeps

from client import expect

VERSIONS = {"legacy": "2025-11-25", "auto": "2026-07-28"}
TOOLS = ["run", "wait", "read_file", "write_file", "fork", "snapshot", "rollback"]
TOOLS += ["history", "rewind", "diff", "list", "delete"]


class Agent:
    def __init__(self, server, way, settings, env):
        transport, mode = way.split("-")
        if transport == "http":
            url = f"{server.url}/mcp?{urlencode(settings)}"
            how = {"url": url, "headers": {"Authorization": f"Bearer {server.token}"}}
        else:
            flags = [f"--{name.replace('_', '-')}={value}" for name, value in settings.items()]
            env = {**ENVIRONMENT, **server.client_env, **env}
            how = {"command": str(BUILD / "airlock"), "args": ["mcp", *flags], "env": env}
        program = [ROOT / "build/peers/mcp/bin/python", ROOT / "tests/mcp/agent.py"]
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        self.process = subprocess.Popen(
            [*program, json.dumps({**how, "mode": mode})], text=True, **pipes
        )
        self.carried, self.version = {}, VERSIONS[mode]

    def reply(self):
        return json.loads(self.process.stdout.readline() or pytest.fail(self.process.stderr.read()))

    def order(self, *words):
        print(json.dumps(words), file=self.process.stdin, flush=True)
        return self.reply()

    def start(self, tool, **arguments):
        self.order("start", tool, {**self.carried, **arguments})

    def finish(self):
        result = self.order("finish")
        assert not result["isError"], result
        self.text, found = result["content"][0]["text"], result["structuredContent"]
        self.carried = {"session": found["session"]} if "session" in found else {}
        return found

    def call(self, tool, **arguments):
        self.start(tool, **arguments)
        return self.finish()

    def refusal(self, tool, **arguments):
        self.start(tool, **arguments)
        result = self.order("finish")
        assert result["isError"], result
        return result["content"][0]["text"]

    def sh(self, command, **arguments):
        result = self.call("run", command=command, **arguments)
        assert result["exit_code"] == 0, result
        return result["stdout"].strip()

    def leave(self):
        if self.process.returncode is None:
            try:
                _, log = self.process.communicate(timeout=60 * PATIENCE)
            finally:
                self.process.kill()
            assert self.process.returncode == 0, log
            assert not SANITIZER_REPORT.search(log), log


@pytest.fixture
def connect(server, api):
    before = set(api.sandbox_ids())

    def new_agent(way, env=None, **settings):
        agent = Agent(server, way, settings, env or {})
        stack.callback(agent.leave)
        assert agent.reply() == agent.version
        return agent

    with ExitStack() as stack:
        yield new_agent
    for each in set(api.sandbox_ids()) - before:
        api.request("DELETE", api.sandbox(each).path)
    eventually(lambda: set(api.sandbox_ids()) <= before)


def is_gone(api, path):
    return api.get(path).status_code == 404


def test_an_agent_goes_back_to_a_step(connect):
    agent = connect("http-auto", record="true")
    agent.sh("echo good >/root/f")
    agent.sh("echo bad >/root/f")
    steps = agent.call("history")["steps"]
    (good,) = [step["step"] for step in steps if "echo good" in step["what"]]
    diff = agent.call("diff", **{"from": good}, path="/root")
    assert diff["changes"] == "modified /root/f\n"
    assert "-good\n+bad\n" in diff["patch"]
    (fork,) = agent.call("fork", at=good, read_only_network=True)["forks"]
    assert agent.sh("cat /root/f", sandbox=fork) == "good"
    undo = agent.call("rewind", step=good)["undo_step"]
    assert agent.sh("cat /root/f") == "good"
    agent.call("rewind", step=undo)
    assert agent.sh("cat /root/f") == "bad"


@pytest.mark.main_path
@pytest.mark.parametrize("way", ["stdio-legacy", "http-legacy", "http-auto"])
def test_an_agent_works_with_no_set_up(api, connect, way):
    agent = connect(way)
    assert [tool["name"] for tool in agent.order("tools")] == TOOLS
    first = agent.call("run", command="echo {a,b} >note; echo out; echo err >&2; exit 3")
    assert (first["exit_code"], first["stdout"], first["stderr"]) == (3, "out\n", "err\n")
    assert "exit_code: 3\nstdout:\nout\nstderr:\nerr\n" in agent.text
    assert bool(agent.carried) == (way == "http-auto")
    assert agent.call("read_file", path="note")["content"] == "a b\n"

    agent.call("write_file", path="/new folder/é&.txt", content="one")
    snapshot = agent.call("snapshot", label="clean")["snapshot"]
    [fork] = agent.call("fork")["forks"]
    agent.call("write_file", path="/new folder/é&.txt", content=" two", append=True)
    assert agent.sh("cat *", cwd="/new folder") == "one two"
    assert agent.sh("cat *", cwd="/new folder", sandbox=fork) == "one"
    agent.call("rollback", snapshot=snapshot)
    assert agent.sh("cat *", cwd="/new folder") == "one"

    listed = agent.call("list")["sandboxes"]
    assert [(s["id"], s["default"], [x["id"] for x in s["snapshots"]]) for s in listed] == [
        (first["sandbox"], True, [snapshot]),
        (fork, False, []),
    ]
    agent.call("delete", id=fork)
    assert is_gone(api, f"/v1/sandboxes/{fork}")

    agent.start("run", command="sleep 777 & wait")
    box = api.sandbox(first["sandbox"])
    eventually(lambda: sleeps(box))
    if way.endswith("legacy"):
        assert agent.order("ping") == {}
    agent.order("cancel")
    eventually(lambda: not sleeps(box))
    assert agent.sh("echo still here") == "still here"

    agent.leave()
    if way == "http-auto":
        stages = box.info()["auto_lifecycle"]["stages"]
        assert [stage["action"] for stage in stages] == ["suspend", "delete"]
    else:
        eventually(lambda: is_gone(api, box.path) and is_gone(api, f"/v1/snapshots/{snapshot}"))


def test_long_and_binary_output(connect):
    agent = connect("http-legacy")
    result = agent.call("run", command="echo first; yes € | head -c 4000000; echo last; seq 9 >&2")
    head, left_out, tail = re.split(
        r"\n\[\.\.\. (\d+) of 4000011 bytes left out \.\.\.\]\n", result["stdout"]
    )
    assert re.fullmatch(r"first\n[€\n]+", head)
    assert re.fullmatch(r"[€\n]+last\n", tail)
    assert len((head + tail).encode()) == 4000011 - int(left_out) <= 16384
    assert result["stderr"].split() == list("123456789")
    assert agent.sh("yes a | head -c 16384") == "a\n" * 8191 + "a"
    assert agent.sh(r"printf 'a\0b\377c\342\202'") == "a?b?c??"

    data = bytes(range(256)) * 200
    agent.call("write_file", path="raw", content=base64.b64encode(data).decode(), encoding="base64")
    start = agent.call("read_file", path="raw", encoding="base64")
    rest = agent.call("read_file", path="raw", encoding="base64", offset=start["next_offset"])
    assert start["left_out"].startswith("18432 of 51200 bytes")
    assert base64.b64decode(start["content"]) + base64.b64decode(rest["content"]) == data
    assert "next_offset" not in rest
    assert "warning" in agent.call("read_file", path="raw")

    agent.call("write_file", path="text", content="€" * 500_000)
    page = agent.call("read_file", path="text")
    assert (page["content"], page["next_offset"]) == ("€" * 10922, 32766)
    for content in ("a\0b", ""):
        agent.call("write_file", path="text", content=content)
        assert agent.sh("wc -c <text") == str(len(content))


def test_mistakes_are_explained_to_the_agent(api, connect):
    agent = connect("stdio-auto")
    for tool, arguments, complaint in [
        ("run", {}, "command is required"),
        ("run", {"command": ["ls"]}, "command must be a string"),
        ("run", {"command": "a\0b"}, "must not hold NUL"),
        ("run", {"command": "ls", "timeout_seconds": 3601}, "from 1 to 3600"),
        ("run", {"command": "ls", "sandbox": "../secrets"}, "no such sandbox"),
        ("run", {"command": "ls", "cwd": "/nowhere"}, "directory"),
        ("read_file", {"path": "/nowhere"}, "/nowhere"),
        ("read_file", {"path": "a", "encoding": "hex"}, "encoding"),
        ("write_file", {"path": "a", "content": "!", "encoding": "base64"}, "base64"),
        ("rollback", {"snapshot": "checkpoint"}, "no such snapshot"),
    ]:
        assert complaint in agent.refusal(tool, **arguments)
    agent.start("set_policy")
    assert agent.order("finish") == {"code": -32602}

    late = agent.call("run", command="sleep 777", timeout_seconds=1)
    assert (late["exit_code"], late["timed_out"]) == (124, True)
    agent.call("fork")
    assert "16 forks" in agent.refusal("fork", count=16)

    agent.sh("echo kept >note; sync; (sleep 1; echo c >/proc/sysrq-trigger) >&- 2>&- &")
    eventually(lambda: api.sandbox(late["sandbox"]).state() == "failed", 60)
    assert agent.sh("cat note") == "kept"
    assert "crashed" in agent.text
    api.sandbox(late["sandbox"]).do("stop")
    assert agent.sh("cat note") == "kept"


@pytest.mark.parametrize("way", ["stdio-legacy", "http-legacy", "http-auto"])
def test_a_command_outlasts_its_call_and_can_be_waited_for(api, connect, way):
    agent = connect(way)
    box = api.sandbox(agent.call("run", command="true")["sandbox"])
    script = "echo before; until rm /go 2>&-; do sleep .2; done; echo after; exit 3"
    arguments = {**agent.carried, "command": script, "wait_seconds": 3}
    result, progress = agent.order("follow", "run", arguments)
    early = result["structuredContent"]
    assert (early["running"], "exit_code" in early) == (True, False)
    assert progress
    assert progress == sorted(set(progress))
    eventually(lambda: agent.call("wait", wait_seconds=1)["stdout"] == "before\n")
    agent.sh("touch /go")
    late = agent.call("wait", process=early["process"])
    assert (late["exit_code"], late["stdout"], "running" in late) == (3, "before\nafter\n", False)
    assert agent.call("wait", process=early["process"], kill=True) == late
    assert "no such command" in agent.refusal("wait", process="../../other")

    # Over HTTP the newer protocol has no way to tell a client's time-out from a cancellation.
    if way == "http-auto":
        agent.call("run", command="sleep 777", wait_seconds=1)
    else:
        assert "code" in agent.order("hurry", "run", {"command": "sleep 777"})
    process = agent.call("wait", wait_seconds=1)["process"]
    eventually(lambda: sleeps(box))
    assert agent.call("wait", process=process, kill=True)["exit_code"] == 137
    assert not sleeps(box)


@pytest.mark.slow
def test_a_long_run_returns_before_a_client_would_give_up(connect):
    agent = connect("stdio-legacy")
    agent.sh("true")
    assert agent.call("run", command="sleep 59; echo done")["running"]
    assert agent.call("wait")["stdout"] == "done\n"


def test_a_call_ends_although_its_guest_is_frozen(api, connect):
    agent = connect("stdio-auto")
    box = api.sandbox(agent.call("run", command="sleep 777", wait_seconds=1)["sandbox"])
    os.kill(pid := vmm_pid(box.id), signal.SIGSTOP)
    try:
        assert "the sandbox does not answer" in agent.refusal("wait", wait_seconds=1)
    finally:
        os.kill(pid, signal.SIGCONT)


@pytest.mark.parametrize("way", ["stdio-auto", "http-legacy"])
def test_the_policy_is_the_configurations_and_cannot_be_widened(api, connect, origin, decoy, way):
    value = uuid.uuid4().hex
    name = "OWN" if way == "stdio-auto" else store_secret(api, value, origin.name)["name"]
    agent = connect(way, {name: value}, allow=origin.name, secret=f"{name}@{origin.name}")
    for tool in agent.order("tools"):
        assert tool["inputSchema"]["additionalProperties"] is False
    for extra in ({"allow": decoy.name}, {"network_policy": policy(default="allow")}):
        assert "no argument" in agent.refusal("run", command="true", **extra)
        assert "no argument" in agent.refusal("fork", **extra)

    fetch = f'echo ${name}; curl -s -H "X-Key: ${name}" https://{origin.name} https://{decoy.name}'
    results = [agent.call("run", command=fetch)]
    [fork] = agent.call("fork")["forks"]
    agent.call("rollback", snapshot=agent.call("snapshot")["snapshot"], sandbox=fork)
    results.append(agent.call("run", command=fetch, sandbox=fork))
    assert [result["stdout"].split()[0] for result in results] == [
        f"airlock-{name}-placeholder"
    ] * 2
    assert [request["x-key"] for request in origin.requests] == [value] * 2
    assert decoy.connections == []
    denied = eventually(lambda: agent.call("run", command=fetch).get("denied_by_network_policy"))
    assert denied == [decoy.name]


def test_an_agent_reaches_only_its_own_session(api, connect, sandbox):
    wide, agent = connect("http-auto", internet="true"), connect("http-auto")
    theirs = wide.call("run", command="true")["sandbox"]
    own = api.sandbox(agent.call("run", command="true")["sandbox"])
    snapshots = [wide.call("snapshot")["snapshot"], sandbox.snapshot(), own.snapshot()]
    mine = agent.call("snapshot")["snapshot"]
    agent.carried, first_session = {}, agent.carried
    neighbour = agent.call("run", command="true")["sandbox"]
    agent.carried = first_session
    [fork] = agent.call("fork")["forks"]
    [copy], [copy_of_fork] = own.fork(), api.sandbox(fork).fork()
    restored = api.create(snapshot=snapshots[2])
    agent.call("delete", id=fork)

    # Even a token that has leaked is of no use under other settings.
    for agent.carried in (wide.carried, first_session):
        for other in (theirs, sandbox.id, neighbour, copy.id, copy_of_fork.id, restored.id):
            for tool, arguments in [
                ("run", {"command": "true"}),
                ("read_file", {"path": "/etc/hostname"}),
                ("write_file", {"path": "a", "content": ""}),
                ("fork", {}),
                ("snapshot", {}),
                ("rollback", {"snapshot": mine}),
            ]:
                assert "has no such" in agent.refusal(tool, sandbox=other, **arguments)
            assert "no such sandbox" in agent.refusal("delete", id=other)
        for snapshot in snapshots:
            assert "no such snapshot" in agent.refusal(
                "rollback", snapshot=snapshot, sandbox=own.id
            )
            assert "no such snapshot" in agent.refusal("delete", id=snapshot)

    [listed] = agent.call("list")["sandboxes"]
    assert (listed["id"], [each["id"] for each in listed["snapshots"]]) == (own.id, [mine])
    agent.call("delete", id=mine)
    assert is_gone(api, f"/v1/snapshots/{mine}")
    assert "no such session" in agent.refusal("list", session="0" * 32)
    for snapshot in snapshots[1:]:
        expect(api.request("DELETE", f"/v1/snapshots/{snapshot}"), 204)


def test_first_calls_that_race_share_a_sandbox_and_a_deleted_one_is_replaced(connect):
    agent = connect("http-legacy")
    for _ in range(4):
        agent.start("run", command="touch old")
    [box] = {agent.finish()["sandbox"] for _ in range(4)}
    agent.call("delete", id=box)
    assert agent.sh("ls") == ""
    assert "new sandbox" in agent.text


@pytest.mark.parametrize("way", ["stdio-legacy", "http-auto"])
def test_a_named_session_outlasts_its_client(connect, way):
    name = uuid.uuid4().hex
    first = connect(way, session=name)
    first.sh("echo kept >note")
    first.leave()
    assert connect(way, session=name).sh("cat note") == "kept"


def test_what_is_abandoned_goes_with_its_forks_and_snapshots(api, connect):
    agent = connect("http-auto", idle_timeout=f"{8 * PATIENCE}s")
    box = agent.call("run", command="true")["sandbox"]
    snapshot = agent.call("snapshot")["snapshot"]
    [fork] = agent.call("fork")["forks"]
    paths = [f"/v1/sandboxes/{box}", f"/v1/sandboxes/{fork}", f"/v1/snapshots/{snapshot}"]
    eventually(lambda: all(is_gone(api, path) for path in paths), 60)


def test_a_sandbox_keeps_its_newest_ephemeral_snapshots(api, sandbox):
    sandbox.do("stop")
    taken = [sandbox.snapshot(ephemeral=True) for _ in range(17)]
    assert api.snapshot_ids(sandbox.path) == taken[:0:-1]
