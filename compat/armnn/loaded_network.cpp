#include "loaded_network.hpp"

#include "base/fail.hpp"

namespace ulna::compat {

const BindingPoint& Bindings::port(armnn::LayerBindingId binding) const {
  check_argument(binding >= 0 && binding < std::ssize(ports_),
                 "there is no {} with binding id {}; ask the parser for it", role_, binding);
  return ports_[binding];
}

Tensor Bindings::borrow(armnn::LayerBindingId binding, const armnn::ConstTensor& tensor) const {
  const BindingPoint& wanted = port(binding);
  const armnn::DataType type = wanted.armnn_info().GetDataType();
  const bool is_symmetric =
      tensor.GetDataType() == armnn::DataType::QSymmS8 && type == armnn::DataType::QAsymmS8;
  check_argument(
      (tensor.GetDataType() == type || is_symmetric) && tensor.GetNumBytes() == wanted.info.bytes(),
      "{} {} is {} of {}, but got {} of {}; use its binding's TensorInfo", role_,
      quote(wanted.spec.name), counted(wanted.info.shape.elements(), "element"),
      GetDataTypeName(type), tensor.GetNumElements(), GetDataTypeName(tensor.GetDataType()));
  // Outputs come here as constant tensors too, and inputs are never written.
  auto* memory = static_cast<std::byte*>(const_cast<void*>(tensor.GetMemoryArea()));
  check_argument(memory != nullptr, "the memory of {} {} is null", role_, quote(wanted.spec.name));
  return Tensor::borrow({wanted.info.type, wanted.info.shape},
                        std::span(memory, wanted.info.bytes()));
}

unsigned Bindings::import(armnn::LayerBindingId binding, const armnn::ConstTensor& tensor) {
  borrow(binding, tensor);
  const std::scoped_lock lock(mutex_);
  imported_[next_id_] = {binding, tensor};
  return next_id_++;
}

void Bindings::clear(unsigned imported) {
  const std::scoped_lock lock(mutex_);
  check_argument(imported_.erase(imported) > 0, "there is no imported {} {}", role_, imported);
}

std::vector<Tensor> Bindings::bind(armnn::InputTensors given,
                                   const std::vector<unsigned>& imported) const {
  for (const unsigned id : imported) {
    const std::scoped_lock lock(mutex_);
    check_argument(imported_.contains(id), "there is no imported {} {}", role_, id);
    given.push_back(imported_.at(id));
  }
  std::vector<Tensor> tensors(ports_.size());
  std::vector<int> counts(ports_.size());
  for (const auto& [binding, tensor] : given) {
    Tensor borrowed = borrow(binding, tensor);
    tensors[binding] = std::move(borrowed);
    ++counts[binding];
  }
  for (size_t i = 0; i < ports_.size(); ++i) {
    check_argument(counts[i] == 1, "{} {} is given {} times; give each once", role_,
                   quote(ports_[i].spec.name), counts[i]);
  }
  return tensors;
}

LoadedNetwork::LoadedNetwork(OptimizedNetwork& optimized, bool profiles)
    : session_(std::move(optimized.session)),
      inputs_(optimized.network.inputs, "input"),
      outputs_(optimized.network.outputs, "output"),
      profiles_(profiles || optimized.profiles) {}

void LoadedNetwork::run(const std::vector<Tensor>& inputs, const std::vector<Tensor>& outputs) {
  if (profiles_) {
    // On a clone, so that any state moves on only once.
    std::vector<ProfileEvent> events = session_.clone().profile(inputs);
    const std::scoped_lock lock(mutex_);
    profile_.add(std::move(events));
  }
  session_.run_into(inputs, outputs);
}

void LoadedNetwork::AnalyzeEventsAndWriteResults(std::ostream& out) const {
  const std::scoped_lock lock(mutex_);
  for (const Profile::Step& step : profile_.steps()) {
    out << text("{:10.1f} us  {} on {}  {}\n", 1e6 * step.time, step.event.name,
                armnn_name(step.event.backend), step.event.origin);
  }
}

void LoadedNetwork::Print(std::ostream& out) const {
  const std::scoped_lock lock(mutex_);
  out << profile_.to_trace();
}

}  // namespace ulna::compat
