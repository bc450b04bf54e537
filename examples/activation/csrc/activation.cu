#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_runtime.h>

#include <algorithm>
#include <cstdint>

#include "activation.h"

namespace activation {
namespace {

constexpr int kPackBytes = 16;
constexpr int64_t kWarp = 32;
constexpr int64_t kMaxThreads = 256;
constexpr int64_t kMaxBlocks = 65535;  // CUDA's limit for a grid's y axis.

// As many elements as one 128-bit load or store moves.
template <typename T>
struct alignas(kPackBytes) Pack {
  static constexpr int kLanes = kPackBytes / sizeof(T);
  T lane[kLanes];
};

// Arithmetic is in float32, rounded once on the way out.
__device__ float widen(float x) { return x; }
__device__ float widen(__half x) { return __half2float(x); }
__device__ float widen(__nv_bfloat16 x) { return __bfloat162float(x); }
__device__ void narrow(float& out, float x) { out = x; }
__device__ void narrow(__half& out, float x) { out = __float2half_rn(x); }
__device__ void narrow(__nv_bfloat16& out, float x) { out = __float2bfloat16_rn(x); }

struct SiluAndMul {
  __device__ float operator()(float gate, float up) const {
    return gate / (1.0f + expf(-gate)) * up;
  }
};

struct GeluErf {
  __device__ float operator()(float x) const {
    constexpr float kSqrtHalf = 0.70710678f;
    return 0.5f * x * (1.0f + erff(kSqrtHalf * x));
  }
};

struct GeluTanh {
  __device__ float operator()(float x) const {
    constexpr float kSqrtTwoOverPi = 0.79788456f;
    return 0.5f * x * (1.0f + tanhf(kSqrtTwoOverPi * (x + 0.044715f * x * x * x)));
  }
};

__device__ bool is_aligned(const void* p) {
  return reinterpret_cast<uintptr_t>(p) % kPackBytes == 0;
}

template <typename T, typename Op, typename... In>
__device__ Pack<T> apply(Op op, Pack<In>... in) {
  Pack<T> out;
#pragma unroll
  for (int i = 0; i < Pack<T>::kLanes; ++i) narrow(out.lane[i], op(widen(in.lane[i])...));
  return out;
}

// out[i] = op(in[i]...) for i < n, spread over the grid's x axis. The scalar loop takes whatever
// the packs leave: the tail, or everything if a pointer is unaligned.
template <typename Op, typename T, typename... In>
__device__ void transform(Op op, int64_t n, T* out, const In*... in) {
  const int64_t first = int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
  const int64_t step = int64_t{gridDim.x} * blockDim.x;
  const int64_t packs = (is_aligned(out) && ... && is_aligned(in)) ? n / Pack<T>::kLanes : 0;
  for (int64_t i = first; i < packs; i += step) {
    reinterpret_cast<Pack<T>*>(out)[i] = apply<T>(op, reinterpret_cast<const Pack<In>*>(in)[i]...);
  }
  for (int64_t i = packs * Pack<T>::kLanes + first; i < n; i += step) {
    narrow(out[i], op(widen(in[i])...));
  }
}

template <typename T>
__global__ void silu_and_mul_kernel(T* out, const T* in, int64_t rows, int64_t width) {
  for (int64_t row = blockIdx.y; row < rows; row += gridDim.y) {
    const T* gate = in + row * 2 * width;
    transform(SiluAndMul{}, width, out + row * width, gate, gate + width);
  }
}

template <typename T, typename Op>
__global__ void gelu_kernel(T* out, const T* in, int64_t n) {
  transform(Op{}, n, out, in);
}

int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }

struct Geometry {
  dim3 grid;
  dim3 block;
};

// One thread per pack where the limits allow; the kernels loop over the rest.
template <typename T>
Geometry geometry(int64_t rows, int64_t width) {
  const int64_t packs = ceil_div(width, Pack<T>::kLanes);
  const int64_t threads = std::min(ceil_div(packs, kWarp) * kWarp, kMaxThreads);
  const int64_t blocks = std::min(ceil_div(packs, threads), kMaxBlocks);
  return {dim3(static_cast<unsigned>(blocks), static_cast<unsigned>(std::min(rows, kMaxBlocks))),
          dim3(static_cast<unsigned>(threads))};
}

template <typename T>
cudaError_t launch_silu_and_mul(void* out, const void* in, int64_t rows, int64_t width,
                                cudaStream_t stream) {
  const Geometry g = geometry<T>(rows, width);
  silu_and_mul_kernel<T><<<g.grid, g.block, 0, stream>>>(static_cast<T*>(out),
                                                         static_cast<const T*>(in), rows, width);
  return cudaGetLastError();
}

template <typename T>
cudaError_t launch_gelu(void* out, const void* in, int64_t n, GeluForm form, cudaStream_t stream) {
  const Geometry g = geometry<T>(1, n);
  T* typed_out = static_cast<T*>(out);
  const T* typed_in = static_cast<const T*>(in);
  if (form == GeluForm::kErf) {
    gelu_kernel<T, GeluErf><<<g.grid, g.block, 0, stream>>>(typed_out, typed_in, n);
  } else {
    gelu_kernel<T, GeluTanh><<<g.grid, g.block, 0, stream>>>(typed_out, typed_in, n);
  }
  return cudaGetLastError();
}

}  // namespace

cudaError_t silu_and_mul(void* out, const void* in, int64_t rows, int64_t width, Dtype dtype,
                         cudaStream_t stream) {
  if (rows == 0 || width == 0) return cudaSuccess;
  switch (dtype) {
    case Dtype::kFloat32:
      return launch_silu_and_mul<float>(out, in, rows, width, stream);
    case Dtype::kFloat16:
      return launch_silu_and_mul<__half>(out, in, rows, width, stream);
    case Dtype::kBFloat16:
      return launch_silu_and_mul<__nv_bfloat16>(out, in, rows, width, stream);
  }
  return cudaErrorInvalidValue;
}

cudaError_t gelu(void* out, const void* in, int64_t n, GeluForm form, Dtype dtype,
                 cudaStream_t stream) {
  if (n == 0) return cudaSuccess;
  switch (dtype) {
    case Dtype::kFloat32:
      return launch_gelu<float>(out, in, n, form, stream);
    case Dtype::kFloat16:
      return launch_gelu<__half>(out, in, n, form, stream);
    case Dtype::kBFloat16:
      return launch_gelu<__nv_bfloat16>(out, in, n, form, stream);
  }
  return cudaErrorInvalidValue;
}

}  // namespace activation
