"""Where CUTLASS comes from. Every archive here is served on the loopback interface."""

import hashlib
import shutil
from dataclasses import dataclass
from pathlib import Path

import pytest
from conftest import write_files
from exported import Export
from hub_project import (
    CPU,
    MATRIX,
    borrow_toolchains,
    contents,
    evaluate,
    metadata,
    pins,
    serve,
    table,
    torch_project,
)
from python_project import commit
from python_project import project as python_project


def project_wanting(root, name, number):
    # In a table that does not name CUTLASS: a dependency is visible to the whole variant.
    source = f"""
        #include <cutlass/version.h>
        static_assert(CUTLASS_MAJOR * 100 + CUTLASS_MINOR * 10 + CUTLASS_PATCH == {number});
        #if !__has_include(<cutlass/util/host_tensor.h>)
        #error the headers of tools/util are missing
        #endif
    """
    tables = [
        table("gemm", "cpu", ["csrc/cpu.cpp"], depends=["torch", name]),
        table("other", "cpu", ["check.cpp"]),
    ]
    return torch_project(root, {"check.cpp": source}, tables=tables)


def test_each_table_has_its_own_version_and_its_own_templates(warm_kernmill, tmp_path):
    source = """
        #include <cutlass/version.h>
        namespace cutlass {{
        template <class> [[gnu::noipa]] int minor_version() {{ return CUTLASS_MINOR; }}
        }}
        extern "C" int {0}() {{ return cutlass::minor_version<int>(); }}
    """
    wanted = {"older": "cutlass_3_6", "newer": "cutlass_3_8"}
    tables = [table(n, "cpu", [f"{n}.cpp"], depends=["torch", one]) for n, one in wanted.items()]
    root = torch_project(
        tmp_path / "p", {f"{n}.cpp": source.format(n) for n in wanted}, tables=tables
    )
    warm_kernmill.run("build", root, *MATRIX)
    assert evaluate(root / "build", "[kernel.library.older(), kernel.library.newer()]") == [6, 8]
    torch_project(root, tables=[text.replace("newer.cpp", "older.cpp") for text in tables])
    assert "a file is compiled once" in warm_kernmill.run("plan", root, status=2).stderr


def checkout(root, version):
    parts = zip(("MAJOR", "MINOR", "PATCH"), version.split("."), strict=True)
    files = {
        "include/cutlass/version.h": "".join(f"#define CUTLASS_{k} {v}\n" for k, v in parts),
        "include/cutlass/cutlass.h": "",
        "tools/util/include/cutlass/util/host_tensor.h": "",
    }
    return write_files(root, files)


@dataclass
class Upstream:
    """Stands in for the address of CUTLASS 4.0.0, which no registry has."""

    server: object
    scratch: Path
    env: dict

    def publish(self, version):
        checkout(self.scratch / "cutlass-4.0.0", version)
        name = self.server.folder / "v4.0.0"
        archive = shutil.make_archive(str(name), "gztar", self.scratch, "cutlass-4.0.0")
        return hashlib.sha256(Path(archive).read_bytes()).hexdigest()


@pytest.fixture
def upstream(warm_kernmill, tmp_path):
    home = tmp_path / "home"
    borrow_toolchains(warm_kernmill, home, [torch_project(tmp_path / "tiny")], *MATRIX)
    with serve(tmp_path / "www") as server:
        url = server.url.replace("//", "//user:hunter2@") + "/v4.0.0.tar.gz"
        entry = f'[cutlass.cutlass_4_0]\nversion = "4.0.0"\narchive = "{url}"\n'
        write_files(tmp_path, {"table.toml": entry})
        env = {"KERNMILL_HOME": home, "KERNMILL_TOOLCHAINS": tmp_path / "table.toml"}
        yield Upstream(server, tmp_path / "scratch", env | {"no_proxy": "127.0.0.1"})


@pytest.fixture
def project(upstream, tmp_path):
    """Has the pins of the borrowed toolchains."""
    return project_wanting(tmp_path / "tiny", "cutlass_4_0", 400)


def test_the_named_version_comes_from_its_package(warm_kernmill, tmp_path):
    project = project_wanting(tmp_path / "tiny", "cutlass_3_8", 380)
    env = {"CUTLASS_SRC_DIR": checkout(tmp_path / "other", "3.5.1")}
    warm_kernmill.run("build", project, *MATRIX, env=env)
    assert pins(project)["cutlass-3.8.0"][0]["version"] == "3.8.0.0"


def test_an_archive_is_fetched_once_and_locked_by_hash(warm_kernmill, upstream, project):
    digest = upstream.publish("4.0.0")
    for _ in range(2):
        warm_kernmill.run("build", project, *MATRIX, env=upstream.env)
    assert upstream.server.requests == ["/v4.0.0.tar.gz"]
    assert pins(project)["cutlass-4.0.0"][0]["sha256"] == digest
    assert "127.0.0.1" not in (project / "kernmill.lock").read_text()

    warm_kernmill.run("toolchain", "remove", "cutlass-4.0.0", env=upstream.env)
    moved = upstream.publish("4.0.1")
    done = warm_kernmill.run("build", project, *MATRIX, status=1, env=upstream.env)
    assert digest in done.stderr and moved in done.stderr
    assert list(upstream.env["KERNMILL_HOME"].glob("cutlass*")) == []


def test_an_unreachable_archive_points_to_cutlass_src_dir(warm_kernmill, upstream, project):
    done = warm_kernmill.run("build", project, *MATRIX, status=1, env=upstream.env)
    assert "CUTLASS_SRC_DIR" in done.stderr and "4.0.0" in done.stderr
    assert "hunter2" not in done.stderr


def test_an_error_page_is_not_taken_for_the_archive(warm_kernmill, upstream, project):
    write_files(upstream.server.folder, {"v4.0.0.tar.gz": "<html>Please sign in</html>"})
    warm_kernmill.run("build", project, *MATRIX, status=1, env=upstream.env)
    assert list(upstream.env["KERNMILL_HOME"].glob("cutlass*")) == []
    upstream.publish("4.0.0")
    warm_kernmill.run("build", project, *MATRIX, env=upstream.env)


def test_cutlass_src_dir_serves_where_there_is_no_archive(
    warm_kernmill, upstream, project, tmp_path
):
    env = upstream.env | {"CUTLASS_SRC_DIR": checkout(tmp_path / "mine", "4.0.0")}
    assert "asks for" not in warm_kernmill.run("build", project, *MATRIX, env=env).stderr
    # A checkout is not sealed like a download: edits count.
    with open(tmp_path / "mine/include/cutlass/version.h", "a") as header:
        header.write("#error edited\n")
    assert "edited" in warm_kernmill.run("build", project, *MATRIX, status=1, env=env).stderr


@pytest.mark.parametrize("toolchain", ["pinned", "host"])
def test_another_version_is_refused(warm_kernmill, upstream, project, tmp_path, toolchain):
    env = upstream.env | {"CUTLASS_SRC_DIR": checkout(tmp_path / "mine", "4.2.1")}
    flags = ("--backends=cpu", "--torch=2.11", "--toolchain", toolchain)
    said = warm_kernmill.run("build", project, *flags, env=env, status=2).stderr
    assert "4.0.0" in said and "4.2.1" in said
    assert contents(project / "build") == {}


def test_an_export_refuses_another_version_too(kernmill, tmp_path):
    project = project_wanting(tmp_path / "tiny", "cutlass_4_0", 400)
    export = Export.of(kernmill, project, tmp_path / "export")
    said = export.refusal(env={"CUTLASS_SRC_DIR": checkout(tmp_path / "other", "4.2.1")})
    assert "asks for CUTLASS 4.0, but" in said and "holds 4.2" in said
    export.configure(env={"CUTLASS_SRC_DIR": checkout(tmp_path / "mine", "4.0.1")})


def test_another_patch_release_serves_and_is_recorded(warm_kernmill, upstream, tmp_path):
    project = project_wanting(tmp_path / "tiny", "cutlass_4_0", 401)
    env = upstream.env | {"CUTLASS_SRC_DIR": checkout(tmp_path / "mine", "4.0.1")}
    warm_kernmill.run("build", project, *MATRIX, env=env)
    provenance = metadata(project / "build" / CPU)["provenance"]
    assert "cutlass-4.0.1" in provenance["kernmill"]["toolchains"]


def test_a_pinned_archive_comes_before_cutlass_src_dir(warm_kernmill, upstream, project, tmp_path):
    upstream.publish("4.0.0")
    warm_kernmill.run("lock", project, *MATRIX, env=upstream.env)
    env = upstream.env | {"CUTLASS_SRC_DIR": checkout(tmp_path / "mine", "4.2.1")}
    warm_kernmill.run("build", project, *MATRIX, "--locked", env=env)

    # With --locked, not even the right version stands in for it.
    warm_kernmill.run("toolchain", "remove", "cutlass-4.0.0", env=env)
    (upstream.server.folder / "v4.0.0.tar.gz").unlink()
    checkout(tmp_path / "mine", "4.0.0")
    warm_kernmill.run("build", project, *MATRIX, "--locked", env=env, status=1)
    warm_kernmill.run("build", project, *MATRIX, env=env)


def test_a_wrong_cutlass_src_dir_is_refused(warm_kernmill, upstream, project):
    env = upstream.env | {"CUTLASS_SRC_DIR": project}
    done = warm_kernmill.run("build", project, *MATRIX, status=2, env=env)
    assert "include/cutlass/cutlass.h" in done.stderr
    assert contents(project / "build") == {}


def test_one_variant_cannot_have_two_versions(kernmill, tmp_path):
    tables = [
        table(name, "cpu", ["csrc/cpu.cpp"], depends=[name])
        for name in ("cutlass_3_6", "cutlass_3_8")
    ]
    done = kernmill.run("plan", torch_project(tmp_path / "tiny", tables=tables), status=2)
    assert "cutlass_3_6" in done.stderr and "cutlass_3_8" in done.stderr


def target_wanting(root, revision, number):
    source = f"""
        #include <cutlass/version.h>
        static_assert(CUTLASS_MAJOR * 100 + CUTLASS_MINOR * 10 + CUTLASS_PATCH == {number});
    """
    toml = f"""
        version = "1.0"
        [tool.kernmill.targets.a]
        kind = "library"
        sources = ["a.cpp"]
        output = "demo/liba.so"
        cutlass = "{revision}"
    """
    return python_project(root, toml, {"a.cpp": source})


def test_a_target_names_a_version_that_has_a_package(warm_kernmill, tmp_path):
    root = target_wanting(tmp_path / "p", "v3.8.0", 380)
    warm_kernmill.run("wheel", root)
    assert pins(root)["cutlass-3.8.0"][0]["version"] == "3.8.0.0"


@pytest.mark.parametrize(
    ("revision", "path"),
    [("4.2.1", "refs/tags/v4.2.1"), ("v4.2.1", "refs/tags/v4.2.1"), ("ab" * 20, "ab" * 20)],
)
def test_any_other_comes_from_its_archive(warm_kernmill, upstream, tmp_path, revision, path):
    write_files(tmp_path, {"table.toml": f'defaults.cutlass-archives = "{upstream.server.url}"'})
    checkout(upstream.scratch / "top", "4.2.1")
    archive = shutil.make_archive(upstream.server.folder / path, "gztar", upstream.scratch, "top")
    root = target_wanting(tmp_path / "p", revision, 421)
    shutil.copy(tmp_path / "tiny/kernmill.lock", root)
    warm_kernmill.run("wheel", root, env=upstream.env)
    (pin,) = pins(root)["cutlass-" + revision.removeprefix("v")]
    assert pin["sha256"] == hashlib.sha256(Path(archive).read_bytes()).hexdigest()


def test_a_checkout_must_be_at_the_commit(warm_kernmill, tmp_path):
    env = {"CUTLASS_SRC_DIR": checkout(tmp_path / "mine", "4.2.1")}
    first, second = commit(tmp_path / "mine"), commit(tmp_path / "mine")
    said = warm_kernmill.run("wheel", target_wanting(tmp_path / "p", first, 421), env=env, status=2)
    assert first in said.stderr and second in said.stderr
    warm_kernmill.run("wheel", target_wanting(tmp_path / "p", second, 421), env=env)


@pytest.mark.parametrize("revision", ["main", "4.2", "abc1234", "../4.2.1"])
def test_what_could_move_is_refused(kernmill, tmp_path, revision):
    said = kernmill.run("plan", target_wanting(tmp_path / "p", revision, 0), status=2).stderr
    assert "pyproject.toml:" in said and "does not name one release of CUTLASS" in said
