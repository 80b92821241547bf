#pragma once

#include <cstddef>
#include <cstdint>

// The contract of the kernels that read between the pixels of an image.
namespace ulna::kernels {

/// Where a resize reads along an axis of `extent` pixels. Result `i` is `fractions[i]` of the way
/// from pixel `lows[i]` to the next, which need not exist if that is 0.
struct Samples {
  const int32_t* lows = nullptr;
  /// Null for the nearest pixel.
  const float* fractions = nullptr;
  int64_t count = 0;
  int64_t extent = 0;
  /// Set if it reads every pixel twice, in order.
  bool doubles = false;
};

/// Sums of pixels that lists choose, with `tap * tap_stride + point * point_stride` for `entry`:
///
///   for each point, channel and tap, unless indices[entry] < 0:
///     sums[point, channel] += weights[entry] * pixels[indices[entry], channel]
struct Weighing {
  const float* pixels = nullptr;
  int64_t channels = 0;
  const int32_t* indices = nullptr;
  const float* weights = nullptr;
  int64_t taps = 0;
  int64_t tap_stride = 1;
  int64_t points = 1;
  int64_t point_stride = 0;
  float* sums = nullptr;
  /// Whether they go on from what they hold, instead of from 0.
  bool continues = false;
};

/// Makes the lists of a `Weighing` for points in an image, with a `point_stride` of 1.
struct Locating {
  /// The points are at most this many, which is also the `tap_stride`.
  static constexpr int block = 64;
  enum class Outside : uint8_t { zeros, border, reflection };

  /// Coordinate `x` stands for pixel `((x + shift) * factor - margin) / 2`.
  struct Axis {
    /// At most 2^24.
    int32_t extent = 1;
    float shift = 0;
    float factor = 2;
    float margin = 0;
    /// Pixels `i` and `mirror - i` reflect each other, and the pattern repeats every `period`.
    float mirror = 0;
    float period = 1;
  };

  /// A coordinate for each axis, the innermost first.
  const float* points = nullptr;
  int64_t count = 0;
  int rank = 0;
  Axis axes[3];
  /// Along each axis: 1 for the nearest pixel, 2 for a linear filter, and 4 for a cubic one.
  int taps = 2;
  Outside outside = Outside::zeros;
  /// Unless this is set, a point beyond the outer pixels' centres has no taps.
  bool fades = true;
  int32_t* indices = nullptr;
  float* weights = nullptr;
};

struct ResamplingKernels {
  /// Copies the nearest pixels of an image, whose rows are `rows.lows`.
  void (*pick)(const std::byte* image, int64_t pixel_bytes, const Samples& rows,
               const Samples& columns, std::byte* to);
  /// Interpolates along one line, as `blend` does. `to` has room for a vector more than it gets.
  void (*stretch)(const float* line, int64_t channels, const Samples& columns, float* to);
  /// `a + (b - a) * fraction`, with no fused multiply. It is `a` if the fraction is 0.
  void (*blend)(const float* a, const float* b, float fraction, int64_t count, float* to);
  void (*shorts_to_floats)(const int16_t* from, int64_t count, float* to);
  /// Rounds ties to even. The floats are within the range of int16.
  void (*floats_to_shorts)(const float* from, int64_t count, int16_t* to);

  void (*weigh)(const Weighing&);
  /// Keeps the greatest product instead of the sum, and passes over NaN. It always continues.
  void (*weigh_greatest)(const Weighing&);
  void (*locate)(const Locating&);
};

}  // namespace ulna::kernels
