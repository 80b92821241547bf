#include "formats/tflite/weights.hpp"

#include <algorithm>
#include <cstring>

#include <ulna/backend/context.hpp>

#include "base/arithmetic.hpp"
#include "base/data_type.hpp"
#include "base/fail.hpp"
#include "graph/block_matrix.hpp"

namespace ulna::tflite {
namespace {

/// A checked `SparseLayout`, with what each level's index means in the dense tensor.
class SparseTree {
 public:
  SparseTree(SparseLayout layout, const Shape& shape) : levels_(std::move(layout.levels)) {
    const size_t depth = shape.rank() + layout.blocked_axes.size();
    check_model(std::ssize(layout.blocked_axes) <= shape.rank() && layout.order.size() == depth &&
                    levels_.size() == depth,
                "its sparse layout doesn't have one level for each axis");
    const std::vector<Axis> axes = expanded_axes(layout, shape);
    for (size_t i = 0; i < depth; ++i) {
      const int32_t axis = layout.order[i];
      check_model(axis >= 0 && axis < depth && std::ranges::count(layout.order, axis) == 1,
                  "the levels of its sparse layout are not an order of its axes");
      strides_.push_back(axes[axis].stride);
      leaves_ = count_children(levels_[i], leaves_, axes[axis].extent);
    }
  }

  int64_t leaves() const { return leaves_; }

  void scatter(const std::byte* leaves, size_t element, std::byte* dense, size_t level = 0,
               int64_t node = 0) const {
    if (level == levels_.size()) {
      std::memcpy(dense, leaves + node * element, element);
      return;
    }
    const SparseLayout::Level& here = levels_[level];
    const int64_t first = here.compressed ? here.segments[node] : node * here.extent;
    const int64_t last = here.compressed ? here.segments[node + 1] : first + here.extent;
    for (int64_t child = first; child < last; ++child) {
      const int64_t index = here.compressed ? here.indices[child] : child - first;
      scatter(leaves, element, dense + index * strides_[level] * element, level + 1, child);
    }
  }

 private:
  struct Axis {
    int64_t extent;
    int64_t stride;
  };

  /// The tensor's axes, counted in blocks, and then the axes within a block.
  std::vector<Axis> expanded_axes(const SparseLayout& layout, const Shape& shape) const {
    const Shape strides = dense_strides(shape);
    std::vector<Axis> axes(shape.rank());
    for (int axis = 0; axis < shape.rank(); ++axis) axes[axis] = {shape[axis], strides[axis]};
    for (const int32_t axis : layout.blocked_axes) {
      const size_t level = std::ranges::find(layout.order, std::ssize(axes)) - layout.order.begin();
      check_model(axis >= 0 && axis < shape.rank() && level < levels_.size(),
                  "its sparse layout has blocks along an axis that it lacks");
      const int64_t size = levels_[level].extent;
      const Axis whole = axes[axis];
      check_model(size > 0 && whole.extent % size == 0, "blocks of {} don't tile {}", size, shape);
      axes[axis] = {whole.extent / size, whole.stride * size};
      axes.push_back({size, whole.stride});
    }
    return axes;
  }

  static int64_t count_children(const SparseLayout::Level& level, int64_t nodes, int64_t extent) {
    if (!level.compressed) {
      check_model(level.extent == extent,
                  "a dense level of its sparse layout has extent {}, not {}", level.extent, extent);
      return checked_mul(nodes, extent);
    }
    const auto inside = [&](int32_t index) { return index >= 0 && index < extent; };
    check_model(std::ssize(level.segments) > nodes && level.segments.front() == 0 &&
                    std::ranges::is_sorted(level.segments) &&
                    level.segments[nodes] <= std::ssize(level.indices) &&
                    std::ranges::all_of(level.indices, inside),
                "its sparse layout has an index out of range");
    return level.segments[nodes];
  }

  std::vector<SparseLayout::Level> levels_;
  std::vector<int64_t> strides_;
  int64_t leaves_ = 1;
};

std::vector<double> elements_of(const Context& context, const Value& value) {
  std::vector<double> numbers = context.workspace<double>(value.info.shape.elements());
  load_elements(value.info.type, value.constant.get(context).bytes.data(), numbers);
  return numbers;
}

/// For a matrix with its blocks along its rows, in a form that products and gathers can see
/// through.
Constant dequantized_rows(const Value& stored, BlockMatrix::Layout layout, const Value& scales,
                          const std::optional<Value>& zero_points) {
  Builder builder{Context()};
  const Shape& shape = stored.info.shape;
  const auto term = [&](const Value& value, const Shape& extents) {
    return Term(builder, builder.constant({value.info.type, extents}, value.constant));
  };
  const Shape blocks{shape[0], shape[1] / layout.block};
  const BlockMatrix matrix = BlockMatrix::of_integers(
      term(stored, shape), layout, term(scales, blocks).cast(DataType::float32),
      zero_points ? term(*zero_points, blocks) : Term());
  return builder[matrix.dequantize()].constant;
}

/// Which block holds the first element of a row along the last axis.
int64_t first_block(int64_t row, const Shape& shape, const Shape& block) {
  int64_t index = 0;
  int64_t stride = shape.back() / block.back();
  for (int axis = shape.rank() - 2; axis >= 0; --axis) {
    index += row % shape[axis] / block[axis] * stride;
    row /= shape[axis];
    stride *= shape[axis] / block[axis];
  }
  return index;
}

}  // namespace

Constant densified(const Constant& leaves, const TensorInfo& info, SparseLayout layout) {
  const size_t size = info.bytes();
  if (size == 0) return Constant::copy_of({});
  const auto bytes = [](const std::vector<int32_t>& list) {
    return std::as_bytes(std::span(list));
  };
  Key key = leaves.key().with("densified", info, bytes(layout.order), bytes(layout.blocked_axes));
  for (const SparseLayout::Level& level : layout.levels) {
    key = key.with(level.compressed, level.extent, bytes(level.segments), bytes(level.indices));
  }
  const auto tree = std::make_shared<const SparseTree>(std::move(layout), info.shape);
  const size_t element = size_of(info.type);
  check_model(leaves.size() / element >= tree->leaves(),
              "its sparse layout has {} elements, but its buffer has {}", tree->leaves(),
              leaves.size() / element);
  return Constant::derived(key, size, [=](const Context& context, std::span<std::byte> memory) {
    std::ranges::fill(memory, std::byte{0});
    tree->scatter(leaves.get(context).bytes.data(), element, memory.data());
  });
}

Constant dequantized_blocks(const Value& stored, int bits, const Shape& block, const Value& scales,
                            const std::optional<Value>& zero_points) {
  const Shape shape = stored.info.shape;
  check_model(block.rank() == shape.rank(), "blocks of {} don't tile {}", block, shape);
  for (int axis = 0; axis < shape.rank(); ++axis) {
    check_model(block[axis] > 0 && shape[axis] % block[axis] == 0, "blocks of {} don't tile {}",
                block, shape);
  }
  const int64_t blocks = shape.elements() / block.elements();
  check_model(scales.info.shape.elements() == blocks &&
                  (!zero_points || zero_points->info.shape.elements() == blocks),
              "it doesn't have a scale and a zero point for each of its {} blocks", blocks);
  if (shape.rank() == 2 && block[0] == 1 && is_8_bit(stored.info.type)) {
    return dequantized_rows(stored, {bits, block[1]}, scales, zero_points);
  }

  const auto fill = [=](const Context& context, std::span<std::byte> memory) {
    const std::vector<double> scale = elements_of(context, scales);
    const std::vector<double> zero =
        zero_points ? elements_of(context, *zero_points) : std::vector<double>(blocks);
    const Buffer source = stored.constant.get(context);
    std::vector<double> row = context.workspace<double>(shape.back());
    for (int64_t at = 0; at < shape.elements(); at += shape.back()) {
      load_elements(stored.info.type, &source.bytes[at * size_of(stored.info.type)], row);
      const int64_t first = first_block(at / shape.back(), shape, block);
      for (size_t i = 0; i < row.size(); ++i) {
        const size_t index = first + i / block.back();
        row[i] = (row[i] - zero[index]) * scale[index];
      }
      store_elements(DataType::float32, row, &memory[at * sizeof(float)]);
    }
  };
  Key key =
      stored.constant.key().with("blocks", stored.info, block, scales.constant.key(), scales.info);
  if (zero_points) key = key.with(zero_points->constant.key(), zero_points->info);
  return Constant::derived(key, TensorInfo{DataType::float32, shape}.bytes(), fill);
}

}  // namespace ulna::tflite
