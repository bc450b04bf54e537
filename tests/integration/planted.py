"""Libraries, wheels and variants made with real compilers, and without kernmill, for the audit."""

import base64
import hashlib
import json
import subprocess
import sys
import zipfile
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path

TORCH_LIB = Path(find_spec("torch").origin).parent / "lib"
PLAIN = "int answer(void) { return 42; }"
X86 = "manylinux_2_28_x86_64"
CPU_VARIANT = "torch211-cxx11-cpu-x86_64-linux"
CUDA_VARIANT = "torch211-cxx11-cu130-x86_64-linux"
ID = "_tiny_cpu_abc1234"


def run(*argv, **options):
    done = subprocess.run(list(map(str, argv)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def using(*symbols, module=None):
    """C that imports these symbols by their exact names, and may be a Python module."""
    rows = [f'extern char s{i} __asm__("{name}");' for i, name in enumerate(symbols)]
    rows.append(f"void* used[] = {{0, {', '.join(f'&s{i}' for i in range(len(symbols)))}}};")
    if module:
        rows.append(f"""
            extern void* PyModule_Create2(void*, int);
            static struct {{ long head[5]; const char* name; long rest[7]; }} definition =
                {{{{1}}, "{module}"}};
            void* PyInit_{module}(void) {{ return PyModule_Create2(&definition, 3); }}
        """)
    return "\n".join(rows) + "\n"


@dataclass
class Workshop:
    dir: Path
    stubs: dict = field(default_factory=dict)

    def library(self, name, source=PLAIN, *flags, needs=(), compiler="gcc", language="c"):
        """`needs` are SONAMEs, which an empty library of that name puts into the file."""
        path = self.dir / name
        path.parent.mkdir(parents=True, exist_ok=True)
        needed = [self.stub(soname, compiler) for soname in needs]
        argv = [compiler, "-shared", "-fPIC", "-x", language, "-", "-x", "none", "-o", path]
        run(*argv, *flags, "-Wl,--no-as-needed", *needed, "-Wl,--as-needed", input=source)
        return path

    def stub(self, soname, compiler="gcc"):
        if (soname, compiler) not in self.stubs:
            name = f"stubs/{len(self.stubs)}/{soname}"
            flags = ("-nostdlib", f"-Wl,-soname,{soname}")
            self.stubs[soname, compiler] = self.library(name, "", *flags, compiler=compiler)
        return self.stubs[soname, compiler]

    def wheel(
        self, files, tag=f"py3-none-{X86}", version="1.0", requires=(), name="tiny", headers=""
    ):
        """`files` maps a member's name to a path, or to its content."""
        info = f"{name}-{version}.dist-info"
        python, abi, platforms = tag.split("-")
        tags = "".join(f"Tag: {python}-{abi}-{one}\n" for one in platforms.split("."))
        needs = "".join(f"Requires-Dist: {text}\n" for text in requires)
        members = {member: as_bytes(content) for member, content in files.items()} | {
            f"{info}/METADATA": as_bytes(
                f"Metadata-Version: 2.4\nName: {name}\nVersion: {version}\n{needs}{headers}"
            ),
            f"{info}/WHEEL": as_bytes(f"Wheel-Version: 1.0\nRoot-Is-Purelib: false\n{tags}"),
        }
        rows = [f"{path},sha256={record_hash(data)},{len(data)}" for path, data in members.items()]
        members[f"{info}/RECORD"] = "\n".join([*rows, f"{info}/RECORD,,\n"])
        path = self.fresh("wheels") / f"{name}-{version}-{tag}.whl"
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
            for member, data in members.items():
                archive.writestr(member, data)
        return path

    def variant(self, name=CPU_VARIANT, /, library=None, files=None, **fields):
        """A variant that the stock client loads. `fields` change its metadata; None drops one."""
        library = library or self.library(f"{ID}.abi3.so", using(module=ID))
        content = {
            "__init__.py": "from ._ops import ops\n",
            "_ops.py": f"import torch\nfrom . import {ID}\nops = torch.ops.{ID}\n",
            f"{ID}.abi3.so": library,
        } | (files or {})
        folder = self.fresh("builds") / name
        digests = {}
        for path, data in content.items():
            if data is not None:
                (folder / path).parent.mkdir(parents=True, exist_ok=True)
                (folder / path).write_bytes(as_bytes(data))
                digests[path] = base64.b64encode(hashlib.sha256(as_bytes(data)).digest()).decode()
        metadata = {
            "name": "tiny",
            "id": ID,
            "version": 1,
            "license": "Apache-2.0",
            "python-depends": [],
            "backend": {"type": "cuda" if "-cu" in name else "cpu"},
            "digest": {"algorithm": "sha256", "files": digests},
        } | {key.replace("_", "-"): value for key, value in fields.items()}
        kept = {key: value for key, value in metadata.items() if value is not None}
        (folder / "metadata.json").write_text(json.dumps(kept))
        return folder

    def fresh(self, kind):
        folder = self.dir / kind / str(len(list(self.dir.glob(f"{kind}/*"))))
        folder.mkdir(parents=True)
        return folder


def as_bytes(content):
    if isinstance(content, Path):
        return content.read_bytes()
    return content.encode() if isinstance(content, str) else content


def record_hash(data):
    return base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip("=")


def audit(kernmill, *args, env=None):
    """The report, once its verdict and the exit status are seen to agree."""
    process = kernmill.start("audit", *args, "--json", env=env)
    out, err = process.communicate()
    assert process.returncode in (0, 1), err
    report = json.loads(out)
    assert report["ok"] == (process.returncode == 0)
    return report


def assert_clean(kernmill, *args, but=()):
    report = audit(kernmill, *args)
    assert [finding for finding in report["findings"] if finding["code"] not in but] == []
    assert report["ok"]
    return report["artifacts"][0]


def assert_finds(kernmill, code, *args, saying=(), also=()):
    """Finds that, and nothing else but `also`. Returns the finding."""
    report = audit(kernmill, *args)
    assert {finding["code"] for finding in report["findings"]} == {code, *also}, report["findings"]
    found = [finding for finding in report["findings"] if finding["code"] == code]
    assert report["ok"] == all(finding["severity"] == "warning" for finding in report["findings"])
    assert all(finding["fix"] for finding in found)
    for text in saying:
        assert text in json.dumps(found, ensure_ascii=False)
    return found[0]


def load_errors(paths, python=sys.executable, env=None):
    """What really happens when each is opened after `import torch`: an error's text, or ''."""
    code = """if True:
        import ctypes, json, sys, torch
        def error(path):
            try:
                ctypes.CDLL(path)
            except OSError as failure:
                return str(failure)
            return ""
        print(json.dumps([error(path) for path in sys.argv[1:]]))
    """
    return json.loads(run(python, "-c", code, *paths, env=env).splitlines()[-1])


def pinned_program(kernmill, project, pattern, *flags):
    """A program of the toolchains that `flags` need."""
    toolchains = kernmill.json("toolchain", "install", project, *flags)["toolchains"]
    found = [path for entry in toolchains for path in Path(entry["path"]).parent.glob(pattern)]
    return found[0]
