"""Only a user's delete or policy removes a disk. Any other trouble keeps it, and is named."""

import json
import os
import shutil
import signal
from contextlib import contextmanager

import pytest
from durable import mark, marks
from harness import cgroups_of, eventually, vmm_pid


@contextmanager
def moved_away(path):
    aside = path.rename(path.resolve().parents[2] / "aside")  # on the same file system
    try:
        yield
    finally:
        aside.rename(path)


def reason_of(box):
    info = box.info()
    return info["state"], info["state_reason"] and info["state_reason"]["code"]


def assert_start_fails_and_keeps(box, words):
    failure = box.attempt("start")
    assert failure["terminal_error_code"] == "failed_precondition", failure
    assert words in failure["terminal_error"]["message"]
    assert reason_of(box) == ("failed", "files_missing")
    assert words in box.info()["state_reason"]["message"]


def test_a_start_without_a_file_fails_and_removes_nothing(server, sandbox):
    folder = server.state / "machines" / sandbox.id
    mark(sandbox, 1).do("stop")
    assert reason_of(sandbox) == ("stopped", None)
    names = set(os.listdir(folder))
    for name in ("manifest.json", "disk"):
        with moved_away(folder / name):
            assert_start_fails_and_keeps(sandbox, f"'{name}' is missing")
            assert set(os.listdir(folder)) == names - {name}
    folder.chmod(0)
    assert_start_fails_and_keeps(sandbox, "Permission denied")
    folder.chmod(0o700)

    sandbox.do("start")
    assert (reason_of(sandbox), marks(sandbox)) == (("running", None), (1, None))
    os.kill(vmm_pid(sandbox.id), signal.SIGKILL)
    eventually(lambda: reason_of(sandbox) == ("failed", "guest_crashed"))


def test_a_failed_takeover_ends_the_guest_and_keeps_what_it_wrote(own_server):
    api = own_server.start().api
    missing, emptied = boxes = api.create(), api.create()
    for box in boxes:
        box.sh("echo unflushed > /root/note")
    own_server.stop()
    machines = own_server.state / "machines"
    manifest = machines / emptied.id / "manifest.json"
    text = manifest.read_text()
    manifest.write_text("")
    copy = machines / f"{missing.id}.copy"
    copy.mkdir()
    shutil.chown(copy, machines.stat().st_uid)
    with moved_away(machines / missing.id / "manifest.json"):
        own_server.start_again()
        eventually(lambda: reason_of(missing) == ("failed", "files_missing"))
        eventually(lambda: reason_of(emptied) == ("failed", "takeover_failed"))
        assert "manifest.json is damaged" in emptied.info()["state_reason"]["message"]
    copy.rmdir()
    manifest.write_text(text)
    for box in boxes:
        assert not cgroups_of(box.id)
        box.do("start")
        assert box.sh("cat /root/note") == "unflushed"


def test_a_data_folder_without_its_database_is_refused(own_server):
    own_server.start().stop()
    database = own_server.state / "airlock.db"
    with moved_away(database):
        assert "airlock.db in the data folder is missing" in own_server.refusal()
        assert not database.exists()


@pytest.mark.parametrize(
    "name",
    ["manifest.json", *(pytest.param(n, marks=pytest.mark.slow) for n in ("memory", "disk"))],
)
def test_a_damaged_template_is_booted_again_and_not_handed_on(own_server, name):
    api = own_server.start().api
    earlier = api.create()
    if name == "memory":  # which a running guest has mapped
        earlier.do("suspend")
    for file in own_server.state.glob(f"templates/*/{name}"):
        file.write_bytes(b"")
    later = api.create()
    assert f"'{name}' is damaged" in own_server.log()
    for box in (earlier, later):
        box.do("suspend", "wake")
        assert box.sh("echo awake") == "awake"


@pytest.mark.slow
def test_a_stored_kernel_or_vmm_that_is_cut_short_is_stored_again(own_server):
    own_server.start().stop()
    manifest = json.loads(next(own_server.state.glob("templates/*/manifest.json")).read_text())
    artifacts = own_server.state / "artifacts"
    files = [artifacts / manifest["kernel"], *(artifacts / manifest["vmm"]["digest"]).iterdir()]
    sizes = [file.stat().st_size for file in files]
    for file in files[:2]:
        file.write_bytes(b"")
    own_server.start()
    assert [file.stat().st_size for file in files] == sizes


def test_the_idle_policy_is_named_until_the_user_changes_the_state(api):
    box = api.create(idle_timeout="1s")
    eventually(lambda: reason_of(box) == ("suspended", "idle"))
    box.do("stop")
    assert reason_of(box) == ("stopped", None)
