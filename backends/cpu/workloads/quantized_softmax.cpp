#include "backends/cpu/workloads/quantized_softmax.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <optional>
#include <type_traits>
#include <utility>

#include <ulna/backend/formulas.hpp>

#include "base/data_type.hpp"
#include "ops/fixed_point/softmax.hpp"
#include "ops/support/portable_math.hpp"

namespace ulna::cpu {
namespace {

/// `softmax_weight` for each distance below `count`.
Constant softmax_weights(double step, int64_t count) {
  const auto fill = [=](const Context& /*context*/, std::span<std::byte> bytes) {
    auto* weights = reinterpret_cast<int32_t*>(bytes.data());
    for (int64_t distance = 0; distance < count; ++distance)
      weights[distance] = softmax_weight(step, distance);
  };
  return Constant::derived(Key{}.with("softmax weights", step, count), 4 * count, fill);
}

/// A result of this size is clamped in every type.
constexpr float saturating = 0x1p20F;

int32_t to_steps(int32_t value, float multiplier) {
  return static_cast<int32_t>(
      std::lrint(std::min(static_cast<float>(value) * multiplier, saturating)));
}

/// The greatest of `length` values, which are `stride` apart, once each has been flipped.
template <class Stored>
int32_t greatest_of(const Stored* line, auto length, auto stride, Stored flip) {
  using Several [[gnu::vector_size(16)]] = Stored;
  constexpr int64_t width = sizeof(Several) / sizeof(Stored);
  int32_t greatest = 0;
  if (stride > 1 || length < 2 * width) {
    for (int64_t i = 0; i < length; ++i) greatest = std::max(greatest, line[i * stride] ^ flip);
    return greatest;
  }
  Several best{};
  for (int64_t i = 0; i < length; i += width) {
    Several next;
    std::memcpy(&next, line + std::min<int64_t>(i, length - width), sizeof next);
    next ^= flip;
    best = next > best ? next : best;
  }
  for (int64_t lane = 0; lane < width; ++lane) greatest = std::max<int32_t>(greatest, best[lane]);
  return greatest;
}

/// `Stored` is unsigned, and as wide as the input, whose top bit is flipped if it has a sign.
template <class Stored>
class QuantizedSoftmax final : public CpuWorkload {
 public:
  QuantizedSoftmax(const op::Softmax& op, AxisSplit split, const NodeView& node,
                   const Target& target)
      : rescale_(target.kernels->byte_maps.rescale),
        split_(split),
        log_(op.log),
        flip_(node.input_info().type == DataType::uint8 ? 0 : 1 << (8 * sizeof(Stored) - 1)),
        step_(double{op.beta} * node.input_info().quantization.scale()),
        output_(node.output_info()),
        encoding_(byte_encoding(output_)) {
    threads_ = target.threads_for(4 * static_cast<double>(output_.shape.elements()));
    traits_ = {.kernel = "softmax", .in_place = {0}};
    reserve_shares(4 * (batch + split.length + 3));
    if (op.rounding == Rounding::nearest_even) {
      weights_ = softmax_weights(step_, 1 << 8 * sizeof(Stored)).get(node.context());
    } else {
      exact_.emplace(op, node.input_info(), output_.type);
      // Its results are stored values already.
      output_.quantization = {};
      encoding_ = byte_encoding(output_);
    }
  }

 private:
  /// A shorter line doesn't repay calling a kernel.
  static constexpr int64_t long_line = 96;
  static constexpr int64_t batch = 1024;
  template <int64_t Value>
  using Known = std::integral_constant<int64_t, Value>;

  void compute(const Operands& operands) const override {
    parallel_ranges(operands.context, threads_, split_.outer * split_.inner, 1,
                    [&](int64_t first, int64_t count, int worker) {
                      auto* row = reinterpret_cast<int32_t*>(share_of(operands, worker));
                      // With two classes, loops would take longer than their work.
                      if constexpr (sizeof(Stored) == 1) {
                        if (split_.length == 2 && split_.inner == 1)
                          return run_lines(operands, first, count, Known<2>(), Known<1>(), row);
                      }
                      run_lines(operands, first, count, split_.length, split_.inner, row);
                    });
  }

  void run_lines(const Operands& operands, int64_t first, int64_t count, auto length, auto inner,
                 int32_t* scratch) const {
    const Stored* input = data_of<Stored>(operands.inputs[0]);
    const int32_t* weights = weights_.as<int32_t>();
    const Stored flip = flip_;
    // Short dense lines wait in scratch memory, to be encoded together.
    const bool waits = inner == 1 && (length < long_line || log_ || exact_);
    int64_t waiting = 0;
    for (int64_t block = first / inner, line = first % inner; count > 0; --count) {
      const int64_t offset = block * length * inner + line;
      const Stored* from = input + offset;
      const int32_t largest = greatest_of(from, length, inner, flip);
      const auto distance = [=](int64_t i) { return largest - (from[i * inner] ^ flip); };
      int32_t* row = scratch + waiting;
      float multiplier = 1;
      int64_t sum = 0;
      if (exact_) {
        for (int64_t i = 0; i < length; ++i) row[i] = -distance(i);
        (*exact_)(std::span<int32_t>(row, length));
      } else if (log_) {
        for (int64_t i = 0; i < length; ++i) sum += weights[row[i] = distance(i)];
        take_logarithms(row, length, sum);
      } else {
        for (int64_t i = 0; i < length; ++i) sum += row[i] = weights[distance(i)];
        multiplier = static_cast<float>(1 / static_cast<double>(sum) / scale_);
        for (int64_t i = 0; waits && i < length; ++i) row[i] = to_steps(row[i], multiplier);
      }
      waiting += length;
      if (!waits || waiting >= batch || count == 1) {
        write(operands, scratch, offset + length - waiting, waiting, waits ? 1 : multiplier);
        waiting = 0;
      }
      line = line + 1 == inner ? 0 : line + 1;
      block += line == 0 ? 1 : 0;
    }
  }

  /// Rescales and encodes `count` results, which go along the axis from `offset` on.
  void write(const Operands& operands, const int32_t* steps, int64_t offset, int64_t count,
             float multiplier) const {
    const int64_t stride = split_.inner;
    const bool is_wide = !is_8_bit(output_.type);
    std::byte* to = data_of(operands.outputs[0]) + offset * (is_wide ? 2 : 1);
    if (stride == 1 && !is_wide) {
      return rescale_({.rows = 1, .columns = count, .inputs = {{bytes_of(steps)}}, .output = to},
                      {.output = {encoding_, multiplier}});
    }
    const int32_t zero_point = output_.quantization.zero_point();
    const kernels::ByteEncoding encoding = encoding_;
    for (int64_t i = 0; i < count; ++i) {
      const int32_t value = to_steps(steps[i], multiplier) + zero_point;
      if (is_wide) {
        reinterpret_cast<int16_t*>(to)[i * stride] = fixed_point::saturate<int16_t>(value);
      } else {
        to[i * stride] = encode(value, encoding);
      }
    }
  }

  /// Turns distances into results. It estimates four at a time, and follows the formula only for
  /// those that are too near a tie to tell.
  void take_logarithms(int32_t* row, int64_t length, int64_t sum) const {
    using Floats [[gnu::vector_size(16)]] = float;
    using Ints [[gnu::vector_size(16)]] = int32_t;
    const double total = static_cast<double>(sum) / softmax_unit;
    const auto [slope, per_unit] = estimating_;
    const float start = std::log(static_cast<float>(total)) * per_unit;
    std::fill_n(row + length, 3, 0);
    for (int64_t first = 0; first < length; first += 4) {
      const Ints distances{row[first], row[first + 1], row[first + 2], row[first + 3]};
      const Floats depth = __builtin_convertvector(distances, Floats) * slope + start;
      const Floats limited = depth < saturating ? depth : saturating - Floats{};
      const Ints whole = __builtin_convertvector(limited + 0.5F, Ints);
      const Floats rest = limited - __builtin_convertvector(whole, Floats);
      const Floats sure_within = 0.5F - (depth + per_unit + 1) * 0x1p-20F;
      const Ints is_sure = (rest < sure_within) & (-rest < sure_within);
      const Ints steps = -whole;
      std::memcpy(row + first, &steps, sizeof steps);
      const auto halves = std::bit_cast<std::array<int64_t, 2>>(is_sure);
      for (int i = 0; (halves[0] & halves[1]) != -1 && i < 4; ++i) {
        const double exact = (-step_ * distances[i] - portable::log(total)) / scale_;
        row[first + i] = static_cast<int32_t>(std::lrint(std::max<double>(exact, -saturating)));
      }
    }
  }

  kernels::MapKernel rescale_;
  AxisSplit split_;
  bool log_;
  Stored flip_;
  double step_;
  TensorInfo output_;
  double scale_ = output_.quantization.scale();
  /// The steps of a logarithm for each of distance, and for each of its own units.
  std::pair<float, float> estimating_{step_ / scale_, 1 / scale_};
  kernels::ByteEncoding encoding_;
  /// One of these two is set.
  Buffer weights_;
  std::optional<fixed_point::RowSoftmax> exact_;
};

}  // namespace

WorkloadPointer make_quantized_softmax(const op::Softmax& op, AxisSplit split, const NodeView& node,
                                       const Target& target) {
  if (is_8_bit(node.input_info().type))
    return std::make_unique<QuantizedSoftmax<uint8_t>>(op, split, node, target);
  return std::make_unique<QuantizedSoftmax<uint16_t>>(op, split, node, target);
}

}  // namespace ulna::cpu
