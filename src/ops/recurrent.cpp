#include <algorithm>
#include <array>
#include <atomic>
#include <cmath>
#include <vector>

#include <ulna/backend/ops/recurrent.hpp>

#include "base/arithmetic.hpp"
#include "ops/definition.hpp"
#include "ops/fixed_point/functions.hpp"

namespace ulna::fixed_point {
namespace {

template <class T>
T clipped(T x, int32_t limit) {
  return limit == 0 ? x : static_cast<T>(std::clamp<int32_t>(x, -limit, limit));
}

/// Blocks of a fixed length let the compiler use vectors.
template <class Sum = int32_t, class Weight>
Sum block_dot(const Weight* weights, std::span<const int16_t> values) {
  constexpr size_t block = 16;
  Sum sum = 0;
  size_t i = 0;
  for (; i + block <= values.size(); i += block) {
    for (size_t k = 0; k < block; ++k) sum += weights[i + k] * values[i + k];
  }
  for (; i < values.size(); ++i) sum += weights[i] * values[i];
  return sum;
}

/// A function of 16 bits whose entries are filled on first use: they take long to compute, and a
/// model meets few of them. Threads that race to fill one write the same value, so none waits.
class GateTable {
 public:
  template <class Function>
  int16_t operator()(int16_t x, Function function) {
    const std::atomic_ref entry(entries_[static_cast<uint16_t>(x)]);
    int32_t value = entry.load(std::memory_order_relaxed);
    if (value == 0) {
      value = function(x) + filled;
      entry.store(value, std::memory_order_relaxed);
    }
    return static_cast<int16_t>(value - filled);
  }

 private:
  /// Keeps 0 for an empty entry, so that a static table takes no memory until it is used.
  static constexpr int32_t filled = 1 << 16;
  std::array<int32_t, 1 << 16> entries_{};
};

int16_t tabled_sigmoid(int16_t x) {
  static constinit GateTable table;
  return table(x, gate_sigmoid);
}

int16_t tabled_tanh(int16_t x, int integer_bits) {
  static constinit std::array<GateTable, 7> tables;
  return tables[integer_bits](x, [=](int16_t y) { return gate_tanh(y, integer_bits); });
}

/// What takes each term of a gate to the gate's scale.
struct GateRescales {
  explicit GateRescales(const float* row)
      : input(quantize_multiplier(row[0])),
        recurrent(quantize_multiplier(row[1])),
        peephole(quantize_multiplier(row[2])),
        norm(quantize_multiplier(row[3] * 0x1p12)),
        least_variance(static_cast<int32_t>(std::fmin(std::fmax(10000 * row[3], 1.0F), 0x1p30F))) {}

  Multiplier input;
  Multiplier recurrent;
  Multiplier peephole;
  Multiplier norm;
  /// Stands in for a variance below 1.
  int32_t least_variance;
};

/// The power of two that the cell's scale is, or else 0.
int cell_exponent(const ValueInfo& cell) {
  return near_power_of_two(cell.quantization.scale()).value_or(0);
}

void normalize_gate(std::span<int16_t> gate, const int16_t* scales, const int32_t* biases,
                    const GateRescales& rescales) {
  const int64_t count = std::ssize(gate);
  int64_t sum = 0;
  int64_t energy = 0;
  for (const int64_t x : gate) {
    sum += x;
    energy += x * x;
  }
  // The mean has 10 more bits.
  const int64_t mean = sum * 1024 / count;
  const int32_t variance = saturate((energy * ((1 << 20) / count) - mean * mean) / (1 << 20));
  const Multiplier inverse = reciprocal_sqrt(variance < 1 ? rescales.least_variance : variance);
  for (int64_t i = 0; i < count; ++i) {
    const int64_t unit = rescale(saturate(1024 * gate[i] - mean), inverse);
    const int64_t y = unit * scales[i] + biases[i];
    gate[i] =
        saturate<int16_t>(rescale(saturate((y + (y > 0 ? 512 : -512)) / 1024), rescales.norm));
  }
}

/// Steps through one sequence at a time.
class LstmRun {
 public:
  LstmRun(const op::QuantizedLstm& lstm, op::Tensors in)
      : lstm_(lstm),
        units_(in[2].shape()[1]),
        recurrent_(in[3].values<int8_t>()),
        peepholes_(in[4].values<int16_t>()),
        norm_scales_(in[5].values<int16_t>()),
        norm_biases_(in[6].values<int32_t>()),
        hidden_zero_point_(in[1].quantization().zero_point()),
        cell_exponent_(cell_exponent(in[2].info())),
        to_inner_(quantize_multiplier(lstm.inner_multiplier)),
        to_hidden_(quantize_multiplier(lstm.projection_multiplier)),
        centred_(in[1].shape()[1]),
        gates_(4 * units_),
        inner_(units_) {
    for (size_t gate = 0; gate < 4; ++gate)
      rescales_.emplace_back(&in[7].values<float>()[4 * gate]);
    if (in.size() == 8) return;
    projection_ = in[8].values<int8_t>();
    projection_bias_ = in[9].values<int32_t>();
  }

  void step(const int32_t* products, std::span<int8_t> hidden, std::span<int16_t> cell) {
    for (size_t i = 0; i < hidden.size(); ++i) {
      centred_[i] = static_cast<int16_t>(hidden[i] - hidden_zero_point_);
    }
    const auto forget = gate(1, products, cell);
    const auto input = lstm_.coupled ? forget : gate(0, products, cell);
    const auto news = gate(2, products, cell);
    for (size_t i = 0; i < units_; ++i) {
      const int32_t kept = tabled_sigmoid(forget[i]);
      const int32_t admitted = lstm_.coupled ? INT16_MAX - kept : tabled_sigmoid(input[i]);
      const int32_t sum = shift_right(kept * cell[i], 15) +
                          shift_right(admitted * tabled_tanh(news[i], 3), 30 + cell_exponent_);
      cell[i] = clipped(saturate<int16_t>(sum), lstm_.cell_clip);
    }
    const auto output = gate(3, products, cell);
    for (size_t i = 0; i < units_; ++i) {
      const int32_t shown = tabled_sigmoid(output[i]) * tabled_tanh(cell[i], 15 + cell_exponent_);
      const auto stored =
          saturate<int8_t>(int64_t{rescale(shown, to_inner_)} + lstm_.inner_zero_point);
      inner_[i] = static_cast<int16_t>(stored - lstm_.inner_zero_point);
      if (projection_.empty()) hidden[i] = stored;
    }
    if (!projection_.empty()) project(hidden);
  }

 private:
  /// One gate in Q3.12, before its activation.
  std::span<const int16_t> gate(size_t index, const int32_t* products,
                                std::span<const int16_t> cell) {
    const GateRescales& rescales = rescales_[index];
    const size_t first = index * units_;
    for (size_t row = first; row < first + units_; ++row) {
      int64_t sum = saturate<int16_t>(rescale(products[row], rescales.input));
      const int32_t from_hidden = block_dot(recurrent_.data() + row * centred_.size(), centred_);
      sum = saturate<int16_t>(sum + rescale(from_hidden, rescales.recurrent));
      gates_[row] =
          saturate<int16_t>(sum + rescale(peepholes_[row] * cell[row - first], rescales.peephole));
    }
    const std::span values = std::span(gates_).subspan(first, units_);
    if (lstm_.normalizes)
      normalize_gate(values, &norm_scales_[first], &norm_biases_[first], rescales);
    return values;
  }

  void project(std::span<int8_t> hidden) const {
    for (size_t row = 0; row < hidden.size(); ++row) {
      const int64_t sum =
          int64_t{projection_bias_[row]} + block_dot(&projection_[row * units_], inner_);
      const int64_t y = int64_t{rescale(saturate(sum), to_hidden_)} + hidden_zero_point_;
      hidden[row] = clipped(saturate<int8_t>(y), lstm_.projection_clip);
    }
  }

  const op::QuantizedLstm& lstm_;
  size_t units_;
  std::span<const int8_t> recurrent_;
  std::span<const int16_t> peepholes_;
  std::span<const int16_t> norm_scales_;
  std::span<const int32_t> norm_biases_;
  std::span<const int8_t> projection_;
  std::span<const int32_t> projection_bias_;
  int32_t hidden_zero_point_;
  int cell_exponent_;
  Multiplier to_inner_;
  Multiplier to_hidden_;
  std::vector<GateRescales> rescales_;
  // The hidden state and the output before projection are kept without their zero points.
  std::vector<int16_t> centred_;
  std::vector<int16_t> gates_;
  std::vector<int16_t> inner_;
};

}  // namespace
}  // namespace ulna::fixed_point

namespace ulna::op {
namespace {

void check_stored(const ValueInfo& info, DataType type, const Shape& shape) {
  check_type(info, info.type == type);
  check_shape(info, shape);
}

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
    const int64_t step = op.recurrence.reverse ? steps - 1 - done : done;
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

Results infer(const QuantizedLstm& op, const Inputs& in) {
  using enum DataType;
  // An int32 holds any sum of this many products of bytes.
  constexpr int64_t widest = 65536;
  const bool projects = in.size() > 8;
  in.expect(projects ? 10 : 8);
  check_rank(in[0], 3);
  const int64_t batch = in[0].shape[1];
  const int64_t width = in[1].shape.back();
  const int64_t units = in[2].shape.back();
  check_supported(std::max(units, width) <= widest, "is implemented for up to {} units", widest);
  check_model(units > 0 && width > 0 && (projects || width == units),
              "{} units need a projection to give {} outputs", units, width);
  check_stored(in[0], int32, {in[0].shape[0], batch, 4 * units});
  check_stored(in[1], int8, {batch, width});
  check_stored(in[2], int16, {batch, units});
  check_stored(in[3], int8, {4 * units, width});
  check_stored(in[4], int16, {4 * units});
  check_stored(in[5], int16, {4 * units});
  check_stored(in[6], int32, {4 * units});
  check_stored(in[7], float32, {4, 4});
  if (projects) check_stored(in[8], int8, {width, units});
  if (projects) check_stored(in[9], int32, {width});
  check_quantized(in[1]);
  check_quantized(in[2]);
  const int exponent = fixed_point::cell_exponent(in[2]);
  check_supported(exponent >= -15 && exponent <= -9,
                  "the cell state's scale must be a power of two from 2^-15 to 2^-9");
  check_model(op.cell_clip >= 0 && op.projection_clip >= 0, "a clip is negative");
  check_model(op.inner_zero_point >= -128 && op.inner_zero_point <= 128,
              "int8 can't have zero point {}", op.inner_zero_point);
  const ValueInfo outputs = in.encoded({in[0].shape[0], batch, width}, in[1].encoding());
  check_same_type(outputs, in[1]);
  return {outputs, in[1], in[2]};
}

void evaluate(const Context& context, const QuantizedLstm& op, Tensors in, Tensors out) {
  const std::span hidden = out[1].mutable_values<int8_t>();
  const std::span cell = out[2].mutable_values<int16_t>();
  std::ranges::copy(in[1].values<int8_t>(), hidden.begin());
  std::ranges::copy(in[2].values<int16_t>(), cell.begin());
  const int64_t batch = in[2].shape()[0];
  const int64_t units = in[2].shape()[1];
  const int64_t width = in[1].shape()[1];
  fixed_point::LstmRun run(op, in);
  for (int64_t row = 0; row < in[0].shape()[0] * batch; ++row) {
    context.check_cancelled();
    const std::span state = hidden.subspan(row % batch * width, width);
    run.step(&in[0].values<int32_t>()[row * 4 * units], state,
             cell.subspan(row % batch * units, units));
    std::ranges::copy(state, out[0].mutable_values<int8_t>().begin() + row * width);
  }
}

Results infer(const QuantizedSvdf& /*op*/, const Inputs& in) {
  in.expect(3);
  check_rank(in[0], 3);
  const Shape& history = in[0].shape;
  check_stored(in[0], DataType::int16, history);
  check_stored(in[1], DataType::int16, {history[1], history[2]});
  check_stored(in[2], DataType::int32, {history[1]});
  const ValueInfo result = in.encoded({history[0], history[1]});
  check_type(result, result.type == DataType::int8);
  for (const ValueInfo& info : {in[0], in[1], result}) check_quantized(info);
  return {result};
}

void evaluate(const Context& /*context*/, const QuantizedSvdf& /*op*/, Tensors in, Tensors out) {
  using namespace fixed_point;
  const Quantization& result = out[0].quantization();
  const Multiplier multiplier = quantize_multiplier(double{in[0].quantization().scale()} *
                                                    in[1].quantization().scale() / result.scale());
  const std::span history = in[0].values<int16_t>();
  const int16_t* weights = in[1].values<int16_t>().data();
  const std::span bias = in[2].values<int32_t>();
  const std::span results = out[0].mutable_values<int8_t>();
  const size_t length = in[0].shape().back();
  for (size_t i = 0; i < results.size(); ++i) {
    const size_t unit = i % bias.size();
    const int32_t sum =
        saturate(bias[unit] +
                 block_dot<int64_t>(weights + unit * length, history.subspan(i * length, length)));
    results[i] =
        saturate<int8_t>(int64_t{fixed_point::rescale(sum, multiplier)} + result.zero_point());
  }
}

Family recurrent_family() {
  return family_of<Lstm, QuantizedLstm, QuantizedSvdf>();
}

}  // namespace ulna::op
