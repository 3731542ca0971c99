"""Random kernels, judged by plain Python and NumPy. Only `outcome` touches anylane, to run the kernel.

A kernel grows one piece at a time, and Python runs each piece for every thread as it is written. A piece is dropped if
Python raises, or if its result rests on one of the differences that the manual states.
"""

import copy
import linecache
import math
import random
import warnings
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np

import anylane

MOST_REFUSED = 0.05
THREADS = 4
NARROW = ("int8", "uint8", "int16", "uint16", "int32", "int32", "uint32", "float16", "float32", "float32")
WIDE = ("int64", "int64", "uint64", "float64", "float64")
INTEGERS = (0, 1, 1, 2, 3, 5, 7, 8, 10, 31, 100, 255, 256, 1000, 65537, 1103515245, 2**31 - 1, 2**32, -1, -2, -7, -300)
FLOATS = (0.5, 0.1, 2.0, -1.5, 3.0, 1e-3, 1000.0, math.pi, 0.0)
ARGUMENTS = (*INTEGERS, 2**15, 2**15 + 1, 2**20 + 1, 3 * 10**9, -(2**31), 2**40, *FLOATS, 1.7e9 + 30)
OPERATORS = (*"++--***/%&|^<", "//", "<<", ">>", "**", "==", ">=")
RECORD = np.dtype([("count", "i4"), ("flag", "u1"), ("mass", "f4"), ("place", "f4", 3)])


class Dropped(Exception):
    pass


class Term(NamedTuple):
    text: str
    values: list
    """In each scope: one for each thread, or in a loop, for each iteration of each."""
    error: float = 0.0
    """The relative error that rounding in another width, or another maths library, may give."""
    is_mixed: bool = False
    """Whether its type depends on the path, which a kernel's cannot."""

    @property
    def dtype(self):
        return np.result_type(*{type(value) for value in self.values})

    @property
    def is_float(self):
        return self.dtype.kind == "f"

    @property
    def is_python(self):
        return all(type(value) in (bool, int, float) for value in self.values)


class Case(NamedTuple):
    source: str
    arguments: dict
    errors: dict


def edge_array(rng, dtype, shape):
    dtype = np.dtype(dtype)
    if dtype.kind == "f":
        pool = [0, 1, -1, 0.5, -2.5, 0.1, 3.75, 300, -1000.25, 60000, 1 / 3, *[1e9, 2**24 + 2, -3e9] * (dtype != "f2")]
    else:
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        pool = [each for each in (0, 1, 2, 3, 10, 100, 200, 30000, 10**9 + 7, -1, -3, -100) if low <= each <= high]
        pool += (
            [low, high, high - 1, high // 2 + 1] if dtype.itemsize < 8 or rng.random() < 0.2 else [17 * 10**11 + 123]
        )
    return np.array(rng.choices(pool, k=math.prod(shape)), dtype).reshape(shape)


class Watched(dict):
    """Variables that stop a piece whose integers get near 64 bits, since the manual says that those raise."""

    def __setitem__(self, name, value):
        if abs(value) >= 2**45:
            raise Dropped
        super().__setitem__(name, value)


class Writer:
    def __init__(self, seed):
        self.rng = rng = random.Random(seed)
        self.is_wide = rng.random() < 0.5
        self.types = NARROW + WIDE * self.is_wide
        self.arguments = {name: edge_array(rng, rng.choice(self.types), (THREADS + 2,)) for name in "abc"}
        self.arguments["rows"] = edge_array(rng, rng.choice(self.types), (THREADS, rng.choice([6, 7, 9, 70, 140])))
        self.arguments["steps"] = np.array(rng.choices(range(-3, 8), k=THREADS), rng.choice(["i1", "i4"]))
        self.arguments["records"] = np.array([(k, 250 + k, k / 4, (k, 1, -2)) for k in range(THREADS)], RECORD)
        self.arguments |= {name: rng.choice(ARGUMENTS) for name in "mn"}
        self.lines, self.errors, self.names = ["i = al.global_id(0)"], {}, {}
        live = copy.deepcopy(self.arguments)
        self.scopes = [{"np": np, "math": math, **live, "i": i} for i in range(THREADS)]
        if self.is_wide:
            self.store(self.term("i"), "float64")

    def pick(self, *choices):
        return self.rng.choice(choices)

    def attempt(self, build, *args):
        for _ in range(30):
            try:
                return build(*args)
            except (Dropped, ArithmeticError, TypeError, ValueError, IndexError):
                continue
        raise Dropped

    # Expressions

    def term(self, text, *operands, error=0.0, is_mixed=False):
        code = compile(text, "<term>", "eval")
        values = [eval(code, scope) for scope in self.scopes]
        if not all(isinstance(value, int | float | np.number | np.bool_) for value in values) or not values:
            raise Dropped
        term = Term(f"({text})", values, error + 2 * sum(each.error for each in operands), is_mixed)
        if not term.is_float:
            if term.error or max(abs(int(value)) for value in values) >= 2**64:
                raise Dropped
            return term
        sizes = [abs(float(value)) for value in values]
        if not all(size == 0 or 1e-30 < size < 1e30 for size in sizes):
            raise Dropped
        is_narrowed = not self.is_wide and term.dtype == np.float64
        if term.error or (is_narrowed and not all(map(fits_f32, (term, *operands)))):
            if term.dtype == np.float16 and not all(1e-3 < size < 6e4 for size in sizes):
                raise Dropped
            return term._replace(error=term.error + np.finfo("f4" if is_narrowed else term.dtype).eps * 2)
        return term

    def exact(self, term):
        """For where a small error could make a large one."""
        if term.error or (not self.is_wide and term.is_float and not fits_f32(term)):
            raise Dropped
        return term

    def leaf(self):
        if self.names and self.rng.random() < 0.35:
            name = self.pick(*self.names)
            return self.term(name)._replace(error=self.names[name][0], is_mixed=self.names[name][1])
        array = self.pick("a", "b", "c")
        return self.term(
            self.pick(
                *[f"{array}[i]", f"{array}[i + 1]", f"int({array}[i])", f"int({array}[i])", f"float({array}[i])"],
                *["i", "i", "m", "n", f"len({array})", "steps[i]", "int(steps[i])", f"{array}[-1 - i]"],
                *[repr(self.pick(*INTEGERS)), repr(self.pick(*INTEGERS)), repr(self.pick(*FLOATS))],
            )
        )

    def expression(self, depth):
        if depth <= 0:
            return self.attempt(self.leaf)
        build = self.pick(*[self.binary] * 6, self.unary, self.conversion, self.function, self.choice, self.of_slice)
        return self.attempt(build, depth - 1)

    def operand(self, depth):
        term = self.expression(depth - (self.rng.random() < 0.4))
        if not term.is_mixed:
            return term
        return self.term(f"{'float' if term.is_float else 'int'}{term.text}", term)

    def pair(self, depth):
        """The manual refuses these mixes outright, so they are seldom worth a kernel."""
        x, y = self.operand(depth), self.operand(depth)
        kinds = {each.dtype.kind for each in (x, y) if not each.is_python}
        are_booleans = x.dtype.kind == y.dtype.kind == "b"
        if (kinds == {"i", "u"} or are_booleans) and self.rng.random() < 0.97:
            raise Dropped
        return x, y

    def binary(self, depth):
        (x, y), op = self.pair(depth), self.pick(*OPERATORS)
        if op in ("<<", ">>", "**"):
            y = self.term(self.pick("2", "3", "i", "i * 13", "int(steps[i]) % 5", "(i + 60)" if op != "**" else "1"))
        term = self.term(f"{x.text} {op} {y.text}", x, y)
        if op == "**" and term.is_float:
            return self.term(term.text, x, x, error=8 * np.finfo(term.dtype).eps)
        if op not in ("*", "/"):
            self.comparable(x, y)
        return term

    def comparable(self, x, y):
        """Without 64-bit data, what Python takes as doubles has 32 bits."""
        self.exact(x), self.exact(y)
        if not self.is_wide and (x.is_float or y.is_float) and not (fits_f32(x) and fits_f32(y)):
            raise Dropped

    def condition(self, depth):
        x, y = self.operand(depth), self.operand(depth)
        self.comparable(x, y)
        return self.term(f"{x.text} {self.pick('<', '<=', '>', '!=', '==')} {y.text}")

    def unary(self, depth):
        x = self.operand(depth)
        if x.dtype.kind == "b":
            return self.term(f"not {x.text}")
        return self.term(self.pick("-", "abs", "~", "np.abs", "np.square") + x.text, x)

    def conversion(self, depth):
        x = self.operand(depth)
        name = self.pick("int", "int", "float", "round", "math.floor", "math.ceil", f"np.{self.pick(*self.types)}")
        term = self.term(f"{name}{x.text}", x)
        if x.is_float and not term.is_float:
            is_cut = all(abs(int(new) - float(old)) <= 1 for new, old in zip(term.values, x.values, strict=True))
            if not is_cut:
                raise Dropped  # NumPy leaves this to the CPU.
            self.exact(x)
        if not x.is_float and name.startswith("math.") and max(abs(int(value)) for value in x.values) > 2**53:
            raise Dropped  # These take NumPy's integers by way of a double.
        is_rounded_twice = term.is_float and not self.is_wide and not fits_f32(x)
        return self.term(term.text, x, error=np.finfo(term.dtype).eps) if is_rounded_twice else term

    def function(self, depth):
        x = self.operand(depth)
        name = self.pick("math.sqrt", "np.sqrt", "math.sin", "np.cos", "math.log", "np.exp", "math.atan")
        if "sqrt" not in name and not (self.is_wide or fits_f32(x)):
            raise Dropped
        term = self.term(f"{name}{self.exact(x).text}")
        width = "f4" if term.dtype == np.float64 and not self.is_wide else term.dtype
        return self.term(term.text, error=8 * np.finfo(width).eps)

    def choice(self, depth):
        (x, y), form = self.pair(depth), self.pick("min", "max", "np.minimum", "np.where", "if", "if")
        self.comparable(x, y)
        if form.startswith("np."):
            self.term(f"{x.text} + {y.text}")  # np.where wraps a Python integer where other functions raise.
            test = f"{self.condition(depth).text}, " if form == "np.where" else ""
            return self.term(f"{form}({test}{x.text}, {y.text})", x, y)
        if x.is_float != y.is_float or "b" in (x.dtype.kind, y.dtype.kind):
            raise Dropped
        text = (
            f"{x.text} if {self.condition(depth).text} else {y.text}" if form == "if" else f"{form}({x.text}, {y.text})"
        )
        return self.term(text, x, y, is_mixed=type(x.values[0]) is not type(y.values[0]))

    def ends(self):
        start = self.pick("i", "2 * i", "int(steps[i])", "steps[i]", "-i", "i - 1", "3", "0")
        count = self.pick(2, 3, 4, 4, 64, 65)
        return self.pick(f"{start} : {start} + {count}", f"{start} :", f": {start}", f"{start} : steps[i]", "-3 :")

    def of_slice(self, depth):
        view = f"{self.pick('a', 'b', 'rows[i]')}[{self.ends()}]"
        form = self.pick(
            *["{}.sum()", "np.sum({})", "{}.max()", "min({})", "len({})", "{}[0]", "{}[-1]", "{}[:3].prod()"],
            *["sum(int(v) for v in {})", "sum(v > 2 for v in {})", "any({})"],
        )
        term = self.term(form.format(view))
        if term.is_float and ("sum" in form or "prod" in form):
            raise Dropped  # NumPy adds floats in another order.
        return term

    # Statements

    def run(self, *lines):
        """Python must get through them for every thread."""
        code, trial = compile("\n".join(lines), "<piece>", "exec"), self.scopes
        saved = [(array, array.copy()) for array in trial[0].values() if isinstance(array, np.ndarray)]
        trial = [dict(scope) for scope in trial]
        try:
            for scope in trial:
                exec(code, scope)
        except Exception:
            for array, before in saved:
                array[...] = before
            raise Dropped from None
        self.scopes = trial
        self.lines += lines

    def fresh(self, letter):
        return f"{letter}{len(self.lines)}"

    def store(self, term, dtype=None):
        floats = [each for each in self.types if each in ("float32", "float64")]
        if dtype is None and term.is_float:
            dtype = self.pick(*floats)
        elif dtype is None:
            low, high = min(map(int, term.values)), max(map(int, term.values))
            integers = [each for each in self.types if "int" in each]
            dtype = self.pick(*floats[:1], *[t for t in integers if np.iinfo(t).min <= low and high <= np.iinfo(t).max])
        name = self.fresh("out")
        self.arguments[name] = np.zeros(THREADS, dtype)
        is_rounded = "float" in dtype and (term.error or not term.is_float or term.is_python or term.dtype == "f8")
        self.errors[name] = term.error + (np.finfo(dtype).eps if is_rounded else 0)
        self.lines.append(f"{name}[i] = {term.text}")

    def keep(self, name, error=0.0, is_mixed=False):
        self.names[name] = error, is_mixed
        try:
            self.store(self.term(name, error=error))
        except Dropped:
            del self.names[name]

    def assignment(self):
        term, name = self.expression(self.pick(1, 2, 2, 3)), self.fresh("v")
        self.run(f"{name} = {term.text}")
        self.keep(name, term.error, term.is_mixed)

    def branch(self):
        (x, y), name = self.pair(1), self.fresh("v")
        if x.is_float != y.is_float or "b" in (x.dtype.kind, y.dtype.kind):
            raise Dropped
        self.run(f"{name} = {x.text}", f"if {self.condition(1).text}:", f"    {name} = {y.text}")
        self.keep(name, max(x.error, y.error), type(x.values[0]) is not type(y.values[0]))

    def loop(self):
        counter, total, outer = self.fresh("k"), self.fresh("v"), self.scopes
        ends = [self.term(self.pick("i", "steps[i]", "a[i]", "int(b[i])", "m", "0", "5", "-4")).text for _ in range(2)]
        step = self.pick("1", "2", "-1", "-3", "2**30", "-(2**31)", "1500000000", "c[i]", "n", "steps[i]")
        span = self.pick(f"range({ends[0]})", f"range({ends[0]}, {ends[1]}, {step})", f"rows[i][{self.ends()}]")
        walks = [eval(span, scope) for scope in outer]
        if not 0 < sum(map(len, walks)) < 40:
            raise Dropped
        try:
            self.scopes = [scope | {counter: item} for scope, walk in zip(outer, walks, strict=True) for item in walk]
            self.names[counter] = 0.0, False
            step = self.exact(
                self.operand(1) if self.rng.random() < 0.6 else self.term(f"{counter} * {self.operand(0).text}")
            )
            skip = self.pick([], [f"    if {self.condition(0).text}:", f"        {self.pick('break', 'continue')}"])
            is_small = not step.is_python and step.dtype.itemsize < 4 and self.rng.random() < 0.9
            if step.is_float and (not self.is_wide or not step.is_python):
                step = self.term(f"np.{'float64' if self.is_wide else 'float32'}{step.text}")
            elif is_small:
                step = self.term(f"int{step.text}")
        finally:
            self.scopes = outer
            del self.names[counter]
        updates = ["{0} += {1}", "{0} += {1}", "{0} -= {1}", "{0} = max({0}, {1})"]
        updates += [
            "{0} ^= {1}",
            "{0} = ({0} * 31 + {1}) % 1000003",
            "{0} = {0} * 3 + {1} & 0xFFFFFFFF",
        ] * step.is_python
        update = self.pick(*updates).format(total, step.text)
        self.run(f"{total} = {self.pick('0', '1')}", f"for {counter} in {span}:", *skip, f"    {update}")
        if step.is_float:
            self.run(f"{total} = float({total})")
        self.keep(total, is_mixed=not step.is_python)

    def while_loop(self):
        start, name, count = self.exact(self.operand(1)), self.fresh("v"), self.fresh("w")
        update = self.pick("{0} // 2 if {0} % 2 == 0 else 3 * {0} + 1", "{0} // 3", "{0} * 5 - 7", "{0} + i * 1000")
        if start.is_float:
            raise Dropped
        self.run(
            f"{name}, {count} = int({start.text}), 0",
            f"while abs({name}) {self.pick('> 1', '< 2**33', '< 100')} and {count} < 9:",
            f"    {name} = {update.format(name)}",
            f"    {count} += 1",
        )
        self.keep(name), self.keep(count)

    def integer_of(self, names, depth):
        """Text alone, for where the values change from one iteration to the next."""
        if depth == 0:
            return self.pick(*names, *names, "i", "int(steps[i])", "len(a)", repr(self.pick(*INTEGERS)))
        x, y = self.integer_of(names, depth - 1), self.integer_of(names, 0)
        forms = (
            "{} + {}",
            "{} - {}",
            "{} * {}",
            "{} // ({} | 1)",
            "{} % ({} | 1)",
            "{} & {}",
            "{} ^ {}",
            "{} >> {} % 40",
        )
        forms += ("min({}, {})", "max({}, {})", "abs({}) + 1", "-{}", "{} << {} % 20", "{} // 2", "{} % 1000")
        return f"({self.pick(*forms).format(x, y)})"

    def integer_block(self, names, counters, depth):
        lines = []
        for _ in range(self.pick(1, 2, 2)):
            name, seen, counter = self.pick(*names), [*names, *counters], f"{self.fresh('k')}_{depth}"
            order = self.pick("<", "<=", ">", ">=", "==", "!=")
            test = f"{self.pick(*seen)} {order} {self.integer_of(seen, self.pick(0, 1))}"
            form = self.pick("set", "add", "add", *["if", "for", "while"] * depth, *["jump"] * bool(counters))
            if form in ("set", "add"):
                op = "=" if form == "set" else self.pick("+=", "-=")
                lines += [f"{name} {op} {self.integer_of(seen, self.pick(0, 1, 2))}"]
            elif form == "jump":
                lines += [f"if {test}:", f"    {self.pick('break', 'continue')}"]
            elif form == "if":
                lines += [f"if {test}{self.pick('', f' and {name} > 0', f' or {name} < -5')}:"]
                lines += [
                    *self.integer_block(names, counters, depth - 1),
                    "else:",
                    *self.integer_block(names, counters, 0),
                ]
            else:
                spans = ("3", "steps[i]", "i, 6, 2", "5, -3, -3", f"{name}, {name} + 3", "0, 2**31 - 1, 2**30")
                counted = [f"for {counter} in range({self.pick(*spans)}):"]
                tested = [f"{counter} = 0", f"while {test} and {counter} < 4:", f"    {counter} += 1"]
                lines += [
                    *(counted if form == "for" else tested),
                    *self.integer_block(names, [*counters, counter], depth - 1),
                ]
        return [f"    {line}" for line in lines]

    def nest(self):
        """Python's integers in loops and branches, whose ranges a compiler must work out."""
        names = [self.fresh(letter) for letter in "xyz"]
        first = [
            f"{name} = {self.pick('0', '1', 'i', 'int(steps[i])', '2**31 - 2', 'int(records[i][0])')}" for name in names
        ]
        body = [line[4:] for line in self.integer_block(names, [], 2)]
        code = compile("\n".join([*first, *body]), "<piece>", "exec")
        for scope in self.scopes:
            exec(code, {}, Watched(scope))
        self.run(*first, *body)
        for name in names:
            self.run(f"{name} = {name} {self.pick('// 3', '% 1001', '> 7', '>> 31', '+ 0')}")
            self.keep(name)

    def write_to_a_slice(self):
        view, ends = self.fresh("s"), self.ends()
        first, count = self.pick("i", "2 * i", "1"), self.pick(2, 4, 64, 66)
        self.run(
            *self.pick(
                [f"{view} = rows[i][{ends}]", f"{view}[{self.pick(0, 1, -1)}] = 7"],
                [f"{view} = rows[i, {ends}]", f"for k in range(len({view})):", f"    {view}[k] += 1"],
                [f"{view} = rows[i, {ends}]", f"{view} {self.pick('+=', '*=')} 3"],
                [f"rows[i, {ends}] = {self.pick(0, 5)}"],
                [f"{view} = rows[i, {first} : {first} + 3]", f"rows[i, {first}] = 9", f"rows[i, 0] = {view}[0]"],
                [f"rows[i, 2 : 2 + {count}] = rows[i, {first} : {first} + {count}]"],
                [f"rows[i, {first} : {first} + 4] = rows[i, {first} : {first} + 4] * 2 + 1"],
            )
        )

    def write_to_a_record(self):
        record, place = self.fresh("r"), self.fresh("p")
        change = self.pick(
            *[[f'{record}["count"] += i'], [f'{record}["flag"] += 3'], [f'{record}["place"] *= 2']],
            [f'{place} = {record}["place"]', f"{place}[i % 3] = {record}['mass']"],
            ['records[i]["count"] = 11', f'{record}["mass"] = {record}["count"]'],
        )
        source = self.pick("records[i]", "records[i]", "records[i].copy()")
        self.run(f"{record} = {source}", *change, *self.pick([], [f"records[i] = {record}"]))

    def case(self):
        pieces = [self.assignment] * 6 + [self.loop] * 2 + [self.nest] * 2
        pieces += [self.branch, self.while_loop, self.write_to_a_slice, self.write_to_a_slice, self.write_to_a_record]
        for _ in range(self.pick(2, 3, 3)):
            self.attempt(lambda: self.pick(*pieces)())
        body = "".join(f"    {line}\n" for line in self.lines)
        used = compile(f"def _():\n{body}", "", "exec").co_consts[0].co_names
        arguments = {name: value for name, value in self.arguments.items() if name in used}
        return Case(f"def main({', '.join(arguments)}):\n{body}", arguments, self.errors)


def plain(value):
    return value.item() if isinstance(value, np.generic) else value


def fits_f32(term):
    return all(np.float32(value).item() == value for value in map(plain, term.values))


def case_for(seed):
    with warnings.catch_warnings(action="ignore"):
        return Writer(seed).case()


def function_of(case, al):
    linecache.cache["<random kernel>"] = (0, None, case.source.splitlines(keepends=True), "<random kernel>")
    scope = {"al": al, "np": np, "math": math}
    exec(compile(case.source, "<random kernel>", "exec"), scope)
    return scope["main"]


def in_python(case):
    """The arguments as they are once each thread has run, one at a time."""
    arguments = copy.deepcopy(case.arguments)
    with warnings.catch_warnings(action="ignore"):
        for thread in range(THREADS):
            function_of(case, SimpleNamespace(global_id=lambda axis, thread=thread: thread))(**arguments)
    return arguments


def outcome(case, device):
    """ "same", "refused" or "wrong", and what there is to say about it."""
    expected, actual = in_python(case), copy.deepcopy(case.arguments)
    try:
        anylane.kernel(function_of(case, anylane)).launch(actual, threads=THREADS, device=device)
    except anylane.KernelError as error:
        return "refused" if error.line else "wrong", str(error)
    except anylane.Error as error:
        return "wrong", repr(error)
    for name, wanted in expected.items():
        error = case.errors.get(name)
        if not (np.allclose(actual[name], wanted, error, 0) if error else np.array_equal(actual[name], wanted)):
            return "wrong", f"{name} is {actual[name]!r}, and Python gives {wanted!r}"
    return "same", ""
