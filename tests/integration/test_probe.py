"""cicc's optimiser runs again only if its front end gives other IR."""

import os
import re
import shlex
import subprocess
from pathlib import Path

import pytest
from conftest import Kernmill, write_files
from device_code import find_cuobjdump
from tiny_project import CPU, CUDA, build, make_project

SPARED = "a probe spared"

# It takes the optimiser several times as long as the front end, and leaves little for ptxas.
COSTLY = """
    template <int N> __device__ __forceinline__ unsigned mix(unsigned v) {
      if constexpr (N == 0) return v * 31 + (v >> 7); else return mix<N - 1>(mix<N - 1>(v));
    }
    template <class F> __global__ void apply(float* x, F f) { x[0] = f(x[1]) * mix<15>(1); }
    extern "C" void launch(float* x, float y) {
      apply<<<1, 32>>>(x, [=] __device__(float v) { return v * y + 2; });
    }
"""
CHEAP = COSTLY.replace("<15>", "<1>")


def test_an_edit_that_the_device_does_not_see_spares_the_optimiser(kernmill, tmp_path):
    project = make_project(tmp_path / "p", {"csrc/k.cu": COSTLY})

    def edited(text, *args, tool=kernmill):
        write_files(project, {"csrc/k.cu": text})
        return build(tool, project, *CUDA, *args)

    assert SPARED not in edited(COSTLY).log
    moved = "// A comment.\n" + COSTLY.replace("<<<1, 32>>>", "<<<2, 64>>>")
    again = edited(moved)
    assert SPARED in again.why("cicc") and "ptxas" not in again.ran

    # Its kin are probed from now on, however cheap they are.
    assert SPARED not in edited(CHEAP).log
    assert SPARED not in edited(CHEAP.replace("y + 2", "y + 3")).log
    warned = CHEAP + "__device__ inline void idle() { int unused; }\n"
    spared = edited(warned)
    assert SPARED in spared.why("cicc")
    fresh = Kernmill(tmp_path / "other-cache")
    whole = edited(warned, tool=fresh)
    assert SPARED not in whole.log and spared.library == whole.library
    warnings = [re.findall(r"k\.cu\(\d+\): warning.*", done.log) for done in (spared, whole)]
    assert warnings[0] == warnings[1] != []

    assert SPARED not in edited("    // Moved." + CHEAP, "--no-shortcuts", "probing").log
    on_host = "void on_host(); __device__ void wrong() { on_host(); }"
    write_files(project, {"csrc/k.cu": CHEAP + on_host})
    assert "calling a __host__ function" in kernmill.run("build", project, *CUDA, status=1).stderr


def test_lines_count_where_the_binary_names_them(kernmill, tmp_path):
    project = make_project(tmp_path / "p", {"csrc/k.cu": COSTLY}, flags=["-lineinfo"])
    build(kernmill, project, *CUDA)
    write_files(project, {"csrc/k.cu": COSTLY + '    extern "C" int more() { return 1; }\n'})
    assert SPARED in build(kernmill, project, *CUDA).why("cicc")
    logs = []
    for text in (CHEAP, "    // Moved." + CHEAP):
        write_files(project, {"csrc/k.cu": text})
        logs.append(build(kernmill, project, *CUDA))
    assert SPARED not in logs[1].log and "ptxas" in logs[1].ran


# Without the toolkit's headers, a run of cicc takes a moment.
BASE = """
struct Pair { float a, b; };
typedef int Word;
DEVICE int table[2] = {1, 2};
DEVICE __attribute__((noinline)) static void far(float* p) { p[0] += p[7]; }
DEVICE static inline float near(float v) { return v * v + 1; }
__attribute__((global)) void k(float* x, const float* y, Word* w, Pair* p, const Pair q, int n) {
  { float one[64]; one[n] = y[0]; far(one); x[0] = one[3]; }
  { float two[64]; two[n] = y[0]; far(two); x[1] = two[3]; }
  x[2] = 1; w[0] = 2; x[3] = x[2] + y[1];
#pragma unroll 2
  for (int i = 0; i < n; ++i) x[i] += near(y[i]);
  p[1] = p[0];
  if (n > 9) w[1] = table[n] / n;
  float idle; asm("mov.f32 %0, 1.0;" : "=f"(idle));
  far((float*)&q);
}
int host() { return 1; }
"""
GLOBAL = "__attribute__((global))"
# Edits that mostly or only tell the optimiser something.
HINTS = [
    ("float* x, const float* y", "float* __restrict__ x, const float* __restrict__ y"),
    ("float* x,", "volatile float* x,"),
    ("unroll 2", "unroll 3"),
    ("#pragma unroll 2", ""),
    ("((noinline))", "((always_inline))"),
    ("static inline float", "static __attribute__((noinline)) float"),
    ("static inline float", "static __attribute__((noinline, const)) float"),
    ("struct Pair", "struct __attribute__((aligned(8))) Pair"),
    ("int Word", "int __attribute__((may_alias)) Word"),
    ("{1, 2}", "{1, 3}"),
    ("DEVICE int table", "__attribute__((constant)) int table"),
    ("DEVICE int table", "DEVICE const int table"),
    ("DEVICE int table", "DEVICE __attribute__((aligned(64))) int table"),
    (GLOBAL, GLOBAL + "__attribute__((launch_bounds(128)))"),
    (GLOBAL, GLOBAL + "__attribute__((launch_bounds(128, 2)))"),
    (GLOBAL, GLOBAL + "__attribute__((maxnreg(32)))"),
    (GLOBAL, GLOBAL + "__attribute__((cluster_dims(2, 1, 1)))"),
    ("const Pair q", "const __attribute__((grid_constant)) Pair q"),
    ("{ float one[64];", "float one[64]; {"),
    ("  p[1] =", "  __builtin_assume(n < 4); p[1] ="),
    ("  p[1] =", "  p = (Pair*)__builtin_assume_aligned(p, 8); p[1] ="),
    ("(n > 9)", "(__builtin_expect(n > 9, 0))"),
    ("(n > 9)", "(n > 9) [[unlikely]]"),
    ("asm(", "asm volatile("),
    ('"=f"(idle))', '"=f"(idle) :: "memory")'),
]
UNSEEN = [
    ("struct Pair", "\n\nstruct Pair"),
    ("  p[1] =", "      p[1] ="),
    ("return 1;", "static int calls; return ++calls;"),
    ("struct Pair", "template <class T> DEVICE T unused(T v) { return v; } struct Pair"),
]


@pytest.mark.parametrize("cuda", os.environ.get("KERNMILL_TEST_CUDA", "12.6,13.0").split(","))
def test_the_ir_changes_whenever_the_ptx_does(kernmill, tmp_path, cuda):
    project = make_project(tmp_path / "p", {"csrc/k.cu": ""})
    kernmill.run("toolchain", "install", *CPU, "--cuda", cuda, cwd=project)
    toolkit = Path(find_cuobjdump(kernmill, cuda)).parents[1]
    plan = subprocess.run(
        [toolkit / "bin/nvcc", "--dryrun", "--keep", "-std=c++20", "-arch=sm_90", "-ptx", "k.cu"],
        cwd=project / "csrc",
        capture_output=True,
        text=True,
        check=True,
    )
    (line,) = (line for line in plan.stderr.splitlines() if re.search(r'cicc"? -', line))
    *options, source, _, _ = shlex.split(line)[2:]
    options.remove("--gen_module_id_file")
    write_files(tmp_path, {options[options.index("--module_id_file_name") + 1]: "_unit"})

    def compiled(text):
        text = text.replace("DEVICE", "__attribute__((device))")
        (tmp_path / source).write_text('# 1 "k.cu"\n' + text)
        for extra in (["-o", "ptx"], ["-o", "ir", "-lto", "--no-line-numbers"]):
            subprocess.run(
                [toolkit / "nvvm/bin/cicc", *options, source, *extra],
                cwd=tmp_path,
                env={"NVVMIR_LIBRARY_DIR": toolkit / "nvvm/libdevice"},
                check=True,
            )
        return (tmp_path / "ir").read_bytes(), (tmp_path / "ptx").read_text()

    base = compiled(BASE)
    assert all(old in BASE for old, _ in HINTS + UNSEEN)
    for old, new in UNSEEN:
        assert compiled(BASE.replace(old, new)) == base, new
    ptx_of = dict([base])
    for old, new in HINTS:
        ir, ptx = compiled(BASE.replace(old, new))
        assert ptx_of.setdefault(ir, ptx) == ptx, new
    assert len(set(ptx_of.values())) >= 18
