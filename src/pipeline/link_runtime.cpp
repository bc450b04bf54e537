#include "pipeline/link_runtime.hpp"

#include <elf.h>

#include "base/error.hpp"
#include "pypack/manylinux.hpp"

namespace km {
namespace {

bool is_stateless(std::string member) {
  // libtool numbers members of equal name: "lt4-string-inst.o".
  if (member.starts_with("lt")) member.erase(0, member.find('-') + 1);
  // The older ABI has twins. Those of its strings hold the one empty string, which is never freed.
  if (member.starts_with("cow-") && !member.ends_with("string-inst.o")) member.erase(0, 4);
  return is_one_of(member, {"string-inst.o",
                            "wstring-inst.o",
                            "string-io-inst.o",
                            "wstring-io-inst.o",
                            "sstream-inst.o",
                            "fstream-inst.o",
                            "istream-inst.o",
                            "ostream-inst.o",
                            "iostream-inst.o",
                            "istream.o",
                            "istream-string.o",
                            "basic_file.o",
                            "floating_to_chars.o",
                            "floating_from_chars.o",
                            "fs_path.o",
                            "fs_dir.o",
                            "fs_ops.o",
                            "assert_fail.o",
                            "snprintf_lite.o",
                            "random.o",
                            "futex.o"});
}

}  // namespace

StubSource stub_source(const std::vector<ElfSymbol>& exports) {
  const auto rank = [](const ElfSymbol& symbol) {
    return std::pair(!symbol.hidden_version,
                     Version::parse(symbol.version.substr(symbol.version.rfind('_') + 1)));
  };
  // Its limits are the same for both CPUs.
  const Policy policy = *Policy::at({2, 28}, "x86_64");
  std::map<std::string_view, const ElfSymbol*> chosen;
  for (const ElfSymbol& symbol : exports) {
    if (!policy.offers(symbol.version) || is_one_of(symbol.name, {"_init", "_fini"})) continue;
    const ElfSymbol*& best = chosen[symbol.name];
    if (best == nullptr || rank(*best) < rank(symbol)) best = &symbol;
  }
  StubSource stub{".section .note.GNU-stack,\"\",%progbits\n"};
  std::map<std::string_view, std::string> by_version;
  for (const auto& [name, symbol] : chosen) {
    const bool tls = symbol->type == STT_TLS;
    const bool data = tls || symbol->type == STT_OBJECT;
    stub.assembly +=
        fmt::format("{1}\n.globl {0}\n.type {0},%{2}\n.size {0},{3}\n{0}: .zero 8\n", name,
                    tls    ? ".section .tbss,\"awT\",%nobits"
                    : data ? ".data"
                           : ".text",
                    data ? "object" : "function", data ? symbol->size : 8);
    if (!symbol->version.empty()) by_version[symbol->version] += fmt::format(" {};", name);
  }
  for (const auto& [version, names] : by_version) {
    stub.version_script += fmt::format("{} {{{} }};\n", version, names);
  }
  return stub;
}

void check_archive_members(const std::vector<ArchiveUse>& uses) {
  const ArchiveUse* fault = nullptr;
  for (const ArchiveUse& use : uses) {
    if (use.archive != "libstdc++.a" || is_stateless(use.member)) continue;
    // It uses the default memory resource only for a temporary of its own.
    if (use.member == "memory_resource.o" && use.wanted_by == "libstdc++.a(floating_from_chars.o)")
      continue;
    // The project's own use says more than what that drags in.
    if (fault == nullptr || fault->wanted_by.starts_with("libstdc++.a")) fault = &use;
  }
  if (fault != nullptr) {
    throw Error(
        fmt::format("`{}` is newer than the libstdc++ of manylinux_2_28\n"
                    "  used by {}\n"
                    "  it cannot be linked statically: {} has state that a process must share",
                    demangle(fault->symbol), fault->wanted_by, fault->member),
        "do without it, or build for this machine alone with `--toolchain host`");
  }
}

StepId add_link_check(Graph& graph, const Goal& goal, StepId link) {
  Step step = new_step(goal, "link-check", graph[link].unit);
  step.argv = {"link-check", goal.program};
  step.inputs = {{"link.map", Output{link, 1}}};
  step.action = [](const fs::path& dir) {
    check_archive_members(parse_link_map(read_file(dir / "link.map")));
    return std::string();
  };
  return add_step(graph, std::move(step));
}

}  // namespace km
