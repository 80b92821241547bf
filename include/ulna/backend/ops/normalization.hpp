#pragma once

#include <ulna/backend/ops/attributes.hpp>

namespace ulna::op {

/// softmax(beta * input) along `axis`, or its logarithm. Encoded.
struct Softmax {
  static constexpr std::string_view name = "softmax";

  int axis = 0;
  float beta = 1;
  bool log = false;
  Rounding rounding = Rounding::nearest_even;

  void fields(auto& field) {
    field("axis", axis);
    field("beta", beta);
    field("log", log);
    field("rounding", rounding);
  }
};

/// input, (scale), (bias): `(x - mean) / sqrt(variance + epsilon) * scale + bias` over `axes`.
/// Unless `centered`, the mean is taken as 0 (RMS norm). Scale and bias broadcast to the input.
struct Normalize {
  static constexpr std::string_view name = "normalize";

  Axes axes;
  float epsilon = 0;
  bool centered = true;

  void fields(auto& field) {
    field("axes", axes);
    field("epsilon", epsilon);
    field("centered", centered);
  }
};

}  // namespace ulna::op
