"""Calls that stay silent for longer than HTTP libraries usually wait, while the rest of the soak goes on."""

import contextlib
import time

from support import PATIENCE
from support.client import Client
from support.mock import HttpMock
from support.servers import fixture_server

PATIENT = {"timeout": 86400, "max_timeout": 86400}


def begin(stack, language, seconds):
    """Gives the function that waits for the rest of the time, and checks that each call is still answered."""
    due = time.monotonic() + seconds
    mock, server = stack.enter_context(HttpMock()), stack.enter_context(fixture_server(language))
    of_mock, of_server = (stack.enter_context(Client(language, {"url": it.url})).connect() for it in (mock, server))
    calls, requests = [(of_server, of_server.start_call("sleep", {"key": "late", "seconds": seconds}, **PATIENT))], []
    for _ in range(2):
        calls.append((of_mock, of_mock.start_call("tool", **PATIENT)))
        requests.append(mock.expect())
    # One of the two is silent before its response's head, and the other after it.
    requests[0].write(b"")

    def finish():
        time.sleep(max(0, due - time.monotonic()))
        for request in requests:
            request.reply_text("late")
        outcomes = [client.outcome(id, PATIENCE) for client, id in calls]
        print(f"{language}, {len(calls)} calls silent for at least {seconds} s", flush=True)
        return [f"{language}, after silence: {it}" for it in outcomes if "result" not in it or b"late" not in it.raw]

    return finish


@contextlib.contextmanager
def meanwhile(languages, seconds, problems):
    with contextlib.ExitStack() as stack:
        begun = [begin(stack, language, seconds) for language in languages]
        yield
        problems += [problem for finish in begun for problem in finish()]
