#include "backends/cpu/kernels/recurrent.hpp"

#include "backends/cpu/kernels/generic/math.hpp"

namespace ulna::kernels::ULNA_ISA {
namespace {

[[gnu::flatten]] void lstm_cell(const LstmCell& step) {
  for_each_vector(step.units, [&](int64_t i, auto extent) {
    const auto gate = [&](int index) { return load(step.gates + index * step.units + i, extent); };
    const Floats kept = sigmoid(gate(1)) * load(step.cell + i, extent);
    const Floats state = clamp(kept + sigmoid(gate(0)) * tanh(gate(2)), step.min, step.max);
    store(step.cell + i, state, extent);
    store(step.hidden + i, sigmoid(gate(3)) * tanh(state), extent);
  });
}

}  // namespace

const RecurrentKernels recurrent{.lstm_cell = lstm_cell};

}  // namespace ulna::kernels::ULNA_ISA
