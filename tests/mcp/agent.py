"""Drives the official MCP SDK for tests/e2e/mcp/test_mcp.py, from the SDK's own environment.

Its argument says how to connect. Each line of input is an order, and gets a line of output."""

import asyncio
import json
import sys
from contextlib import AsyncExitStack

import httpx2
from mcp import Client, MCPError, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client


def plain(model):
    return model.model_dump(mode="json", by_alias=True, exclude_none=True)


async def connect(stack, how):
    if "url" in how:
        http = httpx2.AsyncClient(headers=how["headers"], timeout=300, trust_env=False)
        await stack.enter_async_context(http)
        server = streamable_http_client(how["url"], http_client=http)
    else:
        server = StdioServerParameters(command=how["command"], args=how["args"], env=how["env"])
    return await stack.enter_async_context(Client(server, mode=how["mode"]))


async def obey(client, started, order, *details):
    match order:
        case "tools":
            return plain(await client.list_tools())["tools"]
        case "ping":
            return plain(await client.send_ping())
        case "start":
            started.append(asyncio.create_task(client.call_tool(*details)))
        case "follow":
            seen = []

            async def note(progress, total, message):
                seen.append(progress)

            return [plain(await client.call_tool(*details, progress_callback=note)), seen]
        case "hurry":
            return plain(await client.call_tool(*details, read_timeout_seconds=2))
        case "finish":
            return plain(await started.pop())
        case "cancel":
            started[-1].cancel()
            await asyncio.wait([started.pop()])


async def main():
    async with AsyncExitStack() as stack:
        client, started = await connect(stack, json.loads(sys.argv[1])), []
        print(json.dumps(client.protocol_version), flush=True)
        while line := await asyncio.to_thread(sys.stdin.readline):
            try:
                reply = await obey(client, started, *json.loads(line))
            except MCPError as error:
                reply = {"code": error.code}
            print(json.dumps(reply), flush=True)


asyncio.run(main())
