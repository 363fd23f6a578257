"""--repo: what goes into /workspace, and what stays out."""

import os

import pytest
from checkouts import EMAIL, NAME, Checkout
from images import Layout, base_layer, imported

SECRET = "hunter2-of-the-user"
STATUS = "git status --porcelain --branch --untracked-files=all"


def guest_holds_secret(box):
    in_files = box.run(f"grep -rq {SECRET} /workspace").exit_code == 0
    objects = box.run("git cat-file --batch-all-objects --batch").stdout
    return in_files or SECRET.encode() in objects


@pytest.mark.main_path
def test_a_checkout_arrives_with_its_history_and_every_kind_of_change(checkout):
    checkout.git("tag", "-am", "One", "v1")
    checkout.git("switch", "-qc", "feature/x")
    checkout.commit({"gone": "x\n", "run": "#!/bin/sh\n"}, "Second")
    checkout.write({"a.txt": "staged\n"})
    checkout.git("add", "a.txt")
    odd = [
        "with space",
        "-dash",
        "line\nbreak",
        'quo"te',
        "ü/日本",
        ":(top)x",
        os.fsdecode(b"\xff"),
    ]
    checkout.write({"a.txt": "unstaged\n", "intended": "i\n", **dict.fromkeys(odd, "odd\n")})
    checkout.git("add", "-N", "intended")
    (checkout.path / "gone").unlink()
    (checkout.path / "run").chmod(0o755)
    (checkout.path / "link").symlink_to("/etc/hostname")
    status, before = checkout.git(*STATUS.split()[1:]), checkout.contents()

    box = checkout.send()
    assert checkout.contents() == before
    assert box.sh("pwd") == "/workspace"
    assert box.sh(STATUS) == status
    assert box.sh("git show :a.txt; cat a.txt; readlink link") == "staged\nunstaged\n/etc/hostname"
    assert box.sh("git log --format=%H%d") == checkout.git("log", "--format=%H%d")
    assert box.sh("git fsck --no-dangling; git config user.name; git config user.email") == (
        f"{NAME}\n{EMAIL}"
    )
    assert checkout.succeed("diff", box.name).stdout == b""


def test_nothing_private_goes_in(checkout, tmp_path):
    checkout.commit({"local.ini": "shared\n", "sealed": "plain\n", "moved/file": "x\n"})
    checkout.git("switch", "-qc", "private")
    checkout.commit({"notes": SECRET})
    checkout.git("tag", "private-tag")
    checkout.git("switch", "-q", "main")
    checkout.write({"stashed": SECRET})
    checkout.git("stash", "-u")
    checkout.git("worktree", "add", "-q", tmp_path / "other")
    other = checkout.at(tmp_path / "other")
    other.write({"staged-elsewhere": SECRET, "file": SECRET})
    other.git("add", "staged-elsewhere")
    (checkout.path / "moved/file").unlink()
    (checkout.path / "moved").rmdir()
    (checkout.path / "moved").symlink_to(other.path)

    (checkout.home / ".config/git").mkdir(parents=True)
    (checkout.home / ".config/git/ignore").write_bytes(b"\xef\xbb\xbf*.personal\r\n")
    ignored = [".env", "src/.env", "x.personal", "excluded", "local.ini", ".git/hooks/pre-commit"]
    checkout.write({**dict.fromkeys(ignored, SECRET), ".git/info/exclude": "excluded"})
    checkout.git("update-index", "--assume-unchanged", "local.ini")
    checkout.write({".gitattributes": "sealed filter=seal\n", "sealed": SECRET})
    settings = {
        "filter.seal.clean": "tr a-z n-za-m",
        "remote.origin.url": f"https://ann:{SECRET}@git.test/a.git?token={SECRET}",
        "remote.origin.pushurl": f"https://{SECRET}@git.test/a.git",
        "remote.token.url": f"https://{SECRET}@git.test/b.git",
        "remote.ssh.url": f"ssh://git:{SECRET}@git.test/c.git",
        "remote.scp.url": "git@git.test:d.git",
        "remote.slash.url": f"https://ann:x/{SECRET}@git.test/e.git",
        "remote.helper.url": f"ext::fetch {SECRET}",
        "branch.main.remote": f"https://{SECRET}@git.test/a.git",
        "http.extraheader": f"Authorization: {SECRET}",
        f"url.https://{SECRET}@git.test/.insteadOf": "https://git.test/",
    }
    for key, value in settings.items():
        checkout.git("config", key, value)

    box = checkout.send()
    assert not guest_holds_secret(box)
    assert box.sh("git remote -v | grep fetch | cut -d ' ' -f 1").split("\n") == [
        "origin\thttps://git.test/a.git",
        "scp\tgit@git.test:d.git",
        "ssh\tssh://git@git.test/c.git",
        "token\thttps://git.test/b.git",
    ]
    assert box.sh("cat local.ini; git check-ignore x.personal excluded") == (
        "shared\nx.personal\nexcluded"
    )
    assert "sealed" in box.warnings
    assert "remote.helper.url" in box.warnings

    named = checkout.send("--include", "src/.env")
    assert named.sh("cat src/.env; test ! -e .env") == SECRET
    assert checkout.succeed("diff", named.name).stdout == b""


def test_linked_shallow_sparse_and_empty_checkouts_work(checkout, server, tmp_path):
    checkout.commit({"a.txt": "newer\n"})
    checkout.git("worktree", "add", "-q", "--detach", tmp_path / "linked")
    checkout.git("clone", "-q", "--depth=1", f"file://{checkout.path}", tmp_path / "shallow")
    checkout.git("clone", "-q", "--sparse", checkout.path, tmp_path / 'spa:r"se')
    Checkout.new(server, tmp_path, "empty")
    Checkout.new(server, tmp_path, "sha256", "--object-format=sha256").commit({"x": "x"})
    checkout.git("update-index", "--split-index", "--index-version=4")
    for name in ("linked", "shallow", 'spa:r"se', "empty", "sha256", "project"):
        each = checkout.at(tmp_path / name)
        box = each.send()
        assert box.sh(STATUS) == each.git(*STATUS.split()[1:]), name
        box.sh("git fsck && echo new >new.txt")
        each.succeed("pull", box.name)
        assert each.git("show", "--format=", "--name-status", box.branch) == "A\tnew.txt", name
        box.delete()


def test_what_cannot_be_sent_is_refused_by_name_and_leaves_no_sandbox(checkout, api, tmp_path):
    before = api.sandbox_ids()

    def refusal(folder, *flags):
        return checkout.refusal("create", "--repo", folder, *flags)

    assert "is not a git checkout" in refusal(checkout.home)
    (checkout.path / "untracked").mkdir()
    assert "tracks nothing in it" in refusal("untracked")
    assert "outside .git" in refusal(".", "--include", ".git/config")
    assert "outside .git" in refusal(".", "--include", "../home")
    assert "No such file" in refusal(".", "--include", "absent")
    assert "goes with --repo" in checkout.refusal("create", "--include", ".env")
    checkout.git("config", "uploadpack.allowFilter", "true")
    checkout.git("clone", "-q", "--filter=blob:none", f"file://{checkout.path}", tmp_path / "p")
    assert "partial clone" in refusal(tmp_path / "p")
    checkout.git("switch", "-qc", "side")
    checkout.commit({"c": "c"})
    checkout.git("switch", "-q", "main")
    checkout.git("merge", "--no-ff", "--no-commit", "side")
    assert "a merge is under way" in refusal(".")
    assert api.sandbox_ids() == before


def test_submodules_go_in_and_their_work_comes_back(checkout, server, tmp_path):
    library = Checkout.new(server, tmp_path, "library")
    library.commit({"lib.txt": "old\n", ".gitignore": "key\n"})
    checkout.git("submodule", "-q", "add", library.path, "third party/lib")
    checkout.git("commit", "-qm", "Add the library")
    inner = checkout.at(checkout.path / "third party/lib")
    inner.write({"key": SECRET, "draft": "draft\n"})
    box = checkout.send()
    assert not guest_holds_secret(box)
    assert box.sh(STATUS) == checkout.git(*STATUS.split()[1:])
    assert box.sh("git submodule status | cut -c 1-9") == checkout.git("submodule")[:9].strip()
    assert checkout.succeed("diff", box.name).stdout == b""

    box.sh("echo new >'third party/lib/lib.txt'")
    assert b"+new" in checkout.succeed("diff", box.name).stdout
    checkout.succeed("pull", box.name)
    recorded = checkout.git("rev-parse", f"{box.branch}:third party/lib")
    assert recorded == inner.git("rev-parse", box.branch)
    assert inner.git("show", f"{box.branch}:lib.txt") == "new"

    inner.commit({"pushed": "p\n"})
    checkout.succeed("push", box.name)
    assert box.sh("cat third*/lib/pushed third*/lib/lib.txt") == "p\nnew"

    box.sh("git init -q own && cd own && echo x >x && git add x && git commit -qm x")
    assert "lacks the files in own" in checkout.refusal("pull", box.name)


def test_lfs_files_travel_whole_in_both_directions(checkout):
    checkout.git("lfs", "install", "--local")
    checkout.commit({".gitattributes": "*.bin filter=lfs -text\n", "old.bin": "old" * 1000})
    box = checkout.send()
    assert box.sh("git status --porcelain; wc -c <old.bin") == "3000"
    box.sh("seq 5000 >new.bin && git add new.bin && git commit -qm Large && seq 7 >old.bin")
    settings = (checkout.path / ".git/config").read_text()
    checkout.succeed("pull", box.name)
    assert (checkout.path / ".git/config").read_text() == settings
    assert "oid sha256:" in checkout.git("show", f"{box.branch}:new.bin")
    assert checkout.git("cat-file", "--filters", f"{box.branch}:new.bin") == box.sh("seq 5000")
    assert checkout.git("cat-file", "--filters", f"{box.branch}:old.bin") == box.sh("seq 7")
    checkout.commit({"pushed.bin": "pushed" * 500})
    checkout.succeed("push", box.name)
    assert box.sh("cat pushed.bin") == "pushed" * 500


def test_an_image_without_git_gets_the_files_for_its_user_and_gives_a_branch(checkout, tmp_path):
    template = imported(checkout.server, Layout(tmp_path / "oci").image(base_layer(), User="ann"))
    box = checkout.send("--template", template)
    box.sh("echo changed >src/b.txt && echo new >src/c.txt && echo new >c.txt")
    checkout.succeed("pull", box.name)
    assert checkout.git("show", f"{box.branch}:src/b.txt") == "changed"
    shown = checkout.succeed("ssh", box.name, "id -u; pwd").stdout
    assert shown == b"1234\n/workspace\n"


def test_the_working_folder_outlasts_a_snapshot_and_run_uses_it(checkout, api):
    box = checkout.send()
    assert box.info()["workdir"] == "/workspace"
    snapshot = checkout.succeed("snapshot", "create", box.name).stdout.decode().strip()
    assert api.create(snapshot=snapshot).sh("cat a.txt") == "one"
    assert "has a repository already" in checkout.refusal(
        "create", "--snapshot", snapshot, "--repo", "."
    )
    checkout.succeed("snapshot", "rm", snapshot)
    ran = checkout.succeed(
        "run", "--repo", "src", "-u", "user", "git", "commit", "--allow-empty", "-qm."
    )
    assert ran.stderr == b""
