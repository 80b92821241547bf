#include <algorithm>
#include <array>
#include <cmath>

#include <ulna/backend/context.hpp>
#include <ulna/backend/formulas.hpp>

#include "backends/cpu/kernels/pooling.hpp"
#include "backends/cpu/rules.hpp"
#include "base/data_type.hpp"
#include "ops/fixed_point/fixed_point.hpp"
#include "ops/support/windows.hpp"

// A pool goes along one axis at a time, through tiles that stay in the cache. All that follows that
// axis is then one run of elements, which fills vectors however few the channels are.
namespace ulna::cpu {
namespace {

using Loop = kernels::Windows::Loop;

/// About how many taps one call of a kernel may read. A run can be cancelled only between calls.
constexpr int64_t most_taps_at_once = int64_t{1} << 28;

/// Neighbouring output positions along one axis, whose windows meet the input alike.
struct Span {
  int64_t first;
  int64_t count;
  /// The input index of the first position's first tap that is not padding.
  int64_t input;
  int64_t taps;
  /// The taps that an average divides by.
  int64_t counted;
};

/// A pool and its shapes.
struct PoolGeometry {
  op::Pool op;
  Shape input;
  Shape output;

  int rank() const { return op.window.rank(); }
  int64_t channels() const { return input.back(); }

  /// The span from `index` on, which has at most `most` positions.
  Span span_from(int axis, int64_t index, int64_t most) const {
    const Window& window = op.window;
    const int64_t extent = input[axis + 1];
    const int64_t size = window.size[axis];
    const int64_t origin = index * window.stride[axis] - window.pad_before[axis];
    if (const int64_t room = extent - origin - window.reach(axis); origin >= 0 && room >= 0)
      return {index, std::min(room / window.stride[axis] + 1, most), origin, size, size};

    const auto taps = op::taps_within(window, axis, index, 0, extent);
    auto counted = taps;
    if (op.counted_before.rank() > 0) {
      counted = op::taps_within(window, axis, index, -op.counted_before[axis],
                                extent + op.counted_after[axis]);
    }
    const int64_t first = taps.first < taps.last ? origin + taps.first * window.dilation[axis] : 0;
    return {index, 1, first, taps.last - taps.first, counted.last - counted.first};
  }

  /// Whether each position reads the same one of the input, and nothing else.
  bool is_idle(int axis) const {
    return op.window.size[axis] == 1 && op.window.pad_before[axis] == 0 &&
           input[axis + 1] == output[axis + 1] && op.window.stride[axis] == 1;
  }
};

/// Pixels of an operand, or of scratch memory.
struct Pixels {
  std::byte* data;
  int64_t stride;
  int64_t element_bytes;
};

class Pool final : public CpuWorkload {
 public:
  Pool(const op::Pool& op, const NodeView& node, const Target& target)
      : kernels_(*target.kernels),
        geometry_{op, node.input_info().shape, node.output_info().shape},
        input_(node.input_info()),
        output_(node.output_info()),
        sums_integers_(op.kind == PoolKind::average && !is_float(input_.type)),
        work_bytes_(sums_integers_ ? 4 : static_cast<int64_t>(size_of(input_.type))),
        last_axis_(geometry_.rank() - 1) {
    while (first_axis_ < last_axis_ && geometry_.is_idle(first_axis_)) ++first_axis_;
    while (last_axis_ > first_axis_ && geometry_.is_idle(last_axis_)) --last_axis_;
    threads_ = target.threads_for(static_cast<double>(output_.shape.elements() * work_bytes_) *
                                  static_cast<double>(op.window.size.elements()) / 32);
    traits_ = {.kernel = "pool", .strided_inputs = {0}, .strided_output = true};
    choose_tiles();
  }

 private:
  /// Some positions along the first axis that is pooled, in some images. The axes before that one
  /// count as images.
  struct Tile {
    int64_t image;
    int64_t images;
    int64_t first;
    int64_t count;
  };

  int64_t image_count() const { return input_.shape.elements(0, first_axis_ + 1); }
  int64_t position_count() const { return output_.shape[first_axis_ + 1]; }
  /// The pixels of `shape` for each index of `axis`.
  int64_t pixels_after(const Shape& shape, int axis) const {
    return shape.elements(axis + 2, geometry_.rank() + 1);
  }

  void choose_tiles() {
    constexpr int64_t tile_bytes = 12 << 10;
    int64_t slice = geometry_.channels() * work_bytes_;
    for (int axis = first_axis_ + 2; axis <= geometry_.rank(); ++axis)
      slice = checked_mul(slice, std::max(input_.shape[axis], output_.shape[axis]));
    const int64_t share = ceil_div<int64_t>(image_count() * position_count(), threads_);
    const int64_t slices = std::clamp<int64_t>(tile_bytes / slice, 1, share);
    tile_positions_ = std::min(slices, position_count());
    tile_images_ = slices / tile_positions_;
    buffer_bytes_ = whole_lines(slices * slice);
    const int buffers = std::min(last_axis_ - first_axis_ + (sums_integers_ ? 1 : 0), 2);
    reserve_shares(buffers * buffer_bytes_);
  }

  void compute(const Operands& operands) const override {
    const int64_t bands = ceil_div(position_count(), tile_positions_);
    const int64_t tiles = ceil_div(image_count(), tile_images_) * bands;
    parallel_for(operands.context, threads_, tiles, [&](int64_t index, int worker) {
      const int64_t image = index / bands * tile_images_;
      const int64_t first = index % bands * tile_positions_;
      run_tile(operands,
               {image, std::min(tile_images_, image_count() - image), first,
                std::min(tile_positions_, position_count() - first)},
               share_of(operands, worker));
    });
  }

  void run_tile(const Operands& operands, const Tile& tile, std::byte* scratch) const {
    const auto size = static_cast<int64_t>(size_of(input_.type));
    Pixels from{data_of(operands.inputs[0]), row_stride(operands.inputs[0]), size};
    Pixels results{data_of(operands.outputs[0]), row_stride(operands.outputs[0]), size};
    from.data += tile.image * pixels_after(input_.shape, first_axis_ - 1) * from.stride;
    results.data += (tile.image * position_count() + tile.first) *
                    pixels_after(output_.shape, first_axis_) * results.stride;
    int64_t lines = tile.images;
    for (int axis = first_axis_; axis <= last_axis_; ++axis) {
      const Pixels buffer{scratch + (axis - first_axis_) % 2 * buffer_bytes_,
                          geometry_.channels() * work_bytes_, work_bytes_};
      const Pixels to = axis == last_axis_ && !sums_integers_ ? results : buffer;
      const int64_t count = axis == first_axis_ ? tile.count : output_.shape[axis + 1];
      slide(operands.context, axis, lines, axis == first_axis_ ? tile.first : 0, count, from, to);
      lines *= count;
      from = to;
    }
    if (sums_integers_) finish_sums(tile, reinterpret_cast<const int32_t*>(from.data), results);
  }

  /// Pools `lines` along one axis, and gives `count` positions from `first` on.
  void slide(const Context& context, int axis, int64_t lines, int64_t first, int64_t count,
             Pixels from, Pixels to) const {
    const Window& window = geometry_.op.window;
    const int64_t inner = pixels_after(input_.shape, axis);
    const int64_t input_step = inner * from.stride;
    const int64_t output_step = inner * to.stride;
    const int64_t most = 1 + most_taps_at_once / window.size[axis] / (lines * output_step);
    kernels::Windows windows = prototype(axis);
    windows.tap_stride = window.dilation[axis] * input_step;
    for (int64_t done = 0; done < count && !context.is_cancelled();) {
      const Span span = geometry_.span_from(axis, first + done, std::min(count - done, most));
      windows.input = from.data + span.input * input_step;
      windows.output = to.data + done * output_step;
      windows.taps = span.taps;
      if (geometry_.op.kind == PoolKind::average)
        windows.scale = span.counted == 0 ? 0 : 1 / static_cast<float>(span.counted);
      if (sums_integers_ && axis == first_axis_) {
        const int32_t zero_point = input_.quantization.zero_point() + windows.encoding.flip;
        windows.bias = static_cast<int32_t>(-span.taps * zero_point);
      }
      call(axis, windows,
           {Loop{geometry_.channels(), from.element_bytes, to.element_bytes},
            Loop{inner, from.stride, to.stride},
            Loop{span.count, window.stride[axis] * input_step, output_step},
            Loop{lines, input_.shape[axis + 1] * input_step, count * output_step}});
      done += span.count;
    }
  }

  /// Only the last axis is clamped.
  kernels::Windows prototype(int axis) const {
    const Bounds bounds = axis == last_axis_ ? geometry_.op.bounds : Bounds{};
    kernels::Windows windows{.min = static_cast<float>(bounds.min),
                             .max = static_cast<float>(bounds.max)};
    if (is_8_bit(input_.type)) windows.encoding = byte_encoding(input_, bounds);
    return windows;
  }

  /// Joins those of the loops that can be, from the innermost out, and runs them.
  void call(int axis, kernels::Windows windows, std::array<Loop, 4> loops) const {
    size_t top = 0;
    for (size_t i = 1; i < loops.size(); ++i) {
      const Loop loop = std::exchange(loops[i], {});
      Loop& inner = loops[top];
      if (loop.count == 1) continue;
      if (loop.input_stride == inner.count * inner.input_stride &&
          loop.output_stride == inner.count * inner.output_stride) {
        inner.count *= loop.count;
      } else {
        loops[++top] = loop;
      }
    }
    windows.elements = loops[0].count;
    windows.pixels = loops[1];
    windows.lines = loops[2];
    const int64_t run = windows.elements > 1 ? windows.elements : windows.pixels.count;
    const kernels::PoolingKernel kernel = kernel_for(axis, windows.taps, run * work_bytes_);
    for (int64_t i = 0; i < loops[3].count; ++i) {
      kernels::Windows part = windows;
      part.input += i * loops[3].input_stride;
      part.output += i * loops[3].output_stride;
      kernel(part);
    }
  }

  kernels::PoolingKernel kernel_for(int axis, int64_t taps, int64_t run_bytes) const {
    constexpr int64_t long_window = 16;
    const kernels::Kernels* set = &kernels_;
    while (set->narrower && run_bytes < int64_t{4} * set->floats.lanes) set = set->narrower;
    const kernels::PoolingKernels& all = set->pooling;
    const bool of_bytes = is_8_bit(input_.type);
    if (geometry_.op.kind == PoolKind::maximum)
      return of_bytes ? all.maximum_bytes : work_bytes_ == 2 ? all.maximum_shorts : all.maximum;
    if (!sums_integers_) {
      const bool is_dense = pixels_after(input_.shape, axis) * geometry_.channels() == 1;
      const bool is_long = taps > (is_dense ? long_window : long_window * long_window);
      return is_long ? kernels_.pooling.long_sum : all.sum;
    }
    return axis > first_axis_ ? all.sum_ints : of_bytes ? all.sum_bytes : all.sum_shorts;
  }

  /// Turns a tile's centred sums into averages, each by its own count.
  void finish_sums(const Tile& tile, const int32_t* sums, Pixels to) const {
    const auto finish_along = [&](auto& self, int axis, int64_t divisor) -> void {
      const int64_t first = axis == first_axis_ ? tile.first : 0;
      const int64_t end = first + (axis == first_axis_ ? tile.count : output_.shape[axis + 1]);
      for (int64_t index = first; index < end;) {
        const Span span = geometry_.span_from(axis, index, axis == last_axis_ ? end - index : 1);
        index += span.count;
        if (axis < last_axis_) {
          self(self, axis + 1, divisor * span.counted);
          continue;
        }
        const int64_t pixels = span.count * pixels_after(output_.shape, axis);
        finish_pixels(sums, pixels, divisor * span.counted, to);
        sums += pixels * geometry_.channels();
        to.data += pixels * to.stride;
      }
    };
    for (int64_t image = 0; image < tile.images; ++image)
      finish_along(finish_along, first_axis_, 1);
  }

  void finish_pixels(const int32_t* sums, int64_t pixels, int64_t divisor, Pixels to) const {
    const op::Pool& op = geometry_.op;
    const Quantization& from = input_.quantization;
    int64_t columns = geometry_.channels();
    if (to.stride == columns * to.element_bytes) columns *= std::exchange(pixels, 1);
    const float multiplier = mean_multiplier(from, output_.quantization, divisor);
    // LiteRT has no rule for a change of scale.
    const bool exact = op.rounding != Rounding::nearest_even && from == output_.quantization;
    if (!exact && to.element_bytes == 1) {
      return kernels_.byte_maps.rescale(
          {.rows = pixels,
           .columns = columns,
           .inputs = {{bytes_of(sums), 4 * columns}},
           .output = to.data,
           .output_stride = to.stride},
          {.output = {byte_encoding(output_, op.bounds), multiplier}});
    }
    const int64_t zero_point = output_.quantization.zero_point();
    const auto lowest = static_cast<int64_t>(std::max(op.bounds.min, lowest_value(output_.type)));
    const auto highest = static_cast<int64_t>(std::min(op.bounds.max, highest_value(output_.type)));
    for (int64_t pixel = 0; pixel < pixels; ++pixel, to.data += to.stride) {
      for (int64_t i = 0; i < columns; ++i, ++sums) {
        const float steps = std::clamp(static_cast<float>(*sums) * multiplier, -0x1p20F, 0x1p20F);
        const int64_t mean = exact
                                 ? fixed_point::pool_average(*sums + divisor * zero_point, divisor)
                                 : std::lrint(steps) + zero_point;
        const int64_t stored = std::clamp(mean, lowest, highest);
        if (to.element_bytes == 1) {
          to.data[i] = static_cast<std::byte>(stored);
        } else {
          reinterpret_cast<int16_t*>(to.data)[i] = static_cast<int16_t>(stored);
        }
      }
    }
  }

  const kernels::Kernels& kernels_;
  PoolGeometry geometry_;
  TensorInfo input_;
  TensorInfo output_;
  bool sums_integers_;
  /// The size of an element between one axis and the next.
  int64_t work_bytes_;
  /// The spatial axes outside these are idle.
  int first_axis_ = 0;
  int last_axis_;
  int64_t tile_images_ = 1;
  int64_t tile_positions_ = 1;
  uint64_t buffer_bytes_ = 0;
};

/// The first maximum depends on the order of all the taps, so this takes the axes together.
class ArgMaxPool final : public CpuWorkload {
 public:
  ArgMaxPool(const op::Pool& op, const NodeView& node, const Target& target)
      : kernel_(target.kernels->pooling.arg_maximum),
        geometry_{op, node.input_info().shape, node.output_info().shape} {
    threads_ = target.threads_for(static_cast<double>(geometry_.output.elements()) *
                                  static_cast<double>(op.window.size.elements()) / 2);
    traits_.kernel = "arg max pool";
  }

 private:
  void compute(const Operands& operands) const override {
    parallel_ranges(operands.context, threads_, geometry_.output.elements(0, geometry_.rank()), 1,
                    [&](int64_t first, int64_t count, int) {
                      for (int64_t line = first; line < first + count; ++line)
                        run_line(operands, line);
                    });
  }

  void run_line(const Operands& operands, int64_t line) const {
    const auto& [op, input, output] = geometry_;
    const int last = geometry_.rank() - 1;
    const int64_t channels = geometry_.channels();
    const int64_t width = output[last + 1];
    int64_t* places = data_of<int64_t>(operands.outputs[0]) + line * width * channels;
    kernels::PlacedWindows windows{.channels = channels,
                                   .step = static_cast<int32_t>(op.window.stride[last])};
    // A step that no second tap takes may be too long for an int32.
    const auto taps_of = [&](const Span& span, int64_t step) {
      return kernels::PlacedWindows::Taps{static_cast<int32_t>(span.taps),
                                          static_cast<int32_t>(span.taps > 1 ? step : 0)};
    };
    int64_t start = 0;
    int64_t pixels = input[last + 1];
    for (int axis = last - 1; axis >= 0; --axis) {
      const Span span = geometry_.span_from(axis, line % output[axis + 1], 1);
      windows.taps[axis - last + 2] = taps_of(span, geometry_.op.window.dilation[axis] * pixels);
      start += span.input * pixels;
      pixels *= input[axis + 1];
      line /= output[axis + 1];
    }
    windows.image = data_of<float>(operands.inputs[0]) + line * pixels * channels;
    const int64_t most = 1 + most_taps_at_once / op.window.size.elements() / channels;
    for (int64_t x = 0; x < width && !operands.context.is_cancelled(); x += windows.count) {
      const Span span = geometry_.span_from(last, x, std::min(width - x, most));
      windows.taps[2] = taps_of(span, op.window.dilation[last]);
      windows.first = static_cast<int32_t>(start + span.input);
      windows.count = span.count;
      windows.places = places + x * channels;
      if (std::ranges::count(windows.taps, 0, &kernels::PlacedWindows::Taps::count) > 0) {
        std::fill_n(windows.places, span.count * channels, 0);
      } else {
        kernel_(windows);
      }
    }
  }

  void (*kernel_)(const kernels::PlacedWindows&);
  PoolGeometry geometry_;
};

WorkloadPointer make(const op::Pool& op, const NodeView& node, const Target& target) {
  const auto& [type, shape, quantization] = node.input_info();
  if (op.kind == PoolKind::arg_maximum) {
    if (type != DataType::float32 || shape.elements(1, shape.rank() - 1) > INT32_MAX)
      return make_plain(node);
    return std::make_unique<ArgMaxPool>(op, node, target);
  }
  if (type != DataType::float32) {
    if (!is_8_bit(type) && type != DataType::int16) return make_plain(node);
    const bool sums_fit = op.window.size.elements() <= INT32_MAX >> 8 * size_of(type);
    if (op.kind == PoolKind::average && !sums_fit) return make_plain(node);
  }
  return std::make_unique<Pool>(op, node, target);
}

}  // namespace

Rules pool_rules() {
  return {rule_for<op::Pool>(make)};
}

}  // namespace ulna::cpu
