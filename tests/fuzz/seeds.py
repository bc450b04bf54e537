"""seeds.py DIR: writes sound inputs for each fuzzer into DIR/NAME. Needs gcc and MinGW's."""

import io
import struct
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

LIBRARY = 'int puts(const char*); int count; int greet(void) { return count += puts("hi"); }'
PTX = b".version 8.5\n.target sm_90\n.address_size 64\n.visible .entry fill() { ret; }\n"
HEADER = """
namespace a {
template <class T, int N = (1 > 2)> struct box { T items[N]; bool operator<(box) const; };
template <> struct box<char, 1> final : box<int, 2> { using type = decltype(sizeof(int)); };
inline namespace v1 { enum class kind : int { one = 1'0 }; extern "C" { int plain(int); } }
constexpr auto b = [](auto x) { return x >> 1; }(4);
__attribute__((device)) inline int unused(int x) { return R"x(})x"[x] + '}'; }
#pragma pack(push, 1)
template <class T> __attribute__((global)) void fill(T* x) { *x = b; }
}
using namespace a; typedef box<box<int, 1>> nested; static_assert(b == 2, "");
"""
PYTHON = """
import a.b as c, d
from .. import (e,
    f)
try:
    from g import *  # "
except ImportError:
    h = r'''import i\\'''' + f"{c!r}"
torch.library.custom_op("ns::op", mutates_args=())
"""


def compiled(compiler: str, *flags: str) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder, "seed.out")
        subprocess.run(
            [compiler, *flags, "-xc", "-", "-o", out], input=LIBRARY.encode(), check=True
        )
        return out.read_bytes()


def macho() -> bytes:
    """A bundle for arm64 that needs one library, and defines one symbol."""
    commands = struct.pack("<6I", 0x32, 24, 1, 14 << 16, 14 << 16, 0)
    commands += struct.pack("<6I16s", 0xC, 40, 24, 0, 0, 0, b"libc10.dylib")
    table = 32 + len(commands) + 24
    commands += struct.pack("<6I", 0x2, 24, table, 1, table + 16, 8)
    header = struct.pack("<8I", 0xFEEDFACF, 0x0100000C, 0, 8, 3, len(commands), 0, 0)
    return header + commands + struct.pack("<IBBHQ", 1, 0xF, 1, 0, 0) + b"\0_greet\0"


def fatbin(kind: int, code: bytes, lz4: bool = False) -> bytes:
    size = len(code)
    if lz4:  # one run of literals
        code = b"\xf0" + bytes([size - 15]) + code
    fields = (kind, 0x101, 64, len(code), len(code), 5, 8, 90, 0x2000 * lz4, size)
    entry = struct.pack("<HHIQI4xHHI8xQ8xQ", *fields) + code
    return struct.pack("<IHHQ", 0xBA55ED50, 1, 16, len(entry)) + entry


def archive(method: int, zip64: bool) -> bytes:
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w", method) as files:
        for name in ("a/é.py", "a-1.dist-info/RECORD"):
            with files.open(name, "w", force_zip64=zip64) as member:
                member.write(PTX * 3)
    return data.getvalue()


def seeds() -> dict[str, list[str | bytes]]:
    elf = compiled("gcc", "-c", "-g")
    return {
        "binary": [
            elf,
            compiled("gcc", "-shared", "-fPIC", "-Wl,-soname,seed.so,-z,noseparate-code"),
            compiled("x86_64-w64-mingw32-gcc", "-shared", "-s"),
            macho(),
        ],
        "core_metadata": ["Name: a\r\nTag: b\n c\nTag: d\n\nBody\n"],
        "cut": [HEADER],
        "entry_points": ["[console_scripts]\na = b.c:d [é]\n# e\n[f]\ng = h\n"],
        "fatbin": [fatbin(1, PTX) + b"\0" * 8 + fatbin(1, PTX, lz4=True), fatbin(2, elf)],
        "pep440": ["1!2.0rc1.post2.dev3+cu128.1", ">=1.0a1, !=1.5.*, ~=1.2"],
        "pep508": [
            "a[b,c]>=1; (os_name=='a' or 'a' in extras) and python_version<'3.13'",
            'a @ file:///b ; extra != "c"',
        ],
        "python_source": [PYTHON],
        "wheel_name": ["a_b-1.0+x-1-cp311.cp312-abi3-linux_x86_64-null.whl"],
        "wheel_record": ['a,sha256=b,1\r\n"c,""d",,\n'],
        "zip": [archive(zipfile.ZIP_DEFLATED, False), archive(zipfile.ZIP_STORED, True)],
    }


if __name__ == "__main__":
    for fuzzer, inputs in seeds().items():
        folder = Path(sys.argv[1], f"{fuzzer}_fuzz")
        folder.mkdir(parents=True, exist_ok=True)
        for number, seed in enumerate(inputs):
            (folder / str(number)).write_bytes(seed.encode() if isinstance(seed, str) else seed)
