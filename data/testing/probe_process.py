"""Says, as JSON, which libraries a process has once it has imported Torch or TVM-FFI.

Only a real import shows that: Python's own search path, conda, LD_LIBRARY_PATH and LD_PRELOAD all
have a say. No kernel is loaded.
"""

from __future__ import annotations

import ctypes
import importlib
import json
import os
import platform
import re
import sys
import sysconfig
from contextlib import suppress
from importlib.util import find_spec


def framework(name: str) -> dict[str, object] | None:
    if find_spec(name) is None:
        return None
    try:
        module = importlib.import_module(name)
        release = re.split(r"[^\d.]", module.__version__)[0].rstrip(".")
        built_for = getattr(module, "version", None)
        others = (("hip", "ROCm"), ("xpu", "XPU"))
        gpus = [f"{title} {v}" for key, title in others if (v := getattr(built_for, key, None))]
        folder = os.path.dirname(str(module.__file__))
        return {"version": release, "dir": folder, "other-gpu": "".join(gpus[:1])}
    except Exception as error:
        return {"error": f"{type(error).__name__}: {error}"}


def driver() -> dict[str, object] | None:
    """Asks the driver's library, which sees the GPUs that a kernel would."""
    try:
        cuda = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return None
    version, count, major, minor = (ctypes.c_int() for _ in range(4))
    if cuda.cuDriverGetVersion(ctypes.byref(version)) != 0:
        return None
    if cuda.cuInit(0) == 0:
        cuda.cuDeviceGetCount(ctypes.byref(count))
    gpus = []
    for index in range(count.value):
        name = ctypes.create_string_buffer(256)
        cuda.cuDeviceGetName(name, len(name), index)
        cuda.cuDeviceComputeCapability(ctypes.byref(major), ctypes.byref(minor), index)
        gpus.append({"name": name.value.decode(), "arch": f"{major.value}.{minor.value}"})
    return {"cuda": f"{version.value // 1000}.{version.value % 1000 // 10}", "gpus": gpus}


def loaded_libraries() -> list[str]:
    with suppress(OSError):
        ctypes.CDLL("libstdc++.so.6")  # The one that is loaded already, if any.
    with open("/proc/self/maps", errors="replace") as maps:
        return sorted({line[line.index("/") : -1] for line in maps if re.search(r"/.*\.so", line)})


sys.path[:] = [entry for entry in sys.path if entry]  # The current folder is not installed.
facts = {
    "executable": sys.executable,
    "version": platform.python_version(),
    "free-threaded": bool(sysconfig.get_config_var("Py_GIL_DISABLED")),
    "site": sysconfig.get_path("platlib"),
    "torch": framework("torch"),
    "tvm-ffi": framework("tvm_ffi"),
    "driver": driver(),
    "libraries": loaded_libraries(),
}
print(json.dumps(facts))
