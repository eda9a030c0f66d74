"""openai_agent.py URL TOKEN: an `openai-agents` agent whose MCP client has its default settings.

Each line of input is a tool call, `{"name": ..., "arguments": ...}`, which a scripted model makes.
Each line of output is what the model was given in return, as JSON.
"""

import asyncio
import json
import sys

from agents import Agent, Runner, set_tracing_disabled
from agents.mcp import MCPServerStreamableHttp
from agents.testing import ScriptedModel, assistant_message, function_call


async def main(url, token):
    set_tracing_disabled(True)
    async with MCPServerStreamableHttp(
        {"url": url, "headers": {"Authorization": f"Bearer {token}"}}
    ) as server:
        while line := await asyncio.to_thread(sys.stdin.readline):
            call = json.loads(line)
            steps = [
                [function_call(call["name"], call["arguments"], call_id="1")],
                [assistant_message("Done")],
            ]
            run = await Runner.run(
                Agent(name="clerk", model=ScriptedModel(steps), mcp_servers=[server]), "Go on"
            )
            outputs = [
                item.raw_item["output"] for item in run.new_items if item.type == "tool_call_output_item"
            ]
            print(json.dumps(outputs), flush=True)


asyncio.run(main(*sys.argv[1:]))
