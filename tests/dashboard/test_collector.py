"""Drawing a page leaves the garbage collector as it found it."""

import gc

import pytest

from pytest_verdict.reports.html.pages import collector_paused


def test_the_collector_comes_back_after_a_page_that_failed():
    with pytest.raises(ZeroDivisionError), collector_paused():
        _ = 1 / gc.isenabled()
    assert gc.isenabled()


def test_an_inner_page_leaves_it_paused():
    with collector_paused():
        with collector_paused():
            pass
        assert not gc.isenabled()
