#include <algorithm>
#include <array>
#include <cmath>
#include <vector>

#include <ulna/backend/formulas.hpp>
#include <ulna/backend/ops/normalization.hpp>

#include "ops/definition.hpp"
#include "ops/fixed_point/fixed_point.hpp"
#include "ops/support/portable_math.hpp"
#include "ops/support/scalar.hpp"
#include "ops/support/strided.hpp"

namespace ulna {

int32_t softmax_weight(double step, int64_t distance) {
  const double exponent = -step * static_cast<double>(distance);
  return static_cast<int32_t>(std::rint(portable::exp(exponent) * softmax_unit));
}

namespace op {
namespace {

class QuantizedSoftmax {
 public:
  QuantizedSoftmax(const Softmax& op, const TensorInfo& input, const TensorInfo& output)
      : log_(op.log),
        step_(double{op.beta} * input.quantization.scale()),
        output_(output.quantization) {
    weights_.fill(unknown);
  }

  void operator()(std::span<double> line) {
    const double largest = std::ranges::max(line);
    int64_t sum = 0;
    for (const double x : line) sum += weight(largest - x);

    if (log_) {
      const double log_sum = portable::log(static_cast<double>(sum) / softmax_unit);
      for (double& x : line) x = std::rint((-step_ * (largest - x) - log_sum) / output_.scale());
    } else {
      const float multiplier = multiplier_to(output_, 1 / static_cast<double>(sum));
      for (double& x : line) x = rescale(weight(largest - x), multiplier);
    }
    for (double& x : line) x += output_.zero_point();
  }

 private:
  static constexpr int32_t unknown = -1;

  int32_t weight(double difference) {
    const auto distance = static_cast<int64_t>(difference);
    if (distance >= std::ssize(weights_)) return softmax_weight(step_, distance);
    if (weights_[distance] == unknown) weights_[distance] = softmax_weight(step_, distance);
    return weights_[distance];
  }

  bool log_;
  double step_;
  Quantization output_;
  /// Covers every distance between 8-bit values.
  std::array<int32_t, 256> weights_{};
};

/// Lets `change` rewrite each line along `axis`.
template <class Change>
void map_lines(const Context& context, const Tensor& input, const Tensor& output, int axis,
               Change change) {
  std::vector<double> values = load_all<double>(context, input);
  const Lines lines(input.shape(), axis);
  std::vector<double> line(lines.length);
  for (int64_t number = 0; number < lines.count; ++number) {
    double* first = &values[lines.at(number, 0)];
    for (int64_t i = 0; i < lines.length; ++i) line[i] = first[i * lines.stride];
    change(std::span(line));
    for (int64_t i = 0; i < lines.length; ++i) first[i * lines.stride] = line[i];
  }
  store_all(context, output, values);
}

/// Calls `change(value, element)` with the element of `operand` that is broadcast to each value.
template <class Operand, class Change>
void combine(std::vector<double>& values, const Shape& shape, Operand&& operand,
             const Shape& operand_shape, Change change) {
  Cursor walk = Cursor::broadcast(operand_shape, shape);
  for (double& value : values) change(value, operand[walk.next()]);
}

}  // namespace

Results infer(const Softmax& op, const Inputs& in) {
  in.expect(1);
  check_axis(in[0], op.axis);
  check_model(std::isfinite(op.beta), "beta is {}, and should be finite", op.beta);
  if (!in[0].quantization) {
    check_floats(in);
    return {in[0]};
  }
  const ValueInfo result = in.encoded(in[0].shape);
  check_activation(in[0]);
  check_activation(result);
  check_multiplier(1, result);
  check_supported(op.beta >= 0, "is not implemented for quantised input and a negative beta");
  return {result};
}

void evaluate(const Context& context, const Softmax& op, Tensors in, Tensors out) {
  if (!in[0].quantization()) {
    map_lines(context, in[0], out[0], op.axis,
              [&](auto line) { apply_softmax(line, op.beta, op.log); });
  } else if (op.rounding == Rounding::nearest_even) {
    map_lines(context, in[0], out[0], op.axis, QuantizedSoftmax(op, in[0].info(), out[0].info()));
  } else {
    fixed_point::softmax(context, op, in[0], out[0]);
  }
}

Results infer(const Normalize& op, const Inputs& in) {
  in.expect(1, 3);
  check_floats(in);
  check_axes(in[0], op.axes);
  for (size_t i = 1; i < in.size(); ++i) check_broadcasts(in[i], in[0].shape);
  return {in[0]};
}

void evaluate(const Context& context, const Normalize& op, Tensors in, Tensors out) {
  const Shape& shape = in[0].shape();
  const Shape groups = reduced_shape(shape, op.axes);
  const double count = static_cast<double>(shape.elements()) / groups.elements();
  std::vector<double> values = load_all<double>(context, in[0]);

  if (op.centered) {
    std::vector<double> sums(groups.elements());
    combine(values, shape, sums, groups, [](double x, double& sum) { sum += x; });
    combine(values, shape, sums, groups, [&](double& x, double sum) { x -= sum / count; });
  }
  std::vector<double> spreads(groups.elements());
  combine(values, shape, spreads, groups, [](double x, double& squares) { squares += x * x; });
  for (double& spread : spreads) spread = std::sqrt(spread / count + op.epsilon);
  combine(values, shape, spreads, groups, [](double& x, double spread) { x /= spread; });

  if (in.size() > 1) {
    combine(values, shape, load_all<double>(context, in[1]), in[1].shape(),
            [](double& x, double scale) { x *= scale; });
  }
  if (in.size() > 2) {
    combine(values, shape, load_all<double>(context, in[2]), in[2].shape(),
            [](double& x, double bias) { x += bias; });
  }
  store_all(context, out[0], values);
}

Family normalization_family() {
  return family_of<Softmax, Normalize>();
}

}  // namespace op
}  // namespace ulna
