#include "engine/progress.hpp"

#include "support.hpp"

namespace km {
namespace {

TEST(Progress, NumbersStepsThatEndTogetherApart) {
  const Step first{.kind = "cc", .cell = "v", .unit = "a.c"};
  const Step second{.kind = "cc", .cell = "v", .unit = "b.c"};
  Progress progress(/*explain=*/true);
  progress.progress(3, 9, {});
  testing::internal::CaptureStderr();
  progress.finished(first, {.state = Outcome::State::ran});
  progress.finished(second, {.state = Outcome::State::ran});
  EXPECT_THAT(testing::internal::GetCapturedStderr(),
              testing::AllOf(HasSubstr("[4/9] cc a.c"), HasSubstr("[5/9] cc b.c")));
}

}  // namespace
}  // namespace km
