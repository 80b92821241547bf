#include <algorithm>
#include <bit>
#include <cmath>
#include <numbers>
#include <vector>

#include <ulna/backend/ops/fourier.hpp>

#include "ops/definition.hpp"

namespace ulna::op {
namespace {

/// Unlike `std::complex`, this multiplies without a library call to sort out infinities.
struct Complex {
  double real = 0;
  double imaginary = 0;

  /// The point that is `part / whole` of a clockwise turn round the unit circle.
  static Complex turn(int64_t part, int64_t whole) {
    const double angle =
        -2 * std::numbers::pi * static_cast<double>(part) / static_cast<double>(whole);
    return {std::cos(angle), std::sin(angle)};
  }

  Complex operator+(Complex b) const { return {real + b.real, imaginary + b.imaginary}; }
  Complex operator-(Complex b) const { return {real - b.real, imaginary - b.imaginary}; }
  Complex operator*(Complex b) const {
    return {real * b.real - imaginary * b.imaginary, real * b.imaginary + imaginary * b.real};
  }
};

using Signal = std::vector<Complex>;

/// Turns the forward transform of a signal into its inverse transform.
void invert(Signal& spectrum) {
  std::reverse(spectrum.begin() + 1, spectrum.end());
  const auto length = static_cast<double>(spectrum.size());
  for (Complex& x : spectrum) x = {x.real / length, x.imaginary / length};
}

/// Each factor costs its own size for every element, so larger ones go another way.
constexpr int64_t max_radix = 64;

bool has_small_factors(int64_t length) {
  for (int64_t factor = 2; factor <= max_radix; ++factor) {
    while (length % factor == 0) length /= factor;
  }
  return length == 1;
}

/// Stockham's form of the fast transform, with one pass for each prime factor of the length.
class FactoredTransform {
 public:
  explicit FactoredTransform(int64_t length) : length_(length), roots_(length), next_(length) {
    for (int64_t i = 0; i < length; ++i) roots_[i] = Complex::turn(i, length);
  }

  void operator()(Signal& signal) {
    int64_t radix = 2;
    for (int64_t parts = 1; parts < length_; parts *= radix) {
      while (length_ / parts % radix != 0) ++radix;
      radix == 2 ? halve(signal, parts) : split(signal, parts, radix);
      signal.swap(next_);
    }
  }

 private:
  /// Splits each of `parts` interleaved signals into `radix` shorter ones.
  void split(const Signal& signal, int64_t parts, int64_t radix) {
    const int64_t gap = length_ / radix;
    for (int64_t first = 0; first < gap; first += parts) {
      for (int64_t k = 0; k < radix; ++k) {
        Complex* sums = &next_[first * radix + k * parts];
        std::fill_n(sums, parts, Complex{});
        for (int64_t place = first; place < length_; place += gap) {
          const Complex root = roots_[place * k % length_];
          for (int64_t i = 0; i < parts; ++i) sums[i] = sums[i] + signal[place + i] * root;
        }
      }
    }
  }

  /// The same for a radix of 2.
  void halve(const Signal& signal, int64_t parts) {
    const int64_t gap = length_ / 2;
    for (int64_t first = 0; first < gap; first += parts) {
      const Complex root = roots_[first];
      for (int64_t i = first; i < first + parts; ++i) {
        const Complex a = signal[i];
        const Complex b = signal[i + gap];
        next_[first + i] = a + b;
        next_[first + i + parts] = (a - b) * root;
      }
    }
  }

  int64_t length_;
  Signal roots_;
  Signal next_;
};

/// Bluestein's transform of any length, as a convolution whose length is a power of two.
class ChirpTransform {
 public:
  explicit ChirpTransform(int64_t length)
      : chirp_(length), filter_(std::bit_ceil(2 * chirp_.size())), transform_(std::ssize(filter_)) {
    for (int64_t i = 0, square = 0; i < length; ++i) {
      chirp_[i] = Complex::turn(square, 2 * length);
      filter_[i] = Complex::turn(-square, 2 * length);
      if (i > 0) filter_[filter_.size() - i] = filter_[i];
      square = (square + 2 * i + 1) % (2 * length);
    }
    transform_(filter_);
  }

  void operator()(Signal& signal) {
    Signal padded(filter_.size());
    for (size_t i = 0; i < signal.size(); ++i) padded[i] = signal[i] * chirp_[i];
    transform_(padded);
    for (size_t i = 0; i < padded.size(); ++i) padded[i] = padded[i] * filter_[i];
    transform_(padded);
    invert(padded);
    for (size_t i = 0; i < signal.size(); ++i) signal[i] = padded[i] * chirp_[i];
  }

 private:
  Signal chirp_;
  Signal filter_;
  FactoredTransform transform_;
};

std::span<double> parts_of(Signal& signal) {
  return {reinterpret_cast<double*>(signal.data()), 2 * signal.size()};
}

/// The elements of each signal that is transformed.
auto length_of(const Fourier& op, const auto& input, const auto& last_operand) {
  return op.hop > 0 ? last_operand[0] : input[input.rank() - 2];
}

template <class Transform>
void transform_each(const Context& context, const Fourier& op, Tensors in, const Tensor& output) {
  const Shape& shape = in[0].shape();
  const int64_t length = length_of(op, shape, in.back().shape());
  const int64_t samples = shape[shape.rank() - 2];
  const int64_t frames = op.hop > 0 ? (samples - length) / op.hop + 1 : 1;
  const int64_t bins = output.shape()[output.shape().rank() - 2];
  const std::vector<double> window =
      op.hop > 0 ? load_all<double>(context, in[1]) : std::vector<double>(length, 1);
  Transform transform(length);
  Signal signal(length);
  std::vector<double> parts(length * shape.back());
  for (int64_t index = 0; index < count_of(output) / (2 * bins); ++index) {
    const int64_t first = index / frames * samples + index % frames * op.hop;
    load(context, in[0], first * shape.back(), std::span(parts));
    for (int64_t i = 0; i < length; ++i)
      signal[i] = {parts[i * shape.back()] * window[i], op.real ? 0 : parts[2 * i + 1] * window[i]};
    transform(signal);
    if (op.inverse) invert(signal);
    store(context, output, 2 * bins * index, parts_of(signal).first(2 * bins));
  }
}

}  // namespace

Results infer(const Fourier& op, const Inputs& in) {
  check_model(op.hop >= 0, "the hop {} is negative", op.hop);
  in.expect(op.hop > 0 ? 2 : 1);
  check_floats(in);
  Extents shape = in[0].shape;
  const int axis = shape.rank() - 2;
  check_model(axis >= 0 && shape.back() == (op.real ? 1 : 2), "{} should end in an axis of {}",
              in[0], op.real ? "real parts" : "real and imaginary parts");
  if (op.hop > 0) check_rank(in[1], 1);
  const Extent length = length_of(op, shape, in[in.size() - 1].shape);
  check_model(length > 0 || (op.hop == 0 && !op.one_sided), "it can't transform an empty signal");
  check_model(length <= shape[axis], "{} is shorter than a frame of {}", in[0], length);
  const Extent samples = shape[axis];
  shape[axis] = op.one_sided ? length / 2 + 1 : length;
  shape[axis + 1] = 2;
  if (op.hop > 0) shape.insert(axis, (samples - length) / op.hop + 1);
  return {in[0].with(shape)};
}

void evaluate(const Context& context, const Fourier& op, Tensors in, Tensors out) {
  const int64_t length = length_of(op, in[0].shape(), in.back().shape());
  if (has_small_factors(length)) {
    context.require_room(length, 5 * sizeof(Complex));
    transform_each<FactoredTransform>(context, op, in, out[0]);
  } else {
    context.require_room(length, 20 * sizeof(Complex));
    transform_each<ChirpTransform>(context, op, in, out[0]);
  }
}

Family fourier_family() {
  return family_of<Fourier>();
}

}  // namespace ulna::op
