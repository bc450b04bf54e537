// Compiled by NVRTC on the user's machine, with EXPRESSION defined.
extern "C" __global__ void elementwise(float* out, const float* in, long long n) {
  const long long i = static_cast<long long>(blockIdx.x) * blockDim.x + threadIdx.x;
  if (i >= n) return;
  const float x = in[i];
  out[i] = EXPRESSION;
}
