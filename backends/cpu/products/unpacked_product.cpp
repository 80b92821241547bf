#include <cstring>

#include "backends/cpu/kernels/unpacked.hpp"
#include "backends/cpu/products/batched_product.hpp"
#include "backends/cpu/rules.hpp"
#include "base/data_type.hpp"

namespace ulna::cpu {
namespace {

using UnpackedKernel = void (*)(const kernels::UnpackedProduct&);

/// For unsigned `T`, whose low bits are those of a signed sum too.
template <class T, bool Transposed>
void multiply_plain_integers(const kernels::UnpackedProduct& call) {
  for (int64_t row = 0; row < call.rows; ++row) {
    const auto* a = reinterpret_cast<const T*>(call.a + row * call.a_stride);
    auto* sums = reinterpret_cast<T*>(call.sums + row * call.sums_stride);
    const int64_t length = Transposed ? call.depth : call.columns;
    for (int64_t line = 0; line < (Transposed ? call.columns : call.depth); ++line) {
      const auto* b = reinterpret_cast<const T*>(call.b + line * call.b_stride);
      T number = Transposed ? sums[line] : a[line];
      for (int64_t i = 0; i < length; ++i)
        Transposed ? number += a[i] * b[i] : sums[i] += number * b[i];
      if (Transposed) sums[line] = number;
    }
  }
}

UnpackedKernel unpacked_kernel(DataType type, bool transposed, const kernels::Kernels& set) {
  using Orders = kernels::UnpackedKernels::Orders;
  constexpr Orders words{multiply_plain_integers<uint32_t, false>,
                         multiply_plain_integers<uint32_t, true>};
  constexpr Orders longs{multiply_plain_integers<uint64_t, false>,
                         multiply_plain_integers<uint64_t, true>};
  const bool is_long = size_of(type) == 8;
  const Orders& floats = is_long ? set.unpacked.doubles : set.unpacked.floats;
  const Orders& orders = is_float(type) ? floats : is_long ? longs : words;
  return transposed ? orders.transposed : orders.plain;
}

/// Shares blocks of the result between threads. Each starts as the bias.
class UnpackedProduct final : public CpuWorkload {
 public:
  UnpackedProduct(const op::MatMul& op, const NodeView& node, const Target& target)
      : batch_(node),
        size_(static_cast<int64_t>(size_of(node.input_info().type))),
        depth_(node.input_info().shape.back()),
        columns_(node.output_info().shape.back()),
        transposed_(op.transposed_b || columns_ == 1),
        bounds_(op.bounds),
        kernel_(unpacked_kernel(node.input_info().type, transposed_, *target.kernels)) {
    const double products =
        static_cast<double>(node.output_info().shape.elements()) * static_cast<double>(depth_);
    threads_ = target.threads_for(products / 4);
    traits_.kernel = "unpacked";
    // A block of sums should stay in the first-level cache.
    block_rows_ = std::min<int64_t>(batch_.rows(), columns_ == 1 ? 256 : 8);
    const int64_t shares =
        batch_.count() * ceil_div(batch_.rows(), block_rows_) < threads_ ? threads_ : 1;
    block_columns_ =
        round_up(std::min(ceil_div(columns_, shares), 16384 / size_ / block_rows_), 16);
  }

 private:
  void compute(const Operands& operands) const override {
    const int64_t down = ceil_div(batch_.rows(), block_rows_);
    const int64_t across = ceil_div(columns_, block_columns_);
    const int64_t blocks = down * across;
    const auto visit = [&](int64_t first, int64_t count, int) {
      for (int64_t task = first; task < first + count; ++task) {
        if (task % 64 == 63) operands.context.check_cancelled();
        const int64_t block = blocks == 1 ? 0 : task % blocks;
        const int64_t row = block == 0 ? 0 : block % down * block_rows_;
        const int64_t column = block == 0 ? 0 : block / down * block_columns_;
        multiply(operands, blocks == 1 ? task : task / blocks,
                 {row, std::min(block_rows_, batch_.rows() - row)},
                 {column, std::min(block_columns_, columns_ - column)});
      }
    };
    parallel_ranges(operands.context, threads_, batch_.count() * blocks, 1, visit);
  }

  void multiply(const Operands& operands, int64_t pair, Range rows, Range columns) const {
    const int64_t a_row = batch_.a_of(pair) * batch_.rows() + rows.first;
    const int64_t b_first =
        batch_.b_of(pair) * depth_ * columns_ + columns.first * (transposed_ ? depth_ : 1);
    const int64_t first_sum = (pair * batch_.rows() + rows.first) * columns_ + columns.first;
    kernels::UnpackedProduct call{.a = data_of(operands.inputs[0]) + a_row * depth_ * size_,
                                  .a_stride = depth_ * size_,
                                  .b = data_of(operands.inputs[1]) + b_first * size_,
                                  .b_stride = (transposed_ ? depth_ : columns_) * size_,
                                  .sums = data_of(operands.outputs[0]) + first_sum * size_,
                                  .sums_stride = columns_ * size_,
                                  .rows = rows.count,
                                  .depth = depth_,
                                  .columns = columns.count};
    const std::byte* const bias =
        operands.inputs.size() > 2 ? data_of(operands.inputs[2]) : nullptr;
    for (int64_t row = 0; row < rows.count; ++row) {
      std::byte* const sums = call.sums + row * call.sums_stride;
      bias != nullptr ? std::memcpy(sums, bias + columns.first * size_, columns.count * size_)
                      : std::memset(sums, 0, columns.count * size_);
    }
    if (columns_ == 1) {
      // The column is one row too, and the rows of `a` can then be read side by side.
      std::swap(call.a, call.b);
      std::swap(call.rows, call.columns);
    }
    kernel_(call);
    if (bounds_.unbounded()) return;
    size_ == sizeof(float) ? clamp<float>(call) : clamp<double>(call);
  }

  /// NaN passes through.
  template <class T>
  void clamp(const kernels::UnpackedProduct& call) const {
    const auto min = static_cast<T>(bounds_.min);
    const auto max = static_cast<T>(bounds_.max);
    for (int64_t row = 0; row < call.rows; ++row) {
      for (T& sum :
           std::span(reinterpret_cast<T*>(call.sums + row * call.sums_stride), call.columns))
        sum = std::min(std::max(sum, min), max);
    }
  }

  MatrixBatch batch_;
  int64_t size_;
  int64_t depth_;
  int64_t columns_;
  bool transposed_;
  Bounds bounds_;
  UnpackedKernel kernel_;
  int64_t block_rows_;
  int64_t block_columns_;
};

}  // namespace

WorkloadPointer make_unpacked_product(const op::MatMul& op, const NodeView& node,
                                      const Target& target) {
  if (!is_float(node.input_info().type) && !op.bounds.unbounded()) return make_plain(node);
  return std::make_unique<UnpackedProduct>(op, node, target);
}

}  // namespace ulna::cpu
