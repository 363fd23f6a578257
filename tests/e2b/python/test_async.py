import asyncio

from e2b import AsyncSandbox, PtySize


async def use_everything():
    async with await AsyncSandbox.create() as sandbox:
        results = await asyncio.gather(*(sandbox.commands.run(f"echo {n}") for n in range(8)))
        assert [result.stdout for result in results] == [f"{n}\n" for n in range(8)]

        events = asyncio.Queue()
        watch = await sandbox.files.watch_dir("/tmp", events.put_nowait)
        await sandbox.files.write("/tmp/file", "é")
        first = await events.get()
        assert (first.name, first.type.value) == ("file", "create")
        await watch.stop()

        shown = []
        terminal = await sandbox.pty.create(PtySize(rows=24, cols=80), shown.append)
        await sandbox.pty.send_stdin(terminal.pid, b"echo $((6 * 7)); exit\n")
        await terminal.wait()
        assert b"42" in b"".join(shown)

        await sandbox.pause()
        again = await AsyncSandbox.connect(sandbox.sandbox_id)
        assert await again.files.read("/tmp/file") == "é"
    assert not await again.is_running()


def test_the_async_client():
    asyncio.run(use_everything())
