"""The hook before packing: records which sources the wheel's binaries were built from."""

import hashlib
import json
import os
from pathlib import Path

package = Path(os.environ["KERNMILL_WHEEL_DIR"]) / "jit_launcher"
sources = sorted((package / "csrc").iterdir())
digests = {path.name: hashlib.sha256(path.read_bytes()).hexdigest() for path in sources}
manifest = package / "_native" / os.environ["KERNMILL_WHEEL_CPU"] / "manifest.json"
manifest.write_text(json.dumps(digests, indent=2) + "\n")
