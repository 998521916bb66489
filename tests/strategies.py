"""Random expressions, sound and unsound, for the property tests."""

from hypothesis import strategies as st

import leastwise as lw

ATOMS = st.sampled_from(
    [
        "x",
        "z",
        "g",
        "y",
        "0",
        "1",
        "2",
        "3.5",
        "1e999",
        "NA",
        "NULL",
        "TRUE",
        "'a'",
        ".",
        "pi",
        "c(1, 2)",
        "c()",
        "c('a', 'b')",
    ]
)
OPERATORS = st.sampled_from("+ - * / : ^ %in% %% %/% == < & |".split())
FUNCTIONS = st.sampled_from(sorted(lw.design.functions.FUNCTIONS))
KEYWORDS = st.sampled_from(
    ["", "", "", "df = ", "labels = ", "levels = ", "raw = ", "knots = ", "degree = "]
)
EXPRESSIONS = st.recursive(
    ATOMS,
    lambda inner: st.one_of(
        st.tuples(inner, OPERATORS, inner).map(" ".join),
        st.tuples(st.sampled_from("-!+ "), inner).map(lambda pair: "{}({})".format(*pair)),
        st.tuples(FUNCTIONS, st.lists(st.tuples(KEYWORDS, inner).map("".join), max_size=3)).map(
            lambda call: f"{call[0]}({', '.join(call[1])})"
        ),
    ),
    max_leaves=7,
)
