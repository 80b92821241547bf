"""Printing that is safe on a terminal, whatever a model or a file says."""

import json
import re
import sys

# The C0 and C1 controls, but for the tab and the line feed.
CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def escaped(text: str) -> str:
    return CONTROLS.sub(lambda match: f"\\x{ord(match[0]):02x}", text)


def show(text: str) -> None:
    print(escaped(text), end="", flush=True)


def show_json(result: object) -> None:
    print(json.dumps(result), flush=True)


def note(text: str) -> None:
    print(escaped(text), file=sys.stderr, flush=True)


def complain(message: str) -> None:
    note(f"ulna: {message}")


class Progress:
    """A line on standard error that is rewritten as work goes on, if that is a terminal."""

    def __init__(self, activity: str) -> None:
        self._activity = activity
        self._is_shown = False

    def __enter__(self) -> "Progress":
        return self

    def __exit__(self, *_: object) -> None:
        self.clear()

    def show(self, state: str = "") -> None:
        if sys.stderr.isatty():
            self._is_shown = True
            print(f"\r{self._activity} {state}\x1b[K", end="", file=sys.stderr, flush=True)

    def clear(self) -> None:
        if self._is_shown:
            self._is_shown = False
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)
