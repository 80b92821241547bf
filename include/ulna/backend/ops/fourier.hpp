#pragma once

#include <ulna/backend/ops/attributes.hpp>

namespace ulna::op {

/// input [..., length, 1 or 2], as real and perhaps imaginary parts -> its discrete Fourier
/// transform [..., length, 2]. The inverse divides by the length.
///
/// With a `hop`, there is a second input, a window [W]. Frames of `W` samples start every `hop`,
/// and each is multiplied by the window and transformed: [..., frames, W, 2].
struct Fourier {
  static constexpr std::string_view name = "fourier";
  static constexpr int newest_version = 2;
  bool inverse = false;
  /// Of `n` frequencies, gives only the first `n / 2 + 1`.
  bool one_sided = false;
  /// Whether the input has only real parts.
  bool real = false;
  int64_t hop = 0;

  void fields(auto& field) {
    field("inverse", inverse);
    field("one_sided", one_sided);
    field("real", real);
    field("hop", hop);
  }
  int version(size_t /*inputs*/) const { return one_sided || real || hop != 0 ? 2 : 1; }
};

}  // namespace ulna::op
