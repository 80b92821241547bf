#pragma once

#include <span>
#include <vector>

#include <ulna/backend/profiler.hpp>
#include <ulna/session.hpp>

#include "session/stage_cache.hpp"
#include "session/variables.hpp"

namespace ulna {

/// Runs a program stage by stage, for one thread at a time. It keeps its lists from run to run, so
/// that a program of one stage runs into the caller's buffers without allocating.
class Interpreter {
 public:
  /// Those who look into a run. Any may be null.
  struct Observers {
    Profiler* profiler = nullptr;
    const Session::Watcher* watcher = nullptr;
    /// Called before each plan runs, with its inputs.
    const std::function<void(const PlannedStage&, std::span<const Tensor>)>* stage = nullptr;
  };

  /// Both must outlive it.
  Interpreter(const Traceable& code, StageCache& stages);

  // Arguments must have passed the checks in arguments.hpp.

  std::vector<Tensor> interpret(const Context& context, std::span<const Tensor> inputs,
                                Variables& variables, const Observers& observers);
  void interpret_into(const Context& context, std::span<const Tensor> inputs,
                      std::span<const Tensor> outputs, Variables& variables);
  /// The first stage for inputs of these shapes, whatever their elements.
  std::shared_ptr<const PlannedStage> first_stage(const Context& context,
                                                  std::span<const Shape> shapes,
                                                  const Variables& variables);

  /// Lets go of every tensor of the last run.
  void clear();

 private:
  struct Request {
    /// Empty unless the caller gave buffers.
    std::span<const Tensor> outputs;
    Variables& variables;
    Observers observers{};
  };

  TensorInfo input_info(size_t index, const Shape& shape) const;
  void bind_initial_values(const Variables& variables);
  void follow_program(const Context& context, std::span<const Tensor> inputs,
                      const Request& request);
  void enter_loop(const Context& context, size_t place);
  void append(const Context& context, const instruction::Append& append);
  void run_plan(const Context& context, const PlannedStage& planned, const Request& request);
  Binding destination(const Context& context, const PlannedStage::Output& output,
                      const Request& request) const;
  void update_slots(const Context& context, const Stage& stage);
  Binding read(Slot slot) const;

  const Traceable& code_;
  StageCache& stages_;
  Environment environment_;
  std::vector<Tensor> plan_inputs_;
  std::vector<Tensor> plan_outputs_;
  std::vector<Binding> results_;
  std::vector<Binding> forwarded_;
};

}  // namespace ulna
