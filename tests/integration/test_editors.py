"""compile_commands.json with the real clangd, and completion in the real shells."""

import json
import os
import re
import subprocess

import pytest
from conftest import BINARY, ROOT, asked_for, write_files
from hub_project import copy_example
from python_project import TOOLS
from tiny_project import make_project, marked, wait_until

# KERNMILL_TEST_ALL_EDITED=1 takes every example that compiles anything.
ALL = sorted(path.parent.name for path in ROOT.glob("examples/*/build.toml"))
ALL.remove("silu-and-mul")
EDITED = ALL if asked_for("ALL_EDITED") else ["relu-stable-abi"]


def clangds_errors(source):
    # Without --check-lines, it also tries every refactoring at every token.
    argv = [TOOLS / "clangd", f"--check={source}", "--check-lines=1"]
    done = subprocess.run(argv, capture_output=True, text=True)
    assert "Loaded compilation database" in done.stderr and "All checks completed" in done.stderr
    return re.findall(r"(?m)^E\[.*?\] (.*)$", done.stderr)


def entries(project):
    return json.loads((project / "build/compile_commands.json").read_text())


@pytest.mark.parametrize("name", EDITED)
def test_clangd_reads_an_example(warm_kernmill, tmp_path, name):
    project = copy_example(name, tmp_path / "an é")
    smi = write_files(tmp_path, {"bin/nvidia-smi": "#!/bin/sh\necho 9.0\n"}) / "bin/nvidia-smi"
    smi.chmod(0o755)
    path = f"{smi.parent}:{warm_kernmill.env()['PATH']}"
    build = warm_kernmill.start("build", project, "--local", env={"PATH": path})
    # It comes before anything is compiled.
    database = project / "build/compile_commands.json"
    wait_until(lambda: database.exists() or build.poll() is not None, "it is written")
    build.terminate()
    build.communicate()
    sources = [entry["file"] for entry in entries(project)]
    assert any(source.endswith(".cu") for source in sources)
    assert {source: clangds_errors(source) for source in sources} == {name: [] for name in sources}


def test_a_units_flags_reach_clangd_though_the_build_fails(kernmill, tmp_path):
    source = "#include <vector>\n#include <own.h>\nstd::vector<int> v{OWN + GIVEN};\nint x = y;\n"
    files = {"csrc/k.cpp": source, "csrc/k2.cpp": marked("one"), "inc/own.h": "#define OWN 1"}
    project = make_project(tmp_path / "p", files, flags=["-DGIVEN=2", "-fipa-pta"], include=["inc"])
    kernmill.run("build", project, "--local", "--backends", "cpu", status=1)
    assert len(entries(project)) == 3
    (error,) = clangds_errors(project / "csrc/k.cpp")
    assert "undeclared identifier 'y'" in error


# Each prints what its shell offers for the line in $LINE.
ASK = {
    "bash": """
        eval "$(kernmill completions bash)"
        read -ra COMP_WORDS <<<"$LINE"
        [[ $LINE == *" " ]] && COMP_WORDS+=("")
        COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
        $(complete -p kernmill | awk '{print $(NF-1)}') kernmill
        printf '%s\n' "${COMPREPLY[@]}"
    """,
    "zsh": """
        zmodload zsh/zpty
        zpty shell zsh -fi
        zpty -w shell 'autoload compinit; compinit -Du; eval "$(kernmill completions zsh)"'
        zpty -w shell 'compadd() { local -a o; builtin compadd -O o "$@"; print -l -- $o >>offers }'
        zpty -w shell 'ask() { zle expand-or-complete; print FIN""ISHED }; zle -N ask'
        zpty -w shell 'bindkey "^I" ask'
        zpty -wn shell "$LINE"$'\\t'
        zpty -r shell seen '*FINISHED*'
        cat offers
    """,
    "fish": 'kernmill completions fish | source; complete -C "$LINE" | cut -f1',
}


def completer(shell, program, home):
    (home / "bin").mkdir()
    (home / "bin" / program).symlink_to(BINARY)

    def offers(line):
        (home / "offers").write_text("")
        env = {"PATH": f"{home}/bin:{os.environ['PATH']}", "HOME": str(home), "LINE": line}
        argv = [shell, "-c", ASK[shell].replace("kernmill", program)]
        return set(subprocess.check_output(argv, env=env, cwd=home, text=True).split())

    return offers


@pytest.mark.parametrize("shell", ASK)
def test_a_shell_completes(tmp_path, shell):
    offers = completer(shell, "kernmill", tmp_path)
    assert offers("kernmill re") == {"release-info", "resolve", "retag"}
    assert offers("kernmill build --keep-going --tool") == {"--toolchain"}
    assert offers("kernmill build --toolchain ") == {"host", "pinned"}
    assert offers("kernmill cache tr") == {"trim"}
    # bash itself falls back to file names.
    assert offers("kernmill audit off") == (set() if shell == "bash" else {"offers"})
    assert offers("kernmill kernel-builder check-a") == {"check-abi"}


@pytest.mark.parametrize("shell", ASK)
def test_a_shell_completes_kernel_builder(tmp_path, shell):
    offers = completer(shell, "kernel-builder", tmp_path)
    assert offers("kernel-builder build-") == {"build-and-copy", "build-and-upload"}
    assert offers("kernel-builder upload --repo-type ") == {"kernel"}
