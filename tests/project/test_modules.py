"""Dependencies point one way: up the table of modules in docs/architecture.md."""

import json
import re

import pytest

from helpers import ROOT

INCLUDE = re.compile(r'^#include "(\w+)/', re.MULTILINE)
# The folders of backends/ that are no part of the library, and the folders that each may include.
PLUGINS = {"gpu": {"gpu"}, "gles": {"gpu", "gles"}, "opencl": {"gpu", "opencl"}}


def test_each_module_includes_only_those_above_it():
    page = (ROOT / "docs/architecture.md").read_text().split("## Modules")[1].split("## ")[0]
    order = re.findall(r"^\| `(\w+)` \|", page, re.MULTILINE)
    folders = {
        path.name: path for path in (*ROOT.glob("src/*/"), ROOT / "backends") if path.is_dir()
    }
    assert sorted(order) == sorted(folders)
    for place, module in enumerate(order):
        for path in folders[module].rglob("*.[ch]pp"):
            allowed = PLUGINS.get(path.relative_to(folders[module]).parts[0], order[: place + 1])
            assert set(INCLUDE.findall(path.read_text())) <= set(allowed), path


def test_the_shared_gpu_code_includes_no_driver():
    for path in ROOT.glob("backends/gpu/**/*.[ch]pp"):
        folders = re.findall(r"^#include <(\w+)/", path.read_text(), re.MULTILINE)
        assert set(folders) <= {"fmt", "ulna"}, path


@pytest.mark.parametrize("plugin", PLUGINS)
def test_a_plugin_is_compiled_out_of_reach_of_private_headers(build_folder, plugin):
    units = json.loads((build_folder / "compile_commands.json").read_text())
    commands = [unit["command"] for unit in units if f"ulna_{plugin}" in unit["command"]]
    assert commands
    for command in commands:
        searched = {(ROOT / folder).resolve() for folder in re.findall(r" -I(\S+)", command)}
        assert searched == {ROOT / "include", ROOT / "backends"}
