"""Device passes share the text of Torch's operator headers only where it would be the same."""

import pytest
from stand_in import StandIn, fallbacks, verified
from tiny_project import HOST, build, make_project, needs_host_nvcc

pytestmark = needs_host_nvcc

ARCHS = ("--archs", "8.0+PTX,9.0+PTX")
OPERATORS = ("abs", "add", "cat", "mul")
KERNEL = """
__global__ void k(int* x) { x[0] = sizeof(at::add); x[1] = at::mul::width; x[2] = __COUNTER__; }
"""


def operator(name, width):
    return f"""#pragma once
#include <c10/Export.h>
namespace at {{ struct TORCH_API {name} {{ enum {{ width = {width} }}; field one[width]; }}; }}
#ifdef IS_STRICT
#error not allowed
#endif"""


@pytest.fixture
def framework(tmp_path):
    torch = StandIn(tmp_path / "framework")
    torch.add(
        "c10/Export.h",
        "#pragma once\n#ifndef TORCH_API\n#define TORCH_API\n#endif\ntypedef int field;",
    )
    listed = [
        torch.add(f"ATen/ops/{name}.h", operator(name, width))
        for width, name in enumerate(OPERATORS, 1)
    ]
    torch.add("ATen/Functions.h", "#pragma once\n" + "".join(listed) + "enum { line = __LINE__ };")
    return torch


def project_with(tmp_path, before="", after=""):
    source = f"{before}\n#include <ATen/Functions.h>\n{after}\n{KERNEL}"
    return make_project(tmp_path / "p", {"csrc/k.cu": source})


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("", "static_assert(line == 6);"),
        ("#include <ATen/ops/cat.h>", "#include <ATen/ops/add.h>"),
    ],
)
def test_the_borrowed_text_is_the_real_one(kernmill, framework, tmp_path, before, after):
    project = project_with(tmp_path, before, after)
    built = verified(kernmill, project, *HOST, *ARCHS, env=framework.env)
    assert fallbacks(built) == []
    assert built.why("narrow csrc/k.cu operators")


@pytest.mark.parametrize("arch", [800, 900])
@pytest.mark.parametrize(
    "only_there",
    [
        "#include <c10/Export.h>\n#define field long",
        "#define TORCH_API alignas(size_t[8])",
        "#include <ATen/ops/cat.h>",
    ],
)
def test_an_arch_that_reads_them_differently_is_whole(
    warm_kernmill, framework, tmp_path, arch, only_there
):
    project = project_with(tmp_path, f"#if __CUDA_ARCH__ == {arch}\n{only_there}\n#endif")
    built = verified(warm_kernmill, project, *HOST, *ARCHS, env=framework.env)
    assert fallbacks(built)
    assert all("operator headers" in reason for _, _, reason in fallbacks(built))


def test_an_error_that_only_a_borrower_meets_is_reported(warm_kernmill, framework, tmp_path):
    before = "#include <ATen/ops/abs.h>\n#if __CUDA_ARCH__ == 900\n#define IS_STRICT\n#endif"
    args = ("build", project_with(tmp_path, before), *HOST, *ARCHS)
    process = warm_kernmill.start(*args, env=framework.env)
    assert "#error not allowed" in process.communicate()[1]
    assert process.returncode == 1


@pytest.mark.parametrize("first", ["8.0", "9.0"])
def test_a_second_arch_leaves_the_first_alone(kernmill, framework, tmp_path, first):
    project = project_with(tmp_path)
    build(kernmill, project, *HOST, "--archs", first, env=framework.env)
    both = build(kernmill, project, *HOST, "--archs", "8.0,9.0", env=framework.env)
    assert (both.ran["cicc"], both.ran["ptxas"]) == (1, 1)


def test_an_edited_operator_header_is_read_again(kernmill, framework, tmp_path):
    args = (project_with(tmp_path), *HOST, *ARCHS)
    first = build(kernmill, *args, env=framework.env)
    framework.add("ATen/ops/mul.h", operator("mul", "7 + __COUNTER__"))
    second = verified(kernmill, *args, env=framework.env)
    assert fallbacks(second) == []
    assert second.library != first.library
