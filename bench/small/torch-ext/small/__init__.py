from ._ops import ops

scale_add = ops.scale_add
