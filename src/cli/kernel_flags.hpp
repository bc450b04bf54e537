// The flags of `resolve` and `download`, which are libkernmill's options.
#pragma once

#include "cli/grammar.hpp"
#include "formats/document.hpp"
#include "loader/resolver.hpp"

namespace km::cli {

struct KernelFlags {
  std::string source;
  std::map<std::string, std::string> values;  // by the option's key
  std::map<std::string, bool> switches;
  bool native = false;
  bool no_check_arch = false;
  bool json = false;
};

void add_kernel_flags(Subcommand command, KernelFlags& flags);
loader::Request kernel_request(const KernelFlags& flags);
// What the flags leave open is this machine's, with the frameworks of the active python3.
loader::System target_system(const loader::Request& request);
Value resolution_json(const loader::Resolution& found);
// Runs a command's work, and gives its failures their exit status.
int run_with_kernels(const KernelFlags& flags, const std::function<void()>& work);

}  // namespace km::cli
