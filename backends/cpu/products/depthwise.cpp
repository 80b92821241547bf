#include <cstring>

#include "backends/cpu/products/epilogue_tables.hpp"
#include "backends/cpu/products/panels.hpp"
#include "base/text.hpp"
#include "os/processor.hpp"

namespace ulna::cpu {
namespace {

constexpr int64_t tallest_window = 32;
/// The pixels that the kernel computes at once.
constexpr int64_t tile_pixels = 8;

/// The weights, and all else that doesn't depend on how the input reaches the kernel.
class Depthwise : public Layer {
 public:
  Depthwise(const Context& context, const LayerSpec& spec, const kernels::DotKernels& dots)
      : Layer(spec),
        dots_(dots),
        line_groups_(ceil_div(spec.rows.size, dots.depthwise_lines)),
        passes_(takes_bytes() && !is_symmetric(spec.weights.info) ? 2 : 1),
        tap_bytes_(dots.depthwise_channels * dots.depthwise_lines * group() * number_bytes()),
        weight_stride_(passes_ * line_groups_ * spec.columns.size * tap_bytes_),
        encoding_(staged_encoding(spec, dots)),
        epilogue_(context, spec, dots) {
    if (spec.weights.constant) weights_ = packed(context);
  }

  std::string name() const override {
    return text("depthwise {}x{}", std::string_view(dots_.name), dots_.lanes);
  }

  const std::byte* bias() const override { return epilogue_.params().bias; }

  LayerCosts costs() const override {
    const int64_t vectors = ceil_div(spec_.channels, dots_.lanes);
    const int64_t steps = vectors * (passes_ * line_groups_ * spec_.columns.size * group() + 4);
    return {.cycles = static_cast<double>(steps) * static_cast<double>(spec_.pixels()),
            .weight_bytes = blocks() * weight_stride_,
            .pixels = spec_.pixels(),
            .column_grain = tile_pixels};
  }

  void pack(int64_t /*part*/, const std::byte* weights, std::byte* to) const final {
    std::memset(to, 0, blocks() * weight_stride_);
    const int block = dots_.depthwise_channels;
    for (int64_t first = 0; first < spec_.channels; first += block, to += weight_stride_) {
      for (int i = 0; i < block; ++i) {
        const int64_t channel = std::min(first, spec_.channels - block) + i;
        if (group() > 1) {
          pack_mixing_filter(weights, channel, to + i * kernels::unit_bytes);
        } else {
          pack_filter(weights, channel, to + i * dots_.depthwise_lines * number_bytes());
        }
      }
    }
  }

 protected:
  bool takes_bytes() const { return dots_.numbers_per_unit == 4; }
  std::byte stored_zero_point() const {
    return static_cast<std::byte>(encoding_.zero_point ^ encoding_.flip);
  }

  const std::byte* weights_of(const LayerOperands& operands) const {
    return operands.dynamic.weights != nullptr ? operands.dynamic.weights : weights_.bytes.data();
  }

  kernels::Depthwise new_call(int64_t pixel_stride) const {
    return {.pixel_stride = pixel_stride,
            .encoding = encoding_,
            .window_width = spec_.columns.size,
            .stride = spec_.columns.stride,
            .dilation = spec_.columns.dilation,
            .weight_stride = weight_stride_};
  }

  void run_line(const LayerOperands& operands, int64_t line, Range columns,
                const kernels::EpilogueParams& epilogue, kernels::Depthwise& call) const {
    call.pixels = columns.count;
    call.results = results(operands, line, columns.first, {0, spec_.channels});
    dots_.depthwise(call, epilogue);
  }

  const kernels::DotKernels& dots_;
  /// The groups of lines that cover the window's height.
  int64_t line_groups_;
  /// Bytes that keep a zero point go over the window again, with its negative for every weight.
  int passes_;
  int64_t tap_bytes_;
  int64_t weight_stride_;
  kernels::ByteEncoding encoding_;
  EpilogueTables epilogue_;

 private:
  int number_bytes() const { return kernels::unit_bytes / dots_.numbers_per_unit; }
  /// The channels that each filter reads.
  int64_t group() const { return spec_.channels / spec_.groups; }
  int64_t blocks() const { return ceil_div(spec_.channels, dots_.depthwise_channels); }

  Buffer packed(const Context& context) const {
    const Key key =
        spec_.weights.constant.key().with("depthwise", spec_.weights.info, dots_.depthwise_channels,
                                          dots_.depthwise_lines, dots_.numbers_per_unit);
    const auto fill = [this](const Context& call, std::span<std::byte> to) {
      pack(0, spec_.weights.constant.get(call).bytes.data(), to.data());
    };
    return Constant::derived(key, blocks() * weight_stride_, fill).get(context);
  }

  void pack_filter(const std::byte* weights, int64_t channel, std::byte* first) const {
    const auto write = [&](std::byte* to, auto number_at) {
      const int64_t width = spec_.columns.size;
      const int group = dots_.depthwise_lines;
      for (int64_t row = 0, index = channel * spec_.depth(); row < spec_.rows.size; ++row) {
        std::byte* tap = to + row / group * width * tap_bytes_ + row % group * number_bytes();
        for (int64_t column = 0; column < width; ++column, tap += tap_bytes_) {
          const auto number = number_at(index++);
          std::memcpy(tap, &number, sizeof number);
        }
      }
    };
    const auto* const floats = reinterpret_cast<const float*>(weights);
    if (spec_.precision == Precision::float16)
      return write(first, [&](int64_t i) { return to_float16(floats[i]); });
    if (dots_.numbers_per_unit == 1) return write(first, [&](int64_t i) { return floats[i]; });

    const CenteredWeights centered(spec_.weights.info, weights, channel);
    if (!takes_bytes())
      return write(first, [&](int64_t i) { return static_cast<int16_t>(centered[i]); });
    const int32_t zero_point = signed_zero_point(spec_.weights.info, channel);
    write(first, [&](int64_t i) { return static_cast<int8_t>(centered[i] + zero_point); });
    if (passes_ == 2)
      write(first + weight_stride_ / 2, [&](int64_t) { return static_cast<int8_t>(-zero_point); });
  }

  void pack_mixing_filter(const std::byte* weights, int64_t channel, std::byte* first) const {
    const int64_t width = spec_.columns.size;
    const int64_t vector_bytes = dots_.depthwise_channels * kernels::unit_bytes;
    const int numbers = dots_.numbers_per_unit;
    for (int64_t i = 0; i < spec_.depth(); ++i) {
      const int64_t tap = i / group();
      const int64_t unit = i % group() / numbers;
      std::byte* const to = first + tap / width * width * tap_bytes_ +
                            (unit * width + tap % width) * vector_bytes +
                            i % numbers * number_bytes();
      const int64_t index = channel * spec_.depth() + i;
      if (numbers == 1) {
        std::memcpy(to, weights + index * sizeof(float), sizeof(float));
      } else {
        const auto number =
            static_cast<int16_t>(CenteredWeights(spec_.weights.info, weights, channel)[index]);
        std::memcpy(to, &number, sizeof number);
      }
    }
  }

  Buffer weights_;
};

/// For kernels that read the input where it lies.
class DirectDepthwise final : public Depthwise {
 public:
  using Depthwise::Depthwise;

  /// 8-bit data has a line of padding there.
  uint64_t scratch_bytes(int64_t /*lines*/, int64_t /*columns*/) const override {
    return is_8_bit(spec_.input.type) ? whole_lines(spec_.columns.input * spec_.channels) : 0;
  }

  void compute(const LayerOperands& operands, const Region& region,
               std::byte* scratch) const override {
    static constexpr std::array<std::byte, 64> zeros{};
    std::array<const std::byte*, 2 * tallest_window> lines;
    kernels::Depthwise call = new_call(operands.input.pixel_stride);
    call.lines = lines.data();
    call.width = spec_.columns.input;
    call.origin = spec_.columns.origin(region.columns.first);
    call.padding_line = zeros.data();
    if (is_8_bit(spec_.input.type)) {
      const int64_t top = spec_.rows.origin(region.lines.first);
      const bool pads_lines =
          top < 0 || top + spec_.rows.reach(region.lines.count) > spec_.rows.input;
      std::fill_n(scratch, (pads_lines ? call.width : 1) * spec_.channels, stored_zero_point());
      call.padding_line = scratch;
    }
    const kernels::EpilogueParams epilogue = epilogue_.params(operands);
    // Dilated windows share their input with those that are as many lines away.
    const int64_t step = spec_.rows.stride == 1 ? spec_.rows.dilation : 1;
    for (int64_t phase = 0; phase < std::min(step, region.lines.count); ++phase) {
      for (int64_t line = region.lines.first + phase; line < region.lines.end(); line += step) {
        call.weights = weights_of(operands);
        list_lines(operands.input, line, lines, call);
        run_line(operands, line, region.columns, epilogue, call);
      }
    }
  }

 private:
  void list_lines(const Image& input, int64_t line, std::span<const std::byte*> lines,
                  kernels::Depthwise& call) const {
    int64_t count = 0;
    int64_t y = spec_.rows.origin(line);
    for (int64_t row = 0; row < spec_.rows.size; ++row, y += spec_.rows.dilation) {
      if (y >= 0 && y < spec_.rows.input) {
        lines[count++] = input.at(y, 0);
      } else if (takes_bytes()) {
        // The bias makes up for a zero point under every weight, so padding can't be left out.
        lines[count++] = call.padding_line;
      } else if (y < 0) {
        call.weights += spec_.columns.size * tap_bytes_;
      }
    }
    if (takes_bytes()) {
      // The lines that fill out the last group have weights of 0.
      while (count < line_groups_ * dots_.depthwise_lines) lines[count++] = lines[0];
      if (passes_ == 2) std::copy_n(lines.begin(), count, &lines[count]);
    }
    call.line_count = passes_ * count;
  }
};

/// For 8-bit data, where a unit holds the same channel of neighbouring lines of the window, so that
/// one instruction does several of its rows.
class InterleavedDepthwise final : public Depthwise {
 public:
  InterleavedDepthwise(const Context& context, const LayerSpec& spec,
                       const kernels::DotKernels& dots)
      : Depthwise(context, spec, dots),
        slots_(ring_step() > 0 ? (line_groups_ - 1) * ring_step() + 1 : line_groups_) {
    // Interleaved lines are four times the size of their bytes, and should stay in the first cache.
    const int64_t tile_bytes =
        tile_pixels * spec.columns.stride * spec.channels * kernels::unit_bytes * slots_;
    chunk_pixels_ =
        tile_pixels * std::max<int64_t>(this_processor().first_cache / 2 / tile_bytes, 1);
    const int64_t columns = std::min(spec.columns.reach(chunk_pixels_), spec.columns.input);
    chunk_bytes_ = whole_lines(columns * spec.channels);
  }

  uint64_t scratch_bytes(int64_t /*lines*/, int64_t /*columns*/) const override {
    return chunk_bytes_ * (1 + slots_ * kernels::unit_bytes);
  }

  void compute(const LayerOperands& operands, const Region& region,
               std::byte* scratch) const override {
    kernels::Depthwise call = new_call(spec_.channels * kernels::unit_bytes);
    // A line of padding comes first in the scratch memory.
    std::fill_n(scratch, chunk_bytes_, stored_zero_point());
    if (takes_bytes()) call.padding = encoding_.zero_point * 0x01010101U;
    for (int64_t x = region.columns.first; x < region.columns.end(); x += chunk_pixels_) {
      const Range columns{x, std::min(chunk_pixels_, region.columns.end() - x)};
      run_chunk(operands, region.lines, columns, call, scratch);
    }
  }

 private:
  /// Where the lower lines of units under one window are the upper ones under later windows, they
  /// go round a ring, and are this many places apart in it. Otherwise 0.
  int64_t ring_step() const {
    return dots_.numbers_per_unit == 2 && spec_.rows.dilation == 1 ? 2 / spec_.rows.stride : 0;
  }

  void run_chunk(const LayerOperands& operands, Range rows, Range columns, kernels::Depthwise& call,
                 std::byte* scratch) const {
    const int64_t origin = spec_.columns.origin(columns.first);
    const int64_t left = std::clamp<int64_t>(origin, 0, spec_.columns.input);
    const int64_t right =
        std::clamp(origin + spec_.columns.reach(columns.count), left, spec_.columns.input);
    // A unit may reach below its window, where its weights are 0, but not below the region's input.
    const int64_t bottom =
        std::min(spec_.rows.origin(rows.first) + spec_.rows.reach(rows.count), spec_.rows.input);
    const auto interleave = [&](int64_t y, std::byte* units) {
      std::array<const std::byte*, kernels::unit_bytes> sources{};
      for (int j = 0; j < dots_.numbers_per_unit; ++j, y += spec_.rows.dilation) {
        sources[j] = y < 0 || y >= bottom ? scratch : operands.input.at(y, left);
      }
      dots_.interleave(sources.data(), (right - left) * spec_.channels, encoding_, units);
    };

    std::array<const std::byte*, tallest_window> lines;
    call.weights = weights_of(operands);
    call.lines = lines.data();
    call.line_count = line_groups_;
    call.width = right - left;
    call.origin = origin - left;
    const kernels::EpilogueParams epilogue = epilogue_.params(operands);
    const int64_t apart = ring_step();
    for (int64_t done = 0; done < rows.count; ++done) {
      for (int64_t i = 0; i < line_groups_; ++i) {
        const int64_t slot = apart > 0 ? (done + i * apart) % slots_ : i;
        std::byte* units = scratch + chunk_bytes_ * (1 + slot * kernels::unit_bytes);
        if (apart == 0 || done < apart || i == line_groups_ - 1) {
          interleave(spec_.rows.origin(rows.first + done) +
                         i * dots_.numbers_per_unit * spec_.rows.dilation,
                     units);
        }
        lines[i] = units;
      }
      run_line(operands, rows.first + done, columns, epilogue, call);
    }
  }

  /// How many lines of units the scratch memory holds.
  int64_t slots_;
  /// The output pixels whose input is interleaved at once, and the bytes of one line of that input.
  int64_t chunk_pixels_;
  int64_t chunk_bytes_;
};

}  // namespace

bool is_depthwise(const LayerSpec& spec) {
  return spec.groups == spec.channels && spec.groups == spec.filters && spec.groups > 1 &&
         spec.rows.size <= tallest_window && spec.input.type != DataType::int16 && !spec.has_tap;
}

bool is_in_fours(const LayerSpec& spec) {
  return spec.channels == 4 * spec.groups && spec.filters == spec.channels &&
         spec.rows.size <= tallest_window && spec.input.type != DataType::int16 && !spec.has_tap &&
         spec.groups > 1;
}

LayerPointer make_quads(const Context& context, const LayerSpec& spec, const Target& target) {
  for (const kernels::Kernels* set = target.kernels; set != nullptr; set = set->narrower) {
    const kernels::DotKernels* dots =
        is_8_bit(spec.input.type) ? set->short_quads : set->float_quads;
    if (dots != nullptr && dots->lanes <= spec.channels)
      return std::make_unique<DirectDepthwise>(context, spec, *dots);
  }
  return nullptr;
}

LayerPointer make_depthwise(const Context& context, const LayerSpec& spec,
                            const kernels::Kernels& set) {
  const kernels::DotKernels& dots = dots_for(spec, set);
  if (dots.interleave == nullptr) return std::make_unique<DirectDepthwise>(context, spec, dots);
  return std::make_unique<InterleavedDepthwise>(context, spec, dots);
}

}  // namespace ulna::cpu
