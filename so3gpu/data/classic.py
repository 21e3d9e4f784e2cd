"""The size that the header of a classic netCDF file (CDF-1, 2 or 5) promises."""

from math import prod
from pathlib import Path

_TYPE_BYTES = dict(enumerate((1, 1, 2, 4, 4, 8, 1, 2, 4, 8, 8), 1))


def declared_size(path: Path) -> int:
    """Bytes up to the end of the last value."""
    with path.open("rb") as file:
        version = file.read(4)[-1]
        width = 8 if version == 5 else 4

        def number(size: int = width) -> int:
            if len(data := file.read(size)) < size:
                raise EOFError("it ends inside its header")
            return int.from_bytes(data)

        def skip(size: int) -> None:
            file.seek(_padded(size), 1)

        def named_items() -> range:
            number(4)  # The tag of the list.
            return range(number())

        def skip_attributes() -> None:
            for _ in named_items():
                skip(number())
                skip(_TYPE_BYTES[number(4)] * number())

        records, lengths = number(), []
        for _ in named_items():
            skip(number())
            lengths.append(number())
        skip_attributes()
        ends, in_record = [0], []
        for _ in named_items():
            skip(number())
            shape = [lengths[number()] for _ in range(number())]
            skip_attributes()
            size = _TYPE_BYTES[number(4)] * prod(filter(None, shape))
            number()  # The stored size, which overflows for large variables.
            ends.append(number(4 if version == 1 else 8) + size)
            if shape[:1] == [0]:  # The unlimited axis has the length 0.
                in_record.append((ends.pop(), size))
    if 0 < records < 256**width - 1:  # All ones stands for an unknown count.
        sizes = [size for _, size in in_record]
        stride = sizes[0] if len(sizes) == 1 else sum(map(_padded, sizes))
        ends += [end + (records - 1) * stride for end, _ in in_record]
    return max(ends)


def _padded(size: int) -> int:
    return size + -size % 4
