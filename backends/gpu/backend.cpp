#include "gpu/backend.hpp"

#include <algorithm>

#include <ulna/backend/cache.hpp>
#include <ulna/backend/flag.hpp>

#include "gpu/fusion.hpp"
#include "gpu/operators/operators.hpp"

namespace ulna::gpu {
namespace {

struct Operator {
  std::string_view kind;
  void (*check)(const NodeView&);
  Recipe (*make)(const NodeView&, const Target&) = nullptr;
  /// For kernels whose loops grow with their tensors: no work item makes more passes.
  int64_t (*iterations)(const NodeView&, const DeviceTraits&) = nullptr;
  /// The newest that it implements.
  int version = 1;
};

constexpr auto all_operators = std::to_array<Operator>({
    {op::Conv::name, check_product, nullptr, product_iterations},
    {op::TransposedConv::name, check_product, nullptr, product_iterations},
    {op::MatMul::name, check_product, nullptr, product_iterations},
    {op::Attention::name, check_attention, make_attention, attention_iterations, 2},
    {op::Rotary::name, check_rotary, make_rotary},
    {op::Pool::name, check_pool, make_pool, pool_iterations},
    {op::Resize::name, check_resize, make_resize},
    {op::Reduce::name, check_reduce, make_reduce, line_iterations},
    {op::Softmax::name, check_softmax, make_softmax, line_iterations},
    {op::Normalize::name, check_normalize, make_normalize, line_iterations},
    {op::Unary::name, check_elementwise, make_elementwise},
    {op::Binary::name, check_elementwise, make_elementwise},
    {op::Select::name, check_elementwise, make_elementwise},
    {op::Clamp::name, check_elementwise, make_elementwise},
    {op::Cast::name, check_elementwise, make_elementwise},
    {op::Quantize::name, check_elementwise, make_elementwise},
    {op::Dequantize::name, check_elementwise, make_elementwise},
    {op::Rescale::name, check_elementwise, make_elementwise},
    {op::Reshape::name, check_movement, make_movement},
    {op::View::name, check_movement, make_movement},
    {op::Concat::name, check_movement, make_movement},
    {op::Pad::name, check_movement, make_movement},
    {op::Gather::name, check_gather, make_gather},
    {op::GatherSlices::name, check_gather, make_gather},
    {op::Lookup::name, check_gather, make_gather},
});

const Operator& operator_of(const NodeView& node) {
  return *std::ranges::find(all_operators, node.kind(), &Operator::kind);
}

void check_size(const TensorView& tensor, const DeviceTraits& device) {
  check_supported(to_int(tensor.info().shape.elements()) > 0, "has no kernel for empty tensors");
  check_supported(tensor.info().bytes() <= device.largest_buffer,
                  "has no buffer of {} bytes on this device", tensor.info().bytes());
}

/// Empty for no cache.
std::filesystem::path cache_folder(const std::string& id, const std::string& option) {
  if (!option.empty()) return option == "off" ? "" : option;
  const std::filesystem::path caches = user_cache_folder();
  return caches.empty() ? caches : caches / id;
}

/// A plan's products share the kernels that tuning tries, so those stay until it has loaded.
class DeviceContext final : public BackendContext {
 public:
  explicit DeviceContext(Device& device) : device_(device) {}

  void after_load(uint64_t /*plan*/, bool /*loaded*/) noexcept override {
    device_.release_unused();
  }

 private:
  Device& device_;
};

class Launches final : public Workload {
 public:
  explicit Launches(Recipe recipe) : recipe_(std::move(recipe)) {}

  WorkloadTraits traits() const override { return recipe_.traits; }

  void run(const Operands& operands) const override {
    for (const Launch& launch : recipe_.launches) {
      static_cast<Queue*>(operands.stream)->add(launch, operands);
    }
  }

 private:
  Recipe recipe_;
};

class GpuBackend final : public Backend {
 public:
  GpuBackend(std::shared_ptr<Device> device, Target target)
      : device_(std::move(device)), target_(std::move(target)) {}

  std::vector<OperatorVersion> operators() const override {
    std::vector<OperatorVersion> versions;
    versions.reserve(all_operators.size());
    for (const Operator& op : all_operators) versions.push_back({std::string(op.kind), op.version});
    return versions;
  }

  Support supports(const NodeView& node) const override {
    try {
      const DeviceTraits& device = device_->traits();
      for (size_t i = 0; i < node.input_count(); ++i) check_size(node.input(i), device);
      check_size(node.output(), device);
      const Operator& op = operator_of(node);
      op.check(node);
      check_supported(
          op.iterations == nullptr || op.iterations(node, device) <= device.most_iterations,
          "has no loops so long on this device");
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::unsupported) throw;
      return Support::no(error.what());
    }
    return Support::yes();
  }

  Rewrite rewrite(const SubgraphView& subgraph) const override {
    Rewrite result{.substitutions = fuse(subgraph, target_)};
    result.leave_rest_untouched(subgraph);
    return result;
  }

  std::unique_ptr<Workload> make_workload(const NodeView& node) const override {
    const auto* fused = static_cast<const Recipe*>(node.blob().get());
    return std::make_unique<Launches>(fused != nullptr ? *fused
                                                       : operator_of(node).make(node, target_));
  }

  std::unique_ptr<Stream> make_stream() const override { return target_.device.make_queue(); }
  void register_factories(HandleFactoryRegistry& registry) override {
    target_.device.add_factories(registry);
  }
  std::vector<std::string> factory_preferences() override { return {target_.id}; }
  std::shared_ptr<Allocator> default_allocator() override { return device_; }
  std::unique_ptr<BackendContext> make_context() override {
    return std::make_unique<DeviceContext>(target_.device);
  }

 private:
  std::shared_ptr<Device> device_;
  Target target_;
};

}  // namespace

BackendInfo backend_info(const std::string& id, OpenDevice open) {
  const auto make = [id, open](const Options& options, const BackendOptionValues& values) {
    const bool tunes = parse_flag("the option " + id + ".tune", values.at("tune"));
    const std::shared_ptr<Device> device = open(values);
    return std::make_unique<GpuBackend>(
        device,
        Target{id, *device, cache_folder(id, values.at("cache")), options.fast_math, tunes});
  };
  return {.id = id,
          .options = {{"device", "", "An index, or part of a name. By default, the first GPU"},
                      {"cache", "",
                       "A folder for binaries and tuning, or off. By default, in ~/.cache"},
                      {"tune", "off", "Time each product's tiles as it is planned: on or off"}},
          .make = make};
}

}  // namespace ulna::gpu
