"""The manual's examples run, and its links and paths lead somewhere.

A page's Python blocks run as one script, and its C++ blocks as one `main`. Shell blocks that only
use `ulna` run too. Those that build or install are left to test_packaging.py. Tiny models stand in
for the language and speech models that a reader would have made.
"""

import os
import re
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile

import tiny_text
import ulna
from helpers import ROOT, run

MANUAL = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
BUILDS = re.compile(r"\b(make|cmake|pip|c\+\+) |\.venv|build/")


def blocks(page, language):
    return [code for kind, code in FENCE.findall(page.read_text()) if kind == language]


def commands(page):
    typed = [re.findall(r"^\$ (.*\n)", code, re.MULTILINE) for code in blocks(page, "console")]
    return [code for code in (*blocks(page, "sh"), *map("".join, typed)) if not BUILDS.search(code)]


def pages(having=lambda page: True):
    return pytest.mark.parametrize("page", [*filter(having, MANUAL)], ids=lambda page: page.stem)


@pytest.fixture(scope="module")
def stand_ins(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stand_ins")
    tiny_text.chat_folder(folder / "smollm2", [*tiny_text.spelt("Paris."), tiny_text.END])
    tiny_text.whisper_folder(folder / "whisper")
    soundfile.write(folder / "speech.wav", np.sin(np.arange(16000)) / 2, 16000)
    return folder


@pytest.fixture
def as_a_reader(stand_ins, tmp_path):
    """Runs a command in what looks like a checkout, with `ulna` installed."""
    for folder in ("examples", "tests/support"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    shutil.copytree(stand_ins, tmp_path, dirs_exist_ok=True)
    (command := tmp_path / "bin/ulna").parent.mkdir()
    command.write_text('#!/bin/sh\nexec python -m ulna "$@"\n')
    command.chmod(0o755)
    environment = os.environ | {
        "PATH": f"{command.parent}:{Path(sys.executable).parent}:{os.environ['PATH']}",
        "PYTHONPATH": str(Path(ulna.__file__).absolute().parents[1]),
    }
    return lambda *command: run(*command, cwd=tmp_path, env=environment, input="")


@pages()
def test_a_page_opens_with_its_purpose_and_has_an_example(page):
    title, opening, *_ = page.read_text().split("\n\n")
    assert title.startswith("# ")
    assert re.fullmatch(r"[A-Z`].{60,}[.:]", opening, re.DOTALL)
    assert commands(page) or any(blocks(page, kind) for kind in ("python", "cpp", "diff"))


@pages(commands)
def test_the_commands_run(page, as_a_reader):
    for code in commands(page):
        as_a_reader("bash", "-euo", "pipefail", "-c", code)


@pages(lambda page: blocks(page, "python"))
def test_the_python_runs(page, as_a_reader):
    as_a_reader(sys.executable, "-c", "\n".join(blocks(page, "python")))


@pages(lambda page: blocks(page, "cpp"))
def test_the_cpp_runs(page, as_a_reader, build_folder, tmp_path):
    includes, declarations, statements = [], "", []
    for code in blocks(page, "cpp"):
        includes += re.findall(r"^#include .*\n", code, re.MULTILINE)
        code = re.sub(r"^#include .*\n", "", code, flags=re.MULTILINE)
        if code.lstrip().startswith("struct"):
            declarations += code
        else:
            statements.append(code)
    # Each block sees the names of those before it, and may use them again.
    body = "".join("{\n" + code for code in statements) + "}" * len(statements)
    (tmp_path / "page.cpp").write_text(f"{''.join(includes)}{declarations}int main() {{{body}}}")
    library = build_folder / "lib"
    flags = [f"-I{ROOT}/include", f"-L{library}", f"-Wl,-rpath,{library}", "-lulna"]
    as_a_reader("c++", "-std=c++20", "page.cpp", *flags)
    as_a_reader("./a.out")


@pages(lambda page: blocks(page, "diff"))
def test_the_changes_apply_and_compile(page, tmp_path):
    changes = "".join(blocks(page, "diff"))
    for folder in ("include", "src", "backends", "tests"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    run("patch", "-p0", "--fuzz=0", input=changes, cwd=tmp_path)
    sources = re.findall(r"^\+\+\+ (\S+\.cpp)", changes, re.MULTILINE)
    flags = ["-std=c++20", "-fsyntax-only", "-Iinclude", "-Isrc", "-I.", "-DULNA_ISA=portable"]
    run("c++", *flags, *sources, cwd=tmp_path)


@pages()
def test_links_paths_and_targets_exist(page):
    text = page.read_text()
    prose = FENCE.sub("", text)
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]
    folders = "src|include|backends|bindings|tests|scripts|examples|cli|compat|cmake|bench"
    for path in re.findall(rf"`((?:{folders})/[^`\s]*)`", prose):
        assert list(ROOT.glob(path)), path
    targets = re.search(r"\.PHONY:(.*?)\n\n", (ROOT / "Makefile").read_text(), re.DOTALL)[1].split()
    for target in re.findall(r"(?:^|`|&& )make ([a-z][\w-]+)", "".join(blocks(page, "sh")) + prose):
        assert target in targets
