#pragma once

#include "formats/onnx/node.hpp"

// What ONNX's attention operators share with ONNX Runtime's.

namespace ulna::onnx {

/// Queries, keys or values: [B, heads, L, D], or [B, L, heads, D] if `interleaved`.
struct SplitHeads {
  Term values;
  bool interleaved = false;

  /// From [B, L, count * D], or from [B, heads, L, D], which is taken as it is.
  static SplitHeads of(Term x, int64_t count);

  int64_t count() const { return values.extent(interleaved ? 2 : 1); }
  Extent length() const { return values.extent(interleaved ? 1 : 2); }
  /// As [B, heads, L, D].
  Term planar() const { return interleaved ? values.move_axis(1, 2) : values; }
  /// Following the cache `past` [B, heads, P, D], if there is one.
  SplitHeads after(Term past) const {
    return past ? SplitHeads{concat({past, planar()}, 2)} : *this;
  }
};

/// The scores [B, heads, L, S] after each step.
struct Scores {
  Term scaled;
  Term capped;
  Term masked;
  Term normalized;
};

struct Attending {
  SplitHeads query;
  SplitHeads key;
  SplitHeads value;
  /// Added to the scores. May be empty. A key that has minus infinity or the lowest float here has
  /// no effect, whatever it or its value holds. A row of minus infinity gives zeros.
  Term mask{};
  /// 0 stands for one over the root of the depth.
  float scale = 0;
  /// Limits the scores softly, unless it is 0.
  float cap = 0;
};

/// Gives [B, L, heads * E] for an interleaved query, and otherwise [B, heads, L, E].
Term attend(const Attending& attending, Scores* scores = nullptr);

/// The mask for `attending` that is `bias` where `allowed`, and minus infinity elsewhere. Either
/// may be empty.
Term mask_unless(Term allowed, Term bias, const Attending& attending);

/// Turns pairs of the first elements of each head. `cos` and `sin` are [B or 1, L, pairs].
Term rotate(const SplitHeads& heads, Term cos, Term sin, bool adjacent_pairs);

}  // namespace ulna::onnx
