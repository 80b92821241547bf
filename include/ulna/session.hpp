#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include <ulna/datum.hpp>
#include <ulna/export.hpp>
#include <ulna/gl.hpp>
#include <ulna/model.hpp>
#include <ulna/options.hpp>
#include <ulna/report.hpp>
#include <ulna/tensor.hpp>

namespace ulna {

/// Runs a model. Several threads may run one session at once, unless the model has state, in
/// which case they take turns.
class ULNA_API Session {
 public:
  /// Plans and packs ahead of the first run. If the input shapes are known, any refusal comes here.
  explicit Session(Model model, Options options = {});
  Session(Session&&) noexcept;
  Session& operator=(Session&&) noexcept;
  ~Session();

  const Model& model() const noexcept;
  /// The options in force, with `threads`, `isa` and `memory_limit` resolved.
  const Options& options() const noexcept;

  /// Takes inputs and gives outputs in the model's order. Later runs leave the outputs alone. Of an
  /// output that is a map, it gives the values.
  std::vector<Tensor> run(const std::vector<Tensor>& inputs) const;
  /// The same with inputs by name.
  std::vector<Tensor> run_named(const std::map<std::string, Tensor>& inputs) const;
  /// The same as `run`, for inputs and outputs that may be sequences, maps or absent.
  std::vector<Datum> run_any(const std::vector<Datum>& inputs) const;
  /// Writes into the caller's `outputs`, which must have the right types and shapes. Build both
  /// lists once, with `Tensor::borrow`: a warm run then allocates nothing and copies nothing
  /// that the kernels can use in place.
  void run_into(std::span<const Tensor> inputs, std::span<const Tensor> outputs) const;

  /// The same as `run` and `run_into`, where any input may be one of the application's GL buffers
  /// or textures, and any output one of its buffers. They have the shapes that the model or
  /// `Options::shapes` gives.
  std::vector<Tensor> run_gl(const std::vector<GlOperand>& inputs) const;
  void run_gl_into(const std::vector<GlOperand>& inputs,
                   const std::vector<GlOperand>& outputs) const;

  /// Makes the runs that are under way throw `cancelled`, and leave the state as it was. Later runs
  /// and those of clones go on. Any thread or signal handler may call this, and it doesn't wait.
  void cancel() const noexcept;

  /// Is shown a tensor of the model's file, which is valid only during the call.
  using Watcher = std::function<void(const std::string& name, const Tensor& tensor)>;
  /// Runs as `run` does, and shows `watcher` each of `names` whenever it is computed. Without
  /// names, that is every tensor that a run computes. Nothing is fused across a watched tensor.
  std::vector<Tensor> watch(const std::vector<Tensor>& inputs, const Watcher& watcher,
                            const std::vector<std::string>& names = {}) const;
  /// Runs, and gives the last value of each of these tensors of the model's file.
  std::vector<Tensor> fetch(const std::vector<Tensor>& inputs,
                            const std::vector<std::string>& names) const;

  /// Runs once, and says where the time went.
  std::vector<ProfileEvent> profile(const std::vector<Tensor>& inputs) const;
  /// The seconds that making this session took, which go on planning and on packing weights.
  double preparation_time() const noexcept;
  /// The plan for `Options::shapes`, and default shapes for other inputs.
  PlanReport report() const;
  /// The plan for inputs of these shapes, in the model's order.
  PlanReport report(const std::vector<Shape>& shapes) const;

  /// Returns the model's state to its initial values.
  void reset();
  /// A copy of that state, for `set_state` on any session of the same model and signature.
  std::vector<Tensor> state() const;
  void set_state(const std::vector<Tensor>& state);
  /// Another stream over the same weights and plans, starting from this one's state.
  Session clone() const;
  /// A session for one of the model's `signatures`, which shares this one's weights and state. What
  /// one writes to a variable the other reads, and `reset` on either resets both.
  Session with_signature(const std::string& name) const;

 private:
  struct State;
  explicit Session(std::unique_ptr<State> state);
  std::unique_ptr<State> state_;
};

struct BackendStatus {
  std::string id;
  std::string description;
  /// Empty if the back end can be used.
  std::string unavailable_because;
  /// The plug-in's file, or empty for a built-in back end.
  std::filesystem::path library;
};

/// The built-in back ends, and the plug-ins in `paths` and `ULNA_BACKEND_PATH`.
ULNA_API std::vector<BackendStatus> list_backends(
    const std::vector<std::filesystem::path>& paths = {});

/// The names that `Options::isa` accepts on this processor, with the default first.
ULNA_API std::vector<std::string> instruction_sets();

/// The library's version, such as "0.1.0".
ULNA_API std::string version();

}  // namespace ulna
