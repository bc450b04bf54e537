"""Makes the virtual environment that is named, on top of this Python's packages.

One that is there is kept. If it was made here, it is put on top of this Python anew.
"""

import site
import sys
import sysconfig
import venv
from importlib.util import find_spec
from pathlib import Path

folder = Path(sys.argv[1])
packages = sysconfig.get_path("purelib", "posix_prefix", {"base": str(folder)})
layer = Path(packages, "kernmill-base.pth")
fresh = not folder.exists()
if fresh:
    venv.create(folder, symlinks=True, with_pip=find_spec("pip") is None)
    (folder / ".gitignore").write_text("*\n")
if (fresh or layer.exists()) and Path(sys.prefix).resolve() != folder.resolve():
    below = site.getsitepackages()
    layer.write_text(f"import site; list(map(site.addsitedir, {below!a}))\n")
    # A script of the Python below would run, and install, there.
    for tool in ("pip", "pytest"):
        script = folder / "bin" / tool
        if not script.exists():
            script.write_text(f'#!/bin/sh\nexec "$(dirname "$0")/python" -m {tool} "$@"\n')
            script.chmod(0o755)
