"""A few of the generator's units. Run `unit_generator.py` by hand for many more."""

import pytest
from conftest import slow
from stand_in import fallbacks, verified
from tiny_project import CPU
from unit_generator import ALWAYS_SLICE, generate

ARGS = (*CPU, "--cuda", "13.0", "--archs", "8.0+PTX,9.0")
SLICED = [1, 5, pytest.param(8, marks=slow)]


def test_a_seed_decides_its_unit():
    assert generate(1) == generate(1)
    assert generate(1) != generate(2)


@pytest.mark.parametrize("seed", SLICED)
def test_a_generated_unit_is_sliced_and_equals_plain(kernmill, tmp_path, seed):
    built = verified(kernmill, generate(seed).write(tmp_path / "p"), *ARGS, env=ALWAYS_SLICE)
    assert fallbacks(built) == []
    assert built.why("cicc csrc/unit.cu compute_80 sliced")
    assert built.report["verify"]["images"] == 3
    assert built.report["verify"]["kernels"] > 0


def test_constants_that_only_the_lead_reads_first_equal_plain(kernmill, tmp_path):
    built = verified(kernmill, generate(4).write(tmp_path / "p"), *ARGS, env=ALWAYS_SLICE)
    assert [(shortcut, arch) for shortcut, arch, _ in fallbacks(built)] == [
        ("slicing", "compute_80")
    ]
