"""A few of the generator's programs. Run `unit_generator.py` by hand for many more."""

import pytest
from conftest import slow
from tiny_project import needs_host_nvcc
from unit_generator import compare, generate


def test_a_seed_decides_its_program():
    assert generate(1) == generate(1)
    assert generate(1) != generate(2)


@needs_host_nvcc
@pytest.mark.parametrize("first", [0, pytest.param(8, marks=slow), pytest.param(16, marks=slow)])
def test_generated_programs_equal_plain(tmp_path, first):
    differences, counts = compare(range(first, first + 8), tmp_path)
    assert differences == {}
    assert counts["cut"] >= 4
