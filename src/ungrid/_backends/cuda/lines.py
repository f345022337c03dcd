"""How a block of lines.cuh takes the lines of one axis. Needs no CuPy."""

import math
from functools import cache
from typing import NamedTuple

import numpy as np

from .layout import WARP, ceil_div

# The figures are of an H200 at 256³.
_RADICES = (2, 3, 4, 5, 6, 8, 10, 12, 16)
# The largest butterflies whose numbers leave a thread enough registers, by whether they are double.
_MOST_RADIX = {False: 16, True: 8}
# A block of columns takes whole cache lines, which beat halves by a sixth.
_COLUMN_BYTES = 128
# In a block of rows: enough for 8 coils of 256 modes at once.
_ROW_THREADS = 128
# At least two blocks fit on a multiprocessor.
_MOST_THREADS, _MOST_SHARED_BYTES = 256, 72 * 1024
# Warps that a multiprocessor must have registers for, by whether they are double. 24 in place of 16
# made the convolution's slowest pass a ninth faster. Turing holds 16 blocks.
_RESIDENT_WARPS, _MOST_RESIDENT = {False: 24, True: 16}, 16


class Tile(NamedTuple):
    """The lines of one axis that a block transforms."""

    double: bool
    radices: tuple[int, ...]
    along: bool  # the axis is the contiguous one
    lines: int
    workers: int  # threads for each line
    padded: bool  # against bank conflicts

    @property
    def threads(self) -> int:
        return self.lines * self.workers

    @property
    def shared_bytes(self) -> int:
        size = math.prod(self.radices)
        cells = size + self.padded * size // self.radices[-1]
        return self.lines * cells * (16 if self.double else 8)

    def constants(self) -> dict[str, object]:
        """Those that lines.cuh is compiled with."""
        resident = _RESIDENT_WARPS[self.double] // ceil_div(self.threads, WARP)
        return {
            "real": "double" if self.double else "float",
            "SIZE": math.prod(self.radices),
            "FIRST": self.radices[0],
            "LATER": ", ".join(map(str, self.radices[1:])),
            "LAST": self.radices[-1],
            "ALONG": int(self.along),
            "LINES": self.lines,
            "WORKERS": self.workers,
            "PADDED": int(self.padded),
            "RESIDENT": min(resident, _MOST_RESIDENT),
            "ROOT_LIST": ",".join(f"{{{z.real!r},{z.imag!r}}}" for z in _roots(self.radices)),
        }


def choose_tile(
    radices: tuple[int, ...], double: bool, along: bool, shared_limit: int, most_lines: int = WARP
) -> Tile:
    """For two radices or more. Only they bear on the result, and they do not depend on the card."""
    workers = min(math.prod(radices[1:]), _MOST_THREADS)
    lines = max(_ROW_THREADS // workers, 1) if along else _COLUMN_BYTES // (16 if double else 8)
    lines = lines if along else min(lines, most_lines)
    tile = Tile(double, radices, along, lines, workers, radices[-1] % 2 == 0)
    while tile.lines > 1 and tile.shared_bytes > min(shared_limit, _MOST_SHARED_BYTES):
        tile = tile._replace(lines=tile.lines // 2)
    return tile._replace(
        workers=min(workers, _MOST_THREADS // tile.lines),
        padded=tile.padded and tile.shared_bytes <= shared_limit,
    )


@cache
def factors(size: int, double: bool) -> tuple[int, ...]:
    """The fewest radices, as even as can be, and the largest first."""
    if size == 1:
        return ()
    radices = [radix for radix in _RADICES if radix <= _MOST_RADIX[double] and size % radix == 0]
    options = [sorted((radix, *factors(size // radix, double)), reverse=True) for radix in radices]
    return tuple(min(options, key=lambda option: (len(option), sum(option))))


def _roots(radices: tuple[int, ...]) -> list[complex]:
    """ROOTS of lines.cuh. Whole quarter turns are split off, which keeps the last bit."""
    size, step = math.prod(radices), math.prod(radices[1:])
    first_stage = np.outer(np.arange(radices[0]), np.arange(step))
    powers = np.concatenate([np.arange(step) * radices[0], first_stage.ravel()])
    quarters = (8 * powers + size) // (2 * size)
    rest = np.exp(-0.5j * np.pi * ((4 * powers - quarters * size) / size))
    return list((np.array([1, -1j, -1, 1j])[quarters % 4] * rest).tolist())
