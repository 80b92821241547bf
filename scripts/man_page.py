"""Prints the manual page of the given `ulna` program, from its own help.

    scripts/man_page.py build/test/bin/ulna > cli/shell/ulna.1

The page is kept in the repository because a cross build can't run its program.
"""

import re
import subprocess
import sys

# A term, and its description on the same line or indented on the next.
ENTRY = re.compile(r"^  (\S.*?)(?: {2,}|\n {30}|(?<=^.{29}) )(\S.*)$", re.MULTILINE)


def roff(text: str) -> str:
    return "\\&" + text.replace("\\", "\\e").replace("-", "\\-")


def help_of(*command: str) -> str:
    return subprocess.run([*command, "--help"], check=True, capture_output=True, text=True).stdout


def listed(entries: list[tuple[str, str]]) -> list[str]:
    return [line for term, text in entries for line in (".TP", f".B {roff(term)}", roff(text))]


def page(program: str) -> list[str]:
    overview = help_of(program)
    commands = ENTRY.findall(overview.partition("Subcommands:")[2])
    helps = {name: help_of(program, name) for name, text in commands if "Python" not in text}
    entries = {name: ENTRY.findall(text) for name, text in helps.items()}
    with_model = [entries[name] for name, text in helps.items() if "[OPTIONS] MODEL" in text]
    shared = [entry for entry in entries["convert"] if all(entry in own for own in with_model)]
    shared = [entry for entry in shared if entry[0].startswith("-")]

    lines = [".TH ULNA 1", ".SH NAME", "ulna \\- run trained neural networks"]
    lines += [".SH SYNOPSIS", ".B ulna", ".I COMMAND", "[OPTION]... [FILE]..."]
    lines += [".SH DESCRIPTION", roff(overview.splitlines()[0]), *listed(commands)]
    lines += [".SH OPTIONS", "The commands that take a model share these.", *listed(shared)]
    for name, text in helps.items():
        usage = text.splitlines()[1].removeprefix("Usage: ")
        takes_all = set(shared) <= set(entries[name])
        own = [entry for entry in entries[name] if not (takes_all and entry in shared)]
        lines += [f".SS {roff(usage)}", *listed(own)]
    statuses = [("0", "Success."), ("1", "The work was refused or failed."), ("2", "Wrong usage.")]
    return [*lines, ".SH EXIT STATUS", *listed(statuses)]


if __name__ == "__main__":
    print("\n".join(page(sys.argv[1])))
