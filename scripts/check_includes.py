"""Checks that includes, and so calls, point only downward in the layers of docs/architecture.md."""

import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

# The folders of src/, from top to bottom. Folders on one line may not include each other.
LAYERS = [
    ["cli"],
    ["cli/commands"],
    ["cli/agents", "cli/copy"],
    ["cli/repo"],
    ["cli/requests"],
    ["cli/io"],
    ["server"],
    ["command"],
    ["api"],
    ["mcp"],
    ["client"],
    ["build", "cluster"],
    ["build/syntax"],
    ["build/sources"],
    ["control/replay"],
    ["control/sessions"],
    ["control/sandboxes"],
    ["control/templates", "control/volumes", "control/webhooks"],
    ["control/egress"],
    ["control/history"],
    ["control/accounts"],
    ["control/common"],
    ["node/remote", "node/local"],
    ["node/pool"],
    ["node/machine"],
    ["node/volumes"],
    ["node/guest", "node/gateway"],
    ["node/cell", "node/storage"],
    ["node"],
    ["loopfs"],
    ["vmm", "launcher", "gateway", "fileserver", "image", "store/tables", "store/bucket"],
    ["store/sql", "share"],
    ["http", "wire", "archive"],
    ["policy", "net", "jail"],
    ["schema"],
    ["base"],
]
DEPTH = {folder: depth for depth, layer in enumerate(LAYERS) for folder in layer}

# Only these may include the cluster, so that no other code can ask whether it is in one.
CLUSTER_USERS = ("cluster/", "server/", "api/relay/", "api/join.")

# In these folders no two modules may include each other, directly or through others. A function
# is declared only in its own module's header, so that no call gets past that rule.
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

NOT_CODE = re.compile(
    r"""/\*[\s\S]*?\*/ | //.*             # comments
    | "(?:\\.|[^"\\])*" | '(?:\\.|[^'\\])*'  # literals
    | ^\#(?:\\\n|/\*[\s\S]*?\*/|.)*       # directives
    """,
    re.MULTILINE | re.VERBOSE,
)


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


def top_level(source: str) -> str:
    """Returns C source without comments, literals and directives, and with each block as `{}`."""
    source = re.sub(NOT_CODE, " ", source)
    while (flatter := re.sub(r"\{[^{}]*\}", "@", source)) != source:
        source = flatter
    return source.replace("@", "{}")


def declared_name(statement: str) -> str | None:
    """Returns the name that a top-level statement gives to a function or a variable."""
    statement = re.sub(r"\b[A-Z_]+\([^()]*\)", " ", statement)  # such as PRINTF(1, 2)
    if re.search(r"\b(static|typedef)\b|=", statement):
        return None
    name = re.search(r"[\s*](\w+)\s*(\(|$)", statement.strip())
    return name[1] if name else None


def functions(path: Path) -> tuple[set[str], set[str]]:
    """Returns the external functions that a file defines, and the names that it only declares."""
    defined, declared = set(), set()
    for statement, end in re.findall(r"([^;{}]*)(;|\{\})", top_level(path.read_text())):
        name = declared_name(statement)
        if name and end == "{}" and statement.rstrip().endswith(")"):
            defined.add(name)
        elif name and end == ";" and not re.fullmatch(r"\s*(struct|enum|union) \w+", statement):
            declared.add(name)
    return defined, declared


def stray_declarations(folder: Path) -> Iterator[str]:
    homes: dict[str, Path] = {}
    places: defaultdict[str, set[Path]] = defaultdict(set)
    for path in sorted(folder.glob("**/*.[ch]")):
        source = path.relative_to(folder)
        if not str(source).startswith(WITHOUT_CYCLES):
            continue
        defined, declared = functions(path)
        homes |= dict.fromkeys(defined, source.with_suffix(".h"))
        for name in declared:
            places[name].add(source)
    for name, home in sorted(homes.items()):
        if home not in places[name]:
            yield f"src/{home}: must declare {name}, which its module defines"
        for place in sorted(places[name] - {home}):
            yield f"src/{place}: may not declare {name}, which belongs in {home}"


def violations(root: Path) -> Iterator[str]:
    for source, header in includes(root / "guest"):
        if not guest_may_include(header):
            yield f"guest/{source}: may not include {header}"
    pairs = list(includes(root / "src"))
    for source, header in pairs:
        if not may_include(source, header):
            yield f"src/{source}: may not include {header}"
    yield from cycles(pairs)
    yield from stray_declarations(root / "src")


if __name__ == "__main__":
    sys.exit("\n".join(violations(Path.cwd())) or None)
