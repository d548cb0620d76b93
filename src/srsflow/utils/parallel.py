"""Thread pools for kernels that release the GIL, and progress bars."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from tqdm import tqdm


def resolve_thread_count(threads: int | None) -> int:
    """Return `threads` if it is positive, and otherwise the number of cores available to this process."""
    if threads is not None and threads > 0:
        return threads
    # Snakemake and cluster schedulers set OMP_NUM_THREADS to the job's core count.
    if (thread_limit := os.environ.get("OMP_NUM_THREADS", "")).isdigit():
        return max(int(thread_limit), 1)
    return os.process_cpu_count() or 1


def create_progress_bar(iterable: Any = None, **options: Any) -> tqdm:
    """Return `tqdm(iterable, **options)`, displayed only on a terminal and after a delay of 2 seconds."""
    return tqdm(iterable, disable=None, delay=2, leave=False, **options)


def map_in_threads[Item, Result](
    function: Callable[[Item], Result],
    items: Sequence[Item],
    threads: int | None,
    progress_label: str | None = None,
) -> list[Result]:
    """Return `function(item)` for each of `items`, in order, computed by up to `threads` threads.

    `threads` is as for `resolve_thread_count`. A progress bar is displayed only if `progress_label` is given.
    """
    worker_count = min(resolve_thread_count(threads), len(items))
    pool = ThreadPoolExecutor(max(worker_count, 1))
    try:
        results = pool.map(function, items) if worker_count > 1 else map(function, items)
        return list(
            create_progress_bar(results, desc=progress_label, total=len(items)) if progress_label else results
        )
    finally:
        pool.shutdown(cancel_futures=True)


def stream_in_threads[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], worker_count: int
) -> Iterator[Result]:
    """Yield `function(item)` for each of `items`, in order, with at most `worker_count` + 1 items in memory."""
    if worker_count == 1:
        yield from map(function, items)
        return
    with ThreadPoolExecutor(worker_count) as pool:
        yield from pool.map(function, items, buffersize=worker_count)
