#include <algorithm>
#include <array>
#include <cmath>
#include <utility>
#include <vector>

#include <ulna/backend/formulas.hpp>
#include <ulna/backend/ops/pooling.hpp>

#include "base/arithmetic.hpp"
#include "base/tensor_info.hpp"
#include "ops/definition.hpp"
#include "ops/fixed_point/fixed_point.hpp"
#include "ops/support/scalar.hpp"
#include "ops/support/strided.hpp"
#include "ops/support/windows.hpp"

namespace ulna::op {
namespace {

/// The part of one channel that is under the window.
template <class Wide>
struct Patch {
  const Wide* channel;
  int64_t channels;
  std::span<const Tap> taps;
  /// The flat index of the window over the output's spatial axes.
  int64_t position;

  Wide operator[](const Tap& tap) const { return channel[tap.input * channels]; }
};

/// Stores `summarize(patch)` for each element of the output.
template <class Wide, class Summarize>
void pool(const Context& context, const Window& window, const Tensor& input, const Tensor& output,
          Summarize summarize) {
  const std::vector<Wide> values = load_all<Wide>(context, input);
  const Shape& shape = output.shape();
  const int64_t channels = shape.back();
  const int64_t positions = shape.elements(1, shape.rank() - 1);
  const int64_t image_size = input.shape().elements(1, shape.rank());
  Taps taps(context, window, input.shape(), shape);

  std::vector<decltype(summarize(Patch<Wide>{}))> results(channels);
  for (int64_t pixel = 0; pixel < shape[0] * positions; ++pixel) {
    const Wide* image = values.data() + pixel / positions * image_size;
    const int64_t position = pixel % positions;
    const std::span<const Tap> met = taps.at(context, position);
    for (int64_t channel = 0; channel < channels; ++channel) {
      const Wide* first = met.empty() ? nullptr : image + channel;
      results[channel] = summarize(Patch<Wide>{first, channels, met, position});
    }
    store(context, output, pixel * channels, std::span(results));
  }
}

template <class Wide>
void max_pool(const Context& context, const Window& window, const Tensor& input,
              const Tensor& output) {
  const auto lowest = static_cast<Wide>(lowest_value(input.type()));
  pool<Wide>(context, window, input, output, [&](const Patch<Wide>& patch) {
    Wide best = lowest;
    for (const Tap& tap : patch.taps) best = apply_binary(BinaryKind::maximum, best, patch[tap]);
    return best;
  });
}

template <class Wide>
void arg_max_pool(const Context& context, const Window& window, const Tensor& input,
                  const Tensor& output) {
  pool<Wide>(context, window, input, output, [](const Patch<Wide>& patch) -> int64_t {
    const auto best = std::ranges::max_element(patch.taps, {}, [&](Tap tap) { return patch[tap]; });
    return best == patch.taps.end() ? 0 : best->input;
  });
}

/// What the sum is divided by, at each position of the output.
std::vector<int64_t> pool_divisors(const Context& context, const Pool& op, const Shape& input,
                                   const Shape& output) {
  const Shape positions(std::span(output.begin() + 1, output.end() - 1));
  const bool counts_padding = op.counted_before.rank() > 0;
  context.require_room(positions.elements(), sizeof(int64_t));
  std::vector<int64_t> divisors(positions.elements(), 1);
  Cursor walk(positions, Shape::filled(positions.rank(), 0));
  for (int64_t& divisor : divisors) {
    for (int axis = 0; axis < positions.rank(); ++axis) {
      const int64_t begin = counts_padding ? -op.counted_before[axis] : 0;
      const int64_t end = input[axis + 1] + (counts_padding ? op.counted_after[axis] : 0);
      const TapRange range = taps_within(op.window, axis, walk.index()[axis], begin, end);
      divisor = checked_mul(divisor, range.last - range.first);
    }
    walk.next();
  }
  return divisors;
}

void average_pool(const Context& context, const Pool& op, const Tensor& input,
                  const Tensor& output) {
  const std::vector<int64_t> divisors = pool_divisors(context, op, input.shape(), output.shape());
  const Quantization& from = input.quantization();
  const Quantization& to = output.quantization();
  // LiteRT has no rule for a change of scale.
  const bool exact = op.rounding != Rounding::nearest_even && from == to;
  pool<double>(context, op.window, input, output, [&](const Patch<double>& patch) -> double {
    const int64_t count = divisors[patch.position];
    double sum = 0;
    for (const Tap& tap : patch.taps) sum += patch[tap];
    if (!from) return count == 0 ? 0 : sum / static_cast<double>(count);

    const int64_t centered = static_cast<int64_t>(sum) - std::ssize(patch.taps) * from.zero_point();
    if (!exact) return rescale(centered, mean_multiplier(from, to, count)) + to.zero_point();
    return static_cast<double>(
        fixed_point::pool_average(centered + count * from.zero_point(), count));
  });
}

// ---- Regions ----

/// One side of one cell of a region's grid.
struct BinSide {
  /// The region's ends, in pixels.
  float start;
  float end;
  /// Which cell it is, of how many.
  float place;
  float cells;
  /// The image's.
  int64_t extent;

  /// Its whole pixels, from the first up to the second.
  std::array<int64_t, 2> pixels() const {
    const float first = std::round(start);
    const float size = std::max(std::round(end) - first + 1, 1.0F) / cells;
    const auto inside = [&](float index) {
      const float limited = std::fmin(std::fmax(index, 0.0F), static_cast<float>(extent));
      return std::min(static_cast<int64_t>(limited), extent);
    };
    return {inside(first + std::floor(place * size)),
            inside(first + std::ceil((place + 1) * size))};
  }
};

/// The bilinear samples along one side of a bin.
struct BinSamples {
  BinSamples(const PoolRegions& op, const BinSide& side) {
    constexpr float max_samples = 65536;
    const float offset = op.half_pixel ? 0.5F : 0;
    const float start = side.start - offset;
    const float length = side.end - offset - start;
    const float size = (op.half_pixel ? length : std::max(length, 1.0F)) / side.cells;
    count = op.samples > 0 ? static_cast<float>(op.samples) : std::max(std::ceil(size), 0.0F);
    check_argument(count <= max_samples, "a region needs {} samples a bin; the limit is {}", count,
                   max_samples);
    const int64_t last = side.extent - 1;
    for (int i = 0; i < static_cast<int>(count); ++i) {
      const float place = start + side.place * size + (static_cast<float>(i) + 0.5F) * size / count;
      if (!(place >= -1 && place <= static_cast<float>(last + 1))) continue;
      const float inside = std::clamp(place, 0.0F, static_cast<float>(last));
      const int64_t low = std::min(static_cast<int64_t>(inside), last);
      const float fraction = inside - static_cast<float>(low);
      taps.insert(taps.end(), {{low, 1 - fraction}, {std::min(low + 1, last), fraction}});
    }
  }

  /// Two pixels, with their weights, for each sample that falls on the image.
  std::vector<std::pair<int64_t, float>> taps;
  float count;
};

void pool_pixels(const float* image, const BinSide& down, const BinSide& across,
                 std::span<float> out) {
  const auto [top, bottom] = down.pixels();
  const auto [left, right] = across.pixels();
  std::ranges::fill(out, top < bottom && left < right ? -HUGE_VALF : 0);
  for (int64_t row = top; row < bottom; ++row) {
    for (int64_t column = left; column < right; ++column) {
      const float* const pixel = image + (row * across.extent + column) * out.size();
      for (size_t i = 0; i < out.size(); ++i) out[i] = std::max(out[i], pixel[i]);
    }
  }
}

void pool_samples(const Context& context, const PoolRegions& op, const float* image,
                  const BinSide& down, const BinSide& across, std::span<float> out) {
  const bool maximum = op.kind == PoolRegions::Kind::sampled_maximum;
  const BinSamples rows(op, down);
  const BinSamples columns(op, across);
  const float count = rows.count * columns.count;
  // Samples outside the image are 0.
  const bool all_inside = static_cast<float>(rows.taps.size() * columns.taps.size()) == 4 * count;
  std::ranges::fill(out, maximum && all_inside && count > 0 ? -HUGE_VALF : 0);
  for (const auto& [row, row_weight] : rows.taps) {
    context.check_cancelled();
    for (const auto& [column, column_weight] : columns.taps) {
      const float* const pixel = image + (row * across.extent + column) * out.size();
      const float weight = row_weight * column_weight / (maximum ? 1 : count);
      for (size_t i = 0; i < out.size(); ++i) {
        out[i] = maximum ? std::max(out[i], weight * pixel[i]) : out[i] + weight * pixel[i];
      }
    }
  }
}

}  // namespace

Results infer(const Pool& op, const Inputs& in) {
  in.expect(1);
  const Extents shape = slide(op.window, in);
  if (op.counted_before.rank() > 0 || op.counted_after.rank() > 0) {
    check_measures("counted padding", in.attribute("counted_before", op.counted_before),
                   op.window.rank(), 0);
    check_measures("counted padding", in.attribute("counted_after", op.counted_after),
                   op.window.rank(), 0);
  }
  check_type(in[0], in[0].type != DataType::boolean);
  check_not_per_channel(in[0]);

  ValueInfo result = in[0].with(shape);
  if (op.kind == PoolKind::arg_maximum) {
    check_model(op.bounds.unbounded(), "positions can't be limited to a range");
    result = {DataType::int64, shape};
  } else if (op.kind == PoolKind::average && !is_float(in[0].type)) {
    check_type(in[0], static_cast<bool>(in[0].quantization));
    result = in.encoded(shape);
    check_activation(in[0]);
    check_activation(result);
    check_same_type(in[0], result);
    check_multiplier(in[0].quantization.scale(), result);
  }
  check_bounds(op.bounds, result.type);
  return {result};
}

void evaluate(const Context& context, const Pool& op, Tensors in, Tensors out) {
  if (op.kind == PoolKind::average) return average_pool(context, op, in[0], out[0]);
  visit_wide(in[0].type(), [&]<class Wide>(Wide) {
    if (op.kind == PoolKind::maximum) return max_pool<Wide>(context, op.window, in[0], out[0]);
    arg_max_pool<Wide>(context, op.window, in[0], out[0]);
  });
}

std::string title(const Pool& op) {
  if (op.kind == PoolKind::average) return "average_pool";
  return op.kind == PoolKind::maximum ? "max_pool" : "arg_max_pool";
}

Results infer(const PoolRegions& op, const Inputs& in) {
  in.expect(3);
  check_type(in[0], in[0].type == DataType::float32);
  check_same_type(in[0], in[1]);
  check_rank(in[0], 4);
  check_model(in[0].shape.elements(1, 3) > 0, "it can't pool an empty image");
  check_rank(in[2], 1);
  check_shape(in[1], {in[2].shape[0], 4});
  return {{DataType::float32, {in[2].shape[0], op.rows, op.columns, in[0].shape[3]}}};
}

void evaluate(const Context& context, const PoolRegions& op, Tensors in, Tensors out) {
  const Shape& shape = in[0].shape();
  const float* corners = in[1].values<float>().data();
  const auto side = [&](int axis, int64_t place, int64_t cells) {
    return BinSide{corners[1 - axis] * op.scale, corners[3 - axis] * op.scale,
                   static_cast<float>(place), static_cast<float>(cells), shape[axis + 1]};
  };
  std::span<float> rest = out[0].mutable_values<float>();
  for (const double index : load_all<double>(context, in[2])) {
    check_argument(index >= 0 && index < static_cast<double>(shape[0]),
                   "a region is in image {}, but the batch has {}", index, shape[0]);
    const float* image = &in[0].values<float>()[static_cast<int64_t>(index) * shape.elements(1, 4)];
    for (int64_t cell = 0; cell < op.rows * op.columns; ++cell, rest = rest.subspan(shape[3])) {
      context.check_cancelled();
      const BinSide down = side(0, cell / op.columns, op.rows);
      const BinSide across = side(1, cell % op.columns, op.columns);
      if (op.kind == PoolRegions::Kind::maximum) {
        pool_pixels(image, down, across, rest.first(shape[3]));
      } else {
        pool_samples(context, op, image, down, across, rest.first(shape[3]));
      }
    }
    corners += 4;
  }
}

Family pooling_family() {
  return family_of<Pool, PoolRegions>();
}

}  // namespace ulna::op
