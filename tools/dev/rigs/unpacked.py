"""Drivers that the rigs need unpacked, since installing them would change the system's own.

Each is fetched once, from where apt or pip is configured to look, into RIGS_DIR.
`unpacked.py NAME...` fetches those that are missing. It needs nothing built.
"""

import fcntl
import hashlib
import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

# Exported, so that a rig's process agrees with its parent although it has a private cache.
USER_CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
RIGS_DIR = Path(os.environ.setdefault("RIGS_DIR", str(USER_CACHE / "apunn-rigs"))).absolute()

KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


def configured_archive() -> str:
    asked = ["apt-get", "indextargets", "--format", "$(REPO_URI)", "Label: Debian"]
    if not (archives := subprocess.check_output(asked, text=True).split()):
        subprocess.run(["apt-get", "-qq", "update"], check=True)
        archives = subprocess.check_output(asked, text=True).split()
    if not archives:
        raise OSError("apt is configured with no archive of Debian's")
    return archives[0]


@dataclass(frozen=True)
class Unpacked:
    name: str
    packages: tuple[str, ...]

    @property
    def root(self) -> Path:
        return RIGS_DIR / f"{self.name}-{digest(self)}"

    def lacking(self) -> str | None:
        wish = f"needs {self.name} unpacked, by `make rigs DRIVERS={self.name}`"
        return None if self.root.exists() else wish

    def unpack(self, root: Path, scratch: Path) -> None:
        raise NotImplementedError

    def set_up(self) -> None:
        """The root appears whole or not at all, and several checkouts may ask at once."""
        RIGS_DIR.mkdir(parents=True, exist_ok=True)
        with open(RIGS_DIR / f"{self.name}.lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if self.root.exists():
                return

            print(f"set-up: unpacking {self.name} into {RIGS_DIR}", file=sys.stderr)
            with tempfile.TemporaryDirectory(dir=RIGS_DIR) as scratch:
                root = Path(scratch, "root")
                self.unpack(root, Path(scratch))
                root.rename(self.root)


@dataclass(frozen=True)
class Wheels(Unpacked):
    def unpack(self, root: Path, scratch: Path) -> None:
        pip = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]
        install = ["install", "--ignore-installed", f"--prefix={root}", *self.packages]
        subprocess.run([*pip, *install], check=True)


@dataclass(frozen=True)
class Debs(Unpacked):
    """Debian packages of one release and architecture, with all that they depend on."""

    release: str
    architecture: str

    @property
    def libraries(self) -> Path:
        processor = {"amd64": "x86_64", "arm64": "aarch64"}[self.architecture]
        return self.root / f"usr/lib/{processor}-linux-gnu"

    def download(self, folder: Path) -> list[Path]:
        """This apt has a state of its own, in which nothing is installed."""
        for name in ("lists/partial", "archives/partial", "empty"):
            (folder / name).mkdir(parents=True)
        (folder / "status").touch()
        (folder / "sources.list").write_text(
            f"deb [signed-by={KEYRING}] {configured_archive()} {self.release} main\n"
        )

        settings = {
            "Dir::State": folder,
            "Dir::State::status": folder / "status",
            "Dir::Cache": folder,
            "Dir::Etc::SourceList": folder / "sources.list",
            "Dir::Etc::SourceParts": folder / "empty",
            "Dir::Etc::PreferencesParts": folder / "empty",
            "APT::Architecture": self.architecture,
            "APT::Architectures": self.architecture,
            "APT::Sandbox::User": "root",  # its own user may not enter a cache folder
            "Acquire::Languages": "none",
        }
        apt = ["apt-get", "-qq", *(f"-o{key}={value}" for key, value in settings.items())]
        subprocess.run([*apt, "update", "--error-on=any"], check=True)
        fetch = ["install", "--download-only", "--no-install-recommends", *self.packages]
        subprocess.run([*apt, *fetch], check=True)
        return sorted(folder.glob("archives/*.deb"))

    def unpack(self, root: Path, scratch: Path) -> None:
        for package in self.download(scratch):
            subprocess.run(["dpkg-deb", "--extract", package, root], check=True)


class Mesa(Debs):
    def unpack(self, root: Path, scratch: Path) -> None:
        super().unpack(root, scratch)
        (root / "lib").symlink_to("usr/lib")

        # Mesa looks for clang's headers beside the folder in which it finds clang's library.
        (llvm,) = root.glob("usr/lib/llvm-*")
        (root / "usr/lib/lib").symlink_to(f"{llvm.name}/lib")


MESA = Mesa("mesa", ("mesa-opencl-icd", "mesa-drm-shim"), "trixie", "amd64")
MESA_ARM = Mesa("mesa-arm", MESA.packages, MESA.release, "arm64")
OCLOC = Debs("ocloc", ("intel-opencl-icd",), "bookworm", "amd64")
INTEL_CPU = Wheels("intel-cpu", ("intel-opencl-rt", "intel-cmplr-lib-rt"))


def main() -> None:
    """A driver that cannot be had is no error: its tests skip, and say so."""
    known = {driver.name: driver for driver in (MESA, MESA_ARM, OCLOC, INTEL_CPU)}
    if not known.keys() >= set(sys.argv[1:]):
        sys.exit(f"set-up: the drivers are {', '.join(known)}")

    for name in sys.argv[1:]:
        try:
            if os.uname().machine != "x86_64":
                raise OSError("the rigs are made for x86-64")
            known[name].set_up()
        except (OSError, subprocess.CalledProcessError) as error:
            print(f"set-up: going on without {name}: {error}", file=sys.stderr)


if __name__ == "__main__":
    main()
