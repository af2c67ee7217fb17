"""A server behind fastmcp's OAuth provider. It notes each refresh in ./notes."""

import logging

from fastmcp import FastMCP
from fastmcp.server.auth.providers.in_memory import InMemoryOAuthProvider
from mcp.server.auth.settings import ClientRegistrationOptions

from loopback import serve


class Provider(InMemoryOAuthProvider):
    async def exchange_refresh_token(self, *args, **kwargs):
        with open("notes", "a") as notes:
            print("refresh", file=notes)
        return await super().exchange_refresh_token(*args, **kwargs)


def make_app(port):
    logging.disable(logging.INFO)
    registration = ClientRegistrationOptions(enabled=True)
    provider = Provider(base_url=f"http://127.0.0.1:{port}", client_registration_options=registration)
    server = FastMCP("guarded", auth=provider)

    @server.tool
    def hello() -> str:
        return "hello"

    @server.tool
    def forget(refresh_tokens: bool = False) -> str:
        provider.access_tokens.clear()
        if refresh_tokens:
            provider.refresh_tokens.clear()
        return "forgotten"

    return server.http_app()


serve(make_app)
