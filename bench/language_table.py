"""What one part of the language benchmark found."""

import sys
from dataclasses import dataclass, field

from text_table import markdown_table

Cell = str | int | float
TARGET_RATIO = 1.1


@dataclass
class Table:
    caption: str
    rows: list[dict[str, Cell]] = field(default_factory=list)
    misses: list[str] = field(default_factory=list)

    def require(self, is_met: bool, target: str) -> None:
        if not is_met:
            self.misses.append(target)

    def __str__(self) -> str:
        header = list(dict.fromkeys(name for row in self.rows for name in row))
        cells = [[_text(row.get(name, "")) for name in header] for row in self.rows]
        misses = "\n".join(f"MISSED: {target}" for target in self.misses)
        return "\n\n".join(filter(None, [self.caption, markdown_table(header, cells), misses]))


def announce(work: str) -> None:
    print(f"[{work}]", file=sys.stderr, flush=True)


def _text(cell: Cell) -> str:
    if not isinstance(cell, float):
        return str(cell)
    return f"{cell:.{0 if abs(cell) >= 100 else 1 if abs(cell) >= 30 else 2}f}"
