#include <algorithm>
#include <unordered_map>

#include "base/arithmetic.hpp"
#include "base/fail.hpp"
#include "formats/saved/container.hpp"
#include "formats/saved/saved.hpp"
#include "ops/op.hpp"

namespace ulna::saved {
namespace {

template <class Table>
Table& add_to(std::vector<std::unique_ptr<Table>>& tables) {
  return *tables.emplace_back(std::make_unique<Table>());
}

std::vector<int32_t> numbers_of(const ValueIds& ids) {
  std::vector<int32_t> numbers(ids.size());
  std::ranges::transform(ids, numbers.begin(), [](ValueId id) { return index_of(id); });
  return numbers;
}

void store(const Attribute& attribute, wire::AttributeT& stored) {
  stored.name = attribute.name;
  if (const auto* integer = std::get_if<int64_t>(&attribute.value)) {
    stored.integer = *integer;
  } else if (const auto* real = std::get_if<double>(&attribute.value)) {
    stored.kind = wire::AttributeKind::real;
    stored.real = *real;
  } else if (const auto* list = std::get_if<Shape>(&attribute.value)) {
    stored.kind = wire::AttributeKind::list;
    stored.list.assign(list->begin(), list->end());
  } else {
    stored.kind = wire::AttributeKind::word;
    stored.word = std::get<std::string_view>(attribute.value);
  }
}

void store(ValueId id, const TensorSpec& spec, const TensorMetadata& metadata,
           wire::PortT& stored) {
  stored.tensor = static_cast<int32_t>(id);
  stored.name = spec.name;
  stored.aliases = spec.aliases;
  stored.mean = metadata.mean;
  stored.deviation = metadata.deviation;
  stored.labels = metadata.labels;
  stored.labels_name_values = metadata.labels_name_values;
}

void check_has_no_custom_operators(const Graph& graph) {
  std::vector<std::string> origins;
  for (const Node& node : graph.nodes) {
    if (node.as<op::Custom>() != nullptr) origins.push_back(origin_of(graph, node));
  }
  origins.erase(std::unique(origins.begin(), origins.end()), origins.end());
  check_supported(origins.empty(),
                  "these are custom operators, which a .ulna file can't hold:\n  {}\nKeep the "
                  "model's own file.",
                  join(origins, "\n  "));
}

class Writer {
 public:
  explicit Writer(const SavedModel& model) : graph_(model.graph) {
    for (const Value& value : graph_.values) add_tensor(value);
    for (const Node& node : graph_.nodes) add_node(node);
    for (size_t i = 0; i < model.inputs.size(); ++i) {
      store(graph_.inputs[i], model.inputs[i], model.metadata.inputs[i], add_to(stored_.inputs));
    }
    for (size_t i = 0; i < model.outputs.size(); ++i) {
      store(graph_.outputs[i], model.outputs[i], model.metadata.outputs[i],
            add_to(stored_.outputs));
    }
    for (size_t i = 0; i < model.state.size(); ++i) {
      wire::VariableT& variable = add_to(stored_.variables);
      variable.tensor = static_cast<int32_t>(graph_.inputs[model.inputs.size() + i]);
      variable.next = static_cast<int32_t>(graph_.outputs[model.outputs.size() + i]);
      variable.offset = place(model.state[i]);
    }
    stored_.serves_exact = model.serves_exact;
  }

  void write(const Context& context, const std::filesystem::path& path) const {
    // One at a time, so that folded weights are never all in memory.
    write_container(path, stored_, data_bytes_, constants_.size(),
                    [&](size_t i) { return constants_[i].get(context); });
  }

 private:
  int64_t place(const Constant& constant) {
    const auto [entry, is_new] = offsets_.try_emplace(constant.key(), data_bytes_);
    if (is_new) {
      constants_.push_back(constant);
      data_bytes_ += round_up(constant.size(), data_alignment);
    }
    return static_cast<int64_t>(entry->second);
  }

  void add_tensor(const Value& value) {
    wire::TensorT& tensor = add_to(stored_.tensors);
    const auto& [type, shape, quantization] = value.info;
    if (value.source >= 0) tensor.name = graph_.names->tensors[value.source];
    tensor.type = to_string(type);
    tensor.shape.assign(shape.begin(), shape.end());
    tensor.scales.assign(quantization.scales().begin(), quantization.scales().end());
    tensor.zero_points.assign(quantization.zero_points().begin(), quantization.zero_points().end());
    tensor.axis = std::max(quantization.axis(), 0);
    if (value.constant) tensor.offset = place(value.constant);
  }

  void add_node(const Node& node) {
    wire::NodeT& stored = add_to(stored_.nodes);

    stored.kind = node.op.kind();
    stored.version = node.op.version(node.inputs.size());
    for (const Attribute& attribute : node.op.attributes())
      store(attribute, add_to(stored.attributes));
    stored.inputs = numbers_of(node.inputs);
    stored.outputs = numbers_of(node.outputs);
    for (const int32_t source : node.sources) stored.sources.push_back(renumbered(source));
  }

  /// Leaves out the sources that no node has.
  int32_t renumbered(int32_t source) {
    const auto [entry, is_new] = sources_.try_emplace(source, stored_.sources.size());
    if (is_new) {
      wire::SourceT& stored = add_to(stored_.sources);
      stored.op = graph_.names->nodes[source].op;
      stored.name = graph_.names->nodes[source].name;
    }
    return entry->second;
  }

  const Graph& graph_;
  wire::ModelT stored_;
  std::vector<Constant> constants_;
  std::unordered_map<Key, uint64_t, Key::Hash> offsets_;
  std::unordered_map<int32_t, int32_t> sources_;
  uint64_t data_bytes_ = 0;
};

}  // namespace

void write(const Context& context, const SavedModel& model, const std::filesystem::path& path) {
  check_has_no_custom_operators(model.graph);
  Writer(model).write(context, path);
}

}  // namespace ulna::saved
