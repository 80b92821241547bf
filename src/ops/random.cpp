#include <cmath>
#include <numbers>
#include <random>

#include <ulna/backend/ops/random.hpp>

#include "ops/definition.hpp"

namespace ulna::op {
namespace {

// The SplitMix64 generator, which unlike the standard ones takes no time or memory to seed.

constexpr uint64_t golden_ratio = 0x9E3779B97F4A7C15;

uint64_t scrambled(uint64_t x) {
  x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9;
  x = (x ^ x >> 27) * 0x94D049BB133111EB;
  return x ^ x >> 31;
}

}  // namespace

Results infer(const Random& op, const Inputs& in) {
  in.expect(0);
  return {{DataType::float32, in.attribute("shape", op.shape)}};
}

void evaluate(const Context& /*context*/, const Random& op, Tensors /*in*/, Tensors out) {
  // Counting, because asking the system for a seed each time is slow.
  static std::atomic<uint32_t> unstated_seed = std::random_device()();
  const uint64_t seed = op.seed < 0 ? unstated_seed++ : static_cast<uint32_t>(op.seed);
  uint64_t state = scrambled(seed << 32 | (*op.draws)++);
  const std::span values = out[0].mutable_values<float>();
  for (size_t i = 0; i < values.size(); i += 2) {
    const uint64_t bits = scrambled(state += golden_ratio);
    float first = static_cast<float>(bits >> 40) * 0x1p-24F;
    float second = static_cast<float>(bits & 0xFFFFFF) * 0x1p-24F;
    if (op.normal) {
      // Box and Muller's method.
      const float radius = std::sqrt(-2 * std::log(1 - first));
      const float angle = 2 * std::numbers::pi_v<float> * second;
      first = radius * std::cos(angle);
      second = radius * std::sin(angle);
    }
    values[i] = first;
    if (i + 1 < values.size()) values[i + 1] = second;
  }
}

Family random_family() {
  return family_of<Random>();
}

}  // namespace ulna::op
