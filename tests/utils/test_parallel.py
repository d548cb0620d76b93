import os
from itertools import count

import pytest

from srsflow.utils.parallel import resolve_thread_count, stream_in_threads


@pytest.mark.parametrize("worker_count", [1, 3])
def test_thread_stream_preserves_order(worker_count):
    assert list(stream_in_threads(str, range(20), worker_count)) == list(map(str, range(20)))


def test_thread_stream_reads_at_most_one_item_more_than_worker_count():
    items = count()
    results = stream_in_threads(str, items, 3)
    assert next(results) == "0"
    results.close()
    assert next(items) == 4


def test_thread_stream_propagates_worker_error():
    with pytest.raises(ZeroDivisionError):
        list(stream_in_threads(lambda item: 1 / item, [2, 1, 0, 1], 2))


@pytest.mark.parametrize(("threads", "omp_threads", "expected"), [(3, "5", 3), (None, "5", 5), (-1, "", 7)])
def test_thread_count_prefers_argument_then_environment_then_cpu_count(
    threads, omp_threads, expected, monkeypatch
):
    monkeypatch.setenv("OMP_NUM_THREADS", omp_threads)
    monkeypatch.setattr(os, "process_cpu_count", lambda: 7)
    assert resolve_thread_count(threads) == expected
