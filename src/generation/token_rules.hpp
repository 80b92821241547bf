#pragma once

#include <cstddef>
#include <map>
#include <span>
#include <vector>

#include <ulna/generator.hpp>

namespace ulna {

/// The tokens that a model's folder forces or suppresses, however the others are chosen.
struct TokenRules {
  bool suppresses() const { return !suppressed.empty() || !suppressed_first.empty(); }
  /// Rules out the tokens that may not follow `history`, whose prompt ends after `prompt_length`.
  void suppress(std::span<float> logits, std::span<const Token> history,
                size_t prompt_length) const;

  /// By their positions in the history.
  std::map<uint64_t, Token> forced;
  /// The last token of each of these never follows the others. None is empty.
  std::vector<std::vector<Token>> suppressed;
  /// These never come first after the prompt and the forced tokens.
  std::vector<Token> suppressed_first;
};

}  // namespace ulna
