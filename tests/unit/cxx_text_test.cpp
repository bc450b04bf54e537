#include "cut/cxx_excerpt.hpp"
#include "cut/cxx_outline.hpp"
#include "support.hpp"

namespace km {
namespace {

Strings spellings(std::string_view text) {
  const Tokens tokens(text);
  Strings all;
  for (uint32_t at = 0; at < tokens.size(); ++at) all.emplace_back(tokens.spelling(at));
  return all;
}

// "<kind> <names>" for each declaration.
Strings outlined(std::string_view text) {
  const Strings kinds{"unknown", "pragma",   "scope",    "directive", "type",         "alias",
                      "using",   "function", "variable", "assertion", "instantiation"};
  const Tokens tokens(text);
  Strings all;
  for (const Declaration& d : outline(tokens)) {
    all.push_back(d.is_member() ? "member" : kinds.at(static_cast<size_t>(d.kind)));
    for (const uint32_t name : d.names) all.back() += fmt::format(" {}", tokens.spelling(name));
  }
  return all;
}

std::vector<bool> all_but(const Tokens& tokens, std::string_view spelling) {
  std::vector<bool> kept;
  for (uint32_t at = 0; at < tokens.size(); ++at) kept.push_back(tokens.spelling(at) != spelling);
  return kept;
}

TEST(CxxTokens, LiteralsHideTheirBrackets) {
  EXPECT_THAT(spellings("f(\"a\\\")\", '}', 1'000.5f, R\"x()\"\n# 1 \"z\"\n)x\")"),
              ElementsAre("f", "(", "\"a\\\")\"", ",", "'}'", ",", "1'000.5f", ",",
                          "R\"x()\"\n# 1 \"z\"\n)x\"", ")"));
  EXPECT_THAT(spellings("k<<<a<b<c>>>>>"),
              ElementsAre("k", "<<<", "a", "<", "b", "<", "c", ">", ">", ">", ">", ">"));
}

TEST(CxxTokens, MarkersGivePlaces) {
  const Tokens tokens("# 7 \"caf\xc3\xa9 a.h\" 1 3 4\n\nx\n# 2 \"b.cu\" 2\n#pragma unroll\ny");
  EXPECT_EQ(tokens.place(0), "caf\xc3\xa9 a.h:8");
  EXPECT_EQ(tokens.stretch_of(0).system, " 3 4");
  EXPECT_EQ(tokens[1], "<pragma>"_w);
  EXPECT_EQ(tokens.place(2), "b.cu:3");
}

TEST(CxxTokens, BracketsThatDoNotPairAreAnError) {
  EXPECT_THAT(error_of([] { Tokens("# 4 \"a.cu\"\nvoid f() {"); }),
              HasSubstr("`{` at a.cu:4 is never closed"));
  EXPECT_THAT(error_of([] { Tokens("(]"); }), HasSubstr("closes nothing"));
  EXPECT_THAT(error_of([] { Tokens("void f() <% %>"); }), HasSubstr("digraph"));
}

TEST(CxxOutline, FindsWhereEachDeclarationEnds) {
  EXPECT_THAT(
      outlined(R"(
      namespace a::b { inline namespace v1 {
      template <class T, bool = (sizeof(T) > 4)> struct Box final : Base<T> {
        Box(int x) : x_{x}, y_(x) {}
        template <class U> requires (sizeof(U) < 8) && Small<U> auto get() -> Pair<U, T> {}
        struct Inner { void deep(); } inner;
        friend void swap(Box&, Box&) {}
        int (*callback)(int);
      };
      } }
      void guarded() try {} catch (...) {}
      enum Plain { kOne = f(1, 2), kTwo };
      enum class Scoped : char { kThree };
      typedef struct { int x; } Point, *PointPtr;
      int first = g<1, 2>(), second[2] = {1, 2};
      auto lambda = [](int) { return 1; };
      using namespace a;
      using a::b::Box;
      template struct Box<int>;
      static_assert(1 < 2);)"),
      ElementsAre("scope a b", "scope v1", "type Box", "member Box", "member get", "member deep",
                  "member swap", "function guarded", "type Plain kOne kTwo", "type Scoped",
                  "alias Point PointPtr", "variable first second", "variable lambda", "directive",
                  "using Box", "instantiation Box", "assertion"));
}

TEST(CxxOutline, MissesNoName) {
  EXPECT_THAT(outlined("int a, *__restrict__ b, (c), &&d = 1;"), ElementsAre("variable a b c d"));
  EXPECT_THAT(outlined("double _Complex cexp(double); unsigned _BitInt(7) x;"),
              ElementsAre("unknown _Complex", "unknown _BitInt"));
  EXPECT_THAT(outlined("struct S { int f(), x; int g(); };"), ElementsAre("type S", "member g"));
}

TEST(CxxOutline, WhatIsNotUnderstoodDoesNotSwallowItsNeighbour) {
  EXPECT_THAT(outlined("int (*table(int))(char) { return 0; } void next();"),
              ElementsAre("unknown", "function next"));
  EXPECT_THAT(outlined("__asm(\".globl x\"); int y;"), ElementsAre("unknown", "variable y"));
}

TEST(CxxExcerpt, InPlaceKeepsLinesColumnsAndIncludes) {
  const Tokens tokens(
      "# 1 \"m.cu\"\n\n# 1 \"gone.h\" 1\ncut\n# 3 \"m.cu\" 2\n# 1 \"h.h\" 1 3\ncut\ncut  a\n"
      "# 4 \"m.cu\" 2\nb\n");
  EXPECT_EQ(excerpt(tokens, all_but(tokens, "cut")),
            "# 3 \"m.cu\"\n# 1 \"h.h\" 1 3\n\n     a\n# 4 \"m.cu\" 2\nb\n");
}

TEST(CxxExcerpt, AStandInMovesNothing) {
  const Tokens tokens("# 1 \"m.cu\"\nf cut      cut g\n");
  EXPECT_EQ(excerpt(tokens, all_but(tokens, "cut"), {{1, "{throw;}"}}),
            "# 1 \"m.cu\"\nf {throw;}     g\n");
}

}  // namespace
}  // namespace km
