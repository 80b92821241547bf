#pragma once

#include <armnn/Tensor.hpp>

// NOLINTBEGIN(readability-identifier-naming, performance-*): Arm NN sets these signatures.
namespace armnn {

template <class Operand>
struct LstmOperands {
  const Operand* m_InputToForgetWeights = nullptr;
  const Operand* m_InputToCellWeights = nullptr;
  const Operand* m_InputToOutputWeights = nullptr;
  const Operand* m_RecurrentToForgetWeights = nullptr;
  const Operand* m_RecurrentToCellWeights = nullptr;
  const Operand* m_RecurrentToOutputWeights = nullptr;
  const Operand* m_ForgetGateBias = nullptr;
  const Operand* m_CellBias = nullptr;
  const Operand* m_OutputGateBias = nullptr;
  const Operand* m_InputToInputWeights = nullptr;
  const Operand* m_RecurrentToInputWeights = nullptr;
  const Operand* m_CellToInputWeights = nullptr;
  const Operand* m_InputGateBias = nullptr;
  const Operand* m_ProjectionWeights = nullptr;
  const Operand* m_ProjectionBias = nullptr;
  const Operand* m_CellToForgetWeights = nullptr;
  const Operand* m_CellToOutputWeights = nullptr;
  const Operand* m_InputLayerNormWeights = nullptr;
  const Operand* m_ForgetLayerNormWeights = nullptr;
  const Operand* m_CellLayerNormWeights = nullptr;
  const Operand* m_OutputLayerNormWeights = nullptr;
};

using LstmInputParams = LstmOperands<ConstTensor>;
using LstmInputParamsInfo = LstmOperands<TensorInfo>;
using QuantizedLstmInputParams = LstmInputParams;
using QuantizedLstmInputParamsInfo = LstmInputParamsInfo;

}  // namespace armnn
// NOLINTEND(readability-identifier-naming, performance-*)
