"""Times Ulna beside LiteRT, ONNX Runtime, OpenVINO, MNN and ncnn, through each one's Python API.

Outputs are checked first. Then the engines take turns in rounds, with the idle ones stopped, and
each is given its best round's median. Exits with 1 if Ulna refuses a model or gets one wrong.
"""

import argparse
import json
import os
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import suite
import tables
import ulna
from engines import ULNA, Job
from measure import FULL, QUICK, Result, make_inputs, measure


def parse_arguments() -> argparse.Namespace:
    def numbers(text: str) -> list[int]:
        return [int(number) for number in text.split(",") if number]

    def named_shape(text: str) -> tuple[str, list[int]]:
        name, _, extents = text.rpartition("=")
        return name, numbers(extents)

    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add(
        "models",
        nargs="*",
        default=["published"],
        help="files, names, published, generated or wider",
    )
    add("--threads", type=numbers, default=[1, 2], metavar="1,2", help="a row for each count")
    add("--shape", type=named_shape, action="append", default=[], metavar="NAME=1,3,224,224")
    add("--isa", help="hold Ulna, and not its peers, to one instruction set")
    add("--exact", action="store_true", help="run Ulna with exact")
    add("--fast-math", action="store_true", help="run Ulna with fast_math")
    add("--quick", action="store_true", help="take about two seconds a row")
    add("--json", type=Path, metavar="FILE", help="also write every figure, for report.py")
    add("--resume", action="store_true", help="keep the models that the --json file already has")
    arguments = parser.parse_args()
    if arguments.resume and not arguments.json:
        parser.error("--resume needs --json")
    return arguments


def measure_model(
    model: Path, arguments: argparse.Namespace, options: dict[str, Any]
) -> Iterator[tables.Row]:
    shapes = dict(arguments.shape)
    try:
        session = ulna.load(model, threads=1, shapes=shapes, **options)
    except ulna.Error as error:
        for threads in arguments.threads:
            yield tables.Row(model.stem, threads, {ULNA.name: Result(failure=str(error))})
        return

    inputs = make_inputs(session, shapes)
    for threads in arguments.threads:
        job = Job(model, inputs, threads, options)
        results = measure(job, session, QUICK if arguments.quick else FULL)
        yield tables.Row(model.stem, threads, results)


def save(path: Path, results: dict[str, Any]) -> None:
    """A run that is stopped leaves the last whole file."""
    draft = path.with_name(f"{path.name}.partial")
    draft.write_text(json.dumps(results, indent=2) + "\n")
    draft.replace(path)


def main() -> int:
    arguments = parse_arguments()
    # NumPy's own threads spin for a while after they start, in every worker.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    models = suite.find_all(arguments.models)

    options = {"isa": arguments.isa, "exact": arguments.exact, "fast_math": arguments.fast_math}
    shapes = {name: list(shape) for name, shape in arguments.shape}
    settings = options | {"threads": arguments.threads, "quick": arguments.quick, "shapes": shapes}
    machine = tables.machine()
    rows: list[tables.Row] = []
    if arguments.resume and arguments.json.exists():
        saved = json.loads(arguments.json.read_text())
        if (saved["machine"], saved["options"]) != (machine, settings):
            sys.exit(
                f"{arguments.json} is from another machine, version or options; name a new file"
            )
        rows = tables.from_json(saved)
    # Two files may have one stem.
    done = Counter(row.model for row in rows)
    for number, model in enumerate(models, 1):
        if done[model.stem] > 0:
            done[model.stem] -= len(arguments.threads)
            continue
        print(f"[{number}/{len(models)}] {model.name}", file=sys.stderr)
        rows += measure_model(model, arguments, options)
        if arguments.json:
            save(arguments.json, tables.to_json(rows, machine, settings))

    print(tables.to_markdown(rows, machine))
    return 1 if any(row.results[ULNA.name].failure for row in rows) else 0


if __name__ == "__main__":
    sys.exit(main())
