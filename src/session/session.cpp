#include <algorithm>
#include <atomic>
#include <mutex>
#include <utility>

#include <ulna/session.hpp>

#include "backends/built_in.hpp"
#include "backends/cpu/kernels/isa.hpp"
#include "base/fail.hpp"
#include "base/function_ref.hpp"
#include "os/fork.hpp"
#include "runtime/registry.hpp"
#include "session/call.hpp"
#include "session/engine.hpp"

namespace ulna {

struct Session::State {
  State(std::shared_ptr<Signatures> all, std::shared_ptr<Engine> own, Variables initial)
      : signatures(std::move(all)), engine(std::move(own)), variables(std::move(initial)) {}

  using Work = FunctionRef<void(const Context&, Interpreter&)>;

  /// Calls `work` in its turn, and says in any error which model and which input shapes it met.
  void interpret(Engine& chosen, FunctionRef<Shape(size_t)> shape_of, Work work) {
    Call call(engine->limits(), &cancellations);
    try {
      std::unique_lock<LongMutex> turn;
      if (!variables.empty()) turn = variables.turn().lock(call.context());
      chosen.lend_interpreter([&](Interpreter& interpreter) { work(call.context(), interpreter); });
    } catch (...) {
      rethrow_at(engine->describe(shape_of));
    }
  }

  /// The same for `work` that reads or replaces the variables.
  template <class Use>
  auto with_variables(Use work) {
    Call call(engine->limits(), &cancellations);
    try {
      const auto turn = variables.turn().lock(call.context());
      return work(call.context(), variables);
    } catch (...) {
      rethrow_at(ModelAccess::name(engine->model()));
    }
  }

  void interpret_on(Engine& chosen, std::span<const Tensor> inputs, Work work) {
    check_inputs(engine->model().inputs(), inputs);
    interpret(chosen, [&](size_t index) { return inputs[index].shape(); }, work);
  }

  std::vector<Tensor> outputs_for(Engine& chosen, std::span<const Tensor> inputs,
                                  const Interpreter::Observers& observers) {
    std::vector<Tensor> outputs;
    interpret_on(chosen, inputs, [&](const Context& context, Interpreter& interpreter) {
      outputs = interpreter.interpret(context, inputs, variables, observers);
    });
    return outputs;
  }

  std::shared_ptr<const PlannedStage> first_stage() {
    const std::vector<Shape>& shapes = engine->shapes().shapes;
    std::shared_ptr<const PlannedStage> stage;
    interpret(
        *engine, [&](size_t index) { return shapes[index]; },
        [&](const Context& context, Interpreter& interpreter) {
          stage = interpreter.first_stage(context, shapes, variables);
        });
    return stage;
  }

  const std::shared_ptr<Signatures> signatures;
  const std::shared_ptr<Engine> engine;
  Variables variables;
  std::atomic<uint64_t> cancellations = 0;
};

Session::Session(Model model, Options options) {
  ModelAccess::check_runnable(model);
  options = resolve(std::move(options));
  const CallLimits limits(options);
  const std::string name = ModelAccess::name(model);
  try {
    Call call(limits);
    auto engine =
        std::make_shared<Engine>(call.context(), std::move(model), std::move(options), limits);
    state_ = std::make_unique<State>(std::make_shared<Signatures>(engine), engine,
                                     Variables(call.context(), engine->code()));
  } catch (...) {
    rethrow_at(name);
  }
  if (state_->engine->shapes().known) state_->first_stage();
}

Session::Session(std::unique_ptr<State> state) : state_(std::move(state)) {}
Session::Session(Session&&) noexcept = default;
Session& Session::operator=(Session&&) noexcept = default;
Session::~Session() = default;

const Model& Session::model() const noexcept {
  return state_->engine->model();
}

const Options& Session::options() const noexcept {
  return state_->engine->options();
}

std::vector<Tensor> Session::run(const std::vector<Tensor>& inputs) const {
  return state_->outputs_for(*state_->engine, inputs, {});
}

std::vector<Tensor> Session::run_named(const std::map<std::string, Tensor>& inputs) const {
  return run(order_inputs(model().inputs(), inputs));
}

void Session::run_into(std::span<const Tensor> inputs, std::span<const Tensor> outputs) const {
  check_output_buffers(model().outputs(), outputs);
  state_->interpret_on(*state_->engine, inputs,
                       [&](const Context& context, Interpreter& interpreter) {
                         interpreter.interpret_into(context, inputs, outputs, state_->variables);
                       });
}

void Session::cancel() const noexcept {
  ++state_->cancellations;
}

std::vector<Tensor> Session::watch(const std::vector<Tensor>& inputs, const Watcher& watcher,
                                   const std::vector<std::string>& names) const {
  check_argument(watcher != nullptr, "the watcher is empty; give a function");
  return state_->outputs_for(*state_->engine->watching(Context(), names), inputs,
                             {.watcher = &watcher});
}

std::vector<Tensor> Session::fetch(const std::vector<Tensor>& inputs,
                                   const std::vector<std::string>& names) const {
  check_argument(!names.empty(), "there is nothing to fetch; give the name of a tensor");
  std::map<std::string, Tensor> seen;
  watch(
      inputs, [&](const std::string& name, const Tensor& tensor) { seen[name] = tensor.clone(); },
      names);
  std::vector<Tensor> tensors;
  for (const std::string& name : names) {
    check_argument(seen.contains(name),
                   "{}: this run didn't compute tensor {}; it may be in a branch that wasn't taken",
                   ModelAccess::name(model()), quote(name));
    tensors.push_back(seen[name]);
  }
  return tensors;
}

std::vector<ProfileEvent> Session::profile(const std::vector<Tensor>& inputs) const {
  Profiler profiler;
  state_->outputs_for(*state_->engine, inputs, {.profiler = &profiler});
  return profiler.events();
}

PlanReport Session::report() const {
  const std::shared_ptr<const PlannedStage> first = state_->first_stage();
  PlanReport report = first->plan ? first->plan->report() : PlanReport{};
  report.complete = first->stage.next == state_->engine->code().program.instructions.size();
  return report;
}

void Session::reset() {
  state_->with_variables([](const Context& context, Variables& own) { own.reset(context); });
}

std::vector<Tensor> Session::state() const {
  return state_->with_variables(
      [](const Context& context, const Variables& own) { return own.values(context); });
}

void Session::set_state(const std::vector<Tensor>& state) {
  state_->with_variables(
      [&](const Context& context, Variables& own) { own.assign(context, state); });
}

Session Session::clone() const {
  return state_->with_variables([&](const Context& context, const Variables& own) {
    return Session(std::make_unique<State>(state_->signatures, state_->engine, own.clone(context)));
  });
}

Session Session::with_signature(const std::string& name) const {
  Session other = state_->with_variables([&](const Context& context, Variables& own) {
    const std::shared_ptr<Engine> engine = state_->signatures->engine_for(context, name);
    return Session(std::make_unique<State>(state_->signatures, engine,
                                           own.shared_with(context, engine->code())));
  });
  if (other.state_->engine->shapes().known) other.state_->first_stage();
  return other;
}

void register_backend(BackendInfo info) {
  add_backend(std::move(info), built_in_backends());
}

std::vector<BackendStatus> list_backends(const std::vector<std::filesystem::path>& paths) {
  return describe_backends(paths, built_in_backends());
}

std::vector<std::string> instruction_sets() {
  return kernels::isa_names();
}

std::string version() {
  return ULNA_VERSION;
}

}  // namespace ulna
