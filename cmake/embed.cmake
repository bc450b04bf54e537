# Turns the files under data/, and the libraries of src/preload, into embedded_files.cpp, so that the binary stands alone.
file(STRINGS data_files.txt listing ENCODING UTF-8)
string(REPLACE "\\;" ";" files "${listing}")
set(entries "")
foreach(path IN LISTS files PRELOAD LAUNCH_HOOK GUEST)
  file(RELATIVE_PATH name "${ROOT}" "${path}")
  if(path STREQUAL PRELOAD)
    set(name preload.so)
  elseif(path STREQUAL LAUNCH_HOOK)
    set(name launch_hook.so)
  elseif(path STREQUAL GUEST)
    set(name guest.so)
  endif()
  file(READ "${path}" hex HEX)
  file(SIZE "${path}" size)
  string(REGEX REPLACE "(..)" "\\\\x\\1" bytes "${hex}")
  string(APPEND entries "    {\"${name}\", {\"${bytes}\", ${size}}},\n")
endforeach()
file(WRITE embedded_files.cpp "#include \"base/embedded.hpp\"
std::span<const km::EmbeddedFile> km::embedded_files() {
  static constexpr EmbeddedFile files[] = {
${entries}  };
  return files;
}
")
