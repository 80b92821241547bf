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

/// x [B, A, C, D], cos, sin [B, A, C, P] or broadcast along their first three axes: turns each of
/// the first `P` pairs `(u, v)` of a row into `(u * cos - v * sin, u * sin + v * cos)`.
struct Rotary {
  static constexpr std::string_view name = "rotary";

  /// Whether the two of a pair are neighbours. Otherwise they are `P` apart.
  bool adjacent_pairs = false;

  void fields(auto& field) { field("adjacent_pairs", adjacent_pairs); }
};

/// query [B, L, H, D], key [B, L, G, D], value [B, L, G, E], state [B, G, D, E], (decay [B, L, G, D
/// or 1]), (rate [B, L, G or 1]) -> [B, L, H, E], the last state. All are floats of one type. At
/// each step, in this order:
///
///   state *= exp(decay)                      if there is a decay
///   value = rate * (value - key . state)     if there is a rate
///   state += key x value
///   result = scale * query . state           where head `h` reads group `h / (H / G)`
struct LinearAttention {
  static constexpr std::string_view name = "linear_attention";
  float scale = 1;
  bool has_decay = false;

  void fields(auto& field) {
    field("scale", scale);
    field("has_decay", has_decay);
  }
};

/// Causal attention that adds its keys and values to a cache.
///
/// query [B, L, H * D], past keys, past values [B, G, C, D], last [B], (key, value [B, L, G * D]),
/// (cos, sin [positions, P]), (positions [B, L]), (bias, broadcast to [B, H, L, any]) ->
/// [B, L, H * D], (present keys, present values [B, G, max(C, least_capacity), D]).
///
/// `last` is the int32 place of each sequence's last key, and the queries end there. A sequence
/// that is shorter than `L` starts at 0, and is followed by padding. What the caches hold beyond
/// `last` has no effect. They are float32 or float16, and all other numbers are float32. The bias
/// masks as in `Attention`, below `additive_mask_limit`, and a query that sees no key gives zeros.
struct CachedAttention {
  static constexpr std::string_view name = "cached_attention";

  /// Where the new keys and values are: in two inputs, or after the heads of each query. A layer
  /// that has none reads the caches of another, and gives no present ones.
  enum class Source : uint8_t { separate, packed, none };

  /// `H`, `G` and `D`.
  int64_t heads = 1;
  int64_t groups = 1;
  int64_t depth = 1;
  Source source = Source::separate;
  /// Only the shape of the results depends on this.
  int64_t least_capacity = 0;
  float scale = 1;
  /// Unless it is 0, a score becomes `cap * tanh(score / cap)` before its bias is added.
  float cap = 0;
  /// How many keys a query sees, with its own. -1 stands for all.
  int64_t window = -1;
  /// A token that finds the cache full first moves the last `window - 1` rows to the front.
  bool slides = false;
  /// Queries and new keys turn as in `Rotary`, by their places or by the int64 `positions`.
  bool rotates = false;
  bool adjacent_pairs = false;
  bool has_positions = false;
  bool has_bias = false;

  /// Where the inputs that only some nodes have would start.
  struct Places {
    int key;
    int angles;
    int positions;
    int bias;
    int count;
  };
  Places places() const {
    constexpr int key = 4;
    const int angles = key + (source == Source::separate ? 2 : 0);
    const int positions = angles + (rotates ? 2 : 0);
    const int bias = positions + (has_positions ? 1 : 0);
    return {key, angles, positions, bias, bias + (has_bias ? 1 : 0)};
  }

  void fields(auto& field) {
    field("heads", heads);
    field("groups", groups);
    field("depth", depth);
    field("source", source);
    field("least_capacity", least_capacity);
    field("scale", scale);
    field("cap", cap);
    field("window", window);
    field("slides", slides);
    field("rotates", rotates);
    field("adjacent_pairs", adjacent_pairs);
    field("has_positions", has_positions);
    field("has_bias", has_bias);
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
