"""A FastMCP server behind its OIDCProxy, at which clients register themselves.

It prints its URL, and then reads the issuer of a `company.mjs` that knows its callback, `/auth/callback`.
Its one argument is how many seconds its tokens last.
"""

import socket
import sys
from urllib.parse import quote_plus

import uvicorn
from fastmcp import FastMCP
from fastmcp.server.auth.oidc_proxy import OIDCProxy
from fastmcp.server.dependencies import get_access_token
from key_value.aio.stores.memory import MemoryStore
from mcp.types import Icon

listener = socket.create_server(("127.0.0.1", 0))
url = f"http://127.0.0.1:{listener.getsockname()[1]}"
print(url, flush=True)

auth = OIDCProxy(
    config_url=f"{input()}/.well-known/openid-configuration",
    client_id="gateway",
    # FastMCP leaves out the encoding that OAuth asks for in Basic authentication.
    client_secret=quote_plus("only for tests: +/%"),
    base_url=url,
    required_scopes=["openid"],
    fastmcp_access_token_expiry_seconds=int(sys.argv[1]),
    # FastMCP gives a refresh token only if it gets one.
    extra_authorize_params={"scope": "openid offline_access", "prompt": "consent"},
    client_storage=MemoryStore(),
    # The provider's access tokens are opaque, and it knows no resources.
    verify_id_token=True,
    forward_resource=False,
)
# With no icon, the consent page loads FastMCP's logo from the internet.
server = FastMCP(
    "Notes", auth=auth, icons=[Icon(src="data:image/svg+xml,%3Csvg xmlns='http://www.w3.org/2000/svg'/%3E")]
)


@server.tool
def whoami() -> dict[str, str]:
    """Says whose account the call came with."""
    return {"login": get_access_token().claims["sub"]}


uvicorn.Server(uvicorn.Config(server.http_app(), log_level="warning")).run([listener])
