"""When two mates are a proper pair. Both embedded engines go by this one rule."""

MAX_FRAGMENT = 1000
FACING_BONUS = 15
"""In score: mates that face each other are preferred unless five more mismatches speak against them."""


def is_proper_fragment(forward_start: int, reverse_end: int) -> bool:
    """Whether mates on opposite strands face each other, no further apart than a library's fragments are long.

    The two mates are read inwards from the ends of one fragment. So it runs from the first cell of the mate on the
    forward strand to just before `reverse_end`, the cell after the other. Kernels compile this function too.
    """
    return 0 < reverse_end - forward_start <= MAX_FRAGMENT


def first_facing_start(mate_start: int, mate_length: int, mate_is_reverse: bool, length: int) -> int:
    """The first of the MAX_FRAGMENT cells at which a read of this length can start and be a proper pair with a mate."""
    if mate_is_reverse:
        return mate_start + mate_length - MAX_FRAGMENT
    return mate_start + 1 - length
