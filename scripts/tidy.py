#!/usr/bin/env python3
"""Runs clang-tidy on every core, skipping files that have passed before exactly as they are now.

Much of clang-tidy's time goes on parsing headers, so a folder's files are checked in batches,
joined into one. A batch that doesn't compile that way is split.

A pass is remembered under the user's cache folder, keyed by the file, the project headers that it
includes, its flags, the configuration and clang-tidy's version. No key holds the checkout's path,
so every clone shares them.
"""

import argparse
import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
CLANG_TIDY = "clang-tidy-22"
CONFIG = ROOT / ".clang-tidy"
BATCH_FILES = 10
STAMPS = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "ulna" / "tidy"
INCLUDE = re.compile(rb'^\s*#\s*include\s*[<"]([^>"]+)[>"]', re.MULTILINE)
GCC_ONLY = re.compile(r"-f(no-)?(crossjumping|reorder-blocks|sched|tree-)|--param=")
MACRO = re.compile(r"^#\s*(define|pragma)\b", re.MULTILINE)
UNNAMED_NAMESPACE = re.compile(r"^namespace \{$(.*?)^\}  // namespace$", re.MULTILINE | re.DOTALL)
DECLARED_NAME = re.compile(
    r"^(?!TEST|INSTANTIATE|template)\w[^(={;\n]*?(\w+) ?[(={;]", re.MULTILINE
)


@dataclass(frozen=True)
class Unit:
    """One entry of compile_commands.json."""

    source: Path
    arguments: tuple[str, ...]
    """The compiler's flags, without its input and output."""

    def flags(self) -> list[str]:
        """Leaves out where headers are. What the project's own ones hold is hashed instead."""
        return [
            argument.replace(str(ROOT), "")
            for before, argument in pairwise(("", *self.arguments))
            if before != "-isystem" and not argument.startswith("-I")
        ]

    def include_folders(self) -> list[Path]:
        folders = [
            Path(argument.removeprefix("-I"))
            for before, argument in pairwise(("", *self.arguments))
            if argument.startswith("-I") or before == "-isystem"
        ]
        return [
            folder for folder in folders if folder.is_relative_to(ROOT) and not _foreign(folder)
        ]

    def files(self) -> set[Path]:
        """The source, and every project header that it may include under any condition."""
        folders = self.include_folders()
        found, pending = {self.source}, [self.source]
        while pending:
            file = pending.pop()
            for name in _included_names(file):
                candidates = {(folder / name).resolve() for folder in (file.parent, *folders)}
                headers = {path for path in candidates - found if path.is_file()}
                found |= headers
                pending += headers
        return found

    def stamp(self) -> Path:
        files = self.files() | {CONFIG}
        parts = [_tool_version(), self.source.name, *self.flags(), *sorted(map(_digest, files))]
        return STAMPS / hashlib.sha256("\0".join(parts).encode()).hexdigest()


def _foreign(path: Path) -> bool:
    return "site-packages" in path.parts


@cache
def _included_names(file: Path) -> list[str]:
    return [name.decode() for name in INCLUDE.findall(file.read_bytes())]


@cache
def _digest(file: Path) -> str:
    return hashlib.sha256(file.read_bytes()).hexdigest()


@cache
def _tool_version() -> str:
    return subprocess.check_output([CLANG_TIDY, "--version"], text=True).splitlines()[0]


def _compiler_flags(command: str) -> tuple[str, ...]:
    words = shlex.split(command)
    flags = [word for word in words[1 : words.index("-o")] if not GCC_ONLY.match(word)]
    if cross := re.fullmatch(r"(\w+-linux-\w+)-g\+\+", Path(words[0]).name):
        flags.append(f"--target={cross[1]}")
    return tuple(flags)


def read_units(build: Path) -> list[Unit]:
    """The project's own sources, leaving out generated ones and those of libraries."""
    entries = json.loads((build / "compile_commands.json").read_text())
    units = {Unit(Path(entry["file"]), _compiler_flags(entry["command"])) for entry in entries}
    return [
        unit
        for unit in units
        if unit.source.is_relative_to(ROOT)
        and not unit.source.is_relative_to(build)
        and not _foreign(unit.source)
    ]


def select(units: list[Unit], paths: list[Path]) -> list[Unit]:
    """The units at or under `paths`. A header stands for one unit that includes it."""
    chosen = {unit for unit in units if any(unit.source.is_relative_to(path) for path in paths)}
    for path in paths:
        if path.is_dir() or any(path in unit.files() for unit in chosen):
            continue
        user = next((unit for unit in units if path in unit.files()), None)
        if user is None:
            sys.exit(f"{path} is not part of the build; configure it again if the file is new")
        chosen.add(user)
    return list(chosen)


def make_batches(units: list[Unit]) -> list[list[Unit]]:
    """Groups files that have one folder and one set of flags, and no private name in common."""

    def fits(unit: Unit, batch: list[Unit]) -> bool:
        return len(batch) < BATCH_FILES and all(
            unit.source.parent == other.source.parent
            and unit.arguments == other.arguments
            and _private_names(unit.source).isdisjoint(_private_names(other.source))
            for other in batch
        )

    loners = [unit for unit in units if MACRO.search(unit.source.read_text())]
    batches: list[list[Unit]] = []
    for unit in units:
        if unit in loners:
            continue
        if batch := next((batch for batch in batches if fits(unit, batch)), None):
            batch.append(unit)
        else:
            batches.append([unit])
    return batches + [[unit] for unit in loners]


@cache
def _private_names(file: Path) -> set[str]:
    """A guess at what the file's unnamed namespaces declare. A wrong one only costs time."""
    blocks = UNNAMED_NAMESPACE.findall(file.read_text())
    return {name for block in blocks for name in DECLARED_NAME.findall(block)}


def run_tidy(batch: list[Unit], build: Path) -> tuple[bool, str]:
    """Whether the files pass as one translation unit, and what clang-tidy says of them."""
    first = batch[0]
    texts = [unit.source.read_text() for unit in batch]
    places = [
        f"{unit.source}:{line}"
        for unit, text in zip(batch, texts, strict=True)
        for line in range(1, text.count("\n") + 2)
    ]
    with tempfile.NamedTemporaryFile("w", suffix=".cpp", dir=build) as joined:
        joined.write("\n".join(texts))
        joined.flush()
        command = [CLANG_TIDY, "--quiet", f"--config-file={CONFIG}", joined.name, "--"]
        # The flags are GCC's. Compiler warnings are the build's job, not this one's.
        command += [*first.arguments, "-w", "-iquote", str(first.source.parent)]
        result = subprocess.run(
            command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        )
    place = re.compile(re.escape(joined.name) + r":(\d+)")
    return result.returncode == 0, place.sub(lambda at: places[int(at[1]) - 1], result.stdout)


def check(batch: list[Unit], build: Path) -> bool:
    stamps = [unit.stamp() for unit in batch]
    passed, output = run_tidy(batch, build)
    if passed:
        for stamp in stamps:
            stamp.touch()
    elif len(batch) > 1 and "clang-diagnostic-error" in output:
        half = len(batch) // 2
        return check(batch[:half], build) & check(batch[half:], build)
    else:
        print(output, flush=True)
    return passed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="*", type=Path, default=[ROOT], help="files or folders")
    parser.add_argument("--build", type=Path, default=ROOT / "build/test", help="a built folder")
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)))
    arguments = parser.parse_args()

    build = arguments.build.resolve()
    units = select(read_units(build), [path.resolve() for path in arguments.paths])
    stale = [unit for unit in units if not unit.stamp().exists()]
    batches = make_batches(sorted(stale, key=lambda unit: unit.source))
    # The longest first, so that no core is left alone with one at the end.
    batches.sort(key=len, reverse=True)
    print(f"clang-tidy: {len(stale)} of {len(units)} files need checking", flush=True)

    STAMPS.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(arguments.jobs) as pool:
        passed = list(pool.map(lambda batch: check(batch, build), batches))
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
