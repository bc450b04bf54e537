"""An aarch64 system in a folder: Debian's arm64 packages, unpacked, and run by qemu-user."""

import os
import re
import sys
from pathlib import Path

import pytest
from conftest import ROOT
from planted import run

CC, CXX = "aarch64-linux-gnu-gcc", "aarch64-linux-gnu-g++"


def library_packages():
    """Those that kernmill is built with."""
    script = (ROOT / "scripts/install-packages.sh").read_text()
    names = re.search(r'build\)\s+packages="(.*?)"', script, re.DOTALL)[1].split()
    return [name for name in names if name.endswith("-dev") and not re.match("python|libg", name)]


class ArmMachine:
    def __init__(self, folder):
        if "ID=debian" not in Path("/etc/os-release").read_text().splitlines():
            pytest.skip("only Debian has arm64 packages among its usual sources")
        self.dir, self.root = folder, folder / "root"
        for name in ("lists/partial", "archives/partial"):
            (folder / "apt" / name).mkdir(parents=True)
        (folder / "apt/status").touch()
        self.apt("update")

    def apt(self, *args):
        """With a state of its own, so that it needs no root and changes nothing else."""
        state = self.dir / "apt"
        settings = [
            *("APT::Architecture=arm64", "APT::Architectures::=arm64", "Debug::NoLocking=1"),
            *(f"Dir::State={state}", f"Dir::State::status={state}/status", f"Dir::Cache={state}"),
        ]
        run("apt-get", "-qq", *(f"-o{setting}" for setting in settings), *args)

    def unpack(self, *packages):
        before = set(self.dir.glob("apt/archives/*.deb"))
        self.apt("install", "--download-only", "--no-install-recommends", *packages)
        for package in set(self.dir.glob("apt/archives/*.deb")) - before:
            run("dpkg-deb", "--extract", package, self.root)
        # From Debian 13 on, packages hold /usr/lib alone.
        if not (self.root / "lib").exists():
            (self.root / "lib").symlink_to("usr/lib")
        for link in self.root.rglob("*.so*"):
            if link.is_symlink() and (target := link.readlink()).is_absolute():
                link.unlink()
                link.symlink_to(os.path.relpath(f"{self.root}{target}", link.parent))

    def pip_install(self, *args, python="3.11"):
        """Returns the folder that has the packages."""
        tags = [f"--platform=manylinux{policy}_aarch64" for policy in ("_2_28", "2014")]
        flags = ["--only-binary=:all:", "--no-compile", f"--python-version={python}", *tags]
        run(sys.executable, "-m", "pip", "install", *flags, "--target", self.dir / "site", *args)
        return self.dir / "site"

    def build(self, target):
        """One of kernmill's own CMake targets. Returns the build folder."""
        libraries = self.root / "usr/lib/aarch64-linux-gnu"
        settings = {
            "CMAKE_SYSTEM_NAME": "Linux",
            "CMAKE_SYSTEM_PROCESSOR": "aarch64",
            "CMAKE_CXX_COMPILER": CXX,
            "CMAKE_SYSROOT": self.root,
            "CMAKE_FIND_ROOT_PATH_MODE_PROGRAM": "NEVER",
            "CMAKE_BUILD_TYPE": "None",
            "CMAKE_UNITY_BUILD": "ON",
            "KERNMILL_TESTS": "OFF",
            "KERNMILL_WERROR": "ON",
        }
        env = os.environ | {
            "PKG_CONFIG_LIBDIR": f"{libraries}/pkgconfig:{self.root}/usr/share/pkgconfig",
            "PKG_CONFIG_SYSROOT_DIR": str(self.root),
            "LDFLAGS": f"-Wl,-rpath-link,{libraries}:{self.root}/lib/aarch64-linux-gnu",
        }
        defines = [f"-D{name}={value}" for name, value in settings.items()]
        run("cmake", "-S", ROOT, "-B", self.dir / "build", "-GNinja", *defines, env=env)
        run("cmake", "--build", self.dir / "build", "-j1", "--target", target)
        return self.dir / "build"

    def command(self, *argv):
        return ["qemu-aarch64", "-L", self.root, *argv]
