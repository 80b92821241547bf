#include <algorithm>
#include <cmath>

#include "backends/cpu/kernels/unpacked.hpp"
#include "backends/cpu/products/layer.hpp"
#include "backends/cpu/rules.hpp"
#include "base/data_type.hpp"

namespace ulna::cpu {
namespace {

/// By elimination with partial pivoting, in double precision.
class Determinant final : public CpuWorkload {
 public:
  Determinant(const op::Determinant& /*op*/, const NodeView& node, const Target& target)
      : add_product_(target.kernels->unpacked.doubles.plain),
        type_(node.input_info().type),
        size_(node.input_info().shape.back()),
        count_(node.output_info().shape.elements()) {
    const auto elements = static_cast<double>(node.input_info().shape.elements());
    threads_ = std::min<int64_t>(target.threads_for(elements * static_cast<double>(size_)), count_);
    traits_.kernel = "elimination";
    reserve_shares(size_ * size_ * sizeof(double));
  }

 private:
  void compute(const Operands& operands) const override {
    const size_t element = size_of(type_);
    const auto visit = [&](int64_t first, int64_t count, int worker) {
      const std::span matrix(reinterpret_cast<double*>(share_of(operands, worker)), size_ * size_);
      for (int64_t i = first; i < first + count; ++i) {
        load_elements(type_, data_of(operands.inputs[0]) + i * matrix.size() * element, matrix);
        const double result = eliminate(operands.context, matrix.data());
        store_elements(type_, std::span(&result, 1), data_of(operands.outputs[0]) + i * element);
      }
    };
    parallel_ranges(operands.context, threads_, count_, 1, visit);
  }

  /// Takes a few columns at a time, so that the rest of the matrix is gone through less often.
  double eliminate(const Context& context, double* corner) const {
    constexpr int64_t block = 4;
    double product = 1;
    for (int64_t left = size_; product != 0; left -= block, corner += block * (size_ + 1)) {
      if (left > 64) context.check_cancelled();
      const int64_t width = std::min(block, left);
      for (int64_t column = 0; column < width && product != 0; ++column)
        product *= clear_column(corner, left, width, column);
      if (left <= block || product == 0) break;
      for (int64_t row = 1; row < block; ++row) add_rows(corner, {row, 1}, row, block, left);
      add_rows(corner, {block, left - block}, block, block, left);
    }
    return product;
  }

  /// Within the first `width` columns of what is `left`, and leaves there the multiples of the
  /// pivot's row that the other columns must gain. Gives the pivot, with the sign of any exchange.
  double clear_column(double* corner, int64_t left, int64_t width, int64_t column) const {
    double* const own = corner + column * size_;
    double* pivot = own;
    for (int64_t row = column + 1; row < left; ++row) {
      if (std::abs(corner[row * size_ + column]) > std::abs(pivot[column]))
        pivot = corner + row * size_;
    }
    if (pivot != own) std::swap_ranges(own, own + left, pivot);
    for (int64_t row = column + 1; row < left; ++row) {
      double* const other = corner + row * size_;
      other[column] /= -own[column];
      for (int64_t i = column + 1; i < width; ++i) other[i] += other[column] * own[i];
    }
    return pivot == own ? own[column] : -own[column];
  }

  /// Adds to `rows` their multiples of the first `depth` rows, in the columns from `first` to
  /// `end`.
  void add_rows(double* corner, Range rows, int64_t depth, int64_t first, int64_t end) const {
    const int64_t stride = size_ * static_cast<int64_t>(sizeof(double));
    double* const start = corner + rows.first * size_;
    add_product_({bytes_of(start), stride, bytes_of(corner + first), stride,
                  bytes_of(start + first), stride, rows.count, depth, end - first});
  }

  void (*add_product_)(const kernels::UnpackedProduct&);
  DataType type_;
  int64_t size_;
  int64_t count_;
};

}  // namespace

Rules determinant_rules() {
  return {rule_for<op::Determinant>(construct<Determinant>)};
}

}  // namespace ulna::cpu
