"""Runs the command line in a real terminal emulator, which has an alternate screen."""

import shlex
import subprocess
from contextlib import contextmanager

from harness import BUILD, ENVIRONMENT, eventually, tool, unique_name


class Tmux:
    def __init__(self, socket):
        self.command = ["tmux", "-S", socket, "-f", "/dev/null"]

    def do(self, *arguments):
        return tool(*self.command, *arguments).decode()

    def screen(self):
        state = "#{alternate_on} #{cursor_x} #{cursor_y} #{mouse_any_flag} #{cursor_flag}"
        return self.do("capture-pane", "-pe") + self.do("display", "-p", state)

    def shows(self, text, seconds=60):
        eventually(lambda: text in self.screen(), seconds)

    def enter(self, line):
        self.do("send-keys", "-l", f"{line}\r")


@contextmanager
def in_tmux(checkout, *arguments, **variables):
    tmux = Tmux(checkout.home / unique_name())
    command = f"{shlex.join([str(BUILD / 'airlock'), *arguments])}; echo status $?; sleep 600"
    env = ENVIRONMENT | checkout.env | checkout.server.client_env | variables
    start = [*tmux.command, "new", "-d", "-x", "100", "-y", "30", command]
    subprocess.run(start, cwd=checkout.path, env=env, check=True)
    try:
        yield tmux
    finally:
        print(tmux.screen())
        tmux.do("kill-server")
