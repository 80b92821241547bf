#include "formats/tflite/operators/complex.hpp"

#include "base/data_type.hpp"
#include "base/fail.hpp"
#include "ops/shapes.hpp"

namespace ulna::tflite {

Complex::Complex(Term carrier) {
  check_model(carrier.type() == carrier_of(DataType::complex64), "{} isn't complex",
              carrier.info());
  const Node* const maker = carrier.producer();
  const bool is_fresh = maker != nullptr && maker->op.is<op::Bitcast>() &&
                        carrier.with(maker->inputs[0]).type() == DataType::float32;
  parts_ = is_fresh ? carrier.with(maker->inputs[0])
                    : carrier.apply(op::Bitcast{}, {}, Encoding{DataType::float32});
}

Term Complex::of_parts(Term parts) {
  return parts.apply(op::Bitcast{}, {}, Encoding{carrier_of(DataType::complex64)});
}

Term Complex::of(Term real, Term imaginary) {
  if (!imaginary) imaginary = real.scalar(0);
  const Extents shape = broadcast_shapes(real.shape(), imaginary.shape());
  return of_parts(
      concat({real.broadcast(shape).unsqueeze(-1), imaginary.broadcast(shape).unsqueeze(-1)}, -1));
}

Term Complex::operator*(const Complex& other) const {
  return of(real() * other.real() - imaginary() * other.imaginary(),
            real() * other.imaginary() + imaginary() * other.real());
}

}  // namespace ulna::tflite
