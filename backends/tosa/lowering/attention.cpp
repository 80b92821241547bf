#include <cmath>
#include <optional>

#include "backends/tosa/lowering/lowerings.hpp"

namespace ulna::tosa {
namespace {

/// Each head of `rows` by its group's matrix. The heads of one group are more rows for that matrix.
Operand multiply_heads(Emitter& e, const Operand& rows, const Operand& matrices) {
  const Shape& shape = rows.shape;
  const int64_t groups = matrices.shape[1];
  const Operand zero = Emitter::number(rows.type, 0);
  const Operand grouped =
      e.reshape(rows, {shape[0], groups, shape[1] / groups * shape[2], shape[3]});
  return e.reshape(multiply_matrices(e, grouped, matrices, zero, zero),
                   {shape[0], shape[1], shape[2], matrices.shape[3]});
}

/// `weights . values`, without the values that are `skipped`, which need not be finite.
Operand sum_unskipped(Emitter& e, const Operand& weights, const Operand& values,
                      const Operand& skipped) {
  const auto number = [&](double value) { return Emitter::scalar(values, value); };
  const Operand zero = number(0);
  const Operand one = number(1);
  const Operand below_infinity = e.binary(Code::greater, number(HUGE_VAL), values);
  const Operand above_infinity = e.binary(Code::greater, values, -HUGE_VAL);
  const Operand finite = e.binary(Code::logical_and, below_infinity, above_infinity);
  Operand sums = multiply_heads(e, weights, e.select(finite, values, zero));

  // Count the infinities of each sign that a row reads. A NaN is one of each, as their sum is NaN.
  const Operand reads = e.broadcast(e.select(skipped, zero, one), weights.shape);
  const auto add_infinity = [&](const Operand& absent, double infinity) {
    const Operand count = multiply_heads(e, reads, e.select(absent, zero, one));
    sums = e.binary(Code::add, sums,
                    e.select(e.binary(Code::greater, count, 0), number(infinity), zero));
  };
  add_infinity(below_infinity, HUGE_VAL);
  add_infinity(above_infinity, -HUGE_VAL);
  return sums;
}

/// `weights . values`, without the values that are `masked` and have no weight.
Operand sum_unmasked(Emitter& e, const Operand& weights, const Operand& values,
                     const Operand& masked) {
  const Operand zero = Emitter::scalar(values, 0);
  if (masked.shape[1] > 1 || masked.shape[2] > 1) {
    const Operand weightless = e.binary(Code::equal, weights, zero);
    return sum_unskipped(e, weights, values, e.binary(Code::logical_and, masked, weightless));
  }
  // A mask that all rows share, as for padding, can clear the values themselves. It has weight
  // only where it leaves a row nothing else.
  const Operand weighed =
      e.reduce(Code::reduce_any, e.binary(Code::greater, weights, zero), Axes::range(1, 3));
  const Operand skipped = e.binary(Code::logical_and, masked, e.unary(Code::logical_not, weighed));
  return multiply_heads(e, weights, e.select(e.transpose(skipped, {0, 1, 3, 2}), zero, values));
}

}  // namespace

Operand emit(const op::Attention& op, const Site& site) {
  Emitter& e = site.e;
  const auto by_heads = [&](const Operand& x, bool interleaved) {
    return interleaved ? e.transpose(x, {0, 2, 1, 3}) : x;
  };
  const Operand query = by_heads(site.input(0), op.interleaved_query);
  const Operand key = by_heads(site.input(1), op.interleaved_key_value);
  const Operand value = by_heads(site.input(2), op.interleaved_key_value);
  const Operand zero = Emitter::scalar(query, 0);
  Operand scores =
      e.binary(Code::mul, multiply_heads(e, query, e.transpose(key, {0, 1, 3, 2})), op.scale);

  std::optional<Operand> mask;
  std::optional<Operand> masked;
  if (site.node.input_count() > 3) {
    Shape shape = site.input(3).shape;
    while (shape.rank() < 4) shape.insert(0, 1);
    mask = e.reshape(site.input(3), shape);
    scores = e.binary(Code::add, scores, *mask);
    if (const double limit = op.masked_below; limit > -HUGE_VAL) {
      masked = e.binary(Code::greater, Emitter::scalar(query, limit), *mask);
      scores = e.select(*masked, *mask, scores);
    }
  }

  Operand weights = float_softmax(e, scores, 3, 1, false);
  if (op.zero_undefined_rows) {
    weights = e.select(e.binary(Code::equal, weights, weights), weights, zero);
  } else if (mask && op.zero_masked_rows) {
    const Operand highest = e.reduce(Code::reduce_max, *mask, Axes::only(3));
    weights = e.select(e.binary(Code::equal, highest, -HUGE_VAL), zero, weights);
  }
  return by_heads(
      masked ? sum_unmasked(e, weights, value, *masked) : multiply_heads(e, weights, value),
      op.interleaved_output);
}

Operand emit(const op::Rotary& op, const Site& site) {
  Emitter& e = site.e;
  const Operand x = site.input(0);
  const int64_t pairs = site.input(1).shape[3];
  // The two of each pair get an axis to themselves.
  const int axis = op.adjacent_pairs ? 4 : 3;
  const auto split = [&](const Operand& operand, int64_t count) {
    Shape shape = operand.shape;
    shape[3] = pairs;
    shape.insert(axis, count);
    return e.reshape(operand, shape);
  };
  const Operand leading = e.slice(x, 3, 0, 2 * pairs);
  const Operand both = split(leading, 2);
  const Operand crossed = e.concat(
      {e.binary(Code::mul, e.slice(both, axis, 1, 1), -1), e.slice(both, axis, 0, 1)}, axis);
  const Operand sum = e.binary(Code::add, e.binary(Code::mul, both, split(site.input(1), 1)),
                               e.binary(Code::mul, crossed, split(site.input(2), 1)));
  Operand turned = e.reshape(sum, leading.shape);
  if (turned.shape == x.shape) return turned;
  return e.concat({turned, e.slice(x, 3, 2 * pairs, x.shape[3] - 2 * pairs)}, 3);
}

}  // namespace ulna::tosa
