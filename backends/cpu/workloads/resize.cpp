#include <algorithm>
#include <array>
#include <utility>

#include "backends/cpu/kernels/resampling.hpp"
#include "backends/cpu/rules.hpp"

namespace ulna::cpu {
namespace {

/// What `op::sample_at` gives for every index, without a division of integers for each.
void list_samples(const Sampling& sampling, int64_t extent, int32_t* lows, float* fractions) {
  const auto [size, step, offset, denominator] = sampling;
  const int64_t whole_step = floor_div(step, denominator);
  const auto rest_of = [divisor = denominator](int64_t number) {
    return number % divisor + (number % divisor < 0 ? divisor : 0);
  };
  const int64_t rest_step = rest_of(step);
  int64_t whole = floor_div(offset, denominator);
  int64_t rest = rest_of(offset);
  for (int64_t i = 0; i < size; ++i) {
    lows[i] = static_cast<int32_t>(std::clamp<int64_t>(whole, 0, extent - 1));
    if (fractions != nullptr) {
      const double fraction = static_cast<double>(rest) / static_cast<double>(denominator);
      fractions[i] = whole >= 0 && whole < extent - 1 ? static_cast<float>(fraction) : 0;
    }
    const bool carries = rest >= denominator - rest_step;
    rest += carries ? rest_step - denominator : rest_step;
    whole += whole_step + (carries ? 1 : 0);
  }
}

bool doubles(const Sampling& sampling, int64_t extent) {
  const auto [size, step, offset, denominator] = sampling;
  return size == 2 * extent && denominator - step == step && offset >= 0 && offset < step;
}

/// Lists its samples as it runs, which takes little beside using them, and keeps a new shape cheap.
class Resize final : public CpuWorkload {
 public:
  Resize(const op::Resize& op, const NodeView& node, const Target& target)
      : kernels_(*target.kernels),
        op_(op),
        shape_(node.input_info().shape),
        type_(node.input_info().type),
        pixel_bytes_(shape_[3] * static_cast<int64_t>(size_of(type_))) {
    threads_ = target.threads_for(static_cast<double>(node.output_info().shape.elements()) / 4);
    traits_.kernel = is_linear() ? "resize linear" : "resize nearest";
    if (is_linear()) {
      line_bytes_ =
          whole_lines(4 * shape_[3] * std::max(op.columns.size, shape_[2]) + buffer_alignment);
      reserve_shares((type_ == DataType::float32 ? 2 : 3) * line_bytes_);
    }
    tables_offset_ = reserve_scratch((is_linear() ? 8 : 4) * (op.rows.size + op.columns.size));
  }

 private:
  bool is_linear() const { return op_.kind == ResizeKind::linear; }

  void compute(const Operands& operands) const override {
    const int64_t height = op_.rows.size;
    auto* lows = reinterpret_cast<int32_t*>(data_of(operands.scratch) + tables_offset_);
    auto* fractions = reinterpret_cast<float*>(lows + height + op_.columns.size);
    const auto list = [&](const Sampling& sampling, int64_t extent, int64_t first) {
      float* own_fractions = is_linear() ? fractions + first : nullptr;
      list_samples(sampling, extent, lows + first, own_fractions);
      return kernels::Samples{lows + first, own_fractions, sampling.size, extent,
                              doubles(sampling, extent)};
    };
    const kernels::Samples rows = list(op_.rows, shape_[1], 0);
    const kernels::Samples columns = list(op_.columns, shape_[2], height);
    parallel_ranges(
        operands.context, threads_, shape_[0] * height, 1,
        [&](int64_t line, int64_t left, int worker) {
          for (int64_t image = line / height, row = line % height; left > 0; ++image, row = 0) {
            const kernels::Samples band{lows + row, is_linear() ? fractions + row : nullptr,
                                        std::min(left, height - row), rows.extent};
            const std::byte* from =
                data_of(operands.inputs[0]) + image * shape_.elements(1, 3) * pixel_bytes_;
            std::byte* to = data_of(operands.outputs[0]) +
                            (image * height + row) * columns.count * pixel_bytes_;
            if (is_linear()) {
              interpolate(from, band, columns, to, share_of(operands, worker));
            } else {
              kernels_.resampling.pick(from, pixel_bytes_, band, columns, to);
            }
            left -= band.count;
          }
        });
  }

  /// Stretches each input line once, and blends pairs of stretched lines. Integers go through
  /// floats.
  void interpolate(const std::byte* image, const kernels::Samples& rows,
                   const kernels::Samples& columns, std::byte* to, std::byte* scratch) const {
    const kernels::ResamplingKernels& resampling = kernels_.resampling;
    const bool converts = type_ != DataType::float32;
    const int64_t elements = columns.count * shape_[3];
    auto* spare = reinterpret_cast<float*>(scratch + 2 * line_bytes_);
    // The two lines of a sample are neighbours, so their parity tells them apart.
    std::array<int32_t, 2> held{-1, -1};
    const auto stretched = [&](int32_t line) {
      auto* result = reinterpret_cast<float*>(scratch + (line & 1) * line_bytes_);
      if (std::exchange(held[line & 1], line) == line) return result;
      const std::byte* from = image + line * shape_[2] * pixel_bytes_;
      if (converts) to_floats(from, shape_[2] * shape_[3], spare);
      resampling.stretch(converts ? spare : reinterpret_cast<const float*>(from), shape_[3],
                         columns, result);
      return result;
    };
    for (int64_t row = 0; row < rows.count; ++row, to += columns.count * pixel_bytes_) {
      const float fraction = rows.fractions[row];
      const float* upper = stretched(rows.lows[row]);
      const float* lower = fraction == 0 ? upper : stretched(rows.lows[row] + 1);
      resampling.blend(upper, lower, fraction, elements,
                       converts ? spare : reinterpret_cast<float*>(to));
      if (converts) from_floats(spare, elements, to);
    }
  }

  void to_floats(const std::byte* from, int64_t count, float* to) const {
    if (is_8_bit(type_)) return convert(kernels_.byte_maps.dequantize, from, count, bytes_of(to));
    kernels_.resampling.shorts_to_floats(reinterpret_cast<const int16_t*>(from), count, to);
  }

  void from_floats(const float* from, int64_t count, std::byte* to) const {
    if (is_8_bit(type_)) return convert(kernels_.byte_maps.quantize, bytes_of(from), count, to);
    kernels_.resampling.floats_to_shorts(from, count, reinterpret_cast<int16_t*>(to));
  }

  void convert(kernels::MapKernel kernel, const std::byte* from, int64_t count,
               std::byte* to) const {
    kernel({.rows = 1, .columns = count, .inputs = {{from}}, .output = to}, conversion_);
  }

  const kernels::Kernels& kernels_;
  op::Resize op_;
  Shape shape_;
  DataType type_;
  int64_t pixel_bytes_;
  uint64_t line_bytes_ = 0;
  size_t tables_offset_ = 0;
  /// Between bytes and their stored values.
  kernels::MapConstants conversion_{
      .alpha = 1, .inputs = {{byte_encoding({type_})}}, .output = {byte_encoding({type_})}};
};

WorkloadPointer make(const op::Resize& op, const NodeView& node, const Target& target) {
  const auto& [type, shape, quantization] = node.input_info();
  const bool blends =
      type == DataType::float32 || (!is_float(type) && op.rounding == Rounding::nearest_even);
  if (std::max(shape[1], shape[2]) > INT32_MAX || (op.kind == ResizeKind::linear && !blends))
    return make_plain(node);
  return std::make_unique<Resize>(op, node, target);
}

}  // namespace

Rules resize_rules() {
  return {rule_for<op::Resize>(make)};
}

}  // namespace ulna::cpu
