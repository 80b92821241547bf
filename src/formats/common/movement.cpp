#include "formats/common/movement.hpp"

#include <algorithm>

#include "base/arithmetic.hpp"
#include "base/fail.hpp"
#include "formats/common/indices.hpp"

namespace ulna::lower {
namespace {

/// The element that each of `positions` reads, where some lie outside an axis of `extent`.
Term fold_positions(Term positions, Extent extent, Border border) {
  const auto number = [&](Extent value) { return positions.scalar_of(value); };
  if (border == Border::edge || extent == 1)
    return positions.clamp({.min = 0}).apply(BinaryKind::minimum, number(extent - 1));
  if (border == Border::wrap) return positions.apply(BinaryKind::modulo, number(extent));
  const bool repeats_edge = border == Border::symmetric;
  const Extent period = 2 * (repeats_edge ? extent : extent - 1);
  const Term phase = positions.apply(BinaryKind::modulo, number(period));
  return phase.apply(BinaryKind::minimum, number(repeats_edge ? period - 1 : period) - phase);
}

/// The `count` elements that come before an axis, or after it, if one view of `x` gives them.
Term margin_of(Term x, int axis, Extent count, bool after, Border border) {
  const Extent extent = x.extent(axis);
  if (border == Border::edge) {
    Extents shape = x.shape();
    shape[axis] = count;
    return x.slice(axis, after ? extent - 1 : Extent(0), 1).broadcast(shape);
  }
  const int64_t skipped = border == Border::reflect ? 1 : 0;
  if (count > extent - skipped) return {};
  if (border == Border::wrap) return x.slice(axis, after ? Extent(0) : extent - count, count);
  return x.slice(axis, after ? extent - 1 - skipped : count - 1 + skipped, count, -1);
}

void check_block(const Extents& shape, int64_t block) {
  require_rank(shape, 4, "the input");
  check_model(block > 0, "the block size is {}, but must be positive", block);
}

}  // namespace

Term slice_from(Term x, int64_t axis, Term start, Extent count) {
  start = start.reshape({});
  if (start.is_known()) return x.slice(axis, start.read_extents().front(), count);
  return x.gather(axis, forbid_negative(iota(x.builder(), start.type(), count) + start));
}

Term reverse_sequences(Term x, Term lengths, int64_t batch_axis, int64_t time_axis) {
  const Extents shape = x.shape();
  const int batch = x.axis(batch_axis);
  const int time = x.axis(time_axis);
  check_model(batch != time, "the batch axis and the time axis are both {}", time);
  check_model(lengths.shape() == Extents{shape[batch]},
              "{} sequences can't have lengths of shape {}", shape[batch], lengths.shape());

  // Any longer length is as wrong as this one, and could overflow.
  lengths = lengths.cast(DataType::int64).unsqueeze(1);
  lengths = lengths.apply(BinaryKind::minimum, lengths.scalar_of(shape[time] + 1));
  const Term steps = iota(x.builder(), DataType::int64, shape[time]);
  const Term sources = (steps < lengths).select(lengths - 1 - steps, steps);
  if (time == 0 && batch == 1) {
    Extents rows = shape;
    rows.erase(0);
    rows[0] *= shape[0];
    const Term members = iota(x.builder(), DataType::int64, shape[1]);
    const Term places = sources.transpose({1, 0}) * sources.scalar_of(shape[1]) + members;
    return x.reshape(rows).gather(0, places);
  }
  // The batch axis goes first, and the time axis keeps its place among the rest.
  const op::Gather gather{time < batch ? time + 1 : time, 1};
  return x.move_axis(batch, 0).apply(gather, {sources}).move_axis(0, batch);
}

Term pad(Term x, const Extents& before, const Extents& after, Border border) {
  x = x.crop(before, after);
  for (int axis = x.rank() - 1; axis >= 0; --axis) {
    const Extent head = std::max<Extent>(before[axis], 0);
    const Extent tail = std::max<Extent>(after[axis], 0);
    if (head == 0 && tail == 0) continue;
    const Extent extent = x.extent(axis);
    check_model(extent > 0, "an empty axis has no border to extend");
    std::vector<Term> parts{x};
    if (head > 0) parts.insert(parts.begin(), margin_of(x, axis, head, false, border));
    if (tail > 0) parts.push_back(margin_of(x, axis, tail, true, border));
    if (parts.front() && parts.back()) {
      x = concat(parts, axis);
      continue;
    }
    const Term positions = x.with(x.builder().range(-head, head + extent + tail));
    x = x.gather(axis, fold_positions(positions, extent, border));
  }
  return x;
}

Term tile(Term x, const Extents& repeats) {
  Extents shape = x.shape();
  check_model(repeats.rank() == shape.rank(), "{} can't be repeated {} times", shape, repeats);
  for (int axis = shape.rank() - 1; axis >= 0; --axis) {
    check_model(repeats[axis] >= 0, "an axis can't be repeated {} times", repeats[axis]);
    if (repeats[axis] == 1) continue;
    const Extent outer = shape.elements(0, axis);
    const Extent inner = shape.elements(axis, shape.rank());
    x = x.reshape({outer, 1, inner}).broadcast({outer, repeats[axis], inner});
    shape[axis] *= repeats[axis];
  }
  return x.reshape(shape);
}

Term depth_to_space(Term x, int64_t block, DepthOrder order) {
  const Extents in = x.shape();
  check_block(in, block);
  const int64_t area = checked_mul(block, block);
  check_model(in[3] % area == 0, "{} channels don't fill blocks of size {}", in[3], block);
  const int64_t channels = in[3] / area;
  if (order == DepthOrder::block_major) {
    x = x.reshape({in[0], in[1], in[2], block, block, channels}).transpose({0, 1, 3, 2, 4, 5});
  } else {
    x = x.reshape({in[0], in[1], in[2], channels, block, block}).transpose({0, 1, 4, 2, 5, 3});
  }
  return x.reshape({in[0], in[1] * block, in[2] * block, channels});
}

Term space_to_depth(Term x, int64_t block, DepthOrder order) {
  const Extents in = x.shape();
  check_block(in, block);
  check_model(in[1] % block == 0 && in[2] % block == 0, "{} doesn't divide into blocks of {}", in,
              block);
  const Extent rows = in[1] / block;
  const Extent columns = in[2] / block;
  x = x.reshape({in[0], rows, block, columns, block, in[3]});
  x = x.transpose(order == DepthOrder::block_major ? Shape{0, 1, 3, 2, 4, 5}
                                                   : Shape{0, 1, 3, 5, 2, 4});
  return x.reshape({in[0], rows, columns, x.shape().elements(3, 6)});
}

}  // namespace ulna::lower
