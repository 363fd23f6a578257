"""--allow-git, with real git and Git LFS against git's own server."""

import json
from functools import partial

import pytest
from guest_files import Files
from harness import succeed, unique_name
from origins import connect, fetch
from peers import BUILT
from registries import Origin, git, git_backend

REPOSITORIES = ["team/app", "team/lib", "team/app-old", "other/app"]
ZEROS, SOME_ID = "0" * 40, "1" * 40


class Forge(Origin):
    """It also keeps LFS objects, through LFS's batch API and its basic transfers."""

    def __init__(self, outside, folder):
        self.folder, self.objects, self.backend = folder, {}, git_backend(folder)
        super().__init__(outside, f"{unique_name()}.test", self.serve)
        git(folder, "init", "-q", "-b", "main", "first")
        git(folder / "first", "commit", "-q", "--allow-empty", "-m", "first")
        for name in REPOSITORIES:
            git(folder, "clone", "-q", "--bare", "first", f"{name}.git")

    def serve(self, request):
        repository, _, endpoint = request.path.partition("/info/lfs/")
        if not endpoint:
            return self.backend(request)
        if endpoint == "objects/batch":
            batch = json.loads(request.body)
            url = f"https://{self.name}{repository}/info/lfs/objects"
            for each in batch["objects"]:
                each["actions"] = {batch["operation"]: {"href": f"{url}/{each['oid']}"}}
            reply = json.dumps({"objects": batch["objects"]}).encode()
            return 200, {"content-type": "application/vnd.git-lfs+json"}, reply
        if request.method == "PUT":
            self.objects[endpoint] = request.body
        return (200, {}, self.objects[endpoint]) if endpoint in self.objects else (404, {}, b"")

    def refs(self, name):
        listing = git(self.folder / f"{name}.git", "for-each-ref", "--format=%(refname)")
        return listing.decode().split()


@pytest.fixture
def forge(outside, tmp_path):
    return Forge(outside, tmp_path)


def allow_git(server, box, *rules):
    succeed(server, "policy", "set", box.id, *(f"--allow-git={rule}" for rule in rules))


def works(box, version, folder, command):
    script = f"mkdir -p {folder} && cd {folder} && git -c protocol.version={version} {command}"
    return box.run(script).exit_code == 0


@pytest.mark.parametrize("version", [0, pytest.param(2, marks=pytest.mark.main_path)])
def test_g49_a_repository_can_be_read_and_not_written(server, shared_sandbox, forge, version):
    box, url, folder = shared_sandbox, f"https://{forge.name}", f"/tmp/{unique_name()}"
    allow_git(server, box, f"{forge.name}/team/app")
    run = partial(works, box, version, folder)
    assert run(f"clone {url}/team/app.git .")
    assert run(f"fetch --depth=1 {url}/team/app")
    assert forge.values("git-protocol") == {"version=2" if version else None}

    forge.received.clear()
    assert b"only a git rule with :write" in box.run("git push origin main:new", cwd=folder).stderr
    assert not run(f"push https://me:mine@{forge.name}/other/app.git main:new")
    assert not run(f"ls-remote {url}/team/app-old.git")
    assert forge.received == []

    allow_git(server, box, f"{forge.name}/team")
    assert run(f"ls-remote {url}/team/lib.git")
    assert not run(f"ls-remote {url}/other/app.git")


@pytest.mark.parametrize("version", [0, 2])
def test_g50_a_push_reaches_only_the_allowed_branches(server, shared_sandbox, forge, version):
    box, folder = shared_sandbox, f"/tmp/{unique_name()}"
    allow_git(server, box, f"{forge.name}/team/app:write=agent/*,dev")
    run = partial(works, box, version, folder)
    assert run(f"clone --depth=1 https://{forge.name}/team/app.git .")
    # Git sends a pack of over 1 MiB in chunks, after a request that only tests its login.
    box.sh("head -c 2M /dev/urandom >large && git add large && git commit -qm large", cwd=folder)
    for refs in "main", "main:agent/one main:devel", "main:refs/tags/dev", ":main":
        assert not run(f"push origin {refs}"), refs
    assert all(len(each.body) <= 4 for each in forge.received if "receive" in each.path)
    assert run("push origin main:agent/one main:dev")
    assert forge.refs("team/app") == ["refs/heads/agent/one", "refs/heads/dev", "refs/heads/main"]

    allow_git(server, box, f"{forge.name}/team/app:write")
    assert run("push origin main:refs/tags/v1")
    assert "refs/tags/v1" in forge.refs("team/app")


def test_g49_lfs_files_follow_their_repository(server, sandbox, forge):
    Files(sandbox).put("/usr/bin/git-lfs", (BUILT / "git-lfs").read_bytes())
    url = f"https://{forge.name}/team/app"
    allow_git(server, sandbox, f"{forge.name}/team/app:write=main")
    sandbox.sh(f"""set -e
        chmod +x /usr/bin/git-lfs && git lfs install && git clone -q {url} one && cd one
        git lfs track '*.bin' && echo kept-apart >a.bin && git add . && git commit -qm a
        git push -q origin main""")
    assert list(forge.objects.values()) == [b"kept-apart\n"]

    allow_git(server, sandbox, f"{forge.name}/team/app")
    assert sandbox.sh(f"git clone -q {url} two && cat two/a.bin") == "kept-apart"
    forge.received.clear()
    assert sandbox.run("cd two && git lfs push --all origin").exit_code != 0
    assert [each for each in forge.received if b"upload" in each.body or each.method == "PUT"] == []


def packets(*lines):
    return b"".join(b"%04x" % (len(line) + 4) + line.encode() for line in lines)


def update(ref):
    return f"{ZEROS} {SOME_ID} {ref}"


@pytest.mark.parametrize("how", ["https", "h2"])
def test_g50_a_forged_body_does_not_get_past(link, origin, how):
    link.allow({"git": f"{origin.name}/team/app", "write": True, "branches": ["agent/*"]})
    allowed = update("refs/heads/agent/a") + "\0report-status"

    def push(body, fields=()):
        with connect(link, origin, how) as client:
            return client.post("/team/app.git/git-receive-pack", body, fields).status

    for body in [
        packets(allowed, update("refs/heads/main")) + b"0000",
        packets(update("refs/heads/agent/../main")) + b"0000",
        packets(update("refs/heads/agent/a refs/heads/main")) + b"0000",
        packets("push-cert\0", update("refs/heads/agent/a")) + b"0000",
        packets(allowed) + b"0001" + packets(update("refs/heads/main")) + b"0000",
        packets(allowed),
    ]:
        assert push(body) == 403, body
    good = packets(allowed) + b"0000PACK"
    assert push(good, {"content-encoding": "gzip"}) == 403
    assert push(good) == 200
    assert [bytes(each.body) for each in origin.requests] == [good]


def test_g49_a_git_rule_opens_nothing_else_of_its_host(link, origin):
    link.allow({"git": f"{origin.name}/team"})
    for method, target in [
        ("GET", "/team/app"),
        ("GET", "/team/app.git/info/refs?service=git-receive-pack"),
        (
            "GET",
            "/team/app.git/info/refs?service=git-receive-pack&x=/info/refs?service=git-upload-pack",
        ),
        ("GET", "/team/../other/app.git/info/refs?service=git-upload-pack"),
        ("POST", "/team/app/issues/new/git-upload-pack"),
        ("POST", "/team/app/-/create/a.git/git-upload-pack"),
        ("POST", "/team/app.git/git-receive-pack?/git-upload-pack"),
        ("POST", "/team/app.git/info/lfs/locks"),
        ("PUT", "/team/app.git/info/lfs/objects/1"),
    ]:
        assert fetch(link, origin, target=target, method=method).status == 403, target
    for body in b'{"operation":"upload"}', b'{"operation":"download","Operation":"upload"}':
        with connect(link, origin) as client:
            assert client.post("/team/app.git/info/lfs/objects/batch", body).status == 403
    assert origin.connections == []
    in_subgroup = "/team/group/app.git/info/refs?service=git-upload-pack"
    assert fetch(link, origin, target=in_subgroup).status == 200


def test_a_suggestion_keeps_the_limit_on_branches(server, sandbox, forge):
    allow_git(server, sandbox, f"{forge.name}/team:write=agent/*")
    url = f"https://{forge.name}/team"
    sandbox.sh(
        f"git ls-remote {url}/lib && git clone {url}/app && git -C app push origin main:agent/a"
    )
    suggested = json.loads(succeed(server, "policy", "suggest", sandbox.id).stdout)
    assert suggested["egress"]["allow"] == [
        {"git": f"{forge.name}:443/team/lib.git", "write": False},
        {"git": f"{forge.name}:443/team/app.git", "write": True, "branches": ["agent/*"]},
    ]
