#pragma once

#include <cstdint>

// The contract of the kernels of recurrent layers.

namespace ulna::kernels {

/// One step of an LSTM for one sequence.
struct LstmCell {
  /// Input, forget, cell and output, each `units` long.
  const float* gates = nullptr;
  int64_t units = 0;
  float* cell = nullptr;
  float* hidden = nullptr;
  float min = 0;
  float max = 0;
};

struct RecurrentKernels {
  void (*lstm_cell)(const LstmCell&);
};

}  // namespace ulna::kernels
