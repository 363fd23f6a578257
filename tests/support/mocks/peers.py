"""Real servers and their clients, from Debian's packages. They run in a root of their own."""

import socket
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

from harness import PATIENCE, ROOT, eventually

BUILT = ROOT / "build/peers"
PASSWD = "root:*:0:0::/:/bin/sh\nsshd:*:100:65534::/:\nnobody:*:65534:65534::/:\n"


def listens(namespace, address, port):
    with namespace.entered(), socket.socket() as probe:
        return probe.connect_ex((address, port)) == 0


class Peers(ExitStack):
    def __init__(self, packages="servers"):
        super().__init__()
        # Under /var/tmp, because /tmp may forbid devices and running programs.
        self.root = Path(self.enter_context(tempfile.TemporaryDirectory(dir="/var/tmp")))
        unused = [f"--exclude={name}" for name in ("libLLVM*", "bitcode", "doc", "i18n", "man")]
        archive = BUILT / f"{packages}.tar"
        subprocess.run(["tar", "-xf", archive, "-C", self.root, *unused], check=True)
        self.write("/etc/passwd", PASSWD)
        self.write("/etc/group", "root:x:0:\nnogroup:x:65534:\n")

    def path(self, name):
        return self.root / name.lstrip("/")

    def write(self, name, text, mode=0o644):
        self.path(name).parent.mkdir(parents=True, exist_ok=True)
        self.path(name).write_text(text)
        self.path(name).chmod(mode)

    def spawn(self, namespace, *argv, user="root", **options):
        command = ["chroot", f"--userspec={user}", self.root, *argv]
        env = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin:/usr/lib/postgresql/15/bin"}
        with namespace.entered():
            return subprocess.Popen(command, env=env, stdin=subprocess.DEVNULL, **options)

    def run(self, namespace, *argv, user="root"):
        with self.spawn(namespace, *argv, user=user, stdout=subprocess.PIPE, text=True) as process:
            try:
                output, _ = process.communicate(timeout=60 * PATIENCE)
            finally:
                process.kill()
        assert process.returncode == 0, argv
        return output.strip()

    @contextmanager
    def serving(self, namespace, address, port, *argv, user="root"):
        with self.spawn(namespace, *argv, user=user) as process:
            try:
                eventually(lambda: process.poll() is not None or listens(namespace, address, port))
                assert process.poll() is None, argv
                yield
            finally:
                process.terminate()


def install_node(sandbox, image):
    """`image` is where the guest has node.squashfs."""
    sandbox.sh(f"""set -e
        modprobe -a loop squashfs
        mkdir /opt/node && mount -t squashfs -o loop,ro {image} /opt/node
        cd /opt/node/usr
        ln -s $PWD/bin/node $PWD/bin/npm /usr/bin
        ln -s $PWD/share/nodejs $PWD/share/node_modules /usr/share
        cp -sn $PWD/lib/x86_64-linux-gnu/*.so.* /usr/lib/x86_64-linux-gnu""")
