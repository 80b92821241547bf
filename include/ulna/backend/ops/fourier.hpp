#pragma once

#include <ulna/backend/ops/attributes.hpp>

namespace ulna::op {

/// input [..., length, 2], as real and imaginary parts -> its discrete Fourier transform. The
/// inverse divides by the length.
struct Fourier {
  static constexpr std::string_view name = "fourier";

  bool inverse = false;

  void fields(auto& field) { field("inverse", inverse); }
};

}  // namespace ulna::op
