#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include <ulna/model.hpp>

#include "base/function_ref.hpp"
#include "os/fork.hpp"
#include "session/arguments.hpp"
#include "session/call.hpp"
#include "session/interpreter.hpp"
#include "session/model_access.hpp"

namespace ulna {

/// A program's plans and interpreters, which a session shares with its clones. Thread-safe.
class Engine : public std::enable_shared_from_this<Engine> {
 public:
  Engine(const Context& context, Model model, Options options, CallLimits limits);

  const Model& model() const { return model_; }
  const Traceable& code() const { return ModelAccess::code(model_); }
  const Options& options() const { return options_; }
  const CallLimits& limits() const { return limits_; }
  const Runtime& runtime() const { return stages_.runtime(); }
  /// Whether the model or the options give every input's shape, so that planning needn't wait.
  bool knows_shapes() const { return shapes_.known; }

  /// Runs the program on an interpreter that no other thread is using.
  std::vector<Tensor> interpret(const Context& context, const RunRequest& request,
                                Variables& variables);
  /// Those shapes, or else the default ones.
  const std::vector<Shape>& shapes() const { return shapes_.shapes; }
  std::shared_ptr<const PlannedStage> first_stage(const Context& context,
                                                  std::span<const Shape> shapes,
                                                  const Variables& variables);

  /// Plans the stages that the first run is likely to need, which packs their weights.
  void prepare(const Context& context, const Variables& variables);

  /// An engine for the same model, which watches `names`. The latest is kept.
  std::shared_ptr<Engine> watching(const Context& context, const std::vector<std::string>& names);
  /// The engine of one of the file's signatures, with the same weights and memory limit. Each is
  /// made once.
  std::shared_ptr<Engine> for_signature(const Context& context, const std::string& name);

 private:
  /// The model's name for a message, with the shapes that the caller chose, which may be at fault.
  std::string describe(FunctionRef<Shape(size_t)> shape_of) const;
  std::unique_ptr<Interpreter> take_interpreter();

  const Model model_;
  const Options options_;
  const CallLimits limits_;
  const InputShapes shapes_;
  /// What runs read outside any plan, kept so that none goes back to the model's file.
  const std::vector<Buffer> held_;
  StageCache stages_;
  BriefMutex mutex_;
  std::vector<std::unique_ptr<Interpreter>> idle_;
  std::shared_ptr<Engine> watching_;
  std::vector<std::string> watched_;
  std::map<std::string, std::shared_ptr<Engine>> signatures_;
};

}  // namespace ulna
