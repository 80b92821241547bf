"""`ulna` and `python -m ulna`.

The commands that read or write text, or call another engine, are in Python. For the others, this
hands over to the command that is packaged beside the library.
"""

import os
import signal
import sys
from pathlib import Path

from ulna import _engines, _native
from ulna._text import commands


def main() -> None:
    # Python ignores SIGPIPE, and a command would then complain at `ulna ... | head`.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    arguments = sys.argv[1:]
    if arguments and arguments[0] in commands.NAMES:
        sys.exit(commands.main(arguments))
    if arguments[:1] == ["compare"] and any(
        word.partition("=")[0] == "--engine" for word in arguments
    ):
        sys.exit(_engines.main(arguments[1:]))
    os.execv(Path(_native.__file__).parent / "bin" / "ulna", ["ulna", *arguments])


if __name__ == "__main__":
    main()
