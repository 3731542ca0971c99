"""Runs random Python kernels, and compares each with plain Python and NumPy.

Usage: python tools/fuzz_kernels.py [--count 20000] [--first 0] [--device check] [--show-refused]
"""

import argparse
import sys
from collections import Counter
from importlib import import_module
from pathlib import Path

MOST_REFUSED = 0.05


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=20_000)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--device", default="check")
    parser.add_argument("--show-refused", action="store_true")
    options = parser.parse_args()
    sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))
    kernels = import_module("support.random_kernels")
    counts: Counter[str] = Counter()
    for seed in range(options.first, options.first + options.count):
        case = kernels.case_for(seed)
        verdict, detail = kernels.outcome(case, options.device)
        counts[verdict] += 1
        if verdict == "wrong":
            print(f"seed {seed} is wrong: {detail}\n{case.source}{case.arguments}\n", flush=True)
        elif verdict == "refused" and options.show_refused:
            print(f"seed {seed} is refused: {detail}\n", flush=True)
        if counts.total() % 1000 == 0 or counts.total() == options.count:
            print(", ".join(f"{counts[each]} {each}" for each in ("same", "refused", "wrong")), flush=True)
    return int(counts["wrong"] > 0 or counts["refused"] > MOST_REFUSED * options.count)


if __name__ == "__main__":
    sys.exit(main())
