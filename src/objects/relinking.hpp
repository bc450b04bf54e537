// A device link (`-rdc`) leaves only machine code in the fatbin that is loaded. For another GPU the
// driver links anew, if every relocatable fatbin has PTX that runs there.
#pragma once

#include "objects/fatbin.hpp"

namespace km {

struct PtxCode {
  Arch arch;
  Version version;
  auto operator<=>(const PtxCode&) const = default;
};

class Relinking {
 public:
  void add(const Fatbin& relocatable);
  // As good as PTX of the whole link. Empty before the first fatbin.
  const std::vector<PtxCode>& ptx() const { return ptx_; }

 private:
  std::vector<PtxCode> ptx_;
  bool started_ = false;
};

}  // namespace km
