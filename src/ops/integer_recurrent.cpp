#include <algorithm>
#include <vector>

#include <ulna/backend/ops/recurrent.hpp>

#include "ops/definition.hpp"
#include "ops/fixed_point/gates.hpp"
#include "ops/support/history.hpp"

namespace ulna::fixed_point {
namespace {

template <class T>
T clipped(T x, int32_t limit) {
  return limit == 0 ? x : static_cast<T>(std::clamp<int32_t>(x, -limit, limit));
}

template <class Weight>
int64_t weighted_sum(const Weight* weights, std::span<const int16_t> values) {
  int64_t sum = 0;
  for (size_t i = 0; i < values.size(); ++i) sum += int64_t{weights[i]} * values[i];
  return sum;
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
  const GateSpread spread(sum, energy, count, rescales);
  for (int64_t i = 0; i < count; ++i) {
    const int64_t unit = rescale(1024 * gate[i] - spread.mean, spread.inverse_deviation);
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
        cell_exponent_(cell_exponent(in[2].quantization())),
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
      const int32_t kept = gate_sigmoid(forget[i]);
      const int32_t admitted = lstm_.coupled ? INT16_MAX - kept : gate_sigmoid(input[i]);
      const int32_t sum = shift_right(kept * cell[i], 15) +
                          shift_right(admitted * gate_tanh(news[i], 3), 30 + cell_exponent_);
      cell[i] = clipped(saturate<int16_t>(sum), lstm_.cell_clip);
    }
    const auto output = gate(3, products, cell);
    for (size_t i = 0; i < units_; ++i) {
      const int32_t shown = gate_sigmoid(output[i]) * gate_tanh(cell[i], 15 + cell_exponent_);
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
      const int32_t from_hidden =
          saturate(weighted_sum(&recurrent_[row * centred_.size()], centred_));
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
      const int64_t sum = projection_bias_[row] + weighted_sum(&projection_[row * units_], inner_);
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

void check_stored(const ValueInfo& info, DataType type, const Extents& shape) {
  check_type(info, info.type == type);
  check_shape(info, shape);
}

}  // namespace

Results infer(const QuantizedLstm& op, const Inputs& in) {
  using enum DataType;
  // An int32 holds any sum of this many products of bytes.
  constexpr int64_t widest = 65536;
  const bool projects = in.size() > 8;
  in.expect(projects ? 10 : 8);
  check_rank(in[0], 3);
  const Extent batch = in[0].shape[1];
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
  const int exponent = fixed_point::cell_exponent(in[2].quantization);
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
  in.expect(3, 4);
  const ValueInfo result = in.encoded(check_history(in));
  check_type(in[0], in[0].type == DataType::int16);
  check_type(in[1], in[1].type == DataType::int16);
  check_type(in[2], in[2].type == DataType::int32);
  check_type(result, result.type == DataType::int8);
  for (const ValueInfo& info : {in[0], in[1], result}) check_quantized(info);
  return in.size() > 3 ? Results{result, in[0]} : Results{result};
}

void evaluate(const Context& /*context*/, const QuantizedSvdf& /*op*/, Tensors in, Tensors out) {
  using namespace fixed_point;
  const Quantization& result = out[0].quantization();
  const Multiplier multiplier = svdf_multiplier(in[0].quantization(), in[1].quantization(), result);
  if (in.size() > 3) {
    advance_history(in[0].bytes().data(), in[3].bytes().data(), count_of(in[0]), count_of(in[3]),
                    sizeof(int16_t), out[1].mutable_bytes().data());
  }
  const std::span history = (in.size() > 3 ? out[1] : in[0]).values<int16_t>();
  const int16_t* weights = in[1].values<int16_t>().data();
  const std::span bias = in[2].values<int32_t>();
  const std::span results = out[0].mutable_values<int8_t>();
  const size_t length = in[0].shape().back();
  for (size_t i = 0; i < results.size(); ++i) {
    const size_t unit = i % bias.size();
    const int32_t sum = saturate(
        bias[unit] + weighted_sum(weights + unit * length, history.subspan(i * length, length)));
    results[i] =
        saturate<int8_t>(int64_t{fixed_point::rescale(sum, multiplier)} + result.zero_point());
  }
}

Family integer_recurrent_family() {
  return family_of<QuantizedLstm, QuantizedSvdf>();
}

}  // namespace ulna::op
