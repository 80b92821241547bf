#include "generation/sampler.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <numbers>
#include <numeric>

#include "base/fail.hpp"
#include "ops/support/portable_math.hpp"

namespace ulna {
namespace {

using Candidate = Sampler::Candidate;

/// The likeliest token weighs 2 to this power.
constexpr int weight_bits = 40;
constexpr int steps_per_halving = 256;

/// `2^weight_bits * 2^(-steps / steps_per_halving)`, to four parts in a million.
uint64_t weight_after(double steps) {
  constexpr double step = std::numbers::ln2 / steps_per_halving;
  static const auto table = [] {
    std::array<double, steps_per_halving> weights{};
    for (int i = 0; i < steps_per_halving; ++i) {
      weights[i] = std::ldexp(portable::exp(-i * step), weight_bits);
    }
    return weights;
  }();
  if (steps >= weight_bits * steps_per_halving) return 0;
  const auto whole = static_cast<int>(steps);
  const double weight = table[whole % steps_per_halving] * (1 - (steps - whole) * step);
  return static_cast<int64_t>(weight) >> (whole / steps_per_halving);
}

constexpr auto is_likelier = [](const Candidate& a, const Candidate& b) {
  return a.logit > b.logit || (a.logit == b.logit && a.token < b.token);
};

uint64_t total_weight(std::span<const Candidate> candidates) {
  uint64_t total = 0;
  for (const Candidate& candidate : candidates) total += candidate.weight;
  return total;
}

/// The fewest of the likeliest candidates that weigh more than `amount`, with the least likely of
/// them last. Bisecting finds them in linear time.
std::span<Candidate> outweighing(std::span<Candidate> candidates, uint64_t amount) {
  std::span<Candidate> undecided = candidates;
  while (undecided.size() > 1) {
    const size_t half = undecided.size() / 2;
    std::ranges::nth_element(undecided, undecided.begin() + half, is_likelier);
    const uint64_t weight = total_weight(undecided.first(half));
    undecided = weight > amount ? undecided.first(half) : undecided.subspan(half);
    if (weight <= amount) amount -= weight;
  }
  return {candidates.begin(), undecided.end()};
}

/// The fewest of the likeliest candidates that have `share` of the weight.
std::span<Candidate> nucleus(std::span<Candidate> candidates, double share) {
  std::array<uint64_t, weight_bits + 2> by_width{};
  for (const Candidate& candidate : candidates)
    by_width[std::bit_width(candidate.weight)] += candidate.weight;
  const uint64_t total = std::accumulate(by_width.begin(), by_width.end(), uint64_t{0});
  const auto needed = std::clamp<uint64_t>(
      static_cast<uint64_t>(std::ceil(share * static_cast<double>(total))), 1, total);
  // The widths of the weights rule out most tokens, with no ordering at all.
  size_t width = by_width.size();
  for (uint64_t sum = 0; sum < needed;) sum += by_width[--width];
  const uint64_t least = uint64_t{1} << (width - 1);
  const auto rest = std::ranges::remove_if(
      candidates, [&](const Candidate& candidate) { return candidate.weight < least; });
  return outweighing({candidates.begin(), rest.begin()}, needed - 1);
}

Token likeliest(std::span<const float> logits) {
  size_t best = 0;
  float highest = logits.front();
  for (size_t i = 1; i < logits.size(); ++i) {
    if (logits[i] <= highest) [[likely]]
      continue;
    if (std::isnan(highest)) break;
    best = i;
    highest = logits[i];
  }
  check_model(std::isfinite(highest),
              "the logit of token {} is {}, so no token can be chosen; check the model's weights",
              best, highest);
  return static_cast<Token>(best);
}

uint64_t random_seed() {
  std::random_device device;
  return uint64_t{device()} << 32 | device();
}

}  // namespace

Sampler::Sampler(const Context& context, const SamplingOptions& sampling, int64_t vocabulary_size)
    : temperature_(sampling.temperature.value_or(sampling.top_k > 0 || sampling.top_p < 1 ? 1 : 0)),
      top_k_(sampling.top_k),
      top_p_(sampling.top_p),
      penalty_(static_cast<float>(sampling.repetition_penalty)) {
  check_argument(std::isfinite(temperature_) && temperature_ >= 0,
                 "temperature is {}; give a number from 0 up", temperature_);
  check_argument(sampling.top_k >= 0, "top_k is {}; give a count, or 0 for all tokens",
                 sampling.top_k);
  check_argument(top_p_ > 0 && top_p_ <= 1, "top_p is {}; give a number above 0, and at most 1",
                 top_p_);
  check_argument(std::isnormal(penalty_) && penalty_ > 0,
                 "repetition_penalty is {}; give a number above 0, or 1 for none",
                 sampling.repetition_penalty);
  if (penalty_ != 1) penalised_ = context.workspace<float>(vocabulary_size);
  if (temperature_ == 0) return;
  candidates_ = context.workspace<Candidate>(vocabulary_size);
  random_.seed(sampling.seed ? *sampling.seed : random_seed());
}

Token Sampler::choose(std::span<const float> logits, std::span<const Token> history) {
  if (penalty_ != 1) logits = penalise(logits, history);
  const Token best = likeliest(logits);
  if (temperature_ == 0) return best;

  std::span<Candidate> candidates = weigh(logits, logits[best]);
  if (top_p_ < 1) {
    candidates = nucleus(candidates, top_p_);
    return outweighing(candidates, draw(total_weight(candidates))).back().token;
  }
  uint64_t rest = draw(total_weight(candidates));
  auto chosen = candidates.begin();
  for (; rest >= chosen->weight; ++chosen) rest -= chosen->weight;
  return chosen->token;
}

std::span<const float> Sampler::penalise(std::span<const float> logits,
                                         std::span<const Token> history) {
  std::ranges::copy(logits, penalised_.begin());
  for (const Token token : history) {
    penalised_[token] = logits[token] < 0 ? logits[token] * penalty_ : logits[token] / penalty_;
  }
  return penalised_;
}

std::span<Candidate> Sampler::weigh(std::span<const float> logits, float highest) {
  std::span<Candidate> kept = candidates_;
  for (size_t i = 0; i < kept.size(); ++i) kept[i] = {logits[i], static_cast<Token>(i), 0};
  if (top_k_ > 0 && top_k_ < kept.size()) {
    std::ranges::partial_sort(kept, kept.begin() + top_k_, is_likelier);
    kept = kept.first(top_k_);
  }
  // Any colder, and the scale would be infinite.
  constexpr double coldest = 1e-300;
  const double scale = steps_per_halving * std::numbers::log2e / std::max(temperature_, coldest);
  for (Candidate& candidate : kept) {
    candidate.weight = weight_after((double{highest} - candidate.logit) * scale);
  }
  return kept;
}

uint64_t Sampler::draw(uint64_t total) {
  const double fraction = static_cast<double>(random_() >> 11) * 0x1p-53;
  return std::min(static_cast<uint64_t>(fraction * static_cast<double>(total)), total - 1);
}

}  // namespace ulna
