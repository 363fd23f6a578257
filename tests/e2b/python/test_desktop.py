import io
import struct
from contextlib import suppress

import httpx
import pytest
from e2b import TimeoutException
from e2b_desktop import Sandbox
from helpers import eventually, sh
from PIL import Image
from websockets.sync.client import connect

SIZE = (800, 600)
ORANGE = (255, 128, 0)
LONG = 600  # seconds, for a program to start in an emulated guest


@pytest.fixture(scope="module")
def desktop():
    with Sandbox.create(resolution=SIZE, timeout=3600) as shared:
        yield shared


def screen(desktop):
    return Image.open(io.BytesIO(desktop.screenshot())).convert("RGB")


def windows(desktop, application):
    return sh(desktop, f"xdotool search --onlyvisible --class {application} || true").split()


def test_typing_and_clicking_show_in_a_screenshot(desktop):
    assert desktop.get_screen_size() == screen(desktop).size == SIZE
    desktop.launch("xfce4-terminal")
    [window] = eventually(lambda: windows(desktop, "xfce4-terminal"), LONG)
    eventually(lambda: sh(desktop, "xdotool getwindowfocus || true") == window, LONG)
    eventually(lambda: "auto repeat:  off" in sh(desktop, "xset q"), LONG)
    desktop.write("echo typed >/tmp/typed; xmessage -center -bg '#ff8000' -buttons Go:7 ''; ")
    desktop.write("echo $? >/tmp/clicked")
    desktop.press("enter")

    def orange_pixels():
        image = screen(desktop)
        every = ((x, y) for y in range(SIZE[1]) for x in range(SIZE[0]))
        return [place for place in every if image.getpixel(place) == ORANGE]

    pixels = eventually(orange_pixels, LONG)
    assert desktop.files.read("/tmp/typed") == "typed\n"
    button = (pixels[0][0] + 20, pixels[-1][1] - 17)  # in the window's lower left corner
    desktop.left_click(*button)
    assert desktop.get_cursor_position() == button
    eventually(lambda: sh(desktop, "cat /tmp/clicked || true") == "7")


def test_the_stream(desktop):
    # The SDK waits only ten seconds for noVNC, which is too little on a busy machine.
    with suppress(TimeoutException):
        desktop.stream.start()
    eventually(lambda: "noVNC" in httpx.get(desktop.stream.get_url(), timeout=120).text, LONG)

    # Where the host is given as a login, this client wants a password too.
    host = desktop.get_host(6080).replace("@", ":@")
    with connect(f"wss://{host}/websockify", open_timeout=120, max_size=None) as socket:
        version = socket.recv()
        assert version == b"RFB 003.008\n"
        socket.send(version)
        assert socket.recv() == b"\1\1"  # one security type, which is none
        socket.send(b"\1")
        assert socket.recv() == bytes(4)
        socket.send(b"\1")  # shares the screen
        assert struct.unpack_from(">HH", socket.recv()) == SIZE
        socket.send(struct.pack(">BBHHHH", 3, 0, 0, 0, *SIZE))  # asks for the whole screen
        received = 0
        while received < SIZE[0] * SIZE[1] * 4:
            received += len(socket.recv())
    desktop.stream.stop()
