#pragma once

#include "formats/tflite/structure.hpp"
#include "graph/term.hpp"

namespace ulna::tflite {

inline bool is_complex(const Declaration& tensor) {
  return tensor.kind == Declaration::Kind::complex;
}

/// Complex numbers as float32, with a last axis of their two parts. Between nodes they travel in
/// their carrier, which is what the functions here take and give.
class Complex {
 public:
  explicit Complex(Term carrier);

  static Term of_parts(Term parts);
  /// The parts broadcast. By default the imaginary ones are 0.
  static Term of(Term real, Term imaginary = {});

  Term parts() const { return parts_; }
  Term real() const { return parts_.at(-1, 0); }
  Term imaginary() const { return parts_.at(-1, 1); }
  Term squared_magnitude() const { return real() * real() + imaginary() * imaginary(); }

  Term operator*(const Complex& other) const;

 private:
  Term parts_;
};

}  // namespace ulna::tflite
