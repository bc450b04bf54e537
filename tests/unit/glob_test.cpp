#include "base/glob.hpp"

#include "support.hpp"

namespace km {
namespace {

TEST(Globs, StayWithinANameUnlessDoubled) {
  EXPECT_TRUE(glob_matches("csrc/*.c[ux]", "csrc/a.cu"));
  EXPECT_FALSE(glob_matches("csrc/*.cu", "csrc/a/b.cu"));
  EXPECT_TRUE(glob_matches("./csrc/**/?.cu", "csrc/b.cu"));
  EXPECT_TRUE(glob_matches("csrc/**/?.cu", "csrc/a/a/b.cu"));
  EXPECT_FALSE(glob_matches("[!a]*", "abc"));
  EXPECT_TRUE(glob_matches("a[1]/*", "a[1]/x"));
  EXPECT_FALSE(glob_matches("csrc", "csrc/a.cu"));
  EXPECT_TRUE(glob_covers("csrc", "csrc/a.cu"));
  EXPECT_FALSE(glob_covers("csrc", "csrc2/a.cu"));
}

class Links : public WithFolder {};

TEST_F(Links, LeadBackOnlyToAFolderAboveThem) {
  write_file(dir / "a/x.cu", "");
  fs::create_directory_symlink("..", dir / "a/up");
  fs::create_directory_symlink("a", dir / "beside");
  EXPECT_TRUE(leads_back(dir / "a/up"));
  EXPECT_FALSE(leads_back(dir / "beside"));
}

}  // namespace
}  // namespace km
