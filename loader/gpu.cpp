#include "loader/gpu.hpp"

#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <set>

#include "base/files.hpp"
#include "formats/gpu_support.hpp"
#include "loader/symbols.hpp"

namespace km::loader {
namespace {

constexpr int kNoGpu = 0;  // in place of a capability such as 90

// NVIDIA's functions give 0 for success. -1 if there is no such function.
template <class... Args>
int call_in(void* library, const char* name, Args... args) {
  const auto function = symbol_in<int(Args...)>(library, name);
  return function == nullptr ? -1 : function(args...);
}

// CUDA must have been started.
int ask_cuda(void* cuda, std::optional<int> index) {
  constexpr int kCapabilityMajor = 75;
  constexpr int kCapabilityMinor = 76;
  int device = 0;
  int major = 0;
  int minor = 0;
  const bool found = ((!index && call_in(cuda, "cuCtxGetDevice", &device) == 0) ||
                      call_in(cuda, "cuDeviceGet", &device, index.value_or(0)) == 0) &&
                     call_in(cuda, "cuDeviceGetAttribute", &major, kCapabilityMajor, device) == 0 &&
                     call_in(cuda, "cuDeviceGetAttribute", &minor, kCapabilityMinor, device) == 0;
  return found ? major * 10 + minor : kNoGpu;
}

// Of all the machine's GPUs. Empty if NVML cannot say.
std::vector<int> capabilities_by_nvml() {
  void* nvml = dlopen("libnvidia-ml.so.1", RTLD_LAZY | RTLD_LOCAL);
  if (call_in(nvml, "nvmlInit_v2") != 0) return {};
  std::vector<int> all;
  unsigned count = 0;
  call_in(nvml, "nvmlDeviceGetCount_v2", &count);
  for (unsigned i = 0; i < count; ++i) {
    void* device = nullptr;
    int major = 0;
    int minor = 0;
    if (call_in(nvml, "nvmlDeviceGetHandleByIndex_v2", i, &device) == 0 &&
        call_in(nvml, "nvmlDeviceGetCudaComputeCapability", device, &major, &minor) == 0)
      all.push_back(major * 10 + minor);
  }
  call_in(nvml, "nvmlShutdown");
  return all.size() == count ? all : std::vector<int>();
}

// NVML numbers GPUs in another order than CUDA, and ignores CUDA_VISIBLE_DEVICES. So it can tell
// only where all are alike, and that variable is a plain list of numbers.
std::optional<int> ask_nvml(int index) {
  const char* visible = std::getenv("CUDA_VISIBLE_DEVICES");  // NOLINT(concurrency-mt-unsafe)
  if (visible != nullptr && is_one_of(visible, {"", "-1"})) return kNoGpu;
  const std::vector<int> all = capabilities_by_nvml();
  if (std::set(all.begin(), all.end()).size() != 1) return std::nullopt;
  std::set<uint64_t> chosen;
  for (const std::string& entry : split(visible == nullptr ? "" : visible, ",")) {
    const auto number = parse_number(entry);
    if (!number || *number >= all.size() || !chosen.insert(*number).second) return std::nullopt;
  }
  const size_t count = visible == nullptr ? all.size() : chosen.size();
  return static_cast<size_t>(index) < count ? std::optional(all[0]) : std::nullopt;
}

int ask_cuda_in_child(void* cuda, std::optional<int> index) {
  constexpr unsigned kMostSeconds = 120;
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) throw_errno("ask for", "the GPU");
  const Fd reader(ends[0]);
  Fd writer(ends[1]);
  const pid_t child = fork();
  if (child < 0) throw_errno("ask for", "the GPU");
  int capability = kNoGpu;
  if (child == 0) {
    std::signal(SIGALRM, SIG_DFL);
    alarm(kMostSeconds);
    if (call_in(cuda, "cuInit", 0U) == 0) capability = ask_cuda(cuda, index);
    _exit(write(writer.get(), &capability, sizeof capability) < 0 ? 1 : 0);
  }
  writer = Fd();
  while (read(reader.get(), &capability, sizeof capability) < 0 && errno == EINTR) {
  }
  while (waitpid(child, nullptr, 0) < 0 && errno == EINTR) {
  }
  return capability;
}

}  // namespace

std::optional<Gpu> find_gpu(std::optional<int> index) {
  constexpr int kNotInitialized = 3;
  void* cuda = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_LOCAL);
  int first = 0;
  std::optional<int> capability = call_in(cuda, "cuDeviceGet", &first, 0) == kNotInitialized
                                      ? ask_nvml(index.value_or(0))
                                      : ask_cuda(cuda, index);
  if (!capability) capability = ask_cuda_in_child(cuda, index);
  int version = 0;
  if (capability == kNoGpu || call_in(cuda, "cuDriverGetVersion", &version) != 0)
    return std::nullopt;
  return Gpu{Arch{*capability}, cuda_version_of(version)};
}

}  // namespace km::loader
