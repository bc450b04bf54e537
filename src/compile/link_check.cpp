#include "compile/link_check.hpp"

#include <cctype>
#include <map>

#include "base/error.hpp"
#include "compile/link_steps.hpp"
#include "formats/manylinux.hpp"

namespace km {
namespace {

bool is_torch_cxx(const std::string& spelled) {
  // The function's own name, not its parameters, nor a class such as `float::`.
  const std::string name = " " + spelled.substr(0, spelled.find('('));
  return has_any(name, {" at::", " c10::", " c10d::", " torch::", " caffe2::"});
}

// Libraries that Python and Torch have loaded by then, and that projects use without linking.
bool comes_with_the_process(const std::string& name) {
  const bool driver = name.size() > 2 && name.starts_with("cu") && std::isupper(name[2]) != 0;
  return driver || starts_with_any(name, {"Py", "_Py", "GOMP_", "omp_", "cublas", "cusparse",
                                          "cusolver", "curand", "cufft", "cudnn", "nvrtc", "nccl"});
}

std::string listed(const Strings& names) {
  constexpr size_t kShown = 12;
  std::string text;
  for (size_t i = 0; i < std::min(names.size(), kShown); ++i) text += "\n  " + names[i];
  if (names.size() > kShown) text += fmt::format("\n  and {} more", names.size() - kShown);
  return text;
}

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

std::string check_imports(const std::vector<ElfSymbol>& imports, const ImportRules& rules) {
  // By the problem and its way out.
  std::map<std::pair<std::string, std::string>, Strings> faults;
  Strings unknown;
  for (const ElfSymbol& symbol : imports) {
    const std::string& name = symbol.name;
    const std::string spelled = demangle(name);
    if (!symbol.version.empty()) {
      if (!rules.manylinux || Policy::at({2, 28}, "x86_64")->offers(symbol.version)) continue;
      faults[{"is too new for manylinux_2_28", "use an older interface"}].push_back(
          fmt::format("{} ({})", spelled, symbol.version));
    } else if (rules.stable_abi && is_torch_cxx(spelled) && !has(spelled, "torch::stable::")) {
      faults[{"is not part of Torch's stable ABI",
              "use only torch/csrc/stable and torch/headeronly, or drop `stable-abi`"}]
          .push_back(spelled);
    } else if (symbol.weak || rules.offered.contains(name) || comes_with_the_process(name)) {
      continue;
    } else if (is_torch_cxx(spelled) ||
               starts_with_any(name, {"aoti_torch_", "torch_", "TVMFFI"})) {
      faults[{rules.framework + " does not export for this backend",
              "use an exported function, or bound the version with `minver` and `maxver`"}]
          .push_back(spelled);
    } else if (starts_with_any(name, {"_Z", "cuda", "__cuda", "__fatbinwrap"})) {
      faults[{"nothing defines", "add the file that defines it to a `src` list of this backend"}]
          .push_back(spelled);
    } else {
      unknown.push_back(name);
    }
  }
  Strings problems;
  Strings hints;
  for (const auto& [fault, names] : faults) {
    problems.push_back(fmt::format("the library imports what {}:{}", fault.first, listed(names)));
    hints.push_back(fault.second);
  }
  if (!faults.empty()) throw Error(join(problems, "\n"), join(hints, "; "));
  if (unknown.empty()) return {};
  return "warning: the kernel will load only where another library defines these:" +
         listed(unknown);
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

StepId add_link_check(Graph& graph, const Target& target, StepId link, FileDigests& digests) {
  const Sdk& sdk = target.toolchain.framework;
  const ImportRules rules{.framework = sdk.title,
                          .stable_abi = target.cell.variant.framework == Framework::torch_stable,
                          .manylinux = target.toolchain.pinned()};
  const std::vector<SdkLibrary> libraries = framework_libraries(target);
  Step step = new_step(target, "link-check", "library");
  step.argv = {"link-check", target.program, framework_name(target.cell.variant.framework),
               sdk.tree.seal};
  for (const SdkLibrary& library : libraries) {
    step.argv.push_back(sdk.tree.seal.empty() ? digests.of(library.symbols) : library.soname);
  }
  step.inputs = {{"library.so", Output{link, 0}}, {"link.map", Output{link, 1}}};
  step.action = [rules, libraries](const fs::path& dir) {
    ImportRules full = rules;
    for (const SdkLibrary& library : libraries) {
      const Strings names = exported_symbols(library.symbols);
      full.offered.insert(names.begin(), names.end());
    }
    if (rules.manylinux) check_archive_members(parse_link_map(read_file(dir / "link.map")));
    return check_imports(read_elf(dir / "library.so").imports, full);
  };
  return add_step(graph, std::move(step));
}

}  // namespace km
