"""Ways in which C++ finds a declaration that a search for its name would miss.

Each trap is the text of a framework's header and, below the dashes, that of a unit. The unit's
`run()` returns 1 if the compiler saw all that it should. Most have a worse candidate on offer, so
that a wrong cut still compiles.
"""

import re

TEXT = r"""
== abs_of_a_double
#include <stdlib.h>
namespace fw { struct Tensor {}; }
--
int run() { volatile double x = -1.5; return abs(x) == 1.5; }

== overload_by_converting_constructor
namespace fw {
struct Scalar { Scalar(int) {} };
inline int f(...) { return 0; }
inline int f(const Scalar&) { return 1; }
}
--
int run() { return fw::f(3); }

== overload_by_inherited_or_variadic_constructor
namespace fw {
struct Base { Base(int) {} };
struct Heir : Base { using Base::Base; };
struct Many { template <class... T> Many(T...) {} };
inline int f(...) { return 0; }
inline int f(Heir) { return 1; }
inline int g(...) { return 0; }
inline int g(Many) { return 1; }
}
--
int run() { return fw::f(3) * fw::g(3); }

== overload_by_conversion_template
namespace fw {
struct Options {};
inline int f(...) { return 0; }
inline int f(Options) { return 1; }
}
--
struct Default { template <class T> operator T() const { return {}; } };
int run() { return fw::f(Default{}); }

== overload_by_conversion_to_what_is_not_deduced
namespace fw {
template <class T> struct Same { using type = T; };
template <class T> struct Ref { Ref(T) {} };
template <class T> int f(T, ...) { return 0; }
template <class T> int f(T, Ref<typename Same<T>::type>) { return 1; }
}
--
int run() { return fw::f(1, 2); }

== overload_by_null_pointer
namespace fw {
struct Stream {};
inline int f(...) { return 0; }
inline int f(Stream*) { return 1; }
}
--
int run() { return fw::f(nullptr); }

== overload_by_null_pointer_for_an_array
namespace fw {
struct Stream {};
inline int f(...) { return 0; }
inline int f(const Stream streams[]) { return 1; }
}
--
int run() { return fw::f(nullptr); }

== overload_by_standard_wrappers
#include <optional>
namespace fw {
struct Tensor {};
struct Generator {};
inline int f(Tensor, ...) { return 0; }
inline int f(Tensor, std::optional<Generator>) { return 1; }
}
--
int run() { return f(fw::Tensor{}, std::nullopt); }

== overload_by_braces
namespace fw {
struct Shape { int rows, columns; };
struct Other { Other(long, long) {} };
inline int f(long, Other) { return 0; }
inline int f(int, Shape) { return 1; }
}
--
int run() { return fw::f(0, {2, 3}); }

== overload_by_braces_and_arguments
namespace fw {
struct Tensor {};
struct Shape { int rows, columns; };
struct Other { Other(long, long) {} template <class T> Other(T*) {} };
inline int f(const Tensor&, Other) { return 0; }
inline int f(Tensor&, Shape) { return 1; }
}
--
int run() { fw::Tensor t; return f(t, {2, 3}); }

== operator_with_braces
namespace fw {
struct Tensor {};
struct Shape { int rows, columns; };
struct Other { Other(long, long = 0) {} };
inline int operator+=(const Tensor&, Other) { return 0; }
inline int operator+=(Tensor&, Shape) { return 1; }
}
--
int run() { fw::Tensor t; return t += {2, 3}; }

== overload_by_address
namespace fw {
struct Tensor {};
template <class T> int f(T) { return 0; }
inline int f(Tensor) { return 1; }
struct Api { template <class T> int g(T) { return 0; } int g(Tensor) { return 1; } };
}
--
int run() {
  int (*f)(fw::Tensor) = fw::f;
  int (fw::Api::*g)(fw::Tensor) = &fw::Api::g;
  return f({}) * (fw::Api().*g)({});
}

== overload_with_a_tag_from_an_enumerator
namespace fw {
enum { kWarp = 32 };
template <int> struct Int {};
template <class T> int f(T) { return 0; }
inline int f(Int<kWarp>) { return 1; }
}
--
int run() { return fw::f(fw::Int<32>{}); }

== default_argument_from_another_declaration
namespace fw {
struct Options {};
inline int f(...) { return 0; }
inline int f(int, Options = {});
inline int f(int, Options) { return 1; }
struct Api { int g(...) { return 0; } int g(int, Options = {}, int = 1); };
inline int Api::g(int, Options, int one) { return one; }
}
--
int run() { return fw::f(1) * fw::Api().g(1); }

== argument_dependent_lookup
namespace core { struct Base {}; inline int by_base(const Base&) { return 1; } }
namespace tags { struct Tag {}; template <class T> int by_argument(T) { return 1; } }
namespace fw {
struct Tensor : core::Base { enum Kind { dense }; };
inline namespace v2 { inline int by_member(Tensor::Kind) { return 1; } }
}
--
int by_base(...) { return 0; }
int by_argument(...) { return 0; }
int by_member(...) { return 0; }
template <class> struct Box {};
int run() {
  return by_base(fw::Tensor{}) * by_argument(Box<tags::Tag>{}) * by_member(fw::Tensor::dense);
}

== argument_dependent_lookup_with_a_conversion
namespace fw {
struct Tensor {};
struct View { View(const Tensor&) {} };
inline int f(View) { return 1; }
}
--
int f(...) { return 0; }
int run() { return f(fw::Tensor{}); }

== argument_dependent_lookup_from_the_framework
namespace fw {
inline int hook(...) { return 0; }
template <class T> int call(T t) { return hook(t); }
}
namespace later { struct Tensor {}; inline int hook(Tensor) { return 1; } }
--
int run() { return fw::call(later::Tensor{}); }

== framework_call_that_finds_a_template_by_its_argument
namespace fw {
inline int hook(...) { return 0; }
template <class T> int call(T t) { return hook(t); }
}
namespace later { struct Tensor {}; template <class T> int hook(T) { return 1; } }
--
int run() { return fw::call(later::Tensor{}); }

== framework_call_that_finds_a_function_by_a_base
namespace fw {
struct Object {};
namespace detail { struct Generic : Object {}; inline int hook(Object&) { return 1; } }
inline int hook(...) { return 0; }
template <class T> struct Class : detail::Generic { int call() { return hook(*this); } };
}
--
int run() { return fw::Class<int>().call(); }

== framework_call_that_finds_a_function_and_converts
namespace fw {
inline int hook(...) { return 0; }
template <class T> int call(T t) { return hook(t, 2); }
struct Tensor {};
struct Scalar { Scalar(int) {} };
inline int hook(const Tensor&, const Scalar&) { return 1; }
}
--
int run() { return fw::call(fw::Tensor{}); }

== call_in_parentheses_or_with_template_arguments
namespace fw {
struct Tensor { int m(int, int) { return 1; } int m(...) { return 0; } };
struct Scalar { Scalar(int) {} };
template <class T> int cast(Tensor, Scalar) { return 1; }
template <class T> int cast(Tensor, ...) { return 0; }
}
--
int run() { fw::Tensor t; return cast<int>(t, 1) * (fw::cast<int>)(t, 1) * (t.m)(1, 2); }

== using_declaration_for_a_class_met_later
namespace fw {
template <class T> struct Complex {};
inline Complex<int> make() { return {}; }
namespace math { template <class T> int root(const Complex<T>&) { return 1; } }
inline int root(...) { return 0; }
using math::root;
}
--
template <class T> int pass(T value) { return fw::root(value); }
int run() { return pass(fw::make()); }

== using_declaration_for_a_conversion
namespace fw {
struct Scalar { Scalar(int) {} };
namespace math { inline int root(Scalar) { return 1; } }
namespace more { using math::root; }
inline int root(...) { return 0; }
using more::root;
}
--
int run() { return fw::root(3); }

== using_declaration_that_only_hides
namespace fw {
template <class T> struct Complex {};
namespace math { template <class T> int root(const Complex<T>&); }
inline int root(int) { return 0; }
namespace inner {
using math::root;
template <class T> auto tried(T value, int) -> decltype(root(value)) { return 0; }
template <class T> int tried(T, ...) { return 1; }
}
}
--
int run() { return fw::inner::tried(fw::root(2), 0); }

== using_directives_and_aliases
namespace deep { inline int f(int) { return 1; } inline int g(int) { return 1; } }
namespace middle { using namespace deep; }
namespace fw { using namespace middle; inline int f(long) { return 0; } }
namespace other { using deep::g; inline int g(long) { return 0; } }
namespace brief = other;
--
int run() { using namespace fw; namespace o = brief; return f(1) * o::g(1); }

== pasted_names
#define DECLARE(type) inline int size_of_##type(type) { return 1; }
#define SIZE_OF(type) fw::size_of_##type(type{})
namespace fw { DECLARE(int) DECLARE(long) inline int size_of_int(...) { return 0; } }
--
int run() { return SIZE_OF(int); }

== detection_of_members
namespace fw { struct Tensor { int size() const; static int make(int); void to(int, int = 0); }; }
--
template <class T> auto has(T t, int) -> decltype(t.size(), T::make(1), t.to(1), 1) { return 1; }
template <class T> int has(T, long) { return 0; }
int run() { return has(fw::Tensor{}, 0); }

== detection_of_a_hidden_member
namespace fw {
struct Base { int size() const { return 0; } };
struct Tensor : Base { int size(int dim) const { return dim; } };
}
--
template <class T> auto lacks(T t, int) -> decltype(t.size()) { return 0; }
template <class T> int lacks(T, long) { return 1; }
int run() { return lacks(fw::Tensor{}, 0); }

== detection_of_an_operator_that_converts
namespace fw {
struct Tensor {};
struct Printable { Printable(const Tensor&) {} };
inline int operator~(const Printable&) { return 1; }
}
--
template <class T> auto has(T t, int) -> decltype(~t) { return 1; }
template <class T> int has(T, long) { return 0; }
int run() { return has(fw::Tensor{}, 0); }

== detection_of_a_complete_type
namespace fw { struct Impl; struct Tensor { using impl = Impl; }; struct Impl { char c; }; }
--
template <class T, int = sizeof(typename T::impl)> int complete(int) { return 1; }
template <class T> int complete(long) { return 0; }
int run() { return complete<fw::Tensor>(0); }

== hiding_by_a_function_that_is_not_viable
namespace home { struct Tensor {}; inline int f(Tensor, long) { return 1; } }
namespace fw {
struct Unused {};
inline int f(home::Tensor, int) { return 0; }
namespace inner {
inline int f(Unused&) { return 0; }
inline int call() { return f(home::Tensor{}, 1); }
}
}
--
int run() { return fw::inner::call(); }

== hiding_by_inner_declarations
namespace fw {
constexpr int value = 0;
using Type = long;
inline int f(int) { return 0; }
namespace inner { constexpr int value = 1; using Type = char; inline int f(long) { return 1; } }
}
--
namespace fw::inner { int call() { return value * sizeof(Type) * f(1); } }
int run() { return fw::inner::call(); }

== a_variable_that_shares_a_name_with_a_function
namespace fw { inline int size(int) { return 1; } template <class T> int size(T) { return 0; } }
--
using namespace fw;
int call(int (*f)(int)) { return f(0); }
int run() { { int size = 0; (void)size; } [](int size) { return size; }(0); return call(size); }

== a_class_that_shares_a_name_with_a_namespace
namespace impl { struct Unrelated {}; }
namespace fw { template <class Base> struct Fast : Base { static int f() { return 1; } }; }
--
struct Slow { static int f() { return 0; } };
template <class impl> int call() { return impl::f(); }
int run() { return call<fw::Fast<Slow>>(); }

== operators
namespace fw {
struct Tensor { operator int() const { return 0; } };
enum Flags { none };
inline int operator+(Tensor, Tensor) { return 1; }
inline int operator,(Tensor, Tensor) { return 1; }
inline int operator|(Flags, Flags) { return 1; }
namespace ops { inline int operator*(Tensor, Tensor) { return 1; } }
namespace more { inline int operator-(Tensor, Tensor) { return 1; } }
using more::operator-;
}
using namespace fw::ops;
--
int run() { fw::Tensor t; return (t + t) * (t, t) * (t * t) * (t - t) * (fw::none | fw::none); }

== typedef_named_like_an_unused_class
namespace fw {
struct Value {};
struct Traits { using Value = int; };
struct Tensor : Traits { int f(Value) { return 1; } int f(...) { return 0; } };
template <class T> struct Of { static constexpr int n = 0; };
namespace inner { typedef int Value; }
template <> struct Of<inner::Value> { static constexpr int n = 1; };
}
--
int run() { return fw::Tensor().f(1) * fw::Of<int>::n; }

== operator_new
namespace fw { struct Arena { int used = 0; char bytes[8]; }; }
inline void* operator new(unsigned long, fw::Arena* a) { ++a->used; return a->bytes; }
--
#include <new>
int run() { fw::Arena arena; new (&arena) char; return arena.used; }

== rewritten_comparisons
#include <compare>
namespace fw {
struct Size { operator int() const { return 0; } };
inline std::strong_ordering operator<=>(Size, Size) { return std::strong_ordering::less; }
inline bool operator==(Size, long) { return true; }
}
--
int run() { fw::Size s; return s < s && 5L == s; }

== literal_operators
namespace fw {
constexpr int operator""_a(const char*) { return 0; }
constexpr int operator""_a(unsigned long long) { return 1; }
constexpr int operator"" _b(const char*, unsigned long) { return 1; }
template <char...> constexpr int operator""_c() { return 1; }
constexpr int operator""_d(char) { return 1; }
}
--
using namespace fw;
int run() { return 1'0_a * "x"_b * 0xf_c * 'x'_d; }

== literal_operator_after_an_exponent
namespace fw { constexpr int operator""_s(long double) { return 1; } }
--
using fw::operator""_s;
int run() { return 1e-3_s; }

== specialisations
namespace fw {
struct Half {};
template <class T, class = void> struct Trait { static constexpr int value = 0; };
template <> struct Trait<Half> { static constexpr int value = 1; };
template <class T> struct Trait<T*, decltype(void(T{}))> { static constexpr int value = 1; };
template <class T> constexpr int flag = 0;
template <> constexpr int flag<Half> = 1;
template <class T> int f(T) { return 0; }
template <> inline int f(Half) { return 1; }
using Alias = Half;
}
template <> struct fw::Trait<const fw::Alias> { static constexpr int value = 1; };
--
using H = fw::Half;
template <class T> int of = fw::Trait<T>::value;
int run() { return of<H> * of<int*> * of<const H> * fw::flag<H> * fw::f(H{}); }

== specialisation_for_an_enumerator
namespace fw {
enum { kWarp = 32 };
template <int> struct Tile { static constexpr int value = 0; };
template <> struct Tile<kWarp> { static constexpr int value = 1; };
}
--
int run() { return fw::Tile<32>::value; }

== specialisation_that_excludes_an_unused_class
#include <type_traits>
namespace fw {
struct Unused {};
template <class T, class = void> struct A : std::false_type {};
template <class T> struct A<T, std::enable_if_t<!std::is_same_v<T, Unused>>> : std::true_type {};
template <class T, bool = false> struct B : std::false_type {};
template <class T> struct B<T, std::is_same_v<T, Unused>> : std::true_type {};
template <class T, class = std::false_type> struct C : std::false_type {};
template <class T> struct C<T, typename std::is_same<T, Unused>::type> : std::true_type {};
}
--
int run() { return fw::A<int>::value * fw::B<int>::value * fw::C<int>::value; }

== specialisation_with_an_unused_class_in_a_constant
namespace fw {
template <class T> struct Unused {};
template <class T> constexpr bool small = true;
template <class T, class = void> struct Trait { static constexpr int value = 0; };
template <bool> struct Bool {};
template <class T> struct Trait<T, Bool<small<Unused<T>>>> { static constexpr int value = 1; };
}
--
int run() { return fw::Trait<int, fw::Bool<true>>::value; }

== specialisation_whose_argument_an_alias_drops
namespace fw {
struct Unused {};
template <class A, class B> using First = A;
template <class...> struct List {};
template <class T> struct Trait { static constexpr int value = 0; };
template <> struct Trait<First<int, Unused>> { static constexpr int value = 1; };
template <> struct Trait<List<decltype(sizeof(Unused))>> { static constexpr int value = 1; };
template <int> struct Size { static constexpr int value = 0; };
struct Four { constexpr operator int() const { return 4; } };
template <> struct Size<Four{}> { static constexpr int value = 1; };
}
--
using namespace fw;
int run() { return Trait<int>::value * Trait<List<unsigned long>>::value * Size<4>::value; }

== specialisation_for_a_nested_or_inherited_type
namespace fw {
struct Base { struct Part {}; };
struct Unused : Base { using Index = int; };
template <class T> struct Trait { static constexpr int value = 0; };
template <> struct Trait<Unused::Part> { static constexpr int value = 1; };
template <> struct Trait<Unused::Index> { static constexpr int value = 1; };
template <> struct Trait<Unused::Base> { static constexpr int value = 1; };
}
--
using namespace fw;
int run() { return Trait<Base::Part>::value * Trait<int>::value * Trait<Base>::value; }

== specialised_members
namespace fw {
template <class T> struct Box {
  int f() { return 0; }
  template <class U> int g(U) { return 0; }
  static const int value;
  struct Inner { int n = 0; };
};
template <class T> const int Box<T>::value = 0;
template <> inline int Box<int>::f() { return 1; }
template <> template <> inline int Box<int>::g(char) { return 1; }
template <> inline constexpr int Box<int>::value = 1;
template <> struct Box<int>::Inner { int n = 1; };
struct Outer { template <class> struct Nested { int n = 0; }; };
template <> struct Outer::Nested<int> { int n = 1; };
}
--
using Box = fw::Box<int>;
using Nested = fw::Outer::Nested<int>;
int run() { Box b; return b.f() * b.g('c') * b.value * Box::Inner{}.n * Nested{}.n; }

== specialisations_of_standard_templates
#include <limits>
#include <type_traits>
namespace fw { struct Half { operator float() const { return 0; } }; }
namespace std { template <> struct numeric_limits<fw::Half> { static constexpr int digits = 1; }; }
template <> struct std::common_type<fw::Half, float> { using type = char; };
--
int run() {
  return std::numeric_limits<fw::Half>::digits * sizeof(std::common_type_t<fw::Half&, float>);
}

== deduction_guides
namespace fw {
template <class T> struct Box { template <class U> Box(U) {} Box(T) {} T value; };
Box(long) -> Box<char>;
}
--
int run() { fw::Box box(1L); return sizeof(box) * sizeof(fw::Box(1L)); }

== deduction_guide_through_an_alias
namespace fw {
template <class T> struct Box { template <class U> Box(U) {} Box(T) {} T value; };
Box(long) -> Box<char>;
template <class T> using Alias = Box<T>;
}
--
int run() { fw::Alias box(1L); return sizeof(box); }

== static_initialisers
namespace fw {
inline int count;
struct Add { template <class... T> Add(T...) { ++count; } };
constexpr int key = 3;
enum class Kind { a };
struct Tag { static constexpr int id = 1; };
static int plain = ++count;
inline int shared = ++count;
const int constant = ++count;
namespace { Add unnamed(key); }
static Add a("name"), b{key};
static Add c(Kind::a);
static Add d(Tag::id);
static Add e(Tag{});
static Add f([] {});
static Add g(nullptr);
static Add h(sizeof(int));
static Add i(&count);
static Add j(static_cast<long>(key));
static Add list[2];
static struct Once { Once() { ++count; } } once;
struct Holder { struct Nested { static inline Add member; }; };
struct Later { static Add member; };
inline Add Later::member;
template <class T> struct Of { static Add member; };
template <> inline Add Of<int>::member{1};
template <> struct Of<long> { static inline Add member; };
static void early() __attribute__((constructor));
static void early() { ++count; }
[[gnu::constructor]] inline void also() { ++count; }
}
--
int run() { return fw::count == 23; }

== static_initialiser_with_a_const_in_its_argument
namespace fw {
inline int count;
struct Add { Add(int) { ++count; } };
template <class T> int id() { return 0; }
static Add add(id<const char*>());
}
--
int run() { return fw::count; }

== static_initialiser_whose_argument_is_named_like_a_type
namespace other { struct name {}; }
namespace fw {
inline int count;
struct Add { Add(const char*) { ++count; } };
constexpr const char* name = "add";
static Add add(name);
}
--
int run() { return fw::count; }

== static_initialiser_with_external_linkage
namespace fw {
inline int count;
struct Add { Add(int) { ++count; } };
constexpr int key = 3;
Add add(key);
}
--
int run() { return fw::count; }

== static_initialisers_in_odd_forms
namespace fw {
inline int count;
struct Add { template <class... T> Add(T...) { ++count; } };
template <class T> struct Box { static constexpr int type = 1; };
using type = int;
constexpr int key = 3;
static Add a(Box<int>::type);
static Add b(type(key), 1);
static Add c(new int);
static const Add& d(Add{});
static int declared(), e = ++count;
static Add (f);
template <class T> inline Add of;
template <> inline Add of<int>{1};
struct Holder { static inline Add (g); };
union Either { static inline int h = ++count; };
extern "C" { static Add i(-key); }
}
--
int run() { return fw::count == 10; }

== registration_through_a_function_template
namespace fw {
inline int count;
template <class T> inline int id = ++count;
template <class T> int id_of() { return id<T>; }
struct Unused { int type() { return id_of<Unused>(); } };
}
--
int run() { return fw::count; }

== static_member_of_a_used_template
namespace fw {
inline int count;
template <class T> struct Registered { static int id; Registered() { (void)id; } };
template <class T> int Registered<T>::id = ++count;
}
--
int run() { fw::Registered<int> r; return fw::count; }

== class_that_registers_itself
namespace fw {
inline int count;
template <class T> struct Registered { static inline int id = ++count; Registered() { (void)id; } };
struct Plugin : Registered<Plugin> { Plugin() {} };
}
--
int run() { return fw::count; }

== virtual_functions
#include <exception>
namespace fw {
struct Base {
  virtual int never_called() { return 0; }
  virtual int step() { return 0; }
  int call() { return step(); }
};
struct Middle : Base { int step(); virtual int more() { return 0; } };
inline int Middle::step() { return 0; }
template <class B> struct Last : B { int step() { return 1; } };
struct Error : std::exception { const char* what() const noexcept { return "1"; } };
struct OnlyVirtual { virtual void unused() {} };
}
--
int run() {
  fw::Error error;
  const std::exception& e = error;
  return fw::Last<fw::Middle>().call() && e.what()[0] == '1' && sizeof(fw::OnlyVirtual) > 1;
}

== overrider_of_a_function_of_the_project
namespace fw { template <class B> struct Mixin : B { int step(int, int) { return 1; } }; }
--
struct Base { virtual int step(int, int) { return 0; } int call() { return step(1, 2); } };
int run() { return fw::Mixin<Base>().call(); }

== covariant_result
namespace fw {
struct Node {};
struct Pad { int n; };
struct Leaf : Pad, Node {};
struct Base { virtual Node* node() = 0; virtual int one() { return 1; } };
struct Maker : Base { Leaf* node() override = 0; };
}
--
int call(fw::Maker* maker) { return maker->one(); }
int run() { return 1; }

== members_that_only_standard_templates_call
#include <bits/alloc_traits.h>
namespace fw {
struct Pool {
  using value_type = int;
  int* allocate(unsigned long);
  unsigned long max_size() const { return 1; }
  void construct(int* p) { *p = 1; }
};
}
--
using Traits = std::allocator_traits<fw::Pool>;
int run() { fw::Pool p; int n = 0; Traits::construct(p, &n); return n * Traits::max_size(p); }

== member_that_a_standard_template_calls_with_a_conversion
#include <bits/alloc_traits.h>
namespace fw {
struct Scalar { Scalar(int) {} };
struct Pool { using value_type = int; void construct(int* p, Scalar) { *p = 1; } };
}
--
int run() { fw::Pool p; int n; std::allocator_traits<fw::Pool>::construct(p, &n, 0); return n; }

== swap_from_a_standard_template
#include <utility>
namespace fw { struct Tensor { int n = 0; }; inline void swap(Tensor& a, Tensor&) { a.n = 1; } }
--
int run() { std::pair<fw::Tensor, int> a, b; a.swap(b); return a.first.n; }

== range_for
namespace fw {
inline int one[1] = {1};
struct Members { int* begin() { return one; } int* end() { return one + 1; } };
struct Free {};
inline int* begin(Free) { return one; }
inline int* end(Free) { return one + 1; }
}
--
int run() { for (int a : fw::Members{}) for (int b : fw::Free{}) return a * b; return 0; }

== range_for_over_a_base_from_another_namespace
namespace core {
inline int items[2] = {0, 1};
struct Root {};
struct List : Root {};
inline int* begin(const Root&) { return items; }
inline int* end(const Root&) { return items + 2; }
}
namespace fw {
struct Tail : core::List {};
inline int* begin(const core::List&) { return core::items + 1; }
}
--
int run() { for (int n : fw::Tail{}) return n; return 0; }

== structured_bindings
#include <utility>
namespace fw {
struct Member { int n = 0; template <int> int get() const { return 1; } };
struct Free { int n = 0; };
template <int> int get(const Free&) { return 1; }
}
namespace std {
template <> struct tuple_size<fw::Member> { static constexpr int value = 1; };
template <> struct tuple_size<fw::Free> { static constexpr int value = 1; };
template <> struct tuple_element<0, fw::Member> { using type = int; };
template <> struct tuple_element<0, fw::Free> { using type = int; };
}
--
int run() { auto [a] = fw::Member{}; auto [b] = fw::Free{}; return a * b; }

== definitions_outside_the_class
namespace fw {
struct Helper { static int one() { return 1; } };
struct Tensor { Tensor(); int f(int), f(long); operator int(); struct Part; int n; int g(); };
struct Tensor::Part { int f(); };
inline Tensor::Tensor() : n(Helper::one()) {}
inline Tensor::operator int() { return n; }
inline int Tensor::f(long) { return 0; }
inline auto Tensor::Part::f() -> int { return 1; }
using Alias = Tensor;
inline int Alias::g() { return 1; }
}
inline int fw::Tensor::f(int) { return 1; }
--
int run() { fw::Tensor t; return t.f(1) * int(t) * fw::Tensor::Part{}.f() * t.g(); }

== friends
namespace fw {
class Tensor {
  int secret = 1;
  friend int hidden(Tensor t) { return t.secret; }
  friend int declared(Tensor);
  friend struct Access;
  template <class T> friend int generic(T, Tensor);
};
inline int declared(Tensor t) { return t.secret; }
template <class T> int generic(T, Tensor t) { return t.secret; }
struct Access { static int of(Tensor t) { return t.secret; } };
}
--
int hidden(...) { return 0; }
int run() { fw::Tensor t; return hidden(t) * declared(t) * generic(1, t) * fw::Access::of(t); }

== friend_defined_in_an_unused_class
namespace fw { inline int f(int); struct Unused { friend int f(int) { return 1; } }; }
--
int run() { return fw::f(0); }

== explicit_instantiation
namespace fw {
template <class T> struct Box { int inside() { return 1; } int outside(); };
template <class T> int Box<T>::outside() { return 1; }
template struct Box<long>;
}
--
template struct fw::Box<int>;
int run() { return 1; }

== pragmas
namespace fw {
#pragma pack(push, 1)
struct Unused { char c; int n; };
struct Packed { char c; int n; };
#pragma pack(pop)
struct Loose { char c; int n; };
}
--
int run() { return sizeof(fw::Packed) == 5 && sizeof(fw::Loose) == 8; }

== attributes_of_other_declarations
namespace fw {
inline namespace v2 __attribute__((abi_tag("v2"))) { struct Unused {}; }
inline namespace v2 { struct Tensor {}; }
struct alignas(16) Aligned;
struct alignas(16) Aligned { char c; };
inline int renamed() asm("fw_renamed");
inline int renamed() { return 1; }
}
--
fw::Tensor make() { return {}; }
int run() { return fw::renamed() * (alignof(fw::Aligned) == 16); }

== places
namespace fw {
inline int unused() { return __COUNTER__; }
inline int line(int n = __builtin_LINE()) { return n; }
inline int own_line() { return line() == __LINE__; }
}
--
int run() { return fw::own_line() && fw::line() == __LINE__ && __COUNTER__ == 1; }
"""


def parse(text):
    """{name: its parts between lines of two dashes}."""
    _, *items = re.split(r"(?m)^== (\w+)\n", text)
    pairs = zip(items[::2], items[1::2], strict=True)
    return {name: tuple(body.split("\n--\n")) for name, body in pairs}


TRAPS = parse(TEXT)
