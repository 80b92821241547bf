#include "formats/tflite/node.hpp"
#include "formats/tflite/operators/complex.hpp"

namespace ulna::tflite {
namespace {

Term rfft_2d(const TfliteNode& node) {
  const Shape length = node.known_shape(1);
  Term x = node.input(0);
  Extents shape = x.shape();
  check_model(shape.rank() >= 2 && length.rank() == 2 && length[0] > 0 && length[1] > 0,
              "{} can't have a transform of length {}", shape, length);
  const int outer = shape.rank() - 2;
  x = x.reshape({shape.elements(0, outer), shape[outer], shape[outer + 1], 1});
  for (const int axis : {1, 2}) x = x.pad(axis, 0, length[axis - 1] - x.extent(axis));
  x = x.apply(op::Fourier{.one_sided = true, .real = true});
  if (length[0] > 1) x = x.move_axis(1, 2).apply(op::Fourier{}).move_axis(2, 1);
  shape[outer] = length[0];
  shape[outer + 1] = x.extent(2);
  shape.push_back(2);
  return Complex::of_parts(x.reshape(shape));
}

Term real_part(const TfliteNode& node) {
  return Complex(node.input(0)).real();
}

Term imaginary_part(const TfliteNode& node) {
  return Complex(node.input(0)).imaginary();
}

Term complex_abs(const TfliteNode& node) {
  return Complex(node.input(0)).squared_magnitude().apply(UnaryKind::sqrt);
}

}  // namespace

std::vector<Rule> signal_rules() {
  return {
      {"COMPLEX_ABS", 1, types::complex, complex_abs},
      {"IMAG", 1, types::complex, imaginary_part},
      {"REAL", 1, types::complex, real_part},
      {"RFFT2D", 1, types::f32, rfft_2d},
  };
}

}  // namespace ulna::tflite
