"""Reads the loops of a listing of GCN instructions, in the form in which Mesa's ACO prints one."""

import re
from collections.abc import Iterator
from typing import NamedTuple

# Loads and stores count as vector instructions too, although another unit executes them.
VECTOR = ("v_", "flat_", "buffer_", "ds_")
MULTIPLY_ADDS = ("v_mad_f32", "v_mac_f32")
LOADS = ("flat_load", "buffer_load")
STORES = ("flat_store", "buffer_store")


class Instruction(NamedTuple):
    mnemonic: str
    operands: str


class Loop(NamedTuple):
    """Counts of the instructions in one turn of a loop."""

    vector: int
    multiply_adds: int
    by_scalars: int  # multiply-adds that take a factor from a scalar register
    scalar_loads: int
    vector_loads: int
    fused: int  # fused multiply-adds, which run at a sixteenth of the rate


def basic_blocks(listing: str) -> dict[int, list[Instruction]]:
    _, *parts = re.split(r"^BB(\d+)$", listing, flags=re.MULTILINE)
    pattern = re.compile(r"^\t(?:.*? = )?([a-z]\w+)(.*)", re.MULTILINE)
    return {
        int(number): [Instruction(*match) for match in pattern.findall(text)]
        for number, text in zip(parts[::2], parts[1::2], strict=True)
    }


def innermost_loops(listing: str) -> Iterator[list[Instruction]]:
    """Blocks are in order, so a loop runs from a backward branch's target to the branch."""
    blocks = basic_blocks(listing)
    ends = {
        int(target): number
        for number, block in blocks.items()
        for each in block
        for target in re.findall(r"block:BB(\d+)", each.operands)
        if int(target) <= number
    }

    for start, end in ends.items():
        if not any(start < other <= end for other in ends):
            yield [each for number in range(start, end + 1) for each in blocks.get(number, [])]


def summing_loop(listing: str) -> Loop | None:
    """Of the innermost loops that load values and store none, the one with most multiply-adds.
    An activation's polynomial may have more, but loads nothing."""

    def only(loop: list[Instruction], *prefixes: str) -> list[Instruction]:
        return [each for each in loop if each.mnemonic.startswith(prefixes)]

    summing = (
        loop
        for loop in innermost_loops(listing)
        if only(loop, *LOADS, "ds_read") and not only(loop, *STORES)
    )
    loop = max(summing, key=lambda each: len(only(each, *MULTIPLY_ADDS)), default=[])
    if not (multiply_adds := only(loop, *MULTIPLY_ADDS)):
        return None

    return Loop(
        vector=len(only(loop, *VECTOR)),
        multiply_adds=len(multiply_adds),
        by_scalars=sum(":s[" in each.operands for each in multiply_adds),
        scalar_loads=len(only(loop, "s_load", "s_buffer_load")),
        vector_loads=len(only(loop, *LOADS)),
        fused=len(only(loop, "v_fma_")),
    )
