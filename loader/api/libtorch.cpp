#include "loader/api/libtorch.hpp"

#include <link.h>

#include <map>

#include "formats/gpu_support.hpp"
#include "loader/failure.hpp"
#include "loader/symbols.hpp"

namespace km::loader {
namespace {

constexpr const char* kTorchCore = "libtorch_cpu.so";

using BuildOptions = std::map<std::string, std::string>;

std::optional<Version> version_option(const BuildOptions& options, const char* key) {
  const auto found = options.find(key);
  if (found == options.end()) return std::nullopt;
  return Version::parse(found->second.substr(0, found->second.find_first_not_of("0123456789.")));
}

}  // namespace

Machine describe_libtorch() {
  Machine machine = this_machine();
  void* torch = loaded_library(kTorchCore);
  // caffe2::GetBuildOptions, which holds what torch.version does.
  if (const auto options =
          symbol_in<const BuildOptions&()>(torch, "_ZN6caffe215GetBuildOptionsB5cxx11Ev")) {
    machine.torch = version_option(options(), "TORCH_VERSION");
    machine.cuda = version_option(options(), "CUDA_VERSION");
  } else if (symbol_in<void()>(torch, "_ZN6caffe215GetBuildOptionsEv") != nullptr) {
    machine.torch_abi = StringAbi::cxx98;
  }
  if (machine.torch) return machine;
  // The stable ABI's answer, should a later Torch drop that function.
  if (const auto abi = symbol_in<uint64_t()>(torch, "aoti_torch_abi_version"))
    machine.torch = Version(static_cast<int>(abi() >> 56), static_cast<int>(abi() >> 48 & 255));
  int number = 0;
  const auto runtime = symbol_in<int(int*)>(torch, "cudaRuntimeGetVersion");
  if (runtime != nullptr && runtime(&number) == 0) machine.cuda = cuda_version_of(number);
  return machine;
}

void load_from_libtorch(const Strings& needed) {
  void* torch = loaded_library(kTorchCore);
  link_map* map = nullptr;
  if (torch == nullptr || dlinfo(torch, RTLD_DI_LINKMAP, &map) != 0) return;
  const fs::path dir = fs::path(map->l_name).parent_path();
  for (const std::string& name : needed) {
    if (loaded_library(name) != nullptr || !is_file(dir / name)) continue;
    // As in Python, where kernels count on cuBLAS and OpenMP without naming them.
    if (dlopen((dir / name).c_str(), RTLD_NOW | RTLD_GLOBAL) == nullptr)
      throw Misfit(fmt::format("needs {}, which does not load: {}", name, dlerror()));
  }
}

}  // namespace km::loader
