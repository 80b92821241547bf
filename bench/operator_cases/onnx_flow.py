"""ONNX's branches, loops, sequences and optionals."""

from operator_cases.builders import Case, onnx_case, onnx_graph_case
from operator_cases.operands import floats, given


def branch(rows: int, width: int) -> Case:
    graph = f"""
    g (bool flag, float[{rows}, {width}] x) => (float[?, ?] y) {{
        y = If(flag) <then_branch = yes () => (float[?, ?] a) {{ a = Relu(x) }},
                      else_branch = no () => (float[?, ?] b) {{ b = Neg(x) }}>
    }}"""
    return onnx_graph_case("If", f"[{rows},{width}]", graph, given(True), floats(rows, width))


def loop(label: str, passes: int, width: int, body: str, stacks: bool = False) -> Case:
    """`body` makes `next` of `state`, the row `x`, the matrix `w` and the counter `i`."""
    item, items = (", float[?, ?] item", ", items") if stacks else ("", "")
    graph = f"""
    g (int64 count, float[1, {width}] x, float[{width}, {width}] w)
        => (float[?, ?] y {", float[?, ?, ?] items" if stacks else ""}) <bool yes = {{1}}> {{
        y {items} = Loop(count, yes, x) <body = pass (int64 i, bool on, float[?, ?] state)
            => (bool more, float[?, ?] next {item}) {{
            more = Identity(on)
            {body}
            {"item = Identity(next)" if stacks else ""}
        }}>
    }}"""
    inputs = given(passes), floats(1, width), floats(width, width, low=-0.05, high=0.05)
    return onnx_graph_case("Loop", f"{passes} passes, {label}, {width} wide", graph, *inputs)


def until_small(width: int) -> Case:
    graph = f"""
    g (float[{width}] x) => (float[?] y) <bool yes = {{1}}, float decay = {{0.99}},
                                          float least = {{0.01}}> {{
        y = Loop("", yes, x) <body = pass (int64 i, bool on, float[?] state)
            => (bool more, float[?] next) {{
            next = Mul(state, decay)
            largest = ReduceMax<keepdims = 0>(next)
            more = Greater(largest, least)
        }}>
    }}"""
    return onnx_graph_case("Loop", f"until a condition fails, {width} wide", graph, floats(width))


def scan(steps: int, width: int, axis: int = 0, reverse: int = 0) -> Case:
    shape = (width, steps) if axis else (steps, width)
    graph = f"""
    g (float[{width}] first, float[?, ?] x) => (float[?] last, float[?, ?] y) {{
        last, y = Scan(first, x) <num_scan_inputs = 1, scan_input_axes = [{axis}],
            scan_output_axes = [{axis}], scan_input_directions = [{reverse}],
            body = step (float[{width}] state, float[{width}] row)
                => (float[{width}] next, float[{width}] item) {{
            sum = Add(state, row)
            next = Tanh(sum)
            item = Identity(next)
        }}>
    }}"""
    label = f"{steps} steps along axis {axis}, {width} wide"
    return onnx_graph_case("Scan", label, graph, floats(width), floats(*shape))


def sequence(operator: str, label: str, body: str, count: int, width: int) -> Case:
    """`body` makes `y` of the rows `x`, their `count`, and a `position` among them."""
    graph = f"""
    g (float[N, {width}] x, int64 count, int64 position) => (float[?, ?] y)
        <bool yes = {{1}}, int64 zero = {{0}}> {{ {body} }}"""
    inputs = floats(count, width), given(count), given(count // 2)
    return onnx_graph_case(operator, f"{label}, {count} of [1,{width}]", graph, *inputs)


def for_each(first: str, edit: str) -> str:
    """Carries a sequence through a loop, in which `edit` makes `next` of `list`."""
    return f"""{first}
        all = Loop(count, yes, first) <body = pass (int64 i, bool on, seq(float) list)
            => (bool more, seq(float) next) {{ more = Identity(on) {edit} }}>
        ended = SequenceInsert(all, x)
        y = ConcatFromSequence<axis = 0>(ended)"""


ROWS = "rows = SplitToSequence(x) "
EMPTY = ROWS + "first = SequenceEmpty()"
FULL = "first = SplitToSequence(x)"
ROW = "row = SequenceAt(rows, i) "
SEQUENCE_BODIES = [
    ("SplitToSequence", "for one item", ROWS + "y = SequenceAt(rows, position)"),
    ("ConcatFromSequence", "along axis 0", ROWS + "y = ConcatFromSequence<axis = 0>(rows)"),
    ("ConcatFromSequence", "along axis 1", ROWS + "y = ConcatFromSequence<axis = 1>(rows)"),
    ("SequenceEmpty", "to fill", for_each(EMPTY, ROW + "next = SequenceInsert(list, row)")),
    ("SequenceInsert", "in front", for_each(EMPTY, ROW + "next = SequenceInsert(list, row, zero)")),
    (
        "SequenceAt",
        "to compute with",
        for_each(EMPTY, ROW + "item = Relu(row) next = SequenceInsert(list, item)"),
    ),
    ("SequenceErase", "at the back", for_each(FULL, "next = SequenceErase(list)")),
    ("SequenceErase", "in front", for_each(FULL, "next = SequenceErase(list, zero)")),
    (
        "SequenceLength",
        "as a factor",
        ROWS + "n = SequenceLength(rows) f = Cast<to = 1>(n) y = Mul(x, f)",
    ),
    (
        "SequenceConstruct",
        "three times over",
        "three = SequenceConstruct(x, x, x) y = ConcatFromSequence<axis = 1>(three)",
    ),
]

RECURRENT = "product = MatMul(state, w) sum = Add(product, x) next = Tanh(sum)"

HAS_ELEMENT = "g (float[?, ?] x) => (bool y) { y = OptionalHasElement(x) }"
SHAPES = (1, 256), (512, 768)

CASES = [
    *(branch(*shape) for shape in SHAPES),
    loop("a sum", 1000, 16, "next = Add(state, x)"),
    loop("a recurrent cell", 200, 128, RECURRENT, stacks=True),
    loop("a growing tensor", 300, 64, "next = Concat<axis = 0>(state, x)"),
    loop("a row for each", 128, 128, "row = Gather(w, i) next = Add(state, row)", stacks=True),
    until_small(256),
    scan(100, 256),
    scan(2000, 32),
    scan(500, 64, axis=1, reverse=1),
    *(
        sequence(operator, label, body, count, width)
        for operator, label, body in SEQUENCE_BODIES
        for count, width in ((16, 4096), (500, 128))
    ),
    *(onnx_case("OptionalGetElement", floats(*shape)) for shape in SHAPES),
    *(onnx_graph_case("OptionalHasElement", str(s), HAS_ELEMENT, floats(*s)) for s in SHAPES),
]
