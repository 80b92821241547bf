#include "formats/tosa/importer.hpp"

#include <algorithm>

#include "base/fail.hpp"
#include "formats/common/flat_buffers.hpp"
#include "formats/tosa/node.hpp"
#include "formats/tosa/reader.hpp"
#include "formats/tosa/rules.hpp"
#include "program/custom.hpp"

namespace ulna::tosa {
namespace {

std::string operator_name(const Operator& op) {
  return op.code == Code::custom ? op.attributes.name : name_of(op.code);
}

std::vector<Slot> slots_of(const std::vector<int>& tensors) {
  std::vector<Slot> slots(tensors.size());
  std::ranges::transform(tensors, slots.begin(), [](int tensor) { return Slot{tensor}; });
  return slots;
}

/// TOSA's integers have no sign of their own. Callers see a tensor as unsigned if the rescale that
/// gives it says so, or every operator that reads it does.
std::vector<bool> find_unsigned(const Block& block) {
  std::vector<bool> found(block.tensors.size());
  for (const Operator& op : block.operators) {
    if (op.attributes.input_unsigned && !op.inputs.empty()) found[op.inputs[0]] = true;
  }
  for (const Operator& op : block.operators) {
    for (const int input : op.inputs) found[input] = found[input] && op.attributes.input_unsigned;
  }
  for (const Operator& op : block.operators) {
    for (const int output : op.outputs) found[output] = op.attributes.output_unsigned;
  }
  return found;
}

class Importer {
 public:
  Importer(const std::shared_ptr<const ModelFile>& file, const LoadOptions& options)
      : options_(options), block_(std::make_shared<const Block>(read_block(file, refusals_))) {}

  Program import() && {
    check_argument(options_.signature.empty(), "there is no signature {}; TOSA files have none",
                   quote(options_.signature));
    program_.format = "TOSA 1.0";
    // If the reader refused a tensor, it has read no constants, and some types are unknown.
    const bool complete = refusals_.empty();
    survey(complete);
    if (!refusals_.empty()) {
      if (!options_.allow_unsupported) refusals_.throw_if_any();
      program_.unsupported = refusals_.lines();
      if (complete) describe_ends();
      return std::move(program_);
    }

    for (const Declaration& tensor : block_->tensors) {
      tensor.data ? program_.add_constant(tensor.name, tensor.info(), tensor.data)
                  : program_.add_slot(tensor.name);
    }
    for (const Operator& op : block_->operators) {
      try {
        add_operator(op);
      } catch (const Error& error) {
        rethrow_at(describe(*block_, op), error);
      }
    }
    describe_ends();
    program_.inputs = slots_of(block_->inputs);
    for (size_t i = 0; i < block_->outputs.size(); ++i) {
      program_.outputs.push_back(as_plain(block_->outputs[i], program_.output_specs[i].info.type));
    }
    return std::move(program_);
  }

 private:
  void survey(bool complete) {
    for (const Operator& op : block_->operators) {
      ++program_.operators[operator_name(op)];
      if (op.code == Code::custom && !options_.custom_operators.contains(op.attributes.name)) {
        refusals_.add(op.attributes.name, "is a custom operator that was not supplied");
      }
      const std::string objection =
          objection_to(*block_, complete ? op : Operator{op.code, {}, {}, op.attributes});
      if (!objection.empty()) refusals_.add(name_of(op.code), objection);
    }
  }

  void describe_ends() {
    const std::vector<bool> is_unsigned = find_unsigned(*block_);
    const auto spec_of = [&](int index) {
      const Declaration& tensor = block_->tensors[index];
      TensorSpec spec{.name = tensor.name, .info = tensor.info(), .default_shape = tensor.shape};
      if (is_unsigned[index]) spec.info.type = unsigned_type(spec.info.type);
      return spec;
    };
    for (const int input : block_->inputs) program_.input_specs.push_back(spec_of(input));
    for (const int output : block_->outputs) program_.output_specs.push_back(spec_of(output));
  }

  void add_operator(const Operator& op) {
    if (op.code != Code::custom) verify(*block_, op);
    if (is_constant(op.code)) return;
    const std::string name = op.outputs.empty() ? "" : block_->tensors[op.outputs[0]].name;
    const int32_t source = program_.add_source({.op = operator_name(op), .name = name});
    if (op.code == Code::custom) return add_custom(op, source);

    const auto lower_node = [block = block_, &op, source](TracedNode& node) {
      std::vector<Term> inputs(node.input_count());
      for (int i = 0; i < node.input_count(); ++i) inputs[i] = {node.builder(), node.input(i)};
      node.set_output(0, lower_operator(*block, op, inputs, source));
    };
    program_.instructions.emplace_back(
        instruction::Compute{lower_node, slots_of(op.inputs), slots_of(op.outputs), source});
  }

  void add_custom(const Operator& op, int32_t source) {
    std::vector<Slot> inputs;
    inputs.reserve(op.inputs.size());
    for (const int input : op.inputs) {
      inputs.push_back(as_plain(input, block_->tensors[input].info().type));
    }
    std::vector<TensorInfo> declared;
    declared.reserve(op.outputs.size());
    for (const int output : op.outputs) declared.push_back(block_->tensors[output].info());

    CustomOperator custom = options_.custom_operators.at(op.attributes.name);
    if (custom.describe) {
      custom.describe = [own = custom.describe, declared](auto infos, const auto& attributes) {
        const std::vector<TensorInfo> results = own(infos, attributes);
        check_argument(results == declared,
                       "the custom operator gives {}, but the file declares {}", join(results),
                       join(declared));
        return declared;
      };
    }
    program_.instructions.emplace_back(instruction::Compute{
        custom_lowering(op.attributes.name, std::move(custom), {.raw = op.attributes.options}),
        std::move(inputs), slots_of(op.outputs), source});
  }

  /// A slot with the tensor's bits as `type`, without the zero point that lowerings may leave on.
  Slot as_plain(int tensor, DataType type) {
    const Slot slot = program_.add_slot(block_->tensors[tensor].name);
    const auto lower_node = [type](TracedNode& node) {
      node.set_output(0, Term(node.builder(), node.input(0)).reinterpret({type}));
    };
    program_.instructions.emplace_back(instruction::Compute{lower_node, {Slot{tensor}}, {slot}});
    return slot;
  }

  const LoadOptions& options_;
  Refusals refusals_;
  std::shared_ptr<const Block> block_;
  Program program_;
};

}  // namespace

bool recognises(std::span<const std::byte> bytes) {
  return flat::has_identifier(bytes, "TOSA");
}

Program import_model(const std::shared_ptr<const ModelFile>& file, const LoadOptions& options) {
  return Importer(file, options).import();
}

}  // namespace ulna::tosa
