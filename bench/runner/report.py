"""Rewrites the figures in docs/performance.md, and draws docs/speed.svg, from the saved results."""

import json
import math
import sys
from html import escape

import tables
from programs import BENCH, HOME
from rows import HEADLINE, PEERS, ROWS, WIDE

DOCS = BENCH.parent / "docs"
MARK = "<!-- `make bench-report` writes the rest of this page. -->"
NAMES = {"python": "Python", "python-def": "Python `def`", "node": "Node", "c": "C", "rust": "Rust"}
CHARTED = ("add-stdio-1", "add-stdio-64", "add-http-1", "add-http-32", "rows", "list", "client-stdio", "cold-plain")
BARS = {"python": ("Python, over mcp", "#3572a5"), "node": ("Node, over the TypeScript SDK", "#5fa04e")}
BARS |= {"c": ("C, over rmcp", "#8a8f98"), "rust": ("Rust, over rmcp", "#ce6a32")}


def load(name):
    path = HOME / f"results/{name}.json"
    saved = json.loads(path.read_text()) if path.exists() else {}
    if saved.get("format") != 1 or saved["setting"]["profile"] != "release":
        sys.exit(f"The row {name} has no result from the release profile. Run `make bench ARGS={name}` first.")
    if name in CHARTED and any("error" in figures for figures in saved["results"].values()):
        sys.exit(f"A contender failed in the row {name}, which the chart needs. Run `make bench ARGS={name}` again.")
    return saved


def cell(row, results, name):
    held = tables.verdict(row, results, name)
    text = held.ratio or tables.figure(results[name], row.metric)
    text = {"missed": f"**{text}** (target: {held.target})", "failed": "**failed**"}.get(held.outcome, text)
    return text if name in NAMES else f"`{name}`: {text}"


def summary(rows, saved):
    """A column for each interface. The command counts as Rust, which it is written in."""

    def line(row):
        columns = {name: [] for name in NAMES}
        for name in row.targets:
            columns.get(name.split("+")[0], columns["rust"]).append(cell(row, saved[row.name]["results"], name))
        return [row.title, *("<br>".join(cells) for cells in columns.values())]

    return tables.markdown(["Work", *NAMES.values()], map(line, rows))


def page(saved):
    settings = dict.fromkeys(
        "Measured on {date} on {machine}, with {software}, {peers}: medians of {rounds} rounds of {seconds} s.".format(
            **it["setting"]
        )
        for it in saved.values()
    )
    details = {row: tables.details(ROWS[row], it["results"]) for row, it in saved.items()}
    outcomes = [line[-1] for lines in details.values() for line in lines]
    met, short = outcomes.count("met"), outcomes.count("missed") + outcomes.count("failed")
    yield from ("## Results", *settings, f"{met} of {met + short} targets are met. The others are in bold.")
    yield from (summary(HEADLINE, saved), "### Other work", summary(WIDE, saved), "## All figures")
    for name, lines in details.items():
        yield f"<details><summary>{name}: {ROWS[name].title.replace('`', '')}</summary>"
        yield from (tables.markdown(tables.HEADINGS, lines), "</details>")


def chart(saved):
    """Bars from 1× on a logarithmic scale, so that a loss points left."""
    ratios = {
        row: {name: tables.ratio(ROWS[row], saved[row]["results"], name, PEERS[name])[0] for name in BARS}
        for row in CHARTED
    }
    decades = [math.log10(ratio) for bars in ratios.values() for ratio in bars.values()]
    low, high, bottom = min(0, *decades), max(1, *decades), 64 + 62 * len(CHARTED)

    def x(ratio):
        return round(270 + 430 * (math.log10(ratio) - low) / (high - low), 1)

    def text(x, y, words, anchor="start", size=12):
        return f'<text x="{x}" y="{y}" text-anchor="{anchor}" font-size="{size}">{escape(words)}</text>'

    yield f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 760 {bottom + 24}" font-family="sans-serif">'
    yield '<rect width="100%" height="100%" rx="8" fill="#fff"/>'
    yield text(16, 26, "How many times faster than each language's official SDK (logarithmic scale)", size=15)
    for left, (label, colour) in zip((16, 170, 410, 540), BARS.values(), strict=True):
        yield f'<rect x="{left}" y="40" width="11" height="11" fill="{colour}"/>{text(left + 16, 50, label)}'
    for tick in (10**power for power in range(int(high) + 1)):
        yield f'<path d="M{x(tick)} 62V{bottom}" stroke="#d0d7de"/>{text(x(tick), bottom + 15, f"{tick}×", "middle")}'
    for top, (row, bars) in zip(range(68, bottom, 62), ratios.items(), strict=True):
        yield text(260, top + 29, ROWS[row].title.replace("`", ""), "end")
        for y, (name, ratio) in zip(range(top, top + 52, 13), bars.items(), strict=True):
            left, right = sorted((x(1), x(ratio)))
            yield f'<rect x="{left}" y="{y}" width="{right - left:.1f}" height="11" fill="{BARS[name][1]}"/>'
            yield text(round(right + 4, 1), y + 10, f"{tables.rounded(ratio)}×", size=11)
    yield "</svg>"


def main():
    saved = {name: load(name) for name in ROWS}
    method = (DOCS / "performance.md").read_text(encoding="utf-8").partition(MARK)[0]
    (DOCS / "performance.md").write_text(method + "\n\n".join((MARK, *page(saved))) + "\n", encoding="utf-8")
    (DOCS / "speed.svg").write_text("\n".join(chart(saved)) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
