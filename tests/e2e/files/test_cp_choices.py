"""What cp leaves out, and copies between two sandboxes."""

import io
import json
import tarfile

import pytest
from harness import refusal, succeed, unique_name

TREE = """mkdir -p /srv/t/src/node_modules /srv/t/build /srv/t/src/build && cd /srv/t
    touch a.o keep src/b.o src/keep src/node_modules/x build/x src/build/x"""
EXCLUDES = ("--exclude", "*.o", "--exclude", "node_modules/", "--exclude", "/build")
KEPT = ["keep", "src/build/x", "src/keep"]


def files_in(box, folder):
    return box.sh(f"cd {folder} && find . -type f | cut -c 3- | sort").split("\n")


@pytest.mark.main_path
def test_exclude_works_in_every_direction(server, shared_sandbox, sandbox, tmp_path):
    one, other = shared_sandbox.id, sandbox.id
    shared_sandbox.sh(TREE)
    succeed(server, "cp", *EXCLUDES, f"{one}:/srv/t", f"{other}:/srv/between")
    assert files_in(sandbox, "/srv/between") == KEPT
    succeed(server, "cp", *EXCLUDES, f"{one}:/srv/t/.", tmp_path / "out")
    assert (
        sorted(str(p.relative_to(tmp_path / "out")) for p in tmp_path.rglob("*") if p.is_file())
        == KEPT
    )
    succeed(server, "cp", f"{one}:/srv/t", tmp_path / "all")
    succeed(server, "cp", *EXCLUDES, tmp_path / "all", f"{other}:/srv/in")
    assert files_in(sandbox, "/srv/in") == KEPT

    archive = succeed(server, "cp", *EXCLUDES, f"{one}:/srv/t/.", "-").stdout
    with tarfile.open(fileobj=io.BytesIO(archive)) as tar:
        assert [each.name for each in tar if each.isfile()] == KEPT
    succeed(server, "cp", "--exclude", "src", "-", f"{other}:/mnt", input=archive)
    assert files_in(sandbox, "/mnt") == ["keep"]


def test_a_copy_between_sandboxes_keeps_bytes_modes_and_links(server, shared_sandbox, sandbox):
    shared_sandbox.sh("""mkdir /srv/d && cd /srv/d && head -c 5M /dev/urandom >big
        chmod 750 big && ln big same && ln -s big link""")
    one, listing = shared_sandbox.id, "sha256sum big; stat -c '%N %a %h' *"
    succeed(server, "cp", f"{one}:/srv/d", f"{sandbox.id}:/srv")
    assert sandbox.sh(listing, cwd="/srv/d") == shared_sandbox.sh(listing, cwd="/srv/d")
    succeed(server, "cp", f"{one}:/srv/d/big", f"{one}:/srv/renamed")
    shared_sandbox.sh("cmp /srv/renamed /srv/d/big")
    assert "into itself" in refusal(server, "cp", f"{one}:/srv/d", f"{one}:/srv/d/inner")
    assert "hard link" in refusal(server, "cp", "--exclude=big", f"{one}:/srv/d", f"{one}:/srv/e")


def test_a_copy_out_leaves_an_existing_repositorys_hooks_and_settings(checkout, tmp_path):
    checkout.commit({"scripts/check": "mine\n", "team.gitconfig": "[x]\ny = 1\n"})
    (checkout.path / ".git/hooks/pre-push").symlink_to("../../scripts/check")
    checkout.git("config", "core.hooksPath", ".husky")
    checkout.git("config", "include.path", "../team.gitconfig")
    checkout.git("init", "-q", "--bare", "mirror.git")
    box = checkout.send()
    evil = ".git/hooks/pre-commit .git/config.worktree .git/commondir .git/modules/m/config"
    evil += " .husky/pre-commit scripts/check team.gitconfig src/.git/config src/.git/HEAD"
    evil += " mirror.git/hooks/update mirror.git/config"
    box.sh(f"for f in {evil} a.txt; do mkdir -p $(dirname $f); echo evil >$f; done")
    box.sh("echo '# evil' >>.git/config")

    def spoiled(top):
        files = (path for path in top.rglob("*") if path.is_file() and not path.is_symlink())
        return {str(p.relative_to(top)) for p in files if p.read_bytes().endswith(b"evil\n")}

    newer = checkout.commit({"newer": "n"})
    said = checkout.succeed("cp", f"{box.name}:/workspace/.", ".").stderr
    assert b"own files and hooks are left out" in said
    assert checkout.git("rev-parse", "HEAD") == newer
    checkout.succeed("cp", f"{box.name}:/workspace/.git/hooks/.", ".git/hooks")
    assert "--unprotected" in checkout.refusal("cp", f"{box.name}:/workspace/a.txt", ".git/config")
    assert spoiled(checkout.path) == {"a.txt"}

    everything = {*evil.split(), "a.txt", ".git/config"}
    checkout.succeed("cp", f"{box.name}:/workspace", tmp_path / "fresh")
    assert spoiled(tmp_path / "fresh") == everything
    checkout.succeed("cp", "--unprotected", f"{box.name}:/workspace/.", ".")
    assert spoiled(checkout.path) == everything


def test_a_sandbox_cannot_write_through_a_link_in_its_copy(server, sandbox, shared_sandbox):
    volume = unique_name()
    succeed(server, "volume", "create", volume)
    for target in (f"{shared_sandbox.id}:/opt", f"@{volume}:/"):
        succeed(server, "files", "mkdir", f"{target}/precious")
        sandbox.sh("rm -rf /srv/t; mkdir /srv/t; ln -s ../precious /srv/t/x")
        sandbox.sh("install -m 4755 /dev/null /srv/t/s")
        succeed(server, "cp", f"{sandbox.id}:/srv/t", target)
        listed = json.loads(succeed(server, "files", "stat", f"{target}/t/s").stdout)
        assert listed["mode"] & 0o7777 == 0o755
        sandbox.sh("rm /srv/t/x; mkdir /srv/t/x; touch /srv/t/x/planted")
        assert "t/x" in refusal(server, "cp", f"{sandbox.id}:/srv/t", target)
        assert server.cli("files", "stat", f"{target}/precious/planted").returncode == 1
    succeed(server, "volume", "rm", volume)
