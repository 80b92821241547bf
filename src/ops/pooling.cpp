#include <algorithm>
#include <cmath>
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

    const int64_t centered =
        static_cast<int64_t>(sum) - std::ssize(patch.taps) * int64_t{from.zero_point()};
    if (!exact) return rescale(centered, mean_multiplier(from, to, count)) + to.zero_point();
    return static_cast<double>(
        fixed_point::pool_average(centered + count * from.zero_point(), count));
  });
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

Results infer(const OverlapAdd& op, const Inputs& in) {
  in.expect(1);
  const Window& window = op.window;
  const int rank = window.rank();
  check_supported(rank >= 1 && rank <= 3, "is not implemented for {} spatial axes", rank);
  check_rank(in[0], rank + 2);
  check_not_quantized(in[0]);
  check_measures("window", window.size, rank, 1);
  check_measures("stride", window.stride, rank, 1);
  check_measures("dilation", window.dilation, rank, 1);
  const Extents before = in.attribute("pad_before", window.pad_before);
  const Extents after = in.attribute("pad_after", window.pad_after);
  check_measures("padding", before, rank, -max_measure);
  check_measures("padding", after, rank, -max_measure);
  check_model(in[0].shape[1] == window.size.elements(), "{} doesn't hold the taps of window {}",
              in[0], window.size);
  Extents shape{in[0].shape[0]};
  for (int axis = 0; axis < rank; ++axis) {
    const Extent covered = (in[0].shape[axis + 2] - 1) * window.stride[axis] + window.reach(axis);
    shape.push_back(covered - before[axis] - after[axis]);
    check_model(shape.back() >= 0, "its padding is larger than its result");
  }
  return {in[0].with(shape)};
}

void evaluate(const Context& context, const OverlapAdd& op, Tensors in, Tensors out) {
  const Window& window = op.window;
  const Shape& planes = out[0].shape();
  visit_wide(in[0].type(), [&]<class Wide>(Wide) {
    std::vector<Wide> sums = context.workspace<Wide>(out[0].size());
    Cursor walk(in[0].shape(), Shape::filled(window.rank() + 2, 0));
    for (const Wide term : load_all<Wide>(context, in[0])) {
      const Shape& index = walk.index();
      int64_t place = index[0];
      for (int axis = 0; axis < window.rank() && place >= 0; ++axis) {
        const int64_t tap =
            index[1] / window.size.elements(axis + 1, window.rank()) % window.size[axis];
        const int64_t along = index[axis + 2] * window.stride[axis] + tap * window.dilation[axis] -
                              window.pad_before[axis];
        place = along >= 0 && along < planes[axis + 1] ? place * planes[axis + 1] + along : -1;
      }
      if (place >= 0) sums[place] = apply_binary(BinaryKind::add, sums[place], term);
      walk.next();
    }
    store_all(context, out[0], sums);
  });
}

Family pooling_family() {
  return family_of<Pool, OverlapAdd>();
}

}  // namespace ulna::op
