#pragma once

#include <atomic>
#include <mutex>

#include <armnn/IRuntime.hpp>

#include <ulna/profile.hpp>

#include "bindings.hpp"

namespace ulna::compat {

class LoadedNetwork final : public armnn::IProfiler {
 public:
  LoadedNetwork(OptimizedNetwork& optimized, const armnn::INetworkProperties& properties);

  Bindings& inputs() { return inputs_; }
  Bindings& outputs() { return outputs_; }
  void run(const std::vector<Tensor>& inputs, const std::vector<Tensor>& outputs);
  void set_debug_callback(const armnn::DebugCallbackFunction& callback);

  void EnableProfiling(bool on) override { profiles_ = on; }
  bool IsProfilingEnabled() override { return profiles_; }
  void AnalyzeEventsAndWriteResults(std::ostream& out) const override;
  void Print(std::ostream& out) const override;

 private:
  void show_tensors(const std::vector<Tensor>& inputs) const;

  Session session_;
  Bindings inputs_;
  Bindings outputs_;
  std::atomic<bool> profiles_;
  std::map<std::string, TensorOrigin> watched_;
  mutable std::mutex mutex_;
  armnn::DebugCallbackFunction debug_callback_;
  Profile profile_;
};

}  // namespace ulna::compat
