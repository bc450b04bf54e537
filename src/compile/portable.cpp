#include "compile/portable.hpp"

#include "compile/gcc_steps.hpp"

namespace km {
namespace {

std::shared_ptr<Portable> gcc_with(const Strings& argv, Strings rehearsal) {
  // A worker's CPU is another.
  if (!native_cpu(argv).empty()) return nullptr;
  // A rehearsal does not get as far as the assembler.
  Strings greeting{"-c", "-x", "assembler", "/dev/null", "-o", "empty.o"};
  if (contains(argv, "-no-canonical-prefixes")) greeting.emplace_back("-no-canonical-prefixes");
  return std::make_shared<Portable>(Portable{greeting, std::move(rehearsal), {}, {kDepfile}});
}

std::string include_line(std::string_view file) { return fmt::format("#include \"{}\"\n", file); }

// Its two large inputs are preprocessed already, but for these lines. The stub is small.
std::shared_ptr<Portable> host_compile(const SubStep& host) {
  const auto portable = gcc_with(host.argv, {"-E"});
  if (!portable) return nullptr;
  const std::string& source = host.inputs.at(0).second;
  const std::string& stub = host.inputs.at(1).second;
  const std::string& fatbin = host.inputs.at(2).second;
  // GCC spells a header's path in another way if a system header includes it.
  const std::string runtime =
      "#define __CUDA_INCLUDE_COMPILER_INTERNAL_HEADERS__\n# 1 \"system\" 3\n" +
      include_line("crt/host_runtime.h");
  portable->stand_ins = {{source, runtime + "# 1 \"own\"\n" + include_line(stub)},
                         {fatbin, include_line("fatbinary_section.h")}};
  return portable;
}

}  // namespace

std::shared_ptr<const Portable> portable_tool(const Compile& compile, const SubStep& sub) {
  if (sub.kind == "preprocess") return nullptr;
  if (sub.kind == "host") return host_compile(sub);
  Portable tool{.greeting = {"--version"}};
  // Such PTX may name the folder that it was made in.
  const bool names_files =
      !spelling_of(compile.command.flags, kLineInfo | kDebugs | kSteersCicc).empty();
  if (sub.kind == "cicc" && (names_files || compile.stands_in))
    tool.inspected = {sub.outputs[0].second};
  return std::make_shared<Portable>(std::move(tool));
}

std::shared_ptr<const Portable> portable_gcc(const Invocation& command) {
  // In C a pragma can define macros, which -E would not see. And C is quick to parse.
  return gcc_with(command.with({}), command.language == Language::c
                                        ? Strings{"-fsyntax-only"}
                                        : Strings{"-E", "-fpch-preprocess"});
}

}  // namespace km
