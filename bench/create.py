"""Times a create beside a bare restore of the same snapshot."""

import statistics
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


def run(work: Path) -> None:
    with Server(work) as server:
        system = server.call("GET", "/v1/system")
        print(f"{system['vmm']} {system['vmm_version']}, {system['accelerator']}; {ROUNDS} rounds")
        bare = BareQemu(server, work)
        baseline = "bare QEMU restore"
        report(measure({baseline: bare.restore, "create to ready": server.time_create}), baseline)
