#include "program/tracer.hpp"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "base/fail.hpp"
#include "base/function_ref.hpp"
#include "base/hash_map.hpp"
#include "program/traced_sequence.hpp"

namespace ulna {
namespace {

/// Thrown through a lowering that needs elements which only running the stage so far can give.
struct ElementsUnknown {};

/// A value in the graph, or whatever a slot held when the stage began. Moving the latter about
/// needs no guard, so a tensor that a stage only passes on may change shape freely.
using Held = std::variant<ValueId, Slot, TracedSequence>;

/// What the stage has done with a slot.
struct SlotHistory {
  std::optional<Held> written;
  /// What it held when the stage began, if that is in the graph.
  std::optional<ValueId> entered;
};

struct PendingTrim {
  Slot slot;
  ValueId padded;
  int axis;
  ValueId count;
};

class Tracer final : TracedNode {
 public:
  Tracer(const Context& context, const Traceable& code, size_t start,
         const Environment& environment, bool exact, Freedom& freedom)
      : code_(code),
        environment_(environment),
        exact_(exact),
        freedom_(freedom),
        start_(start),
        place_(start),
        builder_(context, code.names) {
    size_t count = 0;
    for (const MovingAxis& axis : freedom.axes) {
      count = std::max(count, axis.symbol + 1);
      if (may_move(axis.symbol)) moving_axes_[axis.slot].push_back(axis);
    }
    std::vector<int64_t> samples;
    read_symbols(freedom.axes, count, environment, samples);
    symbols_ = std::make_shared<Symbols>(samples);
  }

  Trace trace_stage() && {
    const std::vector<Instruction>& instructions = code_.program.instructions;
    while (place_ < instructions.size() && !ended_) {
      if (!code_.flow.is_needed_at(place_)) {
        ++place_;
      } else if (touches_appended(instructions[place_])) {
        break;
      } else {
        std::visit([this](const auto& kind) { trace(kind); }, instructions[place_]);
      }
      if (place_ == start_ || (code_.flow.carried_by_loop(place_) != nullptr && !goes_round()))
        ended_ = true;
    }
    return finish();
  }

 private:
  /// Whether to go on from the end of a loop's body to its start, so that the next pass's condition
  /// needs no stage of its own. A known value would be planned for again on each pass.
  bool goes_round() {
    if (place_ >= start_ || std::exchange(has_gone_round_, true)) return false;
    return std::ranges::none_of(*code_.flow.carried_by_loop(place_), [&](Slot slot) {
      const Held content = slots_[slot].written.value_or(slot);
      if (const auto* value = std::get_if<ValueId>(&content)) return builder_.is_known(*value);
      const auto* before = std::get_if<Slot>(&content);
      const Binding* binding = before != nullptr ? environment_.find(*before) : nullptr;
      return binding != nullptr && binding->constant() != nullptr;
    });
  }

  /// A list gains its item only once the stage has run.
  bool touches_appended(const Instruction& instruction) const {
    if (appended_.empty()) return false;
    const SlotUses uses = slots_of(instruction);
    const auto is_appended = [&](Slot slot) { return appended_.contains(slot); };
    return std::ranges::any_of(uses.reads, is_appended) ||
           std::ranges::any_of(uses.writes, is_appended);
  }

  /// Calls `work`, and names the node in whatever it throws.
  void on_node(int32_t source, FunctionRef<void()> work) try {
    builder_.set_sources(source < 0 ? Sources() : Sources{source});
    work();
  } catch (MustBeFixed& need) {
    need.cause = code_.describe_node(source);
    throw;
  } catch (const Error& error) {
    rethrow_at(code_.describe_node(source), error);
  }

  // ---- Instructions. Each moves `place_` on, or ends the stage ----

  void trace(const instruction::Compute& node) {
    node_ = &node;
    node_outputs_.assign(node.outputs.size(), std::nullopt);
    try {
      on_node(node.source, [&] {
        node.lower(*this);
        store_outputs();
      });
      ++place_;
    } catch (const ElementsUnknown&) {
      trims_.clear();
      ended_ = true;
    }
    specialised_.clear();
  }

  void store_outputs() {
    for (size_t i = 0; i < node_outputs_.size(); ++i) {
      const Slot slot = node_->outputs[i];
      if (!code_.flow.is_needed(slot)) continue;
      if (!node_outputs_[i]) fail(ErrorKind::unsupported, "output {} is not implemented", i);
      builder_.name(*node_outputs_[i], static_cast<int32_t>(slot));
      write(slot, *node_outputs_[i]);
    }
  }

  void trace(const instruction::Move& move) {
    std::vector<std::pair<Slot, Held>> writes;
    for (size_t i = 0; i < move.to.size(); ++i) {
      if (code_.flow.is_needed(move.to[i])) writes.emplace_back(move.to[i], held(move.from[i]));
    }
    for (const auto& [slot, content] : writes) write(slot, content);
    ++place_;
  }

  void trace(const instruction::Append& append) {
    if (slots_[append.list].written) {
      ended_ = true;
      return;
    }
    stage_.appends.push_back({append.list, operand_for(held(append.item)), append.source});
    appended_.insert(append.list);
    ++place_;
  }

  void trace(const instruction::OnSequence& node) {
    TracedSequence none;
    const bool reads = node.op.reads_sequence();
    const auto traced = [&] {
      if (!reads) return &none;
      std::optional<Held>& written = slots_[node.inputs.front()].written;
      return written ? std::get_if<TracedSequence>(&*written) : nullptr;
    };
    ended_ = traced() == nullptr;
    if (ended_) return;
    on_node(node.source, [&] {
      ValueIds tensors;
      for (const Slot slot : std::span(node.inputs).subspan(reads)) tensors.push_back(read(slot));
      ended_ = !traced()->allows(builder_, node.op, tensors);
      if (ended_) return;
      // One that nothing else reads can be changed in place.
      const bool is_kept = reads && code_.flow.is_live(node.inputs.front(), place_ + 1);
      TracedSequence sequence = is_kept ? *traced() : std::move(*traced());
      TracedSequence::Result result = std::move(sequence).apply(builder_, node, tensors);
      if (const auto* value = std::get_if<ValueId>(&result)) {
        builder_.name(*value, static_cast<int32_t>(node.output));
        write(node.output, *value);
      } else {
        write(node.output, std::get<TracedSequence>(std::move(result)));
      }
      ++place_;
    });
  }

  void trace(const instruction::Watch& /*watch*/) { ended_ = true; }

  void trace(const instruction::Jump& jump) {
    bool taken = true;
    if (jump.unless != Slot::none) {
      const ValueId condition = read(jump.unless);
      if (builder_.shape(condition).elements() != 1) {
        fail(ErrorKind::invalid_model, "{}: the condition is {}, but must be one element",
             code_.describe_node(jump.source), builder_.info(condition));
      }
      require_fixed_if_foldable(condition);
      const std::optional<ValueId> known = specialise(condition);
      if (!known) {
        ended_ = true;
        return;
      }
      taken = builder_.read_reals(*known).front() == 0;
    }
    place_ = taken ? code_.program.place_of(jump.target) : place_ + 1;
  }

  // ---- What a lowering sees ----

  Builder& builder() override { return builder_; }
  bool exact() const override { return exact_; }
  bool is_guess() const override { return freedom_.is_guess; }
  int input_count() const override { return static_cast<int>(node_->inputs.size()); }
  int output_count() const override { return static_cast<int>(node_->outputs.size()); }
  bool has_input(int index) const override {
    return index >= 0 && index < input_count() && node_->inputs[index] != Slot::none;
  }
  bool has_output(int index) const override {
    return index >= 0 && index < output_count() && node_->outputs[index] != Slot::none;
  }

  ValueId input(int index) override {
    check_model(has_input(index), "input {} is missing", index);
    const auto known = specialised_.find(index);
    return known == specialised_.end() ? read(node_->inputs[index]) : known->second;
  }

  ValueId known_input(int index) override {
    const ValueId value = input(index);
    if (builder_.is_constant(value)) return value;
    if (builder_.is_known(value)) {
      const ExtentList elements = builder_.read_extents(value);
      return builder_.integers(builder_.info(value),
                               std::vector<int64_t>(elements.begin(), elements.end()));
    }
    return found_by_run(index, &Tracer::specialise);
  }

  ValueId extents_input(int index) override {
    const ValueId value = input(index);
    return builder_.is_known(value) ? value : found_by_run(index, &Tracer::specialise_list);
  }

  ValueId found_by_run(int index, std::optional<ValueId> (Tracer::*learn)(ValueId)) {
    const ValueId value = input(index);
    require_fixed_if_foldable(value);
    // In a loop the elements may differ in every pass. The node is then a stage of its own, so that
    // the rest of the body is planned again only if a shape changes.
    const bool alone = code_.flow.is_in_loop(place_);
    if (alone && place_ != start_) throw ElementsUnknown{};
    const std::optional<ValueId> known = (this->*learn)(value);
    if (!known) throw ElementsUnknown{};
    if (alone) ended_ = true;
    return specialised_[index] = *known;
  }

  void set_output(int index, ValueId value) override {
    if (has_output(index)) node_outputs_[index] = value;
  }

  void set_trimmed_output(int index, ValueId padded, int axis, ValueId count) override {
    if (!has_output(index) || !code_.flow.is_needed(node_->outputs[index])) return;
    check_model(axis >= 0 && axis < builder_.rank(padded), "{} has no axis {}",
                builder_.shape(padded), axis);
    if (builder_.type(count) != DataType::int64 || builder_.shape(count).elements() != 1) {
      fail(ErrorKind::internal, "a count is {}, not one int64", builder_.info(count));
    }
    if (builder_.is_constant(count)) {
      set_output(index, builder_.slice(padded, axis, 0, builder_.read_integers(count).front()));
      return;
    }
    set_output(index, padded);
    trims_.push_back({node_->outputs[index], padded, axis, count});
    ended_ = true;
  }

  // ---- Slots ----

  Held held(Slot slot) {
    if (const std::optional<Held>& written = slots_[slot].written) return *written;
    if (code_.flow.is_fixed(slot)) return enter(slot);
    consumed_.push_back(slot);
    return slot;
  }

  ValueId read(Slot slot) {
    const Held content = held(slot);
    const auto* value = std::get_if<ValueId>(&content);
    return value != nullptr ? *value : enter(std::get<Slot>(content));
  }

  void write(Slot slot, Held content) {
    if (!std::exchange(slots_[slot].written, std::move(content))) write_order_.push_back(slot);
  }

  /// Brings what `slot` held when the stage began into the graph.
  ValueId enter(Slot slot) {
    std::optional<ValueId>& entered = slots_[slot].entered;
    if (entered) return *entered;
    ValueId id{};
    if (code_.flow.is_fixed(slot)) {
      const Value& initial = code_.program.initial(slot);
      id = builder_.constant(initial.info, initial.constant);
    } else if (environment_[slot].list() != nullptr && moving_axes_.contains(slot)) {
      id = add_list(slot);
    } else if (const Value* constant = environment_[slot].constant()) {
      id = builder_.constant(constant->info, constant->constant);
      stage_.guards.push_back({slot, constant->info, constant->constant.key()});
    } else {
      id = add_input(slot);
    }
    builder_.name(id, static_cast<int32_t>(slot));
    return entered.emplace(id);
  }

  /// Replaces those of a slot's extents that move, and gives a bit for each.
  uint32_t put_symbols(Slot slot, std::span<Extent> extents) {
    const auto found = moving_axes_.find(slot);
    if (found == moving_axes_.end()) return 0;
    uint32_t bits = 0;
    for (const MovingAxis& axis : found->second) {
      extents[axis.axis] = use_symbol(axis);
      bits |= 1U << axis.axis;
    }
    return bits;
  }

  bool may_move(size_t symbol) const { return (freedom_.fixed >> symbol & 1) == 0; }

  Extent use_symbol(const MovingAxis& axis) {
    freedom_.is_used = true;
    stage_.symbols = symbols_;
    stage_.moving_axes.push_back(axis);
    return (*symbols_)[axis.symbol];
  }

  ValueId list_like(const TensorInfo& info, const ExtentList& elements) {
    return builder_.cast(builder_.reshape(builder_.list(elements), info.shape), info.type);
  }

  ValueId add_list(Slot slot) {
    const TensorInfo& info = environment_[slot].info();
    KnownList list = *environment_[slot].list();
    ExtentList elements(list.numbers.begin(), list.numbers.end());
    list.moving = put_symbols(slot, elements);
    stage_.guards.push_back({.slot = slot, .info = info, .list = std::move(list)});
    return list_like(info, elements);
  }

  ValueId add_input(Slot slot) {
    Guard guard{slot, environment_[slot].info()};
    ValueInfo info = guard.info;
    guard.moving.mask = put_symbols(slot, info.shape);
    const ValueId id = builder_.input(info);
    guard_of_input_[id] = stage_.guards.size();
    stage_.guards.push_back(std::move(guard));
    stage_.inputs.push_back(slot);
    return id;
  }

  /// A value that only extents decide would be a constant if they were fixed. That is better than
  /// ending the stage, to plan what follows for each of its values.
  void require_fixed_if_foldable(ValueId value) const {
    if (!stage_.symbols || builder_.is_constant(value)) return;
    std::unordered_set<ValueId> seen{value};
    for (std::vector pending{value}; !pending.empty();) {
      const Node* node = builder_.producer(pending.back());
      pending.pop_back();
      if (node == nullptr || !node->op.is_pure()) return;
      for (const ValueId input : node->inputs) {
        if (!builder_.is_known(input) && seen.insert(input).second) pending.push_back(input);
      }
    }
    throw MustBeFixed{.cause = "a branch"};
  }

  /// The value as a constant, if its elements exist before the stage runs.
  std::optional<ValueId> specialise(ValueId value) {
    if (builder_.is_constant(value)) return value;
    const auto found = guard_of_input_.find(value);
    if (found == guard_of_input_.end()) return std::nullopt;
    Guard& guard = stage_.guards[found->second];
    const Tensor* tensor = environment_[guard.slot].tensor();
    if (tensor == nullptr) {
      stage_.cut_short = true;
      return std::nullopt;
    }
    // Its elements are guarded, so its extents can't move.
    const ValueId known = builder_.constant(Tensor::borrow(builder_.info(value), tensor->bytes()));
    guard.elements = builder_[known].constant.get(builder_.context());
    return known;
  }

  /// The same, with a symbol for each element of a list of integers that could be an extent.
  std::optional<ValueId> specialise_list(ValueId value) {
    if (const auto known = lists_.find(value); known != lists_.end()) return known->second;
    const auto found = guard_of_input_.find(value);
    const DataType type = builder_.type(value);
    if (found == guard_of_input_.end() || !could_hold_extents(builder_.info(value)) ||
        !is_integer(type))
      return specialise(value);
    Guard& guard = stage_.guards[found->second];
    const Binding& binding = environment_[guard.slot];
    if (binding.tensor() == nullptr) return specialise(value);

    KnownList& list = guard.list.emplace();
    ExtentList elements;
    for (int i = 0; const std::optional<int64_t> number = element_of(binding, i); ++i) {
      list.numbers.push_back(*number);
      elements.emplace_back(*number);
      const size_t symbol = symbols_->count();
      if (*number < Symbols::least_value || symbol == Symbols::max_count) continue;
      symbols_->add(*number);
      if (!may_move(symbol)) continue;
      list.moving |= 1U << i;
      elements.back() = use_symbol({guard.slot, i, symbol, true});
    }
    return lists_[value] = list_like(guard.info, elements);
  }

  // ---- The end of the stage ----

  int output_for(ValueId value) {
    const auto [entry, added] = output_of_.try_emplace(value, static_cast<int>(outputs_.size()));
    if (added) outputs_.push_back(value);
    return entry->second;
  }

  Stage::Operand operand_for(const Held& content) {
    if (const auto* from = std::get_if<Slot>(&content)) return *from;
    const ValueId id = std::get<ValueId>(content);
    if (builder_.is_constant(id))
      return Value{builder_[id].info, builder_[id].constant.pinned(builder_.context())};
    const auto input = guard_of_input_.find(id);
    if (input != guard_of_input_.end()) return stage_.guards[input->second].slot;
    return output_for(id);
  }

  void hand_on(Slot slot, const Held& content) {
    if (const auto* sequence = std::get_if<TracedSequence>(&content)) {
      std::vector<Stage::Operand> operands(sequence->operands().size());
      for (int64_t i = 0; i < std::ssize(operands); ++i)
        operands[i] = operand_for(sequence->operands()[i]);
      stage_.sequences.push_back(
          {slot, sequence->maker(), std::move(operands), sequence->source()});
      return;
    }
    if (const auto* from = std::get_if<Slot>(&content)) {
      stage_.forwards.push_back({slot, *from});
      return;
    }
    const ValueId id = std::get<ValueId>(content);
    if (builder_.is_constant(id)) {
      stage_.constants.push_back({slot, builder_[id]});
    } else if (builder_.is_known(id) && place_ < code_.program.instructions.size()) {
      stage_.lists.push_back({slot, builder_.info(id), builder_.read_extents(id)});
    } else if (const auto input = guard_of_input_.find(id); input != guard_of_input_.end()) {
      stage_.forwards.push_back({slot, stage_.guards[input->second].slot});
    } else {
      stage_.results.push_back({slot, output_for(id)});
    }
  }

  /// Makes now the constants that a run reads as tensors, or every run would fold them again.
  void pin_constants() {
    const bool last = place_ == code_.program.instructions.size();
    const bool interpreted = !last && std::holds_alternative<instruction::OnSequence>(
                                          code_.program.instructions[place_]);
    const std::vector<Slot>* carried = code_.flow.carried_by_loop(place_);
    for (auto& [slot, value] : stage_.constants) {
      if (last || interpreted ||
          (carried != nullptr && std::ranges::binary_search(*carried, slot))) {
        value.constant = value.constant.pinned(builder_.context());
      }
    }
  }

  Trace finish() {
    stage_.next = place_;
    for (const auto& [slot, padded, axis, count] : trims_) {
      stage_.trims.push_back({slot, output_for(padded), axis, output_for(count)});
      slots_[slot].written.reset();
    }
    for (const Slot slot : write_order_) {
      const std::optional<Held>& written = slots_[slot].written;
      if (written && code_.flow.is_live(slot, place_)) hand_on(slot, *written);
    }
    pin_constants();

    std::ranges::sort(consumed_);
    std::ranges::unique_copy(consumed_, std::back_inserter(stage_.released));
    std::erase_if(stage_.released, [&](Slot slot) { return code_.flow.is_live(slot, place_); });
    return {std::move(stage_), std::move(builder_).finish(std::move(outputs_))};
  }

  const Traceable& code_;
  const Environment& environment_;
  const bool exact_;
  Freedom& freedom_;
  const size_t start_;
  size_t place_;
  bool ended_ = false;
  bool has_gone_round_ = false;
  std::shared_ptr<Symbols> symbols_;
  std::unordered_map<Slot, MovingAxes> moving_axes_;
  Builder builder_;
  Stage stage_;

  HashMap<Slot, SlotHistory> slots_;
  std::vector<Slot> write_order_;
  std::vector<Slot> consumed_;
  std::unordered_set<Slot> appended_;
  std::unordered_map<ValueId, size_t> guard_of_input_;
  /// What `specialise_list` has made of inputs.
  std::unordered_map<ValueId, ValueId> lists_;
  std::vector<PendingTrim> trims_;
  ValueIds outputs_;
  std::unordered_map<ValueId, int> output_of_;

  // The node being lowered. Its outputs wait here, because it may yet be put off to the next stage.
  const instruction::Compute* node_ = nullptr;
  std::vector<std::optional<ValueId>> node_outputs_;
  std::map<int, ValueId> specialised_;
};

bool agree_where_fixed(const KnownList& guarded, const Binding& given) {
  for (int i = 0; i < std::ssize(guarded.numbers); ++i) {
    if ((guarded.moving >> i & 1) == 0 && guarded.numbers[i] != element_of(given, i)) return false;
  }
  return true;
}

}  // namespace

bool Guard::holds(const Environment& environment) const {
  const Binding* binding = environment.find(slot);
  if (binding == nullptr) return false;
  const TensorInfo& given = binding->info();
  if (given.type != info.type || given.shape.rank() != info.shape.rank() ||
      given.quantization != info.quantization)
    return false;
  for (int axis = 0; axis < info.shape.rank(); ++axis) {
    if (given.shape[axis] != info.shape[axis] && !moving.contains(axis)) return false;
  }
  // Shapes that the user has named get a plan of their own.
  if ((moving.mask & ~binding->free_axes().mask) != 0) return false;
  if (list && !agree_where_fixed(*list, *binding)) return false;
  if (const Value* constant = binding->constant())
    return list ? binding->list() != nullptr && !elements : key == constant->constant.key();
  if (key) return false;
  if (!elements) return true;
  const Tensor* tensor = binding->tensor();
  return tensor != nullptr && std::ranges::equal(tensor->bytes(), elements->bytes);
}

bool Stage::serves(const Environment& environment, std::vector<int64_t>& values) const {
  values.clear();
  if (!std::ranges::all_of(guards, [&](const Guard& guard) { return guard.holds(environment); }))
    return false;
  return !symbols || (read_symbols(moving_axes, symbols->count(), environment, values) &&
                      symbols->evaluate(values));
}

Traceable::Traceable(Program source)
    : program(std::move(source)),
      flow(program),
      names(std::make_shared<const SourceNames>(std::move(program.names))) {}

std::string Traceable::describe_node(int32_t source) const {
  return source < 0 ? "a node" : to_string(names->nodes[source]);
}

Trace trace(const Context& context, const Traceable& code, size_t start,
            const Environment& environment, bool exact, Freedom& freedom) {
  return Tracer(context, code, start, environment, exact, freedom).trace_stage();
}

}  // namespace ulna
