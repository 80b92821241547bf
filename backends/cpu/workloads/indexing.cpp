#include <cstring>
#include <utility>

#include "backends/cpu/loops.hpp"
#include "backends/cpu/rules.hpp"
#include "backends/cpu/workloads/combiners.hpp"
#include "ops/support/indices.hpp"

// Gathers and scatters. Indices are checked and turned into offsets a batch at a time, so that the
// loops which move the elements are the same for every way of indexing.

namespace ulna::cpu {
namespace {

constexpr int64_t batch_size = 512;

/// Of slices, in bytes.
using Offsets = std::span<const int64_t>;
using VisitOffsets = FunctionRef<void(Offsets)>;

/// A tensor of int32 or of int64.
class Indices {
 public:
  explicit Indices(const TensorHandle* handle)
      : shape(shape_of(handle)),
        data_(data_of(handle)),
        wide_(handle->info().type == DataType::int64) {}

  /// Makes each offset `start(i)` plus `stride` times an index. The indices begin at `first`, and
  /// are `step` apart. Throws if one is outside an axis of `extent`.
  template <class Start>
  void locate(std::span<int64_t> offsets, Start start, int64_t first, int64_t step, int64_t extent,
              int64_t stride) const {
    const int64_t count = std::ssize(offsets);
    const auto add = [=](const auto* index) {
#pragma GCC unroll 2
      for (int64_t i = 0; i < count; ++i) {
        const int64_t stated = index[first + i * step];
        const bool is_plain = static_cast<uint64_t>(stated) < static_cast<uint64_t>(extent);
        offsets[i] = start(i) + (is_plain ? stated : from_start(stated, extent)) * stride;
      }
    };
    wide_ ? add(reinterpret_cast<const int64_t*>(data_))
          : add(reinterpret_cast<const int32_t*>(data_));
  }

  const Shape& shape;

 private:
  [[gnu::cold]] static int64_t from_start(int64_t index, int64_t extent) {
    return op::checked_index(index, extent);
  }

  const std::byte* data_;
  bool wide_;
};

/// Visits the elements that the indices select, where each replaces its own place along `axis`.
void for_each_element(const Shape& data, int64_t bytes, const Indices& indices, int axis,
                      VisitOffsets visit) {
  Shape strides = dense_strides(data, bytes);
  const int64_t stride = std::exchange(strides[axis], 0);
  Loops outer(indices.shape, std::array{strides});
  const Loops::Axis columns = outer.take_innermost();
  const Loops::Axis rows = outer.take_innermost();

  std::array<int64_t, batch_size> batch;
  int64_t filled = 0;
  int64_t done = 0;
  for (int64_t block = 0; block < outer.count(); ++block) {
    const int64_t corner = outer.offsets(block)[0];
    for (int64_t row = 0; row < rows.extent; ++row) {
      for (int64_t column = 0; column < columns.extent;) {
        const int64_t count = std::min(columns.extent - column, batch_size - filled);
        const int64_t step = columns.strides[0];
        const int64_t first = corner + row * rows.strides[0] + column * step;
        const auto start = [=](int64_t i) { return first + i * step; };
        indices.locate(std::span(batch).subspan(filled, count), start, done, 1, data[axis], stride);
        column += count;
        done += count;
        filled = (filled + count) % batch_size;
        if (filled == 0) visit(batch);
      }
    }
  }
  visit(std::span(batch).first(filled));
}

/// Visits the slices that tuples of indices select.
void for_each_slice(const Shape& data, int64_t bytes, const Indices& indices, int batch_axes,
                    VisitOffsets visit) {
  const Shape strides = dense_strides(data, bytes);
  const int64_t depth = indices.shape.back();
  const int64_t tuples = indices.shape.elements(batch_axes, indices.shape.rank() - 1);
  std::array<int64_t, batch_size> batch;
  for (int64_t block = 0; block < data.elements(0, batch_axes); ++block) {
    for (int64_t first = 0; first < tuples; first += batch_size) {
      const std::span offsets = std::span(batch).first(std::min(batch_size, tuples - first));
      std::ranges::fill(offsets, batch_axes > 0 ? block * strides[batch_axes - 1] : 0);
      const auto so_far = [=](int64_t tuple) { return offsets[tuple]; };
      for (int i = 0; i < depth; ++i) {
        indices.locate(offsets, so_far, (block * tuples + first) * depth + i, depth,
                       data[batch_axes + i], strides[batch_axes + i]);
      }
      visit(offsets);
    }
  }
}

/// Copies slices of `bytes` between their offsets in `spread` and their places in `dense`.
template <bool Scatters>
void move_slices(std::byte* spread, Offsets offsets, int64_t bytes, std::byte* dense) {
  const auto move = [=](auto size) {
    std::byte* next = dense;
#pragma GCC unroll 2
    for (const int64_t offset : offsets) {
      Scatters ? std::memcpy(spread + offset, next, size)
               : std::memcpy(next, spread + offset, size);
      next += size;
    }
  };
  // Single elements go as moves, and not as calls.
  switch (bytes) {
    case 1: return move(std::integral_constant<int64_t, 1>());
    case 2: return move(std::integral_constant<int64_t, 2>());
    case 4: return move(std::integral_constant<int64_t, 4>());
    case 8: return move(std::integral_constant<int64_t, 8>());
    default: return move(bytes);
  }
}

class Gather final : public CpuWorkload {
 public:
  Gather(const op::Gather& op, const NodeView& node, const Target& target)
      : op_(op), target_(target), bytes_(size_of(node.input_info().type)) {
    traits_ = {.kernel = "gather", .follows_extents = true};
  }

 private:
  void compute(const Operands& operands) const override {
    const Shape& data = shape_of(operands.inputs[0]);
    const Indices indices(operands.inputs[1]);
    const int64_t tables = data.elements(op_.batch_axes, op_.axis);
    const int64_t slice = data.elements(op_.axis + 1, data.rank()) * bytes_;
    const int64_t count = indices.shape.elements(op_.batch_axes, indices.shape.rank());
    std::array<int64_t, batch_size> batch;
    for (int64_t block = 0; block < data.elements(0, op_.batch_axes); ++block) {
      for (int64_t first = 0; first < count; first += batch_size) {
        const std::span offsets = std::span(batch).first(std::min(batch_size, count - first));
        indices.locate(
            offsets, [](int64_t) { return 0; }, block * count + first, 1, data[op_.axis], slice);
        // A slice whose start is known only at run time comes here.
        const auto skips = [&](int64_t a, int64_t b) { return b - a != slice; };
        const bool is_run = std::ranges::adjacent_find(offsets, skips) == offsets.end();
        const int64_t size = is_run ? slice * std::ssize(offsets) : slice;
        const Offsets moved = is_run ? offsets.first(1) : offsets;
        const double cycles = static_cast<double>(tables * std::ssize(moved) * (16 + size)) / 16;
        parallel_ranges(operands.context, target_.threads_for(cycles), tables, 1,
                        [&](int64_t start, int64_t n, int) {
                          for (int64_t table = block * tables + start; n > 0; --n, ++table) {
                            move_slices<false>(
                                data_of(operands.inputs[0]) + table * data[op_.axis] * slice, moved,
                                size,
                                data_of(operands.outputs[0]) + (table * count + first) * slice);
                          }
                        });
      }
    }
  }

  op::Gather op_;
  Target target_;
  int64_t bytes_;
};

/// Which parts of input 0 the indices in input 1 select.
struct Selection {
  /// Single elements along this axis, or else slices.
  std::optional<int> axis;
  int batch_axes = 0;

  /// The number of elements in each part.
  int64_t length(const Operands& operands) const {
    const Shape& data = shape_of(operands.inputs[0]);
    const auto depth = static_cast<int>(shape_of(operands.inputs[1]).back());
    return axis ? 1 : data.elements(batch_axes + depth, data.rank());
  }

  void for_each(const Operands& operands, int64_t bytes, VisitOffsets visit) const {
    const Shape& data = shape_of(operands.inputs[0]);
    const Indices indices(operands.inputs[1]);
    axis ? for_each_element(data, bytes, indices, *axis, visit)
         : for_each_slice(data, bytes, indices, batch_axes, visit);
  }
};

class GatherSelection final : public CpuWorkload {
 public:
  GatherSelection(const Selection& selection, DataType type)
      : selection_(selection), bytes_(size_of(type)) {
    traits_ = {.kernel = "gather", .follows_extents = true};
  }

 private:
  void compute(const Operands& operands) const override {
    const int64_t slice = selection_.length(operands) * bytes_;
    std::byte* to = data_of(operands.outputs[0]);
    selection_.for_each(operands, bytes_, [&](Offsets offsets) {
      move_slices<false>(data_of(operands.inputs[0]), offsets, slice, to);
      to += offsets.size() * slice;
    });
  }

  Selection selection_;
  int64_t bytes_;
};

/// One thread does it all, since updates apply in order.
class Scatter final : public CpuWorkload {
 public:
  /// Without a combiner, updates replace.
  Scatter(const Selection& selection, const Combiner* combiner, DataType type)
      : selection_(selection), combiner_(combiner), bytes_(size_of(type)) {
    traits_ = {.kernel = "scatter", .in_place = {0}, .follows_extents = true};
  }

 private:
  void compute(const Operands& operands) const override {
    std::byte* const to = data_of(operands.outputs[0]);
    if (const std::byte* from = data_of(operands.inputs[0]); from != to)
      std::memcpy(to, from, shape_of(operands.inputs[0]).elements() * bytes_);
    if (replaces_words_of_a_line(operands)) return replace_words(operands);
    const int64_t length = selection_.length(operands);
    const int64_t slice = length * bytes_;
    std::byte* updates = data_of(operands.inputs[2]);
    selection_.for_each(operands, bytes_, [&](Offsets offsets) {
      if (combiner_ == nullptr) {
        move_slices<true>(to, offsets, slice, updates);
      } else if (length == 1) {
        combiner_->scatter(updates, offsets, to);
      } else {
        for (size_t i = 0; i < offsets.size(); ++i)
          combiner_->pairs(to + offsets[i], updates + i * slice, to + offsets[i], length);
      }
      updates += offsets.size() * slice;
    });
  }

  /// An index is then an offset, and listing those would take as long as the updates do.
  bool replaces_words_of_a_line(const Operands& operands) const {
    return selection_.axis && combiner_ == nullptr && bytes_ == 4 &&
           shape_of(operands.inputs[0]).rank() == 1 &&
           operands.inputs[1]->info().type == DataType::int64;
  }

  static void replace_words(const Operands& operands) {
    const int64_t extent = shape_of(operands.inputs[0])[0];
    const std::span indices(data_of<const int64_t>(operands.inputs[1]),
                            shape_of(operands.inputs[1])[0]);
    std::byte* const to = data_of(operands.outputs[0]);
    const std::byte* update = data_of(operands.inputs[2]);
    for (const int64_t index : indices) {
      const bool is_plain = static_cast<uint64_t>(index) < static_cast<uint64_t>(extent);
      std::memcpy(to + 4 * (is_plain ? index : op::checked_index(index, extent)), update, 4);
      update += 4;
    }
  }

  Selection selection_;
  const Combiner* combiner_;
  int64_t bytes_;
};

WorkloadPointer make_scatter(ScatterKind kind, const Selection& selection, DataType type) {
  if (kind == ScatterKind::replace) return std::make_unique<Scatter>(selection, nullptr, type);
  BinaryKind operation = kind == ScatterKind::add ? BinaryKind::add : BinaryKind::multiply;
  if (kind == ScatterKind::minimum) operation = BinaryKind::minimum;
  if (kind == ScatterKind::maximum) operation = BinaryKind::maximum;
  const Combiner* combiner = combiner_of(operation, type);
  return combiner ? std::make_unique<Scatter>(selection, combiner, type) : nullptr;
}

class FindTrue final : public CpuWorkload {
 public:
  FindTrue() { traits_ = {.kernel = "find", .follows_extents = true}; }

 private:
  void compute(const Operands& operands) const override {
    const auto* flags = data_of<const uint8_t>(operands.inputs[0]);
    const int64_t total = shape_of(operands.inputs[0])[0];
    auto* const indices = data_of<int64_t>(operands.outputs[0]);
    int64_t count = 0;
    for (int64_t first = 0; first < total; first += 8) {
      // Most masks are sparse.
      uint64_t eight = 1;
      if (first + 8 <= total) std::memcpy(&eight, flags + first, sizeof eight);
      if (eight == 0) continue;
      for (int64_t i = first; i < std::min(first + 8, total); ++i) {
        indices[count] = i;
        count += flags[i] != 0 ? 1 : 0;
      }
    }
    std::fill(indices + count, indices + total, 0);
    *data_of<int64_t>(operands.outputs[1]) = count;
  }
};

WorkloadPointer make(const NodeView& node, const Target& target) {
  const DataType type = node.input_info().type;
  if (const auto* op = node.as<op::Gather>()) return std::make_unique<Gather>(*op, node, target);
  if (const auto* op = node.as<op::GatherElements>())
    return std::make_unique<GatherSelection>(Selection{op->axis}, type);
  if (const auto* op = node.as<op::GatherSlices>())
    return std::make_unique<GatherSelection>(Selection{{}, op->batch_axes}, type);
  if (const auto* op = node.as<op::ScatterElements>())
    return make_scatter(op->kind, {op->axis}, type);
  if (const auto* op = node.as<op::ScatterSlices>()) return make_scatter(op->kind, {}, type);
  return std::make_unique<FindTrue>();
}

}  // namespace

Rules indexing_rules() {
  return rules_for<op::Gather, op::GatherElements, op::GatherSlices, op::ScatterElements,
                   op::ScatterSlices, op::FindTrue>(make);
}

}  // namespace ulna::cpu
