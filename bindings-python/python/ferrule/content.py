"""Shorthands for content: images and audio from files or bytes, and the messages of a prompt."""

from __future__ import annotations

import os
from binascii import b2a_base64

from .types import AudioContent, ContentBlock, ImageContent, PromptMessage, Role, TextContent

_SUBTYPES = {"jpg": "jpeg", "svg": "svg+xml", "mp3": "mpeg", "m4a": "mp4"}


def _encode(path: str | os.PathLike[str] | None, data: bytes | None) -> str:
    if path is not None and data is None:
        with open(path, "rb") as file:
            data = file.read()
    elif path is not None or data is None:
        raise ValueError("give either `path` or `data`")
    return b2a_base64(data, newline=False).decode("ascii")


def _subtype(path: str | os.PathLike[str] | None, format: str | None, default: str) -> str:
    name = (format or os.path.splitext(path or "")[1][1:] or default).lower()
    return _SUBTYPES.get(name, name)


class Image(ImageContent):
    """An image from a file or from bytes. `format` defaults to the file's suffix, or to PNG."""

    def __init__(
        self, path: str | os.PathLike[str] | None = None, data: bytes | None = None, format: str | None = None
    ) -> None:
        super().__init__(data=_encode(path, data), mime_type=f"image/{_subtype(path, format, 'png')}")


class Audio(AudioContent):
    """Audio from a file or from bytes. `format` defaults to the file's suffix, or to WAV."""

    def __init__(
        self, path: str | os.PathLike[str] | None = None, data: bytes | None = None, format: str | None = None
    ) -> None:
        super().__init__(data=_encode(path, data), mime_type=f"audio/{_subtype(path, format, 'wav')}")


class Message(PromptMessage):
    """A message of a prompt, from text or a content block."""

    def __init__(self, content: str | ContentBlock, role: Role = "user") -> None:
        super().__init__(role=role, content=TextContent(text=content) if isinstance(content, str) else content)


class UserMessage(Message):
    def __init__(self, content: str | ContentBlock) -> None:
        super().__init__(content, "user")


class AssistantMessage(Message):
    def __init__(self, content: str | ContentBlock) -> None:
        super().__init__(content, "assistant")
