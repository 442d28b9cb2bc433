"""The examples in docs/host.md and docs/command.md, run on the config that the first page shows."""

import os
import subprocess
import sys

import pytest
from hosting import FERRULE
from support import ROOT, fenced_blocks

EXAMPLES = [[sys.executable, "-c", code] for code in fenced_blocks("docs/host.md", "python")] + [
    ["sh", "-ec", script] for script in fenced_blocks("docs/command.md", "sh")
]


@pytest.mark.parametrize("command", EXAMPLES, ids=range(len(EXAMPLES)))
def test_the_example_runs(command, tmp_path):
    (tmp_path / "mcp.json").write_text(fenced_blocks("docs/host.md", "json")[0])
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    path = os.pathsep.join([str(FERRULE.parent), os.path.dirname(sys.executable), os.environ["PATH"]])
    env = {**os.environ, "PATH": path}
    done = subprocess.run(command, cwd=tmp_path, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
