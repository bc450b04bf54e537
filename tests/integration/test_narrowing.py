"""Narrowing cuts the framework's unused declarations, and changes neither code nor messages."""

import subprocess
import sys

import pytest
from conftest import slow
from lookup_traps import TRAPS, parse
from stand_in import StandIn, attempt, diagnostics, fallbacks, verified
from tiny_project import CPU, HOST, build, make_project, needs_host_gcc, quote, wrap_compiler

pytestmark = needs_host_gcc

UNUSED = "namespace unused { inline int never_named() { return 0; } }\n"


class Framework(StandIn):
    """Also records the text that the host compiler is given."""

    def __post_init__(self):
        super().__post_init__()
        self.record = self.root / "compiled.ii"
        hook = f"cat unit.ii >>{quote(self.record)}"
        self.wrapper = wrap_compiler(self.root, '*"-c unit.ii"*', before=hook)

    @property
    def env(self):
        return super().env | self.wrapper

    def project(self, root, header, source, flags=("-std=c++20",)):
        self.record.write_text("")
        include = self.add(f"{root.parent.name}.h", UNUSED + header)
        text = f'{include}extern "C" int run();\n{source}\n'
        return make_project(root, {"csrc/unit.cpp": text}, flags=flags)

    @property
    def was_cut(self):
        compiled = self.record.read_text()
        assert "int run()" in compiled
        return "never_named" not in compiled


@pytest.fixture(scope="module")
def framework(tmp_path_factory):
    return Framework(tmp_path_factory.mktemp("framework"))


@pytest.mark.parametrize("name", TRAPS)
def test_lookup_finds_what_it_would_in_the_whole_text(warm_kernmill, framework, tmp_path, name):
    project = framework.project(tmp_path / "p", *TRAPS[name])
    built = verified(warm_kernmill, project, *HOST, env=framework.env)
    assert framework.call(project, "run") == 1
    assert fallbacks(built) == []
    assert framework.was_cut


def test_verify_reports_the_documented_limit(warm_kernmill, framework, tmp_path):
    header = """
        namespace fw {
        struct Tensor {};
        struct View { View(Tensor) {} };
        inline int operator~(View) { return 1; }
        template <class T> constexpr int invertible = requires(T t) { ~t; };
        }
    """
    source = "int run() { return fw::invertible<fw::Tensor>; }"
    project = framework.project(tmp_path / "p", header, source)
    built = attempt(warm_kernmill, project, *HOST, "--verify", env=framework.env)
    assert [each["what"] for each in built.report["verify"]["differences"]] == [
        "function `run` differs"
    ]
    verified(warm_kernmill, project, *HOST, "--no-shortcuts", "narrowing", env=framework.env)
    assert framework.call(project, "run") == 1


@pytest.mark.parametrize("flag", ["-O0", "-g"])
def test_debug_builds_equal_plain(warm_kernmill, framework, tmp_path, flag):
    # Without optimisation, GCC emits these though nothing uses them.
    header = "static int helper() { return 2; }\nconstexpr int kLimit = 3;"
    project = framework.project(tmp_path / "p", header, "int run() { return 1; }", [flag])
    built = verified(warm_kernmill, project, *HOST, env=framework.env)
    reasons = [reason for _, _, reason in fallbacks(built)]
    assert all(flag in reason for reason in reasons)
    assert framework.was_cut == (not reasons)


ERRORS = parse(r"""
== misspelt_member
namespace fw { struct Tensor { int size() const; }; }
--
int run() { return fw::Tensor().sise(); }

== ambiguous_call
namespace fw { struct A { A(int); }; struct B { B(int); }; int f(A); int f(B); }
--
int run() { return fw::f(1); }

== ambiguous_name
namespace a { struct Size {}; }
namespace b { int Size(a::Size&); }
--
using namespace a;
using namespace b;
int run() { return sizeof(Size); }

== deleted_overload
namespace fw { inline int f(long) { return 0; } int f(int) = delete; }
--
int run() { return fw::f(1); }

== redefinition
namespace fw { inline int f(int) { return 0; } }
--
namespace fw { int f(int) { return 1; } }
int run() { return 1; }

== variable_named_like_a_namespace
namespace fw { struct Tensor {}; }
--
int fw;
int run() { return 1; }

== hidden_member
namespace fw { struct Base { int f() { return 0; } }; struct Tensor : Base { int f(int); }; }
--
int run() { return fw::Tensor().f(); }

== hidden_function
inline int f(int) { return 0; }
namespace fw { struct Tensor {}; int f(Tensor&); }
--
namespace fw { int call() { return f(1); } }
int run() { return fw::call(); }

== abstract_class
namespace fw { struct Base { virtual void never_called() = 0; }; }
--
struct Mine : fw::Base {};
int run() { Mine mine; return 1; }

== assertion_of_the_framework
namespace fw { static_assert(sizeof(long) == 2, "this platform is not supported"); }
--
int run() { return 1; }
""")


def errors(built):
    return [line for line in built.log.splitlines() if ": error: " in line]


@pytest.mark.parametrize("name", ERRORS)
def test_errors_are_those_of_plain(warm_kernmill, framework, tmp_path, name):
    project = framework.project(tmp_path / "p", *ERRORS[name])
    plain = attempt(warm_kernmill, project, *HOST, "--plain", env=framework.env)
    built = attempt(warm_kernmill, project, *HOST, env=framework.env)
    assert errors(plain)
    assert errors(built) == errors(plain)
    assert diagnostics(built) == diagnostics(plain)
    assert not built.libraries


def test_warnings_are_those_of_plain(warm_kernmill, framework, tmp_path):
    header = """
        namespace fw {
        [[deprecated("use g")]] inline int f();
        inline int f() { return 0; }
        struct Tensor { [[nodiscard]] int size() { return 1; } virtual void step(int) {} };
        struct Other { int unused(); };
        }
        inline int total = 0;
    """
    source = """
        struct Mine : fw::Tensor { void step(long) {} };
        static int idle() { return 0; }
        int run() { int spare; Mine().size(); int total = fw::f(); return total; }
    """
    flags = ["-Wall", "-Wshadow", "-Woverloaded-virtual"]
    project = framework.project(tmp_path / "p", header, source, flags)
    built = build(warm_kernmill, project, *HOST, env=framework.env)
    assert framework.was_cut
    plain = build(warm_kernmill, project, *HOST, "--plain", env=framework.env)
    assert len(diagnostics(plain)) >= 4
    assert diagnostics(built) == diagnostics(plain)


BINDING = """
    #include <c10/util/Half.h>
    #include <pybind11/operators.h>
    #include <pybind11/pybind11.h>
    #include <pybind11/stl.h>
    namespace py = pybind11;
    using namespace py::literals;
    struct Shape {
      std::vector<long> sizes;
      bool operator==(const Shape& other) const { return sizes == other.sizes; }
    };
    PYBIND11_MODULE(bound, m) {
      py::class_<Shape>(m, "Shape")
          .def(py::init<std::vector<long>>())
          .def_readwrite("sizes", &Shape::sizes)
          .def(py::self == py::self);
      m.def("round", [](std::optional<float> x) { return float(c10::Half(x.value_or(1))); },
            "x"_a = py::none());
      m.def("fail", [] { throw py::key_error("missing"); });
    }
"""

USE_OF_BINDING = """
import importlib.util, sys
spec = importlib.util.spec_from_file_location("bound", sys.argv[1])
module = importlib.util.module_from_spec(spec)
spec.loader.exec_module(module)
try:
    module.fail()
except KeyError as error:
    print(error, module.round(), module.round(x=2049), module.Shape([2]).sizes)
print(module.Shape([2]) == module.Shape([2]))
"""


def pybind11_project(root, source):
    allow = '[tool.kernmill.audit]\nallow = ["hub-layout", "python-abi"]\n'
    files = {"csrc/bind.cpp": source, "pyproject.toml": allow}
    return make_project(root, files, flags=["-UPy_LIMITED_API"])


@slow
def test_pybind11_bindings(kernmill, framework, tmp_path):
    project = pybind11_project(tmp_path / "p", BINDING)
    built = verified(kernmill, project, *HOST)
    assert fallbacks(built) == []
    assert built.why("narrow csrc/bind.cpp")
    (library,) = project.glob("build/*/*.so")
    # The library needs Torch's only by name, and the stand-in's load at once.
    env = {"LD_LIBRARY_PATH": framework.root / "torch/lib"}
    out = subprocess.check_output(
        [sys.executable, "-c", USE_OF_BINDING, library], env=env, text=True
    )
    assert out == "'missing' 1.0 2048.0 [2]\nTrue\n"


EXTENSION = """
    #include <torch/extension.h>
    PYBIND11_MODULE(bound, m) {
      m.def("kind", [](at::ScalarType type, at::Device device, const torch::Tensor& t) {
        return t.to(device, type).sizes();
      });
    }
"""


@slow
def test_casters_that_torch_adds_to_pybind11(kernmill, tmp_path):
    project = pybind11_project(tmp_path / "p", EXTENSION)
    # The units are compared, though no library results: the casters need libtorch_python.
    built = attempt(kernmill, project, *CPU, "--verify")
    assert fallbacks(built) == []
    assert built.report["verify"]["differences"] == []
    assert built.report["verify"]["functions"] > 100
