#include "formats/cuda_libraries.hpp"

#include <array>

namespace km {
namespace {

struct Library {
  std::string_view name;
  std::string_view part;   // of the `nvidia` package; empty for the driver's
  bool in_toolkit = true;  // from CUDA 13 on, those share one folder
};

constexpr std::array<Library, 16> kLibraries{{{"cuda", ""},
                                              {"nvidia-ml", ""},
                                              {"cudart", "cuda_runtime"},
                                              {"nvrtc", "cuda_nvrtc"},
                                              {"cupti", "cuda_cupti"},
                                              {"cublas", "cublas"},
                                              {"cublasLt", "cublas"},
                                              {"cufft", "cufft"},
                                              {"cufile", "cufile"},
                                              {"curand", "curand"},
                                              {"cusolver", "cusolver"},
                                              {"cusparse", "cusparse"},
                                              {"nvJitLink", "nvjitlink"},
                                              {"nccl", "nccl", false},
                                              {"cudnn", "cudnn", false},
                                              {"nvshmem_host", "nvshmem", false}}};

const Library* find_library(std::string_view name) {
  if (name.starts_with("lib") && has(name, ".so")) name = name.substr(3, name.find(".so") - 3);
  const auto* found = std::ranges::find(kLibraries, name, &Library::name);
  return found == kLibraries.end() ? nullptr : found;
}

}  // namespace

bool is_cuda_library(const std::string& name) { return find_library(name) != nullptr; }

std::string cuda_library_folder(const std::string& name, int cuda_major) {
  const Library* library = find_library(name);
  if (library == nullptr || library->part.empty()) return {};
  return library->in_toolkit && cuda_major >= 13 ? fmt::format("nvidia/cu{}/lib", cuda_major)
                                                 : fmt::format("nvidia/{}/lib", library->part);
}

}  // namespace km
