#include "backend.hpp"

#include <algorithm>
#include <cstdlib>

#include "base/parse.hpp"
#include "driver/memory.hpp"
#include "fusion.hpp"
#include "operators/operators.hpp"

namespace ulna::opencl {
namespace {

struct Operator {
  std::string_view kind;
  void (*check)(const NodeView&);
  Recipe (*make)(const NodeView&, const Target&);
  int version = 1;
};

constexpr auto all_operators = std::to_array<Operator>({
    {"conv", check_product, make_product},
    {"transposed_conv", check_product, make_product},
    {"mat_mul", check_product, make_product},
    {"attention", check_attention, make_attention, 2},
    {"pool", check_pool, make_pool},
    {"resize", check_resize, make_resize},
    {"reduce", check_reduce, make_reduce},
    {"softmax", check_softmax, make_softmax},
    {"normalize", check_normalize, make_normalize},
    {"unary", check_elementwise, make_elementwise},
    {"binary", check_elementwise, make_elementwise},
    {"select", check_elementwise, make_elementwise},
    {"clamp", check_elementwise, make_elementwise},
    {"cast", check_elementwise, make_elementwise},
    {"quantize", check_elementwise, make_elementwise},
    {"dequantize", check_elementwise, make_elementwise},
    {"rescale", check_elementwise, make_elementwise},
    {"reshape", check_movement, make_movement},
    {"view", check_movement, make_movement},
    {"concat", check_movement, make_movement},
    {"pad", check_movement, make_movement},
    {"gather", check_gather, make_gather},
    {"gather_slices", check_gather, make_gather},
    {"lookup", check_gather, make_gather},
});

const Operator& operator_of(const NodeView& node) {
  return *std::ranges::find(all_operators, node.kind(), &Operator::kind);
}

void check_size(const TensorView& tensor) {
  check_supported(to_int(tensor.info().shape.elements()) > 0, "has no kernel for empty tensors");
}

/// `ulna/opencl` in the user's cache folder, or nothing if there is none.
std::filesystem::path default_cache_folder() {
  const auto variable = [](const char* name) {
    const char* value = secure_getenv(name);
    return std::filesystem::path(value != nullptr ? value : "");
  };
  if (const auto caches = variable("XDG_CACHE_HOME"); caches.is_absolute())
    return caches / "ulna/opencl";
  const std::filesystem::path home = variable("HOME");
  return home.is_absolute() ? home / ".cache/ulna/opencl" : "";
}

Target target_of(const Options& options, const BackendOptionValues& values) {
  const bool tune = parse_flag("the option opencl.tune", values.at("tune"));
  std::filesystem::path cache = values.at("cache");
  if (cache.empty()) cache = default_cache_folder();
  if (cache == "off") cache.clear();
  return {Device::open(values.at("device")), CacheFolder(cache), options.fast_math, tune};
}

class OpenClBackend final : public Backend {
 public:
  explicit OpenClBackend(Target target) : target_(std::move(target)) {}

  std::vector<OperatorVersion> operators() const override {
    std::vector<OperatorVersion> versions;
    versions.reserve(all_operators.size());
    for (const Operator& op : all_operators) versions.push_back({std::string(op.kind), op.version});
    return versions;
  }

  Support supports(const NodeView& node) const override {
    try {
      for (size_t i = 0; i < node.input_count(); ++i) check_size(node.input(i));
      check_size(node.output());
      check_supported(node.kind() != "quantize" || target_.device.traits().divides_exactly,
                      "can't divide exactly on this device");
      operator_of(node).check(node);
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
    return opencl::make_workload(fused != nullptr ? *fused : operator_of(node).make(node, target_));
  }

  std::unique_ptr<Stream> make_stream() const override {
    return opencl::make_stream(target_.device);
  }
  void register_factories(HandleFactoryRegistry& registry) override {
    add_factories(target_.device, registry);
  }
  std::vector<std::string> factory_preferences() override { return {factory_id}; }
  std::shared_ptr<Allocator> default_allocator() override { return make_allocator(target_.device); }

 private:
  Target target_;
};

}  // namespace

BackendInfo backend_info() {
  return {.id = "opencl",
          .description = "OpenCL 1.2 kernels, for a GPU",
          .options = {{"device", "", "An index, or part of a name. By default, the first GPU"},
                      {"cache", "",
                       "A folder for binaries and tuning, or off. By default, in ~/.cache"},
                      {"tune", "off", "Time each product's tiles as it is planned: on or off"}},
          .unavailable_because = Device::why_none,
          .make = [](const Options& options, const BackendOptionValues& values) {
            return std::make_unique<OpenClBackend>(target_of(options, values));
          }};
}

}  // namespace ulna::opencl
