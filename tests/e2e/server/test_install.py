"""Airlock installed, by `make install` or as a package, in a Debian with a systemd of its own."""

import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
from durable import mounted
from harness import BUILD, PATIENCE, ROOT, children_of, eventually

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1800 * PATIENCE)]


def run(*command, **options):
    result = subprocess.run(
        command, stdin=subprocess.DEVNULL, capture_output=True, text=True, **options
    )
    assert result.returncode == 0, f"{command}:\n{result.stdout}{result.stderr}"
    return result.stdout.strip()


class System:
    """It has only what the package depends on, and none of this checkout."""

    def __init__(self, root):
        self.root, self.process = root, None
        root.mkdir()
        run("tar", "-xf", ROOT / "build/peers/systemd.tar", "-C", root)

    def boot(self):
        self.process = subprocess.Popen(
            [ROOT / "tests/install/boot", self.root], stdin=subprocess.DEVNULL
        )
        self.init = eventually(self.find_init)
        eventually(lambda: self.sh("systemctl is-active multi-user.target || :") == "active", 300)

    def find_init(self):
        assert self.process.poll() is None
        try:
            (unshare,) = children_of(self.process.pid)
            (init,) = children_of(unshare)
            return Path(f"/proc/{init}/comm").read_text() == "systemd\n" and init
        except (OSError, ValueError):
            return None

    def sh(self, script):
        environment = {"PATH": "/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"}
        return run("nsenter", "--all", "-t", str(self.init), "sh", "-ec", script, env=environment)

    def shut_down(self):
        self.sh("systemctl --no-block poweroff")
        self.process.wait(300 * PATIENCE)

    def await_ready(self):
        latest = "$(systemctl show -P InvocationID airlock)"
        log = f"journalctl -o cat _SYSTEMD_INVOCATION_ID={latest}; systemctl -q is-active airlock"
        eventually(lambda: "ready at" in self.sh(log), 300)

    def loop_devices(self):
        loop_file = self.root / "var/lib/airlock/private/storage.img"
        return run("losetup", "--associated", loop_file).splitlines()

    def cell(self, sandbox_id):
        """Its VMM, if it has one, with the cgroups that bound it."""
        return self.sh(
            f"for file in $(find /sys/fs/cgroup -path '*/airlock-*/{sandbox_id}.*/cgroup.procs' "
            "| sort); do echo $file $(sort -n $file | head -n 1); done"
        )


@pytest.fixture
def system(tmp_path):
    """It is on ext4, so its server makes a loop file."""
    with mounted(tmp_path, "ext4", gib=10) as volume:
        made = System(volume.path / "root")
        try:
            made.boot()
            yield made
        finally:
            if made.process.poll() is None and (init := made.find_init()):
                print(made.sh("journalctl -u airlock -n 60"))
                os.kill(init, signal.SIGKILL)
            made.process.wait(60)


@pytest.fixture(scope="module")
def package():
    version = run(ROOT / "build/airlock", "--version").split()[1]
    return ROOT / f"build/airlock_{version}_amd64.deb"


def test_lintian_passes_the_package(package):
    run("lintian", "--allow-root", "--fail-on", "error,warning", package)
    assert "libpq5" in run("dpkg-deb", "--field", package, "Recommends")


def test_sandboxes_outlive_all_that_happens_to_the_package(system, package):
    shutil.copy(package, system.root / "airlock.deb")
    system.sh("dpkg -i /airlock.deb; useradd -G airlock member; useradd outsider")
    assert system.sh("runuser -u member -- airlock run -- python3 -c 'print(6*7)'") == "42"
    assert "Permission denied" in system.sh("! runuser -u outsider -- airlock ls 2>&1")
    system.sh("! airlock run -- getent hosts denied.test")
    eventually(lambda: "denied.test" in system.sh("airlock audit"))
    for unit in ("airlock.service", "airlock-shutdown.service"):
        assert system.sh(f"systemd-analyze verify --man=no {unit} 2>&1") == ""
    exposure = system.sh("systemd-analyze security airlock.service | tail -n 1")
    assert float(re.search(r": (\d\.\d) ", exposure)[1]) < 5.5, exposure

    box = system.sh("airlock create")
    system.sh(f"airlock exec {box} sh -c 'setsid sleep 9999 >/dev/null 2>&1 &'")
    sleeper, cell = system.sh(f"airlock exec {box} pgrep -x sleep"), system.cell(box)
    assert re.search(r"cgroup.procs \d+", cell)

    def server():
        return system.sh("systemctl show -P MainPID airlock")

    def assert_still_sleeps():
        system.await_ready()
        assert system.sh(f"airlock exec {box} pgrep -x sleep") == sleeper

    for change in (
        "systemctl daemon-reload; systemctl restart airlock",
        "systemctl stop airlock; systemctl daemon-reexec; systemctl start airlock",
        "systemctl kill --kill-who=main -s KILL airlock",
        "dpkg -i /airlock.deb",
    ):
        old = server()
        system.sh(change)
        eventually(lambda old=old: server() not in (old, "0"), 60)
        eventually(lambda: system.sh("systemctl is-active airlock || :") == "active", 60)
        assert_still_sleeps()
        assert system.cell(box) == cell, change
    assert len(system.loop_devices()) == 1
    child = system.sh(f"airlock fork {box}")
    assert system.sh(f"airlock exec {child} pgrep -x sleep") == sleeper
    system.sh(f"airlock rm {child}")

    for before in ("true", "systemctl stop airlock"):
        system.sh(before)
        system.shut_down()
        system.boot()
        assert_still_sleeps()

    system.sh("systemctl stop airlock")
    system.sh("dpkg --purge airlock; test ! -e /usr/lib/airlock -a ! -e /etc/default/airlock")
    assert system.cell(box) == ""
    eventually(lambda: not system.loop_devices())
    assert "airlock" not in system.sh("cat /proc/1/mountinfo")
    system.sh("dpkg -i /airlock.deb")
    assert_still_sleeps()


def test_a_clone_installs_and_is_not_needed_again(system, tmp_path):
    clone, place = tmp_path / "clone", f"DESTDIR={system.root}"
    run("git", "clone", f"file://{ROOT}", clone)
    # The guest's kernel and seed, and xterm.js, come from the network, which the tests do not have.
    (clone / "build").mkdir()
    run("cp", "-r", ROOT / "build/guest", BUILD / "console", clone / "build")
    before = system.sh("find /usr/local -type f")
    run("make", "-C", clone, "install", place)
    shutil.rmtree(clone)

    system.sh("groupadd -f -r airlock; systemctl daemon-reload; systemctl enable --now airlock")
    assert system.sh("airlock run -- echo hi") == "hi"
    system.sh("test -f /usr/local/lib/airlock/templates/base/Dockerfile")
    system.sh("systemctl disable --now airlock")
    run("make", "-C", ROOT, "uninstall", place)
    assert system.sh("find /usr/local -type f") == before
    system.sh("test -s /var/lib/airlock/private/state/airlock.db")
