"""Times narrowing and slicing beside torch.utils.cpp_extension with ninja and ccache.

Every build starts from an empty cache, unless it follows another of its scene. The method is in
docs/performance.md.
"""

import argparse
import json
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from builders import (
    JOBS,
    KERNMILL,
    ROOT,
    TEN_ARCHS,
    Peer,
    peer_environment,
    time_kernmill,
    with_ccache,
)

FIRST, SECOND = "2.12", "2.13"

# Each makes the CUB unit read Torch's headers and take its tensors. One more Torch costs about the
# same whatever the kernels, so its share is measured for a heavier unit and a lighter one.
WITH_ADAM = """
#include <torch/all.h>

#include "adam.cuh"

template <class T>
bool step(T* state, int64_t count, int items, T rate, T bias) {
  return adam_by_tile<T, 8, 16, 32, 48, 64, 96, 128, 160, 192>(state, count, items, rate, bias);
}

bool step(const torch::Tensor& state, int items, double rate, double bias) {
  if (state.scalar_type() == torch::kFloat)
    return step<float>(state.data_ptr<float>(), state.size(1), items, rate, bias);
  return step<double>(state.data_ptr<double>(), state.size(1), items, rate, bias);
}
"""
WITH_MORE_SORTS = """
#include <torch/all.h>

bool sort_tensor(const torch::Tensor& values, int tile) {
  return by_size<uint8_t, uint16_t, uint32_t, uint64_t, float, double>(
      values.data_ptr(), values.numel(), static_cast<int>(values.element_size()), tile);
}
"""


class Scene:
    """A copy of a bench project, with a step cache of its own."""

    def __init__(self, work: Path, project: str, archs: str) -> None:
        self.name, self.work, self.archs = project, work, archs
        self.project = Path(shutil.copytree(ROOT / "bench" / project, work / "kernmill"))
        self.report: dict[str, Any] = {}

    def flags(self, torches: list[str]) -> list[str]:
        return ["--torch", ",".join(torches), "--cuda", "13.0", "--archs", self.archs]

    def peer(self, torches: list[str]) -> Peer:
        env = peer_environment(self.project, self.flags(torches), self.archs)
        return Peer(self.name, self.work / "peer", torches, with_ccache(env, self.work / "peer"))

    def time(self, torches: list[str], *more: str, cache: str = "steps") -> float:
        report = self.work / "report.json"
        argv = [KERNMILL, "build", str(self.project), *self.flags(torches), "-j", JOBS, *more]
        seconds, _ = time_kernmill([*argv, "--report", str(report)], self.work / cache)
        self.report = json.loads(report.read_text())
        return seconds

    def steps(self) -> str:
        ran = [(kind, step) for kind, step in self.report["steps"].items() if step["ran"]]
        costly = ", ".join(
            f"{kind} {s['ran']} in {s['seconds']:.0f} s" for kind, s in ran if s["seconds"] >= 1
        )
        ptxas, fallbacks = self.report["steps"]["ptxas"]["ran"], len(self.report["fallbacks"])
        return f"{costly}; ptxas ran {ptxas} times; {fallbacks} fallbacks"


def show(what: str, scene: Scene, ours: float, other: str, theirs: float) -> None:
    print(f"{what}\n  kernmill {ours:.1f} s, {other} {theirs:.1f} s: ratio {theirs / ours:.2f}")
    print(f"  {scene.steps()}", flush=True)


def edit_host_code(project: Path) -> None:
    source = project / "csrc/small.cu"
    check = '  TORCH_CHECK(out.sizes() == in.sizes(), "the tensors must have one shape");\n'
    text = source.read_text()
    at = text.index("  TORCH_CHECK(")
    source.write_text(text[:at] + check + text[at:])


def drop_binding(project: Path) -> None:
    (project / "torch-ext/binding.cpp").write_text("")
    (project / "pyproject.toml").write_text('[tool.kernmill.audit]\nallow = ["hub-layout"]\n')


def small(work: Path) -> None:
    scene = Scene(work, "small", TEN_ARCHS)
    peer = scene.peer([FIRST, SECOND])
    show(
        "small kernel, ten archs, two Torch versions",
        scene,
        scene.time([FIRST, SECOND]),
        "peer",
        peer.time(),
    )

    del peer.builds[work / "peer" / SECOND]
    for folder in (scene.project, *peer.builds):
        edit_host_code(folder)
    show("an edit to its host code, ten archs", scene, scene.time([FIRST]), "peer", peer.time())


def one_arch(work: Path) -> None:
    scene = Scene(work, "small", "9.0")
    peer = scene.peer([FIRST])
    show("small kernel, one arch, one Torch", scene, scene.time([FIRST]), "peer", peer.time())


def time_later_torches(work: Path, name: str, addition: str) -> None:
    scene = Scene(work, "heavy", TEN_ARCHS)
    source = scene.project / "csrc/heavy.cu"
    source.write_text(source.read_text() + addition)
    drop_binding(scene.project)
    peer_environment(scene.project, scene.flags([FIRST, SECOND, "2.15"]), TEN_ARCHS)  # fetches
    first = scene.time([FIRST])
    print(f"{name} with torch/all.h, ten archs: Torch {FIRST}\n  {first:.1f} s: {scene.steps()}")
    for torch in (SECOND, "2.15"):
        seconds = scene.time([torch])
        what = f"  Torch {torch} after it: {seconds:.1f} s, {seconds / first:.0%} of the first"
        print(f"{what}\n    {scene.steps()}", flush=True)


def another_torch(work: Path) -> None:
    time_later_torches(work, "template-heavy unit", WITH_ADAM)


def another_torch_lighter(work: Path) -> None:
    time_later_torches(work, "lighter template-heavy unit", WITH_MORE_SORTS)


SCENES: dict[str, Callable[[Path], None]] = {
    scene.__name__: scene for scene in (small, one_arch, another_torch, another_torch_lighter)
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=SCENES, action="append")
    print(f"{JOBS} cores\n")
    for name in parser.parse_args().only or SCENES:
        with tempfile.TemporaryDirectory() as work:
            SCENES[name](Path(work))


if __name__ == "__main__":
    main()
