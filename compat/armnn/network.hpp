#pragma once

#include <mutex>

#include <armnn/INetwork.hpp>

#include <ulna/error.hpp>
#include <ulna/session.hpp>

#include "compat/settings.hpp"

// What stands behind Arm NN's opaque classes.

namespace ulna::compat {

/// An input or an output. Its binding id is its place among them.
struct BindingPoint {
  TensorSpec spec;
  /// At the network's shapes.
  TensorInfo info;

  armnn::TensorInfo armnn_info() const;
};

struct Network final : armnn::INetwork {
  Network(Model parsed, const std::map<std::string, Shape>& chosen);

  Model model;
  std::map<std::string, Shape> shapes;
  std::vector<BindingPoint> inputs;
  std::vector<BindingPoint> outputs;
};

struct OptimizedNetwork final : armnn::IOptimizedNetwork {
  OptimizedNetwork(Network parsed, const Options& options, bool profiling)
      : network(std::move(parsed)), session(network.model, options), profiles(profiling) {}

  Network network;
  Session session;
  bool profiles;
};

/// It carries a runtime's options to `Optimize`, which is where Ulna plans.
class DeviceSpec final : public armnn::IDeviceSpec {
 public:
  explicit DeviceSpec(Settings settings) : settings_(std::move(settings)) {}

  const armnn::BackendIdSet& GetSupportedBackends() const override;
  const Settings& settings() const { return settings_; }

 private:
  Settings settings_;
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
