#pragma once

// What a decoder's inputs and outputs mean, and the changes that make its program suit generation.

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include <ulna/backend/context.hpp>
#include <ulna/model.hpp>

#include "generation/folder.hpp"

namespace ulna {

/// The axis of a key-value cache that counts tokens, in `[1, heads, tokens, head size]`.
inline constexpr int token_axis = 2;

/// The extents that change from one run of a decoder to the next.
struct RunExtents {
  /// The tokens that the caches hold, those that the run reads, and those that there is room for.
  int64_t past = 0;
  int64_t count = 0;
  int64_t capacity = 0;
  /// Those of the encoder's result.
  int64_t encoded = 0;
  int64_t encoded_width = 0;
};

/// A tensor that a decoder takes as `past`, and gives as `present` for its next run.
struct CacheSpec {
  enum class Kind {
    in_place,      ///< One buffer with spare capacity is both, and the run adds its rows to it.
    concatenated,  ///< The present is the past and the new rows, with nothing to spare.
    recurrent,     ///< Of a fixed size. It starts as zeros, and can't be taken back a step.
    encoder,  ///< The first run makes it from the encoder's result, and later ones only read it.
  };

  /// As it is once `length` tokens have been read.
  TensorInfo info_at(int64_t length, const RunExtents& extents) const;

  std::string past;
  std::string present;
  Kind kind = Kind::concatenated;
  TensorInfo info;
};

/// The caches among the inputs of `decoder`.
std::vector<CacheSpec> find_caches(const Model& decoder, const Folder& folder);

/// The number of tokens past which the graph itself takes other rotary tables, if it does.
std::optional<int64_t> find_rotary_switch(const Context& context, const Model& decoder);

/// Whether the graph has one branch for a run without a past, and one for all later runs.
bool is_merged(const Model& decoder);

/// A decoder whose first output is the last position's logits, as float32, and whose other outputs
/// are the caches that it changes.
struct DecoderGraph {
  enum class Input {
    tokens,
    mask,
    positions,
    cache_positions,
    logit_count,
    encoded,
    encoded_mask,
    cache,
  };
  struct Feed {
    Input input;
    /// An index into the caches.
    size_t cache = 0;
  };

  /// Refuses every input that it doesn't know. With `is_first`, it is for the run without a past.
  static DecoderGraph of(const Model& decoder, const Folder& folder,
                         std::span<const CacheSpec> caches, bool is_first);

  Model model;
  /// For each input.
  std::vector<Feed> feeds;
  /// For each output after the logits, an index into the caches.
  std::vector<size_t> presents;
  int64_t vocabulary_size = 0;
};

}  // namespace ulna
