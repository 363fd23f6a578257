"""Git checkouts of a user's, with a home folder of their own."""

import os
import subprocess

from harness import ENVIRONMENT, refusal, succeed, tool, unique_name
from peers import BUILT

NAME, EMAIL = "Test User", "test@git.test"


class Checkout:
    def __init__(self, server, path, home):
        self.server, self.path, self.home = server, path, home
        self.env = {"HOME": str(home), "PATH": f"{ENVIRONMENT['PATH']}:{BUILT}"}

    @classmethod
    def new(cls, server, tmp_path, name="project", *flags):
        home = tmp_path / "home"
        if not home.exists():
            home.mkdir()
            (home / ".gitconfig").write_text(
                f'[user]\nname = {NAME}\nemail = {EMAIL}\n[protocol "file"]\nallow = always\n'
            )
        checkout = cls(server, tmp_path / name, home)
        checkout.path.mkdir()
        checkout.git("init", "-qb", "main", *flags)
        return checkout

    def at(self, path):
        return Checkout(self.server, path, self.home)

    def git(self, *arguments, **options):
        output = tool("git", *arguments, cwd=self.path, env=self.env, **options)
        return os.fsdecode(output).rstrip("\n")

    def has(self, revision):
        command = ["git", "cat-file", "-e", revision]
        return not subprocess.run(command, cwd=self.path, capture_output=True).returncode

    def write(self, files):
        for name, text in files.items():
            (self.path / name).parent.mkdir(parents=True, exist_ok=True)
            (self.path / name).write_text(text)

    def commit(self, files, message="A commit"):
        self.write(files)
        self.git("add", "--", *files)
        self.git("commit", "-qm", message)
        return self.git("rev-parse", "HEAD")

    def cli(self, *arguments, env=None, **options):
        return self.server.cli(*arguments, cwd=self.path, env=self.env | (env or {}), **options)

    def succeed(self, *arguments, env=None, **options):
        env = self.env | (env or {})
        return succeed(self.server, *arguments, cwd=self.path, env=env, **options)

    def refusal(self, *arguments):
        return refusal(self.server, *arguments, cwd=self.path, env=self.env)

    def send(self, *flags):
        """A new sandbox of this checkout, with its `name` and `branch`."""
        name = unique_name()
        created = self.succeed("create", "--repo", ".", "--name", name, *flags)
        box = self.server.api.sandbox(created.stdout.decode().strip())
        box.name, box.branch, box.warnings = name, f"airlock/{name}", created.stderr.decode()
        return box

    def contents(self, *left_out):
        """Every file's bytes, .git's too, but for paths that have one of these in them."""
        files = (path for path in self.path.rglob("*") if path.is_file())
        kept = (path for path in files if not any(part in str(path) for part in left_out))
        return {path: path.read_bytes() for path in kept}
