"""The git URL, the wheel and the sdist each install outside the checkout, and then run a server and a client.

The builds use the dev profile and the shared target folder, so the dependencies are compiled once for all of them.
"""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from support import ROOT

pytestmark = [pytest.mark.timeout(1500), pytest.mark.xdist_group("packages")]

BUILDING = {
    **os.environ,
    "CARGO_TARGET_DIR": os.environ.get("CARGO_TARGET_DIR", str(ROOT / "target")),
    "MATURIN_PEP517_ARGS": "--profile dev",
}

SERVER = """
from ferrule import Server

server = Server()
server.add_tool(lambda: "installed", "hello")
server.run()
"""
CLIENT = "import sys, ferrule; print(ferrule.SyncClient([sys.executable, 'server.py']).call_tool('hello').text)"


def output_of(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
    return done.stdout


def wheel_from(source, folder):
    """What `pip install` does with a source, short of installing."""
    output_of(sys.executable, "-m", "pip", "wheel", "--no-deps", "--no-cache-dir", "-w", folder, source, env=BUILDING)
    [wheel] = folder.glob("*.whl")
    return wheel


def check_works_without_rust(wheel, folder):
    output_of(sys.executable, "-m", "venv", "--without-pip", folder / "venv")
    python = folder / "venv/bin/python"
    output_of(sys.executable, "-m", "uv", "pip", "install", "--python", python, wheel)
    (folder / "server.py").write_text(SERVER)
    bare = {"cwd": folder, "env": {"PATH": str(python.parent)}}
    assert output_of(python, "-c", CLIENT, **bare) == "installed\n"
    assert "hello" in output_of("ferrule", "list", "--", "python", "server.py", **bare)


def test_the_git_url_gives_a_typed_abi3_wheel_that_works(tmp_path):
    if not (ROOT / ".git").exists() or not shutil.which("git"):
        pytest.skip("this is not a git checkout")
    wheel = wheel_from(f"git+{ROOT.as_uri()}", tmp_path)
    assert "-cp310-abi3-" in wheel.name
    assert {"ferrule/py.typed", "ferrule/_native.pyi"} <= set(zipfile.ZipFile(wheel).namelist())
    check_works_without_rust(wheel, tmp_path)


def test_the_sdist_builds_and_works(tmp_path):
    output_of(Path(sys.executable).with_name("maturin"), "sdist", "--out", tmp_path, cwd=ROOT)
    [sdist] = tmp_path.glob("*.tar.gz")
    # With the archive's own old times, cargo would take what it has built from other sources as current.
    output_of("tar", "-xmf", sdist, cwd=tmp_path)
    check_works_without_rust(wheel_from(tmp_path / sdist.name.removesuffix(".tar.gz"), tmp_path), tmp_path)
