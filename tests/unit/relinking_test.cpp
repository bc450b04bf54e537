#include "objects/device_code.hpp"
#include "support.hpp"

namespace km {
namespace {

// Each unit is a list of the archs that it has PTX for.
Strings relinked_archs(const std::vector<Strings>& units) {
  Relinking relinking;
  for (const Strings& archs : units) {
    Fatbin fatbin{{.kind = FatbinEntry::Kind::cubin, .arch = {80}}};
    for (const std::string& arch : archs)
      fatbin.push_back({.kind = FatbinEntry::Kind::ptx, .arch = *Arch::parse(arch)});
    relinking.add(fatbin);
  }
  Strings found;
  for (const PtxCode& code : relinking.ptx()) found.push_back(code.arch.str());
  return found;
}

TEST(Relinking, ServesTheGpusThatEveryUnitServes) {
  EXPECT_EQ(relinked_archs({{"8.0"}, {"9.0"}, {"7.5"}}), Strings{"9.0"});
  EXPECT_EQ(relinked_archs({{"9.0a"}, {"8.0"}}), Strings{"9.0a"});
  EXPECT_EQ(relinked_archs({{"10.3"}, {"10.0f"}}), Strings{"10.3f"});
  EXPECT_EQ(relinked_archs({{"9.0a"}, {"10.0"}}), Strings{});
  EXPECT_EQ(relinked_archs({{"8.0"}, {}, {"8.0"}}), Strings{});
}

}  // namespace
}  // namespace km
