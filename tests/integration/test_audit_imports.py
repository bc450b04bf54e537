"""Imports against the real exports of Torch and CUDA, and against what a real load does."""

import pytest
from hub_project import MATRIX, torch_project
from planted import (
    CPU_VARIANT,
    CUDA_VARIANT,
    ID,
    X86,
    Workshop,
    assert_clean,
    assert_finds,
    audit,
    load_errors,
    run,
    using,
)

THREADS = "_ZN2at15get_num_threadsEv"
# Torch 2.13 dropped it.
DROPPED = "_ZN3c104impl3cow23materialize_cow_storageERNS_11StorageImplE"
CHECK_FAIL = "_ZN3c106detail14torchCheckFailEPKcS2_j"
NEW_STRING = CHECK_FAIL + "RKNSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEE"
OLD_STRING = CHECK_FAIL + "RKSs"
DEVICE_COUNT = "_ZN3c104cuda12device_countEv"
TORCH = ["libtorch_cpu.so", "libc10.so"]
ABI3 = f"cp39-abi3-{X86}"
LOCAL = ["pypi-version"]


@pytest.fixture(scope="module", autouse=True)
def _toolchains(warm_kernmill, tmp_path_factory):
    project = torch_project(tmp_path_factory.mktemp("imports"), backends=["cuda"])
    warm_kernmill.run("toolchain", "install", project, *MATRIX)


@pytest.fixture
def shop(tmp_path):
    return Workshop(tmp_path)


def module(shop, *symbols, needs=TORCH, name=ID):
    return shop.library(
        shop.fresh("modules") / f"{name}.abi3.so", using(*symbols, module=name), needs=needs
    )


def test_the_verdict_is_that_of_a_real_load(kernmill, shop):
    cuda = [*TORCH, "libc10_cuda.so", "libcudart.so.13"]
    cases = [
        (True, [THREADS, NEW_STRING, DROPPED, "aoti_torch_dtype_float32"], TORCH),
        (True, [NEW_STRING], ["libtorch.so"]),
        (True, ["sin", "pthread_create", "omp_get_max_threads"], TORCH),
        (True, [DEVICE_COUNT, "cudaMalloc", "__cudaRegisterFatBinary"], cuda),
        (True, ["cublasCreate_v2"], ["libtorch_cuda.so"]),
        (True, ["THPVariableClass"], ["libtorch_python.so"]),
        (False, ["_ZN2at10no_such_opEv"], TORCH),
        (False, ["aoti_torch_no_such_op"], TORCH),
        (False, ["_ZTIN3c1011NoSuchErrorE"], TORCH),
        (False, [OLD_STRING], TORCH),
        (False, [THREADS], ["libc10.so"]),
        (False, [NEW_STRING], []),
        (False, ["THPVariableClass"], TORCH),
        (False, ["_Z9forgottenv"], TORCH),
        (False, ["forgotten"], TORCH),
        (False, ["cudaGetDeviceProperties_v2"], cuda),
        (False, ["cublasNoSuchCall"], ["libtorch_cuda.so"]),
        (False, [THREADS], [*TORCH, "libcudart.so.11.0"]),
        (False, [THREADS], [*TORCH, "libabsent.so.1"]),
    ]
    paths = [module(shop, *symbols, needs=needs) for _, symbols, needs in cases]
    report = audit(kernmill, *paths, "--torch", "2.11")
    expected = [loads for loads, _, _ in cases]
    assert [error == "" for error in load_errors(paths)] == expected
    assert [artifact["ok"] for artifact in report["artifacts"]] == expected
    assert report["artifacts"][3]["checked_against"] == ["Torch 2.11.0+cu130", "CUDA 13.0"]


def test_each_torch_that_is_named_or_claimed_is_looked_in(kernmill, shop):
    library = module(shop, THREADS, DROPPED)
    assert_clean(kernmill, library, "--torch", "2.11,2.12")
    saying = ["c10::impl::cow::materialize_cow_storage(c10::StorageImpl&)", "Torch 2.13.0+cu130"]
    finding = assert_finds(
        kernmill, "undefined-symbol", library, "--torch", "2.11,2.12,2.13", saying=saying
    )
    assert "2.12" not in finding["message"] and len(finding["evidence"]) == 1

    files = {f"tiny/{library.name}": library}
    assert_clean(kernmill, shop.wheel(files, ABI3, requires=["torch==2.12.*"]))
    assert_finds(kernmill, "undefined-symbol", shop.wheel(files, ABI3, requires=["torch==2.13.0"]))
    assert_finds(
        kernmill, "torch-unpinned", shop.wheel(files, ABI3, requires=["torch>=2.11,<2.13"])
    )
    assert_finds(kernmill, "torch-unpinned", shop.wheel(files, ABI3, requires=["torch>2.11,<2.13"]))
    wide = shop.wheel(files, ABI3, requires=["torch>=2.11,<2.14"])
    assert_finds(kernmill, "undefined-symbol", wide, also=["torch-unpinned"])
    labelled = shop.wheel(files, ABI3, "1.0+cu130torch2.13.0", ["torch==2.13.*"])
    assert_finds(kernmill, "undefined-symbol", labelled, also=LOCAL)
    assert_finds(
        kernmill, "undefined-symbol", shop.variant(CPU_VARIANT.replace("211", "213"), library)
    )
    assert_clean(kernmill, shop.variant(CPU_VARIANT, library))


def test_another_instance_of_a_template_is_no_overload(kernmill, shop):
    def evidence(symbol):
        library = shop.library("k.so", using(symbol), needs=["libtorch_cpu.so"])
        return assert_finds(kernmill, "undefined-symbol", library, "--torch", "2.11")["evidence"]

    # data_ptr<int>(int), and data_ptr<wchar_t>().
    (_, other) = evidence("_ZNK2at10TensorBase8data_ptrIiEEPT_i")
    assert "data_ptr<int>()" in other
    assert len(evidence("_ZNK2at10TensorBase8data_ptrIwEEPT_v")) == 1


def test_torch_may_be_named_as_it_names_itself(kernmill, shop):
    library = shop.library("k.so", needs=["libtorch_cpu.so", "libcudart.so.13"])
    assert_clean(kernmill, library, "--torch", "2.11.0+cu130")
    assert_finds(kernmill, "cuda-major", library, "--torch", "2.11.0+cu128")
    assert_clean(kernmill, shop.variant(), "--torch", "2.11.0+cu130")


def test_a_changed_signature_shows_what_it_has_become(kernmill, shop):
    library = module(shop, "_ZN3c104cuda9SetDeviceEa", needs=["libc10_cuda.so"])
    finding = assert_finds(kernmill, "undefined-symbol", library, "--torch", "2.11")
    assert finding["evidence"][0] == "c10::cuda::SetDevice(signed char)"
    assert finding["evidence"][1].endswith("has c10::cuda::SetDevice(signed char, bool)")


def test_what_cannot_be_looked_up_is_said(kernmill, shop, tmp_path):
    library = module(shop, "_ZN2at10no_such_opEv")
    assert_finds(kernmill, "not-checked", library, saying=["--torch"])
    empty = {"KERNMILL_HOME": tmp_path / "home"}
    variant = shop.variant(CPU_VARIANT.replace("211", "212"), library)
    (finding,) = audit(kernmill, variant, "--offline", env=empty)["findings"]
    assert finding["code"] == "not-checked" and "torch-2.12.0" in finding["evidence"][0]
    done = kernmill.run("audit", library, "--torch", "2.12", "--offline", env=empty, status=1)
    assert "torch-2.12.0" in done.stderr and "--offline" in done.stderr
    # The active Python's Torch needs no download.
    for flags in (["--torch", "2.11"], ["--toolchain", "host"]):
        (finding,) = audit(kernmill, library, *flags, env=empty)["findings"]
        assert finding["evidence"] == ["at::no_such_op()"]
    assert not (tmp_path / "home").exists()


def test_a_plain_library_may_rely_on_its_host(kernmill, shop):
    assert_finds(kernmill, "unresolved-symbol", shop.library("a.so", using("from_the_host")))
    weak = 'extern char s __asm__("_ZN2at10no_such_opEv") __attribute__((weak)); void* p = &s;'
    assert_clean(kernmill, shop.library("weak.so", weak, needs=TORCH), "--torch", "2.11")


def test_a_cpu_variant_may_not_use_cuda(kernmill, shop):
    library = module(shop, DEVICE_COUNT, needs=["libtorch.so"])
    assert_finds(
        kernmill, "undefined-symbol", shop.variant(CPU_VARIANT, library), saying=["without CUDA"]
    )
    assert_clean(kernmill, shop.variant(CUDA_VARIANT, library))
    assert_finds(
        kernmill, "cuda-major", shop.variant(CPU_VARIANT, module(shop, needs=["libcudart.so.13"]))
    )


def test_the_stable_abi_and_its_true_minimum(kernmill, shop):
    def variant(claim, *symbols):
        name = f"torch-stable-abi{claim}-cpu-x86_64-linux"
        return shop.variant(name, module(shop, *symbols)), "--torch", "2.11"

    facts = assert_clean(kernmill, *variant("210", "aoti_torch_dtype_float32"))
    assert facts["torch"] == {"used": True, "stable": True, "since": "2.9"}
    assert assert_clean(kernmill, *variant("211", "torch_from_blob"))["torch"]["since"] == "2.11"
    saying = ["torch_from_blob (since 2.11)", "needs Torch 2.11"]
    assert_finds(kernmill, "torch-stable-abi", *variant("210", "torch_from_blob"), saying=saying)
    assert_finds(
        kernmill, "torch-stable-abi", *variant("210", THREADS), saying=["at::get_num_threads()"]
    )

    library = module(shop, "torch_from_blob")
    files = {f"tiny/{library.name}": library}
    assert_clean(kernmill, shop.wheel(files, ABI3, requires=["torch>=2.11"]))
    too_wide = shop.wheel(files, ABI3, requires=["torch>=2.10"])
    assert_finds(
        kernmill, "torch-stable-abi", too_wide, "--offline", also=lacks_torch_2_10(kernmill)
    )
    assert_finds(
        kernmill, "torch-stable-abi", library, "--torch-stable-abi", "2.10", "--torch", "2.11"
    )


def lacks_torch_2_10(kernmill):
    """What its absence, or else its real exports, add to the table's verdict."""
    names = [entry["name"] for entry in kernmill.json("toolchain")["toolchains"]]
    return ["undefined-symbol" if "torch-2.10.0-x86_64" in names else "not-checked"]


def test_the_string_abi(kernmill, shop):
    source = """
        #include <string>
        namespace c10::detail {
        void torchCheckFail(const char*, const char*, unsigned, const std::string&);
        }
        void fail(const char* text) { c10::detail::torchCheckFail("", "", 0, text); }
    """
    old, new = (
        shop.library(
            f"{abi}.so",
            source,
            f"-D_GLIBCXX_USE_CXX11_ABI={abi}",
            "-lstdc++",
            needs=TORCH,
            language="c++",
        )
        for abi in (0, 1)
    )
    saying = ["pre-cxx11", "-D_GLIBCXX_USE_CXX11_ABI=1", "std::string const&"]
    assert_finds(
        kernmill, "cxx-abi", old, "--torch", "2.11", saying=saying, also=["undefined-symbol"]
    )
    assert_clean(kernmill, new, "--torch", "2.11")
    library = module(shop, NEW_STRING)
    assert_finds(
        kernmill,
        "cxx-abi",
        shop.variant(CPU_VARIANT.replace("cxx11", "cxx98"), library),
        saying=["its label"],
    )


def test_the_cuda_major(kernmill, shop):
    twelve, thirteen = (
        module(shop, THREADS, needs=[*TORCH, f"libcudart.so.{n}"]) for n in (12, 13)
    )
    assert_finds(
        kernmill, "cuda-major", shop.variant(CUDA_VARIANT, twelve), saying=["libcudart.so.12"]
    )
    assert_clean(kernmill, shop.variant(CUDA_VARIANT, thirteen))
    assert_finds(kernmill, "cuda-major", twelve, "--torch", "2.11", saying=["Torch 2.11.0+cu130"])
    assert_clean(kernmill, twelve, "--torch", "2.11", "--cuda", "12.8")
    files = {f"tiny/{twelve.name}": twelve}
    pin = ["torch==2.11.0"]
    assert_clean(kernmill, shop.wheel(files, ABI3, "1.0+cu128", pin), but=LOCAL)
    assert_finds(kernmill, "cuda-major", shop.wheel(files, ABI3, "1.0+cu130", pin), also=LOCAL)


def test_tvm_ffi_and_the_driver(kernmill, shop):
    assert_clean(kernmill, shop.library("a.so", using("TVMFFIObjectDecRef")))
    assert_finds(
        kernmill,
        "undefined-symbol",
        shop.library("b.so", using("TVMFFINoSuchCall")),
        saying=["TVM-FFI"],
    )
    good, bad = (
        shop.library(f"{n}.so", using(n), needs=["libcuda.so.1"])
        for n in ("cuInit", "cuNoSuchCall")
    )
    assert_clean(kernmill, good, "--cuda", "13.0")
    assert_finds(kernmill, "undefined-symbol", bad, "--cuda", "13.0", saying=["CUDA 13.0"])


def windows_module(shop, imports, name="_c.pyd"):
    """Links, with MinGW, to import libraries for {DLL: names}."""
    folder = shop.fresh("windows")
    rows, libraries = [], []
    for dll, names in imports.items():
        definition = folder / f"{dll}.def"
        definition.write_text(f"LIBRARY {dll}\nEXPORTS\n" + "".join(f'"{n}"\n' for n in names))
        libraries.append(definition.with_suffix(".a"))
        run("x86_64-w64-mingw32-dlltool", "-d", definition, "-l", libraries[-1])
        rows += [f'\\"{n}\\"' for n in names]
    source = using(*rows) + "__declspec(dllexport) void* PyInit__c(void) { return used; }"
    return shop.library(folder / name, source, *libraries, compiler="x86_64-w64-mingw32-gcc")


def test_windows(kernmill, shop):
    def wheel(imports, tag="cp39-abi3-win_amd64"):
        library = windows_module(shop, {"python3.dll": ["PyModule_Create2"]} | imports)
        return shop.wheel({"tiny/_c.pyd": library}, tag, requires=["torch==2.11.0"])

    threads = "?get_num_threads@at@@YAHXZ"
    facts = assert_clean(kernmill, wheel({"torch_cpu.dll": [threads, "aoti_torch_dtype_float32"]}))
    assert facts["checked_against"] == ["Torch 2.11.0+cpu"]
    assert {"torch_cpu.dll", "kernel32.dll"} <= set(facts["files"][0]["needs"])
    absent = wheel({"torch_cpu.dll": ["?no_such_op@at@@YAHXZ"]})
    assert_finds(kernmill, "undefined-symbol", absent, saying=["at::no_such_op", "torch_cpu.dll"])
    # Windows looks only in the DLL that is named.
    assert_finds(kernmill, "undefined-symbol", wheel({"c10.dll": [threads]}), saying=["c10.dll"])
    assert_finds(
        kernmill, "undeclared-library", wheel({"Helper.DLL": ["help"]}), saying=["helper.dll"]
    )
    one_python = {"python312.dll": ["PyLong_FromLong"]}
    assert_finds(kernmill, "python-abi", wheel(one_python), saying=["python312.dll"])
    assert_clean(kernmill, wheel(one_python, "cp312-cp312-win_amd64"))
    assert_finds(kernmill, "wrong-platform", wheel({}, ABI3))
    cuda = wheel(
        {"c10_cuda.dll": ["?device_count@cuda@c10@@YACXZ"], "cudart64_12.dll": ["cudaFree"]}
    )
    assert_finds(kernmill, "not-checked", cuda, "--cuda", "12.8", saying=["c10_cuda"])
    assert_finds(kernmill, "cuda-major", cuda, "--cuda", "13.0", also=["not-checked"])
