#pragma once

#include <cstdint>
#include <random>
#include <span>
#include <vector>

#include <ulna/backend/context.hpp>
#include <ulna/generator.hpp>

namespace ulna {

/// Chooses tokens from logits, without allocating.
///
/// A seed gives the same tokens everywhere. The standard fixes the random bits, though not its
/// distributions. Probabilities are integers, whose sums don't depend on the order in which a
/// library leaves them, and of equal logits the lower token comes first.
class Sampler {
 public:
  /// Refuses settings that make no sense.
  Sampler(const Context& context, const SamplingOptions& sampling, int64_t vocabulary_size);

  Token choose(std::span<const float> logits, std::span<const Token> history);

  struct Candidate {
    float logit;
    Token token;
    /// In proportion to its probability.
    uint64_t weight;
  };

 private:
  std::span<const float> penalise(std::span<const float> logits, std::span<const Token> history);
  /// The `top_k` likeliest tokens, with their weights.
  std::span<Candidate> weigh(std::span<const float> logits, float highest);
  /// Evenly from 0 up to, but not including, `total`.
  uint64_t draw(uint64_t total);

  double temperature_;
  uint64_t top_k_;
  double top_p_;
  float penalty_;
  std::mt19937_64 random_;
  std::vector<float> penalised_;
  std::vector<Candidate> candidates_;
};

}  // namespace ulna
