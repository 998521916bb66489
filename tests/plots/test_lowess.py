from helpers import close

import leastwise as lw
from leastwise.plots.lowess import lowess


def test_lowess_matches_r(r, data, mtcars):
    boston = lw.read(data / "Boston.csv")
    for (x, y), theirs in zip(
        (boston["lstat", "medv"], mtcars["cyl", "mpg"]), r["lowess"], strict=True
    ):
        close(lowess(x.to_numpy().astype(float), y.to_numpy())[1], theirs)
