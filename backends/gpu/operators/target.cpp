#include "gpu/operators/target.hpp"

#include <algorithm>

namespace ulna::gpu {

int to_int(int64_t number) {
  check_supported(number > -most_elements && number < most_elements,
                  "has no indices as large as {}", number);
  return static_cast<int>(number);
}

Element element_of(DataType type) {
  switch (type) {
    case DataType::float32: return of_float;
    case DataType::float16: return of_half;
    case DataType::int8: return of_char;
    case DataType::uint8: return of_uchar;
    case DataType::int16: return of_short;
    case DataType::int32: return of_int;
    case DataType::int64: return of_long;
    case DataType::boolean: return of_bool;
    default: throw Error(ErrorKind::unsupported, "has no kernel for " + to_string(type));
  }
}

void check_floats(const TensorInfo& info) {
  check_supported(info.type == DataType::float32, "has no kernel for {} here",
                  to_string(info.type));
}

void check_per_tensor(const TensorInfo& info) {
  check_supported(!info.quantization.per_channel(),
                  "has no kernel for a scale for each channel here");
}

void check_floats_or_bytes(const TensorInfo& info) {
  check_per_tensor(info);
  if (!is_8_bit(info.type)) check_floats(info);
}

void check_rounding(const NodeView& node, Rounding rounding) {
  if (rounding == Rounding::nearest_even || !node.output_info().quantization) return;
  throw Error(ErrorKind::unsupported, "has no " + node.word("rounding") + " rounding");
}

Limits limits_of(const Bounds& bounds, DataType type) {
  const auto limited = [&](double bound) {
    return static_cast<float>(std::clamp(bound, lowest_value(type), highest_value(type)));
  };
  return {limited(bounds.min), limited(bounds.max)};
}

Slide slide_of(const NodeView& node, const Window& window, int axis) {
  check_supported(window.rank() == 2, "has no kernel for three spatial axes");
  const Slide slide{.input = to_int(node.input_info().shape[axis + 1]),
                    .output = to_int(node.output_info().shape[axis + 1]),
                    .size = to_int(window.size[axis]),
                    .stride = to_int(window.stride[axis]),
                    .dilation = to_int(window.dilation[axis]),
                    .padding = to_int(window.pad_before[axis])};
  // The farthest that a tile of pixels reaches.
  to_int(int64_t{slide.stride} * (slide.output + 16) + int64_t{slide.dilation} * slide.size);
  return slide;
}

Loops loops_over(const Shape& shape, const std::vector<ViewAddressing>& operands) {
  Loops loops{.extents = {1}};
  for (size_t i = 0; i < operands.size(); ++i) loops.starts[i] = to_int(operands[i].offset);
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (shape[axis] == 1) continue;
    bool merges = loops.rank > 0;
    for (size_t i = 0; merges && i < operands.size(); ++i) {
      merges = loops.strides[i][loops.rank - 1] == operands[i].strides[axis] * shape[axis];
    }
    if (!merges) loops.extents[loops.rank++] = 1;
    loops.extents[loops.rank - 1] *= to_int(shape[axis]);
    for (size_t i = 0; i < operands.size(); ++i) {
      loops.strides[i][loops.rank - 1] = to_int(operands[i].strides[axis]);
    }
  }
  loops.rank = std::max(loops.rank, 1);
  return loops;
}

}  // namespace ulna::gpu
