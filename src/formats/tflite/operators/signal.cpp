#include "formats/tflite/node.hpp"

namespace ulna::tflite {
namespace {

Term rfft_2d(const TfliteNode& node) {
  const Shape length = node.known_shape(1);
  Term x = node.input(0);
  Shape shape = x.shape();
  check_model(shape.rank() >= 2 && length.rank() == 2 && length[0] > 0 && length[1] > 0,
              "{} can't have a transform of length {}", shape, length);
  const int outer = shape.rank() - 2;
  const int64_t rows = shape[outer];
  const int64_t columns = shape[outer + 1];
  const int64_t bins = length[1] / 2 + 1;

  // Pad or crop to the length, and add imaginary parts of zero.
  x = x.reshape({shape.elements(0, outer), rows, columns, 1});
  x = x.pad({0, 0, 0, 0}, {0, length[0] - rows, length[1] - columns, 1}, x.scalar(0));
  x = x.apply(op::Fourier{}).slice(2, 0, bins);
  if (length[0] > 1) x = x.move_axis(1, 2).apply(op::Fourier{}).move_axis(2, 1);
  shape[outer] = length[0];
  shape[outer + 1] = bins;
  shape.push_back(2);
  return x.reshape(shape);
}

/// The real or the imaginary parts.
template <int Which>
Term part(const TfliteNode& node) {
  return node.input(0).at(-1, Which);
}

Term complex_abs(const TfliteNode& node) {
  const Term real = part<0>(node);
  const Term imaginary = part<1>(node);
  return (real * real + imaginary * imaginary).apply(UnaryKind::sqrt);
}

}  // namespace

std::vector<Rule> signal_rules() {
  return {
      {"COMPLEX_ABS", 1, types::complex, complex_abs},
      {"IMAG", 1, types::complex, part<1>},
      {"REAL", 1, types::complex, part<0>},
      {"RFFT2D", 1, types::f32, rfft_2d},
  };
}

}  // namespace ulna::tflite
