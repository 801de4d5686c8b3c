import gc

import pytest

from samebits.runtime.garbage import without_full_collections


def test_the_collector_gets_its_setting_back():
    before = gc.get_threshold()
    with pytest.raises(KeyError), without_full_collections():
        during = gc.get_threshold()
        with without_full_collections():
            assert during[:2] == before[:2]
        assert gc.get_threshold() == during
        raise KeyError
    assert gc.get_threshold() == before
