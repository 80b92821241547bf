#pragma once

#include <map>

#include <armnn/INetwork.hpp>
#include <armnn/TypesUtils.hpp>
#include <armnn/backends/ICustomAllocator.hpp>
#include <armnn/backends/ITensorHandle.hpp>

// NOLINTBEGIN(readability-identifier-naming, performance-*): Arm NN sets these signatures.
namespace armnn {

class IProfiler {
 public:
  /// While it is on, each workload runs twice: once to be timed.
  virtual void EnableProfiling(bool on) = 0;
  virtual bool IsProfilingEnabled() = 0;
  /// A table of each step's median time.
  virtual void AnalyzeEventsAndWriteResults(std::ostream& out) const = 0;
  /// The latest run as Chrome's trace JSON.
  virtual void Print(std::ostream& out) const = 0;

 protected:
  ~IProfiler() = default;
};

struct INetworkProperties {
  INetworkProperties(bool imports = false, bool exports = false)
      : INetworkProperties(false, imports ? MemorySource::Malloc : MemorySource::Undefined,
                           exports ? MemorySource::Malloc : MemorySource::Undefined) {}
  INetworkProperties(MemorySource inputs, MemorySource outputs, bool profiles = false,
                     ProfilingDetailsMethod details = ProfilingDetailsMethod::Undefined,
                     bool external = false)
      : INetworkProperties(false, inputs, outputs, profiles, details, external) {}
  INetworkProperties(bool async, MemorySource inputs, MemorySource outputs, bool profiles = false,
                     ProfilingDetailsMethod details = ProfilingDetailsMethod::Undefined,
                     bool external = false)
      : m_ImportEnabled(inputs != MemorySource::Undefined),
        m_ExportEnabled(outputs != MemorySource::Undefined),
        m_AsyncEnabled(async),
        m_ProfilingEnabled(profiles),
        m_OutputNetworkDetailsMethod(details),
        m_InputSource(inputs),
        m_OutputSource(outputs),
        m_ExternalMemoryManagementEnabled(external) {}

  bool m_ImportEnabled;
  bool m_ExportEnabled;
  bool m_AsyncEnabled;
  bool m_ProfilingEnabled;
  ProfilingDetailsMethod m_OutputNetworkDetailsMethod;
  MemorySource m_InputSource;
  MemorySource m_OutputSource;
  bool m_ExternalMemoryManagementEnabled;
};

inline namespace experimental {

/// Any number of threads may run a network at once, so this only names one.
class IWorkingMemHandle {
 public:
  explicit IWorkingMemHandle(NetworkId network) : network_(network) {}
  NetworkId GetNetworkId() const { return network_; }

 private:
  NetworkId network_;
};

}  // namespace experimental

class IRuntime;
using IRuntimePtr = std::unique_ptr<IRuntime, void (*)(IRuntime*)>;

/// Thread-safe. Given an unknown network, a method that returns a `Status` fails, and others throw.
class ULNA_ARMNN_API IRuntime {
 public:
  struct CreationOptions {
    bool m_EnableGpuProfiling = false;
    /// Plug-ins for Ulna.
    std::string m_DynamicBackendsPath;
    std::vector<BackendOptions> m_BackendOptions;
    /// A network takes that of the first of its back ends that has one, for all its host memory.
    std::map<BackendId, std::shared_ptr<ICustomAllocator>> m_CustomAllocatorMap;
    /// Refused.
    bool m_ProtectedMode = false;
  };

  static IRuntime* CreateRaw(const CreationOptions& options);
  static IRuntimePtr Create(const CreationOptions& options) {
    return {CreateRaw(options), Destroy};
  }
  static void Destroy(IRuntime* runtime);

  const IDeviceSpec& GetDeviceSpec() const;

  Status LoadNetwork(NetworkId& id, IOptimizedNetworkPtr network);
  Status LoadNetwork(NetworkId& id, IOptimizedNetworkPtr network, std::string& error,
                     const INetworkProperties& properties = {});
  Status UnloadNetwork(NetworkId id);
  TensorInfo GetInputTensorInfo(NetworkId id, LayerBindingId binding) const;
  TensorInfo GetOutputTensorInfo(NetworkId id, LayerBindingId binding) const;
  /// Null for an unknown network.
  std::shared_ptr<IProfiler> GetProfiler(NetworkId id) const;

  /// With the optimizer's option Debug, it is shown each tensor, which is otherwise printed.
  void RegisterDebugCallback(NetworkId id, const DebugCallbackFunction& callback);

  /// Each input and output is given once, as a tensor or by an imported id. Throws for one of the
  /// wrong size or type.
  Status EnqueueWorkload(NetworkId id, const InputTensors& inputs, const OutputTensors& outputs,
                         const std::vector<ImportedInputId>& importedInputs = {},
                         const std::vector<ImportedOutputId>& importedOutputs = {});
  std::unique_ptr<IWorkingMemHandle> CreateWorkingMemHandle(NetworkId id);
  Status Execute(IWorkingMemHandle& handle, const InputTensors& inputs,
                 const OutputTensors& outputs,
                 const std::vector<ImportedInputId>& importedInputs = {},
                 const std::vector<ImportedOutputId>& importedOutputs = {}) {
    return EnqueueWorkload(handle.GetNetworkId(), inputs, outputs, importedInputs, importedOutputs);
  }

  /// The memory must last until its ids are cleared. For `DmaBuf`, a tensor's memory is the address
  /// of its file descriptor. `Undefined` means the source in the network's properties.
  std::vector<ImportedInputId> ImportInputs(NetworkId id, const InputTensors& inputs,
                                            MemorySource source = MemorySource::Undefined);
  std::vector<ImportedOutputId> ImportOutputs(NetworkId id, const OutputTensors& outputs,
                                              MemorySource source = MemorySource::Undefined);
  void ClearImportedInputs(NetworkId id, const std::vector<ImportedInputId>& imported);
  void ClearImportedOutputs(NetworkId id, const std::vector<ImportedOutputId>& imported);

 private:
  class State;
  explicit IRuntime(const CreationOptions& options);
  ~IRuntime();

  std::unique_ptr<State> state_;
};

}  // namespace armnn
// NOLINTEND(readability-identifier-naming, performance-*)
