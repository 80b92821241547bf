#pragma once

#include <cstddef>
#include <cstdint>

// The contract of the attention kernels. They read keys and values where they lie, a block at a
// time, and keep a running softmax, so their scratch memory doesn't depend on the number of keys.
//
//   for each key from `first` up to `end` that the mask doesn't hide:
//     score = scale * dot(query, key)
//     score = cap * tanh(score / cap), unless cap is 0
//     score += mask[key]
//   largest = max(score), total = sum(exp(score - largest))
//   result = sum(exp(score - largest) * value) / total

namespace ulna::kernels {

/// Keys go through in blocks of this many.
inline constexpr int64_t attention_block = 64;
/// The most tiles that one call takes through each block while it is in the cache.
inline constexpr int most_attention_tiles = 4;
/// The most rows that `by_dots` takes.
inline constexpr int most_dot_rows = 4;

/// The keys and values of one head, and how they are weighed.
struct AttentionHead {
  const std::byte* keys = nullptr;
  const std::byte* values = nullptr;
  /// In bytes.
  int64_t key_stride = 0;
  int64_t value_stride = 0;
  int64_t depth = 0;
  int64_t value_depth = 0;
  /// Whether keys and values are float16.
  bool halves = false;
  float scale = 1;
  float cap = 0;
  /// An entry of a mask below this hides its key.
  float masked_below = -__builtin_inff();
};

/// One query.
struct AttentionRow {
  const float* query;
  float* result;
  /// An entry for each key. It is null in all the rows of a call, or in none.
  const float* mask;
  int64_t first;
  int64_t end;
  /// The kernel sets these two. A total of 0 comes with a result of zeros. The total is NaN if the
  /// result isn't finite, for which a hidden value may be to blame.
  float largest;
  float total;
};

/// Rows of floats, whose first `pairs` pairs turn by an angle each. Strides are in elements.
struct Rotation {
  const float* from = nullptr;
  int64_t from_stride = 0;
  /// It may be `from`.
  float* to = nullptr;
  int64_t to_stride = 0;
  const float* cos = nullptr;
  const float* sin = nullptr;
  int64_t angle_stride = 0;
  int64_t rows = 1;
  int64_t depth = 0;
  int64_t pairs = 0;
  /// Whether the two of a pair are neighbours. Otherwise they are `pairs` apart.
  bool adjacent = false;
};

/// One step of `op::LinearAttention`, for some columns of one group's state.
struct StateUpdate {
  /// `depth` rows, which are `stride` apart, as are the results of the heads.
  float* state = nullptr;
  int64_t depth = 0;
  int64_t columns = 0;
  int64_t stride = 0;
  const float* key = nullptr;
  const float* value = nullptr;
  /// The factor for row `i` is entry `i * decay_step`.
  const float* decays = nullptr;
  int64_t decay_step = 0;
  /// May be null.
  const float* rate = nullptr;
  /// One after another.
  const float* queries = nullptr;
  int64_t heads = 1;
  float scale = 1;
  float* results = nullptr;
};

/// `scratch` has `depth + value_depth + attention_padding` floats for each key of a block, and as
/// many for each row of the most tiles.
inline constexpr int64_t attention_padding = 8;

struct AttentionKernels {
  int tile_rows;
  /// For many rows. Each has a lane of a vector, so the softmax never crosses lanes.
  void (*by_tiles)(const AttentionHead&, AttentionRow* rows, int count, float* scratch);
  /// For a few rows, which share each key and value as it comes from memory.
  void (*by_dots)(const AttentionHead&, AttentionRow* rows, int count, float* scratch);
  /// For a row that the other two can't settle. The mask's entry replaces the score of a hidden
  /// key, whose value is left out only if its weight is 0. Weights that are NaN may be made 0.
  void (*strictly)(const AttentionHead&, const AttentionRow& row, bool zero_undefined,
                   float* scratch);
  void (*rotate)(const Rotation&);
  void (*update_state)(const StateUpdate&);
};

}  // namespace ulna::kernels
