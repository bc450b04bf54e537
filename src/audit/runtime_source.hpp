// Finds the real exports that an artifact's imports must be held to, fetching them where it may.
#pragma once

#include "audit/artifact.hpp"
#include "audit/runtime.hpp"
#include "toolchain/host.hpp"
#include "toolchain/store.hpp"
#include "toolchain/table.hpp"

namespace km {

struct SourceOptions {
  bool offline = false;
  bool host = false;      // only the active Python's packages
  bool demanded = false;  // the user named the Torch versions, so lacking one is a failure
};

class RuntimeSource {
 public:
  explicit RuntimeSource(const SourceOptions& options);

  // One for each Torch that is claimed, or a single one without Torch. Whatever cannot be had
  // becomes a `not-checked` finding.
  std::vector<Runtime> runtimes_for(const Artifact& artifact, Findings& findings);
  // Why the last artifact lacked a Torch to be held to; empty if it did not.
  const Strings& torch_gaps() const { return torch_gaps_; }

 private:
  std::vector<Version> torch_versions(const Artifact& artifact, const std::string& platform);
  void add_torch(Runtime& runtime, const Version& version, const std::string& platform);
  // Where PyPI's Torch has no CUDA for this CPU, that of another CPU has the same.
  void add_torch_cuda(Runtime& runtime, const std::string& cpu);
  void add_tvm_ffi(Runtime& runtime, const std::string& cpu);
  void add_cuda(Runtime& runtime, const Version& version);
  const HostFacts& active();
  // Empty unless it is installed.
  fs::path installed(const std::string& name);

  SourceOptions options_;
  Store store_;
  Table table_;
  Strings torch_gaps_;
  std::optional<HostFacts> active_;
  std::optional<std::vector<Installed>> installed_;
};

// Adds what a binary was built against.
void add_toolchain(Runtime& runtime, const Toolchain& toolchain, const Needs& needs);

}  // namespace km
