#include "network.hpp"

#include <algorithm>
#include <iostream>

#include <armnn/Utils.hpp>

#include <ulna/backend/memory.hpp>

#include "base/fail.hpp"
#include "base/tensor_info.hpp"
#include "compat/types.hpp"

namespace ulna::compat {
namespace {

int number_of(const armnn::BackendOptions::Var& value) {
  return value.IsUnsignedInt() ? static_cast<int>(value.AsUnsignedInt()) : value.AsInt();
}

void read_option(const std::string& name, const armnn::BackendOptions::Var& value,
                 Settings& settings) {
  if (name == "FastMathEnabled") {
    settings.fast_math |= value.AsBool();
  } else if (name == "NumberOfThreads") {
    settings.threads = number_of(value);
  } else if (name == "Exact") {
    settings.exact = value.AsBool();
  } else if (name == "TuningLevel") {
    settings.tunes_gpu = number_of(value) > 0;
  } else if (name == "TuningFile" || name == "CachedNetworkFilePath") {
    if (!value.AsString().empty()) settings.gpu_file = value.AsString();
  } else if (name != "SaveCachedNetwork" && name != "KernelProfilingEnabled") {
    // Programs often pass every option, and leave most of them off.
    const bool is_off =
        value.IsBool() ? !value.AsBool() : value.IsString() && value.AsString().empty();
    if (!is_off) throw armnn::InvalidArgumentException("Ulna has no such option; leave it out");
  }
}

class CustomAllocator final : public Allocator {
 public:
  explicit CustomAllocator(std::shared_ptr<armnn::ICustomAllocator> own) : own_(std::move(own)) {}

  std::shared_ptr<void> allocate(size_t bytes, size_t alignment) override {
    // Not every one heeds the alignment.
    size_t room = bytes + alignment;
    void* start = own_->allocate(room, alignment);
    if (start == nullptr) return nullptr;
    std::shared_ptr<void> whole(start, [own = own_](void* memory) { own->free(memory); });
    return {std::move(whole), std::align(alignment, bytes, start, room)};
  }

 private:
  std::shared_ptr<armnn::ICustomAllocator> own_;
};

}  // namespace

armnn::TensorInfo BindingPoint::armnn_info() const {
  const std::optional<armnn::DataType> type = armnn_type(info.type);
  check_supported(type && info.bytes() <= UINT32_MAX,
                  "{} is {}, which Arm NN's interface can't describe; use Ulna's own",
                  quote(spec.name), info);
  std::vector<unsigned> extents(info.shape.begin(), info.shape.end());
  if (extents.empty()) extents = {1};
  const armnn::TensorShape shape(extents.size(), extents.data());
  const Quantization& quantization = spec.info.quantization;
  if (!quantization) return {shape, *type};
  if (!quantization.per_channel())
    return {shape, *type, quantization.scale(), quantization.zero_point()};
  return {shape,
          *type,
          {quantization.scales().begin(), quantization.scales().end()},
          static_cast<unsigned>(quantization.axis())};
}

BoundModel::BoundModel(Model parsed, const std::map<std::string, Shape>& chosen)
    : model(std::move(parsed)), shapes(chosen) {
  const bool has_own_ids = model.format().find("Arm NN") != std::string::npos;
  const auto id_of = [&](const TensorSpec& spec, size_t place) {
    return has_own_ids ? std::stoi(spec.aliases.front()) : static_cast<int>(place);
  };
  for (const TensorSpec& spec : model.inputs()) {
    inputs.push_back(
        {id_of(spec, inputs.size()), spec,
         with_shape(spec.info, shapes.try_emplace(spec.name, spec.default_shape).first->second)});
  }
  const std::optional<std::vector<TensorInfo>> results = model.describe_outputs(shapes);
  for (const TensorSpec& spec : model.outputs()) {
    // If only a run can tell, it checks the file's word.
    outputs.push_back(
        {id_of(spec, outputs.size()), spec,
         results ? (*results)[outputs.size()] : with_shape(spec.info, spec.default_shape)});
  }
  for (const std::vector<BindingPoint>* ports : {&inputs, &outputs})
    std::ranges::for_each(*ports, &BindingPoint::armnn_info);
}

const LayerGraph& Network::layers() const {
  if (parsed_)
    throw armnn::UnimplementedException("a parsed network has no layers to add to or save");
  return layers_;
}

LayerGraph& Network::layers() {
  return const_cast<LayerGraph&>(std::as_const(*this).layers());
}

std::map<std::string, TensorOrigin> Network::tensors() const {
  std::map<std::string, TensorOrigin> all;
  if (parsed_) {
    for (const std::string& name : parsed_->model.tensor_names()) all[name] = {all.size(), 0, name};
  }
  size_t place = 0;
  for (const Layer& layer : layers_.layers()) {
    for (unsigned slot = 0; slot < layer.GetNumOutputSlots(); ++slot, ++place) {
      if (layer.GetOutputSlot(slot).GetNumConnections() > 0)
        all[text("#{}", place)] = {layer.GetGuid(), slot, layer.GetName()};
    }
  }
  return all;
}

std::shared_ptr<Allocator> DeviceSpec::allocator_for(
    const std::vector<armnn::BackendId>& backends) const {
  for (const armnn::BackendId& backend : backends) {
    const auto found = allocators_.find(backend);
    if (found != allocators_.end()) return std::make_shared<CustomAllocator>(found->second);
  }
  return nullptr;
}

const armnn::BackendIdSet& DeviceSpec::GetSupportedBackends() const {
  std::call_once(listed_, [this] {
    std::vector<std::string> warnings;
    for (const BackendStatus& status :
         list_backends(options_for(settings_, warnings).backend_paths)) {
      if (status.unavailable_because.empty()) backends_.insert(armnn_name(status.id));
    }
  });
  return backends_;
}

void read_options(const std::vector<armnn::BackendOptions>& options, Settings& settings) {
  for (const armnn::BackendOptions& group : options) {
    for (size_t i = 0; i < group.GetOptionCount(); ++i) {
      const std::string& name = group.GetOption(i).GetName();
      try {
        read_option(name, group.GetOption(i).GetValue(), settings);
      } catch (const armnn::Exception& error) {
        throw armnn::InvalidArgumentException(
            text("option {} of {}: {}", quote(name), group.GetBackendId().Get(), error.what()));
      }
    }
  }
}

}  // namespace ulna::compat

namespace armnn {

using ulna::compat::Network;
using ulna::compat::OptimizedNetwork;

INetwork* INetwork::CreateRaw(const NetworkOptions& /*options*/) {
  return new Network;
}

Status INetwork::PrintGraph() const {
  for (const auto& [key, tensor] : static_cast<const Network*>(this)->tensors())
    std::cout << ulna::text("{}: layer {}, output {}\n", tensor.name, tensor.layer, tensor.slot);
  return Status::Success;
}

void INetwork::Destroy(INetwork* network) {
  delete static_cast<Network*>(network);
}

void IOptimizedNetwork::Destroy(IOptimizedNetwork* network) {
  delete static_cast<OptimizedNetwork*>(network);
}

Status IOptimizedNetwork::PrintGraph() {
  for (const auto& step : static_cast<const OptimizedNetwork*>(this)->session.report().steps) {
    std::cout << ulna::text("{} on {}: {}\n", step.op, ulna::compat::armnn_name(step.backend),
                            ulna::join(step.sources, " + "));
  }
  return Status::Success;
}

Status IOptimizedNetwork::SerializeToDot(std::ostream& out) const {
  out << to_dot(static_cast<const OptimizedNetwork*>(this)->session.report());
  return out ? Status::Success : Status::Failure;
}

size_t IOptimizedNetwork::GetNumInputs() const {
  return static_cast<const OptimizedNetwork*>(this)->network.inputs.size();
}

size_t IOptimizedNetwork::GetNumOutputs() const {
  return static_cast<const OptimizedNetwork*>(this)->network.outputs.size();
}

IOptimizedNetworkPtr Optimize(const INetwork& network, const std::vector<BackendId>& backends,
                              const IDeviceSpec& device, const OptimizerOptionsOpaque& options,
                              Optional<std::vector<std::string>&> messages) {
  std::vector<std::string> unread;
  std::vector<std::string>& said = messages ? messages.value() : unread;
  try {
    return ulna::compat::translated<InvalidArgumentException>([&] {
      ulna::check_argument(!backends.empty(), "no back end is given; list CpuAcc and CpuRef");
      ulna::check_argument(!options.m_DebugToFile,
                           "the option DebugToFile is not supported; register a debug callback");
      const auto& spec = static_cast<const ulna::compat::DeviceSpec&>(device);
      ulna::compat::Settings settings = spec.settings();
      settings.backends.assign(backends.begin(), backends.end());
      settings.fast_math |= options.m_ReduceFp32ToFp16 || options.m_ReduceFp32ToBf16;
      ulna::compat::read_options(options.m_ModelOptions, settings);

      std::vector<std::string> warnings;
      ulna::Options resolved = options_for(settings, warnings);
      for (const std::string& warning : warnings) ARMNN_LOG(warning) << said.emplace_back(warning);
      const auto& own = static_cast<const Network&>(network);
      const ulna::compat::BoundModel bound =
          ulna::compat::translated<LayerValidationException>([&] { return own.bind(); });
      resolved.shapes = bound.shapes;
      resolved.allocator = spec.allocator_for(backends);
      auto made = std::make_unique<OptimizedNetwork>(bound, resolved, options.m_ProfilingEnabled);
      if (options.m_Debug) made->watched = own.tensors();
      return IOptimizedNetworkPtr(made.release(), IOptimizedNetwork::Destroy);
    });
  } catch (const Exception& error) {
    said.emplace_back(error.what());
    throw;
  }
}

}  // namespace armnn
