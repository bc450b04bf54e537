"""Describes this Python's headers, Torch and TVM-FFI as JSON, without the seconds of an import."""

from __future__ import annotations

import json
import re
import sys
import sysconfig
from importlib.util import find_spec
from pathlib import Path


def package_dir(name: str) -> Path | None:
    spec = find_spec(name)
    return Path(spec.origin).parent if spec and spec.origin else None


def assigned(path: Path, name: str, pattern: str = r"\d+(?:\.\d+)+") -> str | None:
    """The start of a string that the file assigns to `name`: by default its dotted number."""
    text = path.read_text(encoding="utf-8") if path.is_file() else ""
    found = re.search(rf"""^{name}\b.*=\s*['"]({pattern})""", text, re.MULTILINE)
    return found.group(1) if found else None


threading = "t" if sysconfig.get_config_var("Py_GIL_DISABLED") else ""
facts: dict[str, object] = {
    "python": sysconfig.get_python_version() + threading,
    "include": sysconfig.get_path("include"),
    "site-packages": sysconfig.get_path("platlib"),
    "path": sys.path,
}
if torch := package_dir("torch"):
    file = torch / "version.py"
    facts["torch-dir"] = str(torch)
    facts["torch"] = assigned(file, "__version__")
    facts["torch-cuda"] = assigned(file, "cuda")
    backends = {"cuda": "cuda", "hip": "rocm", "xpu": "xpu"}
    found = [backend for name, backend in backends.items() if assigned(file, name, r"\d")]
    facts["torch-backend"] = found[0] if found else "cpu"
    config = torch / "share/cmake/Torch/TorchConfig.cmake"
    if config.is_file() and "_GLIBCXX_USE_CXX11_ABI=0" in config.read_text(encoding="utf-8"):
        facts["torch-abi"] = "cxx98"
    whole = assigned(file, "__version__", r"[\w.+-]+") or ""
    if not re.fullmatch(r"[\d.]*(\+(cpu|xpu|cu\d+|rocm[\d.]+))?", whole):
        facts["torch-snapshot"] = whole
if tvm_ffi := package_dir("tvm_ffi"):
    facts["tvm-ffi-dir"] = str(tvm_ffi)
    facts["tvm-ffi"] = assigned(tvm_ffi / "_version.py", "__version__") or assigned(
        tvm_ffi / "__init__.py", "__version__"
    )
print(json.dumps(facts))
