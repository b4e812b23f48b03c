import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from partsight.runtime import blas


def get_thread_counts():
    library_paths = {library["filepath"] for library in blas._controller.info()}
    return {library["num_threads"] for library in threadpool_info() if library["filepath"] in library_paths}


def test_overlapping_limits_restore_the_original_thread_count():
    with threadpool_limits(2, "blas"):
        before = get_thread_counts()
        if 2 not in before:
            pytest.skip("this BLAS has no threads to limit")
        first, second = blas.limit_blas_threads(), blas.limit_blas_threads()
        first.__enter__()
        second.__enter__()
        first.__exit__(None, None, None)
        assert get_thread_counts() == {1}
        second.__exit__(None, None, None)
        assert get_thread_counts() == before
