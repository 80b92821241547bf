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
class Engine {
 public:
  Engine(const Context& context, Model model, Options options, CallLimits limits);

  const Model& model() const { return model_; }
  const Traceable& code() const { return ModelAccess::code(model_); }
  const Options& options() const { return options_; }
  const CallLimits& limits() const { return limits_; }
  const InputShapes& shapes() const { return shapes_; }

  /// Lends `work` an interpreter that no other thread is using.
  void lend_interpreter(FunctionRef<void(Interpreter&)> work);

  /// An engine for the same model, which watches `names`. The latest is kept.
  std::shared_ptr<Engine> watching(const Context& context, const std::vector<std::string>& names);

  /// The model's name for a message, with the shapes that the caller chose, which may be at fault.
  std::string describe(FunctionRef<Shape(size_t)> shape_of) const;

 private:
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
};

/// The engines of a file's signatures, which share weights and one memory limit. Thread-safe.
class Signatures {
 public:
  explicit Signatures(std::shared_ptr<Engine> first) : first_(std::move(first)) {}

  /// Makes each engine once.
  std::shared_ptr<Engine> engine_for(const Context& context, const std::string& name);

 private:
  const std::shared_ptr<Engine> first_;
  BriefMutex mutex_;
  std::map<std::string, std::shared_ptr<Engine>> others_;
};

}  // namespace ulna
