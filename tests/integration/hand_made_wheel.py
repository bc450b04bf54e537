"""Wheels written with Python's zipfile alone, so that any fault can be planted."""

import base64
import csv
import hashlib
import io
import subprocess
import sys
import warnings
import zipfile
from dataclasses import dataclass, field

METADATA = """\
Metadata-Version: 2.4
Name: Demo.Kernel
Version: 1.0
Summary: Kernels
Author-email: "Team, The" <team@example.com>
License-Expression: (MIT OR Apache-2.0) AND GPL-2.0-only WITH Classpath-exception-2.0
License-File: LICENSE
Project-URL: Source, https://example.com/demo
Classifier: Environment :: GPU
Requires-Python: >=3.9
Provides-Extra: test
Requires-Dist: pytest>=8; extra == "test"
Description-Content-Type: text/markdown; charset=UTF-8

Version: this line belongs to the description.
"""
INFO = "demo_kernel-1.0.dist-info"
DATA = "demo_kernel-1.0.data"


def record_hash(data, algorithm="sha256"):
    digest = base64.urlsafe_b64encode(hashlib.new(algorithm, data).digest())
    return f"{algorithm}={digest.decode().rstrip('=')}"


def default_files():
    return {
        "demo/__init__.py": "ANSWER = 42\ndef main():\n    print(ANSWER)\n",
        'demo/é, "quoted".txt': "text\n",
        f"{DATA}/scripts/demo-tool": "#!/bin/sh\necho tool\n",
        f"{INFO}/METADATA": METADATA,
        f"{INFO}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: py3-none-any\n",
        f"{INFO}/entry_points.txt": "[console_scripts]\ndemo = demo:main\n",
        f"{INFO}/licenses/LICENSE": "terms\n",
    }


class Unseekable:
    """Makes zipfile write data descriptors."""

    def __init__(self, file):
        self.write = file.write
        self.flush = file.flush


@dataclass
class Wheel:
    """Sound until it is changed. RECORD is made last, and so matches other changes."""

    name: str = "demo_kernel-1.0-py3-none-any.whl"
    files: dict = field(default_factory=default_files)
    record: str = f"{INFO}/RECORD"
    method: int = zipfile.ZIP_DEFLATED
    streamed: bool = False
    zip64: bool = False
    # Each may be replaced: by RECORD's text, by a member's ZipInfo, and by the file's bytes.
    edit_record = edit_member = edit_bytes = staticmethod(lambda value: value)
    unlisted = ()

    def set(self, **values):
        vars(self).update(values)
        return self

    def add(self, name, content="x"):
        self.files[name] = content
        return self

    def drop(self, name):
        del self.files[name]
        return self

    def edit(self, leaf, old, new):
        assert old in self.files[f"{INFO}/{leaf}"]
        return self.add(f"{INFO}/{leaf}", self.files[f"{INFO}/{leaf}"].replace(old, new, 1))

    def header(self, line):
        return self.edit("METADATA", "Summary:", f"{line}\nSummary:")

    def tagged(self, tags):
        return self.edit("WHEEL", "py3-none-any", tags).set(name=f"demo_kernel-1.0-{tags}.whl")

    def move(self, old, new):
        self.files = {name.replace(old, new): content for name, content in self.files.items()}
        return self.set(record=self.record.replace(old, new))

    def members(self):
        members = [
            (name, data if isinstance(data, bytes) else data.encode(errors="surrogateescape"))
            for name, data in self.files.items()
        ]
        rows = [(name, record_hash(data), len(data)) for name, data in members if name[-1] != "/"]
        text = io.StringIO()
        csv.writer(text).writerows([*rows, (self.record, "", "")])
        record = [(self.record, self.edit_record(text.getvalue()).encode())] if self.record else []
        return [*members, *self.unlisted, *record]

    def write(self, folder):
        buffer = io.BytesIO()
        target = Unseekable(buffer) if self.streamed else buffer
        with warnings.catch_warnings(), zipfile.ZipFile(target, "w") as archive:
            warnings.filterwarnings("ignore", "Duplicate name")
            for name, data in self.members():
                member = zipfile.ZipInfo(name, (2024, 2, 29, 12, 0, 0))
                member.compress_type = self.method
                member.external_attr = (0o100755 if "/scripts/" in name else 0o100644) << 16
                self.edit_member(member)
                with archive.open(member, "w", force_zip64=self.zip64) as file:
                    file.write(data)
        folder.mkdir(parents=True, exist_ok=True)
        (folder / self.name).write_bytes(self.edit_bytes(buffer.getvalue()))
        return folder / self.name


def peer(tool, wheel, folder):
    """Whether pip or uv installs the wheel into `folder`, twine passes it, or wheel unpacks it."""
    install = ["install", "--no-index", "--no-deps", "--target", folder, wheel]
    argv = {
        "pip": [*install, "--no-compile", "--disable-pip-version-check"],
        "uv": ["pip", *install, "--no-cache", "--offline", "--python", sys.executable],
        "twine": ["check", "--strict", wheel],
        "wheel": ["unpack", wheel, "--dest", folder],
    }[tool]
    return subprocess.run([sys.executable, "-m", tool, *argv], capture_output=True).returncode == 0


def compile_library(folder, source):
    """The bytes of a shared library, from the host's compiler."""
    path = folder / "library.so"
    subprocess.run(
        ["gcc", "-shared", "-fPIC", "-xc", "-", "-o", path], input=source.encode(), check=True
    )
    return path.read_bytes()
