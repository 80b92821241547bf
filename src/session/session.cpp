// A run passes through these, each of which adds one thing:
//
//   Session::run             checks the arguments, and starts a `Call`: its limits and cancelling
//   Engine::interpret        waits for the model's state, and lends an interpreter
//   Interpreter::interpret   follows the program, and has `StageCache` plan each new stage
//   Plan::execute            runs one stage's workloads, as src/runtime/plan.hpp goes on to say

#include <algorithm>
#include <atomic>
#include <utility>

#include <ulna/session.hpp>

#include "backends/built_in.hpp"
#include "backends/cpu/kernels/isa.hpp"
#include "base/fail.hpp"
#include "memory/allocation.hpp"
#include "runtime/registry.hpp"
#include "session/call.hpp"
#include "session/engine.hpp"
#include "session/gl_run.hpp"

namespace ulna {

struct Session::State {
  Call start_call() const { return Call(engine->limits(), &cancellations); }

  std::vector<Tensor> interpret(const RunRequest& request) {
    check_inputs(engine->model().inputs(), request.inputs);
    return engine->interpret(start_call().context(), request, variables);
  }

  /// The same on an engine that shows `names` to the request's watcher.
  std::vector<Tensor> watch(const RunRequest& request, const std::vector<std::string>& names) {
    Call call = start_call();
    const std::shared_ptr<Engine> watching = engine->watching(call.context(), names);
    check_inputs(engine->model().inputs(), request.inputs);
    return watching->interpret(call.context(), request, variables);
  }

  std::shared_ptr<const PlannedStage> first_stage(std::span<const Shape> shapes) const {
    return engine->first_stage(start_call().context(), shapes, variables);
  }

  PlanReport report(std::span<const Shape> shapes) const {
    const std::shared_ptr<const PlannedStage> first = first_stage(shapes);
    PlanReport report = first->plan ? first->plan->report() : PlanReport{};
    report.complete = first->stage.next == engine->code().program.instructions.size();
    return report;
  }

  void prepare() const {
    // With no guess to blame, any refusal is reported.
    if (engine->knows_shapes()) first_stage(engine->shapes());
    if (engine->options().prepare) engine->prepare(start_call().context(), variables);
  }

  /// Calls `work` in its turn to read or replace the variables, and names the model in any error.
  template <class Work>
  auto with_variables(Work work) try {
    Call call = start_call();
    const auto turn = variables.take_turn(call.context());
    return work(call.context(), variables);
  } catch (...) {
    rethrow_at(ModelAccess::name(engine->model()));
  }

  /// That of the signature which was loaded. It keeps those of the others.
  const std::shared_ptr<Engine> first_engine;
  const std::shared_ptr<Engine> engine;
  Variables variables;
  std::atomic<uint64_t> cancellations = 0;
  double preparation_time = 0;
};

Session::Session(Model model, Options options) {
  const Profiler clock;
  ModelAccess::check_runnable(model);
  options = resolve(std::move(options));
  model = ModelAccess::resized(model, options);
  const CallLimits limits(options);
  const std::string name = ModelAccess::name(model);
  try {
    Call call(limits);
    auto engine =
        std::make_shared<Engine>(call.context(), std::move(model), std::move(options), limits);
    state_ = std::make_unique<State>(engine, engine, Variables(call.context(), engine->code()));
  } catch (...) {
    rethrow_at(name);
  }
  state_->prepare();
  state_->preparation_time = clock.now();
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
  return state_->interpret({.inputs = inputs});
}

std::vector<Tensor> Session::run_named(const std::map<std::string, Tensor>& inputs) const {
  return run(order_inputs(model().inputs(), inputs));
}

std::vector<Datum> Session::run_any(const std::vector<Datum>& inputs) const {
  const std::span<const TensorSpec> specs = model().inputs();
  check_count(specs, inputs.size(), "input");
  std::vector<Tensor> tensors(inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    check_datum(specs[i], inputs[i]);
    if (const auto* tensor = std::get_if<Tensor>(&inputs[i])) tensors[i] = *tensor;
  }
  std::vector<Datum> outputs(model().outputs().size());
  state_->engine->interpret(state_->start_call().context(),
                            {.inputs = tensors, .any_inputs = inputs, .any_outputs = outputs},
                            state_->variables);
  return outputs;
}

void Session::run_into(std::span<const Tensor> inputs, std::span<const Tensor> outputs) const {
  check_output_buffers(model().outputs(), outputs);
  state_->interpret({.inputs = inputs, .outputs = outputs});
}

std::vector<Tensor> Session::run_gl(const std::vector<GlOperand>& inputs) const {
  return run_with_gl(state_->start_call().context(), *state_->engine, state_->variables, inputs,
                     {});
}

void Session::run_gl_into(const std::vector<GlOperand>& inputs,
                          const std::vector<GlOperand>& outputs) const {
  check_count(model().outputs(), outputs.size(), "output");
  run_with_gl(state_->start_call().context(), *state_->engine, state_->variables, inputs, outputs);
}

void Session::cancel() const noexcept {
  ++state_->cancellations;
}

std::vector<Tensor> Session::watch(const std::vector<Tensor>& inputs, const Watcher& watcher,
                                   const std::vector<std::string>& names) const {
  check_argument(watcher != nullptr, "the watcher is empty; give a function");
  const auto show = [&](const Context& /*context*/, const std::string& name, const Tensor& tensor) {
    watcher(name, tensor);
  };
  return state_->watch({.inputs = inputs, .watcher = show}, names);
}

std::vector<Tensor> Session::fetch(const std::vector<Tensor>& inputs,
                                   const std::vector<std::string>& names) const {
  check_argument(!names.empty(), "there is nothing to fetch; give the name of a tensor");
  std::map<std::string, Tensor> seen;
  const auto keep = [&](const Context& context, const std::string& name, const Tensor& tensor) {
    seen[name] = copy_of(context, tensor);
  };
  state_->watch({.inputs = inputs, .watcher = keep}, names);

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
  state_->interpret({.inputs = inputs, .profiler = &profiler});
  return profiler.events();
}

double Session::preparation_time() const noexcept {
  return state_->preparation_time;
}

PlanReport Session::report() const {
  return state_->report(state_->engine->shapes());
}

PlanReport Session::report(const std::vector<Shape>& shapes) const {
  check_shapes(model().inputs(), shapes);
  return state_->report(shapes);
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
    return Session(
        std::make_unique<State>(state_->first_engine, state_->engine, own.clone(context)));
  });
}

Session Session::with_signature(const std::string& name) const {
  Session other = state_->with_variables([&](const Context& context, Variables& own) {
    const std::shared_ptr<Engine> engine = state_->first_engine->for_signature(context, name);
    return Session(std::make_unique<State>(state_->first_engine, engine,
                                           own.shared_with(context, engine->code())));
  });
  other.state_->prepare();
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
