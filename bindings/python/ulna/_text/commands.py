"""The two commands' flags and exit statuses. This much works without the extra."""

import argparse
import math
import signal
import sys
from collections.abc import Callable, Sequence
from importlib import import_module
from io import TextIOWrapper
from pathlib import Path
from typing import NoReturn

from ulna._errors import Error
from ulna._text.terminal import complain

NAMES = ("chat", "transcribe")
EXIT_REFUSED = 1
EXIT_USAGE = 2


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        complain(f"{message}; see `{self.prog} --help`")
        sys.exit(EXIT_USAGE)


def number(
    kind: Callable[[str], float], expected: str, is_valid: Callable[[float], bool]
) -> Callable[[str], float]:
    def parse(text: str) -> float:
        try:
            if is_valid(value := kind(text)):
                return value
        except ValueError:
            pass
        raise argparse.ArgumentTypeError(f"must be {expected}, but got {text!r}")

    return parse


COUNT = number(int, f"a whole number from 1 to {2**31 - 1}", lambda value: 0 < value < 2**31)
INDEX = number(int, f"a whole number from 0 to {2**31 - 1}", lambda value: 0 <= value < 2**31)
SEED = number(int, f"a whole number from 0 to {2**63 - 1}", lambda value: 0 <= value < 2**63)
SHARE = number(float, "above 0 and at most 1", lambda value: 0 < value <= 1)
POSITIVE = number(float, "a number above 0", lambda value: 0 < value < math.inf)
NOT_NEGATIVE = number(float, "a number that isn't negative", lambda value: 0 <= value < math.inf)


def chat_parser() -> Parser:
    parser = Parser(
        prog="ulna chat",
        description="Talks with a language model. Each line of standard input is a message.",
    )
    add = parser.add_argument
    add("folder", type=Path, help="from ONNX Runtime GenAI's builder, or from Optimum")
    add("--system", metavar="TEXT", help="the system prompt")
    add("--max-tokens", type=COUNT, metavar="N", help="the longest reply")
    add("--temperature", type=NOT_NEGATIVE, metavar="T", help="0 takes the likeliest token")
    add("--top-k", type=INDEX, metavar="K", help="draw from the K likeliest tokens")
    add("--top-p", type=SHARE, metavar="P", help="draw from the likeliest that add up to P")
    add("--repetition-penalty", type=POSITIVE, metavar="R", help="above 1 discourages repeats")
    add("--seed", type=SEED, metavar="N", help="makes the draws repeatable")
    add("--json", action="store_true", help="print each reply as a line of JSON")
    return parser


def transcribe_parser() -> Parser:
    parser = Parser(prog="ulna transcribe", description="Writes down the speech in a recording.")
    add = parser.add_argument
    add("folder", type=Path, help="a Whisper model, as Optimum exports it")
    add("recording", type=Path, help="a WAV, FLAC, Ogg or MP3 file")
    add("--language", metavar="CODE", help="such as en or fr; by default it is detected")
    add("--translate", action="store_true", help="write the text in English")
    add("--json", action="store_true", help="print the result as JSON")
    return parser


def main(arguments: Sequence[str]) -> int:
    """Runs the command that `arguments` start with, and returns the exit status."""
    name, *flags = arguments
    parser = chat_parser() if name == "chat" else transcribe_parser()
    parser.add_argument("--threads", type=INDEX, metavar="N", help="by default, all that it may")
    options = parser.parse_args(flags)
    try:
        command = import_module(f"ulna._text.{name}")
    except (ImportError, OSError) as error:
        complain(f"{name} needs more packages ({error}); run: pip install 'ulna[text]'")
        return EXIT_REFUSED

    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        command.run(options)
    except (Error, OSError) as error:
        complain(str(error))
        return EXIT_REFUSED
    except MemoryError:
        complain("out of memory")
        return EXIT_REFUSED
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    return 0
