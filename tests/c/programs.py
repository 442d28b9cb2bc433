"""Where the C build is, and how these tests compile and run programs against it."""

import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from support import ROOT

BIN = ROOT / "build/c/bin"
LIB = ROOT / "build/c/lib"
INCLUDE = ROOT / "include"
PROFILE = os.environ.get("PROFILE", "dev")
CARGO_OUT = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target")) / {"dev": "debug"}.get(PROFILE, PROFILE)

STRICT = ["-Wall", "-Wextra", "-Werror", "-pedantic", f"-I{INCLUDE}"]
CC = [*shlex.split(os.environ.get("CC", "cc")), "-std=c99"]
CXX = [*shlex.split(os.environ.get("CXX", "c++")), "-std=c++17"]
LINK = [f"-L{LIB}", "-lferrule", f"-Wl,-rpath,{LIB}", "-pthread"]

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="it reads ELF files or /proc")


def run(*command, status=0, **options):
    """The finished process, which must have ended with `status`."""
    options = options if "input" in options else {"stdin": subprocess.DEVNULL, **options}
    done = subprocess.run([str(part) for part in command], capture_output=True, text=True, timeout=170, **options)
    assert done.returncode == status, f"{done.args} ended with {done.returncode}:\n{done.stdout}\n{done.stderr[-6000:]}"
    return done


def build(folder, source, *flags, language="c"):
    """Compiles the text `source` into a program in `folder`."""
    path = folder / f"program.{language}"
    path.write_text(source, encoding="utf-8")
    run(*(CC if language == "c" else CXX), *STRICT, path, "-o", folder / "program", *flags)
    return folder / "program"
