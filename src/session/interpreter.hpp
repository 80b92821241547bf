#pragma once

#include <functional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include <ulna/backend/profiler.hpp>
#include <ulna/datum.hpp>

#include "base/function_ref.hpp"
#include "session/stage_cache.hpp"
#include "session/steady_loop.hpp"
#include "session/step_numbers.hpp"
#include "session/variables.hpp"

namespace ulna {

/// What a caller wants of one run. Its tensors have passed the checks in arguments.hpp.
struct RunRequest {
  std::span<const Tensor> inputs;
  /// The caller's buffers. Without them, the run returns new tensors.
  std::span<const Tensor> outputs{};

  /// For `Session::run_any`, one for each port. These inputs then stand in for any of `inputs` that
  /// is held as a sequence, and the run returns nothing.
  std::span<const Datum> any_inputs{};
  std::span<Datum> any_outputs{};

  // Those who look into the run.
  Profiler* profiler = nullptr;
  /// Called for each `Watch` instruction, with the tensor's name.
  std::function<void(const Context&, const std::string&, const Tensor&)> watcher{};
  /// Called before each plan is executed, with its inputs.
  std::function<void(const PlannedStage&, std::span<const Tensor>)> before_plan{};
};

/// Follows a program stage by stage, for one thread at a time: it gets each stage from the cache,
/// and executes its plan. It keeps its lists, and the memory that stages hand on, from run to run,
/// so that a warm run into the caller's buffers allocates nothing.
class Interpreter {
 public:
  /// Both must outlive it.
  Interpreter(const Traceable& code, StageCache& stages);

  std::vector<Tensor> interpret(const Context& context, const RunRequest& request,
                                Variables& variables, Planning planning = Planning::exact);

  /// The first stage for inputs of these shapes, whatever their elements.
  std::shared_ptr<const PlannedStage> first_stage(const Context& context,
                                                  std::span<const Shape> shapes,
                                                  const Variables& variables);

  /// Plans the stages that a run would meet, and runs none, by guessing what they would find. It
  /// stops quietly where a guess is wrong. False if not even the first stage could be planned.
  bool rehearse(const Context& context, std::span<const Shape> shapes, const Variables& variables,
                Planning planning);

 private:
  void bind_initial_values(const Variables& variables);
  void bind_inputs(const Context& context, const RunRequest& request);
  void bind_input(size_t index, Binding input);
  /// For planning. An input that is held as a sequence gets an empty one.
  Binding unless_sequence(size_t index, Binding input) const;
  /// As `advance`, without running. Where a branch could go the other way, `others` gains the slots
  /// with which it would. Gives nothing if there is no going on, or the stage has been `met`.
  std::optional<size_t> pretend(const Context& context, size_t place,
                                std::set<const PlannedStage*>& met,
                                std::vector<std::pair<size_t, Environment>>& others);
  /// Does the instruction or the stage at `place`, and gives the place after it.
  size_t advance(const Context& context, size_t place, const RunRequest& request,
                 Variables& variables);
  /// Gives the place after the stage.
  size_t run_stage(const Context& context, const StageCache::Wanted& wanted,
                   const RunRequest& request, Variables& variables);
  /// Copies what a slot holds, if the caller's buffers are about to overwrite it.
  void detach(const Context& context, Slot slot, std::span<const Tensor> buffers);
  /// Null unless it is an operation on a sequence that an earlier stage has made.
  const instruction::OnSequence* sequence_reader_at(size_t place) const;
  void read_sequence(const Context& context, size_t place, const RunRequest& request);
  void enter_loop(const Context& context, size_t place);
  /// Calls `work` as a step of the interpreter's own, for a node of the file.
  void do_step(std::string_view name, int32_t source, Profiler* profiler,
               FunctionRef<const Binding&()> work) const;
  void execute_plan(const Context& context, const PlannedStage& planned, const RunRequest& request,
                    Variables& variables);
  Binding destination(const Context& context, const PlannedStage::Output& output,
                      const RunRequest& request, Variables& variables);
  void update_slots(const Context& context, const Stage& stage, const RunRequest& request);
  /// Does the stage's appends, and adds its sequences to `handed_on_`.
  void collect_items(const Context& context, const Stage& stage, const RunRequest& request);
  Binding read(const Context& context, const Stage::Operand& operand, const RunRequest& request);
  const Binding& evaluate(const Stage::Listed& listed);
  std::vector<Tensor> deliver_outputs(const Context& context, const RunRequest& request) const;
  Binding read(Slot slot) const;

  const Traceable& code_;
  StageCache& stages_;
  /// Before all that holds its memory.
  StoragePool pool_;
  Environment environment_;
  Planning planning_ = Planning::exact;
  /// Of the present stage's formulas.
  std::vector<int64_t> values_;
  std::vector<Tensor> plan_inputs_;
  std::vector<Tensor> plan_outputs_;
  std::vector<Binding> results_;
  /// For the stage's forwards, and then its sequences, until every slot that they need is read.
  std::vector<Binding> handed_on_;
  std::vector<Binding> operands_;
  /// The latest list of extents that each slot took.
  std::unordered_map<Slot, Binding> lists_;
  SteadyLoop steady_loop_;
  StepNumbers step_numbers_;
};

}  // namespace ulna
