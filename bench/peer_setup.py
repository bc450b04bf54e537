"""A bench project as a user of torch.utils.cpp_extension builds it, with the same flags."""

import os
from pathlib import Path

from setuptools import setup
from torch.utils import cpp_extension

# kernmill, like kernel-builder, leaves the half-precision operators on.
cpp_extension.COMMON_NVCC_FLAGS[:] = ["--expt-relaxed-constexpr"]
target = os.environ["CUDA_HOME"] + "/targets/x86_64-linux"
# Without --threads, nvcc would compile the archs one after another on one core.
nvcc = ["-O3", "-DNDEBUG", "--expt-extended-lambda", "--threads", os.environ["MAX_JOBS"]]

setup(
    name="bench",
    packages=[],
    ext_modules=[
        cpp_extension.CUDAExtension(
            "bench_ops",
            ["torch-ext/binding.cpp", *map(str, Path("csrc").glob("*.cu"))],
            include_dirs=[target + "/include"],
            library_dirs=[target + "/lib"],
            extra_compile_args={"cxx": ["-O3", "-g0", "-DNDEBUG"], "nvcc": nvcc},
        )
    ],
    cmdclass={"build_ext": cpp_extension.BuildExtension.with_options(use_ninja=True)},
)
