"""What a restore must not disturb in a guest's processors."""

import pytest
from harness import ACCEL, VMM

# Goes from one vCPU to the other for ever, and notes each step back.
WATCH = """
import itertools, os, time
last = 0
print("watching", flush=True)
for turn in itertools.count():
    os.sched_setaffinity(0, {turn % 2})
    now = time.monotonic_ns()
    if now < last:
        print(last - now, file=open("/run/steps", "a"), flush=True)
    last = now
    if turn % 50 == 0:
        open("/run/alive", "w").close()
        time.sleep(0.05)
"""
STEPS = "for _ in 1 2; do rm -f /run/alive; until [ -e /run/alive ]; do sleep .1; done; done; "
STEPS += "cat /run/steps 2>&- || :"
SOURCE = "cat /sys/devices/system/clocksource/clocksource0/current_clocksource"


@pytest.mark.skipif(ACCEL != "kvm", reason="emulated vCPUs share one counter: see `make test-kvm`")
def test_time_never_steps_back_between_vcpus_after_a_create_a_fork_or_a_wake(api):
    box = api.create(resources={"vcpu": 2})
    # Left to itself, a kernel prefers the TSC wherever the host's is steady.
    assert "clocksource=kvm-clock" in box.sh("cat /proc/cmdline").split()
    box.start(["python3", "-c", WATCH])
    [child] = box.fork()
    assert (child.sh(SOURCE), child.sh(STEPS)) == ("kvm-clock", "")
    child.delete()
    box.do("suspend", "wake")
    assert (box.sh(SOURCE), box.sh(STEPS)) == ("kvm-clock", "")


@pytest.mark.skipif(VMM != "firecracker", reason="QEMU saves all of AMX's state")
def test_a_guest_is_not_offered_amx_but_keeps_the_rest_of_those_leaves(shared_sandbox):
    flags = shared_sandbox.sh("grep -m 1 ^flags /proc/cpuinfo").split()
    assert [flag for flag in flags if flag.startswith("amx") or flag in ("vmx", "svm")] == []
    assert {"avx2", "xsave", "xsaveopt"} <= set(flags)
