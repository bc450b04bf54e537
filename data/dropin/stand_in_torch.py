"""As much of `torch` as build scripts use, around Torch's own `utils/cpp_extension.py`.

Asking for anything else ends the process and has kernmill start again with the real Torch. An
exception would not do: a script that caught it would silently build something else.
"""

from __future__ import annotations

import importlib
import os
import sys
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any, NoReturn

_HERE = Path(__file__).parent


class _Lacking:
    """The last of the finders."""

    @staticmethod
    def find_spec(name: str, path: Any = None, target: Any = None) -> None:
        if name.startswith("torch."):
            _give_up(name)


def _give_up(name: str) -> NoReturn:
    with open(os.environ["KERNMILL_LEDGER"], "a", encoding="utf-8") as ledger:
        ledger.write(f"torch\t{name}\t\n")
    os._exit(1)


def _importer(package: str) -> Callable[[str], ModuleType]:
    def load(name: str) -> ModuleType:
        if name.startswith(("__", "_PYBIND11_")):
            raise AttributeError(name)
        return importlib.import_module(f"{package}.{name}")

    return load


def _module(name: str, **members: Any) -> None:
    module = ModuleType(f"torch.{name}")
    vars(module).update(members, __getattr__=_importer(module.__name__))
    module.__path__ = [str(_HERE / name.replace(".", "/"))]
    sys.modules[module.__name__] = module
    parent, _, leaf = module.__name__.rpartition(".")
    setattr(sys.modules[parent], leaf, module)


def _pybind11_abi() -> dict[str, str]:
    note = _HERE / "pybind11-abi.txt"
    if not note.exists():
        return {}
    return {
        "_PYBIND11_COMPILER_TYPE": "_gcc",
        "_PYBIND11_STDLIB": "_libstdcpp",
        "_PYBIND11_BUILD_ABI": note.read_text(encoding="utf-8"),
    }


def compiled_with_cxx11_abi() -> bool:
    return bool(sys.modules["torch._C"]._GLIBCXX_USE_CXX11_ABI)


sys.meta_path.append(_Lacking)
__getattr__ = _importer("torch")
_module("_C", **_pybind11_abi())
_module("__config__", parallel_info=lambda: "ATen parallel backend: OpenMP\n")
_module("_utils_internal", get_file_path=lambda *parts: os.path.join(_HERE.parent, *parts))
_module("backends")
_module("backends.cuda", is_built=lambda: sys.modules["torch.version"].cuda is not None)
_module("backends.mps", is_built=lambda: False, is_available=lambda: False)
_module("backends.openmp", is_available=lambda: True)
_module("cuda", _is_compiled=lambda: sys.modules["torch.version"].cuda is not None)
_module("xpu", _is_compiled=lambda: False, is_available=lambda: False, get_arch_list=list)
_module("utils", cmake_prefix_path=str(_HERE / "share/cmake"))
_module("utils._filelock", FileLock=lambda *args, **options: _give_up("torch.utils._filelock"))
__version__ = importlib.import_module("torch.torch_version").__version__
