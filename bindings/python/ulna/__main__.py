"""`ulna` and `python -m ulna` both hand over to the command that is packaged beside the library."""

import os
import signal
import sys
from pathlib import Path

from ulna import _native


def main() -> None:
    # Python ignores SIGPIPE, and the command would inherit that and complain at `ulna ... | head`.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    os.execv(Path(_native.__file__).parent / "bin" / "ulna", ["ulna", *sys.argv[1:]])


if __name__ == "__main__":
    main()
