#include "backends/cpu/products/strips.hpp"

#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <vector>

#include "backends/cpu/products/packing.hpp"
#include "base/half.hpp"
#include "graph/constant_cache.hpp"
#include "graph/fold.hpp"

namespace ulna::cpu {
namespace {

using kernels::Storage;

int64_t bits_of(Storage storage) {
  constexpr std::array bits{0, 4, 8, 16, 16, 32};
  return bits[static_cast<size_t>(storage)];
}

/// The same value, if float16 has it.
Float16 truncate_to_float16(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  const float size = std::fabs(value);
  const uint32_t magnitude = size < 0x1p-14F
                                 ? static_cast<uint32_t>(size * 0x1p24F)
                                 : std::min(((bits & INT32_MAX) >> 13) - (112U << 10), 0x7C00U);
  return {static_cast<uint16_t>((bits >> 16 & 0x8000U) | magnitude)};
}

/// The least that keeps every value exactly. It is `none` if they are all the same.
Storage narrowest_storage(std::span<const float> values, bool are_scales) {
  const auto all = [&](auto holds) { return std::ranges::all_of(values, holds); };
  if (!are_scales) {
    if (all([&](float x) { return x == values[0]; })) return Storage::none;
    const auto is_byte = [](float x) {
      return x >= 0 && x <= UINT8_MAX && x == static_cast<float>(static_cast<int>(x));
    };
    if (all(is_byte)) return Storage::bytes;
  }
  if (all([](float x) { return to_float(truncate_to_float16(x)) == x; })) return Storage::float16;
  const bool fits = all([](float x) { return (std::bit_cast<uint32_t>(x) & 0xFFFFU) == 0; });
  return fits ? Storage::bfloat16 : Storage::float32;
}

/// Writes element `index` of an array, which holds `value` exactly.
void store_number(Storage storage, float value, std::byte* array, int64_t index) {
  const auto put = [&](auto number) {
    std::memcpy(array + index * sizeof number, &number, sizeof number);
  };
  switch (storage) {
    case Storage::bytes: return put(static_cast<uint8_t>(value));
    case Storage::float16: return put(truncate_to_float16(value));
    case Storage::bfloat16: return put(static_cast<uint16_t>(std::bit_cast<uint32_t>(value) >> 16));
    case Storage::float32: return put(value);
    default: return;
  }
}

/// Gives each of eight fields of two bits a nibble.
uint32_t spread_to_nibbles(uint32_t fields) {
  fields = (fields | fields << 8) & 0x00FF00FFU;
  fields = (fields | fields << 4) & 0x0F0F0F0FU;
  return (fields | fields << 2) & 0x33333333U;
}

/// Reads a source, no part of it more than once and none before it must, and writes its strips.
class StripWriter {
 public:
  StripWriter(const StripSource& source, int64_t lanes) : source_(source), lanes_(lanes) {}

  kernels::StripFormat choose_format(const Context& context) {
    kernels::StripFormat format{.codes = source_.storage,
                                .depth = source_.format.depth,
                                .block = std::min(source_.format.block, source_.format.depth)};
    int64_t rows = format.block;
    if (source_.scales) {
      load_parameters(context);
      format.scales = narrowest_storage(floats_of(scales_), true);
      format.zero_points = narrowest_storage(floats_of(zero_points_), false);
      format.zero_point = zero_points_.as<float>()[0];
      rows = round_up(rows, kernels::step_rows);
    }
    format.zero_points_offset = lanes_ * bits_of(format.scales) / 8;
    format.words_offset = format.zero_points_offset + lanes_ * bits_of(format.zero_points) / 8;
    format.block_bytes = format.words_offset + rows * lanes_ * bits_of(format.codes) / 8;
    format.strip_bytes = checked_mul(source_.format.blocks(), format.block_bytes);
    return format;
  }

  void load(const Context& context) {
    if (source_.scales) load_parameters(context);
    codes_ = source_.codes.get(context);
  }

  void write(const kernels::StripFormat& format, int64_t strip, std::byte* to) const {
    const int64_t first = strip * lanes_;
    const int64_t count = std::min(lanes_, source_.columns - first);
    std::memset(to, 0, format.strip_bytes);
    if (source_.storage == Storage::float32) return write_floats<uint32_t>(first, count, to);
    if (!source_.scales) return write_floats<uint16_t>(first, count, to);

    const int64_t blocks = source_.format.blocks();
    const bool one_zero_point = zero_points_.bytes.size() == sizeof(float);
    for (int64_t lane = 0; lane < count; ++lane) {
      for (int64_t block = 0; block < blocks; ++block) {
        const int64_t index = (first + lane) * blocks + block;
        std::byte* const header = to + block * format.block_bytes;
        store_number(format.scales, scales_.as<float>()[index], header, lane);
        store_number(format.zero_points, zero_points_.as<float>()[one_zero_point ? 0 : index],
                     header + format.zero_points_offset, lane);
        write_words(codes_.bytes.data() + index * source_.format.block_bytes(),
                    ceil_div(format.block * source_.format.bits, 8),
                    header + format.words_offset + lane * kernels::unit_bytes);
      }
    }
  }

 private:
  static std::span<const float> floats_of(const Buffer& buffer) {
    return {buffer.as<float>(), buffer.bytes.size() / sizeof(float)};
  }

  void load_parameters(const Context& context) {
    scales_ = source_.scales.get(context);
    zero_points_ = source_.zero_points.get(context);
  }

  template <class Bits>
  void write_floats(int64_t first, int64_t count, std::byte* to) const {
    const int64_t depth = source_.format.depth;
    const int64_t column_stride = source_.columns_last ? 1 : depth;
    const int64_t row_stride = source_.columns_last ? source_.columns : 1;
    const Bits* from = codes_.as<Bits>() + first * column_stride;
    auto* row = reinterpret_cast<Bits*>(to);
    for (int64_t k = 0; k < depth; ++k, from += row_stride, row += lanes_) {
      for (int64_t lane = 0; lane < count; ++lane) row[lane] = from[lane * column_stride];
    }
  }

  /// Deals the `bytes` of one column's block out to its lane.
  void write_words(const std::byte* from, int64_t bytes, std::byte* to) const {
    const int64_t stride = lanes_ * kernels::unit_bytes;
    const bool spreads = source_.format.bits == 2;
    for (; !spreads && bytes >= 4; bytes -= 4, from += 4, to += stride) std::memcpy(to, from, 4);
    const int64_t taken = spreads ? 2 : 4;
    for (; bytes > 0; bytes -= taken, from += taken, to += stride) {
      uint32_t word = 0;
      std::memcpy(&word, from, std::min(bytes, taken));
      if (spreads) word = spread_to_nibbles(word);
      std::memcpy(to, &word, sizeof word);
    }
  }

  const StripSource& source_;
  int64_t lanes_;
  Buffer codes_;
  Buffer scales_;
  Buffer zero_points_;
};

}  // namespace

StripSource StripSource::of_blocks(const op::BlockFormat& format, const NodeView& node,
                                   size_t first) {
  return {.storage = format.bits == 8 ? Storage::bytes : Storage::nibbles,
          .format = format,
          .columns = node.input_info(first).shape[0],
          .codes = node.input(first).lazy_constant(),
          .scales = node.input(first + 1).lazy_constant(),
          .zero_points = node.input(first + 2).lazy_constant()};
}

StripSource StripSource::of_floats(const TensorView& matrix, bool columns_last) {
  const MatrixSource source({matrix.info(), matrix.lazy_constant()});
  const DataType type = source.value.info.type;
  const int64_t depth = matrix.info().shape[columns_last ? 0 : 1];
  return {.storage = type == DataType::float16    ? Storage::float16
                     : type == DataType::bfloat16 ? Storage::bfloat16
                                                  : Storage::float32,
          .format = {.block = depth, .depth = depth},
          .columns = matrix.info().shape[columns_last ? 1 : 0],
          .codes = source.value.constant,
          .columns_last = columns_last != source.transposed};
}

Key StripSource::key() const {
  const Key key = codes.key().with("strips", storage, format.bits, format.block, format.depth,
                                   columns, columns_last);
  return scales ? key.with(scales.key(), zero_points.key()) : key;
}

Support check_blocks(const NodeView& node, size_t first) {
  for (size_t i = first; i < first + 3; ++i) {
    if (!node.input(i).is_constant()) return Support::no("takes only constant weights");
  }
  return if_type(node.output_info().type == DataType::float32, node.output_info());
}

Strips::Strips(const Context& context, const StripSource& source, const Target& target)
    : lanes_(target.kernels->floats.lanes),
      count_(ceil_div(source.columns, lanes_)),
      key_(source.key().with(lanes_)) {
  StripWriter writer(source, lanes_);
  format_ = recall_fact(context, key_, [&] { return writer.choose_format(context); });

  const auto pack = [&](const Context& call, std::span<std::byte> to) {
    writer.load(call);
    parallel_for(
        call, target.threads_for(static_cast<double>(to.size()) / 2), count_,
        [&](int64_t i, int) { writer.write(format_, i, to.data() + i * format_.strip_bytes); });
  };
  packed_ = streamed_weights(context, key_, checked_mul(count_, format_.strip_bytes), pack);
}

std::string Strips::name() const {
  constexpr std::array names{"", "q4", "q8", "f16", "bf16", "f32"};
  return names[static_cast<size_t>(format_.codes)];
}

Buffer Strips::column_sums(const Context& context, const Target& target) const {
  const auto fill = [&](const Context& call, std::span<std::byte> sums) {
    kernels::StripFormat padded = format_;
    padded.depth = padded.block = round_up(format_.depth, kernels::step_rows);
    std::vector<float> ones = call.workspace<float>(padded.depth);
    std::ranges::fill(ones, 1);
    target.kernels->float_strips.multiply(
        padded,
        {.input = {bytes_of(ones.data()), 0, 1},
         .weights = at(0),
         .results = {.data = sums.data(), .columns = count_ * lanes_}},
        {});
  };
  return Constant::derived(key_.with("sums"), count_ * lanes_ * sizeof(float), fill).get(context);
}

}  // namespace ulna::cpu
