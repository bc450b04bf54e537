"""A mistake anywhere in pyproject.toml gets its line and the right spelling, with nothing built."""

import pytest
from python_project import C_FILES, project
from tiny_project import HOST, needs_host_gcc, quote, write_script

MANIFEST = """version = "1.0"
[tool.kernmill]
package.include = ["demo/data.bin"]
test.packages = ["numpy"]
version.tag = "v{version}"
wheel.native-files = ["demo/{arch}/lib*.so"]
[tool.kernmill.defaults]
include = ["csrc/Common", "csrc/sm90"]
[tool.kernmill.targets.helpers]
kind = "static"
sources = ["csrc/Common/*.c"]
[tool.kernmill.targets.answer]
kind = "library"
output = "demo/{arch}/libanswer.so"
min-cuda = "12.8"
defines = ["SIZE=4", "TWICE(x)=(2 * x)"]
libraries = ["helpers", "m"]
sources = ["csrc/answer.c"]
"""
FILES = C_FILES | {"csrc/Common/a.c": "", "csrc/sm80/a.h": "", "demo/data.bin": ""}
FILES["csrc/libvendor.a"] = "!<arch>\n"


def test_the_manifest_is_sound(warm_kernmill, tmp_path):
    (wheel,) = warm_kernmill.json("wheel", project(tmp_path, MANIFEST, FILES))["wheels"]
    assert wheel["native_files"] == ["demo/x86_64/libanswer.so"]


@pytest.mark.parametrize(
    "right, wrong, expected",
    [
        ("[tool.kernmill.defaults]", "[tool.kernmil.defaults]", "`tool.kernmill`"),
        ("[tool.kernmill.defaults]", "[tools.kernmill.defaults]", "`tool.kernmill`"),
        ("[tool.kernmill.defaults]", "[kernmill.defaults]", "`tool.kernmill`"),
        ('"kernmill.backend"', '"kernmill.backed"', "`kernmill.backend`"),
        ('"kernmill.backend"', '"kernmill"', "kernmill.backend"),
        ("requires =", "require =", "`requires`"),
        ('"csrc/Common",', '"csrc/comon",', "`csrc/Common`"),
        ('include = ["csrc', 'include_dirs = ["csrc', "`include`"),
        ("csrc/Common/*.c", "crsc/Common/*.c", "`csrc/Common/*.c`"),
        ("csrc/answer.c", "csrc/anwser.c", "`csrc/answer.c`"),
        ("min-cuda", "cuda-minver", "`min-cuda`"),
        ('"12.8"', '"128"', "`12.8`"),
        ("SIZE=4", "SIZE 4", '"NAME=value"'),
        ('"helpers", "m"', '"helper", "m"', "`helpers`"),
        ('"helpers", "m"', '"helpers", "cubals"', "`cublas`"),
        ('"helpers", "m"', '"helpers", "pthraed"', "`pthread`"),
        ('"helpers", "m"', '"helpers", "libdl"', "`dl`"),
        ('"helpers", "m"', '"helpers", "unheard-of"', "`-L`"),
        ('libraries = ["helpers", "m"]', 'when.linux.libraries = ["reslov"]', "`resolv`"),
        ('libraries = ["helpers", "m"]', 'link-flags = ["-Lcsrc", "-lvendro"]', "`vendor`"),
        ('kind = "static"', 'libraries = ["utill"]\nkind = "static"', "`util`"),
        ("{arch}/lib*", "{cpu}/lib*", "`{arch}`"),
        ("lib*.so", "*.dll", "does not list demo/x86_64/libanswer.so"),
        ("wheel.native-files", 'wheel.before-pack = ["pyhton3"] #', "`python3`"),
        ("demo/data.bin", "demo/date.bin", "must match files"),
    ],
    ids=lambda text: text[:20],
)
def test_a_mistake_is_found_before_compiling(kernmill, tmp_path, right, wrong, expected):
    root = project(tmp_path / "demo", MANIFEST, FILES | {"csrc/answer.c": "#error compiled\n"})
    text = (root / "pyproject.toml").read_text()
    (root / "pyproject.toml").write_text(text.replace(right, wrong, 1))
    line = text[: text.index(right)].count("\n") + 1
    message = kernmill.run("wheel", root, status=2).stderr
    assert f"pyproject.toml:{line}:" in message and expected in message


@pytest.mark.parametrize("key", ["package.include", "test.packages", "version.tag"])
def test_any_command_finds_a_key_that_only_another_reads(kernmill, tmp_path, key):
    root = project(tmp_path, MANIFEST.replace(key, key + "z"), FILES)
    message = kernmill.run("plan", root, status=2).stderr
    assert f"`tool.kernmill.{key}z` is not a known key" in message
    assert f"did you mean `{key.split('.')[1]}`?" in message


@needs_host_gcc
@pytest.mark.parametrize("flags", ['"-Wl,-L{root}/csrc"', ""])
def test_a_library_that_the_link_finds_is_no_misspelling(kernmill, tmp_path, flags):
    toml = MANIFEST.replace('"helpers", "m"]', f'"helpers", "vendor"]\nlink-flags = [{flags}]')
    root = project(tmp_path / "a,b", toml, FILES)
    own = write_script(tmp_path / "c++", f'exec g++ -L{quote(root / "csrc")} "$@"')
    (wheel,) = kernmill.json("wheel", root, *HOST, env={} if flags else {"CXX": own})["wheels"]
    assert wheel["native_files"] == ["demo/x86_64/libanswer.so"]


def test_the_tables_of_other_tools_are_theirs(kernmill, tmp_path):
    others = '[tool.kernels]\nx = 1\n[tool.kernel-builder]\nx = 1\n[tools]\nkernel = "x"\n'
    kernmill.run("plan", project(tmp_path, MANIFEST + others, FILES))


def test_a_generated_folder_is_no_misspelling(kernmill, tmp_path):
    toml = MANIFEST.replace('"csrc/sm90"', '"csrc/Commons"')
    toml += '[tool.kernmill.generate.g]\ncommand = ["true"]\noutputs = ["csrc/Commons/*.h"]\n'
    kernmill.run("wheel", project(tmp_path, toml, FILES), "--dry-run")
