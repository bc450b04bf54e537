"""Runs kernels of a project that is installed, on a GPU, against a reference.

The first argument names the project. own_builds.py gives the wheels.
"""

import ctypes
import importlib
import importlib.util
import os
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

torch: Any = importlib.import_module("torch")
module: Callable[[str], Any] = importlib.import_module


def random(*shape: int) -> Any:
    return torch.randn(*shape, device="cuda")


def close(got: Any, wanted: Any, tolerance: float = 1e-3) -> None:
    assert wanted.abs().max() > 0, "the reference is all zeros"
    torch.testing.assert_close(got.cpu(), wanted.cpu(), rtol=tolerance, atol=tolerance)


def file_of(package: str, pattern: str) -> str:
    """Without importing the package, which may need others."""
    spec: Any = importlib.util.find_spec(package)
    return str(next(Path(spec.origin).parent.glob(pattern)))


def torchsort() -> None:
    ops, x = module("torchsort"), random(8, 100)
    close(ops.soft_sort(x, "l2", 1e-3), ops.soft_sort(x.cpu(), "l2", 1e-3))
    for kind in ("l2", "kl"):
        close(ops.soft_rank(x, kind), ops.soft_rank(x.cpu(), kind))


def spatial_correlation_sampler() -> None:
    sample = module("spatial_correlation_sampler").spatial_correlation_sample
    a, b = random(2, 8, 16, 16), random(2, 8, 16, 16)
    close(sample(a, b)[:, 0, 0], (a * b).sum(1))
    close(sample(a, b, 3, 5), sample(a.cpu(), b.cpu(), 3, 5))


def nerfacc() -> None:
    module("nerfacc.csrc")
    x = random(6, 100)
    rows = torch.tensor([[100 * row, 100] for row in range(6)], device="cuda")
    close(module("nerfacc").inclusive_sum(x.flatten(), rows), x.cumsum(1).flatten())


def scatter_ops() -> None:
    x, index = random(4096), torch.arange(4096, device="cuda") // 64
    close(torch.ops.torch_scatter.scatter_max(x, index, 0, None, None)[0], x.view(64, 64).amax(1))
    starts = torch.arange(65, device="cuda") * 64
    close(torch.ops.torch_scatter.segment_sum_csr(x, starts, None), x.view(64, 64).sum(1))


def torch_scatter() -> None:
    module("torch_scatter")
    scatter_ops()


def torch_scatter_library() -> None:
    """That of its CMakeLists.txt, which the second argument names."""
    torch.ops.load_library(sys.argv[2])
    scatter_ops()


def torch_cluster() -> None:
    x, y = random(500, 3), random(40, 3)
    rows, columns = module("torch_cluster").knn(x, y, 5)
    distances = (y[:, None] - x[None]).norm(dim=2)
    close(distances[rows, columns].view(40, 5).sort().values, distances.topk(5, largest=False)[0])


def torch_sparse() -> None:
    torch.ops.load_library(file_of("torch_sparse", "_spmm_cuda.so"))
    dense, other = random(64, 80).relu(), random(80, 16)
    csr = dense.to_sparse_csr()
    indices = (csr.crow_indices(), csr.col_indices())
    product = torch.ops.torch_sparse.spmm_sum(None, *indices, csr.values(), None, None, other)
    close(product, dense @ other)


def grouped_gemm() -> None:
    a, b = random(192, 64).bfloat16(), random(2, 64, 128).bfloat16()
    product = module("grouped_gemm.ops").gmm(a, b, torch.tensor([64, 128]))
    close(product, torch.cat([a[:64] @ b[0], a[64:] @ b[1]]), 5e-2)


def gsplat() -> None:
    module("gsplat.csrc")
    arguments = (random(100, 4), random(100, 3).abs() + 0.5)
    wanted = module("gsplat.cuda._torch_impl")._quat_scale_to_covar_preci(*arguments)
    got = module("gsplat").quat_scale_to_covar_preci(*arguments)
    close(torch.stack(got), torch.stack(wanted), 1e-2)


def xformers() -> None:
    torch.ops.load_library(file_of("xformers", "_C.so"))
    x = (torch.rand(64, 64, 4, device="cuda").argsort(-1) + 1).bfloat16()
    kept = torch.ops.xformers.sparseNM_dense(x.view(64, 256), "largest", 2, 4)
    close(kept.view(64, 64, 4), x * (x > 2))


def causal_conv1d() -> None:
    ops = module("causal_conv1d.causal_conv1d_interface")
    inputs = [random(*shape).requires_grad_() for shape in [(2, 64, 256), (64, 4), (64,)]]
    results = []
    for function in (ops.causal_conv1d_fn, ops.causal_conv1d_ref):
        out = function(*inputs, activation="silu")
        results.append([out, *torch.autograd.grad(out.sum(), inputs)])
    for got, wanted in zip(*results, strict=True):
        close(got, wanted, 2e-2)


def mamba_ssm() -> None:
    u, delta, a = random(2, 8, 64), random(2, 8, 64).abs() / 2, -random(8, 16).abs()
    b, c = random(2, 1, 16, 64), random(2, 1, 16, 64)
    out = module("selective_scan_cuda").fwd(u, delta, a, b, c, None, None, None, False)[0]
    state, steps = torch.zeros(2, 8, 16, device="cuda"), []
    for t in range(64):
        step = delta[..., t, None]
        state = (step * a).exp() * state + step * b[..., t] * u[..., t, None]
        steps.append((state * c[..., t]).sum(-1))
    close(out, torch.stack(steps, -1))


def flash_attn() -> None:
    """Needs only flash_fwd_hdim64_fp16_sm80.cu and its backward twin: others may be absent."""
    sys.setdlopenflags(os.RTLD_LAZY)
    inputs = [random(2, 128, 4, 64).half().requires_grad_() for _ in range(3)]
    got = module("flash_attn").flash_attn_func(*inputs)
    attention = torch.nn.functional.scaled_dot_product_attention
    wanted = attention(*(one.float().transpose(1, 2) for one in inputs)).transpose(1, 2).half()
    close(got, wanted, 1e-2)
    weights = random(*got.shape).half()
    gradients = [torch.stack(torch.autograd.grad(out, inputs, weights)) for out in (got, wanted)]
    close(gradients[0], gradients[1], 1e-2)


def llama_cpp_python() -> None:
    library = ctypes.CDLL(file_of("llama_cpp", "lib/libggml-cuda.so"))
    word = ctypes.c_size_t

    class Parameters(ctypes.Structure):
        _fields_ = (("size", word), ("buffer", word), ("no_alloc", ctypes.c_bool))

    def call(name: str, *arguments: int | Parameters) -> int:
        function = getattr(library, "ggml_" + name)
        function.restype = word
        return int(function(*(word(one) if isinstance(one, int) else one for one in arguments)))

    backend, context = call("backend_cuda_init", 0), call("init", Parameters(1 << 24, 0, True))
    values = [torch.randn(96, 256) / 8, torch.randn(4, 256)]
    tensors = [call("new_tensor_2d", context, 0, 256, len(value)) for value in values]
    result = call("soft_max", context, call("silu", context, call("mul_mat", context, *tensors)))
    graph = call("new_graph", context)
    call("build_forward_expand", graph, result)
    call("backend_alloc_ctx_tensors", context, backend)
    for tensor, value in zip(tensors, values, strict=True):
        call("backend_tensor_set", tensor, value.data_ptr(), 0, value.nbytes)
    call("backend_graph_compute", backend, graph)
    got = torch.zeros(4, 96)
    call("backend_tensor_get", result, got.data_ptr(), 0, got.nbytes)
    close(got.log(), torch.nn.functional.silu(values[1] @ values[0].T).log_softmax(1), 2e-2)


def run_time_extension() -> None:
    """For `kernmill run`."""
    source = """
        #include <ATen/core/Tensor.h>
        #include <torch/library.h>
        __global__ void triple(float* x) { x[threadIdx.x] *= 3; }
        TORCH_LIBRARY(made_here, m) {
          m.def("triple", [](at::Tensor x) { triple<<<1, x.numel()>>>(x.data_ptr<float>()); });
        }
    """
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "op.cu").write_text(source)
        module("torch.utils.cpp_extension").load(
            "made_here", [f"{folder}/op.cu"], build_directory=folder, is_python_module=False
        )
    x = random(32)
    wanted = x * 3
    torch.ops.made_here.triple(x)
    close(x, wanted)


if __name__ == "__main__":
    torch.manual_seed(0)
    globals()[sys.argv[1]]()
