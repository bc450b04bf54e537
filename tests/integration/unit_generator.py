"""Writes small programs at random, and holds the default build of each to `--plain`.

A program is a library header, which poses as Torch's, and sources that use it. The header is a
random world of namespaces, classes, overloads, operators and specialisations. The sources ask
questions of it, on the host and in kernels, some only for one arch. A question that the world does
not answer gives 0 and no error, so a build that loses a declaration still compiles, and is wrong.

    unit_generator.py --seeds 0-1999 --jobs 16

KERNMILL_BINARY names the program to try. It needs nvcc and g++ on PATH.
"""

import argparse
import json
import random
import re
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

from conftest import Kernmill
from scenes import SCENES, Scene
from stand_in import StandIn
from tiny_project import HOST, make_project

ARCHS = "8.0+PTX,9.0+PTX"
# Names repeat across namespaces, so that they can hide and meet each other.
CLASSES = ("Tensor", "Scalar", "Index", "Shape", "View", "Stream", "Layout", "Tile")
FUNCTIONS = ("size", "stride", "apply", "show")
SPACES = ("", "fw", "fw", "fw::detail", "fw::v1", "ops", "ops::cuda")
BINARY = ("+", "<<", "==", "&")
UNARY = ("~", "-")
BUILT_IN = ("int", "long", "float", "const char*")

PREAMBLE = """
#include <type_traits>
#include <utility>
template <int N> struct Tag { static constexpr int value = N; };
namespace fw { inline namespace v1 {} namespace detail {} }
namespace ops { namespace cuda {} }
namespace fw { template <class T, class = void> struct Trait : Tag<0> {}; }
"""


def within(space, text):
    return f"namespace {space} {{ {text} }}" if space else text


@dataclass
class World:
    """Every function returns a `Tag` of its own, so a call's type shows which one was chosen."""

    rng: random.Random
    lines: list[str] = field(default_factory=list)
    classes: list[str] = field(default_factory=list)
    # Ways to write each class's type, some of which do not spell its name.
    spellings: dict[str, list[str]] = field(default_factory=dict)
    functions: list[tuple[str, str]] = field(default_factory=list)
    # Questions that the declarations so far make worth asking: an expression and two types.
    leads: list[tuple[str, str, str]] = field(default_factory=list)
    taken: set = field(default_factory=set)
    marks: int = 0

    def tag(self):
        self.marks += 1
        return f"Tag<{self.marks}>"

    def is_new(self, *key):
        new = key not in self.taken
        self.taken.add(key)
        return new

    def chance(self, share):
        return self.rng.random() < share

    def any_type(self):
        return self.rng.choice(self.classes if self.classes and self.chance(0.75) else BUILT_IN)

    def body(self):
        return self.rng.choice([";", " { int unused = 1; (void)unused; return {}; }"])

    def parameter(self, kind):
        return f"const {kind}&" if kind in self.classes and self.chance(0.6) else kind

    def argument_for(self, kind):
        """Often not the type itself, but one that may convert to it."""
        near = [key[2] for key in sorted(self.taken) if key[:2] == ("converts", kind)]
        return self.rng.choice(near) if near and self.chance(0.7) else kind

    def member(self, name, full):
        other = self.any_type()
        function, operator = self.rng.choice(FUNCTIONS), self.rng.choice(BINARY)
        kind = self.rng.randrange(8)
        if kind < 2 and self.is_new("converts", full, other):
            return f"{name}({self.parameter(other)}) {{ int unused = 1; (void)unused; }}"
        if kind == 2 and self.is_new("converts", other, full):
            return f"operator {other}() const;"
        if kind == 3 and self.is_new("converts to all", full):
            self.leads.append((f"{function}(a)", full, "int"))
            return "template <class T, class = std::enable_if_t<std::is_class_v<T>>> operator T();"
        if kind == 4 and self.is_new("method", full, function, other):
            self.leads.append((f"a.{function}(b)", full, other))
            return f"{self.tag()} {function}({self.parameter(other)}) const{self.body()}"
        if kind == 5 and self.is_new("method", full, operator, other):
            self.leads.append((f"a {operator} b", full, other))
            return f"{self.tag()} operator{operator}({self.parameter(other)}) const{self.body()}"
        if kind == 6 and self.is_new("function", function, full, other):
            self.leads.append((f"{function}(a, b)", full, other))
            return f"friend {self.tag()} {function}({name}, {other}) {{ (void)0; return {{}}; }}"
        return (
            self.rng.choice(
                [
                    f"char pad{self.marks}_{len(self.taken)}[{self.rng.randint(1, 9)}];",
                    "virtual void step();",
                ]
            )
            if self.is_new("field", full)
            else ""
        )

    def add_class(self):
        space, name = self.rng.choice(SPACES), self.rng.choice(CLASSES)
        # Two of one name in sight of each other would make the header itself ambiguous.
        if not self.is_new("class", space.replace("::v1", ""), name):
            return
        full = f"::{space}::{name}" if space else f"::{name}"
        base = self.rng.choice(self.classes) if self.classes and self.chance(0.3) else ""
        members = " ".join(self.member(name, full) for _ in range(self.rng.randint(0, 4)))
        if base:
            self.taken.add(("converts", base, full))
        if self.chance(0.2):
            self.lines.append(within(space, f"struct {name};"))
        head = f"struct {name}{' : ' + base if base else ''}"
        self.lines.append(within(space, f"{head} {{ {name}() = default; {members} }};"))
        self.classes.append(full)
        self.spellings[full] = [full]
        self.leads.append(("Tag<sizeof(A) + std::is_polymorphic_v<A>>{}", full, "int"))

    def add_disguise(self):
        kind, name = self.rng.choice(self.classes), f"made{len(self.lines)}"
        text, use = self.rng.choice(
            [
                (f"using {name} = {kind};", "{}"),
                (f"typedef {kind} *{name}_pointer, {name};", "{}"),
                (f"inline auto {name}() {{ {kind} object; return object; }}", "decltype({}())"),
                (f"struct {name} {{ {kind} field; }};", "decltype({}::field)"),
                (f"extern {kind} {name};", "decltype({})"),
            ]
        )
        self.lines.append(within("ops", text))
        self.spellings[kind].append(use.format(f"::ops::{name}"))

    def add_function(self):
        space, name = self.rng.choice(SPACES), self.rng.choice(FUNCTIONS)
        kind = self.rng.choice([self.any_type()] * 4 + ["...", "T"])
        if not self.is_new("function", name, kind):
            return
        head = "template <class T> " if kind == "T" else ""
        self.lines.append(
            within(space, f"{head}inline {self.tag()} {name}({self.parameter(kind)}){self.body()}")
        )
        self.functions.append((space, name))
        asked = self.any_type() if kind in ("...", "T") else kind
        self.leads.append((f"{self.rng.choice(['', f'{space}::'])}{name}(a)", asked, "int"))

    def add_operator(self):
        left, right = self.rng.choice(self.classes), self.any_type()
        left, right = self.rng.sample([left, right], 2) if self.chance(0.4) else (left, right)
        space = self.rng.choice(
            [*SPACES, *(k[2:].rpartition("::")[0] for k in (left, right) if k in self.classes)]
        )
        if left in self.classes and self.chance(0.25):
            sign, parameters, question = (sign := self.rng.choice(UNARY)), [left], f"{sign}a"
        else:
            sign, parameters, question = (
                (sign := self.rng.choice(BINARY)),
                [left, right],
                f"a {sign} b",
            )
        if self.is_new("operator", sign, *parameters):
            listed = ", ".join(map(self.parameter, parameters))
            self.lines.append(
                within(space, f"inline {self.tag()} operator{sign}({listed}){self.body()}")
            )
            self.leads.append((question, left, right))

    def add_using(self):
        space = self.rng.choice(SPACES)
        if self.functions and self.chance(0.7):
            source, name = self.rng.choice(self.functions)
            if source.replace("::v1", "") != space.replace("::v1", ""):
                self.lines.append(within(space, f"using {'::' if source else ''}{source}::{name};"))
                near = [kind for kind in self.classes if kind.startswith(f"::{space}::")]
                self.leads.append((f"{name}(a)", self.rng.choice(near or self.classes), "int"))
        elif space:
            self.lines.append(within(space, f"using namespace ::{self.rng.choice(SPACES[1:])};"))

    def add_specialisation(self):
        kind = self.rng.choice(self.classes)
        if not self.is_new("trait", kind):
            return
        spelled, other = self.rng.choice(self.spellings[kind]), self.any_type()
        head, arguments, asked = self.rng.choice(
            [
                ("", spelled, "A"),
                ("", f"{spelled}*", "A*"),
                ("class T", f"std::pair<{spelled}, T>", "std::pair<A, B>"),
                (
                    "",
                    f"std::conditional_t<false, {spelled}, Tag<-{self.marks}>>",
                    f"Tag<-{self.marks}>",
                ),
            ]
        )
        self.lines.append(f"template <{head}> struct fw::Trait<{arguments}> : {self.tag()} {{}};")
        self.leads.append((f"fw::Trait<{asked}>{{}}", kind, other))

    def grow(self):
        while len(self.classes) < 2:
            self.add_class()
        steps = [self.add_class, self.add_disguise, self.add_function, self.add_operator]
        steps += [self.add_function, self.add_using, self.add_specialisation]
        for _ in range(self.rng.randint(15, 45)):
            self.rng.choice(steps)()
        # A qualified name must be declared, though no overload of it need fit.
        for space in sorted(set(SPACES)):
            self.lines += [
                within(space, f"void {name}(Tag<-1>, Tag<-1>, char (&)[{len(self.lines) + i}]);")
                for i, name in enumerate(FUNCTIONS)
            ]

    def question(self, number):
        """A probe's definition, and a constant expression that asks it."""
        expression, *kinds = self.rng.choice(self.leads)
        kinds = [self.argument_for(kind) if self.chance(0.8) else self.any_type() for kind in kinds]
        types = ", ".join(self.rng.choice(self.spellings.get(kind, [kind])) for kind in kinds)
        name = f"ask{number}"
        probe = (
            f"template <class A, class B> auto {name}(A& a, B& b, int)"
            f" -> Tag<decltype({expression})::value>;\n"
            f"template <class A, class B> Tag<0> {name}(A&, B&, long);\n"
            f"template <class A, class B> constexpr int answer{number} ="
            f" decltype({name}(std::declval<A&>(), std::declval<B&>(), 0))::value;"
        )
        space = self.rng.choice(SPACES)
        return within(space, probe), f"{'::' if space else ''}{space}::answer{number}<{types}>"


@dataclass
class Program:
    name: str
    header: str
    sources: dict[str, str]
    flags: list[str]

    def write(self, folder, framework):
        framework.add(f"c10/{self.name}.h", self.header)
        return make_project(folder / self.name, self.sources, name=self.name, flags=self.flags)


def for_some_archs(rng, statement):
    test = rng.choice(["", "", "__CUDA_ARCH__ < 900", "__CUDA_ARCH__ >= 900"])
    return f"#if {test}\n{statement}\n#endif" if test else statement


def generate(seed):
    rng = random.Random(seed)
    name = f"seed{seed}"
    world = World(rng)
    world.grow()
    header, own = [PREAMBLE, *world.lines], []
    scenes = []
    for number in range(rng.randint(2, 7)):
        probe, answer = world.question(number)
        in_header = rng.random() < 0.4
        scenes.append(
            Scene(*((probe, "") if in_header else ("", probe)), host=answer, device=answer)
        )
    chosen = {
        rng.choices(SCENES, [scene.weight for scene in SCENES])[0] for _ in range(rng.randint(0, 3))
    }
    scenes += [make(rng) for make in SCENES if make in chosen]
    header += [scene.header for scene in scenes]
    own += [scene.source for scene in scenes]
    before = "".join(scene.before + "\n" for scene in scenes if scene.before)
    # They triple the time, so few programs have them.
    before += rng.choice([""] * 18 + ["#include <vector>\n", "#include <string>\n"])
    stores = [
        for_some_archs(rng, f"out[{i}] = {s.device};") for i, s in enumerate(scenes) if s.device
    ]
    prints = "".join(f"  end += print(end, {scene.host});\n" for scene in scenes if scene.host)
    start = f"{before}#include <c10/{name}.h>\n#include <stdio.h>\n"
    answer = f"""
template <class T> int print(char* to, T value) {{ return sprintf(to, "%ld ", long(value)); }}
inline int print(char* to, const char* text) {{ return sprintf(to, "%s ", text); }}
extern "C" const char* answer() {{
  static char text[4096];
  char* end = text;
{prints}  return text;
}}
"""
    kernel = "__global__ void kernel(long* out) {\n" + "\n".join(stores) + "\n}\n"
    launch = "void launch(long* out) { kernel<<<1, 1>>>(out); }\n"
    common = start + "\n".join(own) + "\n"
    if rng.random() < 0.3:
        unit = {f"csrc/{name}.cu": common + kernel + launch, f"csrc/{name}.cpp": common + answer}
    else:
        unit = {f"csrc/{name}.cu": common + kernel + launch + answer}
    flags = ["-Xfatbin=-compress=false", *rng.choice([[], [], [], ["-lineinfo"], ["-std=c++20"]])]
    # Otherwise nvcc forces in <functional>, which doubles the time.
    if rng.random() < 0.9:
        flags.append("-U__CUDACC_EXTENDED_LAMBDA__")
    return Program(name, "#pragma once\n" + "\n".join(header), unit, flags)


def ptx_of(library):
    """Each arch's PTX, without the names and folders that differ from build to build."""
    texts = re.findall(rb"\.version \d[^\0]*", library.read_bytes())
    text = "\n".join(sorted(each.decode() for each in texts))
    text = re.sub(r"\d*_(INTERNAL|GLOBAL__N_)_\w+?_cu_[0-9a-f]{8}", r"\1", text)
    return re.sub(r'(?m)^\s*\.file\s+(\d+) ".*/(.*?)".*$', r"\1 \2", text)


def observe(kernmill, framework, projects, *flags):
    """For each project: whether it builds, its messages, its device code and what it prints."""
    out = projects[0].parent / ("plain" if flags else "default")
    env = framework.env | {"KERNMILL_ALWAYS_SLICE": "1"}
    args = (*projects, *HOST, "--archs", ARCHS, "-k", "-j1", "--json", "--out", out, *flags)
    stdout, log = kernmill.start("build", *args, env=env).communicate()
    report = json.loads(stdout)
    assert "outputs" in report, log
    paths = {each["project"]: Path(each["path"]) for each in report["outputs"]}
    seen = {}
    for project in projects:
        name = project.name
        pattern = rf"{name}\.(\w+)[(:](\d+)[\d:)]* (error|warning)[^:\n]*: (.*)"
        messages = set(re.findall(pattern, log))
        # A build stops at its first error, in whichever pass that is.
        seen[name] = {"builds": name in paths, "messages": messages if name in paths else None}
        if name in paths:
            (library,) = paths[name].glob("*.so")
            seen[name]["device code"] = ptx_of(library)
            assert seen[name]["device code"].count(".target") == 2
            seen[name]["host code"] = framework.text_of(library, "answer")
    return seen, report


def compare(seeds, folder):
    """Returns the differences by seed, and counts of what happened."""
    framework = StandIn(folder / "framework")
    kernmill = Kernmill(folder / "cache")
    projects = [generate(seed).write(folder, framework) for seed in seeds]
    ours, report = observe(kernmill, framework, projects)
    plain, _ = observe(kernmill, framework, projects, "--plain")
    differences = {}
    for name, wanted in plain.items():
        if differing := [what for what in wanted if ours[name].get(what) != wanted[what]]:
            differences[name] = differing[:1] if "builds" in differing else differing
    whole = {each["project"] for each in report["fallbacks"]}
    built = {name for name, seen in plain.items() if seen["builds"]}
    counts = {
        "cut": len(built - whole),
        "whole": len(built & whole),
        "rejected": len(plain) - len(built),
    }
    return differences, Counter(counts)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--seeds", default="0-19", help="FIRST-LAST")
    parser.add_argument("--jobs", type=int, default=2)
    parser.add_argument("--keep", type=Path, help="work in this new folder, and leave it")
    options = parser.parse_args()
    first, _, last = options.seeds.partition("-")
    seeds = range(int(first), int(last or first) + 1)

    def try_some(start):
        some = seeds[start : start + 10]
        with tempfile.TemporaryDirectory() as temporary:
            differences, counts = compare(some, (options.keep or Path(temporary)) / str(some[0]))
        for name, what in differences.items():
            print(f"{name} differs: {', '.join(what)}", flush=True)
        print(f"seeds {some[0]} to {some[-1]} are done", file=sys.stderr, flush=True)
        return counts + Counter(different=len(differences))

    with ThreadPoolExecutor(options.jobs) as pool:
        total = sum(pool.map(try_some, range(0, len(seeds), 10)), Counter())
    print(", ".join(f"{total[kind]} {kind}" for kind in ("cut", "whole", "rejected", "different")))
    return 1 if total["different"] else 0


if __name__ == "__main__":
    sys.exit(main())
