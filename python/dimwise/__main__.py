"""The `dimwise` command."""

import signal
import sys

from dimwise._core import run_command


def main() -> int:
    # Python's own handler could not act until the call into Rust returned.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    return run_command(sys.argv)


if __name__ == "__main__":
    sys.exit(main())
