#include "plan/matrix.hpp"

#include "base/machine.hpp"
#include "plan/local_selection.hpp"
#include "project/build_toml.hpp"
#include "support.hpp"

namespace km {
namespace {

constexpr const char* kHead = R"(
[general]
name = "my-op"
version = 1
edition = 5
license = "MIT"
backends = ["cuda"]
[torch]
src = ["binding.cpp", "binding.h"]
)";

std::string table(const std::string& label, const std::string& rest = "") {
  return fmt::format("[kernel.{0}]\nbackend = 'cuda'\ndepends = []\n{1}{2}\n", label,
                     has(rest, "src") ? "" : fmt::format("src = ['{}.cu']\n", label), rest);
}

Project parse(const std::string& text) { return parse_build_toml(parse_toml(text, "build.toml")); }

class Planning : public testing::Test {
 protected:
  // Variant names, without the common tail.
  Strings plan(const std::string& rest, const Selection& selection) {
    project = parse(kHead + rest);
    matrix = plan_matrix(project, versions, selection);
    Strings names;
    for (const Cell& cell : matrix.cells) {
      names.push_back(replace_all(cell.variant.name(), "-" + host_cpu() + "-linux", ""));
    }
    return names;
  }
  Strings reasons() const {
    Strings all;
    for (const LeftOut& entry : matrix.left_out) all.push_back(entry.reason);
    return all;
  }

  Table versions = builtin_table();
  Project project;
  Matrix matrix;
};

TEST_F(Planning, EachTorchGetsItsOwnToolkitsAndStandard) {
  EXPECT_THAT(plan(table("k"), {{.torch = {{2, 15}, {2, 8}}}}),
              ElementsAre("torch28-cxx11-cu126", "torch28-cxx11-cu128", "torch28-cxx11-cu129",
                          "torch215-cxx11-cu130", "torch215-cxx11-cu132"));
  EXPECT_EQ(matrix.cells.front().binaries[0].standard, 17);
  EXPECT_EQ(matrix.cells.back().binaries[0].standard, 20);
  EXPECT_EQ(matrix.cells.back().needs.torch->str(), "2.15.0");
}

TEST_F(Planning, BoundsLeaveCellsOutWithTheReason) {
  EXPECT_THAT(
      plan("maxver = '2.9'\n[general.cuda]\nminver = '12.8'\n" + table("k"),
           {{.torch = {{2, 8}, *Version::parse("2.9.1"), {2, 10}}, .cuda = {{12, 6}, {13, 0}}}}),
      ElementsAre("torch29-cxx11-cu130"));
  EXPECT_EQ(matrix.cells[0].needs.torch->str(), "2.9.1");
  EXPECT_THAT(reasons(), testing::IsSupersetOf({"the project needs CUDA 12.8 or later",
                                                "Torch 2.8 is not published for CUDA 13",
                                                "the project allows Torch up to 2.9"}));
}

TEST_F(Planning, TheNewestTorchOfEachToolkitBuildsTheStableVariant) {
  EXPECT_THAT(plan("stable-abi = '2.10'\n" + table("k"), {{.torch = {{2, 9}, {2, 14}, {2, 15}}}}),
              ElementsAre("torch-stable-abi210-cu126", "torch-stable-abi210-cu130",
                          "torch-stable-abi210-cu132"));
  EXPECT_EQ(matrix.cells[0].needs.torch, Version(2, 14));
  EXPECT_EQ(matrix.cells[1].needs.torch, Version(2, 15));
  EXPECT_THAT(reasons(), ElementsAre("its headers come with Torch 2.10 or later"));
}

TEST_F(Planning, ASharedFileGetsTheFlagsAndArchsOfEveryTable) {
  plan(table("a", "src = ['./s.cu']\ncuda-capabilities = ['8.0']\ncuda-flags = ['-Xptxas', '-v']") +
           table("b",
                 "src = ['s.cu']\ncuda-capabilities = ['9.0a']\ncuda-flags = ['-Xptxas', '-O2']") +
           table("c", "cuda-minver = '13.2'"),
       {{.torch = {{2, 12}}, .cuda = {{13, 0}}}});
  const Cell& cell = matrix.cells.at(0);
  ASSERT_EQ(cell.binaries[0].units.size(), 2U);
  EXPECT_THAT(cell.binaries[0].units[1].flags, ElementsAre("-Xptxas", "-v", "-Xptxas", "-O2"));
  EXPECT_THAT(to_strings(cell.archs()), ElementsAre("8.0", "9.0a"));
  EXPECT_THAT(cell.notes, ElementsAre("[kernel.c] is left out: it needs CUDA 13.2"));
}

TEST_F(Planning, ArchsReplaceTheDefaultAndNarrowATablesOwn) {
  plan(table("a") + table("b", "cuda-capabilities = ['8.0', '8.9']"),
       {{.torch = {{2, 12}}, .cuda = {{12, 6}, {13, 0}}, .archs = {{90}, {120}}}});
  const Cell& cell = matrix.cells.at(0);
  EXPECT_THAT(to_strings(cell.binaries[0].units[1].archs), ElementsAre("9.0"));
  EXPECT_THAT(to_strings(cell.binaries[0].units[2].archs), ElementsAre("8.0"));
  EXPECT_THAT(cell.notes, ElementsAre(HasSubstr("arch 12.0 is left out"),
                                      "[kernel.b] has no code for 9.0: it is for 8.0 8.9"));
}

TEST_F(Planning, ATableWithNoBuildableArchIsAnError) {
  EXPECT_THAT(
      error_of([&] { plan(table("k", "cuda-capabilities = ['10.0a']"), {{.cuda = {{12, 6}}}}); }),
      HasSubstr(
          "build.toml:14: `kernel.k.cuda-capabilities` has no arch that is built with CUDA 12.6"));
}

TEST_F(Planning, AVariantsNameMayLieOutsideTheDefaultMatrix) {
  const std::string tail = "-" + host_cpu() + "-linux";
  EXPECT_THAT(plan(table("k"), {.variants = {"torch211-cxx11-cu129" + tail}}),
              ElementsAre("torch211-cxx11-cu129"));
  EXPECT_THAT(error_of([&] { plan(table("k"), {.variants = {"torch212-cu130" + tail}}); }),
              HasSubstr("did you mean `torch212-cxx11-cu130"));
}

TEST_F(Planning, TheHostDecidesTheVersions) {
  HostFacts host{{.torch = Version(2, 99), .cuda = Version(13, 0)}, Version(13, 9)};
  EXPECT_THAT(plan(table("k"), {.host = host}), ElementsAre("torch299-cxx11-cu139"));
  EXPECT_THAT(error_of([&] { plan(table("k"), {.axes = {.torch = {{2, 12}}}, .host = host}); }),
              HasSubstr("Torch 2.12 was asked for, but this machine has 2.99"));
  host.nvcc = Version(12, 8);
  EXPECT_THAT(plan(table("k"), {.host = host}), IsEmpty());
  EXPECT_THAT(reasons(), ElementsAre(HasSubstr("not a build for CUDA 12")));
}

TEST_F(Planning, LocalIsOneCellForTheActiveTorchAndGpu) {
  project = parse(kHead + table("k"));
  const HostFacts active{{.torch = Version(2, 13), .cuda = Version(13, 2)}};
  EXPECT_THAT(plan(table("k"), select_local(project, versions, {}, active, {{89}})),
              ElementsAre("torch213-cxx11-cu132"));
  EXPECT_THAT(to_strings(matrix.cells[0].archs()), ElementsAre("8.9"));
}

TEST_F(Planning, UsersExtendTheVersionTable) {
  const Selection future{{.torch = {{3, 0}}}};
  EXPECT_THAT(error_of([&] { plan(table("k"), future); }),
              HasSubstr("add a [torch.\"3.0\"] entry"));
  versions.merge(parse_toml(
      "[torch.'3.0']\ncuda = ['14.0']\n[cuda.'14.0']\nmax-gcc = 16\narchs = ['13.0']", "t"));
  EXPECT_THAT(plan(table("k"), future), ElementsAre("torch30-cxx11-cu140"));
}

TEST(BuildToml, OldEditionsAreRecognised) {
  EXPECT_EQ(parse("[general]\nname = 'old_op'\nbackends = ['cpu']").name, "old-op");
  EXPECT_EQ(parse("[general]\nname = 'op'\nbackends = ['cpu']").edition, 3);
  EXPECT_EQ(parse(replace_all(kHead, "edition = 5", "")).edition, 4);
}

TEST(BuildToml, FaultsNameTheLineTheKeyAndTheFix) {
  const auto fault = [](const std::string& text) { return error_of([&] { parse(text); }); };
  EXPECT_EQ(fault(kHead + table("k", "cuda_flags = []")),
            "build.toml:14: `kernel.k.cuda_flags` is not a known key | did you mean `cuda-flags`?");
  EXPECT_EQ(fault(replace_all(kHead, "my-op", "My_Op")),
            "build.toml:3: `general.name` cannot be \"My_Op\" | write \"my-op\"");
  EXPECT_EQ(
      fault(replace_all(kHead, "license = \"MIT\"", "")),
      "build.toml:2: `general.license` is missing | add `license = \"Apache-2.0\"` to [general]");
  EXPECT_THAT(fault(kHead + table("k", "src = ['../k.cu']")), HasSubstr("outside the project"));
  EXPECT_THAT(fault(kHead + table("k", "hip-flags = []")),
              HasSubstr("only for tables with `backend = \"rocm\"`"));
  EXPECT_THAT(fault(kHead + std::string("[torch-noarch]")),
              HasSubstr("cannot stand beside [torch]"));
}

}  // namespace
}  // namespace km
