"""The manual page and the completions follow the command's own help."""

import re
import sys

import pytest

from helpers import ROOT, run

SHELL = ROOT / "cli/shell"


def test_the_manual_page_is_current(build_folder):
    page = run(sys.executable, ROOT / "scripts/man_page.py", build_folder / "bin/ulna")
    assert page == (SHELL / "ulna.1").read_text(), "scripts/man_page.py says how to renew it"


@pytest.mark.parametrize("command", ["run", "inspect", "profile", "compare", "execute-network"])
def test_the_manual_page_has_every_flag(command, build_folder):
    page = (SHELL / "ulna.1").read_text().replace("\\-", "-")
    terms = " ".join(line for line in page.splitlines() if line.startswith(".B "))
    flags = re.compile(r"--[a-z0-9-]+")
    help_text = run(build_folder / "bin/ulna", command, "--help")
    assert set(flags.findall(help_text)) <= set(flags.findall(terms))


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        (["co"], ["compare", "convert"]),
        (["--v"], ["--version"]),
        (["run", "net.onnx", "--cache"], ["--cache-dir", "--cache-limit"]),
        (["execute-network", "--model"], ["--model-path"]),
        (["run", "ne"], []),
    ],
)
def test_bash_completes_commands_and_flags(words, expected, build_folder):
    script = '. "$0"; COMP_WORDS=("$@") COMP_CWORD=$(($# - 1)); _ulna "$1"; echo "${COMPREPLY[@]}"'
    printed = run("bash", "-c", script, SHELL / "ulna.bash", build_folder / "bin/ulna", *words)
    assert printed.split() == expected
