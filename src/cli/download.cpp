#include <set>

#include "base/console.hpp"
#include "cli/commands.hpp"
#include "cli/kernel_flags.hpp"
#include "loader/kernels_lock.hpp"
#include "pipeline/settings.hpp"

namespace km::cli {
namespace {

struct DownloadFlags {
  KernelFlags kernel;
  bool all_variants = false;
};

std::vector<Dependency> named_kernels(const loader::Request& request) {
  if (!request.source.empty()) return {{request.source, request.version, request.revision}};
  if (request.lock.empty() || request.version || !request.revision.empty()) {
    throw InputError("no repository is named",
                     "give OWNER/NAME, or --lock kernels.lock alone for all that it lists");
  }
  std::vector<Dependency> kernels;
  for (const auto& locked : loader::read_kernels_lock(request.lock))
    append_new(kernels, {locked.wanted});
  return kernels;
}

void download_kernels(const DownloadFlags& flags) {
  loader::Request request = kernel_request(flags.kernel);
  std::vector<Dependency> kernels = named_kernels(request);
  const loader::System system = flags.all_variants ? loader::System() : target_system(request);
  const size_t named = kernels.size();
  Value list = Value::list();
  std::set<fs::path> folders;
  // It grows by what these depend on, which the Python client loads with them.
  for (size_t i = 0; i < kernels.size(); ++i) {
    request.source = kernels[i].repository;
    request.version = kernels[i].version;
    request.revision = kernels[i].revision;
    if (i >= named) request.variant.clear();
    const auto fetched = flags.all_variants ? loader::fetch_every_variant(request)
                                            : std::vector{loader::resolve(request, system)};
    console::status({});
    for (const loader::Resolution& found : fetched) {
      if (!folders.insert(found.contents->dir).second) continue;
      if (request.python) append_new(kernels, found.metadata.dependencies);
      list.push(resolution_json(found).set("source", request.source));
      if (!flags.kernel.json) print(found.contents->dir.string());
    }
  }
  if (flags.kernel.json) print(to_json(Value::table().set("format", 1).set("kernels", list)));
}

}  // namespace

void add_download(Subcommand root) {
  const auto flags = std::make_shared<DownloadFlags>();
  const Subcommand command = root.command(
      "download", "Fetch a kernel into the cache that Python and libkernmill share",
      flags->kernel.json,
      [=] { return run_with_kernels(flags->kernel, [&] { download_kernels(*flags); }); });
  command.option("REPO", flags->kernel.source, "OWNER/NAME (default: all that --lock lists)");
  add_kernel_flags(command, flags->kernel);
  command.flag("--all-variants", flags->all_variants, "Not only the one that fits")
      .excludes("--variant");
}

}  // namespace km::cli
