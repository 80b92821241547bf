#include "backends/cpu/products/layer.hpp"

#include <cfenv>

#include "backends/cpu/kernels/isa.hpp"
#include "backends/cpu/products/byte_pairs.hpp"
#include "backends/cpu/products/gemm_layer.hpp"

namespace ulna::cpu {
namespace {

/// The time that `channels` sums take for each product, with the lanes that they leave idle.
double lane_cost(const kernels::DotKernels& dots, int64_t channels) {
  // Shorter vectors also take more loads and instructions.
  const double overhead = 1 + 2.0 / dots.lanes;
  return overhead * static_cast<double>(round_up(channels, dots.lanes)) /
         (kernels::lanes_per_cycle(dots.lanes) * dots.numbers_per_unit);
}

/// The set that wastes least on `channels` outputs, among those that `fits`.
template <class Fits>
const kernels::Kernels* best_set(const LayerSpec& spec, const Target& target, int64_t channels,
                                 Fits fits) {
  const kernels::Kernels* best = nullptr;
  for (const kernels::Kernels* set = target.kernels; set != nullptr; set = set->narrower) {
    const kernels::DotKernels& dots = dots_for(spec, *set);
    if (!fits(dots)) continue;
    if (!best || lane_cost(dots, channels) < lane_cost(dots_for(spec, *best), channels)) best = set;
  }
  return best;
}

}  // namespace

bool LayerSpec::takes_strided_input() const {
  return !is_depthwise(*this) || input.type == DataType::float32;
}

void Layer::run(const LayerOperands& operands, const Region& region, std::byte* scratch) const {
  if (operands.dynamic.overflowed == nullptr) return compute(operands, region, scratch);
  std::feclearexcept(FE_OVERFLOW);
  compute(operands, region, scratch);
  if (std::fetestexcept(FE_OVERFLOW) != 0) *operands.dynamic.overflowed = true;
}

kernels::Results Layer::results(const LayerOperands& operands, int64_t line, int64_t column,
                                Range channels) const {
  kernels::Results results{
      .data = operands.output.at(line, column) + channels.first * output_bytes_,
      .stride = operands.output.pixel_stride,
      .channel = channels.first,
      .columns = channels.count,
      .dynamic = operands.dynamic.scaling.scales != nullptr ? &operands.dynamic.scaling : nullptr};
  if (spec_.epilogue.residual_channels > channels.first) {
    results.residual = operands.residual.at(line, column) + channels.first * int64_t{sizeof(float)};
    results.residual_stride = operands.residual.pixel_stride;
    results.residual_columns =
        std::min(spec_.epilogue.residual_channels - channels.first, channels.count);
  }
  return results;
}

kernels::ByteEncoding staged_encoding(const LayerSpec& spec, const kernels::DotKernels& dots) {
  kernels::ByteEncoding encoding = byte_encoding(spec.input);
  if (dots.signed_bytes) {
    encoding.flip ^= 0x80;
    encoding.zero_point ^= 0x80;
  }
  return encoding;
}

bool is_symmetric(const TensorInfo& weights) {
  const int32_t middle = weights.type == DataType::int8 ? 0 : 128;
  const auto zero_points = weights.quantization.zero_points();
  if (zero_points.empty()) return middle == 0;
  return std::ranges::all_of(zero_points, [&](int32_t zero) { return zero == middle; });
}

bool has_lowest_zero_point(const TensorInfo& weights) {
  const auto zero_points = weights.quantization.zero_points();
  if (zero_points.empty()) return weights.type == DataType::uint8;
  return std::ranges::count(zero_points, weights.type == DataType::int8 ? INT8_MIN : 0) > 0;
}

const kernels::DotKernels& dots_for(const LayerSpec& spec, const kernels::Kernels& set) {
  if (spec.precision == Precision::float16) return *set.float16s;
  if (spec.input.type == DataType::float32) {
    const bool rounds = spec.precision == Precision::bfloat16 && set.bfloat16s != nullptr;
    return rounds ? *set.bfloat16s : set.floats;
  }
  // Bytes need the sums of their weights folded into the bias ahead of time.
  const kernels::DotKernels* bytes = spec.in_byte_pairs ? set.pairs : set.bytes;
  if (bytes == nullptr || !is_8_bit(spec.input.type) || !spec.weights.constant) return set.shorts;
  if (!is_depthwise(spec)) return *bytes;
  // A second pass takes off the weights' zero point. That pays only with dot products, on lines
  // that needn't be interleaved first.
  const bool corrects = bytes == set.bytes && bytes->interleave == nullptr &&
                        !has_lowest_zero_point(spec.weights.info);
  return corrects || is_symmetric(spec.weights.info) ? *bytes : set.shorts;
}

LayerPointer make_layer(const Context& context, LayerSpec spec, const Target& target) {
  if (suits_winograd(context, spec, target)) return make_winograd(context, spec, target);
  spec.in_byte_pairs = target.kernels->pairs != nullptr && suits_byte_pairs(context, spec);
  if (is_depthwise(spec)) {
    if (LayerPointer layer = make_nine_taps(context, spec, target)) return layer;
    const auto fills = [&](const kernels::DotKernels& dots) {
      return dots.depthwise_channels <= spec.filters;
    };
    if (const kernels::Kernels* set = best_set(spec, target, spec.filters, fills)) {
      return make_depthwise(context, spec, *set);
    }
  }
  if (LayerPointer layer = is_in_fours(spec) ? make_quads(context, spec, target) : nullptr)
    return layer;
  // Shallow sums would spend longer converting their input than they save.
  if (target.fast_math && spec.precision == Precision::float32 && spec.weights.constant &&
      spec.groups == 1 && spec.depth() >= 32 && spec.channels % 2 == 0) {
    spec.precision = Precision::bfloat16;
  }
  if (LayerPointer layer = make_few_filters(context, spec, target)) return layer;
  const auto any = [](const kernels::DotKernels&) { return true; };
  Target narrowed = target;
  narrowed.kernels = best_set(spec, target, spec.filters / spec.groups, any);
  return std::make_unique<GemmLayer>(context, spec, narrowed);
}

}  // namespace ulna::cpu
