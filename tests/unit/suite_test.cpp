#include "testing/suite.hpp"

#include "support.hpp"

namespace km {
namespace {

using SuiteImports = WithFolder;

TEST_F(SuiteImports, AreThoseThatAlwaysRun) {
  write_file(dir / "tests/test_a.py", R"("""
import kernels
"""
import pytest, torch.nn
try:
    import kernels
except ImportError:
    pass
)");
  EXPECT_THAT(load_suite(dir, {}).imports, ElementsAre("torch"));
}

}  // namespace
}  // namespace km
