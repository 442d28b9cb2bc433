"""The examples of docs/auth.md run, with servers on loopback in place of example.com."""

import webbrowser

import pytest
from sites import browse
from support import fenced_blocks


@pytest.mark.parametrize("code", fenced_blocks("docs/auth.md", "python"), ids=lambda code: "")
def test_an_example_runs(code, authority, protected, call, monkeypatch, capsys):
    if "OAuth()" in code:
        call()
    monkeypatch.setattr(webbrowser, "open", browse)
    code = code.replace("https://notes.example.com/mcp", protected.url)
    exec(code.replace("https://login.example.com", authority.origin), {})
    assert capsys.readouterr().out == ("[]\n" if "SyncClient" in code else "")
