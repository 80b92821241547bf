"""Keeps the small models that tests load, as seeds for `make fuzz` and `make test-damaged`."""

import contextlib
import hashlib
import io
from collections import Counter
from pathlib import Path

import numpy as np

import ulna
from helpers import ROOT

LARGEST = 8192
PER_TEST = 2


class Collector:
    def __init__(self, folder):
        self.folder, self.kept = Path(folder), Counter()
        for kind in ("armnn", "tflite", "onnx", "tosa", "ulna", "npy"):
            (self.folder / kind).mkdir(parents=True, exist_ok=True)
        for file in (ROOT / "tests/formats/saved/kept").rglob("*.ulna"):
            self.keep("ulna", file.read_bytes())
        for dtype in ("<f4", ">f8", "<f2", "i1", ">u2", "<i8", "?"):
            for array in (np.zeros((), dtype), np.ones((2, 3, 4), dtype, order="F")):
                np.save(content := io.BytesIO(), array)
                self.keep("npy", content.getvalue())

    def keep(self, kind, content):
        self._path(kind, content).write_bytes(content)

    def watching(self, load, test):
        """`load`, which now also keeps the first few models of `test`, in each form they take."""

        def load_and_keep(model, **options):
            session = load(model, **options)
            if isinstance(model, bytes) and len(model) <= LARGEST and self.kept[test] < PER_TEST:
                self._keep(model, session, test, bool(options.get("custom_operators")))
            return session

        return load_and_keep

    def _keep(self, model, session, test, is_custom):
        kind = session.format.replace("Arm NN", "armnn").split()[0].lower()
        path = self._path(kind, model)
        if path.exists():
            return
        self.kept[test] += 1
        path.write_bytes(model)
        if self.kept[test] > 1 or is_custom:
            return
        for other in {"tosa", "ulna"} - {kind}:
            with contextlib.suppress(ulna.Error):
                session.save(saved := self._path(other, model))
                if saved.stat().st_size > LARGEST:
                    saved.unlink()

    def _path(self, kind, content):
        return self.folder / kind / f"{hashlib.sha256(content).hexdigest()[:16]}.{kind}"
