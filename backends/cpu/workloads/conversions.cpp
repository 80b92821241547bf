#include "backends/cpu/workloads/conversions.hpp"

#include <ulna/backend/ops/quantization.hpp>

#include "backends/cpu/workloads/scalar_maps.hpp"
#include "base/data_type.hpp"

namespace ulna::cpu {
namespace {

using kernels::Kernels;

bool is_16_bit_integer(DataType type) {
  return type == DataType::int16 || type == DataType::uint16;
}

kernels::MapConstants range_of(DataType type) {
  return {.min = static_cast<float>(lowest_value(type)),
          .max = static_cast<float>(highest_value(type))};
}

/// The constants of a kernel that quantises to `type`, or dequantises from it.
kernels::MapConstants constants_for(DataType type, float scale, int32_t zero_point) {
  const uint8_t flip = type == DataType::int8 ? 0x80 : 0;
  const kernels::ByteEncoding encoding{flip, static_cast<uint8_t>(zero_point + flip), 0, UINT8_MAX};
  const float lowest = type == DataType::int16 ? INT16_MIN : 0;
  return {.alpha = scale,
          .beta = static_cast<float>(zero_point),
          .min = lowest,
          .max = lowest + UINT16_MAX,
          .inputs = {{encoding, scale}},
          .output = {encoding}};
}

Mapping direct_cast(DataType from, DataType to, const Kernels& kernels) {
  using enum DataType;
  const kernels::ByteMaps& maps = kernels.byte_maps;
  if (from == float32 && to == float16) return {maps.float_to_float16};
  if (from == float32 && to == int32) return float_mapping(kernels, "truncate");
  if (from == float32 && is_8_bit(to))
    return float_mapping(kernels, "truncate_to_bytes", constants_for(to, 1, 0));
  if (from == float16 && to == float32) return {maps.float16_to_float};
  if (from == int32 && to == float32) return {maps.int32_to_float};
  if (is_8_bit(from) && to == int32) return {maps.widen, 0.25, constants_for(from, 1, 0)};
  if (is_integer(from) && size_of(from) <= 2 && to == float32)
    return dequantizing(from, 1, 0, kernels);
  return {scalar_cast(from, to), 0.5};
}

/// A type on the way between two others, which changes no result. Otherwise, `from`.
DataType halfway(DataType from, DataType to) {
  using enum DataType;
  if (from == boolean) return uint8;
  // An integer that float32 rounds is beyond float16's range.
  if (from == float16 || (is_integer(from) && to == float16)) return float32;
  const bool fits = is_integer(from) && size_of(from) < 4;
  const bool wraps = from == int64 && is_integer(to) && size_of(to) < 4;
  return fits || wraps ? int32 : from;
}

class PerChannel final : public CpuWorkload {
 public:
  PerChannel(kernels::MapKernel kernel, const TensorInfo& integers, const NodeView& node,
             const Target& target)
      : kernel_(kernel),
        type_(integers.type),
        quantization_(integers.quantization),
        split_(*AxisSplit::of(integers.shape, Axes::only(quantization_.axis()))),
        input_bytes_(size_of(node.input_info().type)),
        output_bytes_(size_of(node.output_info().type)) {
    threads_ = target.threads_for(static_cast<double>(integers.shape.elements()) / 2);
    traits_.kernel = "map";
  }

 private:
  void compute(const Operands& operands) const override {
    const int64_t row = split_.length * split_.inner;
    parallel_ranges(
        operands.context, threads_, split_.length, 1, [&](int64_t first, int64_t n, int) {
          for (int64_t channel = first; channel < first + n; ++channel) {
            const int64_t start = channel * split_.inner;
            kernel_({split_.outer,
                     split_.inner,
                     {{data_of(operands.inputs[0]) + start * input_bytes_, row * input_bytes_}},
                     data_of(operands.outputs[0]) + start * output_bytes_,
                     row * output_bytes_},
                    constants_for(type_, quantization_.scale(channel),
                                  quantization_.zero_point(channel)));
          }
        });
  }

  kernels::MapKernel kernel_;
  DataType type_;
  Quantization quantization_;
  AxisSplit split_;
  int64_t input_bytes_;
  int64_t output_bytes_;
};

}  // namespace

void append_stage(MapStages& stages, const Mapping& mapping, DataType result) {
  const auto source = static_cast<MapStage::Source>(-std::ssize(stages));
  stages.push_back({mapping, {source}, 1, static_cast<int8_t>(size_of(result))});
}

bool append_cast(MapStages& stages, DataType from, DataType to, const Kernels& kernels) {
  if (const Mapping direct = direct_cast(from, to, kernels); direct.kernel != nullptr) {
    append_stage(stages, direct, to);
    return true;
  }
  DataType middle = halfway(from, to);
  if (from == DataType::float32 && is_16_bit_integer(to)) {
    append_stage(stages, float_mapping(kernels, "clamp", range_of(to)), from);
    middle = DataType::int32;
  }
  return middle != from && middle != to && append_cast(stages, from, middle, kernels) &&
         append_cast(stages, middle, to, kernels);
}

Mapping quantizing(DataType to, float scale, int32_t zero_point, Rounding rounding,
                   const Kernels& kernels) {
  const kernels::ByteMaps& maps = kernels.byte_maps;
  const bool exact = rounding != Rounding::nearest_even;
  Mapping mapping{nullptr, 0.5, constants_for(to, scale, zero_point)};
  if (is_8_bit(to)) mapping.kernel = exact ? maps.exact_quantize : maps.quantize;
  if (is_16_bit_integer(to))
    mapping.kernel = exact ? maps.exact_quantize_shorts : maps.quantize_shorts;
  return mapping;
}

Mapping dequantizing(DataType from, float scale, int32_t zero_point, const Kernels& kernels) {
  Mapping mapping{.constants = constants_for(from, scale, zero_point)};
  if (is_8_bit(from)) mapping.kernel = kernels.byte_maps.dequantize;
  if (is_16_bit_integer(from)) mapping.kernel = kernels.byte_maps.dequantize_shorts;
  return mapping;
}

WorkloadPointer make_per_channel(const NodeView& node, const Target& target) {
  const auto* quantize = node.as<op::Quantize>();
  const TensorInfo& integers = quantize ? node.output_info() : node.input_info();
  // With shorter runs of each channel, the calls would take longer than a plain loop.
  constexpr int64_t shortest_run = 8;
  if (!integers.quantization.per_channel() ||
      integers.shape.elements(integers.quantization.axis() + 1, integers.shape.rank()) <
          shortest_run)
    return nullptr;
  const Mapping mapping = quantize
                              ? quantizing(integers.type, 1, 0, quantize->rounding, *target.kernels)
                              : dequantizing(integers.type, 1, 0, *target.kernels);
  if (mapping.kernel == nullptr) return nullptr;
  return std::make_unique<PerChannel>(mapping.kernel, integers, node, target);
}

}  // namespace ulna::cpu
