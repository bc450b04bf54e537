from ._ops import ops

sort_tiles = ops.sort_tiles
