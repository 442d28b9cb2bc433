"""What the host's tests share: config entries, the command, and a look at processes."""

import json
import os
import subprocess
import sys
from pathlib import Path

from support import PATIENCE, ROOT
from support.servers import fixture_command

HERE = Path(__file__).parent
PROFILE = os.environ.get("PROFILE", "dev")
FERRULE = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target"), "debug" if PROFILE == "dev" else PROFILE, "ferrule")

SILENT = [sys.executable, "-IS", "-c", "import sys, time; print('warming up', file=sys.stderr); time.sleep(600)"]
CRASHING = [sys.executable, "-IS", "-c", "import sys; print('no', 'database', file=sys.stderr); sys.exit(3)"]
MODERN_ONLY = {"versions": ["2026-07-28"]}
LEGACY_ONLY = {"versions": ["2025-11-25"]}


def entry(command, **more):
    return {"command": str(command[0]), "args": [str(word) for word in command[1:]], **more}


def fixture(**options):
    """The command of the fixture server in C, which starts soonest."""
    return fixture_command("c", **options)


def npm_server(name, *arguments):
    return ["node", HERE / f"node_modules/@modelcontextprotocol/server-{name}/dist/index.js", *arguments]


def config(**servers):
    """Each server is an entry, or a command."""
    return {"mcpServers": {name: it if isinstance(it, dict) else entry(it) for name, it in servers.items()}}


def write_config(folder, **servers):
    path = folder / "mcp.json"
    path.write_text(json.dumps(config(**servers)))
    return path


def ferrule(*arguments, status=0, env=None, **run):
    """Runs the command, and checks its exit status."""
    run = {"encoding": "utf-8", **({} if "input" in run else {"stdin": subprocess.DEVNULL}), **run}
    env = {**os.environ, **(env or {})}
    done = subprocess.run([FERRULE, *map(str, arguments)], capture_output=True, timeout=3 * PATIENCE, env=env, **run)
    assert done.returncode == status, (done.stdout, done.stderr)
    return done


def tools_only(mock):
    for method in ("subscriptions/listen", "resources/list", "resources/templates/list", "prompts/list"):
        mock.automatic[method] = lambda request: request.fail(-32601)
    return mock


def text(result):
    assert not result.is_error, result
    return result.content[0].text


def state_of(host, name):
    return next(server for server in host.status() if server.name == name)


def is_running(pid):
    """An orphan that has ended may stay a zombie where nothing reaps it."""
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True).stdout.strip()
    return bool(state) and not state.startswith("Z")
