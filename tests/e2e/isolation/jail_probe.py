"""Takes on the namespaces and user of a process, but not its seccomp filter, and prints what
is within reach from there: jail_probe.py PID OTHER_PID..."""

import ctypes
import json
import os
import sys
from contextlib import suppress

pid, *others = map(int, sys.argv[1:])
with open(f"/proc/{pid}/status") as status:
    user = next(int(line.split()[1]) for line in status if line.startswith("Uid:"))
kinds = ("cgroup", "ipc", "uts", "net", "pid", "mnt")
for namespace in [os.open(f"/proc/{pid}/ns/{kind}", os.O_RDONLY) for kind in kinds]:
    assert ctypes.CDLL(None).setns(namespace, 0) == 0
if os.fork():  # only a child is in the namespace of processes
    sys.exit(os.waitstatus_to_exitcode(os.wait()[1]))

# Root looks for the files, so that one in a folder that cannot be listed is found too. It starts at
# the top of the namespace, where a way out of a mere chroot would lead.
paths = [os.path.join(folder, name) for folder, _, names in os.walk("/") for name in names]
files = [os.lstat(path) for path in paths]
os.setgroups([])
os.setgid(user)
os.setuid(user)
processes = []
for other in others:
    with suppress(ProcessLookupError):
        with suppress(PermissionError):
            os.kill(other, 0)
        processes.append(other)
print(json.dumps({"files": [(each.st_dev, each.st_ino) for each in files], "processes": processes}))
