"""GPU coverage, from libraries that the real nvcc makes, and beside cuobjdump."""

import re
from concurrent.futures import ThreadPoolExecutor

import pytest
from hub_project import MATRIX, torch_project
from planted import (
    CUDA_VARIANT,
    ID,
    Workshop,
    assert_clean,
    assert_finds,
    audit,
    pinned_program,
    run,
    using,
)

# By name: its archs, then other flags.
UNITS = {
    "wide": ("80:sm_80 90:sm_90 90:compute_90", "-Xfatbin=-compress-all", "--compress-mode=size"),
    "ampere": ("80:sm_80", "--no-compress"),
    "hopper": ("90a:sm_90a 90a:compute_90a", "-Xfatbin=-compress-all", "--compress-mode=speed"),
    "family": ("100f:sm_100f",),
    "host_only": ("75:sm_75",),
}


@pytest.fixture(scope="module")
def built(warm_kernmill, tmp_path_factory):
    """Links the named units into a library, which needs the shared runtime unless `static`."""
    shop = Workshop(tmp_path_factory.mktemp("gpu"))
    project = torch_project(shop.dir / "project", backends=["cuda"])
    nvcc = pinned_program(warm_kernmill, project, "cuda-13.0-*/bin/nvcc", *MATRIX)

    def compile_unit(name):
        archs, *flags = UNITS[name]
        kernel = "" if name == "host_only" else "__global__"
        source = shop.dir / f"{name}.cu"
        source.write_text(f"{kernel} void {name}_kernel(float* x) {{ *x = 1; }}\n")
        pairs = (pair.split(":") for pair in archs.split())
        flags += [f"-gencode=arch=compute_{virtual},code={code}" for virtual, code in pairs]
        run(nvcc, "-c", "-Xcompiler=-fPIC", source, "-o", source.with_suffix(".o"), *flags)

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(compile_unit, UNITS))

    def link(*names):
        objects = [shop.dir / f"{name}.o" for name in names]
        path = shop.fresh("linked") / f"{ID}.abi3.so"
        return shop.library(path, using(module=ID), *objects, "-lstdc++", needs=["libcudart.so.13"])

    link.nvcc = nvcc
    link.shop, link.cuobjdump = shop, nvcc.with_name("cuobjdump")
    return link


def runs(kernmill, library, gpu, *flags):
    report = audit(kernmill, library, "--gpu", gpu, *flags)
    assert report["artifacts"][0]["runs_on_gpu"] == report["ok"]
    return report["ok"]


@pytest.mark.parametrize(
    "unit, served, refused",
    [
        ("wide", "8.0 8.6 8.9 9.0 10.0 12.1", "7.5"),
        ("ampere", "8.0 8.9", "7.5 9.0 12.0"),
        ("hopper", "9.0", "8.9 10.0 12.0"),
        ("family", "10.0 10.3", "9.0 11.0 12.0"),
    ],
)
def test_machine_code_ptx_and_suffixes(kernmill, built, unit, served, refused):
    library = built(unit)
    gpus = f"{served} {refused}".split()
    assert [gpu for gpu in gpus if runs(kernmill, library, gpu)] == served.split()


def test_archs_and_sizes_are_cuobjdumps(kernmill, built):
    library = built(*UNITS)
    (file,) = audit(kernmill, library)["artifacts"][0]["files"]
    listing = run(built.cuobjdump, "--dump-elf-symbols", "--dump-ptx", library)
    theirs = re.findall(r"Fatbin (elf|ptx) code:\n=+\narch = sm_(\w+)", listing)
    ours = [
        (kind, arch.replace(".", ""))
        for group in file["fatbins"]
        for kind, key in [("elf", "machine_code"), ("ptx", "ptx")]
        for arch in group[key] * group["count"]
    ]
    assert sorted(ours) == sorted(theirs) and len(ours) == 8
    assert file["cuda"] == "13.0"
    (sizes,) = (entry["bytes_by_arch"] for entry in audit(kernmill, built("ampere"))["artifacts"])
    run(
        built.cuobjdump,
        "--extract-elf",
        "all",
        built("ampere"),
        cwd=(folder := built.shop.fresh("cubins")),
    )
    assert sizes == {"sm_80": sum(path.stat().st_size for path in folder.iterdir())}


def test_each_fatbin_is_judged_and_not_their_union(kernmill, built):
    library = built("wide", "ampere")
    assert_finds(
        kernmill, "gpu-uneven", library, saying=["ampere_kernel(float*)", "nothing for 9.0"]
    )
    saying = ["1 of 2 fatbins", "ampere_kernel(float*)"]
    assert_finds(
        kernmill, "gpu-not-covered", library, "--gpu", "9.0", saying=saying, also=["gpu-uneven"]
    )
    assert runs(kernmill, library, "8.6")
    # The fatbin of a file with no kernel is never loaded.
    assert_clean(kernmill, built("wide", "host_only"), "--gpu", "9.0")


@pytest.mark.parametrize(("code", "served"), [("[sm_80,compute_80]", True), ("sm_80", False)])
def test_relocatable_ptx_is_linked_by_the_driver(kernmill, built, code, served):
    folder = built.shop.fresh("relocatable")
    flags = ["-rdc=true", "-Xcompiler=-fPIC", f"-gencode=arch=compute_80,code={code}"]
    run(built.nvcc, *flags, "-c", built.shop.dir / "ampere.cu", "-o", "unit.o", cwd=folder)
    run(built.nvcc, *flags, "-dlink", "unit.o", "-o", "linked.o", cwd=folder)
    objects = [folder / "unit.o", folder / "linked.o", "-lstdc++"]
    path = folder / f"{ID}.abi3.so"
    library = built.shop.library(path, using(module=ID), *objects, needs=["libcudart.so.13"])
    assert runs(kernmill, library, "9.0") == served


def test_device_code_is_found_without_a_section_table(kernmill, built):
    library = built("wide", "ampere")
    before = audit(kernmill, library)["artifacts"][0]["files"][0]["fatbins"]
    data = bytearray(library.read_bytes())
    data[0x28:0x30] = bytes(8)
    library.write_bytes(data)
    assert audit(kernmill, library)["artifacts"][0]["files"][0]["fatbins"] == before != []


def test_the_driver(kernmill, built):
    library = built("wide")
    assert_finds(
        kernmill,
        "driver-too-old",
        library,
        "--gpu",
        "9.0",
        "--driver",
        "570.86.15",
        saying=["CUDA 13", "580"],
    )
    assert_finds(kernmill, "driver-too-old", library, "--driver", "570")
    assert (
        "will run on 9.0 with driver 580\n"
        in kernmill.run("audit", library, "--gpu", "sm_90", "--driver", "580").stdout
    )
    assert (
        "once the driver has compiled its PTX"
        in kernmill.run("audit", library, "--gpu", "10.0").stdout
    )
    assert "will not run on 7.5" in kernmill.run("audit", library, "--gpu", "7.5", status=1).stdout


def test_declared_archs_must_be_the_real_ones(kernmill, built):
    def variant(*archs):
        return built.shop.variant(
            CUDA_VARIANT, built("wide"), backend={"type": "cuda", "archs": archs}
        )

    assert_clean(kernmill, variant("8.0", "9.0+PTX"))
    assert_clean(kernmill, variant("8.0", "9.0"))
    assert_finds(kernmill, "gpu-archs", variant("8.0", "9.0", "10.0"), saying=["10.0 is declared"])
    assert_finds(kernmill, "gpu-archs", variant("8.0"), saying=["9.0+PTX is there"])
    assert_finds(
        kernmill,
        "gpu-archs",
        variant("8.0+PTX", "9.0a"),
        saying=["8.0+PTX is declared", "9.0a is declared"],
    )
    assert_finds(kernmill, "gpu-archs", built("hopper"), "--archs", "9.0")
    assert_clean(kernmill, built("hopper"), "--archs", "9.0a+PTX")


def test_damaged_device_code(kernmill, built):
    library = built("wide")
    data = bytearray(library.read_bytes())
    start = data.index(b"\x50\xed\x55\xba")
    data[start + 24 : start + 32] = b"\xff" * 8
    library.write_bytes(data)
    assert "device code" in kernmill.run("audit", library, status=2).stderr
    wheel = built.shop.wheel({"tiny/a.so": library})
    assert_finds(kernmill, "damaged-file", wheel, saying=["tiny/a.so"])
