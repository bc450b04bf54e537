"""The installed libkernmill, a process that takes requests for it, and hand-made kernels."""

import base64
import hashlib
import json
import os
import subprocess
from contextlib import ExitStack
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path

from conftest import BINARY, ROOT
from planted import Workshop, as_bytes, run

SOURCES = ROOT / "tests/loader"
TVM_FFI = Path(find_spec("tvm_ffi").origin).parent
TVM_CPU = "tvm-ffi01-cpu-x86_64-linux"
FAILED, INVALID, NOT_FOUND, NO_VARIANT, UNTRUSTED, UNVERIFIED, NETWORK, RAISED = range(1, 9)

# Answers as CUDA and NVML do, for the GPUs in FAKE_GPUS and the version in FAKE_DRIVER. It adds
# the id of each process that starts CUDA to the file FAKE_LOG.
DRIVER = """
    #include <stdio.h>
    #include <stdlib.h>
    #include <string.h>
    #include <unistd.h>
    static int started;
    static int count(void) { return (strlen(getenv("FAKE_GPUS") ?: "") + 1) / 4; }
    int cuInit(unsigned flags) {
      FILE* log = fopen(getenv("FAKE_LOG") ?: "/dev/null", "a");
      fprintf(log, "%d ", getpid());
      fclose(log);
      return (started = count()) ? 0 : 100;
    }
    int cuDriverGetVersion(int* out) { *out = atoi(getenv("FAKE_DRIVER")); return 0; }
    int cuCtxGetDevice(int* out) { return getenv("FAKE_CONTEXT") ? *out = 1, 0 : 201; }
    int cuDeviceGet(int* out, int index) {
      *out = index;
      return !started && !getenv("FAKE_CONTEXT") ? 3 : index < count() ? 0 : 101;
    }
    int cuDeviceGetAttribute(int* out, int which, int device) {
      int arch = atoi(getenv("FAKE_GPUS") + 4 * device);
      *out = which == 75 ? arch / 10 : arch % 10;
      return which == 75 || which == 76 ? 0 : 1;
    }
    int nvmlInit_v2(void) { return getenv("FAKE_NO_NVML") ? 9 : 0; }
    int nvmlShutdown(void) { return 0; }
    int nvmlDeviceGetCount_v2(unsigned* out) { *out = count(); return 0; }
    // In another order than CUDA's.
    int nvmlDeviceGetHandleByIndex_v2(unsigned index, long* out) {
      *out = count() - 1 - index;
      return 0;
    }
    int nvmlDeviceGetCudaComputeCapability(long device, int* major, int* minor) {
      return cuDeviceGetAttribute(major, 75, device) || cuDeviceGetAttribute(minor, 76, device);
    }
"""


def answering(number):
    """C for a TVM-FFI function `answer`."""
    return f"""
        int __tvm_ffi_answer(void* self, void* args, int count, long* result) {{
          result[0] = 1;
          result[1] = {number};
          return 0;
        }}
    """


def variant_files(library, files=None, algorithm="sha256", **fields):
    """{path: bytes} of a variant. `fields` change its metadata; None drops one."""
    metadata = {"name": "tiny", "id": "_tiny_abc1234", "version": 1, "license": "MIT"}
    metadata |= {"python-depends": [], "backend": {"type": "cpu"}} | {
        key.replace("_", "-"): value for key, value in fields.items()
    }
    content = {"__init__.py": "answer = 42\n"} | (files or {})
    if library:
        content[f"{metadata['id']}.so"] = library
    content = {path: as_bytes(data) for path, data in content.items()}
    digests = {
        path: base64.b64encode(hashlib.new(algorithm, data).digest()).decode()
        for path, data in content.items()
    }
    metadata = {"digest": {"algorithm": algorithm, "files": digests}} | metadata
    kept = {key: value for key, value in metadata.items() if value is not None}
    return content | {"metadata.json": json.dumps(kept).encode()}


def write_variant(folder, *args, **fields):
    for path, data in variant_files(*args, **fields).items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(data)
    return folder


def cuda_backend(*archs):
    return {"type": "cuda", "archs": list(archs)}


@dataclass
class Reply:
    """The fields of a kernmill_kernel, or of a kernmill_error."""

    name: str = ""
    variant: str | None = None
    path: str = ""
    library: str = ""
    op_namespace: str = ""
    commit: str = ""
    answer: int | None = None
    warnings: list = field(default_factory=list)
    code: int = 0
    message: str = ""
    hint: str = ""
    rejected: dict = field(default_factory=dict)


class Shell:
    """One process of tests/loader/shell.c."""

    def __init__(self, process):
        self.process = process

    def send(self, verb, source, **options):
        words = [verb, str(source), *(f"{key}={value}" for key, value in options.items())]
        self.process.stdin.write("\t".join(words) + "\n")
        self.process.stdin.flush()
        return self

    def receive(self):
        text = ""
        while (line := self.process.stdout.readline()) != "\0\n":
            assert line, f"it ended with {self.process.wait()}: {self.process.stderr.read()}"
            text += line
        reply = Reply()
        for key, value in (item.split(" ", 1) for item in text.split("\0")[:-1]):
            if key == "warning":
                reply.warnings.append(value)
            elif key == "rejected":
                reply.rejected.update([value.split(" ", 1)])
            else:
                setattr(reply, key, int(value) if key in ("code", "answer") else value)
        return reply

    def load(self, source, **options):
        """Also calls its function `answer`."""
        return self.send("load", source, **options).receive()

    def fetch(self, source, **options):
        return self.send("fetch", source, **options).receive()


class Installation:
    """Installed, and then moved, with a driver that has no GPU unless FAKE_GPUS says so."""

    def __init__(self, folder):
        self.dir = folder
        self.prefix = folder / "moved"
        run("cmake", "--install", BINARY.parents[1], "--component=loader", "--prefix", folder / "a")
        (folder / "a").rename(self.prefix)
        self.library = next(self.prefix.glob("**/libkernmill.so"))
        search = os.environ | {"PKG_CONFIG_PATH": str(self.library.parent / "pkgconfig")}
        self.flags = run("pkg-config", "--cflags", "--libs", "kernmill", env=search).split()
        run("gcc", SOURCES / "shell.c", *self.flags, "-o", folder / "shell")
        # A library built with ASan needs that to be loaded first, which these programs do not know.
        needs = [line.split() for line in run("ldd", self.library).splitlines()]
        asan = [words[2] for words in needs if words[0].startswith("libasan")]
        self.preload = {"LD_PRELOAD": f"{asan[0]} libstdc++.so.6"} if asan else {}
        self.shop = Workshop(folder)
        self.shop.library("driver/libcuda.so.1", DRIVER)
        (folder / "driver/libnvidia-ml.so.1").symlink_to("libcuda.so.1")
        self.answers = {n: self.shop.library(f"{n}.so", answering(n)).read_bytes() for n in (1, 2)}


class Machine(ExitStack):
    """The surroundings of one test: nothing of the user's, and a Hub only if `env` names one."""

    def __init__(self, installed, home):
        super().__init__()
        self.installed = installed
        self.cache = home / "hf/hub"
        ambient = ("HF_", "HUGGING", "TRANSFORMERS_", "KERNELS_", "KERNMILL_", "LOCAL_KERNELS")
        ambient += ("CUDA_VISIBLE_DEVICES",)
        kept = {k: v for k, v in os.environ.items() if not k.startswith(ambient)}
        self.env = kept | {
            "HF_HOME": str(home / "hf"),
            "HF_ENDPOINT": "no-hub:",
            "KERNMILL_TVM_FFI": str(TVM_FFI / "lib/libtvm_ffi.so"),
            "KERNMILL_WHEEL_CACHE": str(home / "wheel-cache"),
            "LD_LIBRARY_PATH": f"{installed.library.parent}:{installed.dir / 'driver'}",
        }

    def environment(self, extra):
        return {name: str(value) for name, value in (self.env | extra).items() if value is not None}

    def shell(self, gpus=(), driver="13.0", **env):
        major, minor = map(int, driver.split("."))
        env |= {"FAKE_GPUS": ",".join(f"{gpu.replace('.', ''):0>3}" for gpu in gpus)}
        env |= {"FAKE_DRIVER": major * 1000 + minor * 10}
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        argv = [self.installed.dir / "shell"]
        process = subprocess.Popen(
            argv, env=self.environment(self.installed.preload | env), text=True, **pipes
        )
        self.enter_context(process)
        self.callback(process.kill)
        return Shell(process)

    def run(self, *argv, status=0, **env):
        argv = list(map(str, argv))
        if not Path(argv[0]).name.startswith(("python", "kernmill")):
            env = self.installed.preload | env
        done = subprocess.run(argv, env=self.environment(env), capture_output=True, text=True)
        assert done.returncode == status, done.stdout + done.stderr
        return done

    def kernmill(self, *args, **options):
        return self.run(BINARY, *args, **options)
