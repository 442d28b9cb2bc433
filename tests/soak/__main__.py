"""Soaks each language's client and server with mixed calls and faults, then with open streams, all on loopback.

It fails if an answer is lost or crossed, or if memory, descriptors, threads or children do not come back.
"""

import argparse
import sys

from support import LANGUAGES
from support.wire import LEGACY, MODERN

from . import calls, silence, streams

# The share of the calls that goes over each route.
ROUTES = [("stdio", MODERN, 0.35), ("stdio", LEGACY, 0.35), ("http", MODERN, 0.15), ("http", LEGACY, 0.15)]

parser = argparse.ArgumentParser(prog="soak", description=__doc__)
parser.add_argument("languages", nargs="*", metavar="language", help="python, node or c; all if left out")
parser.add_argument("--calls", type=int, default=1_000_000, help="for each language")
parser.add_argument("--streams", type=int, default=10_000)
parser.add_argument("--silence", type=int, default=310, help="seconds")
parser.add_argument("--seed", type=int, default=1)
args = parser.parse_args()

languages, problems = args.languages or LANGUAGES, []
with silence.meanwhile(languages, args.silence, problems):
    for language in languages:
        for transport, version, share in ROUTES:
            print(f"{language}, {transport}, {version}", flush=True)
            problems += calls.soak(language, transport, version, round(args.calls * share), args.seed)
        print(f"{language}, open streams", flush=True)
        problems += streams.soak(language, args.streams)
print("\n".join(problems) or "Nothing was lost, crossed or leaked.")
sys.exit(bool(problems))
