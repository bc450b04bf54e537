#include <sys/mman.h>
#include <unistd.h>

#include <cstdlib>

#include "base/error.hpp"
#include "base/zip_reader.hpp"

namespace {

void read_member(const km::ZipReader& zip, const km::ZipMember& member) {
  if (zip.find(member.name) == nullptr) std::abort();
  std::string bytes;
  zip.read(member, [&](std::string_view piece) {
    bytes += piece;
    if (bytes.size() > member.size) std::abort();
  });
  if (bytes.size() != member.size || zip.read_start(member, 9) != bytes.substr(0, 9)) std::abort();
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const km::Fd file(memfd_create("zip", 0));
  if (write(file.get(), data, size) != static_cast<ssize_t>(size)) std::abort();
  try {
    const km::ZipReader zip(fmt::format("/proc/self/fd/{}", file.get()));
    for (const km::ZipMember& member : zip.members()) read_member(zip, member);
  } catch (const km::InputError&) {
    // The one way to refuse a file.
  }
  return 0;
}
