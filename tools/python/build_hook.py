"""Has make build the library and lay out the package, for pip."""

import os
import shlex
import subprocess
import sysconfig
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


def has_opencl_headers() -> bool:
    compiler = shlex.split(f"{os.environ.get('CC', 'cc')} {os.environ.get('CPPFLAGS', '')}")
    source = b"#include <CL/cl.h>\n"
    result = subprocess.run([*compiler, "-E", "-"], input=source, capture_output=True)
    return result.returncode == 0


class Hook(BuildHookInterface):  # type: ignore[misc]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self.folder = tempfile.TemporaryDirectory(prefix="apunn-")
        opencl = os.environ.get("OPENCL") or int(has_opencl_headers())
        if not int(opencl):
            self.app.display_warning("Building for the CPU alone, without OpenCL's headers")

        subprocess.run(
            [
                *("make", "--silent", f"-j{len(os.sched_getaffinity(0))}", "python-package"),
                *(f"BUILD={self.folder.name}", f"OPENCL={opencl}", "DEBUG=", "ASSERTIONS="),
                f"LDFLAGS=-s {os.environ.get('LDFLAGS', '')}",
            ],
            cwd=self.root,
            check=True,
        )

        package = Path(self.folder.name, "python", "apunn")
        for path in [*package.glob("*.*"), *package.glob("_fetch/*.py")]:
            build_data["force_include"][str(path.resolve())] = str(path.relative_to(package.parent))

        # The library is loaded with ctypes, so one wheel serves every Python.
        platform = sysconfig.get_platform().replace("-", "_").replace(".", "_")
        build_data.update(pure_python=False, tag=f"py3-none-{platform}")
