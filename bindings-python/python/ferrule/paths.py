"""Keeps a path that a caller gave inside a folder."""

from __future__ import annotations

import os
from pathlib import Path

from . import _native
from .errors import FerruleError, ToolError


def confine(root: str | os.PathLike[str], path: str | os.PathLike[str]) -> Path:
    """`path` as an absolute path inside `root`. Raises `ToolError` if it leads outside, by `..` or by a link."""
    try:
        return Path(_native.command("confine", {"root": root, "path": path}))
    except FerruleError as error:
        raise ToolError(str(error)) from None
