#include "generation/sampler.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>
#include <vector>

#include "tests/support/sessions.hpp"

namespace ulna::test {
namespace {

std::vector<float> logs_of(const std::vector<double>& probabilities) {
  std::vector<float> logits;
  logits.reserve(probabilities.size());
  for (const double p : probabilities) logits.push_back(static_cast<float>(std::log(p) + 3));
  return logits;
}

Token first_choice(const std::vector<float>& logits, const SamplingOptions& options = {},
                   const std::vector<Token>& history = {}) {
  return Sampler(Context(), options, std::ssize(logits)).choose(logits, history);
}

/// Each token is drawn in proportion to its weight, within five standard deviations.
void expect_draws(const std::vector<float>& logits, SamplingOptions options,
                  const std::vector<double>& weights) {
  constexpr int draws = 20'000;
  options.seed = 1;
  Sampler sampler(Context(), options, std::ssize(logits));
  std::vector<int> counts(logits.size());
  for (int i = 0; i < draws; ++i) ++counts[sampler.choose(logits, {})];
  const double total = std::accumulate(weights.begin(), weights.end(), 0.0);
  for (size_t token = 0; token < logits.size(); ++token) {
    const double p = weights[token] / total;
    EXPECT_NEAR(counts[token], p * draws, 5 * std::sqrt(draws * p * (1 - p))) << token;
  }
}

TEST(Sampler, TakesTheFirstOfTheLikeliest) {
  const std::vector<float> logits{-HUGE_VALF, 1, 4, 4, -2};
  EXPECT_EQ(first_choice(logits), 2);
  EXPECT_EQ(first_choice(logits, {.top_k = 1}), 2);
  EXPECT_EQ(first_choice(logits, {.top_p = 1e-300}), 2);
  EXPECT_EQ(first_choice({1, 2, 1.99F}, {.temperature = 1e-320}), 1);
}

TEST(Sampler, FollowsTheSoftmaxAtEachTemperature) {
  const std::vector<float> logits = logs_of({0.16, 0, 0.04, 0.64, 0.16});
  expect_draws(logits, {.temperature = 1}, {16, 0, 4, 64, 16});
  expect_draws(logits, {.temperature = 2}, {4, 0, 2, 8, 4});
  expect_draws(logits, {.temperature = 0.5}, {16, 0, 1, 256, 16});
  expect_draws(logits, {.temperature = 1e300}, {1, 0, 1, 1, 1});
}

TEST(Sampler, AppliesTheTemperatureThenTopKThenTopP) {
  const std::vector<float> logits = logs_of({0.1, 0.4, 0.05, 0.3, 0.15});
  expect_draws(logits, {.top_k = 3}, {0, 40, 0, 30, 15});
  expect_draws(logits, {.top_k = 99}, {10, 40, 5, 30, 15});
  expect_draws(logits, {.top_p = 0.69}, {0, 40, 0, 30, 0});
  expect_draws(logits, {.top_p = 0.71}, {0, 40, 0, 30, 15});
  // The two likeliest have 82% of the top three, and 88% of the squares.
  expect_draws(logits, {.top_k = 3, .top_p = 0.8}, {0, 40, 0, 30, 0});
  expect_draws(logits, {.temperature = 0.5, .top_p = 0.8}, {0, 16, 0, 9, 0});
}

TEST(Sampler, ANucleusOfEqualTokensHasTheLowest) {
  expect_draws(std::vector<float>(8), {.top_p = 0.5}, {1, 1, 1, 1, 0, 0, 0, 0});
}

TEST(Sampler, PenalisesEachTokenOfTheHistoryOnce) {
  const SamplingOptions halve{.repetition_penalty = 2};
  EXPECT_EQ(first_choice({4, 2.1F}, halve, {0}), 1);
  EXPECT_EQ(first_choice({4, 1.9F}, halve, {0, 0, 0}), 0);
  EXPECT_EQ(first_choice({-1, -1.9F}, halve, {0}), 1);
  EXPECT_EQ(first_choice({-1, -2.1F}, halve, {0, 0}), 0);
}

TEST(Sampler, ASeedDrawsFromTheStandardsOwnBits) {
  constexpr int bits = 12;
  const std::vector<float> flat(2 << bits);
  for (const SamplingOptions& options :
       {SamplingOptions{.top_k = 1 << bits, .seed = 9}, SamplingOptions{.top_p = 0.5, .seed = 9}}) {
    Sampler sampler(Context(), options, std::ssize(flat));
    std::mt19937_64 random(9);
    for (int i = 0; i < 20; ++i) EXPECT_EQ(sampler.choose(flat, {}), random() >> (64 - bits));
  }
}

TEST(Sampler, RefusesLogitsThatAreNotNumbers) {
  for (const std::vector<float>& logits : std::vector<std::vector<float>>{
           {NAN, 1, 2}, {2, NAN, 3}, {2, 1, NAN}, {1, HUGE_VALF}, {-HUGE_VALF, -HUGE_VALF}}) {
    expect_error(ErrorKind::invalid_model, "no token can be chosen", [&] { first_choice(logits); });
  }
}

}  // namespace
}  // namespace ulna::test
