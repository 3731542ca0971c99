"""A few of the inputs that tools/fuzz_readers.py tries by the thousand."""

import pytest
from support import REFUSALS
from support.damaged_files import FORMATS


@pytest.mark.parametrize("name", FORMATS)
def test_damage_ends_in_a_result_or_an_error_of_ours(name):
    format, refused = FORMATS[name], 0
    samples = sorted(format.seeds(), key=len)[:5]
    for seed in range(20):
        try:
            format.read(format.mutate(samples[seed % len(samples)], seed))
        except REFUSALS:
            refused += 1
    assert refused < 20, "the damage never gets past the first checks"
