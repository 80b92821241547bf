#pragma once

#include <limits>

#include <ulna/backend/ops/attributes.hpp>

namespace ulna::op {

/// query [B, H, L, D], key [B, G, S, D], value [B, G, S, E], (mask, broadcast to [B, H, L, S]):
/// `softmax(scale * query . key + mask) . value`, as [B, H, L, E]. Head `h` reads group
/// `h / (H / G)`. A tensor flagged `interleaved` has its second and third axes swapped, which is
/// how it leaves or enters a projection.
struct Attention {
  static constexpr std::string_view name = "attention";
  static constexpr int newest_version = 2;

  float scale = 1;
  bool interleaved_query = false;
  bool interleaved_key_value = false;
  bool interleaved_output = false;
  /// A row whose softmax is NaN, as when all its scores are minus infinity, has weights of 0.
  bool zero_undefined_rows = false;
  /// A mask entry below this masks its key. It replaces the score instead of adding to it, and the
  /// key's value is left out of the sum if its weight is 0, so that neither need be finite.
  float masked_below = -std::numeric_limits<float>::infinity();
  /// A row whose mask is all minus infinity has weights of 0.
  bool zero_masked_rows = false;

  /// The `masked_below` for a mask that is added. Exporters mask with minus infinity or with the
  /// lowest float, and no bias comes near those.
  static constexpr float additive_mask_limit = -1e38F;

  void fields(auto& field) {
    field("scale", scale);
    field("interleaved_query", interleaved_query);
    field("interleaved_key_value", interleaved_key_value);
    field("interleaved_output", interleaved_output);
    field("zero_undefined_rows", zero_undefined_rows);
    field("masked_below", masked_below);
    field("zero_masked_rows", zero_masked_rows);
  }
  int version(size_t /*inputs*/) const {
    return masked_below != Attention{}.masked_below || zero_masked_rows ? 2 : 1;
  }
};

/// An operand or the result of `Attention`, as a matrix for each head.
class HeadLayout {
 public:
  HeadLayout(const Shape& shape, bool interleaved) : shape_(shape), interleaved_(interleaved) {}

  int64_t count() const { return shape_[interleaved_ ? 2 : 1]; }
  int64_t length() const { return shape_[interleaved_ ? 1 : 2]; }
  int64_t depth() const { return shape_[3]; }
  /// In elements.
  int64_t stride() const { return interleaved_ ? count() * depth() : depth(); }
  int64_t offset(int64_t batch, int64_t head, int64_t row = 0) const {
    return (batch * count() * length() + head * (interleaved_ ? 1 : length())) * depth() +
           row * stride();
  }

 private:
  Shape shape_;
  bool interleaved_;
};

}  // namespace ulna::op
