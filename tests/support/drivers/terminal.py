"""Runs the command line on a pseudo-terminal, whose screen a terminal emulator keeps."""

import os
import re
import select
import subprocess
import termios

import pyte
from harness import BUILD, ENVIRONMENT, PATIENCE, SANITIZER_REPORT


class Screen(pyte.Screen):
    def select_graphic_rendition(self, *attributes, private=False):
        """pyte raises on vim's question about modifier keys, `CSI ? 4 m`."""
        if not private:
            super().select_graphic_rendition(*attributes)


class Terminal:
    def __init__(self, server, *arguments):
        self.master, self.slave = os.openpty()
        self.screen = Screen(80, 24)
        self.emulator, self.output, self.transcript = pyte.ByteStream(self.screen), b"", b""
        self.resize(80, 24)
        self.modes_before = self.modes()
        self.process = subprocess.Popen(
            ["setsid", "--ctty", BUILD / "airlock", *arguments],
            env={**ENVIRONMENT, **server.client_env},
            **dict.fromkeys(["stdin", "stdout", "stderr"], self.slave),
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        os.close(self.master)
        os.close(self.slave)
        assert not SANITIZER_REPORT.search(self.transcript.decode(errors="replace"))

    def modes(self):
        return termios.tcgetattr(self.master)

    def resize(self, columns, rows):
        self.screen.resize(rows, columns)
        termios.tcsetwinsize(self.master, (rows, columns))

    def type(self, keys):
        os.write(self.master, keys)

    def read(self, seconds=60 * PATIENCE):
        if not select.select([self.master], [], [], seconds)[0]:
            return False
        data = os.read(self.master, 1 << 16)
        self.output += data
        self.transcript += data
        self.emulator.feed(data)
        return True

    def expect(self, pattern):
        """Consumes the output up to the match."""
        while not (match := re.search(pattern, self.output)):
            assert self.read(), self.transcript[-2000:]
        self.output = self.output[match.end() :]
        return match

    def shows(self, pattern, row):
        while not re.search(pattern, self.screen.display[row]):
            assert self.read(), self.screen.display

    def wait(self):
        while self.process.poll() is None:
            self.read(0.05)
        return self.process.returncode
