"""Writes csrc/generated. Its argument is the archs, like 8.0,9.0."""

import sys
from pathlib import Path
from string import Template

EXPONENTS = (2, 3, 4)

csrc = Path(__file__).parents[1] / "csrc"
out = csrc / "generated"
out.mkdir()
template = Template((csrc / "power.cu.in").read_text())
for exponent in EXPONENTS:
    (out / f"power_{exponent}.cu").write_text(template.substitute(exponent=exponent))
calls = " ".join(f"X({exponent})" for exponent in EXPONENTS)
(out / "list.h").write_text(f'#define ARCHS "{sys.argv[1]}"\n#define EXPONENTS(X) {calls}\n')
