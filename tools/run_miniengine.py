"""Launch every compute shader of Microsoft's MiniEngine on `cpu` and `check`, and sort keys with its bitonic sort.

\b
    python tools/run_miniengine.py --jobs 2
    python tools/run_miniengine.py Bicubic sort

The inputs are made up. The two devices must give the same bits, unless there is evidence that the result depends on the
order of atomics or of waves. Words choose the cases whose names hold them. It needs dxc.
"""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import click
from dxc import DxcError, compile_cached
from miniengine.agreement import compare_with_check
from miniengine.sorting import SHADERS, sort_keys
from suites.cases import CACHE
from suites.outcomes import Verdict
from suites.workers import Job, run_isolated

_SORTING_DEVICES = ("check", "cpu", "vulkan", "webgpu")
_FLAGS = ("-T", "cs_6_2", "-HV", "2018", "-Zi", "-Qembed_debug")
"""With source lines, `check` reports each pair of them that races."""


def _jobs(names: list[str], sources: dict[str, Path]) -> Iterator[Job]:
    def compiled(name: str) -> Path:
        return compile_cached(sources[name], _FLAGS, CACHE / "miniengine" / f"{name}.dxil")

    for name in names:
        if name in sources:
            yield partial(compare_with_check, compiled(name))
        else:
            yield partial(sort_keys, [compiled(each) for each in SHADERS], name.removeprefix("sort on "))


@click.command(help=__doc__)
@click.argument("words", nargs=-1)
@click.option("--jobs", "-j", "processes", default=1, type=click.IntRange(1), help="Worker processes.")
@click.option("--timeout", default=300.0, help="Seconds for each case.")
@click.option(
    "--folder",
    default=Path(__file__).resolve().parents[2] / "shared" / "suites" / "miniengine",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="A copy of MiniEngine/ from DirectX-Graphics-Samples.",
)
def main(words: tuple[str, ...], processes: int, timeout: float, folder: Path) -> None:
    sources = {path.stem: path for path in sorted(folder.rglob("*CS.hlsl"))}
    if missing := [name for name in SHADERS if name not in sources]:
        raise click.UsageError(f"{folder} has no {missing[0]}.hlsl")
    names = [*(f"sort on {device}" for device in _SORTING_DEVICES), *sources]
    if not (names := [name for name in names if any(word in name for word in words or ("",))]):
        raise click.UsageError("no case has such a name")
    verdicts, excused = Counter[Verdict](), 0
    try:
        for name, outcome in zip(names, run_isolated(_jobs(names, sources), processes, timeout), strict=True):
            verdicts[outcome.verdict] += 1
            excused += outcome.verdict is Verdict.PASSED and bool(outcome.cause)
            if outcome.cause:
                print(outcome.line(name), flush=True)
    except DxcError as error:
        raise click.ClickException(str(error)) from error
    passed, failed = verdicts[Verdict.PASSED], verdicts[Verdict.FAILED]
    print(f"MiniEngine: {len(names)} cases, {passed} passed, {excused} of them with a remark; {failed} not as listed")
    sys.exit(1 if failed else 0)


if __name__ == "__main__":
    main()
