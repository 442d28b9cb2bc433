"""Questions from an inline handler. It runs on the serving thread, so it may never wait for an answer.

Where it can, the core ends each round of a `replay` handler at once. Where it would wait instead, as for a legacy
client or in a task, we unwind the handler ourselves and run it again when the answer has come.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ._hub import LOOP, Event, next_key
from ._native import Call
from .context import Context, SyncContext
from .errors import Suspended, from_core

if TYPE_CHECKING:
    from .server import Server

_QUESTIONS = ("elicit", "confirm", "sample", "list_roots", "ask")

_answers_so_far: dict[int, list[Event]] = {}
"""By call id, from just before a handler is run again until its new context takes them."""


class _Refusing(Context):
    async def _run(self, name: str, args: Any = None) -> Any:
        if name in _QUESTIONS:
            raise RuntimeError("an inline handler would stop the server while it waits: give it `replay=True` to ask")
        return await super()._run(name, args)


class _Replaying(Context):
    def __init__(self, server: Server, call: Call) -> None:
        super().__init__(server, call)
        self._answers = _answers_so_far.pop(call.id, [])
        self._asked = 0

    async def _perform(self, name: str, args: Any) -> Any:
        if name not in _QUESTIONS or not self._call.command("waits_to_ask", None):
            return await super()._perform(name, args)
        self._asked += 1
        if self._asked <= len(self._answers):
            _, _, result, error = self._answers[self._asked - 1]
            if error:
                raise from_core(error)
            return result

        hub, call, op = self.server._hub, self._call, next_key()

        def run_again(end: Event) -> None:
            del hub.pending[op]
            if not call.is_cancelled():
                _answers_so_far[call.id] = [*self._answers, end]
                hub.dispatch(call)
                _answers_so_far.pop(call.id, None)

        hub.pending[op] = run_again
        call.start(name, args, hub.lanes[LOOP], op)
        raise Suspended


class InlineContext(SyncContext):
    _inner_type = _Refusing


class ReplayingContext(SyncContext):
    _inner_type = _Replaying
