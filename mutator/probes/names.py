"""What the name of a whole number says about it."""

import re

_NO_SIZE = re.compile(
    r"(^|_)(axis|axes|seed|index|idx|diagonal|correction|ord|mode|bits|warps|stages|rank|world_size|version|id|strides?|cu_seqlens|offsets)($|_)"
    r"|(^|_)(scale|normalizer|eps|alpha|beta|temperature|softcap)($|_)",  # which may happen to be whole
    re.IGNORECASE,
)
_AXIS = re.compile(r"(keep|start_|end_|reduce_)?dims?\d?", re.IGNORECASE)
_MOST_AXES = 8
_FREE = re.compile(
    r"(b|bs|bsz|bt|batch\w*|t|sl|s|seq\w*|\w*len(gth)?s?(_\w+)?|m|n|l|\w*rows|\w*tokens|numel|n_?elem\w*|size)",
    re.IGNORECASE,
)
_GROUPED = re.compile(r"h[qkv]?|h_\w+|g|c|\w*heads?(_\w{1,2})?|\w*groups?|\w*channels", re.IGNORECASE)


def may_be_size(name: str, value: object) -> bool:
    """A small `dim` is an axis, and a large one a width."""
    if type(value) is not int or value < (_MOST_AXES if _AXIS.fullmatch(name) else 1):
        return False
    return not _NO_SIZE.search(name)


def is_free(name: str) -> bool:
    """A batch or a length, which has any value in real use."""
    return bool(_FREE.fullmatch(name))


def is_grouped(name: str) -> bool:
    """Heads, groups or channels. If one such number divides another, it has to."""
    return bool(_GROUPED.fullmatch(name))
