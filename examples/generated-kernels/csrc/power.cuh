#pragma once

template <int Exponent>
__global__ void power_kernel(float* x, long count) {
  const long i = blockIdx.x * static_cast<long>(blockDim.x) + threadIdx.x;
  if (i >= count) return;
  float result = 1;
#pragma unroll
  for (int step = 0; step < Exponent; ++step) result *= x[i];
  x[i] = result;
}

template <int Exponent>
int launch_power(float* x, long count, void* stream) {
  constexpr int kThreads = 256;
  if (count == 0) return cudaSuccess;
  const auto blocks = static_cast<unsigned>((count + kThreads - 1) / kThreads);
  power_kernel<Exponent><<<blocks, kThreads, 0, static_cast<cudaStream_t>(stream)>>>(x, count);
  return cudaGetLastError();
}
