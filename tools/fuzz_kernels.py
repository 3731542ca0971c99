"""Run random Python kernels, and compare each with plain Python and NumPy.

\b
    python tools/fuzz_kernels.py --count 20000
    python tools/fuzz_kernels.py --device cpu --first 1234 --count 1 --show-refused

The exit status is 1 if any gave another result, or if over 5% were refused.
"""

from __future__ import annotations

import os
import sys
from collections import Counter
from pathlib import Path

import click

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests"))

from support.random_kernels import MOST_REFUSED, case_for, outcome


@click.command(help=__doc__)
@click.option("--first", default=0, type=click.IntRange(0), help="The first seed.")
@click.option("--count", default=1000, type=click.IntRange(1), help="How many seeds.")
@click.option("--device", default="check")
@click.option("--show-refused", is_flag=True, help="Print why each refused kernel was.")
def main(first: int, count: int, device: str, show_refused: bool) -> None:
    os.environ["ANYLANE_CACHE_DIR"] = os.devnull
    counts: Counter[str] = Counter()
    for seed in range(first, first + count):
        case = case_for(seed)
        verdict, detail = outcome(case, device)
        counts[verdict] += 1
        if verdict == "wrong":
            click.echo(f"seed {seed} is wrong: {detail}\n{case.source}{case.arguments}\n")
        elif verdict == "refused" and show_refused:
            click.echo(f"seed {seed} is refused: {detail}\n")
        if counts.total() % 1000 == 0 or counts.total() == count:
            click.echo(", ".join(f"{counts[each]:,} {each}" for each in ("same", "refused", "wrong")))
    sys.exit(counts["wrong"] > 0 or counts["refused"] > MOST_REFUSED * count)


if __name__ == "__main__":
    main()
