"""CUDA units that try to mislead the cutting of device passes.

A case may begin with a library's header, above the dashes. Most make their point where only 8.0,
and neither the host nor the lead arch, sees it.
"""

import re


def parse(text):
    cases = re.findall(r"(?ms)^== (\w+)\n(.*?)(?=^== |\Z)", text)
    return {name: tuple(body.split("\n--\n")) for name, body in cases}


OLD = "#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 900"
NEW = "#if !defined(__CUDA_ARCH__) || __CUDA_ARCH__ >= 900"


def by_arch(text):
    return text.replace("#if OLD", OLD).replace("#if NEW", NEW)


EVERYDAY = {
    "csrc/k.cuh": """
        template <class T> __global__ void from_header(T* x) { *x += T(1); }
        template <class T> void launch_from_header(T* x) { from_header<<<1, 1>>>(x); }
        template <class T> __device__ float widen(T v) { return float(v); }
        #if __CUDA_ARCH__ >= 900
        inline __device__ float widen(c10::Half v) { return v + 9.0f; }
        #else
        inline __device__ float widen(c10::BFloat16 v) { return v + 8.0f; }
        #endif
    """,
    "csrc/k.cu": r"""
        #include <ATen/OpMathType.h>
        #include <c10/util/BFloat16.h>
        #include <c10/util/Half.h>
        #include <cstdio>
        #include "k.cuh"
        using namespace c10;

        int host_only() { return __COUNTER__; }
        __constant__ float table[4] = {1, 2, 3, 4};
        static __constant__ int only_written[2];
        __device__ int counter = 7;
        __managed__ float managed;

        namespace {
        struct Twice { template <class T> __device__ T operator()(T v) const { return v + v; } };
        __global__ void unnamed(float* x) { *x = table[threadIdx.x] + counter++ + managed; }
        }
        static __global__ void internal(double* x) { *x = abs(*x) + __LINE__ * __COUNTER__; }
        extern "C" __global__ void never_launched(float* x) { printf("%f", *x); }

        namespace geometry {
        struct Point { float x, y; };
        __device__ __noinline__ float norm(Point p) { return p.x * p.y; }
        }
        template <class P> __global__ void by_arguments(float* x, P p) { *x = norm(p); }

        template <class T, class F> __global__ void map(T* x, F f) {
          __shared__ at::opmath_type<T> shared[32];
          shared[threadIdx.x] = widen(f(x[threadIdx.x]));
          __syncthreads();
          *x = shared[3];
        }
        template <> __global__ void map<float, Twice>(float* x, Twice) { *x = 5; }
        template __global__ void map<double, Twice>(double*, Twice);

        #define DEFINE(T) __global__ void fill_##T(T* x) { *x = __COUNTER__; }
        #define LAUNCH(T, x) fill_##T<<<1, 1>>>(static_cast<T*>(x))
        DEFINE(int)
        DEFINE(Half)

        void launch(void* p) {
          unnamed<<<1, 1>>>((float*)p);
          internal<<<1, 1>>>((double*)p);
          by_arguments<<<1, 1>>>((float*)p, geometry::Point{1, 2});
          map<<<1, 1>>>((Half*)p, Twice{});
          map<<<1, 1>>>((BFloat16*)p, Twice{});
          map<<<1, 1>>>((float*)p, Twice{});
          LAUNCH(int, p);
          LAUNCH(Half, p);
          launch_from_header((Half*)p);
          cudaMemcpyToSymbol(only_written, p, 8);
        }
    """,
}


CUT = parse(r"""
== inline_namespace_with_an_attribute
namespace fw {
template <class T> __device__ int width(T) { return 1; }
inline namespace [[gnu::abi_tag("v2")]] v2 { inline __device__ int width(float) { return 4; } }
}
--
__global__ void k(int* x) { *x = fw::width(1.f); }

== constant_tables_that_only_the_host_reads
template <class T> __device__ constexpr T table[2] = {1, 2};
inline int load(double* to) { return cudaMemcpyFromSymbol(to, table<double>, 8); }
--
int run(double* to) { return load(to); }
__global__ void k(int* x) { *x = 1; }

== launcher_that_is_defined_after_its_use
#if OLD
constexpr int kTiles = 2;
#else
constexpr int kTiles = 1;
#endif
template <int N> void kick(int*);
inline void kick_early(int* x) { kick<kTiles>(x); }
template <int N> __global__ void tiled(int* x) { *x = N; }
template <int N> void kick(int* x) { tiled<N><<<1, 1>>>(x); }
--
void run(int* x) { kick<1>(x); kick_early(x); }

== unnamed_types_keep_their_numbers
enum { first_unused };
typedef struct { int x; } SecondUnused;
static struct { int x; } third_unused;
inline auto fourth_unused = [] { return 1; };
namespace elsewhere { enum { fifth_unused }; struct Outer { enum { sixth_unused }; }; }
--
enum { mine = 3 };
template <class T> __device__ __noinline__ int pass(T v) { return v * threadIdx.x; }
__global__ void k(int* x) { *x = pass(mine); }

== own_specialisation_with_the_name_of_a_librarys_template
template <class T> struct Pick { enum { value = 1 }; };
--
namespace own {
template <class T> struct Pick { enum { value = 2 }; };
#if OLD
template <> struct Pick<char> { enum { value = 3 }; };
#endif
}
__global__ void k(int* x) { *x = own::Pick<char>::value * Pick<char>::value; }

== framework_overloads_by_arch
namespace fw {
struct Half { float v; };
template <class T> __device__ float add(T a) { return 1; }
#if __CUDA_ARCH__ >= 900
inline __device__ float add(Half a) { return a.v * 9; }
#else
inline __device__ float add(float a) { return a * 8; }
constexpr int width(int) { return 8; }
#endif
constexpr int width(long) { return 9; }
template <class T> struct Lanes { static constexpr int n = 1; };
#if OLD
template <> struct Lanes<Half> { static constexpr int n = 2; };
#endif
}
--
template <class T> __global__ void k(float* x, T t) {
  *x = fw::add(t) + fw::add(*x) * fw::width(1) + fw::Lanes<T>::n;
}
void launch(float* x) { k<<<1, 1>>>(x, fw::Half{}); }

== specialisation_for_an_enumerator
enum { kSmall = 64 };
template <int> struct Tile { static constexpr int n = 1; };
template <> struct Tile<kSmall> { static constexpr int n = 2; };
__global__ void k(int* x) {
#if OLD
  *x = Tile<64>::n;
#endif
}

== host_constexpr_overload_that_converts
struct Shape { int n; constexpr Shape(int n) : n(n) {} };
struct Tile { int n; };
struct Extent { int n; constexpr Extent(Tile t) : n(t.n) {} };
constexpr int operator*(Extent e, int by) { return e.n * by; }
template <class T> constexpr auto scaled(T t, int) -> decltype(t * 2) { return t * 2; }
template <class T> constexpr int scaled(T t, long) { return t.n; }
constexpr int area(Shape s) { return s.n * s.n; }
__global__ void k(int* x) {
#if OLD
  *x = scaled(Tile{*x}, 0) + area(3);
#endif
}

== code_that_only_the_other_arch_sees
#undef NDEBUG
#include <assert.h>
#include <stdio.h>
using Real = float;
void on_cpu() { static int calls; [] { printf("host"); }(); assert(++calls); }
#if OLD
static __device__ int extra = 4;
__device__ __noinline__ int emulate(int v) { static int calls; return v * ++calls + extra; }
#endif
template <class T> __global__ void k(T* x) {
#if OLD
  __shared__ union { int a[8]; float b[8]; } u;
  int local[9] = {1, 2, 3, 4, 5, 6, 7, 8, 9};
  u.a[threadIdx.x] = emulate(local[blockIdx.x]) + __LINE__ + __COUNTER__;
  printf("%s %f", __func__, [&] { return u.b[1]; }());
#endif
}
void launch(Real* x) { k<Real><<<1, 1>>>(x); }

== own_line_in_a_default_argument
__device__ int line(int n = __builtin_LINE()) { return n; }
__global__ void k(int* x) {
#if OLD
  *x = line();
#endif
}

== framework_line_in_a_default_argument
namespace fw { inline __device__ int line(int n = __builtin_LINE()) { return n; } }
--
__global__ void k(int* x) {
#if OLD
  *x = fw::line();
#endif
}

== functions_that_host_code_instantiates_first
template <class T> __host__ __device__ __noinline__ T f(T v) { return v * v; }
double on_cpu(double v) { return f(v) + f(float(v)); }
__global__ void k(float* x) {
#if OLD
  x[0] = f(x[0]);
  x[1] = f(double(x[1]));
#endif
}

== attributes_layouts_and_data_by_arch
#if OLD
#define THREADS 128
#define CLUSTER
#else
#define THREADS 256
#define CLUSTER __cluster_dims__(2)
#endif
template <int N> __device__ int step(int v) { return v * N; }
__device__ int (*steps[])(int) = {step<2>, step<THREADS>};
__constant__ int threads = THREADS;
struct Params { int n; };
template <class T>
__global__ void CLUSTER __launch_bounds__(THREADS) k(T* x, const __grid_constant__ Params p) {
  struct Storage { T items[THREADS]; };
  __shared__ Storage storage;
  storage.items[threadIdx.x] = steps[p.n](threads);
  __syncthreads();
  *x = storage.items[1];
}
void launch(int* x) { k<<<2, 128>>>(x, {1}); }

== customisation_that_only_the_other_arch_calls
#include <cuda/std/limits>
#include <cuda/std/utility>
namespace fw {
struct Half { float v; };
template <class T> __device__ float widen(T) { return 0; }
template <class T> __device__ float load(T t) { return widen(t); }
}
namespace later {
struct Byte { char v; };
template <class T> constexpr float lanes(T) { return 4; }
inline __device__ float widen(Byte b) { return b.v; }
inline __device__ void swap(Byte& a, Byte&) { a.v = 7; }
}
template <> struct cuda::std::numeric_limits<fw::Half> { static constexpr int digits = 11; };
--
constexpr float lanes(...) { return 1; }
__global__ void k(float* x, later::Byte* b) {
#if OLD
  cuda::std::pair<later::Byte, int> p{b[0], 0}, q{b[1], 1};
  p.swap(q);
  *x = fw::load(p.first) * lanes(*b) + cuda::std::numeric_limits<fw::Half>::digits;
#endif
}

== kernels_of_the_framework
namespace fw {
template <class T> __global__ void fill(T* x) { *x = 1; }
static __global__ void clear(int* x) { *x = 0; }
template <class T> void launch(T* x) { fill<<<1, 1>>>(x); }
inline void unused(char* x) { launch(x); }
__device__ int flag;
}
--
void launch(float* x) { fw::launch(x); }

== launch_in_an_unused_member_of_the_framework
namespace fw {
template <class T> __global__ void fill(T* x) { *x = 1; }
struct Filler { void unused(char* x) { fill<<<1, 1>>>(x); } };
}
--
__global__ void k(int* x) { *x = 1; }

== kernel_whose_address_the_framework_takes
namespace fw {
template <class T> __global__ void fill(T* x) { *x = 1; }
inline const void* unused() { return (const void*)fill<short>; }
}
--
__global__ void k(int* x) { *x = 1; }

== launch_by_arch
template <int N> __global__ void sized(int* x) { *x = N; }
void launch(int* x) {
  sized<1><<<1, 1>>>(x);
#if OLD
  sized<2><<<1, 1>>>(x);
#endif
}

== overload_that_using_brings_to_an_argument
namespace tiles { struct Tile { int rows; }; }
namespace detail { inline __device__ int stride(tiles::Tile) { return 2; } }
namespace tiles { using detail::stride; }
--
template <class T> __device__ int stride(T) { return 1; }
__global__ void k(int* x, tiles::Tile tile) {
#if OLD
  *x = stride(tile);
#endif
}

== conversion_that_sizeof_tests
struct Index { Index(int n) { last = n + 1; } int last; };
char test(Index);
long test(...);
--
__global__ void k(int* x) {
#if OLD
  *x = sizeof(test(*x));
#endif
}

== template_arguments_of_every_kind
enum Mode { fast, slow };
typedef struct { int n; } Unnamed;
namespace { struct Hidden {}; template <class T> __global__ void same(T*) {} }
namespace a { template <class T> __global__ void same(T* x) { *x = {}; } }
template <auto V> __global__ void value(long* x) { *x = (long)V; }
template <class... T> __global__ void types(T...) {}
void launch(long* x) {
  value<'>'><<<1, 1>>>(x);
  value<-2147483647 - 1><<<1, 1>>>(x);
  value<~0UL><<<1, 1>>>(x);
  value<Mode(slow)><<<1, 1>>>(x);
  types<<<1, 1>>>();
  types<<<1, 1>>>(Unnamed{}, Hidden{}, nullptr, (int (*)(int)) nullptr, (int(*)[2])x);
  same<<<1, 1>>>((Hidden*)x);
  a::same<<<1, 1>>>((Hidden*)x);
}
""")


# It specialises a template of the toolkit.
GLOBAL = "customisation_that_only_the_other_arch_calls"


def in_namespace(name, text):
    """Lets cases share a unit, whose headers cost more than any of them."""
    includes = re.compile(r"(?m)^#(?:include|undef) .*\n")
    return f"{''.join(includes.findall(text))}namespace {name} {{\n{includes.sub('', text)}\n}}\n"


def joined(cases):
    """The header and the unit that hold them all."""
    header = source = ""
    for name, texts in cases.items():
        own = ("", *texts)[-2:]
        own = own if name == GLOBAL else [in_namespace(name, text) for text in own]
        header, source = f"{header}{own[0]}\n", f"{source}{own[1]}\n"
    return header, source


SIZED = "template <int N> __global__ void sized(int* x) { *x = N; }\n"

# Each is named for words of the reason why it is compiled whole.
WHOLE = parse(r"""
== instantiates_a_kernel
template <class T> void early_with(T tag, int* x) { start(tag, x); }
struct Tag {};
inline void early(int* x) { early_with(Tag{}, x); }
template <int N> __global__ void sized(int* x) { *x = N; }
template <class T> void start(T, int* x) { sized<sizeof(T)><<<1, 1>>>(x); }
--
void launch(int* x) { early(x); }

== may_ask_about
namespace fw {
struct Half {};
template <class T, class = void> struct Fast { enum { value = 2 }; };
template <class T> struct Fast<T, decltype(fast(T{}))> { enum { value = 1 }; };
inline int describe() { return Fast<Half>::value; }
}
--
namespace fw { inline __device__ void fast(Half) {} }
__global__ void k(int* x) { *x = fw::Fast<fw::Half>::value; }

== ask_about
template <class T, class = void> struct Fast { enum { value = 2 }; };
template <class T> struct Fast<T, decltype(fast(T{}))> { enum { value = 1 }; };
template <class T> struct Box { char (*unused())[Fast<T>::value]; };
--
namespace own {
struct Half {};
Box<Half> box;
inline __device__ void fast(Half) {}
}
__global__ void k(int* x) { *x = Fast<own::Half>::value; }

== library_may_ask
struct Plain {};
template <class T, class = void> struct Fast { enum { value = 2 }; };
template <class T> struct Fast<T, decltype(fast(T{}))> { enum { value = 1 }; };
inline int idle() { return Fast<Plain>::value; }
namespace fw { inline __device__ void fast(Plain) {} }
--
using fw::fast;
__global__ void k(int* x) { *x = Fast<Plain>::value; }

== before_it_is_declared
struct Late;
template <class T, int = 1> struct Whole { enum { value = 0 }; };
template <class T> struct Whole<T, sizeof(T)> { enum { value = 1 }; };
static_assert(Whole<Late>::value == 0);
--
struct Late {};
__global__ void k(int* x) { *x = Whole<Late>::value; }

== of_device_variables
template <class T> __constant__ T scale(1);
inline void get(void* p) { cudaMemcpyFromSymbol(p, scale<double>, 8); }
--
__global__ void k(int* x) { *x = 1; }

== may_spell_a_type
template <class T> struct Box { using type = T; };
inline void first_use() { Box<signed long> box; (void)box; }
template <class T> __device__ constexpr int length() { return sizeof(__PRETTY_FUNCTION__); }
--
__global__ void k(int* x) { *x = length<Box<long>::type>(); }

== holds_the_text
#undef NDEBUG
#include <assert.h>
template <class T> struct Box {};
inline void first_use() { Box<signed long> box; (void)box; }
template <class T> __device__ void check(T, int x) { assert(x > 0); }
--
__global__ void k(int* x) {
#if OLD
  check(Box<long>{}, *x);
#endif
}

== template_of_device_variables
template <class T> __constant__ T slot[4];
inline void put(void* p) { cudaMemcpyToSymbol(slot<double>, p, 8); }
--
__global__ void k(int* x) { *x = slot<char>[*x]; }

== only_some_archs_have_the_kernel
__global__ void k(int* x) { *x = 1; }
#if NEW
__global__ void modern(int* x) { *x = 9; }
#endif
""")


MESSAGES = parse(r"""
== error_in_a_library_template_for_a_member_that_only_the_host_has
template <class T> bool less(T a, T b) { return a < b; }
--
struct P {
#ifndef __CUDA_ARCH__
  bool operator<(const P&) const { return true; }
#endif
};
bool order(P a, P b) { return less(a, b); }
__global__ void k(int* x) { *x = 1; }

== error_in_a_library_template_for_a_constant_of_one_arch
#if OLD
constexpr int kBase = 32;
#else
constexpr int kBase = 16;
#endif
constexpr int kShared = 2 * kBase;
template <int N> void reserve() { static_assert(N <= 48, "too much"); }
--
void prepare() { reserve<kShared>(); }
__global__ void k(int* x) { *x = 1; }

== warnings_but_none_for_a_member_that_only_a_library_uses
template <class C> int blocks(int n) { return n / C::kBlock; }
--
namespace { struct Config { static constexpr int kBlock = 32; }; }
int grid(int n) { return blocks<Config>(n); }
__global__ void k(int* x) { int unused; *x = 1; }

== error_in_a_kernel
__global__ void k(int* x) {
#if OLD
  *x = undeclared;
#endif
}

== error_in_unused_declarations
#if OLD
constexpr int unused() { return undeclared; }
using Unused = Undeclared;
#endif
__global__ void k(int* x) { *x = 1; }

== error_in_a_template_that_only_host_code_instantiates
template <class T> __host__ __device__ T twice(T v) {
#if OLD
  static_assert(sizeof(T) < 8, "this arch has no doubles");
#endif
  return v + v;
}
double on_cpu(double v) { return twice(v); }
__global__ void k(int* x) { *x = twice(*x); }

== error_of_calling_host_code
namespace fw {
inline int on_host(int v) { return v; }
inline __device__ int on_host(long) { return 1; }
}
--
__global__ void k(int* x) {
#if OLD
  *x = fw::on_host(*x);
#endif
}

== error_in_a_template_that_only_the_library_instantiates
namespace fw { template <class F> int apply(F f) { int result = f(1.0); return result; } }
--
struct Twice {
  template <class T> __host__ __device__ T operator()(T v) {
#if OLD
    static_assert(sizeof(T) < 8, "this arch has no doubles");
#endif
    return v + v;
  }
};
int on_cpu() { return fw::apply(Twice{}); }

== warnings_that_the_library_prevents
namespace fw { template <class T> bool less(T a, T b) { bool result = a < b; return result; } }
--
namespace { struct Key {}; bool operator<(Key, Key) { return true; } }
bool on_cpu() { int spare; return fw::less(Key{}, Key{}); }

== error_of_the_preprocessor
#if OLD
#error needs a newer arch
#endif

== warnings_that_one_arch_sees
void on_cpu() { int on_every_arch; }
template <class T> __device__ bool negative(T v) { return v < 0; }
#if OLD
#warning the slow path
#endif
__global__ void k(unsigned* x) {
#if OLD
  int only_here;
  *x = negative(*x);
#endif
}

== warnings_that_host_code_prevents
static __host__ __device__ int blocks(int v) { return v + 1; }
namespace {
constexpr int kBlock = 32;
struct Helper { __host__ __device__ int get() { return 1; } };
}
__global__ void k(int* x) {
  int spare;
#if NEW
  *x = blocks(*x) + kBlock + Helper().get();
#endif
}
void launch(int* x) { k<<<blocks(Helper().get()), kBlock>>>(x); }

== warnings_that_a_pragma_in_host_code_silences
void on_cpu() {
#pragma nv_diag_suppress 177
}
__global__ void k(unsigned* x) {
#if OLD
  int spare;
  *x = *x < 0;
#endif
}

== warnings_in_unused_declarations
#if OLD
constexpr unsigned kMask = -1;
struct Unused { static constexpr char c = 1000; };
#endif
__global__ void k(int* x) { *x = 1; }
""")


# They share a unit. The pragma comes last, since it reaches to the end.
WARNINGS = (
    "warnings_that_one_arch_sees",
    "warnings_that_host_code_prevents",
    "warnings_that_a_pragma_in_host_code_silences",
)
MESSAGES["warnings_of_many_kinds"] = joined({name: MESSAGES.pop(name) for name in WARNINGS})


CUB_AND_THRUST = """
    #include <c10/util/Half.h>
    #include <cub/block/block_reduce.cuh>
    #include <thrust/for_each.h>
    #include <thrust/system/cuda/execution_policy.h>
    __global__ void sum(c10::Half* x) {
      using Reduce = cub::BlockReduce<float, 64>;
      __shared__ Reduce::TempStorage storage;
      *x = Reduce(storage).Sum(float(x[threadIdx.x]));
    }
    struct Halve { __device__ void operator()(c10::Half& v) const { v = v / 2; } };
    void launch(c10::Half* x) { thrust::for_each(thrust::cuda::par, x, x + 9, Halve{}); }
"""


CUTLASS = """
    #include <c10/util/Half.h>
    #include <cutlass/device_kernel.h>
    #include <cutlass/numeric_conversion.h>
    template <class To> struct Convert {
      using From = cutlass::Array<float, 4>;
      struct Params { cutlass::Array<To, 4>* out; From* in; };
      struct SharedStorage {};
      __device__ void operator()(const Params& p, SharedStorage&) {
        *p.out = cutlass::NumericArrayConverter<To, float, 4>()(*p.in);
      }
    };
    template <class To> void launch() { cutlass::Kernel<Convert<To>><<<1, 1>>>({}); }
    void launch_all() { launch<cutlass::bfloat16_t>(); launch<cutlass::float_e4m3_t>(); }
"""


TORCH = """
    #include <ATen/cuda/Atomic.cuh>
    #include <torch/all.h>
    template <class T> __global__ void accumulate(T* out, const T* in, double by) {
      // Truncates unless libstdc++'s <stdlib.h> is seen. c10::Half adds by arch.
      gpuAtomicAdd(out, T(abs(by) * __LINE__ + __COUNTER__) * in[threadIdx.x]);
    }
    torch::Tensor total(const torch::Tensor& in, double by) {
      TORCH_CHECK(in.dim() == 1, "expected a vector, not ", in.sizes(), " of ", in.dtype());
      auto out = torch::zeros({1}, in.options());
      AT_DISPATCH_FLOATING_TYPES_AND2(at::kHalf, at::kBFloat16, in.scalar_type(), "total", [&] {
        accumulate<<<1, in.numel()>>>(out.data_ptr<scalar_t>(), in.data_ptr<scalar_t>(), abs(by));
      });
      auto [largest, where] = max(in, 0);
      return out * 2 + sum(in, {0}) - largest.index({torch::indexing::None});
    }
    TORCH_LIBRARY(whole, m) { m.def("total", &total); }
"""
