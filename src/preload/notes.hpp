// The memory that a step's programs share with kernmill. A compiler looks for tens of thousands of
// headers, so noting one must cost no system call.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstring>

namespace km {

// Names a file that holds a TraceNotes.
inline constexpr const char* kTraceVariable = "KERNMILL_TRACE_FILE";

// If it is set, a file that is only looked at counts as read, and so does a folder that is listed,
// with a final slash. Compilers' searches are known, and need neither.
inline constexpr const char* kLooksVariable = "KERNMILL_TRACE_LOOKS";
// If it is set, the notes also tell what another machine would need to run the same programs.
inline constexpr const char* kNeedsVariable = "KERNMILL_TRACE_NEEDS";
// Names kernmill's program, for launch_hook.cpp.
inline constexpr const char* kLauncherVariable = "KERNMILL_LAUNCHER";
// Names the file in memory to which the launchers of one run report, for as long as that lasts.
inline constexpr const char* kJournalVariable = "KERNMILL_JOURNAL";
inline constexpr const char* kJournalName = "kernmill-journal";

enum class TraceNote : char {
  read = 'r',
  missing = 'm',
  written = 'w',
  listed = 'l',
  file_time = 't',
  // With kNeedsVariable.
  folder = 'f',
  program = 'p',
  library = 'o',
  loader = 'i'
};

// Its files tell of the machine that a program runs on, and are no input.
inline bool is_of_the_system(const char* path) {
  const auto starts = [&](const char* start) { return strncmp(path, start, strlen(start)) == 0; };
  return starts("/proc/") || starts("/sys/") || (starts("/dev/") && !starts("/dev/shm/"));
}

struct TraceNotes {
  std::atomic<size_t> used;  // past the end of `bytes` if notes were lost
  // For each event, one byte of its kind, a path and a NUL. Untouched pages take no memory.
  char bytes[size_t{64} << 20];
};

}  // namespace km
