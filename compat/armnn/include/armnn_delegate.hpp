#pragma once

#include <map>

#include <armnn/ArmNN.hpp>

#if __has_include(<tensorflow/lite/c/common.h>)
#include <tensorflow/lite/c/common.h>
#else
struct TfLiteDelegate;
#endif

// These are in libarmnnDelegate, which is Ulna's delegate.
extern "C" {
TfLiteDelegate* tflite_plugin_create_delegate(const char* const* keys, const char* const* values,
                                              size_t count, void (*report)(const char*));
void tflite_plugin_destroy_delegate(TfLiteDelegate* delegate);
}

// NOLINTBEGIN(readability-identifier-naming, performance-*): Arm NN sets these signatures.
namespace armnnDelegate {

/// The options of Ulna's delegate, which docs/from-arm-nn.md lists.
class DelegateOptions {
 public:
  using Backends = std::vector<armnn::BackendId>;
  using Severity = armnn::Optional<armnn::LogSeverity>;

  DelegateOptions(const Backends& backends = {"CpuAcc", "CpuRef"},
                  const armnn::ModelOptions& options = {}, const Severity& severity = {}) {
    SetBackends(backends);
    for (const armnn::BackendOptions& group : options) AddBackendOption(group);
    if (severity) SetLoggingSeverity(severity.value());
  }
  DelegateOptions(const Backends& backends, const armnn::OptimizerOptionsOpaque& options,
                  const Severity& severity = {})
      : DelegateOptions(backends, armnn::ModelOptions(), severity) {
    SetOptimizerOptions(options);
  }
  DelegateOptions(armnn::Compute backend, const armnn::ModelOptions& options = {},
                  const Severity& severity = {})
      : DelegateOptions(Backends(1, backend), options, severity) {}
  DelegateOptions(armnn::Compute backend, const armnn::OptimizerOptionsOpaque& options,
                  const Severity& severity = {})
      : DelegateOptions(Backends(1, backend), options, severity) {}
  DelegateOptions(const char* const* keys, const char* const* values, size_t count,
                  void (* /*report*/)(const char*)) {
    for (size_t i = 0; i < count; ++i) entries_[keys[i]] = values[i];
  }

  const Backends& GetBackends() const { return backends_; }
  void SetBackends(const Backends& backends) {
    backends_ = backends;
    std::string& list = entries_["backends"] = "";
    for (const armnn::BackendId& backend : backends)
      list += (list.empty() ? "" : ",") + backend.Get();
  }

  void AddBackendOption(const armnn::BackendOptions& group) {
    const std::map<std::string, std::string> keys{
        {"CachedNetworkFilePath", "cached-network-filepath"},
        {"Exact", "exact"},
        {"FastMathEnabled", "enable-fast-math"},
        {"KernelProfilingEnabled", "gpu-kernel-profiling-enabled"},
        {"MLGOTuningFilePath", "gpu-mlgo-tuning-file"},
        {"NumberOfThreads", "number-of-threads"},
        {"SaveCachedNetwork", "save-cached-network"},
        {"TuningFile", "gpu-tuning-file"},
        {"TuningLevel", "gpu-tuning-level"}};
    for (size_t i = 0; i < group.GetOptionCount(); ++i) {
      const std::string& name = group.GetOption(i).GetName();
      entries_[keys.count(name) > 0 ? keys.at(name) : name] =
          group.GetOption(i).GetValue().ToString();
    }
  }

  void SetOptimizerOptions(const armnn::OptimizerOptionsOpaque& options) {
    SetFlag("reduce-fp32-to-fp16", options.GetReduceFp32ToFp16());
    SetFlag("reduce-fp32-to-bf16", options.GetReduceFp32ToBf16());
    SetFlag("debug-data", options.GetDebugEnabled());
    for (const armnn::BackendOptions& group : options.GetModelOptions()) AddBackendOption(group);
  }

  void SetLoggingSeverity(const std::string& level) { entries_["logging-severity"] = level; }
  void SetLoggingSeverity(armnn::LogSeverity level) {
    const std::array<const char*, 6> names{"trace", "debug", "info", "warning", "error", "fatal"};
    SetLoggingSeverity(names.at(static_cast<size_t>(level)));
  }
  void SetDynamicBackendsPath(const std::string& path) { entries_["dynamic-backends-path"] = path; }
  void SetSerializeToDot(const std::string& path) { entries_["serialize-to-dot"] = path; }
  void DisableTfLiteRuntimeFallback(bool on) { SetFlag("disable-tflite-runtime-fallback", on); }

  const std::map<std::string, std::string>& GetEntries() const { return entries_; }

 private:
  void SetFlag(const char* key, bool on) { entries_[key] = on ? "true" : "false"; }

  Backends backends_;
  std::map<std::string, std::string> entries_;
};

inline DelegateOptions TfLiteArmnnDelegateOptionsDefault() {
  return {};
}

/// Throws for an option that the delegate lacks.
inline TfLiteDelegate* TfLiteArmnnDelegateCreate(const DelegateOptions& options) {
  std::vector<const char*> keys;
  std::vector<const char*> values;
  for (const auto& entry : options.GetEntries()) {
    keys.push_back(entry.first.c_str());
    values.push_back(entry.second.c_str());
  }
  static thread_local std::string refusal;
  TfLiteDelegate* const delegate = tflite_plugin_create_delegate(
      keys.data(), values.data(), keys.size(), [](const char* message) { refusal = message; });
  if (delegate == nullptr) throw armnn::InvalidArgumentException(refusal);
  return delegate;
}

inline void TfLiteArmnnDelegateDelete(TfLiteDelegate* delegate) {
  tflite_plugin_destroy_delegate(delegate);
}

}  // namespace armnnDelegate
// NOLINTEND(readability-identifier-naming, performance-*)
