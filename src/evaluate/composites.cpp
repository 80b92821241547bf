#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

#include "base/tensor_info.hpp"
#include "evaluate/elements.hpp"
#include "evaluate/fixed_point/fixed_point.hpp"
#include "evaluate/formulas.hpp"
#include "evaluate/operators.hpp"
#include "evaluate/strided.hpp"

namespace ulna::evaluation {
namespace {

double dot(const double* a, const double* b, int64_t length) {
  return std::inner_product(a, a + length, b, 0.0);
}

double sigmoid(double x) {
  return 1 / (1 + std::exp(-x));
}

void softmax(std::span<double> line, double beta, bool log) {
  double largest = -HUGE_VAL;
  for (double& x : line) {
    x *= beta;
    largest = std::max(largest, x);
  }
  if (log) {
    // The sum less the largest element's 1, beside which a small remainder would be lost.
    double excess = static_cast<double>(std::ranges::count(line, largest)) - 1;
    for (const double x : line) excess += x == largest ? 0 : std::exp(x - largest);
    const double log_sum = std::isfinite(largest) ? std::log1p(excess) : NAN;
    for (double& x : line) x = x - largest - log_sum;
    return;
  }
  double sum = 0;
  for (const double x : line) sum += std::exp(x - largest);
  for (double& x : line) x = std::exp(x - largest) / sum;
}

class QuantizedSoftmax {
 public:
  QuantizedSoftmax(const op::Softmax& op, const TensorInfo& input, const TensorInfo& output)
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
void map_lines(const Tensor& input, const Tensor& output, int axis, Change change) {
  std::vector<double> values = load_all<double>(input);
  const Lines lines(input.shape(), axis);
  std::vector<double> line(lines.length);
  for (int64_t number = 0; number < lines.count; ++number) {
    double* first = &values[lines.at(number, 0)];
    for (int64_t i = 0; i < lines.length; ++i) line[i] = first[i * lines.stride];
    change(std::span(line));
    for (int64_t i = 0; i < lines.length; ++i) first[i * lines.stride] = line[i];
  }
  store_all(output, values);
}

/// Calls `change(value, element)` with the element of `operand` that is broadcast to each value.
template <class Operand, class Change>
void combine(std::vector<double>& values, const Shape& shape, Operand&& operand,
             const Shape& operand_shape, Change change) {
  Walk walk = Walk::broadcast(operand_shape, shape);
  for (double& value : values) change(value, operand[walk.next()]);
}

}  // namespace

void compute(const op::Softmax& op, Tensors in, Tensors out) {
  if (!in[0].quantization()) {
    map_lines(in[0], out[0], op.axis, [&](auto line) { softmax(line, op.beta, op.log); });
  } else if (op.rounding == Rounding::nearest_even) {
    map_lines(in[0], out[0], op.axis, QuantizedSoftmax(op, in[0].info(), out[0].info()));
  } else {
    fixed_point::softmax(op, in[0], out[0]);
  }
}

void compute(const op::Normalize& op, Tensors in, Tensors out) {
  const Shape& shape = in[0].shape();
  const Shape groups = reduced_shape(shape, op.axes);
  const double count = static_cast<double>(shape.elements()) / groups.elements();
  std::vector<double> values = load_all<double>(in[0]);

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
    combine(values, shape, load_all<double>(in[1]), in[1].shape(),
            [](double& x, double scale) { x *= scale; });
  }
  if (in.size() > 2) {
    combine(values, shape, load_all<double>(in[2]), in[2].shape(),
            [](double& x, double bias) { x += bias; });
  }
  store_all(out[0], values);
}

void compute(const op::Attention& op, Tensors in, Tensors out) {
  const Heads queries(in[0].shape(), op.interleaved_query);
  const Heads keys(in[1].shape(), op.interleaved_key_value);
  const Heads values(in[2].shape(), op.interleaved_key_value);
  const Heads results(out[0].shape(), op.interleaved_output);
  const std::vector<double> query = load_all<double>(in[0]);
  const std::vector<double> key = load_all<double>(in[1]);
  const std::vector<double> value = load_all<double>(in[2]);
  const bool masked = in.size() > 3;
  const std::vector<double> mask = masked ? load_all<double>(in[3]) : std::vector<double>{0};
  const Shape scores_shape{in[0].shape()[0], queries.count(), queries.length(), keys.length()};
  Walk mask_walk = Walk::broadcast(masked ? in[3].shape() : Shape{}, scores_shape);

  std::vector<double> scores(keys.length());
  std::vector<double> row_mask(keys.length());
  const auto is_masked = [&](int64_t i) { return row_mask[i] < op.masked_below; };
  std::vector<double> result = workspace<double>(out[0].size());
  for (int64_t row = 0; row < scores_shape.elements(0, 3); ++row) {
    check_cancelled();
    const int64_t position = row % queries.length();
    const int64_t head = row / queries.length() % queries.count();
    const int64_t batch = row / queries.length() / queries.count();
    const int64_t group = head / (queries.count() / keys.count());
    for (int64_t i = 0; i < keys.length(); ++i) {
      const double product = dot(query.data() + queries.offset(batch, head, position),
                                 key.data() + keys.offset(batch, group, i), keys.depth());
      row_mask[i] = mask[mask_walk.next()];
      scores[i] = is_masked(i) ? row_mask[i] : op.scale * product + row_mask[i];
    }
    softmax(scores, 1, false);
    const bool sees_nothing = std::ranges::count(row_mask, -HUGE_VAL) == keys.length();
    if (op.zero_undefined_rows || (op.zero_masked_rows && sees_nothing))
      std::ranges::replace_if(scores, [](double x) { return std::isnan(x); }, 0);
    double* sums = result.data() + results.offset(batch, head, position);
    for (int64_t i = 0; i < keys.length(); ++i) {
      if (is_masked(i) && scores[i] == 0) continue;
      const double* weighed = value.data() + values.offset(batch, group, i);
      for (int64_t k = 0; k < values.depth(); ++k) sums[k] += scores[i] * weighed[k];
    }
  }
  store_all(out[0], result);
}

void compute(const op::Lstm& op, Tensors in, Tensors out) {
  const int64_t steps = out[0].shape()[0];
  const int64_t batch = out[0].shape()[1];
  const int64_t units = out[0].shape()[2];
  const std::vector<double> weights = load_all<double>(in[1]);
  std::vector<double> hidden = load_all<double>(in[2]);
  std::vector<double> cell = load_all<double>(in[3]);

  std::vector<double> gates(4 * units);
  for (int64_t done = 0; done < steps; ++done) {
    const int64_t step = op.reverse ? steps - 1 - done : done;
    for (int64_t row = 0; row < batch; ++row) {
      load(in[0], (step * batch + row) * 4 * units, std::span(gates));
      for (int64_t i = 0; i < 4 * units; ++i) {
        gates[i] += dot(&weights[i * units], &hidden[row * units], units);
      }
      for (int64_t i = 0; i < units; ++i) {
        const double kept = sigmoid(gates[units + i]) * cell[row * units + i];
        const double added = sigmoid(gates[i]) * std::tanh(gates[2 * units + i]);
        const double state = std::clamp(kept + added, op.cell_bounds.min, op.cell_bounds.max);
        cell[row * units + i] = state;
        hidden[row * units + i] = sigmoid(gates[3 * units + i]) * std::tanh(state);
      }
    }
    store(out[0], step * batch * units, std::span(hidden));
  }
  store_all(out[1], hidden);
  store_all(out[2], cell);
}

}  // namespace ulna::evaluation
