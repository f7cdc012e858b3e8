from datetime import date, timedelta

import numpy as np
import polars as pl

KEYS = {"by": "customer", "time": "applied", "table_time": "paid"}


def loans_and_payments(seed=0, loans=40, payments=300, customers=6, days=200):
    """Unsorted, with ties in time and gaps in every column."""
    rng = np.random.default_rng(seed)

    def gappy(values, dtype=None):
        values = pl.Series(values, dtype=dtype)
        return values.scatter(np.flatnonzero(rng.random(len(values)) < 0.08), None)

    def dates(numbers):
        return gappy([date(2024, 1, 1) + timedelta(int(day)) for day in numbers], pl.Date)

    def names(count, most):
        return gappy([f"c{each}" for each in rng.integers(0, most, count)], pl.String)

    paid = rng.integers(0, days, payments)
    return pl.DataFrame(
        {"customer": names(loans, customers + 1), "applied": dates(rng.integers(0, days, loans))}
    ), pl.DataFrame(
        {
            "customer": names(payments, customers),
            "paid": dates(paid),
            "booked": dates(paid + rng.geometric(0.05, payments) - 3),
            "amount": gappy(rng.integers(1, 40, payments) / 4),
            "days_late": gappy(rng.choice([0, 0, 0, 0, 30, 95], payments)),
            "channel": gappy(rng.choice(["web", "shop", "post"], payments).tolist(), pl.String),
        }
    )
