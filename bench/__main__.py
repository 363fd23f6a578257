"""Times Airlock beside its peers, turn and turn about in one run. `make bench` starts it."""

import statistics
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path

from bench.bare_qemu import BareQemu
from bench.server import Server

ROUNDS = 60
WARM_UP = 5


def measure(contenders: dict[str, Callable[[], float]]) -> dict[str, list[float]]:
    samples: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(WARM_UP + ROUNDS):
        for name, once in contenders.items():
            samples[name].append(once() * 1000)
    return {name: times[WARM_UP:] for name, times in samples.items()}


def report(samples: dict[str, list[float]], baseline: str) -> None:
    print(f"{'ms':28}{'median':>8}{'p90':>8}{'p99':>8}{'ratio':>8}")
    for name, times in samples.items():
        median = statistics.median(times)
        percentiles = statistics.quantiles(times, n=100, method="inclusive")
        ratio = median / statistics.median(samples[baseline])
        print(f"{name:28}{median:8.1f}{percentiles[89]:8.1f}{percentiles[98]:8.1f}{ratio:7.2f}x")


def main() -> None:
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    with tempfile.TemporaryDirectory(dir="/var/tmp") as work, Server(Path(work)) as server:
        system = server.call("GET", "/v1/system")
        print(f"{system['vmm']} {system['vmm_version']}, {system['accelerator']}; {ROUNDS} rounds")
        bare = BareQemu(server, Path(work))
        baseline = "bare QEMU restore"
        report(measure({baseline: bare.restore, "create to ready": server.time_create}), baseline)


main()
