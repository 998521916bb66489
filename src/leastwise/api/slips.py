"""Answering the slips of users who are new to Python, or used to R or statsmodels.

Python's own message for such a slip names our inner classes, and does not say what to write.
"""

import functools
import inspect
import os
from collections.abc import Callable, Collection
from types import MethodType
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar, cast

from leastwise.formula.formula import Formula
from leastwise.support.errors import LeastwiseError, misspelt, suggestion, warn

Function = TypeVar("Function", bound=Callable[..., Any])

# A confidence level this low is nearly always a significance level in the wrong place.
_LARGEST_ALPHA = 0.2

# The arguments of R and statsmodels, each with the one that does its work here.
_OUR_ARGUMENTS = {
    **dict.fromkeys(["newdata", "new_data", "data", "exog"], "new"),
    "cov_type": "vcov",
    "se_fit": "se",
    "typ": "type",
}
# What to write for the attributes that a model has in R or statsmodels.
_OUR_ATTRIBUTES = {
    **dict.fromkeys(["params", "coefficients", "coef_"], "fit.coef"),
    **dict.fromkeys(["fittedvalues", "fitted_values"], "fit.fitted()"),
    "resid": "fit.residuals()",
    "bse": 'fit.tidy()["std_error"]',
    "tvalues": 'fit.tidy()["statistic"]',
    "pvalues": 'fit.tidy()["p_value"]',
    "conf_int": "fit.confint()",
    "get_prediction": 'fit.predict(new, interval="confidence")',
}


class UnknownAttributeError(LeastwiseError, AttributeError):
    """The error for an attribute that a model lacks. `hasattr` needs it to be an AttributeError."""


class UnknownArgumentError(LeastwiseError, TypeError):
    """The error for a keyword that a method does not take, which in Python is a TypeError."""


def require_formula_first(formula: object, data: object) -> None:
    """Refuse a call whose second argument is the formula."""
    if _looks_like_formula(data) and not _looks_like_formula(formula):
        raise LeastwiseError(f"Put the formula first and the data second: ({str(data)!r}, data).")


def _looks_like_formula(value: object) -> bool:
    """Return whether a value is a formula. A path may hold a ~ too, as in ~/cars.csv."""
    if isinstance(value, str):
        # Unlike os.path, pathlib raises an error if a formula is too long for a file's name.
        return "~" in value.removeprefix("~/") and not os.path.exists(value)  # noqa: PTH110
    return isinstance(value, Formula)


def guided(function: Function) -> Function:
    """Wrap a public function, so that a wrong keyword or a `level` of 0.05 gets advice."""
    parameters = inspect.signature(function).parameters
    takes_any = any(x.kind is x.VAR_KEYWORD for x in parameters.values())
    names = [name for name in parameters if name != "self"]
    place_of_level = list(parameters).index("level") if "level" in parameters else None

    @functools.wraps(function)
    def call(*arguments: Any, **keywords: Any) -> Any:
        for keyword in keywords:
            is_passed_on = takes_any and _OUR_ARGUMENTS.get(keyword) not in parameters
            if keyword not in parameters and not is_passed_on:
                raise _unknown_argument(function.__name__, keyword, names)
        if place_of_level is not None and place_of_level < len(arguments):
            _warn_of_low_level(arguments[place_of_level])
        elif "level" in keywords:
            _warn_of_low_level(keywords["level"])
        return function(*arguments, **keywords)

    return cast(Function, call)


def _unknown_argument(function: str, keyword: str, names: Collection[str]) -> LeastwiseError:
    ours = _OUR_ARGUMENTS.get(keyword)
    if ours in names:
        advice = f"Write {ours}= in its place."
    elif keyword == "alpha" and "level" in names:
        advice = "Give the confidence level, such as level=0.95 for an alpha of 0.05."
    elif "new" in names and not misspelt(keyword, names):
        advice = f"If it is a predictor, put it in a dict: {function}({{{keyword!r}: ...}})."
    else:
        advice = suggestion(keyword, names)
    return UnknownArgumentError(f"{function}() has no argument {keyword}=. {advice}")


def _warn_of_low_level(level: object) -> None:
    """Warn and do not refuse, since the inner bands of a fan chart do have such levels."""
    if isinstance(level, float) and 0 < level <= _LARGEST_ALPHA:
        warn(
            f"A level of {level:g} gives {100 * level:g}% intervals. "
            f"For {100 * (1 - level):g}% intervals, write level={1 - level:g}."
        )


class _Method:
    """A method that asks for its parentheses when it is used as a value: `fit.residuals.mean()`.

    A bound method passes any attribute that it lacks on to its function, and this object stands in
    for that function. So `help`, `inspect` and `pickle` see an ordinary method.
    """

    __name__: str

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = guided(function)
        functools.update_wrapper(self, function)

    def __get__(self, model: object, owner: type | None = None) -> Callable[..., Any]:
        return self._function if model is None else MethodType(self, model)

    def __call__(self, /, *arguments: Any, **keywords: Any) -> Any:
        return self._function(*arguments, **keywords)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            return getattr(object.__getattribute__(self, "_function"), name)
        raise UnknownAttributeError(f"{self._advice()}.{name}")

    def __array__(self, *arguments: Any, **keywords: Any) -> NoReturn:
        raise LeastwiseError(self._advice())

    def _advice(self) -> str:
        return f"{self.__name__} is a method, so it needs parentheses: fit.{self.__name__}()"


class Guiding:
    """The base of the model classes. It makes each of their public methods answer slips."""

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        for name, member in list(vars(cls).items()):
            if inspect.isfunction(member) and not name.startswith("_"):
                setattr(cls, name, _Method(member))

    if not TYPE_CHECKING:  # A type checker that saw this method would accept any attribute.

        def __getattr__(self, name: str) -> NoReturn:
            if name.startswith("_"):
                raise AttributeError(f"'{type(self).__name__}' object has no attribute '{name}'")
            if name == "fit":
                raise UnknownAttributeError("The model is already fitted, so leave out .fit().")
            raise UnknownAttributeError(self._lacks(name))

    def _lacks(self, name: str) -> str:
        """Return the message for an attribute that this model does not have."""
        message = f"The model has no '{name}'."
        if name in _OUR_ATTRIBUTES:
            return f"{message} Write {_OUR_ATTRIBUTES[name]}."
        meant = misspelt(name, [x for x in dir(type(self)) if not x.startswith("_")])
        return f"{message} Did you mean '{meant}'?" if meant else message
