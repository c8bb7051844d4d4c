"""One syntax for cuts and derived columns, whatever the file format. Nothing is `eval`ed.

Python's and ROOT's spellings both work: `and`, `&&` and `&` are one operator, with the low
precedence that a cut needs; `^` is a power. A column with an awkward name goes in backticks.
"""

import ast
import re
from collections.abc import Callable, Iterator, Mapping
from functools import partial, reduce
from typing import Any

import numpy as np

from fivesigma.core.arrays import Array
from fivesigma.core.errors import InputError
from fivesigma.core.names import find_name
from fivesigma.core.sample import Condition
from fivesigma.io.integers import LARGEST_EXACT, is_wide, narrowed

MAX_LENGTH = 10_000

_FUNCTIONS: dict[str, np.ufunc] = {
    **{
        name: getattr(np, name)
        for name in (
            *("abs", "fabs", "sign", "floor", "ceil", "sqrt", "exp", "log", "log10", "log2"),
            *("log1p", "hypot", "pow", "power", "isnan", "isfinite", "minimum", "maximum"),
            *("sin", "cos", "tan", "sinh", "cosh", "tanh", "asin", "acos", "atan", "atan2"),
            *("arcsin", "arccos", "arctan", "arctan2", "asinh", "acosh", "atanh"),
        )
    },
    "min": np.minimum,
    "max": np.maximum,
}
_ARITHMETIC: dict[type, np.ufunc] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.FloorDiv: np.floor_divide,
    ast.Mod: np.mod,
    ast.Pow: np.power,
}
# Those that make integers of integers.
_WHOLE = {*_ARITHMETIC.values(), np.negative, np.positive, np.abs, np.minimum, np.maximum}
_WHOLE = (_WHOLE - {np.divide}) | {np.floor, np.ceil}
_COMPARISONS: dict[type, np.ufunc] = {
    ast.Lt: np.less,
    ast.LtE: np.less_equal,
    ast.Gt: np.greater,
    ast.GtE: np.greater_equal,
    ast.Eq: np.equal,
    ast.NotEq: np.not_equal,
}
_SPELLINGS = {"&&": " and ", "&": " and ", "||": " or ", "|": " or ", "!": " not ", "~": " not "}
_SPELLINGS |= {"^": "**", "TMath::": "", "std::": "", "\n": " ", "\r": " "}
_NAME = r"[^\W\d][\w.]*+(?!\s*\(|::)"
_TOKEN = re.compile(
    r"""'[^']*'|"[^"]*"|`[^`]*`|&&?|\|\|?|!(?!=)|[~^\n\r#'"]|TMath::|std::"""
    rf"|(?<![\w.]){_NAME}(?:/{_NAME})*"
)
_SIGN_FUNCTIONS = ("abs", "fabs", "sign")
_KEYWORDS = ("and", "or", "not", "True", "False")

Evaluator = Callable[[Mapping[str, Array]], Any]


class Expression:
    """`lookup` gives the file's name for a column, or None; `missing` words the error."""

    def __init__(
        self, text: str, lookup: Callable[[str], str | None], missing: Callable[[str], str]
    ) -> None:
        self.text, self._lookup, self._missing = text, lookup, missing
        self.columns: list[str] = []
        self._mentioned: list[str] = []
        if not isinstance(text, str) or len(text) > MAX_LENGTH:
            raise InputError(
                f"a column or a cut must be text of up to {MAX_LENGTH:,} characters, "
                f"not {str(text)[:40]!r}."
            )
        self.is_column = lookup(text) is not None
        try:
            source = _TOKEN.sub(self._translate, f"`{text}`" if self.is_column else text)
            tree = ast.parse(source.strip(), mode="eval").body
            self._evaluate = self._compile(tree)
            self.conditions = dict(self._conditions(tree))
            self.factors = set(self._factors(tree))
        except SyntaxError, UnicodeError, OverflowError, RecursionError, MemoryError:
            raise InputError(
                f"cannot read {text!r} as a column or an expression such as "
                "'pt > 2 and abs(eta) < 2.4'; use == to compare, backticks round odd names, "
                "and neither indices nor prefixes such as np."
            ) from None

    def __call__(self, table: Mapping[str, Array]) -> Array:
        with np.errstate(all="ignore"):
            return np.asarray(self._evaluate(table))

    def truth(self, table: Mapping[str, Array]) -> Array:
        return self._truth(self(table))

    def _conditions(self, node: ast.expr) -> Iterator[tuple[str, Condition]]:
        """The parts joined by `and`, by their text in one spelling."""
        if isinstance(node, ast.BoolOp) and isinstance(node.op, ast.And):
            for part in node.values:
                yield from self._conditions(part)
            return
        placeholder, text = re.compile(r"\b_(\d+)\b"), ast.unparse(node)
        names = {str(index): name.casefold() for index, name in enumerate(self._mentioned)}
        used = tuple(names.get(index, "") for index in placeholder.findall(text))
        text = placeholder.sub(lambda match: f"`{names.get(match[1], match[0])}`", text)
        yield text, Condition(used, partial(_keeps_any, text))

    def _factors(self, node: ast.expr) -> Iterator[str | None]:
        """The columns that the whole is proportional to, or inversely so, but for signs."""
        match node:
            case ast.Name(id=name) if re.fullmatch(r"_\d+", name):
                yield self._lookup(self._mentioned[int(name[1:])])
            case ast.BinOp(left=left, op=ast.Mult() | ast.Div(), right=right):
                yield from (*self._factors(left), *self._factors(right))
            case ast.UnaryOp(op=ast.USub(), operand=inner):
                yield from self._factors(inner)
            case ast.Call(func=ast.Name(id=name), args=[inner]) if name.lower() in _SIGN_FUNCTIONS:
                yield from self._factors(inner)

    def _translate(self, match: re.Match[str]) -> str:
        token = match.group()
        if token in ("#", "'", '"'):  # a comment would hide the rest of a cut
            raise SyntaxError
        if token[0] in "'\"":
            return f" {token[1:-1]!r} "  # no escapes: '\nu' is a label
        if token in _SPELLINGS:
            return _SPELLINGS[token]
        parts = token.split("/")
        is_path = self._lookup(token) is not None and self._lookup(parts[0]) is None
        return "/".join(map(self._placeholder, [token] if token[0] == "`" or is_path else parts))

    def _placeholder(self, name: str) -> str:
        """Since a branch may be called `class`, `B.pt` or `muon/pt`."""
        if name in _KEYWORDS:
            return name
        self._mentioned.append(name.strip("`"))
        return f" _{len(self._mentioned) - 1} "

    def _compile(self, node: ast.expr) -> Evaluator:
        match node:
            case ast.Constant(value=str() as text):
                return lambda table: text
            case ast.Constant(value=int() | float() as value):
                # 1e6 is an integer too, as in "event % 1e6".
                number = int(value) if float(value).is_integer() and value < 2**64 else value
                return lambda table: number
            case ast.Name(id=name) if re.fullmatch(r"_\d+", name):
                return self._column(self._mentioned[int(name[1:])])
            case ast.UnaryOp(op=ast.Not(), operand=operand):
                inner = self._compile(operand)
                return lambda table: ~self._truth(inner(table))
            case ast.UnaryOp(op=op, operand=operand):
                return self._numeric(
                    np.negative if isinstance(op, ast.USub) else np.positive, [operand]
                )
            case ast.BinOp(left=left, op=op, right=right) if type(op) in _ARITHMETIC:
                return self._numeric(_ARITHMETIC[type(op)], [left, right])
            case ast.BoolOp(op=op, values=values):
                join = np.logical_and if isinstance(op, ast.And) else np.logical_or
                parts = [self._compile(value) for value in values]
                return lambda table: reduce(join, (self._truth(part(table)) for part in parts))
            case ast.Compare(ops=ops) if all(type(op) in _COMPARISONS for op in ops):
                return self._comparison(node)
            case ast.Call(func=ast.Name(id=name), args=arguments, keywords=[]):
                function = _FUNCTIONS.get(name.lower())
                if function is None or function.nin != len(arguments):
                    raise InputError(
                        f"{self.text!r} calls {name} with {len(arguments)} arguments, which is "
                        f"unknown; the functions are {', '.join(sorted(_FUNCTIONS))}."
                    )
                return self._numeric(function, arguments)
        raise SyntaxError

    def _column(self, mention: str) -> Evaluator:
        name = self._lookup(mention)
        if name is None:
            constants = {"pi": np.pi, "true": True, "false": False}
            if mention not in constants or mention == self.text:
                raise InputError(self._missing(mention))
            return lambda table: constants[mention]
        self.columns.append(name)
        return lambda table: table[name]

    def _numeric(self, function: np.ufunc, arguments: list[ast.expr]) -> Evaluator:
        parts = [self._compile(argument) for argument in arguments]

        def number(value: Any) -> Array:
            if is_text(value):
                raise InputError(f"{self.text!r} does arithmetic on text; use numeric columns.")
            return np.asarray(value)

        def evaluate(table: Mapping[str, Array]) -> Any:
            result = _calculated(function, [number(part(table)) for part in parts])
            # As a plain constant, -0.1 equals a single-precision -0.1, just as 0.1 does.
            return result if result.ndim else result.item()

        return evaluate

    def _comparison(self, node: ast.Compare) -> Evaluator:
        parts = [self._compile(side) for side in (node.left, *node.comparators)]

        def evaluate(table: Mapping[str, Array]) -> Array:
            sides = [part(table) for part in parts]
            if len({is_text(side) for side in sides}) > 1:
                raise InputError(f"{self.text!r} compares text with a number; put text in quotes.")
            tests = (
                _compared(_COMPARISONS[type(op)], sides[i : i + 2]) for i, op in enumerate(node.ops)
            )
            return np.asarray(reduce(np.logical_and, tests))

        return evaluate

    def _truth(self, value: Any) -> Array:
        array = np.asarray(value)
        if array.dtype != bool and (is_text(array) or not np.isin(array, (0, 1)).all()):
            raise InputError(
                f"{self.text!r} needs true or false where it has other values; write a "
                "comparison, such as 'n > 0'. (& and | are logical, not bitwise.)"
            )
        return array.astype(bool)


def _keeps_any(condition: str, table: Mapping[str, Array]) -> bool:
    try:
        parsed = Expression(condition, partial(find_name, available=table), str)
        return bool(parsed.truth(table).any())
    except InputError:  # its columns were not read
        return False


def _calculated(function: np.ufunc, arguments: list[Array]) -> Array:
    """In doubles, where nothing wraps round; and again in Python's integers if those round."""
    rough = np.asarray(function(*(np.asarray(each, np.float64) for each in arguments)))
    if function not in _WHOLE or any(each.dtype.kind == "f" for each in arguments):
        return rough
    if not any(map(is_wide, arguments)) and not np.any(np.abs(rough) >= LARGEST_EXACT):
        return rough.astype(np.int64) if np.all(np.rint(rough) == rough) else rough
    exact, is_finite = rough.astype(object), np.abs(rough) < 1e300
    exact[is_finite] = function(
        *(each[is_finite].astype(object) for each in np.broadcast_arrays(*arguments))
    )
    return narrowed(exact)


def _compared(comparison: np.ufunc, sides: list[Any]) -> Array:
    arrays = [np.asarray(side) for side in sides]
    if any(each.dtype.kind not in "iu" for each in arrays) and any(map(is_wide, arrays)):
        sides = [each.astype(object) for each in arrays]
    return np.asarray(comparison(*sides))


def is_text(value: Any) -> bool:
    return np.asarray(value).dtype.kind in "SUT"
