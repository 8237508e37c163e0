"""Each rig's driver and environment. docs/devices.md says what each of them shows."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..binding import BUILD, Context

LAYER = BUILD / "tests/support/opencl_layer/librig.so"
VENDORS = Path("/etc/OpenCL/vendors")


@dataclass(frozen=True)
class Rig:
    name: str
    environment: Mapping[str, str]

    def lacking(self) -> str | None:
        """Why this machine cannot be this rig, or None if it can."""
        if "OPENCL=0" in (BUILD / "compiler.setting").read_text():
            return "needs a build with OpenCL"
        if self.name == "real" and not os.environ.get("REAL_GPU"):
            return "needs a real GPU: set REAL_GPU to part of its name"

        for variable in ("OCL_ICD_VENDORS", "OPENCL_LAYERS"):
            path = VENDORS / self.environment.get(variable, "")
            if variable in self.environment and not path.exists():
                return f"needs {path}"
        return None


POCL = {"OCL_ICD_VENDORS": "pocl.icd"}
LAYERED = {**POCL, "OPENCL_LAYERS": str(LAYER), "RIG_AS_GPU": "1"}

RIGS = {
    name: Rig(name, environment)
    for name, environment in {
        "pocl": POCL,
        "stand-in": {**POCL, "POCL_MAX_PTHREAD_COUNT": "1"},
        "pinned": {**POCL, "POCL_MAX_PTHREAD_COUNT": "1", "POCL_AFFINITY": "1"},
        "layered": LAYERED,
        "strict": {**LAYERED, "RIG_STRICT": "1.2"},
        "strict-svm": {**LAYERED, "RIG_STRICT": "coarse-svm"},
        "delayed": {**LAYERED, "POCL_MAX_PTHREAD_COUNT": "1", "RIG_LAUNCH_DELAY_US": "1000"},
        "rusticl": {"OCL_ICD_VENDORS": "rusticl.icd", "RUSTICL_ENABLE": "llvmpipe"},
        "oclgrind": {
            "OCL_ICD_VENDORS": "/usr/lib/oclgrind/liboclgrind-rt-icd.so",
            "OCLGRIND_MAX_WGSIZE": "256",
            "OCLGRIND_LOCAL_MEM_SIZE": "32768",
            "OCLGRIND_COMPUTE_UNITS": "2",
            "OCLGRIND_CHECK_API": "1",
            "OCLGRIND_DATA_RACES": "1",
        },
        "real": {"RIG_DEVICE": os.environ.get("REAL_GPU", "")},
    }.items()
}


def open_context(**options: Any) -> Context:
    """A context on the device of the rig that this process is."""
    return Context(**{"device": os.environ.get("RIG_DEVICE", "0"), **options})
