"""Stores a memory in one MCP session, and recalls it in the next. An MCP host uses `memprom mcp` likewise."""

import asyncio
import os
import sys
from pathlib import Path

from mcp import Client, StdioServerParameters

SERVER_PARAMETERS = StdioServerParameters(
    command=str(Path(sys.executable).with_name("memprom")),
    args=["mcp", "--user", "ada"],
    env={name: os.environ[name] for name in ("MEMPROM_URL", "MEMPROM_TOKEN")},
)


async def call_tool_in_new_session(tool, **arguments):
    async with Client(SERVER_PARAMETERS) as session:
        print((await session.call_tool(tool, arguments)).content[0].text)


asyncio.run(call_tool_in_new_session("remember", text="I'm allergic to peanuts."))
asyncio.run(call_tool_in_new_session("recall", query="Which foods are unsafe for me?"))
