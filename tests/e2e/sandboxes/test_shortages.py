"""A command that runs out of memory or disk is told which command helps, and that one does."""

from harness import VMM, refusal, succeed
from mcp_wire import begin, client_of, post, request, run

MORE_MEMORY = f"airlock resize {'--restart ' if VMM == 'qemu' else ''}--memory 1G"
HOG = "python3 -c '[bytearray(1) * (20 << 20) for _ in range(26)]'"
FILL = "head -c 80M /dev/zero > /root/large"


def last_line(result):
    return result.stderr.decode().splitlines()[-1]


def follow(server, advice):
    succeed(server, *advice.rpartition(": airlock ")[2].split())


def test_the_command_line_names_a_resize_that_helps(server, api, tmp_path):
    box = api.create(resources={"disk_mib": 64})

    def execute(script):
        return server.cli("exec", box.id, "sh", "-c", script)

    assert execute("exit 137").stderr == execute("echo No space left on device").stderr == b""
    in_memory = execute("echo '/dev/shm/a: No space left on device' >&2; exit 1")
    assert "too little memory" in last_line(in_memory)
    cleaned_up = execute(f"{FILL} || {{ rm /root/large; exit 1; }}")
    assert last_line(cleaned_up).startswith("airlock: the sandbox's disk may be too small")
    full = last_line(execute(f"{FILL} 2>&-"))
    assert full.endswith(f"disk is full; for more: airlock resize --disk 128M {box.id}")
    assert execute("true").stderr == b""
    (tmp_path / "file").write_bytes(b"x" * (4 << 20))
    copy = refusal(server, "cp", tmp_path / "file", f"{box.id}:/root/")
    assert copy.endswith(f"airlock resize --disk SIZE {box.id}")
    follow(server, full)
    box.sh(FILL)

    refused = last_line(execute("python3 -c 'bytearray(2 << 30)'"))
    assert refused.startswith("airlock: the sandbox may have too little memory")
    killed = last_line(execute(HOG))
    assert killed.endswith(f"was killed; for more: {MORE_MEMORY} {box.id}")
    follow(server, killed)
    box.sh(HOG)


def test_a_run_names_its_own_flag(server, api):
    for flags in ([], ["-t"]):
        result = server.cli("run", *flags, "--disk", "64M", "sh", "-c", FILL)
        assert last_line(result).endswith("disk is full; for more, run it with --disk 128M")


def test_an_agent_is_told_what_to_ask_its_user_for(server, api):
    def call(message):
        return post(http, message, {"Accept": "application/json"}).json()["result"]

    with client_of(server) as http:
        http.params = {"disk_mib": 64}
        begin(http)
        assert "next" not in call(run("false"))["structuredContent"]
        result = call(run(f"{HOG}; {FILL}"))["structuredContent"]
        assert f"{MORE_MEMORY} {result['sandbox']}" in result["next"]
        assert f"airlock resize --disk 128M {result['sandbox']}" in result["next"]

        arguments = {"path": "/root/more", "content": "x" * (3 << 20)}
        written = call(request("tools/call", name="write_file", arguments=arguments))
        assert written["isError"]
        assert "airlock resize --disk SIZE" in written["content"][0]["text"]
