// Earlier archs have no clusters, and cannot compile this file.
#include <cooperative_groups.h>

namespace {

__global__ void __cluster_dims__(CLUSTER_SIZE, 1, 1)
    cluster_sum(const int* values, int count, int* total) {
  const auto cluster = cooperative_groups::this_cluster();
  __shared__ int shared;
  if (threadIdx.x == 0) shared = 0;
  cluster.sync();
  int sum = 0;
  for (int i = cluster.thread_rank(); i < count; i += cluster.num_threads()) sum += values[i];
  atomicAdd(cluster.map_shared_rank(&shared, 0), sum);
  cluster.sync();
  if (cluster.thread_rank() == 0) *total = shared;
}

}  // namespace

void launch_cluster_sum(const int* values, int count, int* total) {
  cluster_sum<<<CLUSTER_SIZE, 256>>>(values, count, total);
}
