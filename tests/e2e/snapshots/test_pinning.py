"""A snapshot records the VMM, the guest's parts and the CPU that it was made with."""

import json
import shutil
from pathlib import Path

import pytest
from durable import delete_all, mark, marks, revive
from harness import ACCEL, FIRECRACKER, ROOT, VMM, vmm_pid

PROGRAM = FIRECRACKER if VMM == "firecracker" else shutil.which("qemu-system-x86_64")


def running_program(box):
    return Path(f"/proc/{vmm_pid(box.id)}/exe").read_bytes()


def suspended_with_a_process(api):
    box = api.create()
    box.start("echo kept > /root/note; echo up; exec sleep 3000")
    box.do("suspend")
    return box


def test_a_new_vmm_boots_templates_again_and_the_old_one_still_wakes_its_own(own_server, tmp_path):
    upgraded = Path(shutil.copy(PROGRAM, tmp_path))
    with upgraded.open("ab") as file:
        file.write(b"another build")
    box = suspended_with_a_process(own_server.start(f"--{VMM}", upgraded).api)
    pinned = upgraded.read_bytes()
    upgraded.unlink()
    manifest = json.loads((own_server.state / "machines" / box.id / "manifest.json").read_text())
    assert manifest["vmm"]["version"] == own_server.api.get("/v1/system").json()["vmm_version"]
    assert (manifest["vmm"]["name"], manifest["vmm"]["accelerator"]) == (VMM, ACCEL)

    own_server.restart()
    assert "booted template" in own_server.log()
    assert len(list((own_server.state / "templates").iterdir())) == 1
    assert running_program(own_server.api.create()) == Path(PROGRAM).read_bytes()
    box.do("wake")
    assert box.sh("pgrep -c sleep") == "1"
    assert running_program(box) == pinned

    bundle = own_server.state / "artifacts" / manifest["vmm"]["digest"]
    assert bundle.exists()
    box.delete()
    own_server.restart()
    assert not bundle.exists()


def pinned_by(server, box):
    manifest = json.loads((server.state / "machines" / box.id / "manifest.json").read_text())
    parts = [manifest[part] for part in ("kernel", "initramfs", "modules", "image")]
    return {server.state / "artifacts" / digest for digest in [manifest["vmm"]["digest"], *parts]}


def test_memory_wakes_after_the_vmm_kernel_agent_and_template_are_all_replaced(
    own_server, tmp_path
):
    release = tmp_path / "release"
    release.mkdir()
    guest = ("vmlinux", "initramfs.cpio", "modules.img", "seed.img")
    for part in [PROGRAM, *(ROOT / "build/guest" / name for name in guest)]:
        with open(shutil.copy(part, release), "ab") as file:
            file.write(bytes(4096))
    api = own_server.start("--guest-dir", release, f"--{VMM}", release / Path(PROGRAM).name).api
    box = mark(api.create(), 1)
    saved = box.snapshot()
    mark(box, 2).do("suspend")
    old = pinned_by(own_server, box)
    shutil.rmtree(release)

    own_server.restart()
    assert not old & pinned_by(own_server, api.create())
    assert marks(revive(box)) == (2, 2)
    box.do("suspend", "wake")
    assert marks(box) == (2, 2)

    # From here on only the snapshot keeps the old parts.
    box.delete()
    own_server.restart()
    clone = api.create(snapshot=saved)
    assert (marks(clone), pinned_by(own_server, clone)) == ((1, 1), old)
    assert clone.sh("python3 -c 'print(\"from the image\")'") == "from the image"
    delete_all(api)
    own_server.restart()
    assert not [part for part in old if part.exists()]


@pytest.mark.skipif(VMM != "firecracker", reason="needs both VMMs: see `make test-kvm`")
def test_a_server_on_qemu_wakes_a_firecracker_snapshot_with_firecracker(own_server):
    box = suspended_with_a_process(own_server.start().api)
    own_server.restart("--vmm", "qemu", "--firecracker", "/nowhere")
    box.do("wake")
    assert (box.info()["vmm"], box.sh("pgrep -c sleep")) == ("firecracker", "1")
    box.do("stop", "start")
    assert (box.info()["vmm"], box.sh("cat /root/note")) == ("qemu", "kept")


def replace_json(file, value):
    """Not in place: the file may be shared with the template."""
    owner = file.stat().st_uid
    file.unlink()
    file.write_text(json.dumps(value))
    shutil.chown(file, owner, owner)


def change_cpu(folder, change):
    manifest = json.loads((folder / "manifest.json").read_text())
    replace_json(folder / "manifest.json", {**manifest, "cpu": change(manifest["cpu"])})
    checksums = json.loads((folder / "checksums.json").read_text())
    del checksums["files"]["manifest.json"]
    replace_json(folder / "checksums.json", checksums)


def test_on_another_cpu_the_memory_is_refused_and_the_disk_starts(server, api):
    box = suspended_with_a_process(api)
    change_cpu(server.state / "machines" / box.id, lambda cpu: f"{cpu.split('+')[0]}+other")
    refusal = box.attempt("wake")
    assert refusal["terminal_error_code"] == "failed_precondition"
    assert "+other and cannot run on this one" in refusal["terminal_error"]["message"]
    assert box.info()["state"] == "suspended"
    box.do("stop", "start")
    assert box.sh("cat /root/note") == "kept"


def test_memory_wakes_under_the_shorter_cpu_identity_of_the_first_release(server, api):
    box = suspended_with_a_process(api)
    change_cpu(server.state / "machines" / box.id, lambda cpu: cpu[: cpu.index("+")])
    box.do("wake")
    assert box.sh("pgrep -c sleep") == "1"


def test_a_damaged_template_snapshot_is_made_again(own_server):
    own_server.start().stop()
    for state in own_server.state.glob("templates/*/state"):
        state.write_bytes(b"damaged")
    assert own_server.start().api.create().sh("echo fine") == "fine"
    assert "booting the template again" in own_server.log()
