"""The request and response of a plain HTTP route beside the MCP endpoint."""

from __future__ import annotations

from dataclasses import dataclass, field


@dataclass
class Request:
    method: str
    path: str
    query: str = ""
    headers: dict[str, str] = field(default_factory=dict, repr=False)
    body: str = field(default="", repr=False)


@dataclass
class Response:
    body: str = ""
    status_code: int = 200
    headers: dict[str, str] = field(default_factory=dict)
