#include "operators/target.hpp"

#include <algorithm>

namespace ulna::opencl {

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
    default: fail(ErrorKind::unsupported, "has no kernel for {}", type);
  }
}

void check_floats(const TensorInfo& info) {
  check_supported(info.type == DataType::float32, "has no kernel for {} here", info.type);
}

void check_floats_or_bytes(const TensorInfo& info) {
  check_supported(!info.quantization.per_channel(),
                  "has no kernel for a scale for each channel here");
  if (!is_8_bit(info.type)) check_floats(info);
}

void check_rounding(const NodeView& node) {
  const bool rounds = node.output().info().quantization && node.word("rounding") != "nearest_even";
  check_supported(!rounds, "has no {} rounding", node.word("rounding"));
}

Limits limits_of(const NodeView& node) {
  const DataType type = node.output().info().type;
  const auto limited = [&](const char* name) {
    return static_cast<float>(std::clamp(node.real(name), lowest_value(type), highest_value(type)));
  };
  return {limited("min"), limited("max")};
}

Slide slide_of(const NodeView& node, int axis) {
  check_supported(node.list("size").rank() == 2, "has no kernel for three spatial axes");
  const Slide slide{.input = to_int(node.input(0).info().shape[axis + 1]),
                    .output = to_int(node.output().info().shape[axis + 1]),
                    .size = to_int(node.list("size")[axis]),
                    .stride = to_int(node.list("stride")[axis]),
                    .dilation = to_int(node.list("dilation")[axis]),
                    .padding = to_int(node.list("pad_before")[axis])};
  // The farthest that a tile of pixels reaches.
  to_int(int64_t{slide.stride} * (slide.output + 16) + int64_t{slide.dilation} * slide.size);
  return slide;
}

Walk Walk::broadcast(const Shape& operand, const Shape& shape) {
  Shape strides = Shape::filled(shape.rank(), 0);
  int64_t stride = 1;
  for (int back = 1; back <= operand.rank(); ++back) {
    const int64_t extent = operand[operand.rank() - back];
    if (extent > 1) strides[shape.rank() - back] = stride;
    stride *= extent;
  }
  return {strides};
}

Loops loops_over(const Shape& shape, const std::vector<Walk>& walks) {
  Loops loops{.extents = {1}};
  for (size_t i = 0; i < walks.size(); ++i) loops.starts[i] = to_int(walks[i].start);
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (shape[axis] == 1) continue;
    bool merges = loops.rank > 0;
    for (size_t i = 0; merges && i < walks.size(); ++i) {
      merges = loops.strides[i][loops.rank - 1] == walks[i].strides[axis] * shape[axis];
    }
    if (!merges) loops.extents[loops.rank++] = 1;
    loops.extents[loops.rank - 1] *= to_int(shape[axis]);
    for (size_t i = 0; i < walks.size(); ++i) {
      loops.strides[i][loops.rank - 1] = to_int(walks[i].strides[axis]);
    }
  }
  loops.rank = std::max(loops.rank, 1);
  return loops;
}

}  // namespace ulna::opencl
