#pragma once

#include <memory>
#include <string>

#include <ulna/model.hpp>
#include <ulna/options.hpp>

#include "os/fork.hpp"
#include "os/model_file.hpp"
#include "program/tracer.hpp"

namespace ulna {

struct ModelOrigin {
  /// What was loaded. Null for a model that was built in code.
  std::shared_ptr<const ModelFile> file{};
  /// The framework's own file, which is `file` or a part of it. Null if there is none.
  std::shared_ptr<const ModelFile> source{};
  /// The archive that `file` was taken from, if any.
  std::filesystem::path bundle{};
};

struct Model::State {
  /// What messages call the model.
  std::string name;
  Traceable code;
  ModelOrigin origin;
  /// What `content` has given out.
  mutable Buffer content{};
  mutable BriefMutex content_mutex{};
};

/// The library's way into a `Model`.
struct ModelAccess {
  /// Verifies the program, and makes the names of its inputs and outputs unique.
  static Model make(std::string name, Program program, ModelOrigin origin = {});
  static Model with_program(const Model& model, Program program) {
    return make(name(model), std::move(program), origin(model));
  }
  /// The model with the input shapes that `options` gives it in place of its fixed ones, if any.
  /// Shapes that `free_shapes` sets free are added to the options, to be planned for.
  static Model resized(const Model& model, Options& options);
  /// Refuses a model that was loaded only to be looked at.
  static void check_runnable(const Model& model);

  static const std::string& name(const Model& model) { return model.state_->name; }
  static const Traceable& code(const Model& model) { return model.state_->code; }
  static const ModelOrigin& origin(const Model& model) { return model.state_->origin; }
  /// Where to keep what is derived from it, as privately as the most private of its files.
  static CacheFolder cache(const Model& model);
};

}  // namespace ulna
