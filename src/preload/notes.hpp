// The file that the tracer writes: for each event, one byte of its kind, a path and a NUL.
#pragma once

namespace km {

// Names the file, which must exist.
inline constexpr const char* kTraceVariable = "KERNMILL_TRACE_FILE";

enum class TraceNote : char { read = 'r', missing = 'm', written = 'w', file_time = 't' };

}  // namespace km
