import numpy as np
import polars as pl
import polars.selectors as cs
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import load_diabetes
from sklearn.linear_model import LinearRegression

import polars_fe as fe


def test_agrees_with_scikit_learn_and_does_not_use_the_column_itself():
    points, y = load_diabetes(return_X_y=True, scaled=False)
    peer = LinearRegression().fit(points, y)
    residuals = y - peer.predict(points)
    pipe = fe.Pipeline().outlier_residual("y", using=cs.all())
    scores = pipe.fit_transform(pl.DataFrame(points).with_columns(y=y))["y_residual"]
    assert_allclose(scores, np.abs(residuals) / residuals.std(ddof=11), atol=1e-9)
    assert_allclose(pipe.steps[0].table()["coefficient"], peer.coef_)


def test_an_exact_fit_has_no_outliers():
    frame = pl.DataFrame({"x": np.arange(50) / 7}).with_columns(twice=2 * pl.col("x"), y=0.3 * pl.col("x") + 1)
    assert frame.fe.outlier_residual("y", using=["x", "twice"])["y_residual"].max() < 1e-9


def test_text_and_too_few_rows_are_refused():
    frame = pl.DataFrame({"x": [1, 2], "y": [3, 5], "town": ["a", "b"]})
    with pytest.raises(fe.FeatureError, match=r"outlier_residual.*'town'"):
        frame.lazy().fe.outlier_residual("y", using="town")
    with pytest.raises(fe.FeatureError, match="at least 3 rows"):
        frame.fe.outlier_residual("y", using="x")
