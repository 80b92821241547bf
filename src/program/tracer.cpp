#include "program/tracer.hpp"

#include <algorithm>
#include <map>
#include <utility>

#include "base/fail.hpp"
#include "base/function_ref.hpp"
#include "program/traced_slots.hpp"

namespace ulna {
namespace {

/// Thrown through a lowering that needs elements which only running the stage so far can give.
struct ElementsUnknown {};

class Tracer final : TracedNode {
 public:
  Tracer(const Context& context, const Traceable& code, size_t start,
         const Environment& environment, bool exact, Freedom& freedom)
      : code_(code),
        exact_(exact),
        is_guess_(freedom.is_guess),
        wants_one_graph_(freedom.wants_one_graph),
        start_(start),
        place_(start),
        builder_(context, code.names),
        slots_(builder_, code, environment, freedom) {}

  Trace trace_stage() && {
    const std::vector<Instruction>& instructions = code_.program.instructions;
    while (place_ < instructions.size() && !ended_) {
      if (!code_.flow.is_needed_at(place_)) {
        ++place_;
      } else if (slots_.touches_appended(instructions[place_])) {
        break;
      } else {
        std::visit([this](const auto& kind) { trace(kind); }, instructions[place_]);
      }
      if (place_ == start_ || (code_.flow.carried_by_loop(place_) != nullptr && !goes_round()))
        ended_ = true;
    }
    return std::move(slots_).finish(place_);
  }

 private:
  /// Whether to go on from the end of a loop's body to its start, so that the next pass's condition
  /// needs no stage of its own. A known value would be planned for again on each pass.
  bool goes_round() {
    if (place_ >= start_ || std::exchange(has_gone_round_, true)) return false;
    return std::ranges::none_of(*code_.flow.carried_by_loop(place_),
                                [&](Slot slot) { return slots_.is_known(slot); });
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
      slots_.forget_trims();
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
      slots_.write(slot, *node_outputs_[i]);
    }
  }

  void trace(const instruction::Move& move) {
    std::vector<std::pair<Slot, TracedSlots::Held>> writes;
    for (size_t i = 0; i < move.to.size(); ++i) {
      if (code_.flow.is_needed(move.to[i]))
        writes.emplace_back(move.to[i], slots_.held(move.from[i]));
    }
    for (const auto& [slot, content] : writes) slots_.write(slot, content);
    ++place_;
  }

  void trace(const instruction::Append& append) {
    ended_ = !slots_.append(append);
    if (!ended_) ++place_;
  }

  void trace(const instruction::OnSequence& node) {
    TracedSequence none;
    const bool reads = node.op.reads_sequence();
    const auto traced = [&] { return reads ? slots_.sequence_in(node.inputs.front()) : &none; };
    ended_ = traced() == nullptr;
    if (ended_) return;
    on_node(node.source, [&] {
      ValueIds tensors;
      for (const Slot slot : std::span(node.inputs).subspan(reads))
        tensors.push_back(slots_.read(slot));
      ended_ = !traced()->allows(builder_, node.op, tensors, wants_one_graph_);
      if (ended_) return;
      // One that nothing else reads can be changed in place.
      const bool is_kept = reads && code_.flow.is_live(node.inputs.front(), place_ + 1);
      TracedSequence sequence = is_kept ? *traced() : std::move(*traced());
      TracedSequence::Result result = std::move(sequence).apply(builder_, node, tensors);
      if (const auto* value = std::get_if<ValueId>(&result)) {
        builder_.name(*value, static_cast<int32_t>(node.output));
        slots_.write(node.output, *value);
      } else {
        slots_.write(node.output, std::get<TracedSequence>(std::move(result)));
      }
      ++place_;
    });
  }

  void trace(const instruction::Watch& /*watch*/) { ended_ = true; }

  void trace(const instruction::Jump& jump) {
    bool taken = true;
    if (jump.unless != Slot::none) {
      const ValueId condition = slots_.read(jump.unless);
      if (builder_.shape(condition).elements() != 1) {
        fail(ErrorKind::invalid_model, "{}: the condition is {}, but must be one element",
             code_.describe_node(jump.source), builder_.info(condition));
      }
      slots_.require_fixed_if_foldable(condition);
      const std::optional<ValueId> known = slots_.specialise(condition);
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
  bool is_guess() const override { return is_guess_; }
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
    return known == specialised_.end() ? slots_.read(node_->inputs[index]) : known->second;
  }

  ValueId known_input(int index) override {
    const ValueId value = input(index);
    if (builder_.is_constant(value)) return value;
    if (builder_.is_known(value)) {
      const ExtentList elements = builder_.read_extents(value);
      return builder_.integers(builder_.info(value),
                               std::vector<int64_t>(elements.begin(), elements.end()));
    }
    return found_by_run(index, &TracedSlots::specialise);
  }

  ValueId extents_input(int index) override {
    const ValueId value = input(index);
    return builder_.is_known(value) ? value : found_by_run(index, &TracedSlots::specialise_list);
  }

  ValueId found_by_run(int index, std::optional<ValueId> (TracedSlots::*learn)(ValueId)) {
    const ValueId value = input(index);
    slots_.require_fixed_if_foldable(value);
    // In a loop the elements may differ in every pass. The node is then a stage of its own, so that
    // the rest of the body is planned again only if a shape changes.
    const bool alone = code_.flow.is_in_loop(place_);
    if (alone && place_ != start_) throw ElementsUnknown{};
    const std::optional<ValueId> known = (slots_.*learn)(value);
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
    slots_.trim({node_->outputs[index], padded, axis, count});
    ended_ = true;
  }

  const Traceable& code_;
  const bool exact_;
  const bool is_guess_;
  const bool wants_one_graph_;
  const size_t start_;
  size_t place_;
  bool ended_ = false;
  bool has_gone_round_ = false;
  Builder builder_;
  TracedSlots slots_;

  // The node being lowered. Its outputs wait here, because it may yet be put off to the next stage.
  const instruction::Compute* node_ = nullptr;
  std::vector<std::optional<ValueId>> node_outputs_;
  std::map<int, ValueId> specialised_;
};

}  // namespace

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
