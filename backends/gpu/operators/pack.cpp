#include "gpu/operators/pack.hpp"

namespace ulna::gpu {
namespace {

/// Each filter has `Unit` of its weights together.
template <class Number, int Unit = 1, class Read>
BufferPointer pack(const Matrices& matrices, int width, const Device& device, Read read) {
  std::vector<Number> packed(matrices.starts.size() * matrices.packed_size(width));
  Number* matrix = packed.data();
  for (const int64_t start : matrices.starts) {
    for (int64_t filter = 0; filter < matrices.filters; ++filter) {
      Number* to = matrix + filter / width * width * matrices.depth + filter % width * Unit;
      for (int64_t i = 0; i < matrices.depth; ++i) {
        to[i / Unit * Unit * width + i % Unit] =
            read(start + filter * matrices.filter_stride + i * matrices.depth_stride);
      }
    }
    matrix += matrices.packed_size(width);
  }
  return device.upload(std::as_bytes(std::span(packed)));
}

int flip_of(const TensorInfo& info) {
  return info.type == DataType::int8 ? 0x80 : 0;
}

}  // namespace

Argument packed_constant(const TensorView& weights, const Matrices& matrices, int width,
                         const Storage& storage, const Target& target) {
  const TensorInfo& info = weights.info();
  const auto make = [&] {
    const Tensor tensor = weights.constant();
    if (storage.byte_dots) {
      return pack<std::byte, 4>(matrices, width, target.device,
                                [&](int64_t i) { return tensor.bytes()[i]; });
    }
    if (storage.integer) {
      const std::byte* bytes = tensor.bytes().data();
      const ChannelOf channel_of(info);
      return pack<int16_t>(matrices, width, target.device, [&](int64_t i) {
        return (std::to_integer<int>(bytes[i]) ^ flip_of(info)) - flip_of(info) -
               info.quantization.zero_point(channel_of(i));
      });
    }
    const std::span<const float> values = tensor.values<float>();
    if (storage.float16_weights) {
      return pack<Float16>(matrices, width, target.device,
                           [&](int64_t i) { return to_float16(values[i]); });
    }
    return pack<float>(matrices, width, target.device, [&](int64_t i) { return values[i]; });
  };
  const Key key = weights.lazy_constant().key().with(
      info, std::as_bytes(std::span(matrices.starts)), matrices.depth, matrices.filters,
      matrices.depth_stride, matrices.filter_stride, width, storage.float16_weights,
      storage.byte_dots);
  return Argument::own(target.device.shared(key, make));
}

Argument pack_in_each_run(const TensorInfo& weights, size_t input, const Matrices& matrices,
                          int width, Recipe& recipe, const Target& target) {
  const Storage storage{.integer = is_8_bit(weights.type)};
  const int64_t count = std::ssize(matrices.starts);
  Argument packed = recipe.reserve(count * matrices.packed_size(width) * storage.weight_bytes());
  const Packing packing{matrices.depth,
                        matrices.filters,
                        matrices.depth_stride,
                        matrices.filter_stride,
                        width,
                        flip_of(weights),
                        weights.quantization.zero_point() + flip_of(weights)};
  const Grid grid{round_up(matrices.filters, width), matrices.depth, count};
  recipe.launches.push_back(
      target.launch({"pack", {}, storage.macros(), {16, 1, 1}}, grid, packing,
                    {Argument::input(input), target.table(matrices.starts), packed}));
  return packed;
}

}  // namespace ulna::gpu
