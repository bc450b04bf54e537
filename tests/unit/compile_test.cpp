#include <elf.h>

#include "compilers/nvcc_split.hpp"
#include "pipeline/link_runtime.hpp"
#include "support.hpp"

namespace km {
namespace {

constexpr const char* kCxx = "_gcc/bin/x86_64-conda-linux-gnu-g++";

// What each toolkit printed for archs 8.0 and 9.0+PTX.
std::string recorded(const std::string& version) {
  return read_file(FIXTURES "/nvcc/" + version + ".txt");
}

NvccSplit split_text(const std::string& text) {
  return split_nvcc_plan(parse_nvcc_plan(text), kCxx, "_src/k.cu");
}

TEST(NvccPlan, EveryToolkitSplitsIntoTheSameSteps) {
  for (const char* version : {"11.8", "12.6", "12.8", "12.9", "13.0", "13.1", "13.2"}) {
    const NvccSplit split = split_text(recorded(version));
    ASSERT_EQ(split.obstacle, "") << version;
    Strings steps;
    for (const SubStep& step : split.steps) {
      steps.emplace_back(trim(step.kind + " " + step.detail));
      EXPECT_THAT(join(step.argv, " "), Not(testing::ContainsRegex("gen_module_id|/checkout/")));
    }
    EXPECT_THAT(steps, testing::UnorderedElementsAre(
                           "preprocess host", "cudafe++", "preprocess compute_80",
                           "cicc compute_80", "ptxas sm_80", "preprocess compute_90",
                           "cicc compute_90", "ptxas sm_90", "fatbinary", "host"))
        << version;
    EXPECT_EQ(split.steps.back().inputs.size(), 3U) << version;
  }
}

TEST(NvccPlan, AnythingUnfamiliarIsAnObstacle) {
  const std::string plan = recorded("13.0");
  const auto obstacle = [&](const char* from, const char* to) {
    return split_text(replace_all(plan, from, to)).obstacle;
  };
  EXPECT_THAT(obstacle("#$ ptxas", "#$ newtool"), HasSubstr("it runs newtool"));
  EXPECT_THAT(obstacle("#$ fatbinary", "#$ -- Filter Dependencies -- > x\n#$ fatbinary"),
              HasSubstr("Filter"));
  EXPECT_THAT(obstacle("$CICC_PATH", "$UNSET"), HasSubstr("it has the line"));
  EXPECT_THAT(obstacle("--orig_src_path_name", "--renamed"),
              HasSubstr("has no --orig_src_path_name"));
  EXPECT_THAT(obstacle("file=k.compute_80.cubin", "file=other.cubin"),
              HasSubstr("nothing in it writes other.cubin"));
  EXPECT_THAT(split_text("").obstacle, HasSubstr("it makes no object"));
}

TEST(NvccPlan, WordsAreUnquotedAsTheShellWould) {
  const NvccPlan plan = parse_nvcc_plan(R"(#$ P=a b
#$ "dir"/gcc -D "X=\"a b\\n\"" "$P/x" 'q"' "")");
  EXPECT_THAT(plan.commands.at(0),
              ElementsAre("dir/gcc", "-D", R"(X="a b\n")", "a b/x", "q\"", ""));
}

TEST(NvccPlan, ModuleIdsDifferBetweenUnitsOfOneName) {
  EXPECT_NE(module_id("a/k.cu"), module_id("b/k.cu"));
  EXPECT_THAT(module_id("é x.cu"), testing::MatchesRegex("_[0-9a-f]{8}_7____x_cu_[0-9a-f]{8}"));
}

TEST(Stubs, OfferTheNewestVersionUnderTheCeiling) {
  const StubSource stub = stub_source({{"wait", "GLIBCXX_3.4.30"},
                                       {"wait", "GLIBCXX_3.4.11", false, true},
                                       {"fresh", "GLIBCXX_3.4.26"},
                                       {"cout", "GLIBCXX_3.4", false, false, STT_OBJECT, 272}});
  EXPECT_EQ(stub.version_script, "GLIBCXX_3.4 { cout; };\nGLIBCXX_3.4.11 { wait; };\n");
  EXPECT_THAT(stub.assembly, testing::AllOf(HasSubstr(".size cout,272"), Not(HasSubstr("fresh"))));
}

TEST(LinkCheck, RefusesArchiveMembersWithState) {
  const auto fault = [](const char* member) {
    return error_of(
        [&] { check_archive_members({{"libstdc++.a", member, "obj/a.o", "std::f()"}}); });
  };
  EXPECT_EQ(fault("lt4-string-inst.o"), "no error");
  EXPECT_THAT(fault("lt2-cow-string-inst.o"), HasSubstr("`std::f()` is newer"));
}

}  // namespace
}  // namespace km
