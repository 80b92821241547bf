#include <algorithm>
#include <cstring>
#include <numeric>
#include <utility>
#include <vector>

#include <ulna/backend/ops/indexing.hpp>

#include "base/interruptible.hpp"
#include "base/tensor_info.hpp"
#include "ops/definition.hpp"
#include "ops/support/indices.hpp"
#include "ops/support/scalar.hpp"
#include "ops/support/strided.hpp"

namespace ulna::op {
namespace {

/// Appends the extents of `from`, from axis `first` up to, but not including, `last`.
void append(Extents& to, const Extents& from, int first, int last) {
  for (int axis = first; axis < last; ++axis) to.push_back(from[axis]);
}

/// Checks the first two operands of a gather or scatter.
void check_indexing(const Inputs& in, int batch_axes) {
  check_not_per_channel(in[0]);
  const ValueInfo& indices = in[1];
  check_model(indices.type == DataType::int32 || indices.type == DataType::int64,
              "indices {} should be int32 or int64", indices);
  const Extents& data = in[0].shape;
  check_model(batch_axes >= 0 && batch_axes <= std::min(data.rank(), indices.shape.rank()) &&
                  std::equal(data.begin(), data.begin() + batch_axes, indices.shape.begin()),
              "{} and indices {} don't share {} batch axes", in[0], indices, batch_axes);
}

/// The shape of the elements that the indices select.
Extents indexed_elements(const Inputs& in, int axis) {
  check_indexing(in, 0);
  check_axis(in[0], axis);
  check_rank(in[1], in[0].shape.rank());
  for (int other = 0; other < in[0].shape.rank(); ++other) {
    check_model(other == axis || in[1].shape[other] <= in[0].shape[other],
                "indices {} are larger than {} along axis {}", in[1], in[0], other);
  }
  return in[1].shape;
}

/// The shape of the slices that tuples of indices select.
Extents indexed_slices(const Inputs& in, int batch_axes) {
  check_indexing(in, batch_axes);
  const Extents& data = in[0].shape;
  const Extents& indices = in[1].shape;
  check_model(indices.rank() > batch_axes && indices.back() <= data.rank() - batch_axes,
              "indices {} don't end in tuples that suit {}", in[1], in[0]);
  Extents shape;
  append(shape, indices, 0, indices.rank() - 1);
  append(shape, data, batch_axes + static_cast<int>(indices.back()), data.rank());
  return shape;
}

void check_updates(ScatterKind kind, const Inputs& in, const Extents& shape) {
  check_same_encoding(in[0], in[2]);
  check_shape(in[2], shape);
  if (kind == ScatterKind::add || kind == ScatterKind::multiply) check_not_quantized(in[0]);
}

/// Runs of consecutive elements of a tensor, as some indices select them.
struct Selection {
  std::vector<int64_t> firsts;
  int64_t length = 1;
};

Selection select_elements(const Context& context, const Shape& data, const Tensor& indices,
                          int axis) {
  Shape strides = dense_strides(data);
  const int64_t stride = std::exchange(strides[axis], 0);
  Cursor walk(indices.shape(), strides);
  std::vector<int64_t> places = load_all<int64_t>(context, indices);
  for (int64_t& place : places) place = walk.next() + checked_index(place, data[axis]) * stride;
  return {std::move(places)};
}

Selection select_slices(const Context& context, const Shape& data, const Tensor& indices,
                        int batch_axes) {
  const Shape& shape = indices.shape();
  const Shape strides = dense_strides(data);
  const int end_axis = batch_axes + static_cast<int>(shape.back());
  const int64_t batch_size = data.elements(batch_axes, data.rank());
  const int64_t tuples_per_batch = shape.elements(batch_axes, shape.rank() - 1);
  const std::vector<int64_t> numbers = load_all<int64_t>(context, indices);

  std::vector<int64_t> firsts = context.workspace<int64_t>(shape.elements(0, shape.rank() - 1));
  auto number = numbers.begin();
  for (int64_t tuple = 0; tuple < std::ssize(firsts); ++tuple) {
    firsts[tuple] = tuple / tuples_per_batch * batch_size;
    for (int axis = batch_axes; axis < end_axis; ++axis) {
      firsts[tuple] += checked_index(*number++, data[axis]) * strides[axis];
    }
  }
  return {std::move(firsts), data.elements(end_axis, data.rank())};
}

void gather(const Selection& selection, const Tensor& data, const Tensor& output) {
  Appender appender(output);
  for (const int64_t first : selection.firsts) appender.append(data, first, selection.length);
}

BinaryKind step_of(ScatterKind kind) {
  switch (kind) {
    case ScatterKind::multiply: return BinaryKind::multiply;
    case ScatterKind::minimum: return BinaryKind::minimum;
    case ScatterKind::maximum: return BinaryKind::maximum;
    default: return BinaryKind::add;
  }
}

void scatter(const Context& context, ScatterKind kind, const Selection& selection, Tensors in,
             const Tensor& output) {
  Appender(output).append(in[0], 0, count_of(in[0]));
  if (kind == ScatterKind::replace) {
    const size_t size = size_of(output.type());
    const std::byte* update = in[2].bytes().data();
    for (const int64_t first : selection.firsts) {
      std::memcpy(output.mutable_bytes().data() + first * size, update, selection.length * size);
      update += selection.length * size;
    }
    return;
  }
  visit_wide(output.type(), [&]<class Wide>(Wide) {
    const std::vector<Wide> updates = load_all<Wide>(context, in[2]);
    auto update = updates.begin();
    std::vector<Wide> run(selection.length);
    for (const int64_t first : selection.firsts) {
      load(context, output, first, std::span(run));
      for (Wide& value : run) value = apply_binary(step_of(kind), value, *update++);
      store(context, output, first, std::span(run));
    }
  });
}

/// Gives the first row of each group of equal rows, as they ascend, and says which leads each row.
template <class Wide>
std::vector<int64_t> group_rows(const Context& context, const Tensor& matrix,
                                std::span<int64_t> leaders) {
  const int64_t width = matrix.shape()[1];
  const std::vector<Wide> values = load_all<Wide>(context, matrix);
  const auto less = [&, all = std::span(values)](int64_t a, int64_t b) {
    return std::ranges::lexicographical_compare(all.subspan(a * width, width),
                                                all.subspan(b * width, width), precedes<Wide>);
  };
  context.require_room(leaders.size(), 4 * sizeof(int64_t));
  std::vector<int64_t> order(leaders.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, Interruptible(context, less).ref());
  std::vector<int64_t> firsts;
  for (const int64_t row : order) {
    context.check_cancelled();
    if (firsts.empty() || less(firsts.back(), row)) firsts.push_back(row);
    leaders[row] = firsts.back();
  }
  return firsts;
}

}  // namespace

Results infer(const Gather& op, const Inputs& in) {
  in.expect(2);
  check_indexing(in, op.batch_axes);
  check_axis(in[0], op.axis);
  check_model(op.batch_axes <= op.axis, "axis {} is one of its {} batch axes", op.axis,
              op.batch_axes);
  Extents shape;
  append(shape, in[0].shape, 0, op.axis);
  append(shape, in[1].shape, op.batch_axes, in[1].shape.rank());
  append(shape, in[0].shape, op.axis + 1, in[0].shape.rank());
  return {in[0].with(shape)};
}

void evaluate(const Context& context, const Gather& op, Tensors in, Tensors out) {
  const Shape& data = in[0].shape();
  std::vector<int64_t> indices = load_all<int64_t>(context, in[1]);
  for (int64_t& index : indices) index = checked_index(index, data[op.axis]);
  const int64_t indices_per_batch = in[1].shape().elements(op.batch_axes, in[1].shape().rank());
  const int64_t blocks_per_batch = data.elements(op.batch_axes, op.axis);
  const int64_t blocks = data.elements(0, op.axis);
  const int64_t length = data.elements(op.axis + 1, data.rank());

  Appender appender(out[0]);
  for (int64_t block = 0; block < blocks; ++block) {
    const int64_t first = block / blocks_per_batch * indices_per_batch;
    for (const int64_t index : std::span(indices).subspan(first, indices_per_batch)) {
      appender.append(in[0], (block * data[op.axis] + index) * length, length);
    }
  }
}

Results infer(const GatherElements& op, const Inputs& in) {
  in.expect(2);
  return {in[0].with(indexed_elements(in, op.axis))};
}

void evaluate(const Context& context, const GatherElements& op, Tensors in, Tensors out) {
  gather(select_elements(context, in[0].shape(), in[1], op.axis), in[0], out[0]);
}

Results infer(const GatherSlices& op, const Inputs& in) {
  in.expect(2);
  return {in[0].with(indexed_slices(in, op.batch_axes))};
}

void evaluate(const Context& context, const GatherSlices& op, Tensors in, Tensors out) {
  gather(select_slices(context, in[0].shape(), in[1], op.batch_axes), in[0], out[0]);
}

Results infer(const ScatterElements& op, const Inputs& in) {
  in.expect(3);
  check_updates(op.kind, in, indexed_elements(in, op.axis));
  return {in[0]};
}

void evaluate(const Context& context, const ScatterElements& op, Tensors in, Tensors out) {
  scatter(context, op.kind, select_elements(context, in[0].shape(), in[1], op.axis), in, out[0]);
}

Results infer(const ScatterSlices& op, const Inputs& in) {
  in.expect(3);
  check_updates(op.kind, in, indexed_slices(in, 0));
  return {in[0]};
}

void evaluate(const Context& context, const ScatterSlices& op, Tensors in, Tensors out) {
  scatter(context, op.kind, select_slices(context, in[0].shape(), in[1], 0), in, out[0]);
}

Results infer(const FindTrue& /*op*/, const Inputs& in) {
  in.expect(1);
  check_type(in[0], in[0].type == DataType::boolean);
  check_rank(in[0], 1);
  return {{DataType::int64, in[0].shape}, {DataType::int64, {1}}};
}

void evaluate(const Context& /*context*/, const FindTrue& /*op*/, Tensors in, Tensors out) {
  const std::span<const std::byte> flags = in[0].bytes();
  const std::span<int64_t> indices = out[0].mutable_values<int64_t>();
  int64_t count = 0;
  for (int64_t i = 0; i < std::ssize(flags); ++i) {
    if (flags[i] != std::byte{0}) indices[count++] = i;
  }
  std::ranges::fill(indices.subspan(count), 0);
  out[1].mutable_values<int64_t>()[0] = count;
}

Results infer(const Unique& /*op*/, const Inputs& in) {
  in.expect(1);
  check_rank(in[0], 2);
  check_not_per_channel(in[0]);
  const ValueInfo list{DataType::int64, {in[0].shape[0]}};
  return {list, list, list, {DataType::int64, {1}}};
}

void evaluate(const Context& context, const Unique& op, Tensors in, Tensors out) {
  std::vector<int64_t> leaders = context.workspace<int64_t>(out[1].size());
  std::vector<int64_t> firsts;
  visit_wide(in[0].type(),
             [&]<class Wide>(Wide) { firsts = group_rows<Wide>(context, in[0], leaders); });
  if (!op.sorted) std::ranges::sort(firsts, Interruptible(context, std::less()).ref());

  clear(out);
  store_all(context, out[0], firsts);
  const std::span groups = out[1].mutable_values<int64_t>();
  const std::span sizes = out[2].mutable_values<int64_t>();
  for (int64_t i = 0; i < std::ssize(firsts); ++i) groups[firsts[i]] = i;
  for (size_t row = 0; row < groups.size(); ++row) {
    groups[row] = groups[leaders[row]];
    ++sizes[groups[row]];
  }
  out[3].mutable_values<int64_t>()[0] = std::ssize(firsts);
}

Family indexing_family() {
  return family_of<Gather, GatherElements, GatherSlices, ScatterElements, ScatterSlices, FindTrue,
                   Unique>();
}

}  // namespace ulna::op
