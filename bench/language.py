"""Times language and speech models beside ONNX Runtime, its GenAI library and llama.cpp.

Models are made when they are first needed. Exits with 1 if a figure misses its target, or if an
engine fails.
"""

import argparse
import json
import os
import sys
from importlib import import_module
from pathlib import Path

# Each part is a function of that name, in this module.
PARTS = {
    "speed": "language_speed",
    "context": "language_speed",
    "perplexity": "language_perplexity",
    "whisper": "language_loops",
    "loops": "language_loops",
}
PEER_PACKAGES = ("onnxruntime", "onnxruntime-genai", "llama-cpp-python")


def parse_arguments() -> argparse.Namespace:
    def numbers(text: str) -> list[int]:
        return [int(number) for number in text.split(",") if number]

    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    add("--sizes", nargs="+", choices=["135M", "360M"], default=["135M", "360M"], help="of SmolLM2")
    add("--threads", type=numbers, default=[1, 2], metavar="1,2", help="a row for each count")
    add("--rounds", type=int, default=3)
    add("--prompt-tokens", type=int, default=256, metavar="N")
    add("--decode-tokens", type=int, default=48, metavar="N")
    add("--context-tokens", type=int, default=2048, metavar="N", help="for the part `context`")
    add("--text-tokens", type=int, default=3072, metavar="N", help="for the part `perplexity`")
    add("--recording", type=Path, help="16 kHz mono; by default ULNA_MODELS/inputs/speech_16k.wav")
    add("--json", type=Path, metavar="FILE", help="also write every figure")
    return parser.parse_args()


def main() -> int:
    arguments = parse_arguments()
    # NumPy's own threads spin for a while after they start, in every engine's process.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    # Those processes import this file too, and whatever it imports would count as their memory.
    machine = import_module("tables").machine(PEER_PACKAGES)
    print(", ".join(f"{name} {value}" for name, value in machine.items()))

    results, passed = {"machine": machine}, True
    for part in arguments.parts:
        try:
            table = getattr(import_module(PARTS[part]), part)(arguments)
        except (LookupError, OSError, import_module("remote").EngineError) as error:
            print(f"{part} can't run: {error}", file=sys.stderr)
            passed = False
            continue
        print(f"\n{table}", flush=True)
        results[part] = table.rows
        passed &= not table.misses
    if arguments.json:
        arguments.json.write_text(json.dumps(results, indent=2) + "\n")
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
