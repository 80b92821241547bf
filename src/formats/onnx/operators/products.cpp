#include "formats/onnx/operators/products.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "base/data_type.hpp"
#include "base/fail.hpp"
#include "base/function_ref.hpp"
#include "formats/common/indices.hpp"
#include "formats/onnx/rules.hpp"
#include "graph/axes.hpp"
#include "ops/support/weight_sums.hpp"

namespace ulna::onnx {
namespace {

Term apply_product_of_vectors(Term a, Term b, FunctionRef<Term(Term, Term)> multiply) {
  check_model(a.rank() > 0 && b.rank() > 0, "it can't multiply a scalar");
  Term result = multiply(a.rank() == 1 ? a.unsqueeze(0) : a, b.rank() == 1 ? b.unsqueeze(1) : b);
  if (a.rank() == 1) result = result.squeeze(-2);
  return b.rank() == 1 ? result.squeeze(-1) : result;
}

Term mat_mul(const OnnxNode& node) {
  return multiply_matrices({node.stored(0), node.weights(1)}, node.target());
}

struct Gemm {
  float alpha;
  float beta;
  bool transposed_a;
  bool transposed_b;
  bool takes_any_rank;

  Term operator()(const OnnxNode& node) const {
    const Term a = node.stored(0);
    if (!takes_any_rank) lower::require_rank(a.shape(), 2, "A");
    if (a.rank() == 1) return multiply(node, a.unsqueeze(0)).squeeze(0);
    return multiply(node, transposed_a ? a.move_axis(-1, -2) : a);
  }

  Term multiply(const OnnxNode& node, Term a) const {
    Product product{a, node.weights(1), {}, transposed_b ? 0 : 1};
    lower::require_rank(product.weights.shape(), 2, "B");
    const op::MatMul op{transposed_b};

    const Term addend = node.has_input(2) && beta != 0 ? node.weights(2) : Term();
    const Shape row{product.weights.extent(product.channel_axis)};
    const bool is_bias = addend && beta == 1 && addend.elements() == row[0] &&
                         addend.shape().back() == row[0] && addend.rank() <= 2;
    if (alpha == 1 && (!addend || is_bias)) {
      if (addend) product.bias = addend.reshape(row);
      return apply_product(op, product, node.target());
    }
    const Term result = apply_product(op, product, {});
    check_supported(
        is_float(result.type()) || (alpha == std::trunc(alpha) && beta == std::trunc(beta)),
        "fractional factors on integers are not implemented");
    return result * alpha + (addend ? real(addend).broadcast(result.shape()) * beta : Term());
  }
};

Lower gemm(NodeReader& reader) {
  return Gemm{reader.real("alpha", 1), reader.real("beta", 1), reader.flag("transA"),
              reader.flag("transB"), reader.version() >= 29};
}

Lower grouped_mat_mul(NodeReader& reader) {
  return [op = op::MatMul{reader.integer("transB", 0) != 0}](const OnnxNode& node) {
    const Term x = node.input(0);
    const Term weights = node.input(1);
    const Term groups = lower::forbid_negative(node.input(2));
    check_model(x.rank() == 2 && weights.rank() == 3 && groups.rank() == 2 &&
                    groups.extent(0) == x.extent(0),
                "{} doesn't choose among {} for each row of {}", groups.shape(), weights.shape(),
                x.shape());
    // A few rows fetch their own matrices. Many meet every matrix, and pick their results.
    const Term y =
        groups.elements() <= weights.extent(0)
            ? x.unsqueeze(1).unsqueeze(1).apply(op, {weights.gather(0, groups)}).squeeze(2)
            : x.apply(op, {weights}).move_axis(0, 1).apply(op::Gather{1, 1}, {groups});
    return node.has_input(3) ? y + node.input(3).gather(0, groups) : y;
  };
}

Lower fused_mat_mul(NodeReader& reader) {
  const float alpha = reader.real("alpha", 1);
  const std::array transposed{reader.flag("transA"), reader.flag("transB")};
  const std::array batch_last{reader.flag("transBatchA"), reader.flag("transBatchB")};
  return [=](const OnnxNode& node) {
    const auto operand = [&](int index) {
      Term x = node.input(index);
      if (batch_last[index]) x = x.move_axis(0, -2);
      return transposed[index] && x.rank() > 1 ? x.move_axis(-1, -2) : x;
    };
    return multiply_matrices({operand(0), operand(1)}) * alpha;
  };
}

Term mat_mul_integer(const OnnxNode& node) {
  return multiply_integers({node.input(0), node.optional(2)}, {node.input(1), node.optional(3)});
}

Term multiply_integer_matrices(Offset a, Offset b) {
  // A list of zero points has one for each row of A, and for each column of B.
  if (a.zero_point && a.zero_point.rank() == 1) a.zero_point = a.zero_point.unsqueeze(1);
  const Offset rows = a.zero_point && a.zero_point.elements() == 1 ? a.absorbed(0) : a;
  const bool list = b.zero_point && b.zero_point.rank() <= 1;
  const Offset columns = list ? b.absorbed(b.values.rank() - 1) : b;

  // (A - a)(B - b) = AB - a sum(B - b) - sum(A) b. The second term is usually just a bias.
  if (rows.zero_point && rows.zero_point.elements() == 1 && rows.zero_point.rank() <= 2 &&
      !columns.zero_point && b.values.rank() == 2) {
    const Term bias = zero_point_bias(rows.zero_point, columns.values, /*filters_last=*/true);
    return rows.values.apply(op::MatMul{}, {columns.values, bias}, Encoding{DataType::int32});
  }

  Term shift;
  if (rows.zero_point) {
    const bool symmetric = !columns.zero_point && !columns.values.quantization();
    const Term sums = (symmetric ? columns : b).centered().sum(-2);
    shift = rows.zero_point.cast(DataType::int32) * sums.apply(UnaryKind::negate);
  }
  const Term result =
      rows.values.apply(op::MatMul{}, {columns.values}, Encoding{DataType::int32}) + shift;
  if (!columns.zero_point) return result;
  const Offset multiplied = rows.zero_point ? Offset{a.values} : a;
  return result - multiplied.centered().sum(-1) * columns.zero_point.cast(DataType::int32);
}

Term det(const OnnxNode& node) {
  return node.input(0).apply(op::Determinant{});
}

}  // namespace

Term apply_product(const Op& op, const Product& product, const std::optional<Encoding>& target) {
  if (has_integer_form(product)) return apply_integer_product(op, product, target);
  const Term bias = product.bias ? real(product.bias) : Term();
  return real(product.input).apply(op, {real(product.weights), bias});
}

Term multiply_matrices(const Product& product, const std::optional<Encoding>& target) {
  return apply_product_of_vectors(product.input, product.weights, [&](Term a, Term b) {
    return apply_product(op::MatMul{}, {a, b, product.bias, b.rank() - 1}, target);
  });
}

Offset Offset::absorbed(int axis) const {
  if (!zero_point || !zero_point.is_constant()) return *this;
  const std::vector<int64_t> stored = zero_point.read_integers();
  check_model(!stored.empty(), "its zero point is empty");
  if (std::ranges::equal(stored.begin() + 1, stored.end(), stored.begin(), stored.end() - 1)) {
    return {stored[0] == 0 ? values : values.relabel({1, static_cast<int32_t>(stored[0])})};
  }
  return {values.relabel({std::vector(stored.size(), 1.0F), {stored.begin(), stored.end()}, axis})};
}

Term Offset::centered() const {
  const Term wide = values.cast(DataType::int32);
  return zero_point ? wide - zero_point.cast(DataType::int32) : wide;
}

Term zero_point_bias(Term input_zero_point, Term weights, bool filters_last) {
  const Term factor = input_zero_point.reshape({}).cast(DataType::int32);
  const Extent filters = weights.extent(filters_last ? -1 : 0);
  check_model(is_8_bit(weights.type()), "its weights are {}, and not of 8 bits", weights.type());
  if (!weights.is_constant()) {
    const Axes summed = filters_last ? Axes::only(0) : Axes::range(1, weights.rank());
    const Term totals = weights.cast(DataType::int32).reduce(ReduceKind::sum, summed).flatten();
    const std::span<const int32_t> stored = weights.quantization().zero_points();
    if (stored.empty() || filters == 0) return totals.apply(UnaryKind::negate) * factor;
    const Term zero_points = weights.constant(Tensor::borrow({std::ssize(stored)}, stored));
    return (zero_points * totals.scalar_of(weights.elements() / filters) - totals) * factor;
  }
  // Folding that formula would widen every weight.
  const Value& value = weights.builder()[weights];
  const auto fill = [value, filters_last](const Context& context, std::span<std::byte> to) {
    const std::span sums(reinterpret_cast<uint32_t*>(to.data()), to.size() / sizeof(uint32_t));
    std::ranges::fill(sums, 0);
    add_weight_sums(value.info, value.constant.get(context).bytes, filters_last, sums);
    for (uint32_t& sum : sums) sum = -sum;
  };
  const TensorInfo info{DataType::int32, {static_cast<int64_t>(filters)}};
  const Key key = value.constant.key().with("negated sums", value.info, filters_last);
  return weights.constant(info, Constant::derived(key, info.bytes(), fill)) * factor;
}

Term multiply_integers(const Offset& a, const Offset& b) {
  return apply_product_of_vectors(a.values, b.values, [&](Term left, Term right) {
    return multiply_integer_matrices({left, a.zero_point}, {right, b.zero_point});
  });
}

Term multiply_integers_to_floats(const Offset& a, const Offset& b) {
  constexpr int64_t longest_int32_sum = INT32_MAX / (255 * 255);
  const int64_t depth = a.values.shape().back();
  const int rows = std::max(b.values.rank() - 2, 0);
  if (depth <= longest_int32_sum) return multiply_integers(a, b).cast(DataType::float32);
  check_model(b.values.extent(rows) == depth, "can't multiply {} by {}", a.values.shape(),
              b.values.shape());
  Term sums;
  for (int64_t first = 0; first < depth; first += longest_int32_sum) {
    const int64_t count = std::min(longest_int32_sum, depth - first);
    const Term part = multiply_integers({a.values.slice(-1, first, count), a.zero_point},
                                        {b.values.slice(rows, first, count), b.zero_point});
    sums = sums + part.cast(DataType::int64);
  }
  return sums.cast(DataType::float32);
}

std::vector<Rule> product_rules() {
  return {
      {"Det", 11, takes(1), plain<det>},
      {"Gemm", 7, takes(2, 3), gemm},
      {"GroupedMatMul", 29, takes(3, 4), grouped_mat_mul},
      {"MatMul", 1, takes(2), plain<mat_mul>},
      {"MatMulInteger", 10, takes(2, 4), plain<mat_mul_integer>},
      {"com.microsoft:FusedMatMul", 1, takes(2), fused_mat_mul},
  };
}

}  // namespace ulna::onnx
