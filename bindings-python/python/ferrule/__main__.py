"""The `ferrule` command, which is written in Rust."""

import signal
import sys

from . import _native


def main() -> int:
    # Python's own handler would only set a flag, which nothing reads until the command has ended.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    return _native.run_command(sys.argv[1:])


if __name__ == "__main__":
    sys.exit(main())
