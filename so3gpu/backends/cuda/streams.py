"""Copy batches to a GPU on a second stream, while the first one computes."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from so3gpu.backends.base import Backend
from so3gpu.spectrum import Array


def prefetch(
    backend: Backend, copying: Any, batches: Iterable[dict[str, np.ndarray]]
) -> Iterator[dict[str, Array]]:
    """Yield each batch once the next is on its way. Streams wait for each other, the host never."""
    cupy, ready = backend.xp, None

    def await_copies() -> None:
        with backend.current():
            cupy.cuda.get_current_stream().wait_event(copying.record())

    try:
        for batch in batches:
            await_copies()
            with backend.current():
                # CuPy recycles memory within a stream, so it comes from the one that will use it,
                # and the copy waits until its earlier users there are done.
                coming = {k: cupy.empty(a.shape, backend.dtype_of(a)) for k, a in batch.items()}
                copying.wait_event(cupy.cuda.get_current_stream().record())
                with copying:
                    for key, array in batch.items():
                        coming[key][...] = backend.asarray(array)
            if ready is not None:
                yield ready
            ready = coming
    finally:
        await_copies()
    if ready is not None:
        yield ready
