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
    return {name: str(facts.get(name) or "") for name in ("__version__", "cuda", "hip", "xpu")}


if __name__ == "__main__":
    print(json.dumps({"python": sys.version, "torch": torch_facts()}))
