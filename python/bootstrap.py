"""The build backend of kernmill itself: compiles the program, which then packs itself."""

import json
import shutil
import subprocess
from pathlib import Path

BUILD = Path("build")


def _configure(folder: Path) -> None:
    options = ["-G", "Ninja", "-DCMAKE_UNITY_BUILD=ON", "-DKERNMILL_TESTS=OFF"]
    if shutil.which("cmake"):
        if subprocess.run(["cmake", "-S", ".", "-B", folder, *options]).returncode == 0:
            return
    ask = ["sh", "scripts/install-packages.sh", "build", "--missing"]
    missing = subprocess.check_output(ask, text=True).strip()
    raise SystemExit(
        "error: kernmill cannot be compiled here: a compiler, CMake or a library is missing\n"
        "  hint: install its release wheel, which needs none of them"
        + (f", or run `sudo apt install {missing}`" if missing else "")
    )


def _compile() -> None:
    # A checkout in which `make` has run has little left to do.
    folder = BUILD if (BUILD / "build.ninja").exists() else BUILD / "pip"
    if folder != BUILD:
        _configure(folder)
    subprocess.run(["cmake", "--build", folder, "--target", "kernmill"], check=True)
    if folder != BUILD:
        shutil.copytree(folder / "bin", BUILD / "bin", dirs_exist_ok=True)


def _pack(command: str, out: str) -> str:
    _compile()
    report = json.loads(
        subprocess.check_output([BUILD / "bin/kernmill", command, f"--out={out}", "--json"])
    )
    return Path((report["wheels"][0] if command == "wheel" else report)["path"]).name


def build_wheel(
    wheel_directory: str, config_settings: object = None, metadata_directory: str | None = None
) -> str:
    return _pack("wheel", wheel_directory)


def build_sdist(sdist_directory: str, config_settings: object = None) -> str:
    return _pack("sdist", sdist_directory)
