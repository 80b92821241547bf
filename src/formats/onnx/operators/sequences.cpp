#include "formats/onnx/operators/sequences.hpp"

namespace ulna::onnx {

std::vector<Rule> sequence_rules() {
  return {
      {"ConcatFromSequence", 11, takes(1)},
      {"SequenceAt", 11, takes(2)},
      {"SequenceConstruct", 11, takes(1, any_number)},
      {"SequenceEmpty", 11, takes(0)},
      {"SequenceErase", 11, takes(1, 2)},
      {"SequenceInsert", 11, takes(2, 3)},
      {"SequenceLength", 11, takes(1)},
      {"SplitToSequence", 11, takes(1, 2)},
  };
}

std::optional<SequenceOp> read_sequence_op(const Rule& rule, NodeReader& reader) {
  using Kind = SequenceOp::Kind;
  if (rule.read != nullptr) return std::nullopt;
  if (rule.name == "ConcatFromSequence")
    return SequenceOp{Kind::concat, reader.integer("axis"), reader.flag("new_axis")};
  if (rule.name == "SplitToSequence") {
    const bool drops_axis = !reader.flag("keepdims", true) && !reader.has_input(1);
    return SequenceOp{Kind::split, reader.integer("axis", 0), drops_axis};
  }
  if (rule.name == "SequenceAt") return SequenceOp{Kind::at};
  if (rule.name == "SequenceErase") return SequenceOp{Kind::erase};
  if (rule.name == "SequenceInsert") return SequenceOp{Kind::insert};
  if (rule.name == "SequenceLength") return SequenceOp{Kind::length};
  // This refuses an unknown type. A sequence takes that of its first item.
  if (rule.name == "SequenceEmpty") reader.type("dtype");
  return SequenceOp{Kind::construct};
}

}  // namespace ulna::onnx
