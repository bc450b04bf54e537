import torch
import triton
import triton.language as tl

_BLOCK = 1024


@triton.jit
def _silu_and_mul(
    out: tl.tensor,
    gate: tl.tensor,
    up: tl.tensor,
    width: tl.int64,
    row_stride: tl.int64,
    column_stride: tl.int64,
    BLOCK: tl.constexpr,
) -> None:
    # Offsets are 64-bit, since a tensor may hold more than 2**31 elements.
    program = tl.program_id(0).to(tl.int64)
    blocks_per_row = (width + BLOCK - 1) // BLOCK
    row = program // blocks_per_row
    columns = program % blocks_per_row * BLOCK + tl.arange(0, BLOCK)
    inside = columns < width
    offsets = row * row_stride + columns * column_stride
    g = tl.load(gate + offsets, mask=inside).to(tl.float32)
    u = tl.load(up + offsets, mask=inside).to(tl.float32)
    tl.store(out + row * width + columns, g * tl.sigmoid(g) * u, mask=inside)


def launch(gate: torch.Tensor, up: torch.Tensor) -> torch.Tensor:
    """Run the kernel on two non-empty matrices that have the same shape and strides."""
    rows, width = gate.shape
    out = gate.new_empty((rows, width))
    grid = (rows * triton.cdiv(width, _BLOCK),)
    with torch.cuda.device(gate.device):
        _silu_and_mul[grid](out, gate, up, width, *gate.stride(), BLOCK=_BLOCK)
    return out
