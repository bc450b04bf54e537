#include <random>

#include "compile/slice_check.hpp"
#include "cut/launches.hpp"
#include "cut/narrow.hpp"
#include "cut/slice.hpp"
#include "cut/slice_gate.hpp"
#include "support.hpp"

namespace km {
namespace {

const HeaderRoots kRoots{.framework = {"_torch/"}, .toolkit = {"_cuda/"}, .project = {"_src/"}};

constexpr std::string_view kFramework = R"(
    namespace fw {
    struct Half { __attribute__((device)) operator float() const; int unused_member(); };
    struct Graph { Graph(int, int); };
    inline int size(Half) { return 1; }
    inline int size(const Graph&) { return 2; }
    Graph operator+(Graph, Graph);
    template <class T> struct Traits;
    template <> struct Traits<Half> { using half_traits = int; };
    template <> struct Traits<Graph> { using graph_traits = int; };
    static int registered = size(Half());
    })";

constexpr std::string_view kUnit = R"(
    template <class T> __attribute__((global)) void scale(T* x) { typename fw::Traits<T>::type y; }
    void launch(fw::Half* x) { scale<<<1, 1>>>(x); })";

std::string unit(std::string_view project, std::string_view framework = kFramework) {
  return fmt::format(
      "# 0 \"_src/k.cu\"\n# 1 \"/usr/include/stdlib.h\" 1 3 4\nint unused_system();\n"
      "# 1 \"_src/k.cu\" 2\n# 1 \"_cuda/runtime.h\" 1\nint unused_toolkit();\n"
      "# 2 \"_src/k.cu\" 2\n# 1 \"_torch/all.h\" 1 3 4\n{}\n# 3 \"_src/k.cu\" 2\n{}\n",
      framework, project);
}

const NvccStub kStub{.kernels = {{"_Z5scaleIN2fw4HalfEEvPT_", "scale< ::fw::Half>", "void (*)()"}}};

Slice sliced(std::string_view project) { return slice(unit(project), kRoots, kStub, false); }

TEST(Narrow, CutsOnlyWhatTheFrameworkDeclaresInVain) {
  const std::string text = narrow(unit(kUnit), kRoots);
  for (const char* kept : {"unused_system", "unused_toolkit", "half_traits", "registered",
                           "size(Half)", "operator float"}) {
    EXPECT_THAT(text, HasSubstr(kept));
  }
  for (const char* cut : {"Graph", "unused_member"}) EXPECT_THAT(text, Not(HasSubstr(cut)));
}

TEST(Narrow, AClassBringsItsOverloadsAndSpecialisations) {
  const std::string text = narrow(unit("fw::Traits<fw::Graph> t;"), kRoots);
  for (const char* kept : {"graph_traits", "size(const Graph&)", "operator+"})
    EXPECT_THAT(text, HasSubstr(kept));
}

TEST(Narrow, AUsingDeclarationGoesWithTheOverloadsThatItBrings) {
  constexpr std::string_view kMath = R"(
      template <class T> struct Complex {};
      namespace math { template <class T> T root(const Complex<T>&); }
      double root(double);
      using math::root;)";
  EXPECT_THAT(narrow(unit("double x = root(2.0);", kMath), kRoots), Not(HasSubstr("Complex")));
  EXPECT_THAT(narrow(unit("double x = root(Complex<double>());", kMath), kRoots),
              HasSubstr("using math::root"));
}

TEST(Narrow, LeavesAUnitWithoutTheFrameworkAlone) {
  const std::string text = "# 0 \"_src/k.cu\"\nnot even { C++";
  EXPECT_EQ(narrow(text, kRoots), text);
}

TEST(Slice, HasDeviceCodeAndTheListInPlaceOfHostCode) {
  const Slice cut = sliced(kUnit);
  for (const char* kept : {"unused_toolkit", "half_traits", "scale< ::fw::Half>"})
    EXPECT_THAT(cut.text, HasSubstr(kept));
  for (const char* gone : {"launch", "unused_system", "registered", "_src"})
    EXPECT_THAT(cut.text, Not(HasSubstr(gone)));
  EXPECT_EQ(sliced("void more() {}\n\n" + std::string(kUnit)).text, cut.text);
}

TEST(Slice, AStandardClassIsNotKeptForSharingANameWithTheToolkits) {
  const auto with = [](std::string_view project) {
    const std::string text = fmt::format(
        "# 0 \"_src/k.cu\"\n# 1 \"_cuda/span\" 1\n"
        "namespace std {{ struct tag; }} namespace cuda {{ template <class T> struct span; "
        "span<std::tag>* none; }}\n# 1 \"_src/k.cu\" 2\n# 1 \"/usr/include/span\" 1 3\n"
        "namespace std {{ template <class T> struct span {{ T* standard; }};"
        "template <class T> span(T* guided) -> span<T>; }}\n# 2 \"_src/k.cu\" 2\n{}\n",
        project);
    return slice(text, kRoots, {}, false).text;
  };
  EXPECT_THAT(with(""), Not(HasSubstr("standard")));
  EXPECT_THAT(with("__attribute__((global)) void k(int* x) { std::span s(x); }"),
              HasSubstr("guided"));
}

TEST(Slice, AnInstanceIsUsedBeforeTheKernelThatFollowsIt) {
  NvccStub stub = kStub;
  stub.kernels.push_back({"_Z5laterv", "later", "void (*)()"});
  const std::string source = std::string(kUnit) + "\n__attribute__((global)) void later() {}";
  const std::string text = slice(unit(source), kRoots, stub, false).text;
  EXPECT_THAT(text, testing::ContainsRegex("scale< ::fw::Half>.*void later"));
  EXPECT_THAT(text, Not(HasSubstr("uses_1")));
}

TEST(SliceGate, WeighsWhatIsCutAgainstWhatIsKept) {
  const auto allowance = [](size_t framework, size_t own, size_t passes) {
    return ptx_allowance(unit(std::string(own, ';'), std::string(framework, ';')), kRoots, passes);
  };
  EXPECT_THAT(error_of([&] { allowance(2000, 1000, 1); }), HasSubstr("much of its headers"));
  EXPECT_LT(allowance(2000, 1000, 2), allowance(2000, 1000, 9));
  EXPECT_LT(allowance(2000, 1000, 2), allowance(2000, 100, 2));
  EXPECT_THAT(error_of([&] { allowance(100000, 20000, 2); }), HasSubstr("its own code"));
  EXPECT_GT(allowance(100000, 20000, 3), 0);
}

TEST(Slice, AnArchWhoseLaunchesMayDifferIsRefused) {
  const auto launches = [](int block, int body) {
    return sliced(
               fmt::format("constexpr int kBlock = {};\n"
                           "template <class T> __attribute__((global)) void scale(T* x) {{ {}; }}"
                           "void launch(fw::Half* x) {{ scale<<<1, kBlock>>>(x); }}",
                           block, body))
        .launches;
  };
  EXPECT_EQ(error_of([&] { require_same_launches(launches(1, 1), launches(1, 2)); }), "no error");
  EXPECT_THAT(error_of([&] { require_same_launches(launches(1, 1), launches(2, 1)); }),
              HasSubstr("`kBlock` (_src/k.cu:3)"));
}

TEST(Slice, SaysWhatStandsInTheWay) {
  const NvccStub local{.kernels = {{"_Z5scaleIZ1fvE1LEvPT_", "scale<L>", ""}}};
  EXPECT_THAT(error_of([&] { slice(unit(kUnit), kRoots, local, false); }),
              HasSubstr("kernel `scale` is given a lambda or a type that is local"));
  const std::string tensors =
      unit("struct Args { at::Tensor t; __attribute__((device)) int f(); };",
           "namespace at { class Tensor {}; }");
  EXPECT_THAT(error_of([&] { slice(tensors, kRoots, {}, false); }),
              HasSubstr("leads to at::Tensor, from `Args` (_src/k.cu:3)"));
}

TEST(SliceCheck, NamesWhatDiffersOrIsMissing) {
  const std::string ptx =
      ".const .align 4 .b8 table[16] = {1, 2};\n.visible .entry _Z1fPi(\n)\n{\n\tret;\n}\n";
  EXPECT_EQ(error_of([&] { require_same_ptx(ptx, ptx); }), "no error");
  EXPECT_THAT(error_of([&] { require_same_ptx(ptx, replace_all(ptx, "ret", "trap")); }),
              HasSubstr("`f(int*)`"));
  NvccStub stub{.kernels = {{"_Z1fPi"}}, .variables = {{"table"}}};
  EXPECT_EQ(error_of([&] { require_complete_ptx(ptx, stub); }), "no error");
  EXPECT_THAT(
      error_of([&] { require_complete_ptx(ptx + ".extern .func (.param .b32 r) _Z1gv\n", stub); }),
      HasSubstr("calls `g()`"));
  stub.variables.push_back({"tab"});
  EXPECT_THAT(error_of([&] { require_complete_ptx(ptx, stub); }), HasSubstr("lacks `tab`"));
}

TEST(SliceCheck, ShowsOnlyAnArchsOwnWarningsAtTheirSource) {
  const std::string lead = with_source_places("slice.cu(5): warning #1: unused\n\n", "5 k.cu:9\n");
  const std::string log = with_source_places(
      "slice.cu(6): warning #1: unused\n\nslice.cu(7): warning #2: old\n  x\n\n"
      "slice.cu(1): warning #3: in a library\n\n",
      "6 k.cu:9\n7 k.cu:30\n");
  EXPECT_EQ(further_warnings(log, lead), "k.cu(30): warning #2: old\n  x\n\n");
}

// Users' mistakes reach these before they reach a compiler.
TEST(Shortcuts, DamagedSourceGivesATextOrAnError) {
  const std::string whole = unit(kUnit);
  const Tokens tokens(whole);
  std::mt19937 random(7);
  int cut = 0;
  for (int round = 0; round < 3000; ++round) {
    std::string text = whole;
    for (uint32_t at = tokens.size(); at-- > 0;) {
      if (random() % 40 != 0 || opens_group(tokens[at]) || closes_group(tokens[at])) continue;
      const Word other = "<"_w + random() % (kFixedWords.size() - "<"_w);
      text.replace(tokens.offset(at), tokens.spelling(at).size(),
                   fmt::format(" {} ", random() % 3 == 0 ? "" : kFixedWords[other]));
    }
    if (round % 10 == 0) text.resize(random() % text.size());
    cut += error_of([&] { narrow(text, kRoots); }) == "no error" ? 1 : 0;
    cut += error_of([&] { slice(text, kRoots, kStub, round % 2 == 0); }) == "no error" ? 1 : 0;
  }
  EXPECT_GT(cut, 5000);
}

}  // namespace
}  // namespace km
