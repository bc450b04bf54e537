#include "cli/kernel_flags.hpp"

#include "base/console.hpp"
#include "pipeline/settings.hpp"
#include "testing/python.hpp"

namespace km::cli {
namespace {

Value rejections_json(const std::vector<loader::Rejection>& rejections) {
  Value list = Value::list();
  for (const auto& [variant, reason] : rejections)
    list.push(Value::table().set("variant", variant).set("reason", reason));
  return list;
}

}  // namespace

void add_kernel_flags(Subcommand command, KernelFlags& flags) {
  const auto key_of = [](std::string_view names) {
    return replace_all(names.substr(names.rfind("--") + 2), "-", "_");
  };
  const auto option = [&](const char* names, const char* value_name, const char* help) {
    command.option(names, flags.values[key_of(names)], help).value_name(value_name);
  };
  const auto flag = [&](const char* name, const char* help) {
    command.flag(name, flags.switches[key_of(name)], help);
  };
  option("--version", "N", "The repository's version (default: its highest)");
  option("--revision", "REV", "A branch, tag or commit instead");
  option("--lock", "FILE", "Take the commit from this kernels.lock");
  option("--torch", "VERSION", "Like 2.12, or none (default: that of python3)");
  option("--cuda", "VERSION", "Like 12.8 (default: that of Torch, else what the driver serves)");
  option("--gpu", "ARCH", "A compute capability like 9.0, or none (default: this machine's)");
  option("--driver", "VERSION", "Like 580, or the CUDA that it serves");
  option("--glibc", "VERSION", "Like 2.28 (default: this machine's)");
  option("--cpu", "NAME", "x86_64 or aarch64 (default: this machine's)");
  option("--backend", "NAME", "cpu, cuda, or as in a variant's name, like rocm71");
  option("--torch-abi", "ABI", "cxx11 (default) or cxx98");
  option("--tvm-ffi", "VERSION", "Like 0.1, or none");
  option("--variant", "NAME", "Consider only this one");
  option("--cache", "DIR", "In place of the Hub client's cache");
  option("-j,--jobs", "N", "Downloads at a time (default: 8)");
  command.flag("--native", flags.native, "Only variants that libkernmill can load without Python");
  command.flag("--no-check-arch", flags.no_check_arch, "Do not hold a variant's archs to the GPU");
  flag("--require-digests", "Refuse a kernel that has none");
  flag("--trust-remote-code", "Accept a publisher that the Hub does not call trusted");
  flag("--offline", "Use only the cache");
}

loader::Request kernel_request(const KernelFlags& flags) {
  loader::Request request{.source = flags.source,
                          .or_newest = true,
                          .python = !flags.native,
                          .check_arch = !flags.no_check_arch};
  for (const auto& [key, value] : flags.values) {
    if (!value.empty()) request.set(key, value);
  }
  for (const auto& [key, is_set] : flags.switches) {
    if (is_set) request.set(key, "true");
  }
  request.on_warning = console::warning;
  request.on_progress = [](std::string_view text) {
    console::status({fmt::format("downloading: {}", text)});
  };
  return request;
}

loader::System target_system(const loader::Request& request) {
  const auto python =
      request.torch.given ? std::nullopt : probe_python("python3", false, {"apache-tvm-ffi"});
  Machine machine = python ? python->machine : this_machine();
  // A program that uses libkernmill brings its own TVM-FFI.
  machine.tvm_ffi = machine.tvm_ffi.value_or(Version(0, 1));
  return loader::describe_system(request, machine);
}

Value resolution_json(const loader::Resolution& found) {
  return Value::table()
      .set("name", found.metadata.name)
      .set("variant", found.variant)
      .set("id", found.metadata.id)
      .set("commit", found.commit)
      .set("path", found.contents ? Value(found.contents->dir.string()) : Value())
      .set("verified", found.contents && found.contents->had_digests)
      .set("rejected", rejections_json(found.others));
}

int run_with_kernels(const KernelFlags& flags, const std::function<void()>& work) try {
  work();
  return 0;
} catch (const loader::Failure& failure) {
  if (failure.code() == KERNMILL_NOT_FOUND) throw InputError(failure.what(), failure.hint());
  if (failure.code() != KERNMILL_NO_VARIANT) throw;
  console::status({});
  console::error(failure.what(), failure.hint());
  if (flags.json) {
    print(to_json(Value::table()
                      .set("error", failure.what())
                      .set("hint", failure.hint())
                      .set("rejected", rejections_json(failure.rejections()))));
  }
  return 1;
}

}  // namespace km::cli
