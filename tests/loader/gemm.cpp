// Runs examples/cutlass-gemm-tvm-ffi on a stream of this program's, and checks the product.
// The call is captured into a graph, which holds the kernel only if it went to that stream.
#include <cuda_runtime_api.h>

#include <cmath>
#include <cstdio>
#include <kernmill/kernmill.hpp>

namespace {

constexpr int kM = 300;
constexpr int kN = 200;
constexpr int kK = 129;

void must(cudaError_t status) {
  if (status != cudaSuccess) throw std::runtime_error(cudaGetErrorString(status));
}

float* matrix(size_t size, int seed) {
  void* memory = nullptr;
  must(cudaMallocManaged(&memory, size * sizeof(float)));
  auto* data = static_cast<float*>(memory);
  for (size_t i = 0; i < size; ++i) data[i] = std::sin(static_cast<float>(i * seed % 1009));
  return data;
}

double worst_error(const float* out, const float* a, const float* b) {
  double worst = 0;
  for (int i = 0; i < kM * kN; ++i) {
    double sum = 0;
    for (int k = 0; k < kK; ++k) sum += double{a[i / kN * kK + k]} * b[k * kN + i % kN];
    if (!(std::abs(sum - out[i]) <= worst))
      worst = std::isnan(out[i]) ? INFINITY : std::abs(sum - out[i]);
  }
  return worst;
}

}  // namespace

int main(int /*argc*/, char** argv) try {
  using kernmill::cuda;
  using kernmill::Tensor;
  const kernmill::Kernel kernel = kernmill::load(argv[1]);
  const kernmill::Function gemm = kernel.function("gemm");
  const float* a = matrix(size_t{kM} * kK, 3);
  const float* b = matrix(size_t{kK} * kN, 7);
  const float* out = matrix(size_t{kM} * kN, 0);

  cudaStream_t stream = nullptr;
  must(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  const kernmill::StreamScope scope(cuda(), stream);
  must(cudaStreamBeginCapture(stream, cudaStreamCaptureModeRelaxed));
  gemm(Tensor(out, {kM, kN}, cuda()), Tensor(a, {kM, kK}, cuda()), Tensor(b, {kK, kN}, cuda()));
  cudaGraph_t graph = nullptr;
  must(cudaStreamEndCapture(stream, &graph));
  size_t launches = 0;
  must(cudaGraphGetNodes(graph, nullptr, &launches));
  must(cudaDeviceSynchronize());
  const double before = worst_error(out, a, b);

  cudaGraphExec_t runnable = nullptr;
  must(cudaGraphInstantiate(&runnable, graph, 0));
  must(cudaGraphLaunch(runnable, stream));
  must(cudaStreamSynchronize(stream));
  const double after = worst_error(out, a, b);
  std::printf("%s: %zu launch on the stream; worst error %.1e, and %.1e before the stream ran\n",
              kernel->variant, launches, after, before);
  return launches == 1 && before > 1 && after < 1e-3 ? 0 : 1;
} catch (const std::exception& error) {
  std::printf("%s\n", error.what());
  return 1;
}
