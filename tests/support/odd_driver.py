"""Runs a function in a fresh process, perhaps on lavapipe behind `odd_driver.c`, which stands in for other drivers."""

import functools
import json
import multiprocessing
import os
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from support import missing


def in_fresh_process(function, *args, **environment):
    """Call a module-level function there. Its arguments, its result and its errors must pickle."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _set_environment, (environment,)) as process:
        return process.submit(function, *args).result()


def _set_environment(environment):
    os.environ.update(environment)
    sys.path.append(str(Path(__file__).parents[2]))  # pytest names a test's module from there.


def system_driver(name):
    """The manifest of one of Mesa's drivers, such as `lvp`."""
    return next(Path("/usr/share/vulkan/icd.d").glob(f"{name}_icd*.json"), None) or missing(
        f"Mesa's {name} driver is not installed; on Debian, run: sudo apt install mesa-vulkan-drivers"
    )


@functools.cache
def _built():
    if not shutil.which("cc"):
        missing("the stand-in Vulkan driver needs a C compiler, cc")
    folder = tempfile.TemporaryDirectory()
    source = Path(__file__).with_suffix(".c")
    subprocess.run(["cc", "-shared", "-fPIC", "-o", Path(folder.name, "driver.so"), source], check=True)
    return folder


def on_odd_driver(function, *args, portability_subset=False):
    wrapped = json.loads(system_driver("lvp").read_text())["ICD"]
    manifest = Path(_built().name, "driver.json")
    driver = {**wrapped, "library_path": "./driver.so", "is_portability_driver": portability_subset}
    manifest.write_text(json.dumps({"file_format_version": "1.0.1", "ICD": driver}))
    environment = {"VK_DRIVER_FILES": str(manifest), "WRAPPED_DRIVER": wrapped["library_path"], "RUST_BACKTRACE": "0"}
    return in_fresh_process(function, *args, **environment, **{"PORTABILITY_SUBSET": "1"} if portability_subset else {})
