"""Parts of generated programs that need more than lookup: bodies, instantiations and the source.

Each scene has a library's text, a unit's, and an expression for the host, a kernel or both. The
text must compile as CUDA and as C++, and be fit to stand in two units of one library.
"""

from dataclasses import dataclass

SCENES = []

MACROS = """
#ifdef __CUDACC__
#define BOTH __host__ __device__
#else
#define BOTH
#endif
"""


@dataclass
class Scene:
    header: str = ""
    source: str = ""
    host: str = ""
    device: str = ""
    before: str = ""  # the unit's text before it includes the library

    def __post_init__(self):
        self.header = MACROS + self.header


def scene(weight):
    def register(make):
        make.weight = weight
        SCENES.append(make)
        return make

    return register


def only_cuda(text):
    return f"#ifdef __CUDACC__\n{text}\n#endif"


@scene(3)
def static_initialiser(rng):
    trigger = rng.choice(
        [
            "inline int never_called() { return Enrolled<int>::ticket + 1; }",
            "struct Unused { int get() { return Enrolled<long>::ticket + 1; } };",
            "template struct Enrolled<char>;",
            "static const int first = enrol();",
        ]
    )
    header = f"""namespace fw::registry {{
        inline int& count() {{ static int value; return value; }}
        inline int enrol() {{ return ++count(); }}
        template <class T> struct Enrolled {{ static inline int ticket = enrol(); }};
        {trigger} }}"""
    return Scene(header, host="fw::registry::count()")


FIRST_SPELLINGS = (
    "inline void first_use() { Box<signed long> box; (void)box; }",
    "inline void first_use() { Box<signed long, int> box; (void)box; }",
    "struct FirstUse { Box<signed long, signed int> box; };",
    "",
)


@scene(3)
def type_name(rng):
    header = f"""namespace fw::names {{
        template <class T, class U = int> struct Box {{ using type = T; }};
        {rng.choice(FIRST_SPELLINGS)}
        template <class T> BOTH constexpr const char* name() {{ return __PRETTY_FUNCTION__; }}
        template <class T> BOTH constexpr int length() {{ return sizeof(__PRETTY_FUNCTION__); }}
        }}"""
    argument = rng.choice(["fw::names::Box<long>", "fw::names::Box<long>::type"])
    device = rng.choice(["", "fw::names::length<{}>()", "fw::names::name<{}>()[*out]"])
    return Scene(header, host=f"fw::names::name<{argument}>()", device=device.format(argument))


@scene(2)
def assertion(rng):
    check = rng.choice(
        [
            "template <class T> BOTH int check(T, long x) { assert(x < 3); return 1; }",
            "inline BOTH int check(fw::asserts::Box<long>, long x) { assert(x < 3); return 1; }",
        ]
    )
    check = f"#undef NDEBUG\n#include <cassert>\n{check}"
    header = f"""namespace fw::asserts {{
        template <class T, class U = int> struct Box {{}};
        {rng.choice(FIRST_SPELLINGS)} }}"""
    header, source = (f"{header}\n{check}", "") if rng.random() < 0.5 else (header, check)
    return Scene(header, source, device="check(fw::asserts::Box<long>{}, *out)")


@scene(4)
def kernel_instance(rng):
    kernel = "template <int N> __global__ void fill(int* x) { *x = N; }"
    start = "template <int N> void start() { fill<N><<<1, 1>>>(nullptr); }"
    header, source = rng.choice(
        [
            (f"{kernel} inline void unused() {{ fill<1><<<1, 1>>>(nullptr); }}", ""),
            (f"{kernel} {start} struct Pool {{ void warm() {{ start<2>(); }} }};", ""),
            (
                f"{kernel} {start} inline void used() {{ start<3>(); }}",
                "void go() { fw::gpu::used(); }",
            ),
            (
                f"template <int N> void start(); inline void early() {{ start<4>(); }}"
                f" {kernel} {start}",
                "void go() { fw::gpu::early(); }",
            ),
            (
                f"{kernel} template <class F> void each(F f) {{ f(Tag<5>{{}}); f(Tag<6>{{}}); }}",
                "void go() { fw::gpu::each([](auto t) {"
                " fw::gpu::fill<decltype(t)::value><<<1, 1>>>(nullptr); }); }",
            ),
            (
                f"{kernel} template <int N> struct Guard {{"
                f" ~Guard() {{ fill<N><<<1, 1>>>(nullptr); }} }};"
                " struct Holder { Guard<7> guard; };"
                " inline void scope() { Holder holder; (void)0; }",
                "",
            ),
            (
                "template <int N> __device__ int cell = N;"
                " inline const void* address() { return &cell<8>; }",
                "",
            ),
        ]
    )
    return Scene(only_cuda(f"namespace fw::gpu {{ {header} }}"), only_cuda(source))


@scene(4)
def device_body(rng):
    value = rng.randint(2, 99)
    header, use = rng.choice(
        [
            ("BOTH inline int f(); inline int f() { int x = @; return x + 1; }", "f()"),
            ("struct S { BOTH S(); int x; }; inline S::S() : x(@) { x += 1; }", "S().x"),
            ("constexpr int f(int n) { return n < 1 ? @ : f(n - 1) + 1; }", "f(2)"),
            (
                "inline auto f() { struct L { char x[@]; }; return L{}; } using T = decltype(f());",
                "T().x[0] + 1",
            ),
            (
                "struct B { BOTH virtual int v() const { return 0; }"
                " BOTH int call() const { return v(); } };"
                " struct D : B { BOTH int v() const { return @; } };",
                "D().call()",
            ),
            ("enum { kOther, kSteps = @ }; BOTH inline int f() { return kSteps; }", "f()"),
            (
                "struct R { int a[2] = {@, 1}; }; BOTH inline int* begin(R& r) { return r.a; }"
                " BOTH inline int* end(R& r) { return r.a + 2; }"
                " BOTH inline int f() { R r; int n = 0; for (int x : r) n += x; return n; }",
                "f()",
            ),
        ]
    )
    use = f"fw::bodies::{use}"
    return Scene(
        f"namespace fw::bodies {{ {header.replace('@', str(value))} }}", host=use, device=use
    )


@scene(2)
def structured_binding(rng):
    header = f"""
        namespace fw::pairs {{ struct P {{ int a = 1, b = 2; }};
        template <int I> BOTH int get(P p) {{ return p.a + I + {rng.randint(3, 99)}; }} }}
        template <> struct std::tuple_size<fw::pairs::P> {{ static constexpr int value = 2; }};
        template <std::size_t I>
        struct std::tuple_element<I, fw::pairs::P> {{ using type = int; }};"""
    source = "inline BOTH int second() { auto [x, y] = fw::pairs::P(); return x * 0 + y; }"
    return Scene(header, source, host="second()", device="second()")


@scene(2)
def pragma_in_unused_code(rng):
    pack = f"\n#pragma pack(push, {rng.choice([1, 2])})\n"
    unused = rng.choice(
        [
            f"struct Unused {{ int x; {pack} }};",
            f"inline void unused() {{ int x; {pack} (void)x; }}",
        ]
    )
    header = (
        f"namespace fw::packed {{ {unused} struct Row {{ char c; int x; }}; }}\n#pragma pack(pop)"
    )
    return Scene(header, host="sizeof(fw::packed::Row)", device="sizeof(fw::packed::Row)")


@scene(2)
def library_by_arch(rng):
    header = f"""namespace fw::archs {{
        BOTH inline int speed(long) {{ return 1; }}
        #if __CUDA_ARCH__ {rng.choice(["<", ">="])} 900
        BOTH inline int speed(int) {{ return 2; }}
        #endif
        }}"""
    return Scene(header, host="fw::archs::speed(0)", device="fw::archs::speed(0)")


@scene(1)
def source_column(rng):
    source = f"""
        #ifdef __CUDACC__
        inline int column() {{ return 0; }}
        #else
        #pragma GCC diagnostic error "-Wimplicit-fallthrough"
        inline int column(int n = 1) {{
          switch (n) {{ case 1: n += {rng.randint(1, 9)};
          // fall through
          case 2: ++n; }}
          return n;
        }}
        #endif"""
    return Scene(source=source, host="column()")


@scene(1)
def broken(rng):
    header = """namespace fw::fragile {
        inline int unused(int eps) { int total = eps + 1; return total; }
        struct Unused { int margin; int get() const { return margin + 1; } };
        template <class T> struct Once {}; inline void touch() { Once<int> once; (void)once; }
        inline int count(Shared shared) { return sizeof(shared) + 1; } }"""
    fault = rng.choice(
        [
            "#define eps 1e-5f",
            "#define margin 4",
            "namespace mine { struct Shared; } using namespace mine;",
            "",
        ]
    )
    late = "" if fault else "template <> struct fw::fragile::Once<int> {};"
    if fault and rng.random() < 0.5:
        fault = f"#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 900\n{fault}\n#endif"
    return Scene("struct Shared {};\n" + header, late, before=fault)


@scene(2)
def warnings(rng):
    header = """namespace fw::noisy {
        [[deprecated("use another")]] inline BOTH int old() { return 1; }
        template <class T> bool less(T a, T b) { bool result = a < b; return result; } }"""
    source = rng.choice(
        [
            "inline BOTH int noisy() { return fw::noisy::old(); }",
            "inline BOTH int noisy() {\n#if __CUDA_ARCH__ == 800\nint spare;\n#endif\nreturn 1; }",
            "namespace { struct K {}; bool operator<(K, K) { return true; } }\n"
            "bool less() __attribute__((weak)); bool less() { return fw::noisy::less(K{}, K{}); }\n"
            "inline BOTH int noisy() { return 1; }",
        ]
    )
    return Scene(header, source, host="noisy()", device="noisy()")
