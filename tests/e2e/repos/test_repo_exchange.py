"""diff, pull and push."""

import os
import shlex

import pytest
from checkouts import Checkout

TOOL = "/dev/.airlock/tools/bin/workspace"
BRANCH_FILES = (".git/objects/", "refs/heads/airlock/")


@pytest.mark.main_path
def test_a_pull_brings_commits_and_uncommitted_work_and_changes_nothing_else(checkout):
    box = checkout.send()
    box.sh("""echo fixed >a.txt && git commit -qam Fix && git tag theirs && rm src/b.txt
        echo new >new.txt && git add new.txt && echo key >.env
        mkdir -p .git/hooks && echo evil >.git/hooks/pre-commit""")
    listed = checkout.succeed("diff", "--name-status", box.name).stdout
    assert listed == b"M\ta.txt\nA\tnew.txt\nD\tsrc/b.txt\n"
    assert b"-one\n+fixed\n" in checkout.succeed("diff", box.name, "a.txt").stdout

    checkout.write({"a.txt": "a newer edit\n"})
    before, guest_status = checkout.contents(*BRANCH_FILES), box.sh("git status --porcelain")
    said = checkout.succeed("pull", box.name).stdout.decode()
    assert said == f"{box.branch}: 2 commits, the last of uncommitted work\n"
    assert checkout.contents(*BRANCH_FILES) == before
    assert box.sh("git status --porcelain") == guest_status
    log = checkout.git("log", "--format=%s", box.branch)
    assert log == "Uncommitted work in the sandbox\nFix\nFirst"
    assert checkout.git("ls-tree", "-r", "--name-only", box.branch) == ".gitignore\na.txt\nnew.txt"
    assert checkout.succeed("pull", box.name).stdout.decode() == f"{box.branch}: up to date\n"
    checkout.git("fsck", "--strict")

    [fork] = box.fork()
    fork.sh("echo other >a.txt")
    checkout.succeed("pull", fork.id)
    assert checkout.git("diff", "--name-only", box.branch, f"airlock/{fork.id}") == "a.txt"


def test_a_pull_follows_the_sandboxs_amends_but_never_drops_a_commit_of_the_users(checkout):
    box = checkout.send()
    for step in ("echo 1 >x", "git add x && git commit -qm X", "git commit -q --amend -m Y"):
        box.sh(step)
        checkout.succeed("pull", box.name)
    assert checkout.git("log", "--format=%s", box.branch) == "Y\nFirst"

    checkout.git("switch", "-q", box.branch)
    box.sh("echo 2 >y")
    assert "is checked out" in checkout.refusal("pull", box.name)
    mine = checkout.commit({"mine": "m\n"})
    checkout.git("switch", "-q", "main")
    assert "has commits that the sandbox lacks" in checkout.refusal("pull", box.name)
    assert checkout.git("rev-parse", box.branch) == mine
    checkout.succeed("pull", "--branch", "elsewhere", box.name)
    assert checkout.git("show", "elsewhere:y") == "2"

    checkout.succeed("push", box.name, box.branch)
    checkout.succeed("pull", box.name)
    assert checkout.git("rev-parse", f"{box.branch}^") == mine
    box.sh("git reset -q --hard HEAD^")
    assert "has commits that the sandbox lacks" in checkout.refusal("pull", box.name)

    # The branch holds the only copy of an earlier sandbox's work.
    box.delete()
    checkout.succeed("create", "--repo", ".", "--name", box.name)
    assert "has commits that the sandbox lacks" in checkout.refusal("pull", box.name)


def test_a_push_merges_around_the_sandboxs_work_or_changes_no_file(checkout):
    checkout.write({"draft": "draft\n"})
    box = checkout.send()
    box.sh("echo theirs >src/b.txt")
    tip = checkout.commit({"draft": "draft\n", "a.txt": "newer\n"})
    checkout.succeed("push", box.name)
    assert box.sh("git rev-parse HEAD; cat a.txt; git status --porcelain") == (
        f"{tip}\nnewer\n M src/b.txt"
    )
    assert checkout.succeed("diff", "--name-status", box.name).stdout == b"M\tsrc/b.txt\n"

    box.sh("git commit -qam Theirs && echo loose >loose")
    tip = checkout.commit({"c.txt": "c\n"})
    checkout.succeed("push", box.name)
    assert box.sh("git rev-parse HEAD^2; git status --porcelain") == f"{tip}\n?? loose"

    state = "git rev-parse HEAD; git status --porcelain; cat loose a.txt"
    before = box.sh(state)
    tip = checkout.commit({"loose": "mine\n", "a.txt": "newest\n"})
    assert "as host/main, but are not merged" in checkout.refusal("push", box.name)
    assert box.sh(state) == before
    assert box.sh("git rev-parse host/main") == tip


def test_a_push_replaces_the_users_own_drafts_but_no_ignored_file(checkout):
    checkout.write({"a.txt": "draft\n", "notes": "scratch\n"})
    box = checkout.send()
    checkout.commit({"a.txt": "final\n"})
    checkout.succeed("push", box.name)
    checkout.write({"a.txt": "amended\n"})
    checkout.git("commit", "-q", "--amend", "-am", "Amended")
    checkout.succeed("push", box.name)
    assert box.sh("cat a.txt; git status --porcelain") == "amended\n?? notes"
    assert checkout.succeed("diff", box.name).stdout == b""

    box.sh("echo data >>.git/info/exclude; mkdir data; echo hours >data/results")
    for path in ("data/results", "data", "data/results/inner"):
        checkout.commit({path: "sample\n"})
        assert "would replace data" in checkout.refusal("push", box.name)
        checkout.git("reset", "-q", "--hard", "HEAD^")
    checkout.commit({"data/other": "sample\n"})
    checkout.succeed("push", box.name)
    assert box.sh("cat data/results data/other") == "hours\nsample"


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_large_files_travel_within_the_memory_of_a_small_sandbox(checkout):
    def commit_large(name):
        (checkout.path / name).write_bytes(os.urandom(100 << 20))
        checkout.git("add", name)
        checkout.git("commit", "-qm", name)

    commit_large("changed")
    box = checkout.send()
    box.sh("echo more >>changed; head -c 200M /dev/urandom >new")
    checkout.succeed("pull", box.name, timeout=600)
    pulled = checkout.git("rev-parse", f"{box.branch}:changed", f"{box.branch}:new")
    assert pulled == box.sh("git hash-object changed new")
    commit_large("pushed")
    checkout.succeed("push", box.name, timeout=600)
    assert checkout.git("rev-parse", "HEAD:pushed") == box.sh("git hash-object pushed")
    assert b"2 files changed" in checkout.succeed("diff", "--stat", box.name, timeout=600).stdout


def test_a_pull_names_the_work_that_it_lacks(checkout):
    box = checkout.send()
    box.sh("""echo stashed >a.txt; git stash -q; git switch -qc side
        git commit -q --allow-empty -m Side; git switch -q main; git merge --no-ff --no-commit side
        git init -q nested; touch nested/file outside""")
    pulled = checkout.cli("pull", box.name)
    assert pulled.returncode == 1
    for said in (b"branch side has", b"the stash", b"merge is unfinished", b"the files in nested"):
        assert said in pulled.stderr
    assert checkout.git("diff", "--name-only", "main", box.branch) == "outside"
    checkout.commit({"c": "c"})
    assert "a merge is unfinished" in checkout.refusal("push", box.name)
    assert "git has no b.txt" in checkout.refusal("diff", box.name, "b.txt")


def test_the_wrong_checkout_or_sandbox_is_named(checkout, server, sandbox, tmp_path):
    box = checkout.send()
    other = Checkout.new(server, tmp_path, "other")
    other.commit({"private": "p"})
    assert "was not made from" in other.refusal("push", box.name)
    assert "was not made from" in other.refusal("pull", box.name)
    assert "create one with --repo" in checkout.refusal("diff", sandbox.id)


def test_a_diff_is_only_text_unless_it_is_raw(checkout):
    box = checkout.send()
    box.sh(r"printf '\033]52;c;eA==\007 \302\233 a\rb\r\n' >evil; printf '\0\1' >binary")
    shown = checkout.succeed("diff", box.name)
    assert b"+?]52;c;eA==? ? a?b\r\n" in shown.stdout
    assert b"--raw" in shown.stderr
    checkout.git("apply", input=checkout.succeed("diff", "--raw", box.name).stdout)
    assert (checkout.path / "evil").read_bytes() == box.run("cat evil").stdout
    assert (checkout.path / "binary").read_bytes() == b"\0\1"


def lie(box, work, pack, path=""):
    """Replaces the guest's script by one that names `work` and runs `pack`."""
    inner = f"printf '%s\\0' {shlex.quote(path)} {work} {work} '' '';" if path else ""
    script = f"""#!/bin/sh
        cd /workspace
        [ $1 = snapshot ] || {{ {pack}; exit; }}
        {inner} printf '%s\\0' '' '{work}' '{work}' '' ''"""
    box.sh(f"printf %s {shlex.quote(script)} >/tmp/lie; chmod +x /tmp/lie")
    box.sh(f"mountpoint -q {TOOL} || mount --bind /tmp/lie {TOOL}")


def test_a_hostile_guest_leaves_nothing_in_the_repository(checkout, server, tmp_path):
    Checkout.new(server, tmp_path, "neighbour").commit({"n": "n"})
    box = checkout.send()
    box.sh("echo new >new && git add new && git commit -qm New")
    good, blob = box.sh("git rev-parse HEAD HEAD:new").split()
    hook = box.sh(f"printf '100755 blob {blob}\\tconfig\\n' | git mktree")
    trapped = box.sh(f"git commit-tree -m x $(printf '040000 tree {hook}\\t.GIT\\n' | git mktree)")

    def pack_of(oid, flags="--revs"):
        return f"echo {oid} | git pack-objects -q --stdout {flags}"

    lies = [
        (trapped, pack_of(trapped), "hasDotgit"),
        (good, pack_of(good, ""), "are refused"),
        (good, f"{pack_of(good)} | head -c 200", "are refused"),
        (blob, pack_of(blob), "are refused"),
        ("1" * 40, pack_of(good), "has not sent the commit"),
        ("--output=/tmp/x", "true", "malformed"),
        (good, "cat /dev/zero", "--max-size"),
        (good, r"printf '\033]0;title\007' >&2; false", "?]0;title?"),
    ]
    before = checkout.contents()
    for work, pack, complaint in lies:
        lie(box, work, pack)
        assert complaint in checkout.refusal("pull", "--max-size", "2M", box.name)
        assert checkout.contents() == before

    neighbour = checkout.at(tmp_path / "neighbour")
    before = neighbour.contents()
    lie(box, good, pack_of(good), "../neighbour")
    assert "lacks the files in ../neighbour" in checkout.refusal("pull", box.name)
    assert neighbour.contents() == before
