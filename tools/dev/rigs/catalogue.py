"""Each rig's driver and environment. docs/internals/rigs.md says what each of them shows."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from .. import BUILD
from .unpacked import INTEL_CPU, MESA, Unpacked
from apunn import Context

HELPERS = BUILD / "tools/dev/rigs"
LAYER = BUILD / "tests/support/opencl_layer/librig.so"
VENDORS = Path("/etc/OpenCL/vendors")


@dataclass(frozen=True)
class Rig:
    name: str
    environment: Mapping[str, str]
    driver: Unpacked | None = None
    launcher: tuple[str, ...] = ()  # goes before the path of any program that runs on the rig

    def with_environment(self, **variables: str) -> "Rig":
        return replace(self, environment={**self.environment, **variables})

    def lacking(self) -> str | None:
        """Why this machine cannot be this rig, or None if it can."""
        if "OPENCL=0" in (BUILD / "compiler.setting").read_text():
            return "needs a build with OpenCL"
        if self.name == "real" and not os.environ.get("REAL_GPU"):
            return "needs a real GPU: set REAL_GPU to part of its name"
        if self.name == "intel-cpu" and not os.environ.get("INTEL_CPU"):
            return "needs Intel's proprietary CPU runtime: set INTEL_CPU=1"
        if self.driver and (reason := self.driver.lacking()):
            return reason

        for variable in ("OCL_ICD_VENDORS", "OPENCL_LAYERS"):
            path = VENDORS / self.environment.get(variable, "")
            if variable in self.environment and not path.exists():
                return f"needs {path}"
        return None


def mesa_rig(name: str, environment: Mapping[str, str], *preloads: Path) -> Rig:
    """Debian 13's Mesa needs that release's C library, so programs start through its loader."""
    libraries = " ".join(map(str, (HELPERS / "relocate.so", *preloads)))
    loader = MESA.libraries / "ld-linux-x86-64.so.2"
    common = {
        "OCL_ICD_VENDORS": str(MESA.root / "etc/OpenCL/vendors/rusticl.icd"),
        "MESA_SHADER_CACHE_DIR": str(MESA.root / "shaders"),
        "RIG_ROOT": str(MESA.root),
    }
    launcher = (str(loader), "--library-path", str(MESA.libraries), "--preload", libraries)
    return Rig(name, {**common, **environment}, MESA, launcher)


UNPACKED_RIGS = (
    mesa_rig("llvmpipe", {"RUSTICL_ENABLE": "llvmpipe"}),
    mesa_rig(
        "kalindi",
        {"RUSTICL_ENABLE": "radeonsi", "AMDGPU_GPU_ID": "bonaire", "APUNN_DRY_RUN": "1"},
        HELPERS / "kalindi.so",
        MESA.libraries / "libamdgpu_noop_drm_shim.so",
    ),
    Rig("intel-cpu", {"OCL_ICD_VENDORS": str(INTEL_CPU.root / "lib/libintelocl.so")}, INTEL_CPU),
)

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
} | {rig.name: rig for rig in UNPACKED_RIGS}


def open_context(**options: Any) -> Context:
    """A context on the device of the rig that this process is."""
    return Context(**{"device": os.environ.get("RIG_DEVICE", "0"), **options})
