"""Runs rows of the benchmark, prints their figures, and saves each whole row under build/bench/results."""

import argparse
import json
import os
import platform
import resource
import subprocess
import sys
import time
from fnmatch import fnmatch
from importlib.metadata import version
from pathlib import Path

import programs
import tables
from measure import measure
from rows import ROWS


def setting(options):
    """What a reader needs in order to judge the figures."""
    cpus = Path("/proc/cpuinfo").read_text().splitlines()
    cpu = next((line.split(": ")[1] for line in cpus if line.startswith("model name")), platform.machine())
    node, rust = (subprocess.check_output([tool, "--version"], text=True).split() for tool in ("node", "rustc"))
    return {
        "machine": f"{len(os.sched_getaffinity(0))} cores of {cpu}, Linux {platform.release().split('-')[0]}",
        "software": f"Python {platform.python_version()}, Node {node[0][1:]}, Rust {rust[1]}",
        "peers": f"`mcp` {version('mcp')}, FastMCP {version('fastmcp')}",
        "date": time.strftime("%Y-%m-%d"),
        "profile": (programs.OURS / "profile").read_text().strip(),
        **{key: getattr(options, key) for key in ("rounds", "seconds", "warm")},
    }


def chosen(names, patterns):
    return [name for name in names if any(fnmatch(name, pattern) for pattern in patterns)]


def main():
    parser = argparse.ArgumentParser("bench/run", description=__doc__, epilog=f"Rows: {' '.join(ROWS)}")
    parser.add_argument("rows", nargs="*", default=["*"], help="names or patterns; all by default")
    parser.add_argument("--only", default="*", help="contenders, as names or patterns with commas between")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=0.25, help="the length of a round")
    parser.add_argument("--warm", type=float, default=3, help="seconds that Node gets to warm up")
    options = parser.parse_args()
    if unknown := [pattern for pattern in options.rows if not chosen(ROWS, [pattern])]:
        parser.error(f"no row is called {unknown[0]}; --help lists them")
    if not (programs.OURS / "profile").exists():
        sys.exit("The benchmark is not built, or its last build failed. Run `make bench-build`.")

    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    programs.prepare()
    (folder := programs.HOME / "results").mkdir(exist_ok=True)
    began, context, measured, outcomes = time.monotonic(), setting(options), {}, []
    for row in (ROWS[name] for name in chosen(ROWS, options.rows)):
        if not (names := chosen(row.contenders, options.only.split(","))):
            continue
        source = ROWS[row.reads or row.name]
        if source.name not in measured:
            measured[source.name] = measure(source, names, options.rounds, options.seconds, options.warm)
        results = measured[source.name]
        lines = tables.details(row, results)
        outcomes += [line[-1] for line in lines]
        print(f"\n{row.name}: {row.title.replace('`', '')} [{time.monotonic() - began:.0f} s]")
        print(tables.aligned([tables.HEADINGS, *lines]), flush=True)
        for name, figures in results.items():
            if "error" in figures:
                print(f"{name} failed: {figures['error']}", file=sys.stderr)
        if names == row.contenders:
            (folder / f"{row.name}.json").write_text(json.dumps({"format": 1, "setting": context, "results": results}))
    if not measured:
        parser.error(f"none of those rows has a contender called {options.only}")
    counts = ", ".join(f"{outcomes.count(outcome)} {outcome}" for outcome in ("met", "missed", "failed"))
    print(f"\n{counts}, with the {context['profile']} profile")
    return "failed" in outcomes


sys.exit(main())
