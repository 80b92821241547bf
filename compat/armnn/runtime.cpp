#include <armnn/IRuntime.hpp>
#include <armnn/Utils.hpp>

#include "base/text.hpp"
#include "loaded_network.hpp"

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
namespace armnn {
namespace {

using ulna::compat::Bindings;
using ulna::compat::LoadedNetwork;

template <class Work>
auto translated(const Work& work) {
  return ulna::compat::translated<RuntimeException>(work);
}

ulna::compat::Settings settings_of(const IRuntime::CreationOptions& options) {
  if (options.m_ProtectedMode) throw InvalidArgumentException("protected mode is not supported");
  for (const auto& [backend, allocator] : options.m_CustomAllocatorMap) {
    if (!allocator || allocator->GetMemorySourceType() != MemorySource::Malloc)
      throw InvalidArgumentException("the allocator for " + backend.Get() +
                                     " must give MemorySource::Malloc");
  }
  ulna::compat::Settings settings{.plugins = options.m_DynamicBackendsPath};
  ulna::compat::read_options(options.m_BackendOptions, settings);
  return settings;
}

constexpr const char* other_memory =
    "only Malloc and DmaBuf memory is supported; map the buffer, and pass its address";

bool is_supported(MemorySource source) {
  return source <= MemorySource::DmaBuf;
}

template <class Tensors>
std::vector<unsigned> import_all(Bindings& bindings, const Tensors& tensors, MemorySource source) {
  if (!is_supported(source)) throw MemoryImportException(other_memory);
  std::vector<unsigned> ids;
  ids.reserve(tensors.size());
  for (const auto& entry : tensors)
    ids.push_back(translated([&] { return bindings.import(entry.first, entry.second, source); }));
  return ids;
}

Status failure(const std::string& message) {
  ARMNN_LOG(error) << message;
  return Status::Failure;
}

std::string unknown(NetworkId id) {
  return ulna::text("there is no network {}; it was never loaded, or has been unloaded", id);
}

}  // namespace

class IRuntime::State {
 public:
  explicit State(const CreationOptions& options)
      : device_(settings_of(options), options.m_CustomAllocatorMap) {}

  const IDeviceSpec& device() const { return device_; }

  NetworkId add(std::shared_ptr<LoadedNetwork> network) {
    const std::scoped_lock lock(mutex_);
    networks_[next_id_] = std::move(network);
    return next_id_++;
  }

  bool remove(NetworkId id) {
    const std::scoped_lock lock(mutex_);
    return networks_.erase(id) > 0;
  }

  /// Shared, so that a run outlasts an unload from another thread.
  std::shared_ptr<LoadedNetwork> find(NetworkId id) {
    const std::scoped_lock lock(mutex_);
    const auto found = networks_.find(id);
    return found == networks_.end() ? nullptr : found->second;
  }

  std::shared_ptr<LoadedNetwork> at(NetworkId id) {
    std::shared_ptr<LoadedNetwork> network = find(id);
    if (!network) throw InvalidArgumentException(unknown(id));
    return network;
  }

 private:
  ulna::compat::DeviceSpec device_;
  std::mutex mutex_;
  std::map<NetworkId, std::shared_ptr<LoadedNetwork>> networks_;
  NetworkId next_id_ = 0;
};

IRuntime::IRuntime(const CreationOptions& options) : state_(std::make_unique<State>(options)) {}
IRuntime::~IRuntime() = default;

IRuntime* IRuntime::CreateRaw(const CreationOptions& options) {
  return new IRuntime(options);
}

void IRuntime::Destroy(IRuntime* runtime) {
  delete runtime;
}

const IDeviceSpec& IRuntime::GetDeviceSpec() const {
  return state_->device();
}

Status IRuntime::LoadNetwork(NetworkId& id, IOptimizedNetworkPtr network) {
  std::string error;
  return LoadNetwork(id, std::move(network), error);
}

Status IRuntime::LoadNetwork(NetworkId& id, IOptimizedNetworkPtr network, std::string& error,
                             const INetworkProperties& properties) {
  if (!network) return failure(error = "the network is null; pass the result of Optimize, once");
  if (!is_supported(properties.m_InputSource) || !is_supported(properties.m_OutputSource))
    return failure(error = other_memory);
  id = state_->add(std::make_shared<LoadedNetwork>(
      static_cast<ulna::compat::OptimizedNetwork&>(*network), properties));
  return Status::Success;
}

Status IRuntime::UnloadNetwork(NetworkId id) {
  return state_->remove(id) ? Status::Success : failure(unknown(id));
}

TensorInfo IRuntime::GetInputTensorInfo(NetworkId id, LayerBindingId binding) const {
  return translated([&] { return state_->at(id)->inputs().port(binding).armnn_info(); });
}

TensorInfo IRuntime::GetOutputTensorInfo(NetworkId id, LayerBindingId binding) const {
  return translated([&] { return state_->at(id)->outputs().port(binding).armnn_info(); });
}

std::shared_ptr<IProfiler> IRuntime::GetProfiler(NetworkId id) const {
  return state_->find(id);
}

void IRuntime::RegisterDebugCallback(NetworkId id, const DebugCallbackFunction& callback) {
  state_->at(id)->set_debug_callback(callback);
}

Status IRuntime::EnqueueWorkload(NetworkId id, const InputTensors& inputs,
                                 const OutputTensors& outputs,
                                 const std::vector<ImportedInputId>& imported_inputs,
                                 const std::vector<ImportedOutputId>& imported_outputs) {
  const std::shared_ptr<LoadedNetwork> network = state_->find(id);
  if (!network) return failure(unknown(id));
  translated([&] {
    const std::vector<ulna::Tensor> sources = network->inputs().bind(inputs, imported_inputs);
    const InputTensors buffers(outputs.begin(), outputs.end());
    network->run(sources, network->outputs().bind(buffers, imported_outputs));
  });
  return Status::Success;
}

std::unique_ptr<IWorkingMemHandle> IRuntime::CreateWorkingMemHandle(NetworkId id) {
  state_->at(id);
  return std::make_unique<IWorkingMemHandle>(id);
}

std::vector<ImportedInputId> IRuntime::ImportInputs(NetworkId id, const InputTensors& inputs,
                                                    MemorySource source) {
  return import_all(state_->at(id)->inputs(), inputs, source);
}

std::vector<ImportedOutputId> IRuntime::ImportOutputs(NetworkId id, const OutputTensors& outputs,
                                                      MemorySource source) {
  return import_all(state_->at(id)->outputs(), outputs, source);
}

void IRuntime::ClearImportedInputs(NetworkId id, const std::vector<ImportedInputId>& imported) {
  for (const unsigned each : imported) translated([&] { state_->at(id)->inputs().clear(each); });
}

void IRuntime::ClearImportedOutputs(NetworkId id, const std::vector<ImportedOutputId>& imported) {
  for (const unsigned each : imported) translated([&] { state_->at(id)->outputs().clear(each); });
}

}  // namespace armnn
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
