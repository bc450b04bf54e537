"""Older Torch and CUDA, both C++ ABIs, aarch64 before PyPI had CUDA for it, and `exclude`."""

import ctypes
import io
import re
import tarfile
import zipfile

import pytest
from conftest import slow, write_files
from elftools.elf.elffile import ELFFile
from hub_project import borrow_toolchains, left_out, pins, serve, torch_project
from python_project import TORCH_FILES, project

TARGET = """
version = "1.0"
dynamic = ["dependencies"]
[tool.kernmill.targets."demo._C"]
sources = ["csrc/*"]
backends = ["cpu", "cuda"]
archs = ["8.0"]
[tool.kernmill.matrix]
python = ["3.11"]
"""
SHIPPED = """
backends = ["cuda"]
torch = ["2.6", "2.7.1", "2.8", "2.9", "2.10"]
cuda = ["11.8", "12.9", "13.0"]
cpu = ["x86_64", "aarch64"]
cxx-abi = ["cxx11", "cxx98"]
exclude = [
  { torch = ["2.8", "2.9", "2.10"], cuda = "11" },
  { torch = ["2.6", "2.7", "2.8"], cuda = "13.0" },
  { torch = "2.6", cpu = "aarch64" },
  { cuda = "11.8", cpu = "aarch64" },
  { torch = ["2.7", "2.8", "2.9", "2.10"], cxx-abi = "cxx98" },
]
"""
STRINGS = """
    #include <c10/core/Device.h>
    namespace c10 { std::string absent(const std::string&); }
    extern "C" void* PyInit__C() {
      TORCH_CHECK(c10::Device(std::string("cpu")).str() == NAME, std::string("no"), 1);
      return nullptr;
    }
"""


def planned(kernmill, root, *flags):
    wheels = kernmill.json("wheel", root, "--dry-run", *flags)["wheels"]
    return [wheel["variant"].removesuffix("-py311") for wheel in wheels]


def test_the_seventeen_combinations_of_a_published_kernel(kernmill, tmp_path):
    root = project(tmp_path / "p", TARGET + SHIPPED, TORCH_FILES)
    both = ["27-cu129", "28-cu129", "29-cu129", "29-cu130", "210-cu129", "210-cu130"]
    older = [f"26-cxx{abi}-cu{cuda}" for abi in (11, 98) for cuda in (118, 129)] + ["27-cu118"]
    assert sorted(planned(kernmill, root, "--strict")) == sorted(
        [f"torch{name}-x86_64" for name in older + both] + [f"torch{name}-aarch64" for name in both]
    )
    for flags in (
        ["--torch=2.6", "--cpu=aarch64"],
        ["--variant=torch26-cxx11-cu129-aarch64-py311"],
    ):
        assert "`exclude`" in kernmill.run("wheel", root, *flags, status=2).stderr


def test_a_label_can_name_the_abi(kernmill, tmp_path):
    toml = TARGET.replace('version = "1.0"\ndynamic = [', 'dynamic = ["version", ') + SHIPPED
    toml += (
        '[tool.kernmill.version]\nbase = "1.0"\nlocal = "cu{cuda}torch{torch}cxx11abi{cxx11abi}"'
    )
    root = project(tmp_path / "p", toml, TORCH_FILES)
    wheels = kernmill.json("wheel", root, "--dry-run", "--torch=2.6", "--cuda=11.8")["wheels"]
    labels = [f"1.0+cu118torch2.6.0cxx11abi{word}" for word in ("true", "false")]
    assert [wheel["version"] for wheel in wheels] == labels


def test_the_default_abi_is_that_of_the_published_torch(kernmill, tmp_path):
    root = torch_project(tmp_path / "tiny", backends=["cuda"])
    names = kernmill.json("plan", root, "--torch", "2.4,2.6,2.7")["variants"]
    assert [name.removesuffix("-x86_64-linux") for name in names] == [
        *(f"torch24-cxx98-cu{cuda}" for cuda in (118, 121, 124)),
        *("torch26-cxx98-cu118", "torch26-cxx98-cu124", "torch26-cxx11-cu126"),
        *(f"torch27-cxx11-cu{cuda}" for cuda in (118, 126, 128)),
    ]
    name = "torch26-cxx98-cu126-x86_64-linux"
    assert kernmill.json("plan", root, "--variant", name)["variants"] == [name]
    plan = kernmill.json("plan", root, "--torch=2.7", "--cuda=12.8", "--cxx-abi=cxx11,cxx98")
    assert "only the cxx11 ABI" in left_out(plan)["torch27-cxx98-cu128-x86_64-linux"]


@pytest.mark.parametrize(
    ("entry", "words"),
    [
        ('{ toch = "2.6" }', "did you mean `torch`"),
        ('{ torch = "2.5" }', "not in the matrix"),
        ("{ torch = 2.6 }", "quotes"),
        ('{ cpu = "arch64" }', "did you mean `aarch64`"),
        ("{ cuda = [] }", "is empty"),
        ("{}", "every cell"),
    ],
)
def test_a_wrong_exclusion_is_refused_with_its_line(kernmill, tmp_path, entry, words):
    root = project(tmp_path / "p", f'{TARGET}torch = ["2.6"]\nexclude = [{entry}]', TORCH_FILES)
    line = len((root / "pyproject.toml").read_text().splitlines())
    said = kernmill.run("plan", root, status=2).stderr
    assert f"pyproject.toml:{line}:" in said and words in said


def test_a_toolkit_of_archives_is_laid_out_and_pinned_by_part(warm_kernmill, tmp_path):
    parts = {
        "cuda_nvcc": ["bin/nvcc", "nvvm/bin/cicc", "include/crt/host_config.h"],
        "cuda_cudart": ["lib/libcudart.so.11.8.89", "lib/stubs/libcuda.so", "lib/libOpenCL.so.1"],
    }

    def publish(name, text):
        top = f"{name}-linux-x86_64-11.8.89-archive"
        path = tmp_path / "www" / name / "linux-x86_64" / f"{top}.tar.xz"
        path.parent.mkdir(parents=True, exist_ok=True)
        with tarfile.open(path, "w:xz") as archive:
            archive.add(write_files(tmp_path / top, dict.fromkeys(parts[name], text)), top)

    home = tmp_path / "home"
    root = torch_project(tmp_path / "tiny", backends=["cpu", "cuda"])
    borrow_toolchains(warm_kernmill, home, [root], "--torch=2.11", "--backends=cpu")
    for name in parts:
        publish(name, "first")
    with serve(tmp_path / "www") as server:
        table = f"""
            defaults.cuda-archives = "{server.url}"
            torch."2.11" = {{ standard = 17, cuda = ["11.8"] }}
            [cuda."11.8"]
            max-gcc = 13
            archs = ["8.0"]
            archives = {[f"{name}=11.8.89" for name in parts]}
        """
        write_files(tmp_path, {"table.toml": table})
        env = {"KERNMILL_HOME": home, "KERNMILL_TOOLCHAINS": tmp_path / "table.toml"}
        env["no_proxy"] = "127.0.0.1"
        warm_kernmill.run("lock", root, "--torch=2.11", env=env)
        assert [part["name"] for part in pins(root)["cuda-11.8-linux-64"]] == list(parts)
        (toolkit,) = home.glob("cuda-11.8-*")
        files = {str(path.relative_to(toolkit)) for path in toolkit.rglob("*") if path.is_file()}
        target = ["include/crt/host_config.h", "lib/libcudart.so", "lib/stubs/libcuda.so"]
        assert files == {"kernmill.lock", "bin/nvcc", "nvvm/bin/cicc"} | {
            f"targets/x86_64-linux/{name}" for name in target
        }

        warm_kernmill.run("toolchain", "remove", "cuda-11.8-linux-64", env=env)
        publish("cuda_cudart", "second")
        said = warm_kernmill.run("lock", root, "--torch=2.11", env=env, status=1).stderr
        assert "cuda_cudart 11.8.89" in said and "not the file that is pinned" in said


@pytest.mark.parametrize("flags", [[], ["--debug"]], ids=["release", "debug"])
def test_strings_of_the_older_abi_work_on_manylinux(warm_kernmill, tmp_path, flags):
    source = """
        #include <sstream>
        #include <string_view>
        extern "C" void text(char* out) {
          std::string first(std::string_view("abc")), shared(first, first.get_allocator()), empty;
          first.data()[0] = 'x';
          first.shrink_to_fit();
          empty.shrink_to_fit();
          std::ostringstream stream;
          stream << std::string_view(first) << empty << shared << sizeof first;
          stream.str().copy(out, 15);
        }
    """
    toml = """
        version = "1.0"
        [tool.kernmill.targets.a]
        kind = "library"
        sources = ["a.cpp"]
        output = "demo/liba.so"
        defines = ["_GLIBCXX_USE_CXX11_ABI=0"]
    """
    root = project(tmp_path / "p", toml, {"a.cpp": source})
    warm_kernmill.run("wheel", root, *flags)
    (wheel,) = root.glob("dist/*manylinux_2_28*")
    out = ctypes.create_string_buffer(16)
    ctypes.CDLL(zipfile.ZipFile(wheel).extract("demo/liba.so", tmp_path)).text(out)
    assert out.value == b"xbcabc8"


def imports_of(wheel):
    with zipfile.ZipFile(wheel) as archive:
        (name,) = (name for name in archive.namelist() if name.endswith(".so"))
        symbols = ELFFile(io.BytesIO(archive.read(name))).get_section_by_name(".dynsym")
        return {symbol.name for symbol in symbols.iter_symbols()}


@slow
def test_both_abis_are_built_and_held_to_the_one_on_pypi(warm_kernmill, tmp_path):
    toml = TARGET + 'torch = ["2.4"]\nbackends = ["cpu"]\ncxx-abi = ["cxx11", "cxx98"]'
    root = project(tmp_path / "p", toml, {"csrc/a.cpp": STRINGS.replace("NAME", '"cpu"')})
    assert warm_kernmill.json("wheel", root)["audit"] == []
    for abi, tag in (("cxx98", ""), ("cxx11", "B5cxx11")):
        (wheel,) = root.glob(f"dist/torch24-{abi}-cpu/*.whl")
        assert f"_ZNK3c106Device3str{tag}Ev" in imports_of(wheel)
        warm_kernmill.run("audit", wheel)

    write_files(root, {"csrc/a.cpp": STRINGS.replace("NAME", 'c10::absent("")')})
    said = warm_kernmill.run("wheel", root, "--cxx-abi=cxx11", status=1).stderr
    assert "imports 1 symbol missing from Torch 2.4.0" in said and "c10::absent" in said


@slow
def test_aarch64_has_cuda_though_its_wheel_on_pypi_has_none(warm_kernmill, tmp_path):
    source = """
        #include <c10/cuda/CUDAStream.h>
        namespace c10::cuda { int absent(); }
        __global__ void fill(int* p) { *p = 1; }
        extern "C" void PyInit__C(int* p) {
          fill<<<1, N, 0, c10::cuda::getCurrentCUDAStream()>>>(p);
        }
    """
    root = project(tmp_path / "p", TARGET, {"csrc/a.cu": source.replace(" N,", " 1,")})
    flags = ("--torch=2.7", "--cuda=12.9", "--cpu=aarch64", "--backends=cuda")
    assert warm_kernmill.json("wheel", root, *flags)["audit"] == []
    assert {"torch-2.7.0-aarch64", "torch-2.7.0-x86_64"} <= set(pins(root))
    (wheel,) = root.glob("dist/**/*aarch64.whl")
    assert "_ZN3c104cuda20getCurrentCUDAStreamEa" in imports_of(wheel)
    assert "not-checked" not in warm_kernmill.run("audit", wheel).stdout

    write_files(root, {"csrc/a.cu": source.replace(" N,", " c10::cuda::absent(),")})
    assert re.search(
        "missing from Torch 2.7.0.*absent",
        warm_kernmill.run("wheel", root, *flags, status=1).stderr,
        re.DOTALL,
    )
