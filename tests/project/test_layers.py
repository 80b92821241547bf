"""Dependencies point one way: up the table of modules in docs/architecture.md."""

import re

from helpers import ROOT

INCLUDE = re.compile(r'^#include "(\w+)/', re.MULTILINE)


def test_each_module_includes_only_those_above_it():
    page = (ROOT / "docs/architecture.md").read_text().split("## A small core")[0]
    order = re.findall(r"^\| `(\w+)` \|", page, re.MULTILINE)
    folders = {
        path.name: path for path in (*ROOT.glob("src/*/"), ROOT / "backends") if path.is_dir()
    }
    assert sorted(order) == sorted(folders)
    for place, module in enumerate(order):
        for path in folders[module].rglob("*.[ch]pp"):
            if "opencl" in path.parts:
                continue
            assert set(INCLUDE.findall(path.read_text())) <= set(order[: place + 1]), path
