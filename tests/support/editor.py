"""An editor that calls `/mcp` with the official SDK's client."""

import ssl

import httpx2

from conversations.models import ApiToken
from tests.support.server import run

_TRUST = ssl.create_default_context()


class Editor:
    """`mode` is "auto" for the newest protocol, or "legacy" for the one with a handshake."""

    def __init__(self, api, mode="auto"):
        self.url = f"{api.server.url}/mcp"
        self.token = ApiToken.issue(api.user.id, "Cursor at work", ApiToken.Scope.MEMORY)
        self.mode = mode

    def _with_client(self, use):
        # Importing the SDK takes a second, which runs of other tests need not pay.
        from mcp import Client
        from mcp.client.streamable_http import streamable_http_client

        async def connected():
            headers = {"Authorization": f"Bearer {self.token}"}
            async with httpx2.AsyncClient(headers=headers, timeout=120, verify=_TRUST) as http:
                transport = streamable_http_client(self.url, http_client=http)
                async with Client(transport, mode=self.mode) as client:
                    return await use(client)

        return run(connected())

    def tools(self):
        return self._with_client(lambda client: client.list_tools()).tools

    def result_of(self, tool, **arguments):
        return self._with_client(lambda client: client.call_tool(tool, arguments))

    def call(self, tool, **arguments):
        """The text of a call that must succeed."""
        result = self.result_of(tool, **arguments)
        assert not result.is_error, result.content
        return result.content[0].text

    def failure_of(self, tool, **arguments):
        """The text of a call that must fail."""
        result = self.result_of(tool, **arguments)
        assert result.is_error, result.content
        return result.content[0].text
