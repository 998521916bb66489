"""A new covariance, added as the architecture page says."""

import numpy as np
from helpers import close
from scipy import stats

from leastwise.covariance.covariance_kind import CovarianceKind
from leastwise.fitting.covariance import Covariance


def test_a_kind_of_covariance_can_give_each_contrast_its_own_df(plain):
    class OwnDf(Covariance):
        def df_of(self, coordinates):
            return np.arange(1.0, len(coordinates) + 1)

    class Kind(CovarianceKind):
        def covariance(self, data):
            return OwnDf(data.fit, data.fit.df_residual, "a trial")

    table = plain.tidy(vcov=Kind())
    close(table["p_value"], 2 * stats.t.sf(np.abs(table["statistic"]), [1, 2, 3, 4, 5]))
    assert plain.means("cyl", vcov=Kind())["df"].tolist() == [1, 2, 3]
