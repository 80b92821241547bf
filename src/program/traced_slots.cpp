#include "program/traced_slots.hpp"

#include <algorithm>
#include <utility>

#include "base/data_type.hpp"

namespace ulna {

// ---- Reading and writing ----

TracedSlots::TracedSlots(Builder& builder, const Traceable& code, const Environment& environment,
                         Freedom& freedom)
    : builder_(builder), code_(code), environment_(environment), freedom_(freedom) {
  size_t count = 0;
  for (const MovingAxis& axis : freedom.axes) {
    count = std::max(count, axis.symbol + 1);
    if (may_move(axis.symbol)) moving_axes_[axis.slot].push_back(axis);
  }
  std::vector<int64_t> samples;
  read_symbols(freedom.axes, count, environment, samples);
  symbols_ = std::make_shared<Symbols>(samples);
}

TracedSlots::Held TracedSlots::held(Slot slot) {
  if (const std::optional<Held>& written = slots_[slot].written) return *written;
  if (code_.flow.is_fixed(slot)) return enter(slot);
  consumed_.push_back(slot);
  return slot;
}

ValueId TracedSlots::read(Slot slot) {
  const Held content = held(slot);
  const auto* value = std::get_if<ValueId>(&content);
  return value != nullptr ? *value : enter(std::get<Slot>(content));
}

void TracedSlots::write(Slot slot, Held content) {
  if (!std::exchange(slots_[slot].written, std::move(content))) write_order_.push_back(slot);
}

bool TracedSlots::is_known(Slot slot) {
  const Held content = slots_[slot].written.value_or(slot);
  if (const auto* value = std::get_if<ValueId>(&content)) return builder_.is_known(*value);
  const auto* before = std::get_if<Slot>(&content);
  const Binding* binding = before != nullptr ? environment_.find(*before) : nullptr;
  return binding != nullptr && binding->constant() != nullptr;
}

TracedSequence* TracedSlots::sequence_in(Slot slot) {
  std::optional<Held>& written = slots_[slot].written;
  return written ? std::get_if<TracedSequence>(&*written) : nullptr;
}

bool TracedSlots::append(const instruction::Append& append) {
  if (slots_[append.list].written) return false;
  stage_.appends.push_back({append.list, operand_for(held(append.item)), append.source});
  appended_.insert(append.list);
  return true;
}

bool TracedSlots::touches_appended(const Instruction& instruction) const {
  if (appended_.empty()) return false;
  const SlotUses uses = slots_of(instruction);
  const auto is_appended = [&](Slot slot) { return appended_.contains(slot); };
  return std::ranges::any_of(uses.reads, is_appended) ||
         std::ranges::any_of(uses.writes, is_appended);
}

// ---- What the stage is given ----

ValueId TracedSlots::enter(Slot slot) {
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

uint32_t TracedSlots::put_symbols(Slot slot, std::span<Extent> extents) {
  const auto found = moving_axes_.find(slot);
  if (found == moving_axes_.end()) return 0;
  uint32_t bits = 0;
  for (const MovingAxis& axis : found->second) {
    extents[axis.axis] = use_symbol(axis);
    bits |= 1U << axis.axis;
  }
  return bits;
}

bool TracedSlots::may_move(size_t symbol) const {
  return (freedom_.fixed >> symbol & 1) == 0;
}

Extent TracedSlots::use_symbol(const MovingAxis& axis) {
  freedom_.is_used = true;
  stage_.symbols = symbols_;
  stage_.moving_axes.push_back(axis);
  return (*symbols_)[axis.symbol];
}

ValueId TracedSlots::list_like(const TensorInfo& info, const ExtentList& elements) {
  return builder_.cast(builder_.reshape(builder_.list(elements), info.shape), info.type);
}

ValueId TracedSlots::add_list(Slot slot) {
  const TensorInfo& info = environment_[slot].info();
  KnownList list = *environment_[slot].list();
  ExtentList elements(list.numbers.begin(), list.numbers.end());
  list.moving = put_symbols(slot, elements);
  stage_.guards.push_back({.slot = slot, .info = info, .list = std::move(list)});
  return list_like(info, elements);
}

ValueId TracedSlots::add_input(Slot slot) {
  Guard guard{slot, environment_[slot].info()};
  ValueInfo info = guard.info;
  guard.moving.mask = put_symbols(slot, info.shape);
  const ValueId id = builder_.input(info);
  guard_of_input_[id] = stage_.guards.size();
  stage_.guards.push_back(std::move(guard));
  stage_.inputs.push_back(slot);
  return id;
}

// ---- Elements that a shape or a branch depends on ----

void TracedSlots::require_fixed_if_foldable(ValueId value) const {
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

std::optional<ValueId> TracedSlots::specialise(ValueId value) {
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

std::optional<ValueId> TracedSlots::specialise_list(ValueId value) {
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

int TracedSlots::output_for(ValueId value) {
  const auto [entry, added] = output_of_.try_emplace(value, static_cast<int>(outputs_.size()));
  if (added) outputs_.push_back(value);
  return entry->second;
}

Stage::Operand TracedSlots::operand_for(const Held& content) {
  if (const auto* from = std::get_if<Slot>(&content)) return *from;
  const ValueId id = std::get<ValueId>(content);
  if (builder_.is_constant(id))
    return Value{builder_[id].info, builder_[id].constant.pinned(builder_.context())};
  const auto input = guard_of_input_.find(id);
  if (input != guard_of_input_.end()) return stage_.guards[input->second].slot;
  return output_for(id);
}

void TracedSlots::hand_on(Slot slot, const Held& content) {
  if (const auto* sequence = std::get_if<TracedSequence>(&content)) {
    std::vector<Stage::Operand> operands(sequence->operands().size());
    for (int64_t i = 0; i < std::ssize(operands); ++i)
      operands[i] = operand_for(sequence->operands()[i]);
    stage_.sequences.push_back({slot, sequence->maker(), std::move(operands), sequence->source()});
    return;
  }
  if (const auto* from = std::get_if<Slot>(&content)) {
    stage_.forwards.push_back({slot, *from});
    return;
  }
  const ValueId id = std::get<ValueId>(content);
  if (builder_.is_constant(id)) {
    stage_.constants.push_back({slot, builder_[id]});
  } else if (builder_.is_known(id) && stage_.next < code_.program.instructions.size()) {
    stage_.lists.push_back({slot, builder_.info(id), builder_.read_extents(id)});
  } else if (const auto input = guard_of_input_.find(id); input != guard_of_input_.end()) {
    stage_.forwards.push_back({slot, stage_.guards[input->second].slot});
  } else {
    stage_.results.push_back({slot, output_for(id)});
  }
}

void TracedSlots::pin_constants() {
  const bool last = stage_.next == code_.program.instructions.size();
  const bool interpreted = !last && std::holds_alternative<instruction::OnSequence>(
                                        code_.program.instructions[stage_.next]);
  const std::vector<Slot>* carried = code_.flow.carried_by_loop(stage_.next);
  for (auto& [slot, value] : stage_.constants) {
    if (last || interpreted || (carried != nullptr && std::ranges::binary_search(*carried, slot))) {
      value.constant = value.constant.pinned(builder_.context());
    }
  }
}

Trace TracedSlots::finish(size_t place) && {
  stage_.next = place;
  for (const auto& [slot, padded, axis, count] : trims_) {
    stage_.trims.push_back({slot, output_for(padded), axis, output_for(count)});
    slots_[slot].written.reset();
  }
  for (const Slot slot : write_order_) {
    const std::optional<Held>& written = slots_[slot].written;
    if (written && code_.flow.is_live(slot, stage_.next)) hand_on(slot, *written);
  }
  pin_constants();

  std::ranges::sort(consumed_);
  std::ranges::unique_copy(consumed_, std::back_inserter(stage_.released));
  std::erase_if(stage_.released, [&](Slot slot) { return code_.flow.is_live(slot, stage_.next); });
  return {std::move(stage_), std::move(builder_).finish(std::move(outputs_))};
}

}  // namespace ulna
