"""How far each numeric variable of a model can move while the others stay fixed."""

import numpy as np

from leastwise.effects.overlap import evenly_spaced
from leastwise.fitting.sample import Sample
from leastwise.formula.syntax import Expression
from leastwise.support.caching import cached_property

_MOST_ROWS = 500  # the ties are judged on this many rows
_DEGREE = 3  # a column may be a polynomial of this degree in another
_EXACT = 1e-5  # a fit that leaves this share of the spread is exact, up to the stored digits
_TIGHT = 0.2  # a variable is held tightly if the others leave less than this share of its spread


class Ties:
    """The relations among the numeric variables that have one column and a term of their own."""

    def __init__(self, sample: Sample) -> None:
        design = sample.fit.design
        rows = evenly_spaced(np.arange(sample.matrix.size), _MOST_ROWS)
        self._standardized = {}
        for term in design.terms:
            if len(term.term) > 1 or term.factors or term.width > 1:
                continue
            (variable,) = term.term.variables
            values = sample.matrix.variables[variable.text][0][rows]
            if term.start in sample.fit.kept and np.ptp(values):
                self._standardized[variable] = (values - values.mean()) / values.std()

    @cached_property
    def computed(self) -> dict[Expression, Expression]:
        """For each member of a set such as age and agesq, the one that determines the others.

        The data holds each as a column of its own, so the formula does not show the curve.
        """
        found: dict[Expression, Expression] = {}
        every = np.array(list(self._standardized.values())).T
        for variable, values in self._standardized.items():
            if len(np.unique(values)) <= 2 * _DEGREE:  # a cubic might fit by chance
                continue
            powers = np.vander(values, _DEGREE + 1)
            left = (every - powers @ np.linalg.lstsq(powers, every)[0]).std(axis=0)
            for other, share in zip(self._standardized, left, strict=True):
                if share < _EXACT and set(other.names()).isdisjoint(variable.names()):
                    found.setdefault(other, found.setdefault(variable, variable))
        return found

    def freedom(self, variable: Expression) -> float:
        """The share of a variable's spread that the others leave, if that is small, and else 1."""
        share = self._shares.get(variable, 1.0)
        return share if share < _TIGHT else 1.0

    @cached_property
    def _shares(self) -> dict[Expression, float]:
        """√(1 − R²) for each variable that shares no column of the data with another."""
        names = [name for x in self._standardized for name in x.names()]
        own = [x for x in self._standardized if all(names.count(name) == 1 for name in x.names())]
        values = np.array([self._standardized[x] for x in own])
        if len(own) < 2 or 2 * len(own) > values.shape[1]:
            return {}
        inflation = np.linalg.pinv(np.corrcoef(values), hermitian=True).diagonal()
        return dict(zip(own, map(float, inflation**-0.5), strict=True))
