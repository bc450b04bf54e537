#include "publish/github.hpp"
#include "publish/workflow_signature.hpp"
#include "support.hpp"

namespace km {
namespace {

// Even a sparse file of this size takes seconds to hash.
TEST(GitHubLimits, AFileMustBeUnder2GiB) {
  const auto refusal = [](uint64_t size) {
    Shipment shipment{.name = "demo", .files = {DistFile::named("demo-1.0.tar.gz").value()}};
    shipment.files[0].size = size;
    const GitHubSettings settings{
        .repository = "acme/demo", .api_url = "http://127.0.0.1", .tag = "v1.0"};
    return error_of([&] { GitHub(shipment, settings, {}).check(); });
  };
  constexpr uint64_t kLimit = uint64_t{2} << 30;
  EXPECT_EQ(refusal(kLimit - 1), "no error");
  EXPECT_THAT(refusal(kLimit), HasSubstr("GitHub takes only files under 2 GiB"));
}

TEST(WorkflowSignature, OfFormat1IsStillKnown) {
  const std::string text = read_file(FIXTURES "/publish/format-1/workflow.yml");
  EXPECT_TRUE(is_untouched_workflow(text));
  EXPECT_FALSE(is_untouched_workflow(text + "# mine\n"));
}

}  // namespace
}  // namespace km
