"""Times Airlock beside its peers, turn and turn about in one run. `make bench` starts it, and
`make bench ARGS=PART` only that part."""

import subprocess
import sys
import tempfile
from pathlib import Path

from bench import (
    cluster,
    command,
    create,
    density,
    gateway,
    growth,
    lifecycle,
    placement,
    sizes,
    stalls,
    templates,
    transfer,
)

PARTS = {
    "create": create.run,
    "command": command.run,
    "density": density.run,
    "growth": growth.run,
    "sizes": sizes.run,
    "stalls": stalls.run,
    "gateway": gateway.run,
    "lifecycle": lifecycle.run,
    "templates": templates.run,
    "transfer": transfer.run,
    "cluster": cluster.run,
    "placement": placement.run,
}


def main() -> None:
    names = sys.argv[1:] or list(PARTS)
    if not set(names) <= set(PARTS):
        raise SystemExit(f"the benchmark's parts are: {', '.join(PARTS)}")
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    with tempfile.TemporaryDirectory(dir="/var/tmp") as work:
        for name in names:
            print(f"==> {name}", flush=True)
            PARTS[name](Path(work))


main()
