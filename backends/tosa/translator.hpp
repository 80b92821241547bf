#pragma once

#include <cstddef>
#include <string>
#include <unordered_map>
#include <vector>

#include <ulna/backend/backend.hpp>

#include "backends/tosa/emitter.hpp"

namespace ulna::tosa {

/// Turns core nodes into one TOSA graph. Tensors are known by their ids, and inputs and outputs
/// keep the order in which they are added. The views must last until `serialize` returns.
///
/// What has no TOSA form throws `unsupported`, with a message that reads on from "TOSA".
class Translator {
 public:
  /// With `exact`, it refuses integer operators whose results it can't match bit for bit.
  Translator(const Context& context, bool exact) : exact_(exact), emitter_(context) {}

  /// The kinds of node that it knows.
  static std::vector<OperatorVersion> operators();

  void add_input(const TensorView& tensor, const std::string& name);
  /// Each comes after those that it reads. After a refusal, later nodes can still be tried.
  void add_node(const NodeView& node);
  void add_output(const TensorView& tensor, const std::string& name);
  std::vector<std::byte> serialize() && { return std::move(emitter_).serialize(); }

 private:
  Operand operand_of(const TensorView& tensor);

  bool exact_;
  Emitter emitter_;
  std::unordered_map<int32_t, Operand> operands_;
};

}  // namespace ulna::tosa
