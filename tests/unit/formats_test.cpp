#include <random>

#include "compat/claims.hpp"
#include "compilers/includes.hpp"
#include "compilers/tool_output.hpp"
#include "formats/cuda_libraries.hpp"
#include "formats/lockfile.hpp"
#include "formats/variant.hpp"
#include "objects/elf.hpp"
#include "package/card.hpp"
#include "package/card_template.hpp"
#include "support.hpp"

namespace km {
namespace {

Archs archs(std::string_view text) {
  Archs list;
  for (const std::string& word : split(text, " ")) list.push_back(Arch::parse(word).value());
  return list;
}
std::string text(const Archs& list) { return join(to_strings(list), " "); }

TEST(Versions, CompareByNumberAndKeepTheirSpelling) {
  EXPECT_LT(Version::parse("2.9"), Version::parse("2.10"));
  EXPECT_EQ(Version::parse("2.10.0"), Version::parse("2.10"));
  EXPECT_EQ(Version::parse("2.10.0")->str(), "2.10.0");
  EXPECT_EQ(parse_cuda_version("cu128"), Version(12, 8));
  for (const char* bad : {"", "2.", ".2", "2..1", "2.x", "-1", "1.2.3.4.5"})
    EXPECT_FALSE(Version::parse(bad)) << bad;
}

TEST(Archs, ParseInEverySpelling) {
  EXPECT_EQ(text(archs("9.0a sm_90a 90 100f 12.0+ptx")), "9.0a 9.0a 9.0 10.0f 12.0+PTX");
  for (const char* bad : {"", "9", "9.", "9.00", "gfx90a", "9.0b", "8.0a", "9.0f"})
    EXPECT_FALSE(Arch::parse(bad)) << bad;
}

TEST(Archs, APlainOneGoesOnlyIfItsTwinServesAllItsGpus) {
  const auto select = [](const char* listed) { return text(select_archs(archs(listed))); };
  EXPECT_EQ(select("8.0 9.0 9.0a"), "8.0 9.0a");
  EXPECT_EQ(select("9.0+PTX 9.0a"), "9.0+PTX 9.0a");
  EXPECT_EQ(select("10.0 10.0a 10.3a"), "10.0 10.0a 10.3a");
  EXPECT_EQ(select("12.0 12.0f"), "12.0f");
}

TEST(Archs, NarrowToWhatServesTheGpu) {
  const auto narrow = [](const char* own, const char* wanted) {
    return text(narrow_archs(archs(own), archs(wanted)));
  };
  EXPECT_EQ(narrow("8.0 8.9 9.0a", "9.0"), "9.0a");
  EXPECT_EQ(narrow("8.0 8.9 9.0a", "8.6"), "8.0");
  EXPECT_EQ(narrow("9.0 10.0f", "10.3"), "10.0f");
  EXPECT_EQ(narrow("10.0a 12.0a", "9.0"), "10.0a");
  EXPECT_EQ(narrow("8.0 8.7", "8.9"), "8.0");
  EXPECT_EQ(narrow("7.5+PTX 8.6", "8.7"), "7.5+PTX");
  EXPECT_EQ(narrow("8.0 12.0", "12.0+PTX"), "12.0+PTX");
}

TEST(Variants, RoundTrip) {
  for (const char* name :
       {"torch213-cxx11-cu130-x86_64-linux", "torch28-cxx11-cpu-aarch64-linux",
        "torch-stable-abi210-cu126-x86_64-linux", "tvm-ffi01-cu130-x86_64-linux"}) {
    EXPECT_EQ(parse_variant(name).value().name(), name);
  }
  EXPECT_EQ(parse_variant("torch210-cxx11-cpu-x86_64-linux")->version, Version(2, 10));
  EXPECT_FALSE(parse_variant("torch213-metal-aarch64-darwin"));
  EXPECT_EQ((Variant{.framework = Framework::noarch, .backend = "cann"}.name()), "torch-cann");
}

TEST(Documents, ANumberIsNeverTakenForAVersion) {
  const Value document = parse_toml("\n[t]\nv = [\"é\", 2.10]\n", "f.toml");
  EXPECT_EQ(error_of([&] { document.find("t").find("v").items()[1].version(); }),
            "f.toml:3: `t.v` must be a string | write \"2.10\", in quotes");
}

TEST(Documents, SyntaxErrorsShowTheLine) {
  EXPECT_THAT(error_of([] { parse_toml("a = 1\nb = oops\n", "f.toml"); }),
              testing::AllOf(HasSubstr("f.toml:2: not valid TOML"), HasSubstr("b = oops")));
}

TEST(Documents, JsonKeepsTextAsText) {
  const std::string tricky = "quote \" slash \\ line \n é";
  EXPECT_EQ(parse_json(to_json(Value::table().set("k", tricky)), "j").find("k").string(), tricky);
}

TEST(Documents, JsonHasOneLayoutWhetherOrNotAPartIsFrozen) {
  const Value part = Value::table()
                         .set("twice", 1)
                         .set("texts", Strings{"a", "line\n\x01\x7f é \xff"})
                         .set("\"empty\"", Value::list().push(Value::table()).push(Value::list()))
                         .set("twice", 1.5)
                         .set("rest", Value::list().push(true).push(Value()).push(-7));
  const std::string expected = R"([
  {
    "twice": 1.5,
    "texts": [
      "a",
      "line\n\u0001)"
                               "\x7f é \uFFFD"
                               R"("
    ],
    "\"empty\"": [
      {},
      []
    ],
    "rest": [
      true,
      null,
      -7
    ]
  }
]
)";
  EXPECT_EQ(to_json(Value::list().push(part)), expected);
  EXPECT_EQ(to_json(Value::list().push(frozen_json(part))), expected);
}

TEST(LockFile, FormatOneOpensWhole) {
  const std::string stored = read_file(FIXTURES "/lock/format-1.toml");
  const Lock lock = parse_lock(parse_toml(stored, "kernmill.lock"));
  EXPECT_EQ(lock.at("torch-2.11.0-x86_64").packages.at(0).build,
            "cp312-cp312-manylinux_2_28_x86_64");
  EXPECT_EQ(format_lock(lock), stored);
}

TEST(LockFile, RefusesWhatWouldBecomeAFlagOrAPath) {
  const std::string stored = read_file(FIXTURES "/lock/format-1.toml");
  for (const char* name : {"\"--index-url\"", "\"../x\""}) {
    const std::string edited = replace_all(stored, "\"torch\"", name);
    EXPECT_THAT(error_of([&] { parse_lock(parse_toml(edited, "l")); }), HasSubstr("cannot be"));
  }
}

TEST(ToolOutput, DepfilesUnescape) {
  EXPECT_THAT(parse_depfile("t: a\\ b.h c$$d.h \\\n e\\#f.h\nother: g.h\n"),
              ElementsAre("a b.h", "c$d.h", "e#f.h"));
}

TEST(ToolOutput, TheSearchListLeavesTheLog) {
  std::string log =
      "ignoring nonexistent directory \"later\"\n#include \"...\" search starts here:\n q\n"
      "#include <...> search starts here:\n a b\nEnd of search list.\nx.c:1: warning: w\n 1 | x\n";
  EXPECT_THAT(take_search_list(log).value(), ElementsAre("later", "q", "a b"));
  EXPECT_EQ(log, "x.c:1: warning: w\n 1 | x\n");
  EXPECT_FALSE(take_search_list(log));
}

TEST(ToolOutput, LinkMapsNameMembersAndTheirCause) {
  const auto uses = parse_link_map(
      "d/other.a(x.o)\n\nCross Reference Table\n\nSymbol    File\n"
      "_Z1fv     d/libstdc++.a(fs_path.o)\n          obj/a b.o\n          d/libstdc++.a(fs_ops.o)\n"
      "_Z1gv     obj/a b.o\n          obj/c.o\n");
  ASSERT_EQ(uses.size(), 2U);
  EXPECT_EQ(join({uses[0].archive, uses[0].member, uses[0].wanted_by, uses[0].symbol}, "|"),
            "libstdc++.a|fs_path.o|obj/a b.o|_Z1fv");
  EXPECT_EQ(uses[1].wanted_by, "libstdc++.a(fs_ops.o)");
}

TEST(Includes, FindsDirectivesAndTests) {
  const Includes found = scan_includes(
      "#include <a>\n#  include_next /* c */ \"b\"\n#if LIB_HAS_INCLUDE( <c> )\n// we include "
      "it\n");
  EXPECT_THAT(found.angled, ElementsAre("c", "a"));
  EXPECT_THAT(found.quoted, ElementsAre("b"));
  EXPECT_FALSE(found.computed);
  EXPECT_TRUE(scan_includes("#include NAME\n").computed);
  const Includes rare =
      scan_includes("#inc\\\r\nlude \"a\"\n%:include \"b\"\n#import \"c\"\n// # import x");
  EXPECT_THAT(rare.quoted, ElementsAre("a", "b", "c"));
  EXPECT_FALSE(rare.computed);
}

TEST(Cards, RenderLoopsBranchesAndIndexes) {
  const Value values =
      Value::table().set("fs", Strings{"a", "{{ b }}"}).set("none", Strings{}).set("v", 2);
  EXPECT_EQ(render_template("## {{ fs[0] }} v{{v}}\r\n{% for f in fs %}\n- {{ f }}\n{% endfor %}\n"
                            "{% if none %}x{% elif not none %}y{% else %}z{% endif %}{# note #}",
                            values, "CARD.md"),
            "## a v2\n- a\n- {{ b }}\ny");
  EXPECT_THAT(error_of([&] { render_template("\n{{ v | upper }}", values, "CARD.md"); }),
              HasSubstr("CARD.md:2: cannot evaluate `v | upper`"));
  EXPECT_THAT(error_of([&] { render_template("{% if v %}", values, "CARD.md"); }),
              HasSubstr("no `endif`"));
}

TEST(Cards, ReadNamesFromPython) {
  EXPECT_THAT(
      exported_names("x = ['no']\n__all__: list = [\n  \"a\",  # \"b\"\n  'c']\ny = ['no']"),
      ElementsAre("a", "c"));
  EXPECT_THAT(top_level_classes("class A(nn.Module):\n    class B:\nclass C:\n"),
              ElementsAre("A", "C"));
}

TEST(CudaLibraries, LieWhereNvidiasWheelsPutThem) {
  EXPECT_EQ(cuda_library_folder("nvjpeg", 12), "nvidia/nvjpeg/lib");
  EXPECT_EQ(cuda_library_folder("libnvjpeg.so.13", 13), "nvidia/cu13/lib");
  EXPECT_EQ(cuda_library_folder("libnccl.so.2", 13), "nvidia/nccl/lib");
  EXPECT_TRUE(comes_with_toolkit("cuda"));
  EXPECT_EQ(cuda_library_folder("cuda", 13), "");
  // Its folder differs from release to release, so the project names it.
  EXPECT_FALSE(is_cuda_library("cutensor"));
}

}  // namespace
}  // namespace km
