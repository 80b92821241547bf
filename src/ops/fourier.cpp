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

template <class Transform>
void transform_each(const Context& context, int64_t length, bool inverse, const Tensor& input,
                    const Tensor& output) {
  Transform transform(length);
  Signal signal(length);
  for (int64_t first = 0; first < count_of(input); first += 2 * length) {
    load(context, input, first, parts_of(signal));
    transform(signal);
    if (inverse) invert(signal);
    store(context, output, first, parts_of(signal));
  }
}

}  // namespace

Results infer(const Fourier& /*op*/, const Inputs& in) {
  in.expect(1);
  check_floats(in);
  check_model(in[0].shape.rank() >= 2 && in[0].shape.back() == 2,
              "{} should end in an axis of real and imaginary parts", in[0]);
  // The length is fixed, because it decides which back end has a kernel.
  Extents shape = in[0].shape;
  shape[shape.rank() - 2] = static_cast<int64_t>(shape[shape.rank() - 2]);
  return {in[0].with(shape)};
}

void evaluate(const Context& context, const Fourier& op, Tensors in, Tensors out) {
  const int64_t length = in[0].shape()[in[0].shape().rank() - 2];
  if (has_small_factors(length)) {
    context.require_room(length, 3 * sizeof(Complex));
    transform_each<FactoredTransform>(context, length, op.inverse, in[0], out[0]);
  } else {
    context.require_room(length, 18 * sizeof(Complex));
    transform_each<ChirpTransform>(context, length, op.inverse, in[0], out[0]);
  }
}

Family fourier_family() {
  return family_of<Fourier>();
}

}  // namespace ulna::op
