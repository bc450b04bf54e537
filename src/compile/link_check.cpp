#include "compile/link_check.hpp"

#include "base/error.hpp"
#include "objects/elf.hpp"

namespace km {
namespace {

bool is_stateless(std::string member) {
  // libtool numbers members of equal name: "lt4-string-inst.o".
  if (member.starts_with("lt")) member.erase(0, member.find('-') + 1);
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

StepId add_link_check(Graph& graph, const Target& target, StepId link) {
  Step step = new_step(target, "link-check", graph[link].unit);
  step.argv = {"link-check", target.program};
  step.inputs = {{"link.map", Output{link, 1}}};
  step.action = [](const fs::path& dir) {
    check_archive_members(parse_link_map(read_file(dir / "link.map")));
    return std::string();
  };
  return add_step(graph, std::move(step));
}

}  // namespace km
