#include <random>

#include <ulna/backend/ops/random.hpp>

#include "ops/definition.hpp"

namespace ulna::op {

Results infer(const Random& op, const Inputs& in) {
  in.expect(0);
  return {{DataType::float32, in.attribute("shape", op.shape)}};
}

void evaluate(const Context& /*context*/, const Random& op, Tensors /*in*/, Tensors out) {
  // Counting, because asking the system for a seed each time is slow.
  static std::atomic<uint32_t> unstated_seed = std::random_device()();
  std::seed_seq seeds{op.seed < 0 ? unstated_seed++ : static_cast<uint32_t>(op.seed),
                      (*op.draws)++};
  std::mt19937 engine(seeds);
  std::normal_distribution<float> gaussian;
  for (float& value : out[0].mutable_values<float>()) {
    value = op.normal ? gaussian(engine) : static_cast<float>(engine() >> 8) * 0x1p-24F;
  }
}

Family random_family() {
  return family_of<Random>();
}

}  // namespace ulna::op
