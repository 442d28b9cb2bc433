"""Runs the tests that are written in C and C++, natively and under Valgrind."""

import random
import re
import struct
from pathlib import Path

import pytest
from programs import BIN, linux_only, run
from support import program
from support.wire import StdioPeer

HERE = Path(__file__).parent
CASES = [
    pytest.param(source.stem, name, id=name, marks=[linux_only] if source.stem == "guest" else [])
    for source in sorted([*HERE.glob("*.c"), *HERE.glob("*.cpp")])
    for name in re.findall(r"^ +CASE\((\w+)\),$", source.read_text(encoding="utf-8"), re.MULTILINE)
]


@pytest.mark.parametrize(("name", "case"), CASES)
def test_case(name, case):
    run(BIN / f"test-{name}", case)


def test_the_token_in_a_verifiers_exception_stays_out_of_the_log():
    log = run(BIN / "test-wrappers", "a_verifier_that_throws_refuses_the_caller").stderr
    assert "a callback threw" in log and "s3cret" not in log


@linux_only
@pytest.mark.parametrize("command", ["json", "calls", "guest", "wrappers", "leaving 0 37"])
def test_valgrind_finds_no_bad_access_and_no_leak(command):
    name, *arguments = command.split()
    valgrind = program("valgrind", "install the package valgrind")
    # The core's threads are still alive at exit, and what they hold counts as possibly lost.
    leaks = ["--leak-check=full", "--show-leak-kinds=definite,indirect", "--errors-for-leak-kinds=definite,indirect"]
    run(valgrind, "--quiet", "--error-exitcode=99", "--fair-sched=yes", *leaks, BIN / f"test-{name}", *arguments)


def test_200_runs_free_their_handles_in_every_order_and_exit_with_a_call_pending():
    assert sum(int(run(BIN / "test-leaving", first, 200).stdout) for first in range(200)) == 720


def some_text(rng):
    return "".join(rng.choices('ab "\\/\n\r\t\0\x1f\x7f\x85é\u2028\u2029中\ufeff\uffff😀', k=rng.choice([0, 1, 5, 70])))


def some_value(rng, depth=0):
    match rng.randrange(8 if depth < 4 else 6):
        case 0:
            return rng.choice([None, True, False])
        case 1:
            return rng.choice([-1, 1]) * 2 ** rng.choice([0, 31, 53, 63, 64, 100]) + rng.randint(-2, 2)
        case 2:
            # Any bits but those of NaN and infinity.
            return struct.unpack("d", struct.pack("Q", rng.getrandbits(64) & ~(1 << rng.randrange(52, 63))))[0]
        case 3:
            return rng.choice([0.0, -0.0, 0.1, 1.0, 5e-324, 1.7976931348623157e308])
        case 4 | 5:
            return some_text(rng)
        case 6:
            return [some_value(rng, depth + 1) for _ in range(rng.randrange(5))]
        case _:
            return {some_text(rng): some_value(rng, depth + 1) for _ in range(rng.randrange(5))}


def test_a_value_survives_the_readers_and_the_writer_unchanged():
    rng = random.Random(1)
    with StdioPeer([BIN / "test-rebuild"]).open() as peer:
        for _ in range(500):
            value = some_value(rng)
            # `repr` tells 1 from 1.0 and True, and keeps the order of members.
            assert repr(peer.call("rebuild", value=value)["result"]["structuredContent"]["value"]) == repr(value)
