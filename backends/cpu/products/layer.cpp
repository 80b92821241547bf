#include "backends/cpu/products/layer.hpp"

#include "backends/cpu/kernels/isa.hpp"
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

kernels::Results Layer::results(const LayerOperands& operands, int64_t line, int64_t column,
                                Range channels) const {
  kernels::Results results{
      .data = operands.output.at(line, column) + channels.first * output_bytes_,
      .stride = operands.output.pixel_stride,
      .channel = channels.first,
      .columns = channels.count,
      .dynamic = operands.dynamic.scaling.scales != nullptr ? &operands.dynamic.scaling : nullptr};
  if (spec_.epilogue.residual_channels > channels.first) {
    results.residual = operands.residual.at(line, column) + channels.first * output_bytes_;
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

const kernels::DotKernels& dots_for(const LayerSpec& spec, const kernels::Kernels& set) {
  if (spec.input.type == DataType::float32) {
    return spec.fast_math && set.bfloat16s != nullptr ? *set.bfloat16s : set.floats;
  }
  // Bytes need the sums of their weights folded into the bias ahead of time. A depthwise layer
  // would take as long to make up for their zero point as it saves.
  const bool bytes = set.bytes != nullptr && is_8_bit(spec.input.type) && spec.weights.constant &&
                     (!is_depthwise(spec) || is_symmetric(spec.weights.info));
  return bytes ? *set.bytes : set.shorts;
}

LayerPointer make_layer(const Context& context, LayerSpec spec, const Target& target) {
  if (is_depthwise(spec)) {
    const auto fills = [&](const kernels::DotKernels& dots) { return dots.lanes <= spec.filters; };
    if (const kernels::Kernels* set = best_set(spec, target, spec.filters, fills)) {
      return make_depthwise(context, spec, *set);
    }
  }
  if (suits_winograd(context, spec, target)) return make_winograd(context, spec, target);
  // Shallow sums would spend longer converting their input than they save.
  spec.fast_math = target.fast_math && spec.weights.constant && spec.groups == 1 &&
                   spec.depth() >= 32 && spec.channels % 2 == 0;
  if (LayerPointer layer = make_few_filters(context, spec, target)) return layer;
  const auto any = [](const kernels::DotKernels&) { return true; };
  Target narrowed = target;
  narrowed.kernels = best_set(spec, target, spec.filters / spec.groups, any);
  return std::make_unique<GemmLayer>(context, spec, narrowed);
}

}  // namespace ulna::cpu
