"""Moving numbers between lanes."""

from collections.abc import Callable, Iterator, Sequence

from .trace import FLOAT32, Buffer, Number, Value, greater, loop


def in_vectors(first: Number, end: Value, lanes: int) -> Iterator[tuple[Value, int]]:
    """(position, count) from `first` to `end`: whole vectors, and then one at a time."""
    whole = first + (greater(end - first, 0) & -lanes)
    for start, stop, count in ((first, whole, lanes), (whole, end, 1)):
        for at in loop(start, stop, count):
            yield at, count


def join(parts: Sequence[Value]) -> Value:
    """One vector from a power of two of equal ones."""
    while len(parts) > 1:
        both = range(2 * parts[0].lanes)
        parts = [a.shuffle(both, b) for a, b in zip(parts[::2], parts[1::2], strict=True)]
    return parts[0]


def interleave(vectors: Sequence[Value]) -> Value:
    """Lane 0 of each of up to four vectors, or of eight, then lane 1 of each, and so on."""
    lanes, size = vectors[0].lanes, len(vectors)
    joined = join([*vectors, vectors[0]] if size == 3 else vectors)
    return joined.shuffle([i * lanes + lane for lane in range(lanes) for i in range(size)])


def across(vector: Value, combine: Callable[[Value, Value], Value]) -> Value:
    """The lanes combined into a scalar, in a fixed order."""
    while half := vector.lanes // 2:
        vector = combine(vector.shuffle(range(half)), vector.shuffle(range(half, 2 * half)))
    return vector.first()


def gather(buffer: Buffer, positions: Sequence[Number], size: int = 1) -> Value:
    """`size` numbers from each position. Plain loads beat the processors' gather instructions."""
    return join([buffer.load(at, size) for at in positions])


def transpose(rows: Sequence[Value]) -> list[Value]:
    """Of squares side by side: each round swaps a bit of the row number with that of the lane."""
    result, bits = list(rows), [1 << n for n in range(len(rows).bit_length() - 1)]
    if len(rows) >= 4 and rows[0].element == FLOAT32:  # no one instruction swaps the lowest bit
        result, bits = _zip_fours(_zip_fours(result)), bits[2:]
    for bit in bits:
        for i in (i for i in range(len(rows)) if not i & bit):
            result[i], result[i | bit] = _exchange(result[i], result[i | bit], bit)
    return result


def totals(vectors: Sequence[Value]) -> Value:
    """n vectors of n entries each give one, whose entries are their sums, in a fixed order."""
    sums, bit = list(vectors), vectors[0].lanes // len(vectors)
    while len(sums) > 1:
        halves = (_exchange(a, b, bit) for a, b in zip(sums[::2], sums[1::2], strict=True))
        sums, bit = [low + high for low, high in halves], 2 * bit
    return sums[0]


def _exchange(a: Value, b: Value, bit: int) -> tuple[Value, Value]:
    """The lanes of `a` whose numbers have this bit change places with those of `b` that lack it."""
    lanes = range(a.lanes)
    low = [a.lanes + (i ^ bit) if i & bit else i for i in lanes]
    high = [a.lanes + i if i & bit else i ^ bit for i in lanes]
    return a.shuffle(low, b), a.shuffle(high, b)


def _zip_fours(rows: Sequence[Value]) -> list[Value]:
    """Interleave rows two apart, in each square of side 4. Twice over, that transposes them."""
    lanes = rows[0].lanes
    order = [(i & -4) + (i & 3) // 2 + (i & 1) * lanes for i in range(lanes)]
    return [
        rows[i].shuffle([lane + half for lane in order], rows[i + 2])
        for i in range(len(rows))
        if not i & 2
        for half in (0, 2)
    ]
