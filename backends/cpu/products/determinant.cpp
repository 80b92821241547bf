#include <algorithm>
#include <cmath>

#include "backends/cpu/kernels/unpacked.hpp"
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

  double eliminate(const Context& context, double* corner) const {
    const int64_t stride = size_ * static_cast<int64_t>(sizeof(double));
    double product = 1;
    for (int64_t left = size_; left > 0 && product != 0; --left, corner += size_ + 1) {
      if (left % 64 == 0) context.check_cancelled();
      double* pivot = corner;
      for (int64_t row = 1; row < left; ++row) {
        if (std::abs(corner[row * size_]) > std::abs(*pivot)) pivot = corner + row * size_;
      }
      if (pivot != corner) std::swap_ranges(corner, corner + left, pivot);
      product *= pivot == corner ? *corner : -*corner;
      if (left == 1) break;

      double* const below = corner + size_;
      for (int64_t row = 0; row < left - 1; ++row) below[row * size_] /= -*corner;
      add_product_({bytes_of(below), stride, bytes_of(corner + 1), stride, bytes_of(below + 1),
                    stride, left - 1, 1, left - 1});
    }
    return product;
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
