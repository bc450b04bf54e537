#include "cut/cut.hpp"

#include "cut/guards.hpp"
#include "support.hpp"

namespace km {
namespace {

const Cuts kBoth{.narrowing = true, .slicing = true};

// A pass over a unit that has `before`, includes `library`, and then has `own`.
std::string pass(const std::string& library, const std::string& own,
                 const std::string& before = "") {
  const std::string text = fmt::format(
      "# 0 \"k.cu\"\n# 0 \"<command-line>\"\n# 1 \"prelude.h\" 1 3\nint prelude();\n"
      "# 0 \"<command-line>\" 2\n# 1 \"k.cu\"\n{}\n# 1 \"lib.h\" 1 3 4\n{}\n# 3 \"k.cu\" 2\n{}\n",
      before, library, own);
  std::string spelled = replace_all(text, "__device__", "__attribute__((device))");
  spelled = replace_all(spelled, "__host__", "__attribute__((host))");
  return replace_all(spelled, "__global__", "__attribute__((global))");
}

std::string cut_pass(const std::string& text, const Cuts& cuts = kBoth) {
  return cut_device_pass(text, digest_host_pass(text), cuts);
}

// Each library has a declaration with the word `marked`.
bool keeps(const std::string& library, const std::string& own) {
  return has(cut_pass(pass(library, own)), "marked");
}

TEST(Narrowing, DropsWhatNoNameLeadsTo) {
  EXPECT_FALSE(keeps("int f(int marked);", "int g();"));
  EXPECT_FALSE(keeps("struct S { int f(int marked); int g(); };", "int x = S().g();"));
  EXPECT_FALSE(keeps("namespace a { struct S { int marked; }; } struct S {};", "S s;"));
  EXPECT_FALSE(keeps("namespace a { struct S; int operator+(S&, int marked); }", "int x = 1 + 2;"));
  EXPECT_FALSE(keeps("int f(int marked); struct S { int f(); };", "int x = S().f();"));
  EXPECT_FALSE(
      keeps("template <class> struct H; struct S; template <> struct H<S> { int marked; };",
            "H<int>* h;"));
  EXPECT_THAT(cut_pass(pass("", "")), HasSubstr("prelude"));
}

TEST(Narrowing, LeavesWholeOnlyTheToolkitsForcedHeaders) {
  const std::string cut = cut_pass(
      "# 0 \"k.cu\"\n# 0 \"<command-line>\"\n# 1 \"/cuda/cuda_runtime.h\" 1 3\n"
      "# 1 \"/std/cmath\" 1 3\nstruct Used {};\nstruct Unused {};\n"
      "# 2 \"/cuda/cuda_runtime.h\" 2 3\nUsed builtin();\n"
      "# 0 \"<command-line>\" 2\n# 1 \"k.cu\"\nint own();\n");
  EXPECT_THAT(cut, HasSubstr("builtin"));
  EXPECT_THAT(cut, HasSubstr("struct Used"));
  EXPECT_FALSE(has(cut, "Unused"));
}

TEST(Narrowing, KeepsWhatLookupCouldFind) {
  const std::vector<std::pair<const char*, const char*>> cases{
      {"int f(long); int f(int marked);", "int x = f(1L);"},
      {"namespace a { struct S {}; int f(S marked); }", "int x = f(a::S());"},
      {"namespace b { int f(int marked); } namespace a { struct S {}; using b::f; }",
       "int x = f(a::S());"},
      {"namespace a { struct S {}; struct T { T(S); }; int operator~(T marked); }", "a::S s;"},
      {"namespace b { struct S { int marked; }; } namespace a { using namespace b; }", "a::S s;"},
      {"namespace b { struct S { int marked; }; } namespace c = b;", "c::S s;"},
      {"namespace b { struct S { int marked; }; }", "void g() { using namespace b; S s; }"},
      {"namespace b { struct S { int marked; }; }", "void g() { namespace c = b; c::S s; }"},
      {"namespace a { inline namespace v { int g(); } namespace v { struct S { int marked; }; } }",
       "a::S s;"},
      {"namespace a { struct S { int marked; }; void f(); }", "void a::f() { S s; }"},
      {"namespace a { template <class> int f(int marked); }", "int x = a::template f<int>(1);"},
      {"struct B { virtual void f(); }; struct D : B { void f(int marked = 0); };", "D d;"},
      {"struct S { friend int f(S marked); };", "S s;"},
      {"struct S { int f(), marked; };", "S s;"},
      {"void marked(struct S*);", "S* s;"},
      {"enum { marked, kTwo };", "int x = kTwo;"},
      {"constexpr int kSteps = sizeof(\"marked\");", "void f() {\n#pragma unroll (kSteps)\n}"},
      {"namespace a { struct R {}; int* begin(R marked); }", "void f(a::R r) { for (int x : r); }"},
      {"template <class> struct H; using I = long; template <> struct H<I> { int marked; };",
       "H<long> h;"},
      {"template <int> struct H; enum { kOne = 1 }; template <> struct H<kOne> { int marked; };",
       "H<1> h;"},
      {"int (*marked(int))(char);", ""},
      {"__device__ int marked;", ""},
      {"__device__ int marked() { return 1; }", ""},
      {"inline __global__ void marked() {}", ""},
      {"struct S { int marked;\n#pragma pack(1)\n};", ""}};
  for (const auto& [library, own] : cases) EXPECT_TRUE(keeps(library, own)) << library;
}

TEST(Slicing, EmptiesOnlyHostFunctionsThatNothingCanSeeInto) {
  const std::string use = "int x = f(1);";
  EXPECT_FALSE(keeps("inline int f(int) { return marked; }", use));
  EXPECT_FALSE(keeps("template <class T> auto f(T) -> int { return marked; }", use));
  EXPECT_FALSE(keeps("struct S { S() : x(marked) {} int x; };", "S s;"));
  for (const char* library :
       {"constexpr int f(int) { return marked; }", "inline auto f(int) { return marked; }",
        "auto f(int) -> decltype(auto) { return marked; }",
        "inline __host__ __device__ int f(int) { return marked; }",
        "__device__ int f(int); inline int f(int) { return marked; }",
        "struct S { __device__ int f(int); }; inline int S::f(int) { return marked; }",
        "struct S { S(int); int f(int); }; inline S::S(int x = marked) { f(x + 1); }"}) {
    EXPECT_TRUE(keeps(library, "int x = f(S(1).f(1));")) << library;
  }
  EXPECT_TRUE(keeps("", "int f() { return marked + 1; }"));
}

TEST(Slicing, KeepsTemplatesThatMayCallTheUnit) {
  const std::string library = "template <class F> void each(F f) { f(marked); f.run(); }";
  EXPECT_FALSE(keeps(library, "void g() { each([](int) {}); }"));
  EXPECT_TRUE(keeps(library, "void g() { each([](auto) {}); }"));
  EXPECT_TRUE(keeps(library, "template <class T> struct F { void run() {} }; int x = each(1);"));
  EXPECT_TRUE(keeps(library, "namespace { struct F { void operator()(int); }; } int x = each(1);"));
}

TEST(Cutting, KeepsWhatLeadsToAKernel) {
  const std::string kernel =
      "template <int> __global__ void k() {} template <int N> void start() { k<N><<<1, 1>>>(); }";
  EXPECT_TRUE(keeps(kernel + "struct S { void marked() { start<1>(); } };", ""));
  EXPECT_FALSE(keeps(kernel + "inline void a() { start<1>(); } inline void marked() { a(); }", ""));
}

TEST(Cutting, EachCutCanBeMadeAlone) {
  const std::string text =
      pass("int unused(); inline int f() { return in_body + 1; }", "int x = f();");
  const std::string narrowed = cut_pass(text, {.narrowing = true});
  const std::string sliced = cut_pass(text, {.slicing = true});
  EXPECT_TRUE(!has(narrowed, "unused") && has(narrowed, "in_body"));
  EXPECT_TRUE(has(sliced, "unused") && !has(sliced, "in_body"));
}

TEST(Cutting, LeavesToTheDevicePassWhatTheHostHasNotSeen) {
  const std::string library =
      "template <class> struct H; inline int f(int eps) { return Size(eps); }";
  const std::string host = digest_host_pass(pass(library, ""));
  const auto cut = [&](const std::string& text) { return cut_device_pass(text, host, kBoth); };
  EXPECT_THAT(cut(pass(library, "")), Not(HasSubstr("Size")));
  EXPECT_THAT(cut(pass(replace_all(library, "eps", "1"), "")), HasSubstr("Size(1)"));
  EXPECT_THAT(cut(pass(library, "", "struct Size;")), HasSubstr("Size(eps)"));
  EXPECT_THAT(error_of([&] { cut(pass(library, "", "using namespace a;")); }),
              HasSubstr("using-directive at k.cu:1"));
  EXPECT_THAT(error_of([&] { cut(pass(library, "template <> struct H<int> {};")); }),
              HasSubstr("only device code specialises `H`"));
}

TEST(Cutting, KeepsWhatUsesANameThatOnlyTheHostHas) {
  const std::string library = "inline int f(int x) { return on_host(x); }";
  const std::string host = digest_host_pass(pass(library, "", "int on_host(int);"));
  const auto cut = [&](const char* before) {
    return cut_device_pass(pass(library, "", before), host, kBoth);
  };
  EXPECT_THAT(cut(""), HasSubstr("on_host(x)"));
  EXPECT_THAT(cut("int on_host(int);"), Not(HasSubstr("on_host(x)")));
}

TEST(Cutting, RefusesOnlyAFunctionThatALibraryMayHaveAskedAbout) {
  const auto cut = [](const char* library) {
    return error_of([&] { cut_pass(pass(library, "int find(int);")); });
  };
  EXPECT_THAT(cut("template <class T> using R = decltype(find(T()));"), HasSubstr("`find`"));
  for (const char* library : {"template <class T> int f(T t) noexcept { return find(t); }",
                              "template <class T> using R = decltype(std::find(T()));",
                              "template <class F> auto f(F find) -> decltype(find(1));"}) {
    EXPECT_EQ(cut(library), "no error") << library;
  }
}

TEST(Cutting, KeepsPragmasAboutMessages) {
  EXPECT_THAT(
      cut_pass(pass("inline void f() {\n#pragma nv_diag_suppress 177\n#pragma unroll\n}", "")),
      testing::AllOf(HasSubstr("\n#pragma nv_diag_suppress 177\n"), Not(HasSubstr("unroll"))));
}

TEST(Guards, AFunctionCannotUseItsOwnName) {
  EXPECT_THAT(cut_pass(pass("", "template <class T> auto f() { return __PRETTY_FUNCTION__; }")),
              HasSubstr("return ::__kernmill_name<sizeof(__PRETTY_FUNCTION__)>::text"));
  EXPECT_THAT(cut_pass(pass("", "struct S { operator A<long>() { return __func__; } };")),
              HasSubstr("return ::__kernmill_name"));
  EXPECT_THAT(
      cut_pass(pass("", "void f() { __assert_fail(\"x\", __func__, __PRETTY_FUNCTION__); }")),
      Not(HasSubstr("__kernmill_name")));
  EXPECT_THAT(error_of([] { cut_pass(pass("", "auto p = __builtin_source_location();")); }),
              HasSubstr("source_location"));
}

TEST(Guards, ReadThePtx) {
  EXPECT_THAT(
      error_of([] { require_no_type_names(".global .b8 a[8] = {91, 119, 105, 116, 104, 32};"); }),
      HasSubstr("`[with `"));
  EXPECT_EQ(error_of([] { require_no_type_names(".global .b8 a[4] = {40, 60, 62, 1};"); }),
            "no error");
  EXPECT_THAT(error_of([] { require_kernels_of(".entry _Z1av(\n.entry _Z1bv(", ".entry _Z1av("); }),
              HasSubstr("`b()`"));
  EXPECT_THAT(error_of([] { guard_kernel_instances("void __wrapper__device_stub_k() {}"); }),
              HasSubstr("cannot be checked"));
}

}  // namespace
}  // namespace km
