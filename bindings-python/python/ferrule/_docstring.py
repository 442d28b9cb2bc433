"""Descriptions of parameters, from docstrings in the Google, NumPy and Sphinx styles."""

from __future__ import annotations

from collections.abc import Container

_SECTIONS = {"args", "arguments", "parameters", "params", "keyword args", "keyword arguments"}


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())


def parameter_docs(doc: str, names: Container[str]) -> dict[str, str]:
    """What `doc` says of each of `names`."""
    docs: dict[str, list[str]] = {}
    lines = [line for line in doc.splitlines() if line.strip()]
    section, numpy = None, False
    entry, entry_indent = None, 0
    for line, following in zip(lines, [*lines[1:], ""], strict=False):
        text, indent = line.strip(), _indent(line)
        if entry is not None and indent > entry_indent:
            entry.append(text)
            continue
        entry = None
        underlined = following.strip().startswith("---")
        if underlined or text.lower().removesuffix(":") in _SECTIONS:
            section = indent if text.lower().removesuffix(":") in _SECTIONS else None
            numpy = underlined
            continue
        if text.startswith(":param "):
            head, _, rest = text[1:].partition(":")
            name = head.split()[-1]
        elif section is not None and (numpy or indent > section):
            head, _, rest = text.partition(":")
            name, rest = head.partition("(")[0].strip(), "" if numpy else rest
        else:
            section = None
            continue
        entry, entry_indent = [rest.strip()], indent
        if name in names:
            docs[name] = entry
    return {name: " ".join(parts).strip() for name, parts in docs.items() if any(parts)}
