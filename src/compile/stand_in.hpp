// What steps must do besides, where they stand in for another build system's command: give
// `__FILE__` its real paths, list the headers, and leave nothing behind that the compiler would.
//
// Real paths stay out of a compile's key unless they can reach its object. So another checkout only
// preprocesses again.
#pragma once

#include "compile/compile.hpp"

namespace km {

// The mount of the command's working folder, in which a step does not run.
inline constexpr const char* kWorkingMount = "_src_here";
// Of each preprocessing step's outputs. GCC's compile has its own dependency file there.
inline constexpr size_t kHeadersOutput = 1;

// Each of these wraps the step's `inspect`, and does nothing unless `Compile::stands_in` is set.
// `text` is the file that the step writes.
void stand_in_for_preprocessor(Step& step, const Compile& compile, const std::string& text);
// `preprocess` is the step that has read the same source for the host, if there is one.
void stand_in_for_compiler(Step& step, const Compile& compile, std::optional<StepId> preprocess);
void stand_in_for_cicc(Step& step, const Compile& compile, bool is_cut);

// Adds a step to a device pass, so that the `assert` of glibc 2.39 names the real file.
Output with_asked_names(Graph& graph, const Compile& compile, Output text, const std::string& arch);
// With -lineinfo, the fatbin names its source.
void stand_in_for_fatbinary(Step& step, const Compile& compile);

// Reads those outputs. A compile's `depfile` decides, since it may read other headers than -E does.
Strings headers_in(std::string_view list, bool with_system_headers,
                   std::optional<std::string_view> depfile);

}  // namespace km
