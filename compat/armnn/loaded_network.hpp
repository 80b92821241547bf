#pragma once

#include <atomic>
#include <mutex>

#include <armnn/IRuntime.hpp>

#include <ulna/profile.hpp>

#include "network.hpp"

namespace ulna::compat {

/// The inputs or the outputs of a network, with the buffers that have been imported for them.
class Bindings {
 public:
  Bindings(std::vector<BindingPoint> ports, std::string_view role)
      : ports_(std::move(ports)), role_(role) {}

  const BindingPoint& port(armnn::LayerBindingId binding) const;
  unsigned import(armnn::LayerBindingId binding, const armnn::ConstTensor& tensor);
  void clear(unsigned imported);

  /// A tensor for each port.
  std::vector<Tensor> bind(armnn::InputTensors given, const std::vector<unsigned>& imported) const;

 private:
  Tensor borrow(armnn::LayerBindingId binding, const armnn::ConstTensor& tensor) const;

  std::vector<BindingPoint> ports_;
  std::string_view role_;
  mutable std::mutex mutex_;
  std::map<unsigned, armnn::InputTensors::value_type> imported_;
  unsigned next_id_ = 0;
};

class LoadedNetwork final : public armnn::IProfiler {
 public:
  LoadedNetwork(OptimizedNetwork& optimized, bool profiles);

  Bindings& inputs() { return inputs_; }
  Bindings& outputs() { return outputs_; }
  void run(const std::vector<Tensor>& inputs, const std::vector<Tensor>& outputs);

  void EnableProfiling(bool on) override { profiles_ = on; }
  bool IsProfilingEnabled() override { return profiles_; }
  void AnalyzeEventsAndWriteResults(std::ostream& out) const override;
  void Print(std::ostream& out) const override;

 private:
  Session session_;
  Bindings inputs_;
  Bindings outputs_;
  std::atomic<bool> profiles_;
  mutable std::mutex mutex_;
  Profile profile_;
};

}  // namespace ulna::compat
