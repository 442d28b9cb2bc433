"""Installs the package for the interpreter that runs this, around a module that `cargo build` has already made."""

import compileall
import filecmp
import os
import shutil
import sys
import sysconfig
from pathlib import Path

SOURCE = Path(__file__).parent / "python" / "ferrule"
TARGET = Path(sysconfig.get_path("platlib")) / "ferrule"


def place(source: Path, target: Path) -> None:
    if not (target.exists() and filecmp.cmp(source, target)):
        target.parent.mkdir(parents=True, exist_ok=True)
        # By renaming, since a running program may have the old module mapped.
        staged = target.with_name(f".{target.name}.{os.getpid()}")
        shutil.copy2(source, staged)
        staged.replace(target)


files = {TARGET / path.relative_to(SOURCE): path for path in SOURCE.rglob("*.*") if path.suffix != ".pyc"}
files[TARGET / "_native.abi3.so"] = Path(sys.argv[1])
for target, source in files.items():
    place(source, target)
for stale in set(TARGET.rglob("*.py")) - files.keys():
    stale.unlink()
compileall.compile_dir(TARGET, quiet=1)

script = Path(sysconfig.get_path("scripts")) / "ferrule"
script.write_text(f"#!{sys.executable}\nfrom ferrule.__main__ import main\n\nraise SystemExit(main())\n")
script.chmod(0o755)
