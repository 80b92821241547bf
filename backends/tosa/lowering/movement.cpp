#include <algorithm>

#include "backends/tosa/lowering/lowerings.hpp"
#include "base/fail.hpp"

namespace ulna::tosa {
namespace {

/// Every `step`th index along `axis`, of which the first and the last are wanted.
Operand thin_out(Emitter& e, const Operand& x, int axis, int64_t step) {
  const int64_t outer = x.shape.elements(0, axis);
  const int64_t inner = x.shape.elements(axis + 1, x.rank());
  Shape shape = x.shape;
  shape[axis] = (shape[axis] - 1) / step + 1;
  const Operand padded = e.pad(e.reshape(x, {outer, x.shape[axis], inner}), {0, 0, 0},
                               {0, step - 1, 0}, Emitter::number(x.type, 0));
  return e.reshape(e.slice(e.reshape(padded, {outer, shape[axis], step * inner}), 2, 0, inner),
                   shape);
}

/// The core counts negative indices from the end, and TOSA has none.
Operand from_start(const Site& site, int64_t extent) {
  Emitter& e = site.e;
  const Operand indices = site.input(1);
  if (!indices.data) {
    const Operand negative = e.binary(Code::greater, Emitter::scalar(indices, 0), indices);
    // TOSA's sums must not overflow, even those that aren't chosen.
    const Operand start = e.select(negative, Emitter::scalar(indices, static_cast<double>(extent)),
                                   Emitter::scalar(indices, 0));
    return e.binary(Code::add, indices, start);
  }
  const Declaration list{.type = indices.type, .shape = indices.shape, .data = indices.data};
  std::vector<int64_t> values = list.integers(e.context());
  for (int64_t& index : values) {
    check_supported(index >= -extent && index < extent, "can't gather index {} of {}", index,
                    extent);
    if (index < 0) index += extent;
  }
  return Emitter::integers(Type::int32, indices.shape, values);
}

}  // namespace

Operand emit(const op::Reshape& /*op*/, const Site& site) {
  const DataType from = site.info().type;
  const DataType to = site.result().type;
  Operand x = site.e.reshape(site.input(), site.result().shape);
  if (from == to) return x;
  check_supported(is_8_bit(from) && is_8_bit(to), "can't take the bits of {} as {}", from, to);
  return site.e.binary(Code::bitwise_xor, x, INT8_MIN);
}

Operand emit(const op::View& op, const Site& site) {
  Emitter& e = site.e;
  const auto& [shape, axes, starts, steps] = op;

  // The box that holds all that is read, along the input's axes.
  Shape corner = shape;
  Shape box = shape;
  for (int i = 0; i < shape.rank(); ++i) {
    const auto axis = static_cast<int>(axes[i]);
    const int64_t travel = (shape[i] - 1) * steps[i];
    corner[axis] = starts[i] + std::min<int64_t>(travel, 0);
    box[axis] = std::abs(travel) + 1;
  }
  Operand x = e.slice(site.input(), corner, box);
  for (int i = 0; i < shape.rank(); ++i) {
    const auto axis = static_cast<int>(axes[i]);
    if (box[axis] == 1) continue;
    if (std::abs(steps[i]) > 1) x = thin_out(e, x, axis, std::abs(steps[i]));
    if (steps[i] < 0) x = e.add(Code::reverse, {x}, x.type, x.shape, {.axis = axis});
  }
  return e.broadcast(e.transpose(x, axes), shape);
}

Operand emit(const op::Concat& op, const Site& site) {
  std::vector<Operand> parts(site.node.input_count());
  for (size_t i = 0; i < parts.size(); ++i) parts[i] = site.input(i);
  return site.e.concat(std::move(parts), op.axis);
}

Operand emit(const op::Pad& op, const Site& site) {
  return site.e.pad(site.input(), op.before, op.after, site.input(1));
}

Operand emit(const op::Gather& op, const Site& site) {
  Emitter& e = site.e;
  const Operand data = site.input();
  const auto [axis, batch_axes] = op;
  const int64_t batch = data.shape.elements(0, batch_axes);
  const int64_t outer = data.shape.elements(0, axis);
  const int64_t inner = data.shape.elements(axis + 1, data.rank());

  // Every axis before `axis` is a batch axis to TOSA, so the indices repeat along them.
  const Operand given = from_start(site, data.shape[axis]);
  const int64_t count = given.shape.elements() / batch;
  const Operand indices =
      e.broadcast(e.reshape(given, {batch, 1, count}), {batch, outer / batch, count});
  const Operand found =
      e.add(Code::gather,
            {e.reshape(data, {outer, data.shape[axis], inner}), e.reshape(indices, {outer, count})},
            data.type, {outer, count, inner});
  return e.reshape(found, site.result().shape);
}

}  // namespace ulna::tosa
