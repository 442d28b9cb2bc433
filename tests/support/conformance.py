"""Runs the official conformance suite and judges each scenario by its checks.

The suite's own exit status ignores warnings, skips and unscored scenarios, so it is not used.
"""

import json
import re
import shlex
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

from . import ROOT, TESTS
from .servers import Process

REVISIONS = ("2026-07-28", "2025-11-25")
NODE = ROOT / "build/modern-node/node"
SUITE = TESTS / "node_modules/@modelcontextprotocol/conformance"

# Checks that may be skipped, by name, each with the reason why no implementation can run it.
EXPLAINED_SKIPS = {
    "TasksStatusNotificationsScenario": "The suite has no test for it yet; tests/interop/test_tasks.py has.",
    "ClientMcpMethodHeader_initialize": "2026-07-28, the only revision with this header, has no handshake.",
    "ClientMcpMethodHeader_notifications_initialized": "As above.",
}

# Here the right thing for a client is to stop with an error.
PASSED_BY_GIVING_UP = {
    "auth/iss-normalized",
    "auth/iss-supported-missing",
    "auth/iss-unexpected",
    "auth/iss-wrong-issuer",
    "auth/metadata-issuer-mismatch",
    "auth/resource-mismatch",
    "auth/scope-retry-limit",
}


@dataclass
class Outcome:
    passed: int = 0
    problems: list = field(default_factory=list)


def scenarios(leg, revision):
    """Every scenario of `leg` ("server" or "client") that a revision's requirements name, scored or not."""
    text = (SUITE / f"requirements/{revision}.yaml").read_text(encoding="utf-8")
    scored = re.search(rf"^{leg}:\n((?:[ #].*\n)+)", text, re.MULTILINE).group(1)
    return re.findall(r"^  - (\S+)", scored, re.MULTILINE) + re.findall(rf"- scenario: (\S+)\n +leg: {leg}", text)


def check_server(url, revision, scenario=None):
    """The outcome of each scenario against the server at `url`, by name."""
    return _run("server", ["--url", url], revision, scenario)


def check_client(language, revision, scenario=None):
    """The outcome of each scenario against one language's conformance client, by name."""
    client = shlex.join([str(TESTS / "conformance/client"), language])
    # The suite saves a client's stderr but not its status. It runs this in a shell, with the URL appended.
    command = f'run() {{ {client} "$1"; echo "exit status $?" >&2; }}; run'
    return _run("client", ["--command", command, "--timeout", "90000"], revision, scenario)


def problems(outcomes):
    return [f"{name}: {problem}" for name, outcome in outcomes.items() for problem in outcome.problems]


def _run(leg, arguments, revision, scenario):
    assert NODE.exists(), "the conformance suite needs a newer Node: run `make modern-node`"
    choice = (
        ["--scenario", scenario, "--spec-version", revision, "--force"] if scenario else ["--requirements", revision]
    )
    with tempfile.TemporaryDirectory() as folder:
        with Process([NODE, SUITE / "dist/index.js", leg, *arguments, *choice, "--output-dir", folder]) as suite:
            suite.wait(170)
            log = suite.log()
        saved = {}
        for path in Path(folder).rglob("checks.json"):
            name = re.sub(r"-\d{4}-\d\d-\d\dT.*", "", path.parent.relative_to(folder).as_posix())
            saved[name.removeprefix("server-") if leg == "server" else name] = path
        return {
            name: _judge(name, saved[name]) if name in saved else Outcome(0, [f"did not run:\n{log[-1500:]}"])
            for name in ([scenario] if scenario else scenarios(leg, revision))
        }


def _judge(name, path):
    outcome = Outcome()
    checks = json.loads(path.read_text(encoding="utf-8"))
    for check in checks:
        status = check["status"]
        if status == "SUCCESS":
            outcome.passed += 1
        elif status != "INFO" and not (status == "SKIPPED" and check["name"] in EXPLAINED_SKIPS):
            detail = check.get("errorMessage") or json.dumps(check.get("details"))[:600]
            outcome.problems.append(f"{status} {check['id']} {check['name']} ({check['description']}): {detail}")
    if all(check["status"] == "INFO" for check in checks):
        outcome.problems.append("made no check")
    if (stderr := path.with_name("stderr.txt")).exists():
        text = stderr.read_text(encoding="utf-8")
        clean = ("exit status 0\n", "exit status 1\n") if name in PASSED_BY_GIVING_UP else "exit status 0\n"
        if outcome.problems or not text.endswith(clean):
            outcome.problems.append(f"the client said: {text[-1500:]}")
    return outcome
