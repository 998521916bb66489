"""Numbers as R writes them."""

import math
from collections.abc import Iterable, Sequence

from leastwise.support.arrays import EPSILON


def format_numbers(values: Iterable[float], digits: int = 7, missing: str = "NA") -> list[str]:
    """Write numbers in one common format, as R's `format` does.

    The format shows every value to `digits` significant digits, less any trailing zeros. It is
    fixed notation unless scientific notation is narrower. NaN is written as `missing`.
    """
    numbers = [float(value) + 0.0 for value in values]  # adding 0.0 clears a minus zero
    most_digits = 1  # in a mantissa
    whole_width = 1  # before the point in fixed notation, with any sign
    decimals = 0  # after the point in fixed notation
    sign_width = 0
    exponent_width = 4  # as in e+05
    for number in filter(math.isfinite, numbers):
        mantissa, _, power = f"{abs(number):.{digits - 1}e}".partition("e")
        needed_digits = max(1, len(mantissa.rstrip("0")) - 1)
        exponent = int(power)
        most_digits = max(most_digits, needed_digits)
        decimals = max(decimals, needed_digits - exponent - 1)
        whole_width = max(whole_width, max(exponent + 1, 1) + (number < 0))
        if number < 0:
            sign_width = 1
        exponent_width = max(exponent_width, len(power) + 1)
    # Either notation has a decimal point only if digits follow it.
    fixed_width = whole_width + decimals + (decimals > 0)
    scientific_width = sign_width + most_digits + (most_digits > 1) + exponent_width
    layout = f".{decimals}f" if fixed_width <= scientific_width else f".{most_digits - 1}e"
    return [format(x, layout) if math.isfinite(x) else _not_finite(x, missing) for x in numbers]


def format_number(value: float, digits: int = 7, missing: str = "NA") -> str:
    return format_numbers([value], digits, missing)[0]


def format_general(value: float, digits: int = 4) -> str:
    """Write a number as R's `formatC` does: `digits` significant digits, padded to `digits` + 1."""
    text = f"{value:.{digits}g}" if math.isfinite(value) else _not_finite(value, "NaN")
    return text.rjust(digits + 1)


def in_prose(value: float, digits: int = 3) -> str:
    """Write a number for a sentence, with few digits, and an exponent only if it is extreme."""
    if not math.isfinite(value):
        return _not_finite(value, "NA")
    if 10**digits - 0.5 <= abs(value) < 1e12:
        return f"{value:,.0f}"
    return f"{value + 0.0:.{digits}g}"


def p_in_prose(p_value: float) -> str:
    """Write a p-value for a sentence, as `p = 0.031` or `p < 0.0001`."""
    return "p < 0.0001" if p_value < 1e-4 else f"p = {p_value:.2g}"


def format_p_values(values: Iterable[float], digits: int, missing: str = "NA") -> list[str]:
    """Write p-values as R's `format.pval` does.

    The small values share one format, and the large ones another. A value below the machine epsilon
    is written as a bound, such as `<2e-16`.
    """
    p_values = [float(value) for value in values]
    cells = dict.fromkeys(range(len(p_values)), missing)
    fixed_from = 1e-4 if digits > 1 else 1e-3
    widest = 0
    for low, high in ((EPSILON, fixed_from), (fixed_from, math.inf)):
        group = {i: p for i, p in enumerate(p_values) if low <= p < high}
        texts = format_numbers(group.values(), digits)
        cells.update(zip(group, texts, strict=True))
        widest = max(widest, *map(len, texts), 0)
    if tiny := [i for i, p in enumerate(p_values) if p < EPSILON]:
        cells.update(dict.fromkeys(tiny, _p_value_bound(digits, widest)))
    return list(cells.values())


def _p_value_bound(digits: int, neighbour_width: int) -> str:
    """Write the bound for tiny p-values, with R's choice of digits and spacing.

    R shortens the bound to suit the other p-values. `neighbour_width` is the width of the widest of
    those, or 0 if there are none.
    """
    digits = max(1, digits - 2)
    if neighbour_width and digits + 6 > neighbour_width:
        digits = max(1, neighbour_width - 7)
    gap = "" if digits == 1 and neighbour_width <= 6 else " "
    return f"<{gap}{format_number(EPSILON, digits)}"


def stars(p_value: float) -> str:
    """Return R's significance code for a p-value, which is empty above 0.1."""
    marks = ((0.001, "***"), (0.01, "**"), (0.05, "*"), (0.1, "."))
    return next((mark for bound, mark in marks if p_value <= bound), "")


def zap_small(values: Sequence[float], digits: int) -> list[float]:
    """Round all values to `digits` digits of the largest, as R's `zapsmall` does."""
    largest = max((abs(value) for value in values if math.isfinite(value)), default=0.0)
    decimals = max(0, math.floor(digits - math.log10(largest) + 0.5)) if largest else digits
    return [round(float(value), decimals) for value in values]


def percent(probability: float, gap: str = "") -> str:
    """Write a probability as a percentage, with `gap` before the sign.

    Every digit is kept, so that a level of 0.995 is never shown as 100%.
    """
    return f"{100 * probability:.12g}{gap}%"


def _not_finite(value: float, missing: str) -> str:
    if math.isnan(value):
        return missing
    return "Inf" if value > 0 else "-Inf"
