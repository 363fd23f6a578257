"""A context is one Jupyter kernel, which runs one cell at a time."""

import asyncio
import os
import shlex
from collections.abc import Awaitable, Callable
from pathlib import Path
from queue import Empty
from typing import Any

from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import AsyncKernelManager
from lines import error_line, line_of

Send = Callable[[dict[str, Any]], Awaitable[None]]

ALIASES = {"py": "python", "sh": "bash", "js": "javascript", "ts": "typescript"}
START_TIMEOUT_SECONDS = 240
LOOK_UP_EVERY_SECONDS = 0.25
SOCKETS = Path("/run/interpreter")
PYTHON_ARGUMENTS = [
    f"--InteractiveShellApp.exec_files={Path(__file__).with_name('kernel_setup.py')}",
    "--InteractiveShell.colors=nocolor",
    "--HistoryManager.enabled=False",
]


def kernels_by_language() -> dict[str, str]:
    specs = KernelSpecManager().get_all_specs()
    return {each["spec"]["language"].lower(): name for name, each in specs.items()}


KERNELS = kernels_by_language()


def language_named(name: str) -> str:
    language = ALIASES.get(name.lower(), name.lower())
    if language not in KERNELS:
        KERNELS.update(kernels_by_language())
    if language not in KERNELS:
        raise LookupError(f"this template has no kernel for {name}, only for {sorted(KERNELS)}")
    return language


async def discard(_: dict[str, Any]) -> None:
    pass


class Context:
    def __init__(self, name: str, language: str, cwd: str) -> None:
        self.id, self.language, self.cwd = name, language, cwd
        self.turn = asyncio.Lock()
        self.variables: dict[str, str] = {}
        self.ending: str | None = None  # why the cell that runs is to be given up
        self.is_closed = False

    def describe(self) -> dict[str, str]:
        return {"id": self.id, "language": self.language, "cwd": self.cwd}

    async def start(self) -> None:
        SOCKETS.mkdir(mode=0o700, exist_ok=True)
        Path(self.cwd).mkdir(parents=True, exist_ok=True)
        self.variables = dict(os.environ)
        self.kernel = AsyncKernelManager(
            kernel_name=KERNELS[self.language], transport="ipc", ip=str(SOCKETS / self.id)
        )
        arguments = PYTHON_ARGUMENTS if self.language == "python" else []
        await self.kernel.start_kernel(cwd=self.cwd, extra_arguments=arguments)
        self.client = self.kernel.client()
        self.client.start_channels(stdin=False, hb=False)
        try:
            await self.client.wait_for_ready(START_TIMEOUT_SECONDS)
        except RuntimeError:
            await self.stop()
            raise

    async def stop(self) -> None:
        self.client.stop_channels()
        await self.kernel.shutdown_kernel(now=True)

    async def restart(self) -> None:
        self.ending = "The context was restarted"
        async with self.turn:
            self.ending = None
            await self.stop()
            await self.start()

    async def close(self) -> None:
        self.ending, self.is_closed = "The context was removed", True
        async with self.turn:
            await self.stop()

    async def warm_up(self) -> None:
        await self.run("_airlock_warm_up()", discard, asyncio.Event(), silent=True)

    def code_to_set(self, variables: dict[str, str]) -> str | None:
        changes = {
            name: variables.get(name)
            for name in variables.keys() | self.variables.keys()
            if variables.get(name) != self.variables.get(name)
        }
        if changes and self.language == "python":
            return f"_airlock_set_variables({changes!r})"
        if changes and self.language == "bash":
            return "; ".join(
                f"unset {shlex.quote(name)}"
                if value is None
                else f"export {shlex.quote(f'{name}={value}')}"
                for name, value in changes.items()
            ) + ("; RANDOM=$SRANDOM" if "E2B_SANDBOX_ID" in changes else "")
        return None

    async def execute(
        self, code: str, variables: dict[str, str], send: Send, abandoned: asyncio.Event
    ) -> None:
        async with self.turn:
            if self.is_closed:
                await send(error_line("ContextRestarting", "The context was removed"))
                return
            if not await self.kernel.is_alive():
                await self.stop()
                await self.start()
            variables = {**os.environ, **variables}
            if prelude := self.code_to_set(variables):
                await self.run(prelude, discard, asyncio.Event(), silent=True)
            self.variables = variables
            if not abandoned.is_set():
                await self.run(code, send, abandoned)

    async def run(
        self, code: str, send: Send, abandoned: asyncio.Event, silent: bool = False
    ) -> None:
        request = self.client.execute(code, silent, allow_stdin=False, stop_on_error=False)
        has_begun = is_interrupted = False
        while not self.ending:
            # Before it has begun, a kernel ignores the signal.
            if abandoned.is_set() and has_begun and not is_interrupted:
                is_interrupted = True
                await self.kernel.interrupt_kernel()
            try:
                message = await self.client.get_iopub_msg(timeout=LOOK_UP_EVERY_SECONDS)
            except Empty:
                has_begun = True
                if await self.kernel.is_alive():
                    continue
                await send(error_line("KernelDied", "The kernel has ended, and its state is lost"))
                return
            if message["parent_header"].get("msg_id") != request:
                continue
            if message["content"].get("execution_state") == "idle":
                await self.drop_replies()
                return
            has_begun = has_begun or message["msg_type"] not in ("status", "execute_input")
            if line := line_of(message):
                await send(line)
        await send(error_line("ContextRestarting", self.ending))

    async def drop_replies(self) -> None:
        """They say nothing that the outputs have not, and would pile up."""
        while await self.client.shell_channel.msg_ready():
            await self.client.get_shell_msg()
