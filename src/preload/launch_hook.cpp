// `kernmill run` preloads this into every program of a build. In a compiler, it starts the launcher
// in its place. So it does not matter how the build found that compiler, or what wraps it.
#include <sys/auxv.h>
#include <unistd.h>

#include <climits>
#include <cstdlib>
#include <cstring>

#include "preload/notes.hpp"

namespace {

// Like `x86_64-linux-gnu-g++-13`.
bool names_compiler(char* name) {
  char* last = strrchr(name, '-');
  if (last != nullptr && last[1 + strspn(last + 1, "0123456789.")] == 0) {
    *last = 0;
    last = strrchr(name, '-');
  }
  const char* tool = last == nullptr ? name : last + 1;
  const char* const compilers[] = {"nvcc", "gcc", "g++", "cc", "c++"};
  for (const char* compiler : compilers) {
    if (strcmp(tool, compiler) == 0) return true;
  }
  return false;
}

bool run_goes_on() {
  const char* journal = getenv(km::kJournalVariable);
  char name[PATH_MAX] = "";
  return journal != nullptr && readlink(journal, name, sizeof(name) - 1) > 0 &&
         strstr(name, km::kJournalName) != nullptr;
}

[[gnu::constructor]] void launch(int argc, char** argv) {
  char* launcher = getenv(km::kLauncherVariable);
  char program[PATH_MAX] = "";
  if (launcher == nullptr || argc < 1 ||
      readlink("/proc/self/exe", program, sizeof(program) - 1) <= 0 ||
      !names_compiler(strrchr(program, '/') + 1) || !run_goes_on())
    return;
  auto** words = static_cast<char**>(calloc(argc + 3, sizeof(char*)));
  if (words == nullptr) return;
  char command[] = "cc";
  words[0] = launcher;
  words[1] = command;
  // GCC finds its parts from the path that it was started by.
  words[2] = reinterpret_cast<char*>(getauxval(AT_EXECFN));  // NOLINT(performance-no-int-to-ptr)
  for (int i = 1; i < argc; ++i) words[i + 2] = argv[i];
  execv(launcher, words);
  free(static_cast<void*>(words));
}

}  // namespace
