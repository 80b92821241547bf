#include "formats/onnx/operators/host.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "base/data_type.hpp"
#include "base/fail.hpp"
#include "base/interruptible.hpp"
#include "formats/common/axes.hpp"
#include "formats/onnx/operators.hpp"
#include "ops/support/elements.hpp"

// Rare operators whose loops depend on their data, so that the core's can't express them.

namespace ulna::onnx {
namespace {

// ---- Det ----

/// By elimination with partial pivoting, which overwrites the matrix.
double determinant(const Context& context, std::span<double> matrix, int64_t size) {
  const auto row = [&](int64_t index) { return matrix.subspan(index * size, size); };
  double product = 1;
  for (int64_t column = 0; column < size && product != 0; ++column) {
    context.check_cancelled();
    int64_t pivot = column;
    for (int64_t i = column + 1; i < size; ++i) {
      if (std::abs(row(i)[column]) > std::abs(row(pivot)[column])) pivot = i;
    }
    if (pivot != column) std::ranges::swap_ranges(row(pivot), row(column));
    product *= pivot == column ? row(column)[column] : -row(column)[column];
    for (int64_t i = column + 1; i < size; ++i) {
      const double factor = row(i)[column] / row(column)[column];
      for (int64_t j = column; j < size; ++j) row(i)[j] -= factor * row(column)[j];
    }
  }
  return product;
}

void compute_determinants(const Context& context, Tensors in, Tensors out) {
  const int64_t size = in[0].shape().back();
  const Tensor copy = in[0].clone();
  std::span<double> rest = copy.mutable_values<double>();
  for (double& result : out[0].mutable_values<double>()) {
    result = determinant(context, rest, size);
    rest = rest.subspan(size * size);
  }
}

Term det(const OnnxNode& c) {
  const Term x = c.input(0);
  check_model(x.extent(-1) == x.extent(-2), "{} should end in square matrices", x.shape());
  const Shape batch = lower::without_axes(x.shape(), Axes::range(x.rank() - 2, x.rank()));
  return call_host(c, "Det", {x.cast(DataType::float64)}, {{DataType::float64, batch}},
                   compute_determinants)[0]
      .cast(x.type());
}

// ---- Unique ----

/// The indices of the rows of a matrix, in runs of equal rows. The runs ascend, as does each run.
template <class Number>
std::vector<std::vector<int64_t>> group_rows(const Context& context, const Tensor& matrix) {
  const int64_t width = matrix.shape()[1];
  const auto less = [&, values = matrix.values<Number>()](int64_t a, int64_t b) {
    return std::ranges::lexicographical_compare(
        values.subspan(a * width, width), values.subspan(b * width, width), op::precedes<Number>);
  };
  context.require_room(matrix.shape()[0], 2 * sizeof(int64_t) + 2 * sizeof(std::vector<int64_t>));
  std::vector<int64_t> order(matrix.shape()[0]);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, Interruptible(context, less).ref());
  std::vector<std::vector<int64_t>> groups;
  for (const int64_t row : order) {
    context.check_cancelled();
    if (groups.empty() || less(groups.back().front(), row)) groups.emplace_back();
    groups.back().push_back(row);
  }
  return groups;
}

/// Gives each group's first row, each row's group, each group's size, and the number of groups.
void find_unique_rows(const Context& context, const Tensor& matrix, bool sorted, Tensors out) {
  auto groups = is_float(matrix.type()) ? group_rows<double>(context, matrix)
                                        : group_rows<int64_t>(context, matrix);
  if (!sorted) {
    std::ranges::sort(groups, Interruptible(context, std::less()).ref(),
                      [](const auto& group) { return group.front(); });
  }
  for (const Tensor& result : out) std::ranges::fill(result.mutable_values<int64_t>(), 0);
  for (int64_t i = 0; i < std::ssize(groups); ++i) {
    out[0].mutable_values<int64_t>()[i] = groups[i].front();
    for (const int64_t row : groups[i]) out[1].mutable_values<int64_t>()[row] = i;
    out[2].mutable_values<int64_t>()[i] = std::ssize(groups[i]);
  }
  out[3].mutable_values<int64_t>()[0] = std::ssize(groups);
}

/// float64 or int64 values that compare as those of `x` do.
Term to_sort_keys(const OnnxNode& c, Term x) {
  if (is_float(x.type())) return x.cast(DataType::float64);
  const Term keys = x.cast(DataType::int64);
  return x.type() == DataType::uint64 ? keys.apply(BinaryKind::bitwise_xor, c.integer(INT64_MIN))
                                      : keys;
}

Lower unique(NodeReader& node) {
  return [stated = node.optional_integer("axis"),
          sorted = node.flag("sorted", true)](const OnnxNode& c) {
    const Term x = stated ? c.input(0) : c.input(0).flatten();
    const int axis = x.axis(stated.value_or(0));
    const Term rows = to_sort_keys(c, x.move_axis(axis, 0));
    const Term matrix = rows.reshape({rows.extent(0), rows.shape().elements(1, rows.rank())});
    const TensorInfo list{DataType::int64, {rows.extent(0)}};
    const std::vector<Term> found =
        call_host(c, "Unique", {matrix}, {list, list, list, {DataType::int64, {1}}},
                  [sorted](const Context& context, Tensors in, Tensors out) {
                    find_unique_rows(context, in[0], sorted, out);
                  });
    c.set_trimmed_output(0, x.gather(axis, found[0]), axis, found[3]);
    c.set_trimmed_output(1, found[0], 0, found[3]);
    c.set_output(2, found[1]);
    c.set_trimmed_output(3, found[2], 0, found[3]);
    return Term();
  };
}

}  // namespace

std::vector<Term> call_host(const OnnxNode& c, std::string name, ValueIds inputs,
                            std::vector<TensorInfo> outputs, op::Custom::Function function) {
  std::vector<Term> results;
  for (const ValueId id : c.builder().on_host(std::move(name), std::move(inputs),
                                              std::move(outputs), std::move(function))) {
    results.push_back(c.term(id));
  }
  return results;
}

std::span<const Operator> host_operators() {
  static constexpr auto operators = std::to_array<Operator>({
      {"Det", 11, takes(1), plain<det>},
      {"Unique", 11, takes(1).gives(4), unique},
  });
  return operators;
}

}  // namespace ulna::onnx
