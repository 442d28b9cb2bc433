"""Holds figures against targets, and lays them out as tables."""

from typing import NamedTuple

from rows import Target


def rounded(value):
    return f"{float(f'{value:.3g}'):,.10g}"


def duration(seconds):
    return f"{rounded(seconds * 1e6)} µs" if seconds < 0.001 else f"{rounded(seconds * 1e3)} ms"


FORMATS = {
    "rate": lambda rate: f"{rounded(rate)}/s",
    "p50": duration,
    "p99": duration,
    "cpu": duration,
    "peak": lambda size: f"{rounded(size / 2**20)} MiB",
    "session": lambda size: f"{rounded(size / 2**10)} KiB",
    "wakeups": str,
}
HEADINGS = ["Contender", "Figure", "p50", "p99", "CPU per call", "Peak memory", "Ratio", "Target", ""]


class Verdict(NamedTuple):
    ratio: str = ""
    target: str = ""
    outcome: str = ""


def times(ratio, versus):
    return f"{ratio:.0%} of {versus}" if versus == "floor" else f"{rounded(ratio)}× {versus}"


def ratio(row, results, name, versus):
    """How many times better `name` is than the best of `versus`, and which that is. None if none was measured."""
    ours, metric = results[name][row.metric], row.metric
    theirs = {peer: results[peer][metric] for peer in versus if metric in results.get(peer, {})}
    return min(((ours / it if metric == "rate" else it / ours, peer) for peer, it in theirs.items()), default=None)


def hold(row, results, name, target: Target):
    if not target.versus:
        met = results[name][row.metric] <= target.factor
        return Verdict("", f"at most {FORMATS[row.metric](target.factor)}", "met" if met else "missed")
    if not (found := ratio(row, results, name, target.versus)):
        return None
    if target.factor is None:
        return Verdict(times(*found))
    return Verdict(times(*found), times(target.factor, found[1]), "met" if found[0] >= target.factor else "missed")


def verdict(row, results, name):
    """The first target that is met, or else the first."""
    if "error" in results[name]:
        return Verdict(outcome="failed")
    held = [it for target in row.targets.get(name, ()) if (it := hold(row, results, name, target))]
    return min(held, key=lambda it: it.outcome != "met", default=Verdict())


def figure(figures, key):
    return FORMATS[key](figures[key]) if key in figures else ""


def details(row, results):
    """A line for each contender."""
    others = [key if row.metric == "rate" else None for key in ("p50", "p99", "cpu", "peak")]
    return [
        [name, *(figure(figures, key) for key in (row.metric, *others)), *verdict(row, results, name)]
        for name, figures in results.items()
    ]


def aligned(lines):
    widths = [max(len(line[column]) for line in lines) for column in range(len(lines[0]))]
    pad = (str.ljust, *[str.rjust] * (len(widths) - 1))
    return "\n".join("  ".join(f(c, w) for f, c, w in zip(pad, line, widths, strict=True)).rstrip() for line in lines)


def markdown(headings, lines):
    return "\n".join(f"| {' | '.join(line)} |" for line in (headings, ["---"] * len(headings), *lines))
