"""Has Torch describe the cell that is being built, and not this machine.

Scripts ask Torch whether there is a GPU, and which, to decide what to compile. They are shown one
GPU for each arch of the cell.
"""

from __future__ import annotations

import json
import sys
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import SimpleNamespace
from typing import Any

HERE = Path(__file__).parent


def describe_cell(torch: Any) -> None:
    cell = json.loads((HERE / "kernmill_cell.json").read_text(encoding="utf-8"))
    gpus: list[tuple[int, int]] = [divmod(number, 10) for number in cell["gpus"]]
    if cell["version"]:
        torch.version.__version__ = cell["version"]
        torch.__version__ = type(torch.__version__)(cell["version"])
        torch._C._GLIBCXX_USE_CXX11_ABI = cell["cxx11"]
    if cell["version"] or not gpus:
        torch.version.cuda = cell["cuda"]

    def capability(device: Any = None) -> tuple[int, int]:
        index = device if isinstance(device, int) else str(device).partition(":")[2]
        return gpus[int(index or 0)]

    def name(device: Any = None) -> str:
        return "NVIDIA sm_{}{}".format(*capability(device))

    def properties(device: Any = None) -> SimpleNamespace:
        major, minor = capability(device)
        return SimpleNamespace(major=major, minor=minor, name=name(device))

    torch.cuda.is_available = lambda: bool(gpus)
    torch.cuda.device_count = lambda: len(gpus)
    torch.cuda.current_device = lambda: 0
    torch.cuda.get_device_capability = capability
    torch.cuda.get_device_name = name
    torch.cuda.get_device_properties = properties
    torch.cuda.get_arch_list = lambda: [f"sm_{major}{minor}" for major, minor in gpus]


class AfterTorch:
    """A finder that lets Torch load as it would, and then describes the cell."""

    @staticmethod
    def find_spec(name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path, target) if name == "torch" else None
        if spec is None or spec.loader is None:
            return None
        loader: Any = spec.loader
        execute = loader.exec_module

        def execute_and_describe(module: Any) -> None:
            execute(module)
            describe_cell(module)

        loader.exec_module = execute_and_describe
        return spec


def install() -> None:
    if AfterTorch not in sys.meta_path:
        sys.meta_path.insert(0, AfterTorch)


def install_in_own_environment() -> None:
    """There, site-packages is a link to a folder whose path is the same for every Python. Packages
    must load by that path, since the paths of their headers reach the objects."""
    site = HERE.resolve()
    sys.path[:] = [str(site) if Path(entry).resolve() == site else entry for entry in sys.path]
    install()
