#include "program/sequences.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

#include "base/data_type.hpp"
#include "base/tensor_info.hpp"
#include "graph/axes.hpp"

namespace ulna {
namespace {

std::vector<int64_t> integers_in(const Context& context, const Binding& binding) {
  const Tensor tensor = binding.elements(context);
  std::vector<int64_t> integers = context.workspace<int64_t>(tensor.size());
  load_elements(tensor.type(), tensor.bytes().data(), integers);
  return integers;
}

int64_t integer_in(const Context& context, const Binding& binding) {
  const Tensor tensor = binding.elements(context);
  check_model(tensor.size() == 1, "it needs one integer, but got {}", tensor.info());
  int64_t integer = 0;
  load_elements(tensor.type(), tensor.bytes().data(), {&integer, 1});
  return integer;
}

/// That which `given` holds, or `last` if it is empty.
int64_t position_in(const Context& context, const Sequence& items, std::span<const Binding> given,
                    int64_t last) {
  return sequence_position(given.empty() ? last : integer_in(context, given[0]), items.size(),
                           last);
}

void add_item(const Context& context, const SequenceOp& op, Sequence& items, int64_t position,
              Binding item) {
  const DataType type = item.info().type;
  if (items.size() > 0 && !op.mixes) {
    check_model(type == items[0].info().type, "a sequence of {} can't hold {}",
                items[0].info().type, item.info());
  }
  // A stage would be planned again for each constant that it met.
  if (item.constant() != nullptr) item = Binding(item.elements(context));
  items.insert(context, position, std::move(item));
}

std::vector<int64_t> part_sizes(const Context& context, int64_t extent,
                                std::span<const Binding> given) {
  if (!given.empty() && given[0].info().shape.rank() > 0) {
    std::vector<int64_t> sizes = integers_in(context, given[0]);
    int64_t total = 0;
    for (const int64_t size : sizes) {
      check_model(size >= 0, "it can't split into parts of {}", size);
      total = checked_add(total, size);
    }
    check_model(total == extent, "its parts add up to {}, and not to {}", total, extent);
    return sizes;
  }
  const int64_t size = given.empty() ? 1 : integer_in(context, given[0]);
  check_model(size > 0, "it can't split into parts of {}", size);
  const int64_t count = ceil_div(extent, size);
  context.require_room(count, sizeof(Binding));
  std::vector<int64_t> sizes(count, size);
  if (count > 0) sizes.back() = extent - (count - 1) * size;
  return sizes;
}

/// Rows of bytes, which lie `stride` apart.
template <class Byte>
struct Rows {
  Byte* first;
  size_t stride;
};

void copy_rows(Rows<const std::byte> from, Rows<std::byte> to, int64_t count, size_t width) {
  for (int64_t row = 0; width > 0 && row < count; ++row)
    std::copy_n(from.first + row * from.stride, width, to.first + row * to.stride);
}

/// The tensor's elements, with those of each part together and the parts in order.
Binding parts_in_order(const Context& context, StoragePool& pool, const Binding& whole, int axis,
                       std::span<const int64_t> sizes) {
  if (whole.is_described()) return whole;
  const Tensor x = whole.elements(context);
  const int64_t rows = x.size() == 0 ? 1 : x.shape().elements(0, axis);
  if (rows == 1) return whole.constant() != nullptr ? Binding(x) : whole;

  Binding parts = Binding::allocate(context, pool, x.info());
  const size_t stride = x.bytes().size() / rows;
  const std::byte* from = x.bytes().data();
  std::byte* to = parts.tensor()->mutable_bytes().data();
  for (const int64_t size : sizes) {
    const size_t width = stride / x.shape()[axis] * size;
    copy_rows({from, stride}, {to, width}, rows, width);
    from += width;
    to += width * rows;
    context.check_cancelled();
  }
  return parts;
}

Sequence split_tensor(const Context& context, StoragePool& pool, const SequenceOp& op,
                      std::span<const Binding> operands) {
  const TensorInfo& info = operands[0].info();
  const int axis = lower::checked_axis(op.axis, info.shape.rank());
  const std::vector<int64_t> sizes = part_sizes(context, info.shape[axis], operands.subspan(1));
  const Binding parts = parts_in_order(context, pool, operands[0], axis, sizes);

  Axes free;
  for (int i = 0; i < info.shape.rank(); ++i) {
    const bool is_free = i == axis ? operands.size() > 1 : operands[0].free_axes().contains(i);
    if (is_free) free.insert(op.stacks && i > axis ? i - 1 : i);
  }
  Sequence items;
  size_t offset = 0;
  for (const int64_t size : sizes) {
    TensorInfo part = info;
    part.shape[axis] = size;
    if (op.stacks) part.shape.erase(axis);
    items.insert(context, items.size(), parts.part(part, offset).with_free_axes(free));
    offset += part.bytes();
    context.check_cancelled();
  }
  return items;
}

/// The shape of an item as a part of the result.
Shape as_part(const Binding& item, const SequenceOp& op) {
  Shape shape = item.info().shape;
  if (op.stacks) shape.insert(lower::checked_axis(op.axis, shape.rank() + 1), 1);
  return shape;
}

Binding join_items(const Context& context, StoragePool& pool, const SequenceOp& op,
                   const Sequence& items) {
  check_model(items.size() > 0, "its sequence is empty");
  Shape shape = as_part(items[0], op);
  const int axis = lower::checked_axis(op.axis, shape.rank());
  shape[axis] = 0;
  Axes free = Axes::only(axis);
  bool is_described = false;
  for (int64_t i = 0; i < items.size(); ++i) {
    Shape part = as_part(items[i], op);
    const bool same_rank = part.rank() == shape.rank();
    const int64_t extent = same_rank ? std::exchange(part[axis], shape[axis]) : 0;
    check_model(part == shape, "can't join {} and {} along axis {}", items[0].info(),
                items[i].info(), axis);
    shape[axis] = checked_add(shape[axis], extent);
    is_described |= items[i].is_described();
    for (int own = 0; own < items[i].info().shape.rank(); ++own) {
      if (items[i].free_axes().contains(own)) free.insert(op.stacks && own >= axis ? own + 1 : own);
    }
  }
  const TensorInfo info = with_shape(items[0].info(), shape);
  if (is_described) return Binding(Value{info}).with_free_axes(free);

  Binding joined = Binding::allocate(context, pool, info).with_free_axes(free);
  const std::span<std::byte> bytes = joined.tensor()->mutable_bytes();
  const int64_t rows = bytes.empty() ? 1 : shape.elements(0, axis);
  std::byte* to = bytes.data();
  for (int64_t i = 0; i < items.size(); ++i) {
    const std::span<const std::byte> from = items[i].tensor()->bytes();
    const size_t width = from.size() / rows;
    const size_t stride = bytes.size() / rows;
    copy_rows({from.data(), width}, {to, stride}, rows, width);
    to += width;
    context.check_cancelled();
  }
  return joined;
}

}  // namespace

Binding apply(const Context& context, StoragePool& pool, const SequenceOp& op,
              std::span<Binding> operands) {
  using enum SequenceOp::Kind;
  Sequence items = op.reads_sequence() ? std::move(operands[0]).sequence() : Sequence();
  const int64_t size = items.size();
  switch (op.kind) {
    case construct:
      for (Binding& item : operands) add_item(context, op, items, items.size(), std::move(item));
      break;
    case split: items = split_tensor(context, pool, op, operands); break;
    case insert:
      add_item(context, op, items, position_in(context, items, operands.subspan(2), size),
               std::move(operands[1]));
      break;
    case erase:
      items.erase(context, position_in(context, items, operands.subspan(1), size - 1));
      break;
    case at: return items[position_in(context, items, operands.subspan(1), size - 1)];
    case length: {
      Binding count = Binding::allocate(context, pool, {DataType::int64});
      count.tensor()->mutable_values<int64_t>()[0] = size;
      return count;
    }
    case concat: return join_items(context, pool, op, items);
  }
  return Binding(std::move(items));
}

}  // namespace ulna
