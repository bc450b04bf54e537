// People write a flag's path from the project's folder, but compilers run elsewhere.
#pragma once

#include "project/project.hpp"

namespace km {

// Puts `{root}/` before each relative path in the project's flags that leads somewhere from there.
// Any other stays, since `-include cstdint`, for one, is searched for. The response files of gcc
// and the linker are first replaced by their words, which may be such paths.
void root_flag_paths(Project& project);

enum class FlagsFor { gcc, nvcc, linker };
// The same for one list. The files that it reads join `response_files`.
Strings rooted_flags(Strings flags, const Project& project, FlagsFor tool,
                     Strings* response_files = nullptr);

// With the words of each response file after the flag that names it.
Strings with_response_files(const Strings& flags, const fs::path& root);

}  // namespace km
