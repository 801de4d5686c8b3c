"""A few seeded programs on each device. `python -m tools.fuzz` runs as many as one likes."""

import pytest
from hypothesis import HealthCheck, Phase, given, settings

from tests.programs import check, programs


@pytest.mark.filterwarnings("ignore::numpy.exceptions.ComplexWarning")
def test_random_programs(any_device):
    @settings(
        max_examples=60 if any_device == "interpreter" else 12,
        derandomize=True,
        deadline=None,
        database=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    @given(programs())
    def agree(program):
        check(program, any_device)

    agree()
