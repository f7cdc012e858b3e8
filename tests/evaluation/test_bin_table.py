import polars.selectors as cs
import pytest
from polars.testing import assert_frame_equal

import polars_fe as fe
from tests.steps.scorecard.loans import make_loans

LOANS = make_loans(300)


@pytest.mark.parametrize(("method", "options"), [("optimal", {"max_bins": 3}), ("quantile", {"weight": "w"})])
def test_it_is_the_binners_table(method, options):
    pipe = getattr(fe.Pipeline(), f"bin_{method}")(cs.numeric(), target="bad", **options).fit(LOANS)
    table = LOANS.lazy().fe.bin_table(cs.numeric(), target="bad", method=method, **options)
    assert_frame_equal(table, pipe.steps[0].table())


def test_an_unknown_method_lists_every_binner():
    with pytest.raises(fe.FeatureError, match="bin_table") as caught:
        LOANS.fe.bin_table("age", target="bad", method="best")
    methods = sorted(name.removeprefix("bin_") for name in dir(fe.Pipeline) if name.startswith("bin_"))
    assert f"one of {', '.join(map(repr, methods))};" in str(caught.value)
