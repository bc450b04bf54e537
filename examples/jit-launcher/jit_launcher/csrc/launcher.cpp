// Only the driver and Torch's stable ABI, so one build serves later Torch and CUDA versions.
#include <cuda.h>
#include <torch/csrc/inductor/aoti_torch/c/shim.h>
#include <torch/csrc/stable/accelerator.h>
#include <torch/csrc/stable/library.h>
#include <torch/csrc/stable/tensor.h>
#include <torch/headeronly/util/Exception.h>

namespace {

using torch::stable::Tensor;

constexpr unsigned kThreads = 256;

void check(CUresult status) {
  const char* text = "unknown error";
  if (status != CUDA_SUCCESS) cuGetErrorString(status, &text);
  STD_TORCH_CHECK(status == CUDA_SUCCESS, "CUDA driver: ", text);
}

// Returns a handle, which lasts as long as the process.
int64_t load(const Tensor& cubin) {
  CUlibrary library = nullptr;
  CUkernel kernel = nullptr;
  check(cuLibraryLoadData(&library, cubin.data_ptr(), nullptr, nullptr, 0, nullptr, nullptr, 0));
  check(cuLibraryGetKernel(&kernel, library, "elementwise"));
  return reinterpret_cast<int64_t>(kernel);
}

void launch(int64_t kernel, const Tensor& out, const Tensor& x) {
  STD_TORCH_CHECK(x.scalar_type() == torch::headeronly::ScalarType::Float, "x must be float32");
  long long n = x.numel();
  if (n == 0) return;
  const torch::stable::accelerator::DeviceGuard guard(x.get_device_index());
  void* stream = nullptr;
  TORCH_ERROR_CODE_CHECK(aoti_torch_get_current_cuda_stream(x.get_device_index(), &stream));
  void* to = out.data_ptr();
  void* from = x.data_ptr();
  void* arguments[] = {&to, &from, &n};
  check(cuLaunchKernel(reinterpret_cast<CUfunction>(kernel), (n + kThreads - 1) / kThreads, 1, 1,
                       kThreads, 1, 1, 0, static_cast<CUstream>(stream), arguments, nullptr));
}

}  // namespace

STABLE_TORCH_LIBRARY(jit_launcher, m) {
  m.def("load(Tensor cubin) -> int");
  m.def("launch(int kernel, Tensor(a!) out, Tensor x) -> ()");
}
STABLE_TORCH_LIBRARY_IMPL(jit_launcher, CPU, m) { m.impl("load", TORCH_BOX(&load)); }
STABLE_TORCH_LIBRARY_IMPL(jit_launcher, CUDA, m) { m.impl("launch", TORCH_BOX(&launch)); }
