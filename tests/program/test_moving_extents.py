"""One plan for many shapes, on graphs that compute with their shapes, beside ONNX Runtime."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

import ulna
from onnx_expressions import NodeList, Pair, parse


def floats(*shape):
    return np.random.default_rng(shape).uniform(-1, 1, shape).astype(np.float32)


def plannings(session, **feed):
    return [event for event in session.profile(feed) if event.kind == "planning"]


class RandomGraph(NodeList):
    """Steps from one tensor of rank 3 to the next, which suit any extents."""

    def __init__(self, seed):
        super().__init__(seed)
        self.tensors = ["x", "y"]

    def axis(self):
        return self.random.randrange(3)

    def extent(self, x, axis):
        return self.add("Gather", self.add("Shape", x), [axis])

    def number(self):
        """A list of one, from the extents so far. It is never negative."""
        a, b = (self.extent(self.random.choice(self.tensors), self.axis()) for _ in range(2))
        small = [self.random.randint(1, 4)]
        return self.random.choice(
            [
                lambda: a,
                lambda: self.add("Add", a, small),
                lambda: self.add("Div", a, small),
                lambda: self.add("Mod", a, small),
                lambda: self.add("Min", a, b),
                lambda: self.add("Abs", self.add("Sub", a, b)),
                lambda: self.add("Where", self.add("Less", a, b), small, a),
                lambda: self.add("Cast", self.add("Cast", b, to=6), to=7),
            ]
        )()

    def positions(self, count, first=0):
        first = self.add("Reshape", first, np.zeros(0, np.int64)) if first else 0
        end = self.add("Add", self.add("Squeeze", count), first)
        return self.add("Cast", self.add("Range", first, end, 1), to=TensorProto.FLOAT)

    def step_slice(self, x):
        start = self.random.choice([[0], [1], [-2], self.number()])
        end = self.random.choice([[2**62], [-1], self.number()])
        part = self.add("Slice", x, start, end, [axis := self.axis()], [self.random.randint(1, 2)])
        # One more index keeps it from being empty.
        return self.add("Concat", part, self.add("Slice", x, [-1], [2**62], [axis]), axis=axis)

    def step_reverse(self, x):
        return self.add("Slice", x, [-1], [-(2**62)], [self.axis()], [-1])

    def step_transpose(self, x):
        return self.add("Transpose", x, perm=self.random.sample(range(3), 3))

    def step_reshape(self, x):
        parts = [self.extent(x, self.axis()), [-1], [1]]
        self.random.shuffle(parts)
        return self.add("Reshape", x, self.add("Concat", *parts, axis=0))

    def step_join(self, x):
        return self.add("Concat", self.add("Neg", x), self.add("Tanh", x), axis=self.axis())

    def step_columns(self, x):
        wide = self.add("MatMul", self.add("ReduceMax", x, axes=[2]), floats(1, 8))
        halves = [self.add("Slice", wide, [start], [start + 4], [2]) for start in (0, 4)]
        return self.add("Add", self.add("MatMul", halves[0], floats(4, 4)), halves[1])

    def step_positions(self, x):
        return self.add("Add", x, self.positions(self.extent(x, 2), self.number()))

    def step_table(self, x):
        row = self.add("Slice", floats(4096), [0], self.extent(x, 2))
        return self.add("Mul", x, row)

    def step_expand(self, x):
        rows = self.add("Add", self.number(), [1])
        shape = self.add("Concat", [1], rows, [1], axis=0)
        return self.add("Expand", self.add("ReduceMean", x, axes=[1]), shape)

    def step_mask(self, x):
        one = onnx.numpy_helper.from_array(np.ones(1, np.float32))
        ones = self.add("ConstantOfShape", self.add("Shape", x), value=one)
        return self.add("Mul", x, self.add("Trilu", ones, upper=0))

    def step_attend(self, x):
        x = self.add("Tanh", x)
        scores = self.add("MatMul", x, self.add("Transpose", x, perm=[0, 2, 1]))
        return self.add("MatMul", self.add("Softmax", scores), x)

    def step_last(self, x):
        index = self.add("Squeeze", self.add("Sub", self.extent(x, axis := self.axis()), [1]))
        return self.add("Unsqueeze", self.add("Gather", x, index, axis=axis), [axis])

    def step_tile(self, x):
        return self.add("Tile", x, self.random.sample([1, 1, 2], 3))

    def step_pad(self, x):
        return self.add("Pad", x, [self.random.randrange(2) for _ in range(6)])

    def step_branch(self, x):
        """This ends a stage, and the shape that was read before it is used after."""
        shape = self.add("Shape", x)
        total = self.add("ReduceSum", "x", keepdims=0)
        positive = self.add("Greater", total, np.float32(0))
        branches = {}
        for name, operator in [("then_branch", "Abs"), ("else_branch", "Neg")]:
            result = helper.make_tensor_value_info(name + shape, TensorProto.FLOAT, None)
            node = helper.make_node(operator, [x], [result.name])
            branches[name] = helper.make_graph([node], name, [], [result])
        flat = self.add("Reshape", self.add("If", positive, **branches), [-1])
        return self.add("Reshape", flat, shape)

    def step_real_count(self, x):
        scaled = self.add("Mul", self.add("Cast", self.extent(x, 2), to=1), np.float32(0.7))
        rounded = self.add(self.random.choice(["Floor", "Ceil", "Sqrt"]), scaled)
        count = self.add("Add", self.add("Cast", rounded, to=7), [1])
        return self.add("Slice", x, [0], count, [2])

    def step_real_range(self, x):
        end = self.add("Cast", self.add("Squeeze", self.extent(x, self.axis())), to=1)
        steps = self.add("Range", np.float32(0), end, np.float32(0.75))
        return self.add("Add", self.add("ReduceMax", x, axes=[2]), steps)

    def step_found_count(self, x):
        """This ends a stage, with a count that only the run knows."""
        signs = self.add("Cast", self.add("Greater", "y", np.float32(0.8)), to=7)
        count = self.add("Add", self.add("ReduceSum", signs, keepdims=0), 2)
        steps = self.add("Cast", self.add("Range", 0, count, 1), to=1)
        return self.add("Add", self.add("ReduceMax", x, axes=[2]), steps)

    def step_pad_to_fit(self, x):
        amounts = [[0]] * 6
        amounts[self.random.randrange(6)] = self.number()
        mode = self.random.choice(["constant", "edge"])
        return self.add("Pad", x, self.add("Concat", *amounts, axis=0), mode=mode)

    def step_greatest(self, x):
        count = self.add("Min", self.extent(x, 2), self.add("Add", self.number(), [1]))
        values = self.add("TopK", x, count)
        self.nodes[-1].output.append(f"places_{values}")
        return values

    def step_sum(self, x):
        return self.add("CumSum", self.add("Tanh", x), self.axis())

    def model(self, steps=4):
        kinds = [getattr(self, name) for name in dir(self) if name.startswith("step_")]
        for _ in range(steps):
            self.tensors.append(self.random.choice(kinds)(self.random.choice(self.tensors[-2:])))
        inputs = [
            helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)
            for name, shape in [("x", ["a", "b", 4]), ("y", [2, "c", "d"])]
        ]
        outputs = [helper.make_tensor_value_info(x, TensorProto.FLOAT, None) for x in self.tensors]
        graph = helper.make_graph(self.nodes, "random", inputs, outputs[-2:])
        versions = [helper.make_opsetid("", 17)]
        return helper.make_model(graph, ir_version=8, opset_imports=versions).SerializeToString()


@pytest.mark.parametrize("seeds", range(6))
def test_random_graphs_at_random_shapes(seeds):
    runs = plans = 0
    for seed in range(25 * seeds, 25 * seeds + 25):
        pair = Pair(RandomGraph(seed).model(), threads=1)
        rng = np.random.default_rng(seed)
        for a, b, c, d in [*rng.integers(1, 7, (8, 4)), *rng.integers(5, 14, (8, 4))]:
            feed = {"x": floats(a, b, 4), "y": floats(2, c, d)}
            plans += bool(plannings(pair.session, **feed))
            runs += 1
            pair.check(**feed)
    # Small extents often meet a guard, but the comparison must be of plans that were used again.
    assert plans < 0.7 * runs


def test_a_cache_that_goes_in_and_out_is_planned_once():
    pair = Pair(
        parse("""g (float[1, 2, L, 4] q, float[1, 2, P, 4] past, int64[1, T] mask)
            => (float[1, 2, L, 4] y, float[1, 2, T, 4] present)
        <int64[2] middle = {1, 2}, int64 two = {2}, int64 one = {1}, float low = {-1e30}> {
            present = Concat<axis = 2>(past, q)
            shape = Shape(past)
            first = Gather(shape, two)
            grown = Shape(present)
            end = Gather(grown, two)
            positions = Range(first, end, one)
            offsets = Cast<to = 1>(positions)
            keys = Transpose<perm = [0, 1, 3, 2]>(present)
            scores = MatMul(q, keys)
            kept = Cast<to = 9>(mask)
            seen = Unsqueeze(kept, middle)
            masked = Where(seen, scores, low)
            weights = Softmax(masked)
            sums = MatMul(weights, present)
            y = Add(sums, offsets)
        }""")
    )
    plans = 0
    for past in range(2, 40):
        mask = np.arange(past + 1)[None] % 3
        feed = {"q": floats(1, 2, 1, 4), "past": floats(1, 2, past, 4), "mask": mask}
        plans += len(plannings(pair.session, **feed))
        pair.check(**feed)
    # Lengths that happen to equal another extent may have plans of their own.
    assert plans <= 3


def test_extents_go_on_moving_after_a_branch_that_the_run_decides():
    pair = Pair(
        parse("""g (float[N, M] x) => (float[?, ?] y, int64[?, ?] places)
        <float zero = {0}, int64[1] rest = {-1}> {
            rows = Shape<end = 1>(x)
            wide = Concat<axis = 1>(x, x)
            total = ReduceSum<keepdims = 0>(x)
            positive = Greater(total, zero)
            z = If(positive) <
                then_branch = a () => (float[?, ?] r) { r = Relu(wide) },
                else_branch = b () => (float[?, ?] n) { n = Neg(wide) }>
            shape = Concat<axis = 0>(rest, rows)
            y = Reshape(z, shape)
            found = NonZero(y)
            places = Add(found, found)
        }"""),
        prepare=False,
    )
    plans = 0
    for rows in range(3, 40):
        x = floats(rows, 2 * rows + 100)
        plans += len(plannings(pair.session, x=x))
        pair.check(x=x)
    # One before the branch, one for each way, and one after NonZero.
    assert plans == 4


def test_a_profile_names_what_keeps_an_extent_fixed():
    graph = RandomGraph(0)
    # The channels of a convolution are packed for, and so can't move.
    graph.tensors.append(graph.add("Conv", "x", "y"))
    graph.nodes[-1].name = "filter"
    pair = Pair(graph.model(steps=0))
    feed = {"x": floats(3, 5, 4), "y": floats(2, 5, 3)}
    (event,) = plannings(pair.session, **feed)
    assert event.origin == 'Conv "filter"'
    pair.check(**feed)


@pytest.mark.parametrize("lengths", [range(3, 40), range(40, 3, -1)])
def test_short_and_long_rows_share_a_plan(lengths):
    """Elementwise kernels take strides only in long rows, which matters to no dense operand."""
    pair = Pair(parse("g (float[2, N] x) => (float[2, N] y) { t = Tanh(x) y = Add(t, x) }"))
    assert sum(len(plannings(pair.session, x=floats(2, n))) for n in lengths) == 0
    pair.check(x=floats(2, 17))


def test_a_gate_may_be_cut_at_a_length_that_moves():
    graph = RandomGraph(0)
    wide = graph.add("MatMul", "x", floats(4, 128))
    count = graph.extent("y", 2)
    gate = graph.add("Slice", wide, [0], count, [2])
    value = graph.add("Slice", wide, [64], graph.add("Add", count, [64]), [2])
    graph.tensors.append(graph.add("Mul", graph.add("Sigmoid", gate), value))
    pair = Pair(graph.model(steps=0))
    for columns in (32, 9, 48):
        pair.check(x=floats(3, 5, 4), y=floats(2, 6, columns))


def test_an_empty_result_may_have_extents_that_move():
    pair = Pair(
        parse("""g (float[N, M] x) => (float[?, M] y) <int64[0] none = {}> {
            picked = Gather(x, none)
            negated = Neg(picked)
            y = Concat<axis = 0>(negated, x)
        }""")
    )
    for rows in range(2, 6):
        pair.check(x=floats(rows, rows + 3))


def test_an_awkward_length_keeps_no_later_transform_from_its_kernel():
    pair = Pair(parse("g (float[1, N, 2] x) => (float[1, N, 2] y) { y = DFT(x) }"))
    pair.check(x=floats(1, 6, 2))
    events = pair.session.profile({"x": floats(1, 8, 2)})
    assert [event.backend for event in events if event.name == "fourier"] == ["cpu"]


def test_gathering_both_ends_fixes_no_length():
    pair = Pair(
        parse("g (float[N] x) => (float[2] y) <int64[2] ends = {0, -1}> { y = Gather(x, ends) }")
    )
    assert sum(len(plannings(pair.session, x=floats(n))) for n in range(3, 9)) == 0
    pair.check(x=floats(12))


@pytest.mark.parametrize(
    "body",
    [
        """y = Einsum<equation = "blk,bmk->blm">(x, x)""",
        """codes = QuantizeLinear(x, scale, zero)
        steps = DequantizeLinear(codes, scale, zero)
        weights = DequantizeLinear(stored, scale, zero)
        y = MatMul(steps, weights)""",
    ],
    ids=["einsum", "quantised"],
)
def test_the_rows_of_other_products_move(body):
    head = """g (float[B, L, 2] x) => (float[B, L, ?] y)
        <float scale = {0.0625}, int8 zero = {0}, int8[2, 2] stored = {1, -2, 3, 4}>"""
    pair = Pair(parse(f"{head} {{ {body} }}"))
    plans = 0
    for length in range(5, 12):
        plans += len(plannings(pair.session, x=floats(3, length, 2)))
        pair.check(x=floats(3, length, 2))
    assert plans == 1


def test_a_custom_operator_is_never_shown_a_guess():
    seen = []

    def describe(inputs, attributes):
        seen.append(inputs[0].shape)
        return inputs[0]

    model = parse("g (float[N] x) => (float[N] y) { y = test.Twice(x) }")
    twice = ulna.CustomOperator(lambda inputs, attributes: 2 * inputs[0], describe)
    session = ulna.load(model, custom_operators={"test:Twice": twice})
    np.testing.assert_array_equal(session(floats(5)), 2 * floats(5))
    assert seen == [(5,)]
