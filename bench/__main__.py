"""Times Airlock beside its peers, turn and turn about in one run. `make bench` starts it, and
`make bench ARGS=PART` only that part."""

import argparse
import os
import subprocess
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

from bench import (
    cluster,
    command,
    create,
    density,
    gateway,
    growth,
    lifecycle,
    moves,
    placement,
    recording,
    repository,
    sizes,
    stalls,
    templates,
    transfer,
    volumes,
    working,
)

Part = Callable[[Path], None]

PARTS: dict[str, Part] = {
    "create": create.run,
    "density": density.run,
    "growth": growth.run,
    "sizes": sizes.run,
    "stalls": stalls.run,
    "lifecycle": lifecycle.run,
    "templates": templates.run,
    "transfer": transfer.run,
    "volumes": volumes.run,
    "repository": repository.run,
    "cluster": cluster.run,
    "moves": moves.run,
    "placement": placement.run,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART")
    working.add_options(parser.add_argument_group("options of the parts `working` and `recording`"))
    parser.add_argument(
        "--baseline",
        type=Path,
        metavar="DIR",
        help="another commit's build folder, which `command` and `gateway` compare with too",
    )
    options = parser.parse_args()
    parts: dict[str, Part] = {
        "working": partial(working.run, options),
        "recording": partial(recording.run, options),
        "command": partial(command.run, options.baseline),
        "gateway": partial(gateway.run, options.baseline),
        **PARTS,
    }
    names = options.parts or list(parts)
    if not set(names) <= set(parts):
        parser.error(f"the benchmark's parts are: {', '.join(parts)}")
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    # /tmp is often in memory.
    with tempfile.TemporaryDirectory(dir=os.environ.get("TMPDIR", "/var/tmp")) as work:
        for name in names:
            print(f"==> {name}", flush=True)
            parts[name](Path(work))


main()
