"""--repo beside a plain copy of the same tree, and a pull from repositories of several sizes."""

import itertools
import os
import random
import subprocess
from functools import partial
from pathlib import Path

from bench.server import Server
from bench.timing import medians, report_heading, report_pair, timed

ROUNDS = 7
FILES, FEW_FILES, FILES_PER_FOLDER, FILE_BYTES = 5000, 50, 50, 4096
OLD_COMMITS = 5000
GIT_ENV = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
IDENTITY = "Benchmark <benchmark@airlock.invalid> 1700000000 +0000"


def git(folder: Path, *arguments: str, stdin: bytes = b"") -> None:
    command = ["git", "-C", str(folder), *arguments]
    subprocess.run(command, check=True, input=stdin, env=os.environ | GIT_ENV)


def import_commit(numbers: range) -> str:
    """A commit that rewrites these files, in the format of `git fast-import`."""
    parts = [f"commit refs/heads/main\ncommitter {IDENTITY}\ndata 0\n"]
    for number in numbers:
        path = f"{number // FILES_PER_FOLDER}/{number}.txt"
        text = random.randbytes(FILE_BYTES // 2).hex()
        parts.append(f"M 644 inline {path}\ndata {len(text)}\n{text}\n")
    return "".join(parts)


def make_checkout(folder: Path, files: int, old_commits: int = 0) -> Path:
    folder.mkdir()
    git(folder, "init", "-qb", "main")
    changed = (number % files for number in range(old_commits))
    commits = [range(files), *(range(number, number + 1) for number in changed)]
    git(folder, "fast-import", "--quiet", stdin="".join(map(import_commit, commits)).encode())
    git(folder, "reset", "-q", "--hard")
    return folder


def airlock(server: Server, folder: Path, *arguments: str, stdin: bytes = b"") -> str:
    env = os.environ | GIT_ENV | {"AIRLOCK_DATA_DIR": str(server.data)}
    command = [str(Path("build/airlock").resolve()), *arguments]
    return subprocess.check_output(command, cwd=folder, env=env, input=stdin).decode().strip()


def compare_sending(server: Server, folder: Path) -> None:
    def send_repository() -> None:
        airlock(server, folder, "create", "--repo", ".")

    def send_tar(*flags: str) -> None:
        sandbox = airlock(server, folder, "create")
        archive = subprocess.check_output(["tar", "-c", *flags, "."], cwd=folder)
        airlock(server, folder, "cp", "-", f"{sandbox}:/srv", stdin=archive)

    def time_and_delete(send: partial[None]) -> float:
        elapsed = timed(send)
        server.delete_all()
        return elapsed

    senders = partial(send_repository), partial(send_tar), partial(send_tar, "--exclude=.git")
    ours, whole, files = medians(ROUNDS, *(partial(time_and_delete, send) for send in senders))
    report_pair(f"{FILES} files; --repo, tar with .git", ours, whole, 1.5)
    report_pair(f"{FILES} files; --repo, tar without", ours, files, 1.5)


class Puller:
    def __init__(self, server: Server, folder: Path) -> None:
        self.server, self.folder, self.numbers = server, folder, itertools.count()
        self.sandbox = airlock(server, folder, "create", "--repo", ".")
        self.bytes = 0
        self.first = self.time_pull()

    def stored_bytes(self) -> int:
        return sum(pack.stat().st_size for pack in self.folder.glob(".git/objects/pack/*.pack"))

    def time_pull(self) -> float:
        self.server.run(self.sandbox, "sh", "-c", f"echo {next(self.numbers)} >>0/0.txt")
        before = self.stored_bytes()
        elapsed = timed(partial(airlock, self.server, self.folder, "pull", self.sandbox))
        self.bytes = self.stored_bytes() - before
        return elapsed


def compare_pulls(server: Server, few: Path, old: Path, many: Path) -> None:
    pullers = [Puller(server, folder) for folder in (few, old, many)]
    small, long, wide = medians(ROUNDS, *(puller.time_pull for puller in pullers))
    report_pair(f"pull; {OLD_COMMITS} commits, 1 commit", long, small, 1.2)
    report_pair(f"pull; {FILES} files, {FEW_FILES} files", wide, small, 1.2)
    report_pair(f"first pull; {FILES} files, {FEW_FILES} files", pullers[2].first, pullers[0].first)
    print("bytes that a pull stores:", *(puller.bytes for puller in pullers))


def run(work: Path) -> None:
    few = make_checkout(work / "few", FEW_FILES)
    old = make_checkout(work / "old", FEW_FILES, OLD_COMMITS)
    many = make_checkout(work / "many", FILES)
    with Server(work) as server:
        print(server.describe())
        report_heading()
        compare_sending(server, many)
        compare_pulls(server, few, old, many)
