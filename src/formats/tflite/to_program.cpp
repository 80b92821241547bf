#include "formats/tflite/to_program.hpp"

#include <algorithm>
#include <unordered_map>

#include "base/fail.hpp"
#include "base/hash_map.hpp"
#include "base/limits.hpp"
#include "formats/tflite/node.hpp"
#include "formats/tflite/reader.hpp"
#include "formats/tflite/rules.hpp"
#include "formats/tflite/survey.hpp"
#include "program/custom.hpp"

namespace ulna::tflite {
namespace {

using instruction::Compute;
using instruction::Jump;
using instruction::Move;

/// A resource variable's container and name.
using VariableName = std::pair<std::string, std::string>;

/// What a tensor stands for in one call of its subgraph. Handles are resolved while loading.
using Operand = std::variant<Slot, VariableName>;
using Operands = std::vector<Operand>;
using Scope = HashMap<const Declaration*, Operand>;

/// Real zeros, as LiteRT resets variables.
Constant zeros(const TensorInfo& info) {
  const auto byte =
      static_cast<std::byte>(size_of(info.type) == 1 ? info.quantization.zero_point() : 0);
  return Constant::derived(Key{}.with("filled", byte), info.bytes(),
                           [byte](const Context& /*context*/, std::span<std::byte> memory) {
                             std::ranges::fill(memory, byte);
                           });
}

/// About what each call of a subgraph copies from the file.
int64_t bytes_to_expand(const Subgraph& subgraph) {
  constexpr size_t node_bytes = limits::expanded_bytes / limits::nodes / 2;
  uint64_t bytes = sizeof(int32_t) * (subgraph.inputs.size() + subgraph.outputs.size());
  for (const Operator& node : subgraph.operators) {
    bytes += node_bytes + node.custom_options.size() + node.settings.words("name").size() +
             node.settings.words("container").size();
    for (const Declarations* operands : {&node.inputs, &node.outputs}) {
      for (const Declaration* tensor : *operands) {
        bytes += sizeof(int32_t) + (tensor == nullptr ? 0 : tensor->name.size());
      }
    }
  }
  return static_cast<int64_t>(bytes);
}

class ProgramWriter {
 public:
  ProgramWriter(std::shared_ptr<const Structure> structure, const LoadOptions& options,
                Program& program)
      : structure_(std::move(structure)), options_(options), program_(program) {}

  Initialisers run(int64_t entry, const Initialisers* shared) && {
    may_fold_ = shared == nullptr;
    if (shared != nullptr) {
      for (const int64_t body : *shared) fold_initialiser(body);
    }
    program_.inputs = slots_of(fresh(subgraph_at(*structure_, entry).inputs));
    program_.outputs = slots_of(call(entry, {program_.inputs.begin(), program_.inputs.end()}));
    return std::move(folded_);
  }

 private:
  Operands call(int64_t index, const Operands& arguments) {
    const Subgraph& subgraph = subgraph_at(*structure_, index);
    check_model(arguments.size() == subgraph.inputs.size(),
                "subgraph {} takes {} inputs, but is given {}", index, subgraph.inputs.size(),
                arguments.size());
    check_supported(++depth_ <= limits::nesting, "subgraphs call each other more than {} deep",
                    limits::nesting);
    if (depth_ > 1) expanded_bytes_ += bytes_to_expand(subgraph);
    check_supported(expanded_bytes_ <= limits::expanded_bytes, "its calls expand to more than {}",
                    bytes_text(limits::expanded_bytes));
    Scope scope;
    bind(scope, subgraph.inputs, arguments);
    for (const Operator& node : subgraph.operators) {
      try {
        bind(scope, node.outputs, add_node(node, read(scope, node.inputs)));
      } catch (const Error& error) {
        if (depth_ > 2) throw;
        rethrow_in(node, error);
      }
    }
    Operands results = read(scope, subgraph.outputs);
    if (--depth_ == 0) list_slots(subgraph, scope);
    return results;
  }

  void list_slots(const Subgraph& entry, const Scope& scope) {
    for (const Declaration* tensor : entry.tensors) {
      Slot slot = stored_.contains(tensor) ? stored_[tensor] : Slot::none;
      if (const auto found = scope.find(tensor);
          found != scope.end() && std::holds_alternative<Slot>(found->second))
        slot = std::get<Slot>(found->second);
      program_.listed_slots.push_back(slot);
      if (slot != Slot::none && tensor->kind == Declaration::Kind::complex)
        program_.slots[index_of(slot)].carried = DataType::complex64;
    }
  }

  static void bind(Scope& scope, const Declarations& tensors, const Operands& operands) {
    check_model(tensors.size() == operands.size(), "it has {} outputs, but gives {}",
                tensors.size(), operands.size());
    for (size_t i = 0; i < tensors.size(); ++i) {
      if (tensors[i] != nullptr) scope[tensors[i]] = operands[i];
    }
  }

  Operands read(const Scope& scope, const Declarations& tensors) {
    Operands operands;
    for (const Declaration* tensor : tensors) {
      const auto found = scope.find(tensor);
      operands.push_back(found != scope.end() ? found->second : stored(tensor));
    }
    return operands;
  }

  /// The slot of a constant or a variable tensor, which every call of its subgraph shares.
  Slot stored(const Declaration* tensor) {
    if (tensor == nullptr) return Slot::none;
    if (const auto found = stored_.find(tensor); found != stored_.end()) return found->second;
    check_model(tensor->data || tensor->variable || tensor->info.bytes() == 0,
                "tensor {:?} is read before anything writes it", tensor->name);
    const Constant data = tensor->data ? tensor->data : zeros(tensor->info);
    if (!tensor->variable) {
      return stored_[tensor] = program_.add_constant(tensor->name, tensor->info, data);
    }
    const Key identity = Key{}.with("tensor", reinterpret_cast<uintptr_t>(tensor));
    return stored_[tensor] = program_.add_variable(tensor->name, tensor->info, data, identity);
  }

  static Slot slot_of(const Operand& operand) {
    check_supported(std::holds_alternative<Slot>(operand),
                    "a handle to a variable is used as a tensor");
    return std::get<Slot>(operand);
  }

  static std::vector<Slot> slots_of(const Operands& operands) {
    std::vector<Slot> slots(operands.size());
    std::ranges::transform(operands, slots.begin(), slot_of);
    return slots;
  }

  Operands fresh(const Declarations& tensors) {
    Operands slots;
    for (const Declaration* tensor : tensors) {
      slots.emplace_back(tensor == nullptr ? Slot::none : program_.add_slot(tensor->name));
    }
    return slots;
  }

  /// Copies tensors. Handles only pass through, and so must be the same on both sides.
  void move(const Operands& from, const Operands& to) {
    check_model(from.size() == to.size(), "{} values are given for {}", from.size(), to.size());
    Move copy;
    for (size_t i = 0; i < from.size(); ++i) {
      if (from[i] == to[i] || to[i] == Operand(Slot::none)) continue;
      check_model(slot_of(from[i]) != Slot::none, "an operand is missing");
      copy.from.push_back(slot_of(from[i]));
      copy.to.push_back(slot_of(to[i]));
    }
    program_.instructions.emplace_back(std::move(copy));
  }

  Operands add_node(const Operator& node, const Operands& inputs) {
    const Rule* rule = find_rule(node);
    if (const CustomOperator* custom = users_operator(node, options_)) {
      return compute(node, inputs,
                     custom_lowering(node.name, *custom, read_custom_options(node.custom_options)));
    }
    if (rule->lower != nullptr) return builtin(node, inputs, *rule);
    if (node.name == "IF") return branch(node, inputs);
    if (node.name == "WHILE") return loop(node, inputs);
    if (node.name == "CALL_ONCE") return call_once(node);
    if (node.name == "VAR_HANDLE") return {name_of(node)};
    if (node.name == "READ_VARIABLE") return read_variable(node, inputs);
    if (node.name == "ASSIGN_VARIABLE") return assign_variable(node, inputs);
    return call(node.settings.integer("body"), inputs);
  }

  Operands compute(const Operator& node, const Operands& inputs, LowerNode lower,
                   const std::vector<Slot>& states = {}) {
    const Operands outputs = fresh(node.outputs);
    std::vector<Slot> written = slots_of(outputs);
    written.insert(written.end(), states.begin(), states.end());
    program_.instructions.emplace_back(Compute{std::move(lower), slots_of(inputs),
                                               std::move(written),
                                               program_.add_source(source_of(node))});
    return outputs;
  }

  Operands builtin(const Operator& node, Operands inputs, const Rule& rule) {
    if (rule.prepare != nullptr) {
      const Slot prepared = program_.add_slot("");
      auto prepare = [structure = structure_, &node, &rule](TracedNode& operands) {
        rule.prepare(TfliteNode(operands, node));
      };
      program_.instructions.emplace_back(Compute{
          std::move(prepare), slots_of(inputs), {prepared}, program_.add_source(source_of(node))});
      inputs.emplace_back(prepared);
    }
    std::vector<Slot> states;
    for (const int index : state_inputs(node)) states.push_back(slot_of(inputs[index]));
    auto lower = [structure = structure_, &node, &rule](TracedNode& operands) {
      const TfliteNode lowered(operands, node);
      if (const Term result = rule.lower(lowered)) lowered.set_output(0, result);
    };
    return compute(node, inputs, std::move(lower), states);
  }

  // ---- Branches and loops ----

  void jump(Label target, const Operator& node, const Operand& unless = Slot::none) {
    program_.instructions.emplace_back(
        Jump{target, slot_of(unless), program_.add_source(source_of(node))});
  }

  Operands branch(const Operator& node, const Operands& inputs) {
    check_model(node.input(0) != nullptr, "it has no condition");
    const Operands arguments(inputs.begin() + 1, inputs.end());
    const Operands outputs = fresh(node.outputs);
    const Label otherwise = program_.add_label();
    const Label end = program_.add_label();
    jump(otherwise, node, inputs.front());
    move(call(node.settings.integer("then"), arguments), outputs);
    jump(end, node);
    program_.place(otherwise);
    move(call(node.settings.integer("otherwise"), arguments), outputs);
    program_.place(end);
    return outputs;
  }

  Operands loop(const Operator& node, const Operands& inputs) {
    check_model(inputs.size() == node.outputs.size(), "it has {} inputs, but {} outputs",
                inputs.size(), node.outputs.size());
    Operands carried = inputs;
    for (size_t i = 0; i < carried.size(); ++i) {
      check_model(node.inputs[i] != nullptr, "input {} is missing", i);
      if (std::holds_alternative<Slot>(carried[i])) {
        carried[i] = program_.add_slot(node.outputs[i] != nullptr ? node.outputs[i]->name : "");
      }
    }
    move(inputs, carried);
    const Label top = program_.add_label();
    const Label end = program_.add_label();
    program_.place(top);
    const Operands condition = call(node.settings.integer("condition"), carried);
    check_model(condition.size() == 1 && condition.front() != Operand(Slot::none),
                "its condition must give one value");
    jump(end, node, condition.front());
    move(call(node.settings.integer("body"), carried), carried);
    jump(top, node);
    program_.place(end);
    return carried;
  }

  // ---- Resource variables ----

  static VariableName name_of(const Operator& handle) {
    return {std::string(handle.settings.words("container")),
            std::string(handle.settings.words("name"))};
  }

  /// The first use of a variable gives it its initial value: `like`'s data, or else zeros.
  Slot variable(const VariableName& name, const Declaration& like, const Constant& data = {}) {
    const auto [entry, added] = variables_.try_emplace(name);
    if (added) {
      entry->second = program_.add_variable(name.second, like.info, data ? data : zeros(like.info),
                                            Key{}.with("resource", name.first, name.second));
    }
    return entry->second;
  }

  static const VariableName& handle_in(const Operands& inputs) {
    check_model(!inputs.empty() && std::holds_alternative<VariableName>(inputs.front()),
                "its first input is not a handle to a variable");
    return std::get<VariableName>(inputs.front());
  }

  Operands read_variable(const Operator& node, const Operands& inputs) {
    check_model(node.outputs.size() == 1 && node.outputs[0] != nullptr, "it must have one output");
    const Operands outputs = fresh(node.outputs);
    move({variable(handle_in(inputs), *node.outputs[0])}, outputs);
    return outputs;
  }

  Operands assign_variable(const Operator& node, const Operands& inputs) {
    check_model(node.input(1) != nullptr, "it has no value to assign");
    move({inputs[1]}, {variable(handle_in(inputs), *node.input(1))});
    return {};
  }

  /// Makes initial values of what `body` assigns, if all that it does is to give constants to
  /// variables that nothing has used yet. Converters write just that.
  bool initialise_variables(const Subgraph& body) {
    std::unordered_map<const Declaration*, VariableName> handles;
    std::map<VariableName, const Declaration*> values;
    for (const Operator& node : body.operators) {
      if (node.custom) return false;
      if (node.name == "VAR_HANDLE" && node.outputs.size() == 1) {
        handles[node.outputs[0]] = name_of(node);
        continue;
      }
      const auto handle = handles.find(node.input(0));
      if (node.name != "ASSIGN_VARIABLE" || handle == handles.end() || node.input(1) == nullptr ||
          !node.input(1)->data || variables_.contains(handle->second)) {
        return false;
      }
      values[handle->second] = node.input(1);
    }
    for (const auto& [name, value] : values) variable(name, *value, value->data);
    return true;
  }

  bool fold_initialiser(int64_t body) {
    if (!initialise_variables(subgraph_at(*structure_, body))) return false;
    pending_calls_[body] = Slot::none;
    folded_.push_back(body);
    return true;
  }

  Operands call_once(const Operator& node) {
    const int64_t body = node.settings.integer("body");
    const auto flag = [](bool value) {
      return Constant::copy_of(std::as_bytes(std::span(&value, 1)));
    };
    const TensorInfo info{DataType::boolean};
    const auto [pending, first] = pending_calls_.try_emplace(body, Slot::none);
    if (first && (!may_fold_ || depth_ > 1 || !fold_initialiser(body))) {
      pending->second =
          program_.add_variable("first run", info, flag(true), Key{}.with("once", body));
    }
    if (pending->second == Slot::none) return {};

    const Label end = program_.add_label();
    jump(end, node, pending->second);
    call(body, {});
    move({program_.add_constant("false", info, flag(false))}, {pending->second});
    program_.place(end);
    return {};
  }

  std::shared_ptr<const Structure> structure_;
  const LoadOptions& options_;
  Program& program_;
  HashMap<const Declaration*, Slot> stored_;
  std::map<VariableName, Slot> variables_;
  /// By subgraph: whether CALL_ONCE has yet to run it, or none if it never needs to.
  std::map<int64_t, Slot> pending_calls_;
  bool may_fold_ = true;
  Initialisers folded_;
  int depth_ = 0;
  int64_t expanded_bytes_ = 0;
};

}  // namespace

std::vector<Rule> control_rules() {
  using types::all;
  return {
      {"ASSIGN_VARIABLE", 1, types::any, nullptr},
      {"CALL_ONCE", 1, {}, nullptr},
      {"IF", 1, all, nullptr},
      {"READ_VARIABLE", 1, types::any, nullptr},
      {"STABLEHLO_COMPOSITE", 1, all, nullptr},
      {"VAR_HANDLE", 1, {}, nullptr},
      {"WHILE", 1, all, nullptr},
  };
}

Initialisers to_program(const std::shared_ptr<const Structure>& structure, int64_t entry,
                        const LoadOptions& options, const Initialisers* shared, Program& program) {
  const Refusals refusals = survey(*structure, entry, options, program.operators);
  if (!options.allow_unsupported) refusals.throw_if_any();
  program.unsupported = refusals.lines();
  if (!refusals.empty()) return {};
  return ProgramWriter(structure, options, program).run(entry, shared);
}

}  // namespace ulna::tflite
