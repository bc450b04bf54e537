// Shortens the text of one device pass, without changing what the compiler makes of it.
//
// nvcc reads a unit once for the host and once for each arch. Nearly all of that text is library
// code that the kernels never use. The host pass stays whole, so the compiler has accepted the
// unit, and a device pass may lose library text that the host pass has too:
//
//   narrowing  drops a declaration that no kept text can look up (needed.hpp)
//   slicing    empties a host function whose body nothing but a call can observe
//
// Nothing here resolves an overload. What lookup could find stays, and the compiler chooses.
//
// Dropped code can still matter through what it would have instantiated: a kernel, or the first
// spelling of a type's name. The compiler is made to check both, by guards.hpp.
// docs/shortcuts.md has the whole argument.
#pragma once

#include <string>
#include <string_view>

namespace km {

struct Cuts {
  bool narrowing = false;
  bool slicing = false;
  std::string library;  // headers whose paths begin so count as a system's
  bool any() const { return narrowing || slicing; }
};

// What `cut_device_pass` needs to know of the host pass's text.
std::string digest_host_pass(std::string_view preprocessed, const Cuts& cuts = {});

// Throws an Error that says why, if the text must stay whole.
std::string cut_device_pass(std::string_view preprocessed, std::string_view host_digest,
                            const Cuts& cuts);

}  // namespace km
