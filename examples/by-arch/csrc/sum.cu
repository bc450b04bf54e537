#include <cuda_runtime.h>

#include "platform.h"

#ifdef HAS_HOPPER
void launch_cluster_sum(const int* values, int count, int* total);
#endif

namespace {

__global__ void plain_sum(const int* values, int count, int* total) {
  int sum = 0;
  for (int i = threadIdx.x; i < count; i += blockDim.x) sum += values[i];
  atomicAdd(total, sum);
}

}  // namespace

// The kernel that serves a GPU of this compute capability.
extern "C" const char* kernel_for(int major, int minor) {
#ifdef HAS_HOPPER
  if (major == 9 && minor == 0) return "cluster";
#endif
  return "plain";
}

// Returns CUDA's error code.
extern "C" int sum(const int* values, int count, int* total) {
  cudaDeviceProp gpu;
  int* buffer = nullptr;  // the total, and then the values
  cudaError_t error = cudaGetDeviceProperties(&gpu, 0);
  if (error == cudaSuccess) error = cudaMalloc(&buffer, platform_whole_pages((count + 1L) * 4));
  if (error != cudaSuccess) return error;
  cudaMemset(buffer, 0, sizeof(int));
  cudaMemcpy(buffer + 1, values, count * sizeof(int), cudaMemcpyHostToDevice);
  if (kernel_for(gpu.major, gpu.minor)[0] == 'p') {
    plain_sum<<<1, 256>>>(buffer + 1, count, buffer);
  } else {
#ifdef HAS_HOPPER
    launch_cluster_sum(buffer + 1, count, buffer);
#endif
  }
  cudaMemcpy(total, buffer, sizeof(int), cudaMemcpyDeviceToHost);
  cudaFree(buffer);
  return cudaGetLastError();
}
