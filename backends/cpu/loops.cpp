#include "backends/cpu/loops.hpp"

namespace ulna::cpu {

Loops::Loops(const Shape& shape, std::span<const Shape> strides) {
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (shape[axis] == 1) continue;
    Axis next{shape[axis]};
    bool continues = rank_ > 0;
    for (size_t i = 0; i < strides.size(); ++i) {
      next.strides[i] = strides[i][axis];
      continues = continues && axes_[rank_ - 1].strides[i] == next.strides[i] * next.extent;
    }
    if (continues) next.extent *= axes_[--rank_].extent;
    axes_[rank_++] = next;
  }
}

Loops::Axis Loops::take(int axis) {
  if (rank_ == 0) return {};
  const Axis taken = axes_[axis];
  std::copy(axes_.begin() + axis + 1, axes_.begin() + rank_, axes_.begin() + axis);
  --rank_;
  return taken;
}

int64_t Loops::count() const {
  int64_t total = 1;
  for (int axis = 0; axis < rank_; ++axis) total *= axes_[axis].extent;
  return total;
}

Loops::Offsets Loops::offsets(int64_t index) const {
  Offsets result{};
  for (int axis = rank_ - 1; axis >= 0; --axis) {
    const Axis& loop = axes_[axis];
    int64_t position = index;
    if (axis > 0) {
      position = index % loop.extent;
      index /= loop.extent;
    }
    for (int i = 0; i < max_operands; ++i) result[i] += position * loop.strides[i];
  }
  return result;
}

StridedCopy::StridedCopy(const Shape& shape, const Shape& from, const Shape& to,
                         int64_t element_bytes, const Target& target)
    : kernel_(target.kernels->moves.copy),
      threads_(target.threads_for(static_cast<double>(shape.elements() * element_bytes) / 16)),
      outer_(shape, std::array{from, to}) {
  const auto dense_axis = [&](int operand, int64_t bytes) {
    int axis = outer_.rank() - 1;
    while (axis >= 0 && outer_[axis].strides[operand] != bytes) --axis;
    return axis;
  };
  int64_t run = element_bytes;
  if (const int axis = dense_axis(1, run); axis >= 0 && outer_[axis].strides[0] == run) {
    run *= outer_.take(axis).extent;
  }

  transposes_ =
      run == element_bytes && run <= 4 && dense_axis(0, run) >= 0 && dense_axis(1, run) >= 0;
  if (transposes_) {
    const kernels::Moves& moves = target.kernels->moves;
    kernel_ = run == 1   ? moves.transpose_bytes
              : run == 2 ? moves.transpose_shorts
                         : moves.transpose;
    const Loops::Axis rows = outer_.take(dense_axis(1, run));
    const Loops::Axis columns = outer_.take(dense_axis(0, run));
    block_ = {nullptr, rows.strides[0], nullptr, columns.strides[1], rows.extent, columns.extent};
    splits_columns_ = columns.extent > rows.extent;
    split_ = splits_columns_ ? columns : rows;
  } else if (outer_.rank() == 0) {
    block_.rows = 1;
    splits_columns_ = true;
    split_ = {run, {1, 1}};
  } else {
    // A short innermost loop would spend its time on calls.
    const int last = outer_.rank() - 1;
    if (last > 0 && outer_[last].extent < 8 && outer_[last - 1].extent >= 8)
      short_ = outer_.take_innermost();
    split_ = outer_.take_innermost();
    block_ = {nullptr, split_.strides[0], nullptr, split_.strides[1], 0, run};
  }
}

void StridedCopy::operator()(const Context& context, const std::byte* from, std::byte* to) const {
  const int64_t grain = transposes_ || splits_columns_ ? 64 : 1;
  // The passes over a short axis share a few rows at a time, while those are in the cache.
  const int64_t batch = short_.extent > 1 ? 256 : split_.extent;
  outer_.for_each_block(
      context, threads_, split_, grain, [&](const Loops::Offsets& offsets, int64_t count) {
        kernels::Block block = block_;
        for (int64_t first = 0; first < count; first += batch) {
          (splits_columns_ ? block.columns : block.rows) = std::min(batch, count - first);
          for (int64_t i = 0; i < short_.extent; ++i) {
            block.from = from + offsets[0] + first * split_.strides[0] + i * short_.strides[0];
            block.to = to + offsets[1] + first * split_.strides[1] + i * short_.strides[1];
            kernel_(block);
          }
        }
      });
}

}  // namespace ulna::cpu
