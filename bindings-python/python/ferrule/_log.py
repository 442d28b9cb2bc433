"""The `ferrule` logger. `logging` is imported only when there is something to say, since it is slow to load."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import logging


def logger() -> logging.Logger:
    import logging

    return logging.getLogger("ferrule")


def forward_log(record: dict[str, str]) -> None:
    getattr(logger(), record["level"])("%s", record["message"])
