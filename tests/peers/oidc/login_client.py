"""login_client.py URL REDIRECT_URI METADATA_DOCUMENT: the 2.x Python SDK, driven as `login-client.mjs` is."""

import asyncio
import json
import sys
from urllib.parse import parse_qsl, urlsplit

import httpx2
from mcp import Client
from mcp.client.auth import AuthorizationCodeResult, OAuthClientProvider
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.auth import OAuthClientMetadata


class Storage:
    tokens = None
    client = None

    async def get_tokens(self):
        return self.tokens

    async def set_tokens(self, tokens):
        self.tokens = tokens

    async def get_client_info(self):
        return self.client

    async def set_client_info(self, client):
        self.client = client


async def read_line():
    return (await asyncio.to_thread(sys.stdin.readline)).strip()


async def ask_to_open(address):
    print(json.dumps({"open": address}), flush=True)


async def read_answer():
    return AuthorizationCodeResult(**dict(parse_qsl(urlsplit(await read_line()).query)))


async def main(url, redirect_uri, document):
    metadata = OAuthClientMetadata(client_name="An SDK", redirect_uris=[redirect_uri])
    auth = OAuthClientProvider(url, metadata, Storage(), ask_to_open, read_answer, document or None)
    http = httpx2.AsyncClient(auth=auth, timeout=None, trust_env=False)
    name = await read_line()
    async with Client(streamable_http_client(url, http_client=http)) as client:
        while name:
            result = await client.call_tool(name, {})
            print(json.dumps({"result": result.model_dump(mode="json", by_alias=True)}), flush=True)
            name = await read_line()


asyncio.run(main(*sys.argv[1:]))
