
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

/// Floats are read where they lie. For 8-bit data, a unit holds the same channel of neighbouring
/// lines of the window, so that one instruction does several of its rows.
class Depthwise final : public Layer {
 public:
  Depthwise(const Context& context, const LayerSpec& spec, const kernels::Kernels& set)
      : Layer(spec),
        dots_(dots_for(spec, set)),
        unit_lines_(ceil_div(spec.rows.size, dots_.numbers_per_unit)),
        slots_(ring_step() > 0 ? (unit_lines_ - 1) * ring_step() + 1 : unit_lines_),
        vector_bytes_(dots_.lanes * kernels::unit_bytes),
        weight_stride_(unit_lines_ * spec.columns.size * vector_bytes_),
        encoding_(staged_encoding(spec, dots_)),
        epilogue_(context, spec, dots_) {
    if (spec.weights.constant) weights_ = packed(context);

    // Interleaved lines are four times the size of their bytes, and should stay in the first cache.
    const int64_t tile_bytes =
        tile_pixels * spec.columns.stride * spec.channels * kernels::unit_bytes * slots_;
    chunk_pixels_ =
        tile_pixels * std::max<int64_t>(this_processor().first_cache / 2 / tile_bytes, 1);
    const int64_t columns = std::min(spec.columns.reach(chunk_pixels_), spec.columns.input);
    chunk_bytes_ = whole_lines(columns * spec.channels);
  }

  std::string name() const override {
    return text("depthwise {}x{}", std::string_view(dots_.name), dots_.lanes);
  }

  const std::byte* bias() const override { return epilogue_.params().bias; }

  LayerCosts costs() const override {
    const int64_t steps = vectors() * (unit_lines_ * spec_.columns.size + 4);
    return {.cycles = static_cast<double>(steps) * static_cast<double>(spec_.pixels()),
            .weight_bytes = vectors() * weight_stride_,
            .pixels = spec_.pixels(),
            .column_grain = tile_pixels};
  }

  size_t scratch_bytes(int64_t /*lines*/, int64_t /*columns*/) const override {
    return is_float() ? 0 : chunk_bytes_ * (1 + slots_ * kernels::unit_bytes);
  }

  void compute(const LayerOperands& operands, const Region& region,
               std::byte* scratch) const override {
    kernels::Depthwise call{.pixel_stride = spec_.channels * kernels::unit_bytes,
                            .window_width = spec_.columns.size,
                            .stride = spec_.columns.stride,
                            .dilation = spec_.columns.dilation,
                            .weight_stride = weight_stride_};
    if (is_float()) {
      for (int64_t line = region.lines.first; line < region.lines.end(); ++line) {
        float_line(operands, line, region.columns, call);
      }
      return;
    }
    // A line of padding comes first in the scratch memory.
    std::memset(scratch, encoding_.zero_point ^ encoding_.flip, chunk_bytes_);
    if (dots_.numbers_per_unit == 4) call.padding = encoding_.zero_point * 0x01010101U;
    for (int64_t x = region.columns.first; x < region.columns.end(); x += chunk_pixels_) {
      const Range columns{x, std::min(chunk_pixels_, region.columns.end() - x)};
      integer_lines(operands, region.lines, columns, call, scratch);
    }
  }

 private:
  bool is_float() const { return dots_.numbers_per_unit == 1; }
  /// Where the lower lines of units under one window are the upper ones under later windows, they
  /// go round a ring, and are this many places apart in it. Otherwise 0.
  int64_t ring_step() const {
    return dots_.numbers_per_unit == 2 && spec_.rows.dilation == 1 ? 2 / spec_.rows.stride : 0;
  }
  int64_t vectors() const { return ceil_div(spec_.channels, dots_.lanes); }

  const std::byte* weights_of(const LayerOperands& operands) const {
    return operands.dynamic.weights != nullptr ? operands.dynamic.weights : weights_.bytes.data();
  }

  Buffer packed(const Context& context) const {
    const Key key = spec_.weights.constant.key().with("depthwise", spec_.weights.info, dots_.lanes,
                                                      dots_.numbers_per_unit);
    const auto fill = [this](const Context& call, std::span<std::byte> to) {
      pack(0, spec_.weights.constant.get(call).bytes.data(), to.data());
    };
    return Constant::derived(key, vectors() * weight_stride_, fill).get(context);
  }

  void pack(int64_t /*part*/, const std::byte* weights, std::byte* packed) const override {
    std::memset(packed, 0, vectors() * weight_stride_);
    const int64_t width = spec_.columns.size;
    const int per_unit = dots_.numbers_per_unit;
    const int size = kernels::unit_bytes / per_unit;
    for (int64_t slot = 0; slot < vectors() * dots_.lanes; ++slot) {
      const int64_t vector = slot / dots_.lanes;
      const int64_t lane = slot % dots_.lanes;
      const int64_t channel = std::min(vector * dots_.lanes, spec_.channels - dots_.lanes) + lane;
      const CenteredWeights centered(spec_.weights.info, weights, channel);
      std::byte* first = packed + vector * weight_stride_ + lane * kernels::unit_bytes;
      for (int64_t row = 0; row < spec_.rows.size; ++row) {
        std::byte* to = first + row / per_unit * width * vector_bytes_ + row % per_unit * size;
        for (int64_t column = 0; column < width; ++column, to += vector_bytes_) {
          const int64_t index = channel * spec_.depth() + row * width + column;
          if (is_float()) {
            std::memcpy(to, weights + index * sizeof(float), sizeof(float));
          } else if (size == 2) {
            *reinterpret_cast<int16_t*>(to) = static_cast<int16_t>(centered[index]);
          } else {
            *to = static_cast<std::byte>(centered[index]);
          }
        }
      }
    }
  }

  /// The input line under a row of the window, or -1 for padding.
  int64_t line_under(int64_t line, int64_t row) const {
    const int64_t y = spec_.rows.origin(line) + row * spec_.rows.dilation;
    return row < spec_.rows.size && y >= 0 && y < spec_.rows.input ? y : -1;
  }

  void float_line(const LayerOperands& operands, int64_t line, Range columns,
                  kernels::Depthwise& call) const {
    std::array<const std::byte*, tallest_window> lines;
    call.weights = weights_of(operands);
    call.line_count = 0;
    for (int64_t row = 0; row < spec_.rows.size; ++row) {
      if (const int64_t y = line_under(line, row); y >= 0) {
        if (call.line_count == 0) call.weights += row * spec_.columns.size * vector_bytes_;
        lines[call.line_count++] = operands.input.at(y, 0);
      }
    }
    call.lines = lines.data();
    call.width = spec_.columns.input;
    call.origin = spec_.columns.origin(columns.first);
    run(operands, line, columns, call);
  }

  void integer_lines(const LayerOperands& operands, Range rows, Range columns,
                     kernels::Depthwise& call, std::byte* scratch) const {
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
    call.line_count = unit_lines_;
    call.width = right - left;
    call.origin = origin - left;
    const int64_t apart = ring_step();
    for (int64_t done = 0; done < rows.count; ++done) {
      for (int64_t i = 0; i < unit_lines_; ++i) {
        const int64_t slot = apart > 0 ? (done + i * apart) % slots_ : i;
        std::byte* units = scratch + chunk_bytes_ * (1 + slot * kernels::unit_bytes);
        if (apart == 0 || done < apart || i == unit_lines_ - 1) {
          interleave(spec_.rows.origin(rows.first + done) +
                         i * dots_.numbers_per_unit * spec_.rows.dilation,
                     units);
        }
        lines[i] = units;
      }
      run(operands, rows.first + done, columns, call);
    }
  }

  void run(const LayerOperands& operands, int64_t line, Range columns,
           kernels::Depthwise& call) const {
    call.pixels = columns.count;
    call.results = results(operands, line, columns.first, {0, spec_.channels});
    dots_.depthwise(call, epilogue_.params(operands));
  }

  const kernels::DotKernels& dots_;
  /// The lines of units that cover the window's height.
  int64_t unit_lines_;
  /// How many such lines the scratch memory holds.
  int64_t slots_;
  int64_t vector_bytes_;
  int64_t weight_stride_;
  kernels::ByteEncoding encoding_;
  /// The output pixels whose input is interleaved at once, and the bytes of one line of that input.
  int64_t chunk_pixels_;
  int64_t chunk_bytes_;
  Buffer weights_;
  EpilogueTables epilogue_;
};

}  // namespace

bool is_depthwise(const LayerSpec& spec) {
  return spec.groups == spec.channels && spec.groups == spec.filters && spec.groups > 1 &&
         spec.rows.size <= tallest_window && spec.input.type != DataType::int16 && !spec.has_tap;
}

LayerPointer make_depthwise(const Context& context, const LayerSpec& spec,
                            const kernels::Kernels& set) {
  return std::make_unique<Depthwise>(context, spec, set);
}

}  // namespace ulna::cpu
