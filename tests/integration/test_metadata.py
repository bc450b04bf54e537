"""`[project]` and `[tool.kernmill.dependencies]`, as a wheel's .dist-info has them."""

import shutil
from email.utils import getaddresses
from importlib.metadata import PathDistribution
from pathlib import Path

import pytest
from conftest import ROOT, write_files
from packaging.licenses import canonicalize_license_expression
from python_project import TORCH_FILES, TORCH_TARGET, metadata, project

COMPLETE = """
version = "1.0"
description = "Schnelle Kernel für GPUs"
readme = "docs/Read me.md"
requires-python = ">= 3.10"
license = "(mit or apache-2.0 with llvm-exception) and LicenseRef-Own"
license-files = ["LICENSE", "third party/**/COPYING*"]
authors = [{ name = "A. Team, Inc.", email = "a@example.org" }, { name = "Équipe B" }]
maintainers = [{ email = "c@example.org" }, { name = "Team D", email = "d@example.org" }]
keywords = ["cuda", "fused kernels"]
classifiers = ["Programming Language :: Python :: 3", "Environment :: GPU"]
urls = { Source = "https://example.org/demo", "Bug tracker" = "https://example.org/bugs" }
dependencies = ["numpy >= 2", "einops; python_version < '3.13'"]
import-names = ["demo"]
scripts = { demo-tool = "demo.cli:main" }
gui-scripts = { demo-gui = "demo.gui:App.run" }
entry-points."demo.plugins" = { one = "demo.one", two = "demo:two [cu-13]" }

[project.optional-dependencies]
CU_13 = ["nvidia-cuda-nvrtc; os_name == 'posix' or os_name == 'nt'"]
empty = []
"""
COMPLETE_FILES = {
    "docs/Read me.md": "# Demo\n\nName: not a header\n",
    "LICENSE": "Ours\n",
    "third party/lib/COPYING.txt": "Theirs\n",
    "third party/lib/COPYING.txt~": "A backup\n",
}


def dist_info(kernmill, root, *flags):
    out = root.parent / "out"
    shutil.rmtree(out, ignore_errors=True)
    report = kernmill.json("wheel", root, "--metadata-only", "--out", out, *flags)
    return Path(report["wheels"][0]["path"])


def requires(kernmill, root, *flags):
    return list(map(str, metadata(dist_info(kernmill, root, *flags)).requires_dist or []))


def test_every_key_of_the_project_table(kernmill, tmp_path):
    folder = dist_info(kernmill, project(tmp_path / "p", COMPLETE, COMPLETE_FILES))
    found = metadata(folder)
    assert folder.name == "demo-1.0.dist-info"
    assert found.summary == "Schnelle Kernel für GPUs"
    assert found.description == COMPLETE_FILES["docs/Read me.md"]
    assert found.description_content_type == "text/markdown"
    assert found.requires_python == ">=3.10"
    expression = "(MIT OR Apache-2.0 WITH LLVM-exception) AND LicenseRef-Own"
    assert f"License-Expression: {expression}\n" in (folder / "METADATA").read_text()
    assert found.license_files == ["LICENSE", "third party/lib/COPYING.txt"]
    assert (folder / "licenses/third party/lib/COPYING.txt").read_text() == "Theirs\n"
    assert found.author == "Équipe B"
    assert getaddresses([found.author_email]) == [("A. Team, Inc.", "a@example.org")]
    assert found.maintainer_email == "c@example.org, Team D <d@example.org>"
    assert found.keywords == ["cuda", "fused kernels"]
    assert found.classifiers == ["Programming Language :: Python :: 3", "Environment :: GPU"]
    assert found.project_urls["Bug tracker"] == "https://example.org/bugs"
    assert (found.metadata_version, found.import_names) == ("2.5", ["demo"])
    assert found.provides_extra == ["cu-13", "empty"]
    assert list(map(str, found.requires_dist)) == [
        "numpy>=2",
        'einops; python_version < "3.13"',
        'nvidia-cuda-nvrtc; (os_name == "posix" or os_name == "nt") and extra == "cu-13"',
    ]
    assert [(e.group, e.name, e.value) for e in PathDistribution(folder).entry_points] == [
        ("console_scripts", "demo-tool", "demo.cli:main"),
        ("gui_scripts", "demo-gui", "demo.gui:App.run"),
        ("demo.plugins", "one", "demo.one"),
        ("demo.plugins", "two", "demo:two [cu-13]"),
    ]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_as_windows_saves_them(kernmill, tmp_path, encoding):
    toml = COMPLETE.replace("import-names", 'dynamic = ["dependencies"]\nimport-names')
    toml += '[tool.kernmill.dependencies]\nall = ["-r req.txt"]'
    files = COMPLETE_FILES | {"req.txt": "tqdm  # für alle\n"}
    root = project(tmp_path / "é p", toml, files)
    expected = (dist_info(kernmill, root) / "METADATA").read_bytes()
    for name in [*files, "pyproject.toml"]:
        (root / name).write_text((root / name).read_text(), encoding, newline="\r\n")
    assert (dist_info(kernmill, root) / "METADATA").read_bytes() == expected
    (root / "docs/Read me.md").write_text("für", "latin-1")
    error = kernmill.run("wheel", root, status=2).stderr
    assert "Read me.md, which is not UTF-8" in error


def test_the_older_tables_and_the_usual_licence_files(kernmill, tmp_path):
    toml = """
        version = "1"
        license = { file = "terms.txt" }
        readme = { text = "Title\\n=====\\n", content-type = "text/x-rst" }
        """
    files = {"terms.txt": "First\n\nVersion: 9\n", "NOTICE": "n", "LICENCE.md": "l", "NOTICE~": ""}
    found = metadata(dist_info(kernmill, project(tmp_path / "p", toml, files)))
    assert (found.metadata_version, str(found.version)) == ("2.4", "1")
    assert found.license.split() == ["First", "Version:", "9"]
    assert found.license_files == ["LICENCE.md", "NOTICE", "terms.txt"]
    assert (found.description, found.description_content_type) == ("Title\n=====\n", "text/x-rst")


def test_the_known_licences_are_spelt_as_spdx_does(kernmill, tmp_path):
    facts = pytest.importorskip("tomllib").loads((ROOT / "data/packaging.toml").read_text())
    names = facts["licenses"] + [f"MIT WITH {name}" for name in facts["license-exceptions"]]
    written = " or ".join(names).lower()
    root = project(tmp_path / "p", f'version = "1"\nlicense = "{written}"')
    text = (dist_info(kernmill, root) / "METADATA").read_text()
    assert f"License-Expression: {canonicalize_license_expression(written)}\n" in text
    project(root, 'version = "1"\nlicense = "Apache2"')
    assert "names Apache2: check that SPDX" in kernmill.run("sdist", root).stderr


def test_requirements_by_backend_and_cuda(kernmill, tmp_path):
    toml = """
dynamic = ["version", "dependencies", "optional-dependencies"]
dependencies = ["torch>=2.9", "NumPy"]
[tool.kernmill.version]
base = "0.1.0"
local = "{backend}torch{torch}"
[tool.kernmill.dependencies]
all = ["-r requirements/common.txt"]
cpu = ["mkl"]
cuda = ["--requirement=requirements/cuda.txt"]
cu12 = ["runtime-cu12"]
cu13 = ["runtime"]
cu128 = ["special"]
extras.test = ["pytest"]
"""
    files = {
        "requirements/common.txt": """
            # all
            numpy

            tqdm>=4 \\
                --hash=sha256:00
            -r cuda/../common.txt""",
        "requirements/cuda.txt": """
            --extra-index-url https://example.org
            -rcommon.txt
            -c pins.txt
            triton==3.6 ; os_name == 'posix'  # why
            lib @ https://example.org/lib.zip#sha256=00
            """,
    }
    root = project(tmp_path / "p", toml + TORCH_TARGET, TORCH_FILES | files)
    common = ["torch>=2.9", "NumPy", "tqdm>=4"]
    cuda = ['triton==3.6; os_name == "posix"', "lib @ https://example.org/lib.zip#sha256=00"]
    rest = ["torch==2.11.0", 'pytest; extra == "test"']
    for flag, label, own in (
        ("--backends=cpu", "cpu", ["mkl"]),
        ("--cuda=12.6", "cu126", [*cuda, "runtime-cu12"]),
        ("--cuda=12.8", "cu128", [*cuda, "runtime-cu12", "special"]),
        ("--cuda=13.0", "cu130", [*cuda, "runtime"]),
    ):
        flags = ["--torch=2.11.0", flag, *(["--backends=cuda"] if label != "cpu" else [])]
        found = metadata(dist_info(kernmill, root, *flags))
        assert list(map(str, found.requires_dist)) == common + own + rest
        assert str(found.version) == f"0.1.0+{label}torch2.11.0"


def test_a_label_follows_the_versions_own_and_is_added_once(kernmill, tmp_path):
    toml = 'dynamic = ["version", "dependencies"]\n[tool.kernmill.version]\n'
    toml += 'from = "branch"\nbase = "1"\nlocal = "+CU{cuda}-{date}"\n'
    root = project(tmp_path / "p", toml + TORCH_TARGET, TORCH_FILES)
    flags = ["--torch=2.11", "--release-date=20260102", "--cuda=13.0", "--backends=cuda"]
    expected = "1.dev20260102+git00000000.cu130.20260102"
    for more in ([], [f"--release-version={expected}"]):
        assert dist_info(kernmill, root, *flags, *more).name == f"demo-{expected}.dist-info"
    error = kernmill.run("wheel", root, "--torch=2.11", "--backends=cpu", status=2).stderr
    assert "has {cuda}, which has no value here" in error


def test_a_wheels_torch_must_be_dynamic_and_allowed(kernmill, tmp_path):
    flags = ["--backends=cpu", "--torch=2.11.0"]

    def with_torch(toml):
        return project(tmp_path / "p", f'version = "1"\n{toml}\n{TORCH_TARGET}', TORCH_FILES)

    root = with_torch('dependencies = ["torch"]')
    assert 'dynamic = ["dependencies"]' in kernmill.run("wheel", root, *flags, status=2).stderr
    with_torch('dependencies = ["torch==2.11.0"]')
    assert requires(kernmill, root, *flags) == ["torch==2.11.0"]
    with_torch('dependencies = ["torch>=2.12"]\ndynamic = ["dependencies"]')
    error = kernmill.run("wheel", root, *flags, status=2).stderr
    assert "requires torch>=2.12, but the wheel would be built for torch==2.11.0" in error


def test_a_hub_kernel_needs_no_project_table(kernmill, tmp_path):
    root = shutil.copytree(
        ROOT / "examples/relu", tmp_path / "p", ignore=shutil.ignore_patterns("build")
    )
    manifest = (root / "build.toml").read_text()
    more = '"apache-2.0"\nsource = "https://example.org/r"\npython-depends = ["einops", "tvm-ffi"]'
    manifest = manifest.replace('"Apache-2.0"', more)
    manifest += '\n[general.cuda]\npython-depends = ["nvidia-cutlass-dsl"]\n'
    write_files(root, {"build.toml": manifest, "README.md": "Hello\n"})
    cpu = ["--torch=2.11.0", "--backends=cpu"]
    found = metadata(dist_info(kernmill, root, *cpu))
    assert (found.name, str(found.version), found.description) == ("relu", "1.0.0", "Hello\n")
    assert found.license_expression == "Apache-2.0"
    assert found.project_urls == {"Source": "https://example.org/r"}
    assert list(map(str, found.requires_dist)) == ["einops", "apache-tvm-ffi", "torch==2.11.0"]
    cuda = ["--torch=2.11.0", "--backends=cuda", "--cuda=13.0"]
    assert "nvidia-cutlass-dsl" in requires(kernmill, root, *cuda)

    write_files(root, {"build.toml": manifest.replace("apache-2.0", "other")})
    found = metadata(dist_info(kernmill, root, *cpu))
    assert (found.license, found.license_expression) == ("other", None)
    # Another backend's table binds only that backend.
    write_files(root, {"pyproject.toml": '[project]\nname = "own"\nversion = "3"'})
    assert "torch==2.11.0" in requires(kernmill, root, *cpu)


def test_a_wheel_for_all_backends_offers_each_as_an_extra(kernmill, tmp_path):
    toml = 'version = "1"\ndynamic = ["dependencies"]\n[tool.kernmill.dependencies]\ncuda = ["x"]'
    assert requires(kernmill, project(tmp_path / "p", toml)) == ['x; extra == "cuda"']


LINES = 'dynamic = ["dependencies"]\n[tool.kernmill.dependencies]\n'
FAULTS = {
    'licence = "MIT"': "pyproject.toml:8: `project.licence` is not a known key",
    'license = "Apache 2.0"': "is not an SPDX expression",
    'license = "(MIT"': "is not an SPDX expression",
    'license = "MIT AND"': "is not an SPDX expression",
    'license = { text = "x" }\nlicense-files = []': "cannot be a table beside",
    'license-files = ["LICENSE*"]': "matches no file",
    'license-files = ["../LICENSE"]': "outside the project",
    'readme = "README.md"': "README.md, which is not a file",
    'readme = "demo/__init__.py"': "does not tell its format",
    'readme = { text = "x" }': "`project.readme.content-type` is missing",
    'description = "one\\nVersion: 2"': "more than one line",
    'authors = ["Team A"]': "must hold tables",
    'authors = [{ email = "nobody" }]': "is not a mail address",
    'requires-python = "3.10"': "is not a range of versions",
    'urls = { "a, b" = "https://example.org" }': "is not a valid label",
    'dependencies = ["numpy 2"]': "which is not a requirement",
    'dependencies = ["req.txt"]': 'write "-r FILE"',
    "optional-dependencies = { a_b = [], a-b = [] }": "another spelling",
    'scripts = { "../x" = "a:b" }': "not a valid name for an entry point",
    'scripts = { x = "demo.cli" }': "package.module:function",
    'entry-points.console_scripts = { x = "a:b" }': "use [project.scripts]",
    'entry-points.a.b = { x = "a:b" }': "in quotes",
    'import-names = ["a-b"]': "cannot be imported",
    'dynamic = ["readme"]': "which kernmill does not compute",
    'dynamic = ["version"]': "which [project] also sets",
    '[tool.kernmill.dependencies]\nall = ["x"]': 'must list "dependencies"',
    LINES + 'cdua = ["x"]': "did you mean `cuda`",
    LINES + 'all = ["-r gone.txt"]': "gone.txt, which is not a file",
    LINES + 'all = ["-r req.txt"]': 'req.txt:3: has "https://***@example.org/x.whl"',
    LINES + 'all = ["-e ."]': "editable requirement",
}


@pytest.mark.parametrize("toml", FAULTS)
def test_faults_are_named_and_nothing_is_written(kernmill, tmp_path, toml):
    files = {"req.txt": "a \\\n >=1\nhttps://me:secret@example.org/x.whl\n"}
    root = project(tmp_path / "p", f'version = "1"\n{toml}', files)
    assert FAULTS[toml] in kernmill.run("sdist", root, status=2).stderr
    assert not (root / "dist").exists()
