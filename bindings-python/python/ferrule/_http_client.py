"""Carries a client's requests on the user's own `AsyncClient`, of httpx or httpx2."""

from __future__ import annotations

import base64
from collections.abc import AsyncIterator
from typing import Any

from .errors import from_core


class Carrier:
    def __init__(self, client: Any) -> None:
        if not hasattr(client, "aclose"):
            raise TypeError("http_client must be an httpx.AsyncClient, also for a SyncClient")
        self._client = client
        self._open: dict[int, tuple[Any, AsyncIterator[bytes]]] = {}

    async def act(self, request: dict[str, Any]) -> Any:
        action, key = request["action"], request["id"]
        try:
            if action == "send":
                return await self._send(key, request)
            if action == "close":
                return await self._close(key)
            part = await anext(self._open[key][1], None) if key in self._open else None
            return None if part is None else base64.b64encode(part).decode()
        except Exception as cause:
            error = from_core({"kind": "connection", "message": f"{type(cause).__name__}: {cause}"})
            error._passes_on = True
            raise error from cause

    async def _send(self, key: int, request: dict[str, Any]) -> dict[str, Any]:
        # How long a server may be silent is for the call's own deadline to say.
        timeout = {**self._client.timeout.as_dict(), "read": None}
        headers = [(name, value.encode()) for name, value in request["headers"]]
        built = self._client.build_request(
            request["method"], request["url"], headers=headers, content=request["body"], extensions={"timeout": timeout}
        )
        response = await self._client.send(built, stream=True, follow_redirects=False)
        self._open[key] = response, response.aiter_bytes()
        return {"status": response.status_code, "headers": response.headers.multi_items()}

    async def _close(self, key: int) -> None:
        if opened := self._open.pop(key, None):
            await opened[0].aclose()

    async def close(self) -> None:
        """Closes the responses that the core can no longer ask to have closed. The client itself stays the user's."""
        for key in list(self._open):
            await self._close(key)
