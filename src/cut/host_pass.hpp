// What the host pass, which a compiler reads whole, vouches for in a device pass.
#pragma once

#include "cut/sight.hpp"

namespace km {

class HostPass {
 public:
  // A digest is a sorted set of hashes.
  static std::string digest(const UnitText& host);
  HostPass(std::string_view digest, const UnitText& device);

  // Whether it has a library's declaration, with the same text in the same place.
  bool has(uint32_t declaration) const { return holds(text_.fingerprint(declaration)); }
  // Whether the unit's host code is the same in both passes, and so asks the same of templates.
  bool has_own_code() const;
  // It vouches for library text only in its own surroundings. So this marks the text that spells a
  // name which the unit declares otherwise in this pass. Throws an Error if any text may be hit.
  void mark_what_meets_other_names(const Sight& sight, std::vector<bool>& declarations) const;

 private:
  bool holds(uint64_t print) const { return std::ranges::binary_search(prints_, print); }

  const UnitText& text_;
  std::vector<uint64_t> prints_;
};

}  // namespace km
