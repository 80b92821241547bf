#include "formats/onnx/to_program.hpp"

#include <algorithm>
#include <array>
#include <tuple>
#include <unordered_set>

#include "base/fail.hpp"
#include "base/hash_map.hpp"
#include "base/limits.hpp"
#include "formats/onnx/binding.hpp"
#include "formats/onnx/control_flow.hpp"
#include "formats/onnx/node_order.hpp"
#include "formats/onnx/operators/containers.hpp"
#include "formats/onnx/ports.hpp"
#include "program/custom.hpp"

namespace ulna::onnx {
namespace {

/// The names that a graph or a function's body can see.
struct Scope {
  const Opsets* opsets = nullptr;
  /// The attributes of the call that this is part of.
  const Attributes* arguments = nullptr;
  const Scope* outer = nullptr;
  int depth = 0;
  HashMap<std::string_view, Slot> slots{};

  Slot find(std::string_view name) const {
    if (name.empty()) return Slot::none;
    for (const Scope* scope = this; scope != nullptr; scope = scope->outer) {
      if (const auto slot = scope->slots.find(name); slot != scope->slots.end())
        return slot->second;
    }
    fail(ErrorKind::invalid_model, "tensor {} is read, but nothing before that produces it",
         quote(name));
  }

  void define(std::string_view name, Slot slot) {
    if (name.empty() || slots.try_emplace(name, slot).second) return;
    fail(ErrorKind::invalid_model, "tensor {} is produced twice", quote(name));
  }
};

std::string operator_name(const NodeProto& node) {
  return node.domain.empty() ? std::string(node.op_type) : text("{}:{}", node.domain, node.op_type);
}

CustomAttributes custom_attributes(NodeReader& reader) {
  using enum AttributeType;
  CustomAttributes custom;
  for (const auto& [name, attribute] : reader.attributes()) {
    if (std::ranges::count(std::array{real, integer, reals, integers, tensor}, attribute->type) >
        0) {
      custom.tensors[std::string(name)] = reader.tensor(name).tensor(Context()).clone();
    } else if (attribute->type == string) {
      custom.strings[std::string(name)] = reader.string(name);
    }
  }
  return custom;
}

void check_signature(const Rule& entry, const NodeReader& reader) {
  check_supported(reader.version() >= entry.since, "opset {}, which is before {}", reader.version(),
                  entry.since);
  for (int index = 0; index < entry.arity.required; ++index) {
    check_model(reader.has_input(index), "its input {} is missing", index);
  }
  reader.limit_inputs(entry.arity.inputs);
  for (int index = entry.arity.outputs; index < reader.output_count(); ++index) {
    check_supported(!reader.has_output(index), "more than {} outputs", entry.arity.outputs);
  }
}

class ProgramWriter {
 public:
  ProgramWriter(const ModelProto& model, const std::shared_ptr<const ModelFile>& file,
                const LoadOptions& options, Refusals& refusals)
      : options_(options), refusals_(refusals), tensors_(file) {
    for (const FunctionProto& function : model.functions) {
      functions_[{function.domain, function.name, function.overload}] = &function;
    }
  }

  Program run(const ModelProto& model) && {
    const GraphProto& graph = *model.graph;
    Slots inputs;
    for (const ValueInfoProto* input : free_inputs(graph)) {
      const bool added =
          add_port("input", *input, [&] { inputs.push_back(add_input(program_, *input)); });
      if (!added) inputs.push_back(program_.add_slot(std::string(input->name)));
    }
    const Slots results = add_graph(graph, inputs, {&model.opsets});
    program_.set_source(-1);
    for (size_t i = 0; i < results.size(); ++i) {
      add_port("output", graph.outputs[i],
               [&] { add_output(program_, graph.outputs[i], results[i], refusals_.empty()); });
    }
    if (refusals_.empty()) bind_lowerings(program_, std::move(read_nodes_));
    program_.data_files = tensors_.data_files();
    if (program_.has_strings()) program_.strings = tensors_.strings();
    return std::move(static_cast<Program&>(program_));
  }

 private:
  bool add_port(std::string_view role, const ValueInfoProto& port, FunctionRef<void()> add) try {
    add();
    return true;
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::unsupported) throw;
    refusals_.add(text("{} {}", role, quote(port.name)), error.what());
    return false;
  }

  Slots add_graph(const GraphProto& graph, const Slots& arguments, Scope scope) {
    const std::vector<const ValueInfoProto*> inputs = free_inputs(graph);
    check_model(inputs.size() == arguments.size(), "its graph takes {} inputs, but gets {}",
                inputs.size(), arguments.size());
    for (size_t i = 0; i < inputs.size(); ++i) scope.define(inputs[i]->name, arguments[i]);
    for (const TensorProto& tensor : graph.initializers) {
      scope.slots[tensor.name] = add_initializer(tensor, [&] { return tensors_.read(tensor); });
    }
    for (const SparseTensorProto& tensor : graph.sparse_initializers) {
      scope.slots[tensor.values.name] =
          add_initializer(tensor.values, [&] { return tensors_.read(tensor); });
    }
    add_nodes(graph.nodes, scope);

    Slots results;
    for (const ValueInfoProto& output : graph.outputs) {
      results.push_back(scope.find(output.name));
      check_model(results.back() != Slot::none, "a graph's output has no name or no value");
    }
    return results;
  }

  Slot add_initializer(const TensorProto& tensor, FunctionRef<Value()> read) {
    try {
      return program_.constant(read(), carried_type(tensor.type), std::string(tensor.name));
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::unsupported) rethrow_at("tensor " + quote(tensor.name), error);
      refusals_.add("an initializer", error.what());
      return program_.add_slot(std::string(tensor.name));
    }
  }

  void add_nodes(std::span<const NodeProto> nodes, Scope& scope) {
    check_within_limits(scope.depth <= limits::nesting,
                        "graphs and function calls nest too deeply");
    for (const NodeProto* node : in_running_order(nodes)) {
      try {
        add_node(*node, scope);
      } catch (const Error& error) {
        if (past_limits_ || !is_about_the_model(error)) throw;
        if (error.kind() != ErrorKind::unsupported) rethrow_at(place_of(*node), error);
        refusals_.add(operator_name(*node), error.what());
        for (const std::string_view name : node->outputs) {
          scope.slots[name] = program_.add_slot(std::string(name));
        }
      }
    }
  }

  /// Unlike other refusals, this ends the import at once.
  void check_within_limits(bool within, std::string_view excess) {
    past_limits_ = !within;
    check_supported(within, "its {}; the limits are {} levels, {} nodes and {}", excess,
                    limits::nesting, limits::nodes, bytes_text(limits::expanded_bytes));
  }

  /// Counts a part of the file that is read again for each call.
  void count_expansion(size_t nodes, size_t bytes) {
    expanded_nodes_ += nodes;
    expanded_bytes_ += bytes;
    check_within_limits(expanded_nodes_ <= limits::nodes, "functions expand to too many nodes");
    check_within_limits(expanded_bytes_ <= limits::expanded_bytes, "functions expand too far");
  }

  Attributes attributes_of(const NodeProto& node, const Scope& scope) {
    Attributes attributes;
    for (const AttributeProto& attribute : node.attributes) {
      if (attribute.reference.empty()) {
        attributes[attribute.name] = &attribute;
        continue;
      }
      check_model(scope.arguments != nullptr, "attribute {:?} is a reference outside any function",
                  attribute.name);
      const auto argument = scope.arguments->find(attribute.reference);
      if (argument == scope.arguments->end()) continue;
      count_expansion(0, argument->second->encoded_bytes);
      attributes[attribute.name] = argument->second;
    }
    return attributes;
  }

  /// Many exporters name only the tensors.
  static std::string_view name_of(const NodeProto& node) {
    return node.name.empty() && !node.outputs.empty() ? node.outputs.front() : node.name;
  }

  static std::string place_of(const NodeProto& node) {
    return text("{} {}", operator_name(node), quote(name_of(node)));
  }

  void add_node(const NodeProto& node, Scope& scope) {
    const std::string name = operator_name(node);
    Slots inputs;
    for (const std::string_view input : node.inputs) inputs.push_back(scope.find(input));
    const CustomOperator* const custom = find_custom(node);
    const Rule* const entry = find_rule(name);
    const auto function = functions_.find({node.domain, node.op_type, node.overload});
    if (custom == nullptr && function != functions_.end()) {
      return add_call(node, *function->second, inputs, scope);
    }

    ++program_.operators[name];
    if (custom == nullptr && entry != nullptr && entry->reads_map) inputs = open_map(node, inputs);
    NodeReader reader(node, attributes_of(node, scope), version_of(node, scope),
                      operands_of(inputs), tensors_);
    if (custom != nullptr) {
      program_.require_tensors(inputs);
      reader.refuse_unheeded_types();
      add_compute(node, custom_lowering(name, *custom, custom_attributes(reader)), inputs, scope);
    } else if (name == "Identity" && !program_.type_of(reader.operand(0).slot).is_tensor()) {
      for (const std::string_view output : node.outputs) scope.define(output, inputs.front());
    } else if (entry != nullptr) {
      add_operator(node, *entry, reader, inputs, scope);
    } else if (name == "Constant") {
      add_constant_node(node, reader, scope);
    } else if (name == "If" || name == "Loop" || name == "Scan" || name == "SequenceMap") {
      add_control_flow(node, reader, inputs, scope);
    } else {
      throw Error(ErrorKind::unsupported, "");
    }
    for (const auto& [attribute, value] : reader.unread()) {
      refusals_.add(name, "attribute " + quote(attribute));
    }
  }

  void add_operator(const NodeProto& node, const Rule& entry, NodeReader& reader, Slots inputs,
                    Scope& scope) {
    check_signature(entry, reader);
    if (entry.read == nullptr) {
      check_model(reader.has_output(0), "it has no output");
      const std::string_view name = node.outputs.front();
      program_.set_source(add_source(node));
      return scope.define(
          name, add_container_node(program_, reader, std::move(inputs), std::string(name)));
    }
    program_.require_tensors(inputs);
    Lower lower = read(entry, reader);
    reader.refuse_unheeded_types();
    if (reader.prelude) {
      const Slot prepared = program_.add_slot("");
      read_nodes_.push_back(
          {program_.instructions.size(), reader.prelude->lower, Quantized::indifferent});
      program_.instructions.emplace_back(
          instruction::Compute{{}, inputs, {prepared}, add_source(node)});
      inputs.resize(reader.prelude->index, Slot::none);
      inputs.push_back(prepared);
    }
    read_nodes_.push_back(
        {program_.instructions.size(), std::move(lower), entry.quantized, reader.quantizes_to});
    add_compute(node, {}, inputs, scope);

    for (const auto& [index, type] : reader.carried_outputs()) {
      if (reader.has_output(index)) program_.set_type(scope.find(node.outputs[index]), {type});
    }
  }

  /// An operator that reads a map gets its keys and its values.
  Slots open_map(const NodeProto& node, const Slots& inputs) {
    const SlotType type = program_.type_of(inputs.size() == 1 ? inputs.front() : Slot::none);
    check_supported(type.container == Container::map, "an input other than a map");
    program_.set_source(add_source(node));
    const Slots parts{program_.item_of(inputs.front(), 0), program_.item_of(inputs.front(), 1)};
    const bool has_words = type.key_type == DataType::string;
    program_.set_type(parts[0], {has_words ? std::optional(type.key_type) : std::nullopt});
    return parts;
  }

  const CustomOperator* find_custom(const NodeProto& node) const {
    const auto& customs = options_.custom_operators;
    if (customs.empty()) return nullptr;
    auto found = customs.find(operator_name(node));
    if (found == customs.end() && node.domain.empty()) {
      found = customs.find(text("ai.onnx:{}", node.op_type));
    }
    return found == customs.end() ? nullptr : &found->second;
  }

  static int64_t version_of(const NodeProto& node, const Scope& scope) {
    const auto found = scope.opsets->find(node.domain);
    if (!node.domain.empty()) {
      const int64_t version = found == scope.opsets->end() ? 1 : found->second;
      check_supported(node.domain != "com.microsoft" || version == 1, "opset {}", version);
      check_supported(node.domain != "ai.onnx.ml" || version <= latest_ml_opset,
                      "opset {}, which is after {}", version, latest_ml_opset);
      return version;
    }
    check_model(found != scope.opsets->end(), "the model doesn't say which opset it uses");
    check_supported(found->second <= latest_opset, "opset {}, which is after {}", found->second,
                    latest_opset);
    return found->second;
  }

  std::vector<Operand> operands_of(const Slots& slots) const {
    std::vector<Operand> operands;
    for (const Slot slot : slots) {
      Operand& operand = operands.emplace_back(Operand{slot});
      if (slot == Slot::none) continue;
      operand.constant = program_.slots[static_cast<size_t>(slot)].initial;
      operand.carried = program_.type_of(slot).carried;
    }
    return operands;
  }

  int32_t add_source(const NodeProto& node) {
    return program_.add_source({operator_name(node), std::string(name_of(node))});
  }

  void add_compute(const NodeProto& node, LowerNode lower, const Slots& inputs, Scope& scope) {
    Slots outputs;
    for (const std::string_view name : node.outputs) {
      outputs.push_back(name.empty() ? Slot::none : program_.add_slot(std::string(name)));
      scope.define(name, outputs.back());
    }
    program_.instructions.emplace_back(
        instruction::Compute{std::move(lower), inputs, std::move(outputs), add_source(node)});
  }

  void add_constant_node(const NodeProto& node, NodeReader& reader, Scope& scope) {
    check_model(node.outputs.size() == 1 && reader.attributes().size() == 1,
                "it must have one output and one attribute");
    const std::string_view name = reader.attributes().begin()->first;
    check_supported(name.starts_with("value") || name == "sparse_value", "attribute {:?}", name);
    const auto [value, carried] = reader.elements(name);
    const std::string_view output = node.outputs.front();
    scope.define(output, program_.constant(value, carried, std::string(output)));
  }

  void add_control_flow(const NodeProto& node, NodeReader& reader, const Slots& inputs,
                        Scope& scope) {
    Slots outputs;
    for (const std::string_view name : node.outputs) {
      outputs.push_back(program_.add_slot(std::string(name)));
    }
    const auto add_body = [&](const GraphProto& graph, const Slots& arguments) {
      return add_graph(graph, arguments, {scope.opsets, scope.arguments, &scope, scope.depth + 1});
    };
    const ControlNode control{program_, reader, inputs, outputs, add_source(node), add_body};
    if (node.op_type == "If") add_if(control);
    if (node.op_type == "Loop") add_loop(control);
    if (node.op_type == "Scan") add_scan(control);
    if (node.op_type == "SequenceMap") add_sequence_map(control);
    for (size_t i = 0; i < outputs.size(); ++i) scope.define(node.outputs[i], outputs[i]);
  }

  void add_call(const NodeProto& node, const FunctionProto& function, const Slots& inputs,
                Scope& caller) {
    check_model(
        inputs.size() <= function.inputs.size() && node.outputs.size() <= function.outputs.size(),
        "it has more inputs or outputs than its function");
    Attributes arguments = attributes_of(node, caller);
    for (const AttributeProto& fallback : function.defaults) {
      arguments.emplace(fallback.name, &fallback);
    }
    const Opsets* const opsets = function.opsets.empty() ? caller.opsets : &function.opsets;
    Scope body{opsets, &arguments, nullptr, caller.depth + 1};
    for (size_t i = 0; i < function.inputs.size(); ++i) {
      body.define(function.inputs[i], i < inputs.size() ? inputs[i] : Slot::none);
    }
    count_expansion(function.nodes.size(), function.encoded_bytes);
    add_nodes(function.nodes, body);
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      if (!node.outputs[i].empty()) caller.define(node.outputs[i], body.find(function.outputs[i]));
    }
  }

  /// Domain, name and overload.
  using FunctionKey = std::tuple<std::string_view, std::string_view, std::string_view>;

  const LoadOptions& options_;
  Refusals& refusals_;
  TensorReader tensors_;
  std::map<FunctionKey, const FunctionProto*> functions_;
  TypedProgram program_;
  std::vector<ReadNode> read_nodes_;
  uint64_t expanded_nodes_ = 0;
  uint64_t expanded_bytes_ = 0;
  bool past_limits_ = false;
};

}  // namespace

std::vector<const ValueInfoProto*> free_inputs(const GraphProto& graph) {
  std::unordered_set<std::string_view> initialized;
  for (const TensorProto& tensor : graph.initializers) initialized.insert(tensor.name);
  for (const auto& tensor : graph.sparse_initializers) initialized.insert(tensor.values.name);
  std::vector<const ValueInfoProto*> inputs;
  for (const ValueInfoProto& input : graph.inputs) {
    if (!initialized.contains(input.name)) inputs.push_back(&input);
  }
  return inputs;
}

Program to_program(const ModelProto& model, const std::shared_ptr<const ModelFile>& file,
                   const LoadOptions& options, Refusals& refusals) {
  return ProgramWriter(model, file, options, refusals).run(model);
}

}  // namespace ulna::onnx
