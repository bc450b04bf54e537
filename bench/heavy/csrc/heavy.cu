// A template-heavy unit with no Torch header: CUB's block sort, for many types and tile sizes.
#include <cstdint>
#include <cub/block/block_load.cuh>
#include <cub/block/block_radix_sort.cuh>
#include <cub/block/block_store.cuh>

namespace {

template <class T, int Threads, int Items>
__global__ void sort_tile(T* data) {
  using Sort = cub::BlockRadixSort<T, Threads, Items>;
  __shared__ typename Sort::TempStorage storage;
  T* tile = data + int64_t{blockIdx.x} * Threads * Items;
  T items[Items];
  cub::LoadDirectBlocked(threadIdx.x, tile, items);
  Sort(storage).Sort(items);
  cub::StoreDirectBlocked(threadIdx.x, tile, items);
}

template <class T, int Threads, int Items>
bool launch_if(void* data, int64_t count, int tile) {
  if (tile != Threads * Items) return false;
  sort_tile<T, Threads, Items><<<count / tile, Threads>>>(static_cast<T*>(data));
  return true;
}

template <class T, int... Items>
bool launch(void* data, int64_t count, int tile) {
  return (launch_if<T, 128, Items>(data, count, tile) || ...);
}

template <class... T>
bool by_size(void* data, int64_t count, int size, int tile) {
  return ((size == sizeof(T) && launch<T, 1, 2, 4, 6, 8, 12, 16, 24>(data, count, tile)) || ...);
}

}  // namespace

bool launch_sort_tiles(void* data, int64_t count, int element_size, int tile) {
  return by_size<int8_t, int16_t, int32_t, int64_t>(data, count, element_size, tile);
}
