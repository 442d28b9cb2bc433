"""Reviews the Python files of one folder: a resource for their text, a tool that checks them, and a prompt with both.

python code_review.py path/to/project
"""

import ast
import sys
import tokenize
from collections.abc import Iterator
from pathlib import Path
from typing import TypedDict

from ferrule import ResourceNotFoundError, Server, confine
from ferrule.types import EmbeddedResource, TextResourceContents

if len(sys.argv) != 2 or not Path(sys.argv[1]).is_dir():
    sys.exit("usage: code_review.py FOLDER")

root = Path(sys.argv[1])
server = Server("code-review", version="1.0.0")


class Finding(TypedDict):
    line: int
    problem: str


@server.resource("source://{+path}", mime_type="text/x-python")
def source(path: str) -> str:
    """The text of a Python file, by its path in the folder."""
    file = confine(root, path)
    if file.suffix != ".py" or not file.is_file():
        raise ResourceNotFoundError(f"there is no Python file {path} in the folder")
    with tokenize.open(file) as text:
        return text.read()


def problems(tree: ast.AST) -> Iterator[Finding]:
    for node in ast.walk(tree):
        match node:
            case ast.ExceptHandler(type=None):
                yield {"line": node.lineno, "problem": "a bare except also catches Ctrl-C"}
            case ast.Call(func=ast.Name(id="eval" | "exec" as name)):
                yield {"line": node.lineno, "problem": f"{name} runs text as code"}
            case ast.arguments():
                for default in (*node.defaults, *node.kw_defaults):
                    if isinstance(default, ast.List | ast.Dict | ast.Set):
                        yield {"line": default.lineno, "problem": "a mutable default is shared between calls"}


@server.tool(annotations={"read_only_hint": True})
def check(path: str) -> list[Finding]:
    """Find common mistakes in a Python file.

    Args:
        path: The file's path in the folder.
    """
    try:
        return sorted(problems(ast.parse(source(path))), key=lambda finding: finding["line"])
    except SyntaxError as error:
        return [{"line": error.lineno or 1, "problem": f"syntax error: {error.msg}"}]


@server.prompt
def review(path: str, focus: str = "correctness") -> list[str | EmbeddedResource]:
    """Ask for a review of one file.

    Args:
        path: The file's path in the folder.
        focus: What matters most.
    """
    found = "".join(f"\n- line {finding['line']}: {finding['problem']}" for finding in check(path)) or " nothing."
    file = TextResourceContents(uri=f"source://{path}", mime_type="text/x-python", text=source(path))
    return [EmbeddedResource(resource=file), f"Review this file for {focus}. A quick check found:{found}"]


server.run()
