"""The parser agrees with numpy, or raises InputError, on any text."""

import ast
import operator
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from fivesigma import InputError
from fivesigma.io.expressions import Expression

TABLE = {
    "x": np.array([-2.5, -1.0, 0.0, 0.1, 3.0, 1e10, np.nan, np.inf]),
    "y": np.array([1.0, 0.0, 0.0, -7.25, 3.0, 1e-10, 2.0, -1.0]),
    "n": np.uint8([0, 1, 2, 3, 200, 255, 7, 9]),
    "e": np.array([2**60 + 1, -(2**63), 2**63 - 1, 2**53 + 1, 0, 1, -7, 2**62]),
    "kind": np.array(["K", "pi", "\\nu", "#mu", "", "a b", "K", "x"]),
}
quickly = settings(derandomize=True, database=None, deadline=None, max_examples=300)


def evaluate(text):
    parsed = Expression(text, lambda name: name if name in TABLE else None, str)
    return np.broadcast_to(parsed(TABLE), 8)


def numpy_value(function, *arguments):
    with np.errstate(all="ignore"):
        return function(*arguments)


def applied(operations, *operands):
    """Pairs of a text and its value."""

    def apply(template, *pairs):
        texts, values = zip(*pairs, strict=True)
        return template.format(*texts), numpy_value(operations[template], *values)

    return st.builds(apply, st.sampled_from(list(operations)), *operands)


UNARY = {"(-{})": np.negative, "abs({})": np.abs, "TMath::Sqrt({})": np.sqrt, "log({})": np.log}
BINARY = {
    "({} + {})": np.add,
    "({}-{})": np.subtract,
    "({}*{})": np.multiply,
    "({}/{})": np.divide,
    "({} % {})": np.mod,
    "({}^{})": np.power,
    "({} ** {})": np.power,
    "min({}, {})": np.minimum,
    "({} // {})": np.floor_divide,
    "atan2({},\n{})": np.arctan2,
}
ORDER = {
    "{} < {}": np.less,
    "{}>={}": np.greater_equal,
    "{} == {}": np.equal,
    "{}!={}": np.not_equal,
}
LOGIC = {f"({{}}{word}{{}})": np.logical_and for word in (" and ", "&&", " & ")}
LOGIC |= {f"({{}}{word}{{}})": np.logical_or for word in (" or ", " || ", "|")}
NEGATION = dict.fromkeys(("(not {})", "(!{})", "(~{})"), np.logical_not)

# Whole constants are left to the test of integers, since an integer zero has no sign.
reals = st.recursive(
    st.sampled_from([("x", TABLE["x"]), ("`y`", TABLE["y"]), ("y", TABLE["y"]), ("(pi)", np.pi)])
    | st.floats(0.001, 1e6).filter(lambda value: value % 1).map(lambda value: (repr(value), value)),
    lambda inner: applied(UNARY, inner) | applied(BINARY, inner, inner),
    max_leaves=8,
)
labels = st.sampled_from(TABLE["kind"].tolist()).map(
    lambda w: (f"kind == '{w}'", TABLE["kind"] == w)
)
cuts = st.recursive(
    applied(ORDER, reals, reals) | labels,
    lambda inner: applied(NEGATION, inner) | applied(LOGIC, inner, inner),
    max_leaves=4,
)
EXACT = {"({} + {})": operator.add, "({} - {})": operator.sub, "({} * {})": operator.mul}
integers = st.recursive(
    st.sampled_from([(name, TABLE[name].astype(object)) for name in "ne"])
    | st.integers(0, 2**64).map(lambda value: (str(value), value)),
    lambda inner: (
        applied(EXACT, inner, inner)
        | applied({"(-{})": operator.neg, "abs({})": abs}, inner)
        | applied({"({} % 1e6)": lambda v: v % 10**6, "({} // 3)": lambda v: v // 3}, inner)
    ),
    max_leaves=6,
)
WORDS = (
    "x y n e kind pi true True not and or if else in is lambda None abs sqrt min isnan _0 _9 "
    "( ) , . : + - * / // % ** ^ < <= == != = & && | ! ~ @ << ` ' \" # \\ [ ] TMath:: "
    "0 1 2 0.5 1e400 1j 0x1f 1_0 99 'K' ... ℘ µ"
)
soup = st.lists(st.sampled_from([*WORDS.split(), " ", "\n", "\r", "\t", "\0"]), max_size=8)


@quickly
@given(reals | cuts)
def test_reals_and_cuts_agree_with_numpy(pair):
    text, expected = pair
    np.testing.assert_allclose(evaluate(text), np.broadcast_to(expected, 8), rtol=1e-12)


@quickly
@given(integers)
def test_integers_agree_with_python(pair):
    text, expected = pair
    assert evaluate(text).tolist() == np.broadcast_to(np.array(expected, object), 8).tolist()


@pytest.mark.filterwarnings("ignore::SyntaxWarning")
@settings(quickly, max_examples=1500)
@given(st.text(max_size=20) | soup.map("".join) | soup.map(" ".join))
@example("9**9**9**9 + e")
@example("e ** e")
@example("1" * 400 + " > e")
@example("1" * 5000)
@example("(" * 300 + "x" + ")" * 300)
@example("-" * 5000 + "x")
@example("x" + "+x" * 3000)
@example("'\ud800' == kind")
@example("℘ + x")
def test_any_text_agrees_with_numpy_or_is_refused(text):
    try:
        found = evaluate(text)
    except InputError:
        return
    assert found.dtype.kind in "biufUO"
    # Where the text is also plain Python arithmetic, numpy gives a second opinion.
    with suppress(SyntaxError, ValueError):
        nodes = list(ast.walk(ast.parse(text.strip(), mode="eval")))
        plain = (ast.Expression, ast.BinOp, ast.UnaryOp, ast.Name, ast.Load, ast.Constant)
        signs = (ast.Add, ast.Sub, ast.Mult, ast.Div, ast.Mod, ast.USub, ast.UAdd)
        names = {node.id for node in nodes if isinstance(node, ast.Name)}
        if names and names <= {"x", "y"} and all(isinstance(n, plain + signs) for n in nodes):
            np.testing.assert_allclose(found, numpy_value(eval, text.strip(), dict(TABLE)))


def test_a_comment_cannot_hide_a_condition():
    with pytest.raises(InputError, match="cannot read"):
        evaluate("x > 0 # signal\n and y > 0")


def test_a_negative_constant_equals_its_single_precision_value():
    parsed = Expression("x == -0.1 or x == 0.1", lambda name: name if name == "x" else None, str)
    assert parsed({"x": np.float32([-0.1, 0.1, 0.2])}).tolist() == [True, True, False]
