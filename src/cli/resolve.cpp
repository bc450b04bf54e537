#include "base/console.hpp"
#include "base/utf8.hpp"
#include "cli/commands.hpp"
#include "cli/kernel_flags.hpp"
#include "pipeline/settings.hpp"

namespace km::cli {
namespace {

struct ResolveFlags {
  KernelFlags kernel;
  bool explain = false;
};

void resolve_kernel(const ResolveFlags& flags) {
  const loader::Request request = kernel_request(flags.kernel);
  const loader::System system = target_system(request);
  const loader::Resolution found = loader::resolve(request, system, {.download = false});
  console::status({});
  if (flags.explain) {
    console::print("for " + system.str());
    for (const auto& [variant, reason] : found.others)
      console::print(printable(fmt::format("  {} {}", variant, reason), 1000));
  }
  print(flags.kernel.json ? to_json(resolution_json(found).set("format", 1)) : found.variant);
}

}  // namespace

void add_resolve(Subcommand root) {
  const auto flags = std::make_shared<ResolveFlags>();
  const Subcommand command = root.command(
      "resolve", "Print the variant that fits a system, or why none does", flags->kernel.json,
      [=] { return run_with_kernels(flags->kernel, [&] { resolve_kernel(*flags); }); });
  command.option("PATH_OR_REPO", flags->kernel.source, "A folder, a wheel or OWNER/NAME")
      .required();
  command.flag("--explain", flags->explain, "Also say why each other variant is not chosen");
  add_kernel_flags(command, flags->kernel);
}

}  // namespace km::cli
