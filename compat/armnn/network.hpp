#pragma once

#include <mutex>

#include <armnn/IRuntime.hpp>

#include <ulna/error.hpp>
#include <ulna/session.hpp>

#include "compat/settings.hpp"
#include "layer_graph.hpp"

// What stands behind Arm NN's opaque classes.

namespace ulna::compat {

/// An input or an output.
struct BindingPoint {
  /// Its place among them, unless the model is Arm NN's own.
  armnn::LayerBindingId id;
  TensorSpec spec;
  /// At the network's shapes.
  TensorInfo info;

  armnn::TensorInfo armnn_info() const;
};

/// What a debug callback is told of a tensor.
struct TensorOrigin {
  armnn::LayerGuid layer;
  unsigned slot;
  std::string name;
};

struct BoundModel {
  BoundModel(Model parsed, const std::map<std::string, Shape>& chosen);

  Model model;
  std::map<std::string, Shape> shapes;
  std::vector<BindingPoint> inputs;
  std::vector<BindingPoint> outputs;
};

class Network final : public armnn::INetwork {
 public:
  Network() = default;
  explicit Network(BoundModel parsed) : parsed_(std::move(parsed)) {}

  /// Throws for a parsed one.
  const LayerGraph& layers() const;
  LayerGraph& layers();
  const std::optional<BoundModel>& parsed() const { return parsed_; }
  BoundModel bind() const { return parsed_ ? *parsed_ : BoundModel(layers_.to_model(), {}); }
  /// By the names that a session watches them as.
  std::map<std::string, TensorOrigin> tensors() const;

 private:
  std::optional<BoundModel> parsed_;
  LayerGraph layers_;
};

struct OptimizedNetwork final : armnn::IOptimizedNetwork {
  OptimizedNetwork(BoundModel parsed, const Options& options, bool profiling)
      : network(std::move(parsed)), session(network.model, options), profiles(profiling) {}

  BoundModel network;
  Session session;
  bool profiles;
  /// Empty unless the option Debug is on.
  std::map<std::string, TensorOrigin> watched{};
};

/// It carries a runtime's options to `Optimize`, which is where Ulna plans.
class DeviceSpec final : public armnn::IDeviceSpec {
 public:
  using Allocators = decltype(armnn::IRuntime::CreationOptions::m_CustomAllocatorMap);

  explicit DeviceSpec(Settings settings = {}, Allocators allocators = {})
      : settings_(std::move(settings)), allocators_(std::move(allocators)) {}

  const armnn::BackendIdSet& GetSupportedBackends() const override;
  const Settings& settings() const { return settings_; }
  /// That of the first of these back ends that has one, or null.
  std::shared_ptr<Allocator> allocator_for(const std::vector<armnn::BackendId>& backends) const;

 private:
  Settings settings_;
  Allocators allocators_;
  mutable std::once_flag listed_;
  mutable armnn::BackendIdSet backends_;
};

/// Throws for an option that Ulna lacks.
void read_options(const std::vector<armnn::BackendOptions>& options, Settings& settings);

/// Calls `work`, and throws any of Ulna's errors as Arm NN's: a refusal of the model as `Refusal`.
template <class Refusal, class Work>
auto translated(const Work& work) {
  try {
    return work();
  } catch (const Error& error) {
    switch (error.kind()) {
      case ErrorKind::invalid_argument: throw armnn::InvalidArgumentException(error.what());
      case ErrorKind::io: throw armnn::FileNotFoundException(error.what());
      case ErrorKind::invalid_model:
      case ErrorKind::unsupported: throw Refusal(error.what());
      default: throw armnn::RuntimeException(error.what());
    }
  }
}

}  // namespace ulna::compat
