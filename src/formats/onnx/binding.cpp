#include "formats/onnx/binding.hpp"

namespace ulna::onnx {
namespace {

/// What the instructions seen so far want of each slot.
class Wishes {
 public:
  explicit Wishes(size_t slots) : readers_(slots), read_(slots) {}

  void add(Slot slot, const std::optional<Encoding>& target) {
    if (slot == Slot::none) return;
    const auto index = static_cast<size_t>(slot);
    std::optional<Encoding>& agreed = readers_[index].target;
    agreed = !read_[index] || agreed == target ? target : std::nullopt;
    read_[index] = true;
  }

  void add_floats(std::span<const Slot> slots) {
    for (const Slot slot : slots) {
      add(slot, std::nullopt);
      if (slot != Slot::none) readers_[static_cast<size_t>(slot)].need_floats = true;
    }
  }

  std::vector<Readers> of(std::span<const Slot> slots) const {
    std::vector<Readers> readers;
    readers.reserve(slots.size());
    for (const Slot slot : slots) {
      readers.push_back(slot == Slot::none ? Readers() : readers_[static_cast<size_t>(slot)]);
    }
    return readers;
  }

 private:
  std::vector<Readers> readers_;
  std::vector<bool> read_;
};

std::optional<Encoding> common_target(std::span<const Readers> outputs) {
  if (outputs.empty()) return std::nullopt;
  for (const Readers& output : outputs) {
    if (output.target != outputs.front().target) return std::nullopt;
  }
  return outputs.front().target;
}

void pass_wishes_back(const ReadNode& node, std::span<const Slot> inputs,
                      std::span<const Readers> outputs, Wishes& wishes) {
  if (node.quantized == Quantized::indifferent) return;
  const bool all = node.quantized == Quantized::commutes_with_all;
  const bool commutes = all || node.quantized == Quantized::commutes;
  const std::optional<Encoding> target = commutes ? common_target(outputs) : node.quantizes_to;
  for (size_t i = 0; i < inputs.size(); ++i) {
    wishes.add(inputs[i], i == 0 || all ? target : std::nullopt);
  }
}

LowerNode to_lower_node(Lower lower, std::vector<Readers> readers) {
  return [lower = std::move(lower), readers = std::move(readers)](TracedNode& lowering) {
    const OnnxNode context(lowering, readers);
    if (const Term first = lower(context)) context.set_output(0, first);
  };
}

}  // namespace

void bind_lowerings(Program& program, std::vector<ReadNode> nodes) {
  Wishes wishes(program.slots.size());
  wishes.add_floats(program.outputs);
  // An operator's outputs are read only after it, even in a loop, so one pass backwards is enough.
  for (size_t index = program.instructions.size(); index-- > 0;) {
    if (nodes.empty() || nodes.back().place != index) {
      wishes.add_floats(slots_of(program.instructions[index]).reads);
      continue;
    }
    ReadNode& node = nodes.back();
    auto& compute = std::get<instruction::Compute>(program.instructions[index]);
    std::vector<Readers> readers = wishes.of(compute.outputs);
    pass_wishes_back(node, compute.inputs, readers, wishes);
    compute.lower = to_lower_node(std::move(node.lower), std::move(readers));
    nodes.pop_back();
  }
}

}  // namespace ulna::onnx
