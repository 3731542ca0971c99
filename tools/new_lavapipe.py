"""conda-forge's lavapipe and spirv-val, which `make lavapipe` installs. Debian 12's lack ray tracing and mesh shaders.

Two versions of Mesa cannot be loaded into one process, so the driver is chosen before the first use of Vulkan.
"""

from __future__ import annotations

import os
from pathlib import Path

FOLDER = Path(os.environ.get("LAVAPIPE_FOLDER") or Path(__file__).resolve().parent.parent / ".tools" / "lavapipe")
MISSING = "conda-forge's lavapipe is not installed; install micromamba, then run `make lavapipe`"


def driver_file() -> Path | None:
    return next((FOLDER / "share" / "vulkan" / "icd.d").glob("lvp_icd*.json"), None)


def choose_driver() -> None:
    """Make it the only Vulkan driver of this process, and of those that it starts."""
    os.environ["VK_DRIVER_FILES"] = str(driver_file())
