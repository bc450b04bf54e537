"""Which variant libkernmill and `kernmill resolve` choose on disk, and what they refuse."""

import json
import os
import random
import re
import struct
import sys
import zipfile
from collections import Counter
from pathlib import Path

import pytest
from conftest import write_files
from loader_support import (
    INVALID,
    NO_VARIANT,
    NOT_FOUND,
    TVM_CPU,
    UNVERIFIED,
    answering,
    cuda_backend,
    write_variant,
)
from planted import CPU_VARIANT, CUDA_VARIANT, X86, Workshop, using

SYSTEMS = int(os.environ.get("KERNMILL_TEST_SYSTEMS", 4000))
TORCHES = ["2.8", "2.9", "2.10", "2.11", "2.13", "3.0"]
COMPUTES = "cpu cpu cu118 cu126 cu128 cu129 cu130 cu132 rocm71 rocm72 xpu20253 cann82 metal tpu"
NOARCH = "cpu cuda rocm metal xpu cann tpu neuron universal other"
MALFORMED = [
    *("torch2-cpu-x86_64-linux", "torch211--cpu-x86_64-linux", "torch211-cxx17-cpu-x86_64-linux"),
    *("torch211-cu-x86_64-linux", "torch211-cu1280-x86_64-linux", "torch211-cpu-x86_64", "torch"),
    *("torch-stable-abi-cpu-x86_64-linux", "tvm-ffi01-cxx11-cpu-x86_64-linux", "torch-cuda-x"),
    *("torch211-cpu-x86_64-linux-x", "torch2.11-cpu-x86_64-linux", "torch211-cpu-ppc64le-linux"),
    *("torch-2.11-cpu-x86_64-linux", "torch211-cpu-cpython-3.9-abi3-x86_64-linux", "sdk-cuda-12.8"),
    *("torch-2.11-cu130-cpython-3.9-abi3-x86_64-linux", "torch-2.11-cpython-3.9-abi3-x86_64-linux"),
]
# Leaves a mark if it is ever loaded.
MARKING = """
    #include <stdio.h>
    __attribute__((constructor)) static void mark(void) {{ fclose(fopen("{}", "w")); }}
"""


def tvm(compute):
    return f"tvm-ffi01-{compute}-x86_64-linux"


def random_case(rng):
    """A system, and names of which many nearly fit it."""
    torch = rng.choice([*TORCHES, None])
    compute = rng.choice(COMPUTES.split())
    cpu = rng.choice(["x86_64", "aarch64"])

    def near(own, others):
        return own if own and rng.random() < 0.6 else rng.choice(others)

    def name():
        if rng.random() < 0.15:
            noarch = f"{rng.choice(['torch', 'torch', 'sdk'])}-{rng.choice(NOARCH.split())}"
            return rng.choice([noarch, noarch, "sdk", rng.choice(MALFORMED), rng.choice(MALFORMED)])
        version = near(torch, TORCHES).replace(".", "")
        framework = rng.choice(
            [
                *(f"torch{version}{tag}" for tag in ("", "-cxx11", "-cxx98")),
                f"torch-stable-abi{rng.choice(TORCHES).replace('.', '')}",
                f"tvm-ffi{near('01', ['02'])}",
            ]
        )
        similar = [one for one in COMPUTES.split() if one[:2] == compute[:2]]
        target = near(rng.choice(similar), COMPUTES.split())
        platform = near(f"{cpu}-linux", ["x86_64-linux", "aarch64-linux", f"{cpu}-windows"])
        if rng.random() < 0.6:
            return f"{framework}-{target}-{platform}"
        framework = re.sub(r"(?<=[hi])(\d)(\d+)", r"-\1.\2", framework)
        target = re.sub(r"(\d+)(\d)", r"-\1.\2", target.replace("cu", "cuda"))
        head = rng.choice([f"{framework}-{target}"] * 6 + [f"sdk-{target}", "sdk"])
        python = rng.choice(["3.10-abi3", "3.12-abi3", "3.15-abi3t", "3.14-abi3t"])
        return f"{head}-cpython-{python}-{platform}"

    system = (torch, rng.random() < 0.8, rng.choice(["0.1", "0.1", "0.2", None]), compute, cpu)
    return system, {name() for _ in range(rng.randint(1, 16))}


def stock_choice(system, folder):
    from kernels._internals.backends import parse_backend
    from kernels._internals.variants import _resolve_variant_for_system, get_variants_local
    from packaging.version import Version

    torch, cxx11, tvm_ffi, compute, cpu = system
    # It leaves a tie of TVM-FFI and noarch to the order of a set, and documents this order.
    variants = sorted(get_variants_local(folder), key=lambda one: one.variant_str, reverse=True)
    versions = [text and Version(text) for text in (torch, tvm_ffi)]
    fitting, _ = _resolve_variant_for_system(
        variants, parse_backend([compute]), cpu, "linux", versions[0], torch and cxx11, versions[1]
    )
    return [variant.variant_str for variant in fitting]


def as_options(system):
    torch, cxx11, tvm_ffi, compute, cpu = system
    options = {"torch": torch or "none", "tvm_ffi": tvm_ffi or "none", "cpu": cpu}
    options |= {"torch_abi": "cxx11" if cxx11 else "cxx98", "python": "true"}
    is_cuda = compute.startswith("cu")
    return options | ({"cuda": compute, "gpu": "none"} if is_cuda else {"backend": compute})


def test_it_picks_what_the_stock_client_picks(machine, tmp_path):
    write_variant(tmp_path / "template", None)
    shell = machine.shell()
    seen = Counter()
    # Many at a time, so that neither process waits for the other.
    for start in range(0, SYSTEMS, 100):
        cases = {tmp_path / str(n): random_case(random.Random(start + n)) for n in range(100)}
        for folder, (system, names) in cases.items():
            folder.mkdir(exist_ok=True)
            for name in names:
                os.symlink("../template", f"{folder}/{name}")
            shell.send("fetch", folder, **as_options(system))
        for folder, (system, names) in cases.items():
            fitting = stock_choice(system, folder)
            reply = shell.receive()
            assert reply.variant == (fitting[0] if fitting else None), (system, names)
            assert reply.code in (0, NO_VARIANT, NOT_FOUND)
            seen[min(len(fitting), 2)] += 1
            for name in names:
                os.unlink(f"{folder}/{name}")
    # None fits, one does, or the order decides.
    assert min(seen[0], seen[1], seen[2]) > SYSTEMS / 6, seen


def test_a_dotted_name_is_held_to_the_active_python(kernmill, tmp_path):
    minor = sys.version_info.minor
    names = [f"torch-2.11-cpu-cpython-3.{minor + more}-abi3-x86_64-linux" for more in (-1, 0, 1)]
    for name in names:
        write_variant(tmp_path / "build" / name, None)
    found = kernmill.json("resolve", tmp_path, "--backend", "cpu")
    assert found["variant"] == names[1]
    reasons = {one["variant"]: one["reason"] for one in found["rejected"]}
    assert f"needs Python 3.{minor + 1} or later" in reasons[names[2]]


def test_declared_archs_are_read_as_the_stock_client_reads_them(machine, installed, tmp_path):
    from kernels._internals.archs import _supports_cuda_capability

    rng = random.Random(0)
    gpus = ["7.5", "8.0", "8.6", "8.9", "9.0", "10.0", "10.3", "12.0", "12.1"]
    shell = machine.shell()
    for _ in range(100):
        suffixes = ["", "", "a", "f", "+PTX", "a+PTX", "f+PTX", "-next"]
        archs = [rng.choice(gpus) + rng.choice(suffixes) for _ in range(rng.randint(1, 3))]
        # No toolkit has these.
        archs = [re.sub(r"^([78]\.\d)[af]|^(9\.0)f", r"\1\2", arch) for arch in archs]
        write_variant(tmp_path / tvm("cu130"), installed.answers[1], backend=cuda_backend(*archs))
        for gpu in gpus:
            supported = _supports_cuda_capability(archs, tuple(map(int, gpu.split("."))))
            assert shell.fetch(tmp_path, gpu=gpu).code == (0 if supported else NO_VARIANT), archs


def with_fatbin(*entries, section=".nv_fatbin", name="fatbin"):
    """C with a fatbin of (arch, PTX version or None for machine code, flags) entries."""
    body = b""
    for arch, ptx, flags in entries:
        major, minor = ptx or (0, 0)
        kind, code = (1, b"// empty") if ptx else (2, b"")
        body += struct.pack("<H2xIQ8xHHI8xQ16x", kind, 64, len(code), minor, major, arch, flags)
        body += code
    data = ",".join(map(str, struct.pack("<IHHQ", 0xBA55ED50, 1, 16, len(body)) + body))
    return f'__attribute__((section("{section}"))) const char {name}[] = {{{data}}};'


def test_every_reason_comes_before_dlopen(machine, tmp_path):
    shop = Workshop(tmp_path)
    source = answering(1) + MARKING.format(tmp_path / "mark")
    script = write_files(tmp_path, {"libc.map": "GLIBC_2.99 { future; };"}) / "libc.map"
    libm = shop.library(
        "m.so", "int future;", "-Wl,-soname,libm.so.6", f"-Wl,--version-script={script}"
    )
    plain = shop.library("plain.so", source).read_bytes()
    cases = {
        tvm("cu128"): (plain, "has archs 8.0, 9.0a, and none runs on a GPU of capability 10.0"),
        tvm("cu130"): (plain, "needs driver 580 for CUDA 13, and this one serves up to 12.8"),
        tvm("cu126"): (
            shop.library("a.so", source + using("future"), libm),
            "needs glibc 2.99, not",
        ),
        tvm("cu125"): (
            shop.library("b.so", source + with_fatbin((80, None, 0), (90, (8, 0), 0x100000))),
            "has code for sm_80, compute_90a, and none runs on a GPU of capability 10.0",
        ),
        tvm("cu129"): (
            shop.library("c.so", source + with_fatbin((90, (8, 8), 0))),
            "needs a driver for CUDA 12.9, not 12.8",
        ),
        tvm("cu124"): (plain[:18] + b"\xb7" + plain[19:], "that is not for x86_64"),
        tvm("cu123"): (plain[:100], "has a library that cannot be read"),
        tvm("cu122"): (None, "has no library to load"),
        TVM_CPU: (plain, "is for cpu, not cuda"),
        "tvm-ffi02-cu128-x86_64-linux": (plain, "is for TVM-FFI 0.2, not 0.1"),
        "tvm-ffi01-cu128-aarch64-linux": (plain, "is for aarch64, not x86_64"),
        "torch211-cxx11-cu128-x86_64-linux": (plain, "needs Torch, which this program lacks"),
        "torch-cuda": (None, "is Python alone"),
    }
    for name, (library, _) in cases.items():
        archs = ["9.0a", "8.0"] if name == tvm("cu128") else []
        write_variant(tmp_path / "build" / name, library, backend=cuda_backend(*archs))
    shell = machine.shell(gpus=["10.0", "9.0"], driver="12.8")
    reply = shell.load(tmp_path)
    assert reply.code == NO_VARIANT and "ask for the cpu backend" in reply.hint
    assert reply.rejected.keys() == cases.keys()
    for name, (_, reason) in cases.items():
        assert reason in reply.rejected[name] and f"{name} {reply.rejected[name]}" in reply.message
    assert not (tmp_path / "mark").exists()

    assert shell.fetch(tmp_path, device=1).variant == tvm("cu128")
    assert shell.fetch(tmp_path, check_arch="false").variant == tvm("cu128")
    assert shell.fetch(tmp_path, glibc="2.99").variant == tvm("cu126")
    assert shell.fetch(tmp_path, driver="575.51").variant == tvm("cu129")
    assert "no CUDA device 2" in shell.fetch(tmp_path, device=2).message
    assert not (tmp_path / "mark").exists()
    assert shell.load(tmp_path, backend="cpu").answer == 1 and (tmp_path / "mark").exists()


@pytest.mark.parametrize(
    "driver, gpus, order",
    [
        ("13.0", ["9.0"], ["cu130", "cu129", "cu126", "cu118", "cu132"]),
        ("12.8", ["9.0"], ["cu126", "cu118", "cu129"]),
        ("13.0", [], ["cpu"]),
    ],
)
def test_without_torch_the_driver_sets_the_order(machine, installed, tmp_path, driver, gpus, order):
    for compute in ("cpu", "cu118", "cu126", "cu129", "cu130", "cu132"):
        write_variant(tmp_path / "build" / tvm(compute), installed.answers[1])
    shell = machine.shell(gpus=gpus, driver=driver)
    for compute in order:
        assert shell.load(tmp_path).variant == tvm(compute)
        (tmp_path / "build" / tvm(compute)).rename(tmp_path / compute)
    reply = shell.load(tmp_path)
    assert reply.code == NO_VARIANT and ("no usable GPU" in reply.message) == (not gpus)


def test_a_variant_that_is_named_sets_the_backend(machine, installed, tmp_path):
    variant = write_variant(tmp_path / "build" / TVM_CPU, installed.answers[1])
    shell = machine.shell(gpus=["9.0"])
    assert shell.load(tmp_path).code == NO_VARIANT
    assert shell.load(f"{variant}/").answer == shell.load(tmp_path, variant=TVM_CPU).answer == 1
    assert shell.load(variant, backend="cuda").code == NO_VARIANT
    assert shell.load(variant.rename(tmp_path / "any name")).answer == 1


def edit_metadata(folder, old, new):
    path = folder / "metadata.json"
    path.write_text(path.read_text().replace(old, new))


@pytest.mark.parametrize(
    "damage, message",
    [
        (lambda at: (at / "data/é.txt").write_text("y"), "data/é.txt is changed"),
        (lambda at: (at / "data/é.txt").unlink(), "data/é.txt is missing"),
        (lambda at: (at / "data/.hidden.so").touch(), "data/.hidden.so is not listed"),
        (lambda at: (at / "metadata.json").unlink(), "metadata.json is missing"),
        (lambda at: edit_metadata(at, "}", ""), "metadata.json is not valid JSON"),
        (lambda at: edit_metadata(at, '"data/', '"../'), "../é.txt, which leaves its folder"),
        (lambda at: edit_metadata(at, '"data/', '"/'), "/é.txt, which is absolute"),
        (lambda at: edit_metadata(at, "sha512", "md5"), 'cannot be "md5"'),
    ],
)
def test_a_damaged_variant_is_refused_and_no_other_is_tried(
    machine, installed, tmp_path, damage, message
):
    best = tmp_path / "build" / tvm("cu130")
    write_variant(best, installed.answers[1], {"data/é.txt": "x"}, "sha512")
    write_variant(tmp_path / "build" / tvm("cu126"), installed.answers[2])
    write_files(best, {"__pycache__/a.txt": "", "b.pyc": "", "metadata.json.sigstore": ""})
    metadata = best / "metadata.json"
    metadata.write_text("\ufeff" + metadata.read_text())
    shell = machine.shell(gpus=["9.0"])
    assert shell.load(tmp_path, require_digests="true").answer == 1
    damage(best)
    reply = shell.load(tmp_path)
    assert reply.code == UNVERIFIED and message in reply.message and str(best) in reply.message


def test_a_kernel_without_digests_loads_with_a_warning(machine, installed, tmp_path):
    write_variant(
        tmp_path / TVM_CPU, None, {"tiny/_old.abi3.so": installed.answers[1]}, digest=None
    )
    shell = machine.shell()
    assert shell.load(tmp_path, require_digests="true").code == UNVERIFIED
    for quiet in ("true", "false"):
        reply = shell.load(tmp_path, quiet=quiet)
        assert reply.answer == 1 and "has no digests" in reply.warnings[0]
    assert shell.process.communicate()[1] == f"libkernmill: warning: {reply.warnings[0]}\n"


def test_a_wheel_is_held_to_its_record(machine, installed, tmp_path):
    shop = Workshop(tmp_path)
    files = {"tiny/k.so": installed.answers[1], "tiny/a.txt": "x"}
    shell = machine.shell()
    wheel = shop.wheel(files)
    unpacked = Path(shell.load(wheel).path)
    with zipfile.ZipFile(wheel) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    for change, message in [
        ({"tiny/k.so": installed.answers[2]}, "tiny/k.so is changed"),
        ({"tiny/a.txt": None}, "tiny/a.txt is missing"),
        ({"tiny/b.txt": b""}, "tiny/b.txt is not listed"),
        ({"../../escaped": b""}, "leaves its folder"),
        ({"tiny-1.0.dist-info/RECORD": None}, "has no tiny-1.0.dist-info/RECORD"),
    ]:
        with zipfile.ZipFile(damaged := shop.fresh("damaged") / wheel.name, "w") as archive:
            for name, data in (members | change).items():
                if data is not None:
                    archive.writestr(name, data)
        reply = shell.load(damaged)
        assert reply.code == UNVERIFIED and message in reply.message
    assert list(unpacked.parent.iterdir()) == [unpacked]
    (unpacked / "tiny/a.txt").write_text("y")
    assert "tiny/a.txt is changed" in shell.load(wheel).message


def test_it_chooses_among_wheels(machine, installed, tmp_path):
    shop = Workshop(tmp_path)
    for folder, version, platform, requires in [
        ("cu126", "1.1", X86, []),
        ("cu130", "1.1", X86, []),
        ("cu130", "1.1", "manylinux_2_28_aarch64", []),
        ("", "1.0+cu130", X86, []),
        ("", "1.2+cu130", X86, ["torch==2.12.*"]),
    ]:
        wheel = shop.wheel(
            {"k.so": installed.answers[1]}, f"py3-none-{platform}", version, requires
        )
        (tmp_path / "dist" / folder).mkdir(parents=True, exist_ok=True)
        wheel.rename(tmp_path / "dist" / folder / wheel.name)
    shell = machine.shell()
    for options, chosen in [
        ({"torch": "2.12", "cuda": "13.0"}, "tiny-1.2+cu130"),
        ({"torch": "2.11", "cuda": "13.0"}, "cu130/tiny-1.1"),
        ({"driver": "12.9", "gpu": "9.0"}, "cu126/tiny-1.1"),
    ]:
        assert shell.fetch(tmp_path / "dist", **options).variant == f"{chosen}-py3-none-{X86}.whl"


def test_a_wheels_code_tells_which_driver_it_needs(machine, tmp_path):
    shop = Workshop(tmp_path)
    for source, needs in [
        (with_fatbin((90, None, 0), (90, (9, 0), 0)), []),
        (with_fatbin((90, None, 0)), ["libcudart.so.13"]),
    ]:
        wheel = shop.wheel({"k.so": shop.library("k.so", answering(1) + source, needs=needs)})
        assert machine.shell(gpus=["9.0"], driver="13.0").fetch(wheel).code == 0
        reply = machine.shell(gpus=["9.0"], driver="12.9").fetch(wheel)
        assert "needs driver 580 for CUDA 13" in reply.rejected[wheel.name]


def test_relocatable_ptx_counts_if_every_unit_has_it(machine, tmp_path):
    machine_code, ptx = (80, None, 0), (80, (8, 8), 0)
    source = answering(1) + with_fatbin(machine_code)
    source += with_fatbin(machine_code, ptx, section="__nv_relfatbin", name="first")
    shell = machine.shell()
    for second, driver, reason in [
        (ptx, "12.9", ""),
        (ptx, "12.8", "needs a driver for CUDA 12.9"),
        (machine_code, "12.9", "none runs on a GPU of capability 9.0"),
    ]:
        whole = source + with_fatbin(second, section="__nv_relfatbin", name="second")
        write_variant(tmp_path / tvm("cu128"), Workshop(tmp_path).library("k.so", whole))
        reply = shell.fetch(tmp_path, gpu="9.0", driver=driver)
        assert reply.code == (NO_VARIANT if reason else 0) and reason in reply.message


def test_local_kernels_replaces_a_repository(machine, installed, tmp_path):
    write_variant(tmp_path / "a=b" / TVM_CPU, installed.answers[2])
    shell = machine.shell(LOCAL_KERNELS=f"x/y=/absent:some/tiny={tmp_path}/a=b")
    assert shell.load("some/tiny", version=7).answer == shell.load("some/tiny").answer == 2
    assert "/absent does not exist" in shell.load("x/y", version=1).message
    assert machine.shell(LOCAL_KERNELS="some/tiny").load("some/tiny", version=1).code == INVALID


@pytest.mark.parametrize(
    "source, options, code, words",
    [
        ("/absent", {}, NOT_FOUND, "does not exist"),
        (Path(__file__).parent, {}, NOT_FOUND, "holds no variant and no wheel"),
        ("some/tiny", {}, INVALID, "like version=1"),
        ("some/../tiny", {"version": 1}, INVALID, "is not a repository"),
        ("some/tiny", {"version": 1, "revision": "main"}, INVALID, "give one of them"),
        ("some/tiny", {"verson": 1}, INVALID, "did you mean `version`?"),
        ("some/tiny", {"version": "v1"}, INVALID, "a whole number"),
        ("some/tiny", {"gpu": "H100"}, INVALID, "like 9.0"),
        ("some/tiny", {"backend": "gpu"}, INVALID, "cpu, cuda"),
        ("some/tiny", {"lock": __file__}, INVALID, "kernels lock"),
    ],
)
def test_bad_requests(machine, source, options, code, words):
    reply = machine.shell().load(source, **options)
    assert reply.code == code and words in reply.message + reply.hint


def test_the_resolve_command(machine, tmp_path):
    older = "torch211-cxx11-cu126-x86_64-linux"
    for name, archs in {CUDA_VARIANT: ["9.0a"], older: ["8.0"], "torch-cuda": ["8.0+PTX"]}.items():
        write_variant(tmp_path / "build" / name, None, backend=cuda_backend(*archs))
    write_variant(tmp_path / "build" / CPU_VARIANT, None)

    def resolve(*flags, **options):
        return machine.kernmill(
            "resolve", tmp_path, *flags, PATH=Path(sys.executable).parent, **options
        )

    # The Torch of the tests is 2.11 for CUDA 13.0.
    assert resolve().stdout == CUDA_VARIANT + "\n"
    assert resolve("--backend", "cpu").stdout == CPU_VARIANT + "\n"
    assert resolve("--torch", "2.11.0", "--cuda", "12.8", "--gpu", "8.6").stdout == older + "\n"
    done = resolve("--gpu", "10.0", "--explain")
    assert done.stdout == "torch-cuda\n" and f"{CUDA_VARIANT} has archs 9.0a" in done.stderr
    report = json.loads(resolve("--json").stdout)
    assert report["path"] == str(tmp_path / "build" / CUDA_VARIANT) and report["verified"]

    done = resolve("--gpu", "7.5", "--json", status=1)
    reasons = {one["variant"]: one["reason"] for one in json.loads(done.stdout)["rejected"]}
    assert len(reasons) == 4 and all(
        f"{n} {reason}" in done.stderr for n, reason in reasons.items()
    )
    assert "is Python alone" in resolve("--native", status=1).stderr
    assert "like 12.8" in resolve("--cuda", "new", status=2).stderr
    assert "does not exist" in machine.kernmill("resolve", tmp_path / "no", status=2).stderr
    # With no GPU, and nothing for Torch's CUDA.
    for name in (CUDA_VARIANT, "torch-cuda"):
        (tmp_path / "build" / name).rename(tmp_path / f"away-{name}")
    assert resolve().stdout == CPU_VARIANT + "\n"
    resolve("--cuda", "13.0", status=1)
