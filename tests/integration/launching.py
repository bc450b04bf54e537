"""Runs a compiler with and without the launcher."""

import json
import subprocess

from conftest import BINARY

SOURCES = {
    "src/a.cpp": """
        #include <stddef.h>
        #include "near.h"
        #include "far away.h"
        const char* where() { int idle; return __FILE__; }
    """,
    "src/near.h": "const char* near_file() { return __FILE__; }\n",
    "inc/far away.h": "const char* far_file() { return __builtin_FILE(); }\n",
    "src/plain.c": '#include "value.h"\nint value(void) { return VALUE; }\n',
    "src/value.h": "#define VALUE 1\n",
    "my_src_0/b.c": '#include "b.h"\nint idle(void) { int _src_0; return 1; }\n',
    "my_src_0/b.h": "",
    "src/data.c": 'asm(".incbin \\"data.bin\\"");\n',
    "src/device.c": '#include "/dev/null"\n',
    "src/twice.c": '#include "value.h"\n#include <user.h>\n',
    "system/user.h": "#include <value.h>\n",
    "slashes.c": '#include ".//src/value.h"\n',
    "data.bin": "here",
    "inc/data.bin": "there",
    "flags.rsp": "-Iinc '-DTEXT=two words'\n",
}


def outcome(argv, cwd, env):
    """The status, the messages and every file that the command made, which it then removes."""
    before = set(cwd.rglob("*"))
    done = subprocess.run(list(map(str, argv)), cwd=cwd, env=env, capture_output=True, check=False)
    made = {path.name: path.read_bytes() for path in set(cwd.rglob("*")) - before}
    for path in set(cwd.rglob("*")) - before:
        path.unlink()
    return done.returncode, done.stdout, done.stderr, made


def last_launch(kernmill):
    """The steps that ran, and why the command ran unchanged."""
    ran, _, reason, *_ = (kernmill.cache / "cc.log").read_text().splitlines()[-1].split("\t")
    return int(ran.split()[0]), reason.removeprefix("-")


def launched(kernmill, words, cwd, env=None):
    return outcome([BINARY, "cc", *words], cwd, kernmill.env({"PWD": cwd} | (env or {})))


KERNEL = {
    "k.cu": """
        #include "k.h"
        __global__ void k(int* x) { int idle; *x = kValue; }
        const char* where() { return __FILE__; }
    """,
    "k.h": """
        #if __CUDA_ARCH__ >= 900
        #include "new.h"
        #else
        constexpr int kValue = 1111;
        #endif
    """,
    "new.h": "constexpr int kValue = 2222;\n",
}


def hooked(kernmill, root, *command, status=0, flags=()):
    report = root / "report.json"
    done = kernmill.run("run", *flags, "--report", report, "--", *command, cwd=root, status=status)
    return json.loads(report.read_text()), done
