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

using GlobExpansion = WithFolder;

TEST_F(GlobExpansion, ListsFilesOnceAndInOrder) {
  for (const char* name : {"p/b.cu", "p/a/a.cu", "p/a/a.h", "p/build/c.cu", "q/d.cu"}) {
    write_file(dir / name, "");
  }
  const auto enter = [](const fs::path& folder) { return folder.filename() != "build"; };
  EXPECT_THAT(expand_glob(dir / "p", "**/**/*.cu", enter), ElementsAre("a/a.cu", "b.cu"));
  EXPECT_THAT(expand_glob(dir / "p", "build/*", enter), ElementsAre("build/c.cu"));
  EXPECT_THAT(expand_glob(dir / "p", "a/**"), ElementsAre("a/a.cu", "a/a.h"));
  EXPECT_THAT(expand_glob(dir / "p", "../q/*.cu"), ElementsAre("../q/d.cu"));
  EXPECT_THAT(expand_glob(dir / "p", "a"), IsEmpty());
}

TEST_F(GlobExpansion, EndsAtALinkThatLeadsBack) {
  write_file(dir / "a/x.cu", "");
  fs::create_directory_symlink("..", dir / "a/up");
  EXPECT_THAT(expand_glob(dir, "**/*.cu"), ElementsAre("a/x.cu"));
}

}  // namespace
}  // namespace km
