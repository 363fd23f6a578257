"""Checks that includes point only downward in the layers of docs/architecture.md."""

import re
import sys
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

# The folders of src/, from top to bottom. Folders on one line may not include each other.
LAYERS = [
    ["cli"],
    ["server"],
    ["command"],
    ["api"],
    ["mcp"],
    ["client"],
    ["build", "cluster"],
    ["control/sessions"],
    ["control/sandboxes"],
    ["control/templates"],
    ["control/egress"],
    ["control/accounts"],
    ["control/common"],
    ["node"],
    ["vmm", "launcher", "gateway", "image", "store/tables", "store/bucket"],
    ["store/sql"],
    ["http", "wire", "archive"],
    ["policy", "net", "jail"],
    ["base"],
]
DEPTH = {folder: depth for depth, layer in enumerate(LAYERS) for folder in layer}

# Only these may include the cluster, so that no other code can ask whether it is in one.
CLUSTER_USERS = ("cluster/", "server/", "api/relay/", "api/join.")

# In these folders no two modules may include each other, directly or through others.
WITHOUT_CYCLES = ("server/", "cluster/", "control/", "node/")

# The guest's agent is static and links nothing but libc.
LIBC_ONLY = {
    "alloc",
    "bytes",
    "clock",
    "error",
    "fd",
    "file",
    "flow",
    "glob",
    "interface",
    "macros",
    "temp_file",
    "text",
}


def layer_of(path: Path) -> str | None:
    """Returns the innermost folder of a path under src/ that is in LAYERS."""
    return next((str(folder) for folder in path.parents if str(folder) in DEPTH), None)


def guest_may_include(header: Path) -> bool:
    if header.parts[0] == "base":
        return header.stem in LIBC_ONLY
    return header.parts[0] in ("agent", "wire", "archive")


def may_include(source: Path, header: Path) -> bool:
    own, other = layer_of(source), layer_of(header)
    if own is None or other is None:
        return False
    if other == "cluster" and not str(source).startswith(CLUSTER_USERS):
        return False
    return other == own or DEPTH[other] > DEPTH[own]


def includes(folder: Path) -> Iterator[tuple[Path, Path]]:
    """Yields each source file, relative to the folder, with each header that it includes."""
    for path in sorted(folder.glob("**/*.[ch]")):
        for header in re.findall(r'^\s*#\s*include\s+"(.+)"', path.read_text(), re.MULTILINE):
            yield path.relative_to(folder), Path(header)


def cycles(pairs: list[tuple[Path, Path]]) -> Iterator[str]:
    """A module is a header and the source file of the same name."""
    modules: TopologicalSorter[str] = TopologicalSorter()
    for source, header in pairs:
        user, used = str(source.with_suffix("")), str(header.with_suffix(""))
        if user != used and user.startswith(WITHOUT_CYCLES):
            modules.add(user, used)
    try:
        modules.prepare()
    except CycleError as error:
        yield "these modules include each other: " + ", ".join(error.args[1])


def violations(root: Path) -> Iterator[str]:
    for source, header in includes(root / "guest"):
        if not guest_may_include(header):
            yield f"guest/{source}: may not include {header}"
    pairs = list(includes(root / "src"))
    for source, header in pairs:
        if not may_include(source, header):
            yield f"src/{source}: may not include {header}"
    yield from cycles(pairs)


if __name__ == "__main__":
    sys.exit("\n".join(violations(Path.cwd())) or None)
