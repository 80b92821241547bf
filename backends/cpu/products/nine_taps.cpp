#include "backends/cpu/kernels/nine_taps.hpp"

#include <cmath>
#include <cstring>

#include "backends/cpu/products/epilogue_tables.hpp"
#include "backends/cpu/products/panels.hpp"
#include "base/text.hpp"

namespace ulna::cpu {
namespace {

using kernels::NineTaps;

class NineTapLayer final : public Layer {
 public:
  NineTapLayer(const Context& context, const LayerSpec& spec, const kernels::Kernels& set)
      : Layer(spec), set_(set), block_channels_(2 * set.shorts.lanes) {
    const Key key = spec.weights.constant.key().with(
        "nine taps", block_channels_, spec.weights.info, spec.bias ? spec.bias.key() : Key{},
        spec.input.type, spec.input.quantization, spec.output.quantization);
    const auto fill = [this](const Context& call, std::span<std::byte> to) { pack_all(call, to); };
    const int64_t bytes = round_up(spec.channels, block_channels_) * channel_bytes;
    blocks_ = Constant::derived(key, bytes, fill).get(context);
  }

  std::string name() const override { return text("depthwise 3x3 i16x{}", set_.shorts.lanes); }

  LayerCosts costs() const override {
    const int64_t steps = 13 * ceil_div(spec_.channels, block_channels_);
    return {.cycles = static_cast<double>(steps) * static_cast<double>(spec_.pixels()),
            .weight_bytes = std::ssize(blocks_.bytes),
            .pixels = spec_.pixels(),
            .column_grain = 2};
  }

  /// It holds a line of padding.
  uint64_t scratch_bytes(int64_t /*lines*/, int64_t /*columns*/) const override {
    return whole_lines(spec_.columns.input * spec_.channels);
  }

  void compute(const LayerOperands& operands, const Region& region,
               std::byte* scratch) const override {
    const Slide& rows = spec_.rows;
    NineTaps call{.width = spec_.columns.input,
                  .channels = spec_.channels,
                  .is_signed = spec_.input.type == DataType::int8,
                  .padding = static_cast<int16_t>(spec_.input.quantization.zero_point()),
                  .pixels = region.columns.count,
                  .origin = spec_.columns.origin(region.columns.first),
                  .stride = spec_.columns.stride,
                  .blocks = blocks_.bytes.data(),
                  .result_stride = operands.output.pixel_stride,
                  .encoding = encoding_};
    const int64_t top = rows.origin(region.lines.first);
    if (top < 0 || top + rows.reach(region.lines.count) > rows.input)
      std::memset(scratch, call.padding, call.width * call.channels);
    for (int64_t line = region.lines.first; line < region.lines.end(); ++line) {
      for (int i = 0; i < 3; ++i) {
        const int64_t y = rows.origin(line) + i * rows.dilation;
        call.lines[i] = y >= 0 && y < rows.input ? operands.input.at(y, 0) : scratch;
      }
      call.results = operands.output.at(line, region.columns.first);
      set_.nine_taps(call);
    }
  }

 private:
  static constexpr int64_t channel_bytes = NineTaps::field_count * kernels::unit_bytes;

  void pack_all(const Context& context, std::span<std::byte> to) const {
    const Buffer weights = spec_.weights.constant.get(context);
    const Buffer biases = spec_.bias ? spec_.bias.get(context) : Buffer{};
    for (int64_t first = 0; first < spec_.channels; first += block_channels_) {
      for (int64_t i = 0; i < block_channels_; ++i) {
        const int64_t channel = std::min(first, spec_.channels - block_channels_) + i;
        const int64_t place = i / 4 % 2 * (block_channels_ / 2) + i / 8 * 4 + i % 4;
        pack_channel(channel, &weights.bytes[9 * channel],
                     spec_.bias ? biases.as<int32_t>()[channel] : 0,
                     &to[first * channel_bytes + place * kernels::unit_bytes]);
      }
    }
  }

  void pack_channel(int64_t channel, const std::byte* weights, uint32_t bias, std::byte* to) const {
    const auto put = [to, stride = block_channels_ * kernels::unit_bytes](int field, auto unit) {
      std::memcpy(to + field * stride, &unit, sizeof unit);
    };
    const CenteredWeights centered(spec_.weights.info, weights, channel);
    std::array<int16_t, 9> taps{};
    const int32_t zero_point = spec_.input.quantization.zero_point();
    for (int i = 0; i < 9; ++i) {
      taps[i] = static_cast<int16_t>(centered[i]);
      bias -= static_cast<uint32_t>(zero_point * taps[i]);
    }
    for (int i = 0; i < 3; ++i) put(NineTaps::upper_taps + i, std::array{taps[i], taps[3 + i]});
    put(NineTaps::lower_taps, std::array{taps[6], taps[7]});
    put(NineTaps::lower_taps + 1, std::array{int16_t{0}, taps[8]});
    put(NineTaps::biases, bias);
    put(NineTaps::multipliers, multiplier_of(spec_, channel));
  }

  const kernels::Kernels& set_;
  int64_t block_channels_;
  kernels::ByteEncoding encoding_ = byte_encoding(spec_.output, spec_.epilogue.bounds);
  Buffer blocks_;
};

}  // namespace

LayerPointer make_nine_taps(const Context& context, const LayerSpec& spec, const Target& target) {
  const kernels::Kernels* set = target.kernels;
  if (set->nine_taps == nullptr) return nullptr;
  while (set != nullptr && spec.channels < 2 * set->shorts.lanes) set = set->narrower;
  if (set == nullptr || set->nine_taps == nullptr || spec.dynamic) return nullptr;
  const Slide& columns = spec.columns;
  if (spec.rows.size != 3 || columns.size != 3 || columns.stride > 2 || columns.dilation != 1 ||
      columns.padding > 1) {
    return nullptr;
  }
  if (!is_8_bit(spec.input.type) || !is_8_bit(spec.output.type) || !spec.output.quantization ||
      spec.rounding != Rounding::nearest_even) {
    return nullptr;
  }
  const std::span<const float> scales = spec.weights.info.quantization.scales();
  const auto largest = std::ranges::max_element(scales, {}, [](float x) { return std::abs(x); });
  if (!(std::abs(multiplier_of(spec, largest - scales.begin())) < 1)) return nullptr;
  return std::make_unique<NineTapLayer>(context, spec, *set);
}

}  // namespace ulna::cpu
