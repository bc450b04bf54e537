"""Writes CUDA units at random from a seed, and holds their builds to `--plain` with `--verify`.

    python unit_generator.py --seeds 0-99 --jobs 8 [--toolchain host] [--archs 8.0,9.0] [--heavy]
    python unit_generator.py --seeds 7 --show

A unit is a shuffle of independent constructs, each in a namespace of its own choice. `--plain` can
compile every one, so a failed build is a fault too. Only the standard library is needed.
"""

import argparse
import json
import os
import random
import re
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

# Most of these units are too light to gain from slicing, which is what they test.
ALWAYS_SLICE = {"KERNMILL_ALWAYS_SLICE": "1"}

MANIFEST = """\
[general]
name = "generated"
version = 1
edition = 5
license = "Apache-2.0"
backends = ["cuda"]

[torch]
src = ["torch-ext/binding.cpp"]

[kernel.main]
backend = "cuda"
depends = ["torch"]
src = ["csrc/unit.cu"]
cuda-flags = {flags}
"""

# An unnamed namespace comes last, so that `::a::b::name` is never ambiguous.
SPACES = ["", "", "?", "a", "a b", "a ?", "b a", "a b ?", "c v1", "at", "at native", "at native ?"]
TYPES = ["float", "double", "int", "long", "unsigned char", "c10::Half", "c10::BFloat16", "__half"]
CONDITIONS = [
    "defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900",
    "defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 900",
    "__CUDA_ARCH__ == 800",
    "!defined(__CUDA_ARCH__) || __CUDA_ARCH__ >= 860",
    "defined(__CUDA_ARCH__)",
]
# Torch's and the C library's headers use these names too.
COMMON_NAMES = ["size", "index", "get", "swap", "apply", "device", "begin", "convert", "load"]

CONSTRUCTS = []


def construct(weight=1.0, heavy=False, falls_back=False):
    def register(function):
        CONSTRUCTS.append((function, weight, heavy, falls_back))
        return function

    return register


@dataclass
class Piece:
    """One construct. In its text, `$` is its number and `@` its namespace as a qualifier."""

    rng: random.Random
    number: int
    space: list[str]
    includes: set[str]
    header: list[str]
    chunks: list[str] = field(default_factory=list)

    def fill(self, text):
        qualifier = "::" + "".join(f"{name}::" for name in self.space if name != "?")
        return text.replace("$", str(self.number)).replace("@", qualifier)

    def enclose(self, text):
        for name in reversed(self.space):
            opening = {"?": "namespace", "v1": "inline namespace v1"}.get(name, f"namespace {name}")
            text = f"{opening} {{\n{text}\n}}"
        return self.fill(text)

    def define(self, *texts):
        self.chunks += [self.enclose(text) for text in texts]

    def define_in_header(self, text):
        self.header.append(self.enclose(text))

    def host(self, *statements):
        """Puts the statements, in which `p` is a `void*`, into host code of some kind."""
        for statement in self.rng.sample(statements, len(statements)):
            name = f"host$_{len(self.chunks)}"
            form = self.pick(
                "void NAME(void* p) { BODY }",
                'extern "C" void NAME(void* p) { if (p) { BODY } }',
                "inline void NAME(void* p) { BODY }",
                "void NAME(void* p) { [&] { BODY }(); }",
                "struct NAME { void run(void* p); };\nvoid NAME::run(void* p) { BODY }",
                "template <class> void NAME(void* p) { BODY }\ntemplate void NAME<int>(void*);",
                "template <int> struct NAME { static void run(void* p) { BODY } };\n"
                "void (*NAME_pointer)(void*) = NAME<1>::run;",
            )
            self.chunks.append(self.fill(form.replace("NAME", name).replace("BODY", statement)))

    def launch(self, kernel, element="float", more=""):
        return f"@{kernel}<<<1, 32>>>(({element}*)p{more});"

    def pick(self, *choices):
        return self.rng.choice(choices)

    def types(self):
        return self.rng.sample(TYPES, self.rng.randint(1, 3))

    def literal(self):
        return f"{self.rng.randint(2, 99)}.5f"

    def either(self, one, other):
        return f"\n#if {self.pick(*CONDITIONS)}\n{one}\n#else\n{other}\n#endif\n"

    def kernel(self):
        bounds = self.pick("", "", "", " __launch_bounds__(128)")
        return self.pick("", "", "static ") + "__global__ void" + bounds

    def device(self):
        return self.pick(
            "__device__",
            "static __device__",
            "__device__ __forceinline__",
            "__device__ __noinline__",
            "static __device__ __noinline__",
            "inline __host__ __device__",
        )

    def work(self):
        """Statements for a kernel, which change `float v`."""
        # In the namespace `at`, Torch's `abs` and `min` would hide the global ones.
        choices = [
            f"v = v * {self.literal()} + threadIdx.x;",
            "v += __LINE__ + __COUNTER__;",
            'printf("piece $: %f\\n", v);',
            "assert(v > 0);",
            "{ __shared__ float s[32]; s[threadIdx.x] = v; __syncthreads(); v = s[3]; }",
            "{ extern __shared__ float dynamic$[]; v += dynamic$[threadIdx.x]; }",
            "v = ::abs(v * 0.3) + std::sqrt(v);",
            "v = v / (1 + expf(v));",
            "v += __shfl_xor_sync(~0u, v, 1);",
            "v = c10::Half(v) * c10::Half(3);",
            "v = c10::BFloat16(v) + 1.0f;",
            "v = ::min(v, float(std::numeric_limits<c10::Half>::max()));",
            "v = __half2float(__hadd(__float2half(v), __float2half(2.0f)));",
            "v = [&](auto w) { return w * v; }(3);",
            'asm volatile("add.f32 %0, %0, %0;" : "+f"(v));',
            "\n#pragma unroll 2\nfor (int i = 0; i < blockDim.x; ++i) v = v * v + i;",
            self.either(f"v += {self.literal()};", f"v *= {self.literal()};"),
        ]
        picked = self.rng.sample(choices, self.rng.randint(0, 3))
        return " ".join(f"{{ {statement}\n}}" for statement in picked)

    def body(self, value="0", element="float"):
        """For a kernel with the parameter `x`."""
        work = f"v += {value}; {self.work()}"
        # Every build checks the lead arch, so a fault can hide only in what that does not see.
        if self.rng.random() < 0.4:
            work = self.either(work, self.work())
        return f"{{ float v = float(x[1]); {work} x[0] = ({element})v; }}"


@construct(2)
def plain_kernel(p):
    head = f"{p.kernel()} plain$(float* x)"
    if p.pick(True, False):
        p.define(f"{head} {p.body()}")
        p.host(*p.pick([], [p.launch("plain$")]))
    else:
        p.define(f"{head};")
        p.host(p.launch("plain$"))
        p.define(f"{head} {p.body()}")


@construct(3)
def template_kernel(p):
    head = f"template <class T, int N, bool B> {p.kernel()} typed$(T* x)"
    late = p.pick(True, False, False)
    p.define(f"{head};" if late else f"{head} {p.body('B ? N : 1', 'T')}")
    flag = p.pick("true", "false")
    p.host(*(p.launch(f"typed$<{t}, {p.rng.randint(-3, 9)}, {flag}>", t) for t in p.types()))
    if late:
        p.define(f"{head} {p.body('B ? N : 1', 'T')}")


@construct()
def overloaded_kernels(p):
    p.define(
        f"template <class T> __global__ void over$(T* x) {p.body('1', 'T')}",
        f"template <class T> __global__ void over$(T* x, int n) {p.body('n', 'T')}",
        f"__global__ void over$(short* x) {p.body('2', 'short')}",
    )
    p.host(*(p.launch("over$", t, p.pick("", ", 4")) for t in [*p.types(), "short"]))


@construct()
def specialised_kernel(p):
    special, instantiated, launched = p.rng.sample(TYPES, 3)
    p.define(
        f"template <class T> __global__ void special$(T* x) {p.body('1', 'T')}",
        f"template <> __global__ void special${p.pick('', f'<{special}>')}({special}* x) "
        + p.body("2", special),
        f"template __global__ void special$<{instantiated}>({instantiated}*);",
    )
    p.host(p.launch("special$", launched), p.launch("special$", special))


@construct(2)
def functor(p):
    member = p.pick("operator()", *COMMON_NAMES)
    p.define(
        f"template <class T> struct Op$ {{ float by; __device__ float {member}(float) const; }};",
        f"template <class T> __device__ float Op$<T>::{member}(float v) const "
        "{ return v * by + sizeof(T); }",
        f"template <> struct Op$<double> {{ float by; __device__ float {member}(float v) const "
        "{ return v - by; } };",
        f"template <class F> {p.kernel()} map$(float* x, F f) {p.body(f'f.{member}(x[2])')}",
    )
    p.host(*(p.launch("map$", more=f", @Op$<{t}>{{2}}") for t in p.types()))


@construct()
def odd_template_arguments(p):
    p.define(
        "enum class Mode$ { one, two };\nstruct Outer$ { struct Inner { int n; }; };",
        f"__device__ float step$(float v) {{ return v + {p.literal()}; }}",
        "template <class> struct Box$ { static constexpr int size = 3; };",
        "template <Mode$ M, float (*F)(float), template <class> class B, class... Rest>\n"
        f"{p.kernel()} odd$(float* x, Rest...) "
        + p.body("F(int(M)) + B<int>::size + sizeof...(Rest)"),
    )
    rest = ["", ", @Outer$::Inner{}", ", 1u, 'c', (const c10::Half*)p"]
    kernel = f"odd$<@Mode$::{p.pick('one', 'two')}, @step$, @Box$>"
    p.host(*(p.launch(kernel, more=more) for more in p.rng.sample(rest, 2)))


@construct(2)
def variables(p):
    kind = p.pick("", "static ") + p.pick("__constant__", "__device__", "__managed__")
    p.define(f"{kind} float table$[4]{p.pick('', ' = {1, 2, 3}')};")
    if p.pick(True, True, False):
        p.define(f"{p.kernel()} reads$(float* x) {p.body('table$[threadIdx.x]')}")
    p.host("cudaMemcpyToSymbol(@table$, p, 16);")


@construct()
def variable_template(p):
    p.define(
        f"template <class T> {p.pick('__constant__', '__device__')} T slot$[2];",
        f"{p.kernel()} slots$(float* x) {p.body('slot$<float>[threadIdx.x]')}",
    )
    p.host(*(f"cudaMemcpyToSymbol(@slot$<{t}>, p, 2);" for t in ("int", "float", "double")))


@construct(2)
def device_overloads(p):
    name = p.pick("helper", *COMMON_NAMES) + "$"
    p.define(
        f"{p.device()} float {name}(double v) {{ return v + {p.literal()}; }}",
        p.either(f"{p.device()} float {name}(float v) {{ return v * {p.literal()}; }}", ""),
        f"{p.kernel()} calls$(float* x) {p.body(f'{name}(x[2]) + {name}(double(x[3]))')}",
    )
    p.host(p.launch("calls$"))


@construct()
def header_overload(p):
    p.define_in_header(
        "template <class T> __device__ float pick$(T v) { return float(v) + 1; }"
        + p.either("inline __device__ float pick$(c10::Half v) { return v * 2.0f; }", "")
    )
    p.define(f"template <class T> __global__ void picks$(T* x) {p.body('pick$(x[2])', 'T')}")
    p.host(p.launch("picks$", "c10::Half"), p.launch("picks$", "int"))


@construct()
def argument_dependent_lookup(p):
    name = p.pick(*COMMON_NAMES)
    p.define(
        f"template <class T> {p.kernel()} adl$(float* x, T t) {p.body(f'{name}$(t + t)')}",
        "namespace home$ { struct Pair { float a, b;\n"
        "friend __device__ Pair operator+(Pair l, Pair r) { return {l.a + r.b, l.b}; } }; }",
        f"namespace home$ {{ {p.device()} float {name}$(Pair v) {{ return v.a * v.b; }} }}",
    )
    p.host(p.launch("adl$", more=", @home$::Pair{1, 2}"))


@construct()
def using_names(p):
    outside, inside, call = p.pick(
        ("using namespace tools$;", "", "tool$"),
        ("using tools$::tool$;", "", "tool$"),
        ("namespace brief$ = tools$;", "", "brief$::tool$"),
        ("", "using namespace tools$; using namespace c10;", "tool$"),
    )
    p.define(
        f"namespace tools$ {{ {p.device()} float tool$(float v) {{ return v * v; }} }}",
        outside,
        f"{p.kernel()} uses$(float* x) {{ {inside} {p.body(f'{call}(x[2])')} }}",
    )
    p.host(p.launch("uses$"))


@construct()
def pasted_names(p):
    p.define(
        "#define DEFINE$(name, T) __global__ void name##_##T(T* x) { *x += __COUNTER__; }\n"
        "#define LAUNCH$(name, T) @name##_##T<<<1, 1>>>((T*)p);\n"
        "DEFINE$(pasted$, float)\nDEFINE$(pasted$, int)"
    )
    p.host("LAUNCH$(pasted$, float)", "LAUNCH$(pasted$, int)")


@construct()
def launch_in_header(p):
    p.define_in_header(
        f"template <class T> __global__ void inner$(T* x) {p.body('3', 'T')}\n"
        "template <class T> void outer$(T* x) { inner$<<<1, 1>>>(x); }"
    )
    p.host(*(f"@outer$(({t}*)p);" for t in p.types()))


@construct()
def kernel_by_address(p):
    p.define(f"template <int N> {p.kernel()} address$(float* x) {p.body('N')}")
    p.host(
        "cudaLaunchKernel((void*)@address$<1>, 1, 1, &p, 0, 0);",
        "auto kernel = p ? @address$<2> : &@address$<3>; kernel<<<1, 1>>>((float*)p);",
    )


@construct()
def traits_by_arch(p):
    p.define(
        "template <class T> struct Tile$ { static constexpr int size = 2; };",
        p.either("template <> struct Tile$<float> { static constexpr int size = 8; };", ""),
        f"template <class T> __global__ void tiled$(T* x) {p.body('Tile$<T>::size', 'T')}",
    )
    p.host(p.launch("tiled$"), p.launch("tiled$", "int"))


@construct()
def constexpr_host_function(p):
    p.define(
        f"constexpr int round$(long n) {{ return n + {p.rng.randint(1, 9)}; }}",
        p.either("constexpr int round$(int n) { return n * 2; }", ""),
        f"{p.kernel()} rounds$(float* x) {p.body('round$(int(threadIdx.x))')}",
    )


@construct()
def virtual_calls(p):
    p.define(
        "struct Base$ { __device__ virtual float get() const { return 1; } };",
        f"struct Derived$ : Base$ {{ __device__ float get() const {{ return {p.literal()}; }} }};",
        f"{p.kernel()} virtual$(float* x) {{ Base$ b; Derived$ d;\n"
        f"Base$* volatile which = x[2] > 0 ? &b : &d; {p.body('which->get()')} }}",
    )


@construct()
def framework_traits(p):
    p.includes.add("ATen/OpMathType.h")
    p.define(
        f"template <class T, class Sum> {p.kernel()} sums$(T* x) "
        + p.body("Sum(x[2]) * sizeof(Sum) + int(c10::CppTypeToScalarType<T>::value)", "T")
    )
    types = p.rng.sample(["float", "c10::Half", "c10::BFloat16", "double"], 2)
    p.host(*(p.launch(f"sums$<{t}, ::at::opmath_type<{t}>>", t) for t in types))


@construct()
def host_only_code(p):
    p.includes.add("c10/util/Exception.h")
    p.define("static int registered$ = std::rand();")
    p.host(
        'TORCH_CHECK(p != nullptr, "piece $ got ", p, c10::Half(1), @registered$);',
        "*(double*)p = abs(*(double*)p) + c10::BFloat16(2);",
    )


@construct(3, heavy=True)
def dispatch(p):
    p.define(f"template <class T> {p.kernel()} dispatched$(T* x) {p.body('1', 'T')}")
    p.host(
        "auto& t = *(::at::Tensor*)p; AT_DISPATCH_FLOATING_TYPES_AND(::at::kHalf, t.scalar_type(), "
        '"piece $", [&] { @dispatched$<<<1, t.numel()>>>(t.data_ptr<scalar_t>()); });'
    )


@construct(3, heavy=True)
def tensor_code(p):
    expressions = [
        "t * 2 + t",
        "torch::zeros({2, 3}, t.options().dtype(torch::kFloat))",
        "t.index({torch::indexing::Slice(), 0}).contiguous()",
        "std::get<0>(t.max(0))",
        "sum(t, {1, 2})",
        "torch::cat({t, -t}, 1).to(torch::kCUDA)",
        "torch::nn::functional::relu(t)",
        "c10::IValue(t).toTensor().view({-1, t.size(0)})",
    ]
    p.host(*(f"auto& t = *(torch::Tensor*)p; t = {e};" for e in p.rng.sample(expressions, 2)))


@construct(heavy=True)
def registered_operator(p):
    p.define("::at::Tensor op$(const ::at::Tensor& t, double by) { return t * by; }")
    p.chunks.append(p.fill('TORCH_LIBRARY_FRAGMENT(generated, m) { m.def("op$", &@op$); }'))


@construct(0.5, heavy=True)
def block_reduce(p):
    p.includes.add("cub/block/block_reduce.cuh")
    p.define(
        f"{p.kernel()} reduce$(float* x) {{ using Reduce = cub::BlockReduce<float, 32>;\n"
        f"__shared__ Reduce::TempStorage storage; {p.body('Reduce(storage).Sum(x[2])')} }}"
    )


@construct(0.1, falls_back=True)
def device_lambda(p):
    p.define(f"template <class F> __global__ void each$(float* x, F f) {p.body('f(x[2])')}")
    launch = p.launch("each$", more=", [=] __device__(float v) { return v * by; }")
    p.chunks.append(p.fill(f"void lambda$(void* p, float by) {{ {launch} }}"))


@construct(0.1, falls_back=True)
def launch_by_arch(p):
    p.define(f"template <int N> __global__ void sized$(float* x) {p.body('N')}")
    p.host(p.launch("sized$<1>") + p.either(p.launch("sized$<2>"), ""))


@dataclass
class Unit:
    files: dict[str, str]
    may_fall_back: bool

    def write(self, root):
        for name, text in self.files.items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_text(text)
        return root


def generate(seed, heavy=False):
    """With `heavy`, the unit includes all of Torch and uses tensors."""
    rng = random.Random(seed)
    offered = [entry for entry in CONSTRUCTS if heavy or not entry[2]]
    chosen = rng.choices(offered, [entry[1] for entry in offered], k=rng.randint(6, 14))
    includes = {"c10/util/Half.h", "c10/util/BFloat16.h", "cuda_fp16.h", "cassert", "cstdio"}
    includes |= {"torch/all.h"} if heavy else set()
    header, queues = ["#pragma once"], []
    # The first makes sure that there is a kernel to compare.
    for number, function in enumerate([template_kernel, *(entry[0] for entry in chosen)]):
        piece = Piece(rng, number, rng.choice(SPACES).split(), includes, header)
        function(piece)
        queues.append(piece.chunks)

    text = [f"#include <{name}>" for name in rng.sample(sorted(includes), len(includes))]
    text.append('#include "unit.cuh"')
    while queues := [queue for queue in queues if queue]:
        text.append(rng.choice(queues).pop(0))
    flags = [
        flag for flag in ("-lineinfo", "--use_fast_math", "-std=c++20") if rng.random() < 0.15
    ] + (["-UNDEBUG", "-Xcompiler=-UNDEBUG"] if rng.random() < 0.5 else [])
    files = {
        "build.toml": MANIFEST.format(flags=json.dumps(flags)),
        "pyproject.toml": '[tool.kernmill.audit]\nallow = ["hub-layout"]\n',
        "torch-ext/binding.cpp": 'extern "C" int binding() { return 1; }\n',
        "torch-ext/generated/__init__.py": "",
        "csrc/unit.cuh": "\n".join(header) + "\n",
        "csrc/unit.cu": "\n".join(text) + "\n",
    }
    return Unit(files, any(entry[3] for entry in chosen))


def check(seed, options):
    """Returns the outcome in a few words, and the evidence if that is worth a look."""
    unit = generate(seed, options.heavy)
    folder = options.out / f"seed-{seed}"
    project = unit.write(folder / "project")
    command = [options.binary, "build", project, "--verify", "--json", "--explain", "-k", "-j1"]
    command += ["--archs", options.archs, "--toolchain", options.toolchain]
    if options.toolchain == "pinned":
        command += ["--torch", options.torch, "--cuda", options.cuda]
    env = os.environ | ALWAYS_SLICE | {"KERNMILL_CACHE": str(folder / "cache")}
    done = subprocess.run(command, env=env, capture_output=True, text=True)
    shutil.rmtree(folder / "cache", ignore_errors=True)
    (folder / "log").write_text(done.stderr)
    report = json.loads(done.stdout) if done.stdout.startswith("{") else {}
    if differences := report.get("verify", {}).get("differences"):
        return "DIFFERENT", "{where}: {what}".format(**differences[0])
    if done.returncode != 0:
        errors = [line for line in done.stderr.splitlines() if "error" in line]
        return "FAILED", "\n".join(errors[:3])
    outcome = "equal"
    if report["fallbacks"]:
        reason = "{shortcut}: {reason}".format(**report["fallbacks"][0])
        general = re.sub(r'`.*?`( \(.*?\))?|".*?"|\S+\(\d+\)', "_", reason)
        if not unit.may_fall_back:
            return f"equal, fell back needlessly from {general}", reason
        outcome = f"equal, fell back from {general}"
    shutil.rmtree(folder)
    return outcome, ""


def seed_range(text):
    first, _, last = text.partition("-")
    return range(int(first), int(last or first) + 1)


def main(argv=None):
    built = Path(__file__).resolve().parent / "../../build/bin/kernmill"
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seeds", type=seed_range, required=True, help="A-B, or one seed")
    parser.add_argument("--jobs", type=int, default=1, help="builds at a time")
    parser.add_argument("--toolchain", choices=["pinned", "host"], default="pinned")
    parser.add_argument("--torch", default="2.11", help="of a pinned toolchain")
    parser.add_argument("--cuda", default="13.0", help="of a pinned toolchain")
    parser.add_argument("--archs", default="8.0+PTX,9.0")
    parser.add_argument("--heavy", action="store_true", help="with torch/all.h, tensors and CUB")
    parser.add_argument("--binary", default=os.environ.get("KERNMILL_BINARY", built))
    parser.add_argument("--out", type=Path, help="keeps the seeds that are worth a look")
    parser.add_argument("--show", action="store_true", help="print the units and build nothing")
    options = parser.parse_args(argv)
    if options.show:
        for seed in options.seeds:
            for name, text in generate(seed, options.heavy).files.items():
                print(f"// seed {seed}: {name}\n{text}")
        return 0

    options.out = options.out or Path(tempfile.mkdtemp(prefix="kernmill-seeds-"))
    tally = Counter()
    with ThreadPoolExecutor(options.jobs) as pool:
        results = pool.map(lambda seed: check(seed, options), options.seeds)
        for seed, (outcome, evidence) in zip(options.seeds, results, strict=True):
            tally[outcome] += 1
            if evidence:
                print(f"{options.out}/seed-{seed}: {outcome}\n  {evidence}", flush=True)
    for outcome, count in tally.most_common():
        print(f"{count:6} {outcome}")
    return 1 if tally["DIFFERENT"] or tally["FAILED"] else 0


if __name__ == "__main__":
    sys.exit(main())
