#include <algorithm>
#include <cmath>
#include <vector>

#include <ulna/backend/ops/recurrent.hpp>

#include "base/arithmetic.hpp"
#include "ops/definition.hpp"

namespace ulna::op {
namespace {

double sigmoid(double x) {
  return 1 / (1 + std::exp(-x));
}

}  // namespace

Results infer(const Lstm& op, const Inputs& in) {
  in.expect(4);
  check_floats(in);
  check_rank(in[0], 3);
  check_rank(in[1], 2);
  const int64_t steps = in[0].shape[0];
  const int64_t batch = in[0].shape[1];
  const int64_t units = in[1].shape[1];
  check_shape(in[0], {steps, batch, checked_mul(units, 4)});
  check_shape(in[1], {4 * units, units});
  check_shape(in[2], {batch, units});
  check_shape(in[3], {batch, units});
  check_bounds(op.cell_bounds, in[0].type);
  return {{in[0].type, {steps, batch, units}}, in[2], in[3]};
}

void evaluate(const Context& context, const Lstm& op, Tensors in, Tensors out) {
  const int64_t steps = out[0].shape()[0];
  const int64_t batch = out[0].shape()[1];
  const int64_t units = out[0].shape()[2];
  const std::vector<double> weights = load_all<double>(context, in[1]);
  std::vector<double> hidden = load_all<double>(context, in[2]);
  std::vector<double> cell = load_all<double>(context, in[3]);

  std::vector<double> gates(4 * units);
  for (int64_t done = 0; done < steps; ++done) {
    const int64_t step = op.reverse ? steps - 1 - done : done;
    for (int64_t row = 0; row < batch; ++row) {
      load(context, in[0], (step * batch + row) * 4 * units, std::span(gates));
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
    store(context, out[0], step * batch * units, std::span(hidden));
  }
  store_all(context, out[1], hidden);
  store_all(context, out[2], cell);
}

int64_t multiply_adds(const Lstm& /*op*/, const Inputs& in, const Shape& output) {
  return checked_mul(output.elements(), in[1].shape[0]);
}

Family recurrent_family() {
  return family_of<Lstm>();
}

}  // namespace ulna::op
