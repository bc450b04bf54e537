// What `wheel` tells the launchers of one cell, and what they tell it.
#pragma once

#include <array>

#include "base/process.hpp"
#include "formats/arch.hpp"

namespace km {

// Both name files in memory.
inline constexpr const char* kOrdersVariable = "KERNMILL_ORDERS";
inline constexpr const char* kLedgerVariable = "KERNMILL_LEDGER";

struct Orders {
  std::string cc;
  std::string cxx;
  std::string nvcc;     // empty in a cell without CUDA
  std::string runtime;  // the folder that `make_runtime_kit` has filled, if compilers are pinned
  std::string project;  // its copy
  Archs archs;
  Archs known;               // all that nvcc can compile for
  int standard = 0;          // the oldest C++ that Torch's headers take
  bool archs_named = false;  // by the user, so that they also replace a script's own
  bool plain = false;
  Environment secrets;  // that launchers need, and the project's scripts do not get

  bool pinned() const { return !runtime.empty(); }
  std::string json() const;
  static Orders parse(std::string_view json);
};

enum class Event {
  link,          // its subject is the build id; the detail says why the file must not ship
  archs,         // a script's own, which were replaced
  cpu,           // a flag for instructions that not every CPU has; the detail is a source
  cpu_of_probe,  // the same, where it counts only if a binary holds a record of that flag
  standard,      // a script's own, which was too old; the detail is the one used
  ahead,         // a command that runs before its turn; the detail is its source
  torch,         // a name that the stand-in lacks
};

void tell_ledger(Event event, const std::string& subject, const std::string& detail = {});

class Ledger {
 public:
  Ledger() = default;
  explicit Ledger(std::string_view text);
  // Details by subject.
  const std::map<std::string, std::string>& of(Event event) const;

 private:
  std::array<std::map<std::string, std::string>, 7> events_;
};

}  // namespace km
