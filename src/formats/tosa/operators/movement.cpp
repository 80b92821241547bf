#include "formats/common/movement.hpp"

#include <algorithm>
#include <array>

#include "base/fail.hpp"
#include "base/interruptible.hpp"
#include "formats/common/indices.hpp"
#include "formats/tosa/operators/operators.hpp"

namespace ulna::tosa {
namespace {

/// The first input, for an operator that takes no scalars.
ValueId array_input(const Call& call) {
  check_model(call.operand(0).shape.rank() > 0, "its input should have at least one axis");
  return call.stored(0, call.type());
}

/// Indices [N, W] into `values` [N, K, C].
ValueId indices_into(const Call& call, ValueId values, ValueId indices) {
  check_model(call.b.shape(indices)[0] == call.b.shape(values)[0],
              "indices {} and values {} should have the same batch", call.b.shape(indices),
              call.b.shape(values));
  return lower::forbid_negative(call.b, indices);
}

/// The indices [N, W] of a scatter, of which no two in a row may be the same.
ValueId distinct(Builder& b, ValueId indices) {
  const auto check = [](const Context& context, std::span<const Tensor> in,
                        std::span<const Tensor> out) {
    const std::span given = in[0].values<int32_t>();
    const std::span results = out[0].mutable_values<int32_t>();
    const size_t width = in[0].shape().back();
    // Each row is sorted where it will be stored.
    for (size_t first = 0; first < given.size(); first += width) {
      const std::span row = results.subspan(first, width);
      std::ranges::copy(given.subspan(first, width), row.begin());
      std::ranges::sort(row, Interruptible(context, std::less()).ref());
      const auto twice = std::ranges::adjacent_find(row);
      if (twice != row.end()) {
        fail(ErrorKind::invalid_argument, "it has index {} twice, which TOSA forbids", *twice);
      }
      std::ranges::copy(given.subspan(first, width), row.begin());
    }
  };
  if (b.shape(indices).back() < 2) return indices;
  if (!b.is_constant(indices)) {
    return b.on_host("check_distinct", {indices}, {b.info(indices)}, check).front();
  }
  check(b.context(), std::array{b.read(indices)}, std::array{Tensor(b.info(indices))});
  return indices;
}

}  // namespace

ValueId lower_concat(const Call& call) {
  ValueIds parts(call.values.size());
  for (int i = 0; i < std::ssize(parts); ++i) parts[i] = call.input(i);
  return call.b.concat(std::move(parts), call.axis());
}

ValueId lower_pad(const Call& call) {
  Builder& b = call.b;
  const ValueId x = array_input(call);
  const std::vector<int64_t> amounts = call.integers(1, 2 * b.rank(x));
  op::Pad pad;
  for (size_t i = 0; i < amounts.size(); i += 2) {
    pad.before.push_back(amounts[i]);
    pad.after.push_back(amounts[i + 1]);
  }
  return b.add(pad, {x, reinterpret(b, call.input(2, 1), b.encoding(x))});
}

ValueId lower_reshape(const Call& call) {
  return call.b.reshape(call.stored(0, call.type()), call.list(1, call.result().shape.rank()));
}

ValueId lower_reverse(const Call& call) {
  return lower::reverse(call.b, array_input(call), call.axis());
}

ValueId lower_slice(const Call& call) {
  const ValueId x = array_input(call);
  const Shape& shape = call.b.shape(x);
  const Shape starts = call.list(1, shape.rank());
  const Shape sizes = call.list(2, shape.rank());
  std::vector<lower::Stretch> stretches;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    check_model(starts[axis] >= 0 && sizes[axis] > 0 && sizes[axis] <= shape[axis] - starts[axis],
                "{} has no slice of size {} at {}", shape, sizes, starts);
    stretches.push_back({starts[axis], sizes[axis]});
  }
  return lower::slice(call.b, x, stretches);
}

ValueId lower_tile(const Call& call) {
  const ValueId x = array_input(call);
  return lower::tile(call.b, x, call.list(1, call.b.rank(x)));
}

ValueId lower_transpose(const Call& call) {
  return call.b.transpose(array_input(call), call.attributes().order);
}

ValueId lower_gather(const Call& call) {
  const ValueId values = call.input(0, 3);
  const ValueId indices = indices_into(call, values, call.input(1, 2));
  return call.b.add(op::Gather{.axis = 1, .batch_axes = 1}, {values, indices});
}

ValueId lower_scatter(const Call& call) {
  Builder& b = call.b;
  const ValueId values = call.input(0, 3);
  const ValueId rows = indices_into(call, values, distinct(b, call.input(1, 2)));
  const ValueId indices = lower::unsqueeze(b, rows, 2);
  const ValueId updates = call.input(2, 3);
  const Shape wanted{b.shape(indices)[0], b.shape(indices)[1], b.shape(values)[2]};
  check_model(b.shape(updates) == wanted, "updates {} should have shape {}", b.shape(updates),
              wanted);
  return b.add(op::ScatterElements{.axis = 1}, {values, b.broadcast(indices, wanted), updates});
}

}  // namespace ulna::tosa
