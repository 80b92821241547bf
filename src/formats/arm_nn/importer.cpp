#include "formats/arm_nn/importer.hpp"

#include <algorithm>

#include "base/fail.hpp"
#include "base/tensor_info.hpp"
#include "formats/arm_nn/rules.hpp"
#include "formats/common/flat_buffers.hpp"
#include "formats/common/refusals.hpp"

namespace ulna::arm_nn {
namespace {

/// The inputs, and the layers that an output needs, each after those that it reads.
std::vector<size_t> running_order(const Network& network) {
  enum class Visit : uint8_t { none, begun, done };
  std::vector<Visit> visits(network.layers.size());
  std::vector<size_t> order;
  std::vector<std::pair<size_t, size_t>> path;
  const auto enter = [&](size_t place) {
    check_model(visits[place] != Visit::begun, "layer {} depends on its own output",
                quote(network.layers[place].name));
    if (visits[place] == Visit::done) return;
    visits[place] = Visit::begun;
    path.emplace_back(place, 0);
  };
  for (size_t start = 0; start < visits.size(); ++start) {
    const Kind kind = network.layers[start].kind;
    if (kind == Kind::input || kind == Kind::output) enter(start);
    while (!path.empty()) {
      const auto [place, next] = path.back();
      const std::vector<Connection>& inputs = network.layers[place].inputs;
      if (next < inputs.size()) {
        ++path.back().second;
        enter(inputs[next].layer);
      } else {
        visits[place] = Visit::done;
        order.push_back(place);
        path.pop_back();
      }
    }
  }
  return order;
}

std::string name_of(const Layer& layer, size_t output) {
  return output == 0 || layer.name.empty() ? layer.name : text("{}:{}", layer.name, output);
}

TensorSpec spec_of(std::string name, const Declaration& tensor) {
  TensorSpec spec{.name = std::move(name), .info = tensor.info, .has_rank = tensor.has_rank};
  spec.default_shape = spec.info.shape;
  std::ranges::replace(spec.default_shape, free_extent, 1);
  return spec;
}

std::vector<TensorSpec> list_tensors(const Network& network) {
  std::vector<TensorSpec> specs;
  for (const Layer& layer : network.layers) {
    for (size_t i = 0; i < layer.outputs.size(); ++i) {
      specs.push_back(spec_of(name_of(layer, i), layer.outputs[i]));
      specs.back().index = static_cast<int>(specs.size()) - 1;
    }
  }
  return specs;
}

class Importer {
 public:
  explicit Importer(std::shared_ptr<const Network> network)
      : network_(std::move(network)), slots_(network_->layers.size()) {}

  Program import(const LoadOptions& options) && {
    for (const size_t place : running_order(*network_)) add_layer(place);
    add_ports(inputs_, program_.inputs, program_.input_specs);
    add_ports(outputs_, program_.outputs, program_.output_specs);
    check_model(!outputs_.empty(), "it has no output layer");
    for (size_t place = 0; place < slots_.size(); ++place) {
      slots_[place].resize(network_->layers[place].outputs.size(), Slot::none);
      std::ranges::copy(slots_[place], std::back_inserter(program_.listed_slots));
    }
    program_.list_tensors = [network = network_] { return list_tensors(*network); };
    if (!options.allow_unsupported) refusals_.throw_if_any();
    program_.unsupported = refusals_.lines();
    program_.format = "Arm NN";
    return std::move(program_);
  }

 private:
  using Ports = std::map<int32_t, std::pair<Slot, TensorSpec>>;

  static void add_port(Ports& ports, const Layer& layer, Slot slot, const Declaration& tensor) {
    TensorSpec spec = spec_of(layer.name, tensor);
    spec.aliases = {text("{}", layer.binding)};
    check_model(ports.try_emplace(layer.binding, slot, std::move(spec)).second,
                "two {} layers have the binding id {}", layer.rule->name, layer.binding);
  }

  static void add_ports(const Ports& ports, std::vector<Slot>& slots,
                        std::vector<TensorSpec>& specs) {
    for (const auto& [binding, port] : ports) {
      slots.push_back(port.first);
      specs.push_back(port.second);
    }
  }

  void add_layer(size_t place) {
    const Layer& layer = network_->layers[place];
    std::vector<Slot>& own = slots_[place];
    const auto require = [&](bool condition, std::string_view what) {
      check_model(condition, "{} layer {} needs {}", layer.rule->name, quote(layer.name), what);
    };
    if (layer.kind == Kind::constant) {
      require(layer.outputs.size() == 1 && layer.constants[0].data, "a tensor and one output");
      own = {program_.add_constant(layer.name, layer.constants[0].info, layer.constants[0].data)};
      return;
    }
    for (size_t i = 0; i < layer.outputs.size(); ++i)
      own.push_back(program_.add_slot(name_of(layer, i)));
    if (layer.kind == Kind::input) {
      require(own.size() == 1 && is_settled(layer.outputs[0]), "one output with a whole shape");
      add_port(inputs_, layer, own[0], layer.outputs[0]);
    } else if (layer.kind == Kind::output) {
      require(layer.inputs.size() == 1, "one input");
      const Connection& input = layer.inputs[0];
      add_port(outputs_, layer, slots_[input.layer][input.output],
               network_->layers[input.layer].outputs[input.output]);
    } else {
      add_computation(layer, own);
    }
  }

  void add_computation(const Layer& layer, const std::vector<Slot>& outputs) {
    const std::string kind = layer.rule != nullptr
                                 ? std::string(layer.rule->name)
                                 : text("layer type {}", static_cast<int>(layer.kind));
    ++program_.operators[kind];
    if (layer.rule == nullptr || layer.rule->lower == nullptr) return refusals_.add(kind);
    try {
      check_supported(!layer.has_unknown_field, "an option that is newer than Ulna");
      if (layer.descriptor.has("layout")) require_code(layer.descriptor, "layout", 4);
      if (layer.rule->check != nullptr) layer.rule->check(layer.descriptor);
    } catch (const Error& error) {
      return refusals_.add(kind, error.what());
    }

    instruction::Compute node{.outputs = outputs,
                              .source = program_.add_source({kind, layer.name})};
    for (const Connection& input : layer.inputs)
      node.inputs.push_back(slots_[input.layer][input.output]);
    for (const Declaration& held : layer.constants)
      node.inputs.push_back(held.data ? program_.add_constant("", held.info, held.data)
                                      : Slot::none);
    node.lower = [network = network_, &layer](TracedNode& lowering) {
      const LayerNode traced(lowering, *network, layer);
      traced.set_output(0, layer.rule->lower(traced));
    };
    program_.instructions.emplace_back(std::move(node));
  }

  std::shared_ptr<const Network> network_;
  /// For each output of each layer.
  std::vector<std::vector<Slot>> slots_;
  Ports inputs_;
  Ports outputs_;
  Refusals refusals_;
  Program program_;
};

}  // namespace

bool recognises(std::span<const std::byte> bytes) {
  if (flat::has_identifier(bytes, identifier)) return true;
  // Arm NN's own serializer writes no identifier. Its files begin with the place of their root,
  // which is near, and has the offsets of three lists.
  std::array<uint32_t, 12> words{};
  if (bytes.size() < sizeof words) return false;
  std::memcpy(words.data(), bytes.data(), sizeof words);
  const auto is_offset = [](uint32_t word) {
    return word > 0 && word % 4 == 0 && word < INT32_MAX;
  };
  const size_t root = words[0] / 4;
  return is_offset(words[0]) && root + 3 < words.size() &&
         std::ranges::all_of(std::span(words).subspan(root + 1, 3), is_offset);
}

Program import_model(const std::shared_ptr<const ModelFile>& file, const LoadOptions& options) {
  check_argument(options.signature.empty(), "Arm NN has no signatures, so {} can't be run",
                 quote(options.signature));
  return Importer(std::make_shared<const Network>(read_network(file))).import(options);
}

}  // namespace ulna::arm_nn
