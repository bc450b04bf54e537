"""The build backend of kernmill itself: compiles the program, which then packs itself."""

import json
import subprocess
from pathlib import Path

BUILD = Path("build")


def _pack(command: str, out: str) -> str:
    if not (BUILD / "CMakeCache.txt").exists():
        subprocess.run(["cmake", "-S", ".", "-B", BUILD, "-G", "Ninja"], check=True)
    subprocess.run(["cmake", "--build", BUILD, "--target", "kernmill"], check=True)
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
