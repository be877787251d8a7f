import itertools

import pytest

from lifilab.support.threads import THREADS, in_threads


def test_results_come_in_order_and_only_a_few_items_are_taken_ahead():
    begun = []
    results = in_threads(lambda item: begun.append(item) or item * item, range(1000))
    assert list(itertools.islice(results, 50)) == [item * item for item in range(50)]
    results.close()
    assert len(begun) <= 50 + THREADS


def test_an_error_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        list(in_threads(lambda item: 1 / item, [2, 1, 0, 3]))
