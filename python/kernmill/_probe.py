"""Run by the user's Python: prints what its Torch is, without the seconds that an import takes."""

import json
import runpy
import sys
from importlib.util import find_spec
from pathlib import Path


def torch_facts() -> dict[str, str] | None:
    spec = find_spec("torch")
    if spec is None or spec.origin is None:
        return None
    facts = runpy.run_path(str(Path(spec.origin).with_name("version.py")))
    config = Path(spec.origin).parent / "share/cmake/Torch/TorchConfig.cmake"
    older = config.is_file() and b"_GLIBCXX_USE_CXX11_ABI=0" in config.read_bytes()
    facts["abi"] = "cxx98" if older else "cxx11"
    names = ("__version__", "cuda", "hip", "xpu", "abi")
    return {name: str(facts.get(name) or "") for name in names}


if __name__ == "__main__":
    print(json.dumps({"python": sys.version, "torch": torch_facts()}))
