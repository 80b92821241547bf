#include "ops/fixed_point/recurrent.hpp"

#include <limits>
#include <optional>
#include <vector>

#include <ulna/backend/context.hpp>

#include "ops/fixed_point/functions.hpp"

namespace ulna::fixed_point {
namespace {

template <class T>
T narrowed(int64_t x) {
  return static_cast<T>(
      std::clamp<int64_t>(x, std::numeric_limits<T>::min(), std::numeric_limits<T>::max()));
}

template <class T>
T clipped(T x, int32_t limit) {
  return limit == 0 ? x : static_cast<T>(std::clamp<int32_t>(x, -limit, limit));
}

/// Blocks of a fixed length let the compiler use vectors.
template <class Sum = int32_t, class Weight>
Sum dot(const Weight* weights, std::span<const int16_t> values) {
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
/// model meets few of them. One table serves each thread, so there is nothing to lock.
class Memo {
 public:
  template <class Function>
  int16_t operator()(int16_t x, Function function) {
    int32_t& entry = entries_[static_cast<uint16_t>(x)];
    if (entry == unknown) entry = function(x);
    return static_cast<int16_t>(entry);
  }

 private:
  static constexpr int32_t unknown = INT32_MIN;
  std::vector<int32_t> entries_ = std::vector<int32_t>(1 << 16, unknown);
};

int16_t sigmoid(int16_t x) {
  thread_local Memo memo;
  return memo(x, gate_sigmoid);
}

int16_t tanh(int16_t x, int integer_bits) {
  thread_local std::array<std::optional<Memo>, 7> memos;
  if (!memos[integer_bits]) memos[integer_bits].emplace();
  return (*memos[integer_bits])(x, [=](int16_t y) { return gate_tanh(y, integer_bits); });
}

void normalize(std::span<int16_t> gate, const int16_t* scales, const int32_t* biases,
               const Lstm::Gate& rescales) {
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
        narrowed<int16_t>(rescale(saturate((y + (y > 0 ? 512 : -512)) / 1024), rescales.norm));
  }
}

/// Steps through one sequence at a time.
class LstmRun {
 public:
  LstmRun(const Lstm& lstm, std::span<const Tensor> in)
      : lstm_(lstm),
        units_(in[2].shape()[1]),
        recurrent_(in[3].values<int8_t>()),
        peepholes_(in[4].values<int16_t>()),
        norm_scales_(in[5].values<int16_t>()),
        norm_biases_(in[6].values<int32_t>()),
        projection_(in[7].values<int8_t>()),
        projection_bias_(in[8].values<int32_t>()),
        centred_(in[1].shape()[1]),
        gates_(4 * units_),
        inner_(units_) {}

  void step(const int32_t* products, std::span<int8_t> hidden, std::span<int16_t> cell) {
    for (size_t i = 0; i < hidden.size(); ++i) {
      centred_[i] = static_cast<int16_t>(hidden[i] - lstm_.hidden_zero_point);
    }
    const auto forget = gate(1, products, cell);
    const auto input = lstm_.coupled ? forget : gate(0, products, cell);
    const auto news = gate(2, products, cell);
    for (size_t i = 0; i < units_; ++i) {
      const int32_t kept = sigmoid(forget[i]);
      const int32_t admitted = lstm_.coupled ? INT16_MAX - kept : sigmoid(input[i]);
      const int32_t sum = shift_right(kept * cell[i], 15) +
                          shift_right(admitted * tanh(news[i], 3), 30 + lstm_.cell_exponent);
      cell[i] = clipped(narrowed<int16_t>(sum), lstm_.cell_clip);
    }
    const auto output = gate(3, products, cell);
    for (size_t i = 0; i < units_; ++i) {
      const int32_t shown = sigmoid(output[i]) * tanh(cell[i], 15 + lstm_.cell_exponent);
      const auto stored =
          narrowed<int8_t>(int64_t{rescale(shown, lstm_.inner)} + lstm_.inner_zero_point);
      inner_[i] = static_cast<int16_t>(stored - lstm_.inner_zero_point);
      if (!lstm_.projects) hidden[i] = stored;
    }
    if (lstm_.projects) project(hidden);
  }

 private:
  /// One gate in Q3.12, before its activation.
  std::span<const int16_t> gate(size_t index, const int32_t* products,
                                std::span<const int16_t> cell) {
    const Lstm::Gate& rescales = lstm_.gates[index];
    const size_t first = index * units_;
    for (size_t row = first; row < first + units_; ++row) {
      int64_t sum = narrowed<int16_t>(rescale(products[row], rescales.input));
      const int32_t from_hidden = dot(recurrent_.data() + row * centred_.size(), centred_);
      sum = narrowed<int16_t>(sum + rescale(from_hidden, rescales.recurrent));
      gates_[row] =
          narrowed<int16_t>(sum + rescale(peepholes_[row] * cell[row - first], rescales.peephole));
    }
    const std::span values = std::span(gates_).subspan(first, units_);
    if (lstm_.normalizes) normalize(values, &norm_scales_[first], &norm_biases_[first], rescales);
    return values;
  }

  void project(std::span<int8_t> hidden) const {
    for (size_t row = 0; row < hidden.size(); ++row) {
      const int64_t sum = int64_t{projection_bias_[row]} + dot(&projection_[row * units_], inner_);
      const int64_t y = int64_t{rescale(saturate(sum), lstm_.projection)} + lstm_.hidden_zero_point;
      hidden[row] = clipped(narrowed<int8_t>(y), lstm_.projection_clip);
    }
  }

  const Lstm& lstm_;
  size_t units_;
  std::span<const int8_t> recurrent_;
  std::span<const int16_t> peepholes_;
  std::span<const int16_t> norm_scales_;
  std::span<const int32_t> norm_biases_;
  std::span<const int8_t> projection_;
  std::span<const int32_t> projection_bias_;
  // The hidden state and the output before projection are kept without their zero points.
  std::vector<int16_t> centred_;
  std::vector<int16_t> gates_;
  std::vector<int16_t> inner_;
};

}  // namespace

void Lstm::operator()(const Context& context, std::span<const Tensor> in,
                      std::span<const Tensor> out) const {
  const std::span hidden = out[1].mutable_values<int8_t>();
  const std::span cell = out[2].mutable_values<int16_t>();
  std::ranges::copy(in[1].values<int8_t>(), hidden.begin());
  std::ranges::copy(in[2].values<int16_t>(), cell.begin());
  const int64_t batch = in[2].shape()[0];
  const int64_t units = in[2].shape()[1];
  const int64_t width = in[1].shape()[1];
  LstmRun run(*this, in);
  for (int64_t row = 0; row < in[0].shape()[0] * batch; ++row) {
    context.check_cancelled();
    const std::span state = hidden.subspan(row % batch * width, width);
    run.step(&in[0].values<int32_t>()[row * 4 * units], state,
             cell.subspan(row % batch * units, units));
    std::ranges::copy(state, out[0].mutable_values<int8_t>().begin() + row * width);
  }
}

void Svdf::operator()(const Context& /*context*/, std::span<const Tensor> in,
                      std::span<const Tensor> out) const {
  const std::span history = in[0].values<int16_t>();
  const std::span weights = in[1].values<int16_t>();
  const std::span bias = in[2].values<int32_t>();
  const std::span results = out[0].mutable_values<int8_t>();
  const size_t length = weights.size() / bias.size();
  for (size_t i = 0; i < results.size(); ++i) {
    const size_t unit = i % bias.size();
    const int32_t sum = saturate(
        bias[unit] + dot<int64_t>(&weights[unit * length], history.subspan(i * length, length)));
    results[i] = narrowed<int8_t>(int64_t{rescale(sum, multiplier)} + zero_point);
  }
}

}  // namespace ulna::fixed_point
