#include "loaded_network.hpp"

#include <iostream>

#include "base/fail.hpp"

namespace ulna::compat {
namespace {

class ShownTensor final : public armnn::ITensorHandle {
 public:
  explicit ShownTensor(Tensor tensor) : tensor_(std::move(tensor)) {}

  const void* Map(bool /*blocking*/) const override { return tensor_.bytes().data(); }
  void Unmap() const override {}
  void CopyOutTo(void* memory) const override {
    std::ranges::copy(tensor_.bytes(), static_cast<std::byte*>(memory));
  }

  armnn::TensorShape GetShape() const override {
    const std::vector<unsigned> extents(tensor_.shape().begin(), tensor_.shape().end());
    return extents.empty() ? armnn::TensorShape{1}
                           : armnn::TensorShape(extents.size(), extents.data());
  }

  armnn::TensorShape GetStrides() const override {
    armnn::TensorShape strides = GetShape();
    unsigned bytes = size_of(tensor_.type());
    for (unsigned axis = strides.GetNumDimensions(); axis-- > 0;)
      bytes *= std::exchange(strides[axis], bytes);
    return strides;
  }

 private:
  Tensor tensor_;
};

}  // namespace

LoadedNetwork::LoadedNetwork(OptimizedNetwork& optimized,
                             const armnn::INetworkProperties& properties)
    : session_(std::move(optimized.session)),
      inputs_(optimized.network.inputs, Bindings::Role::input, properties.m_InputSource),
      outputs_(optimized.network.outputs, Bindings::Role::output, properties.m_OutputSource),
      profiles_(properties.m_ProfilingEnabled || optimized.profiles),
      watched_(std::move(optimized.watched)) {}

void LoadedNetwork::set_debug_callback(const armnn::DebugCallbackFunction& callback) {
  const std::scoped_lock lock(mutex_);
  debug_callback_ = callback;
}

void LoadedNetwork::show_tensors(const std::vector<Tensor>& inputs) const {
  const armnn::DebugCallbackFunction callback = [&] {
    const std::scoped_lock lock(mutex_);
    return debug_callback_;
  }();
  const auto show = [&](const std::string& key, const Tensor& tensor) {
    const TensorOrigin& origin = watched_.at(key);
    ShownTensor shown(tensor.clone());
    if (callback) return callback(origin.layer, origin.slot, &shown);
    std::cout << text("layer {} {}, output {}, {}:", origin.layer, quote(origin.name), origin.slot,
                      tensor.info());
    for (const float value : tensor.to_floats()) std::cout << ' ' << value;
    std::cout << '\n';
  };
  std::vector<std::string> keys;
  keys.reserve(watched_.size());
  for (const auto& [key, origin] : watched_) keys.push_back(key);
  session_.clone().watch(inputs, show, keys);
}

void LoadedNetwork::run(const std::vector<Tensor>& inputs, const std::vector<Tensor>& outputs) {
  // These two run a clone, so that any state moves on only once.
  if (!watched_.empty()) show_tensors(inputs);
  if (profiles_) {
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
