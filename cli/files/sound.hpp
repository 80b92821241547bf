#pragma once

#include <optional>
#include <string>
#include <string_view>

#include <ulna/model.hpp>

// Through libsndfile and libsoxr, which are opened only when a recording needs them.

namespace ulna::cli {

/// By the way that it starts.
bool is_sound(std::string_view content);

struct PreparedSound {
  Tensor tensor;
  /// Each thing that was done, in words.
  std::string preprocessing;
};

/// Mixes the channels into one, at `rate` if there is one.
PreparedSound sound_to_tensor(std::string_view content, const TensorSpec& spec,
                              std::optional<int> rate);

}  // namespace ulna::cli
