#include "formats/onnx/node_reader.hpp"

#include "base/fail.hpp"
#include "base/narrow_types.hpp"

namespace ulna::onnx {
namespace {

template <class Number>
Value value_of(std::span<const Number> numbers, bool is_scalar = false) {
  return {{data_type_of<Number>(), is_scalar ? Shape{} : Shape{std::ssize(numbers)}},
          Constant::copy_of(std::as_bytes(numbers))};
}

}  // namespace

std::optional<std::vector<int64_t>> ListArgument::read(const OnnxNode& node) const {
  return input >= 0 && node.has_input(input) ? node.known_integers(input) : attribute;
}

std::optional<ExtentList> ListArgument::read_extents(const OnnxNode& node) const {
  if (input >= 0 && node.has_input(input)) return node.known_extents(input);
  if (!attribute) return std::nullopt;
  return ExtentList(attribute->begin(), attribute->end());
}

NodeReader::NodeReader(const NodeProto& node, Attributes attributes, int64_t version,
                       std::vector<Operand> operands, TensorReader& tensors)
    : node_(node),
      attributes_(std::move(attributes)),
      unread_(attributes_),
      version_(version),
      operands_(std::move(operands)),
      tensors_(tensors) {}

bool NodeReader::has_output(int index) const {
  return index < output_count() && !node_.outputs[index].empty();
}

const Operand& NodeReader::operand(int index) const {
  static const Operand omitted;
  return index < input_count() ? operands_[index] : omitted;
}

void NodeReader::refuse_input(int index, std::string_view name) const {
  check_supported(!has_input(index), "input {:?}", name);
}

void NodeReader::limit_inputs(int count) const {
  for (int index = count; index < input_count(); ++index) {
    check_supported(!has_input(index), "more than {} inputs in opset {}", count, version_);
  }
}

void NodeReader::refuse_output(int index, std::string_view name) const {
  check_supported(!has_output(index), "output {:?}", name);
}

std::optional<DataType> NodeReader::carried(int index) {
  heeded_.insert(index);
  return operand(index).carried;
}

void NodeReader::expect_carried(int index, std::optional<DataType> type) {
  const std::optional<DataType> own = carried(index);
  if (own == type) return;
  check_supported(!own, "element type {}", own.value_or(DataType{}));
  fail(ErrorKind::unsupported, "an input other than {}", type.value_or(DataType{}));
}

void NodeReader::refuse_unheeded_types() const {
  for (int index = 0; index < input_count(); ++index) {
    const DataType type = operand(index).carried.value_or(DataType{});
    check_supported(is_core_type(type) || is_narrow_integer(type) || heeded_.contains(index),
                    "element type {}", type);
  }
}

void NodeReader::gives(int index, std::optional<DataType> type) {
  if (type && !is_core_type(*type)) carried_outputs_[index] = *type;
}

void NodeReader::expect(std::string_view name, int64_t value) {
  const int64_t stated = integer(name, value);
  check_supported(stated == value, "{} = {}", name, stated);
}

void NodeReader::refuse_value(std::string_view name, std::string_view value) const {
  fail(ErrorKind::unsupported, "{} = {}", name, quote(value));
}

const AttributeProto* NodeReader::find(std::string_view name, AttributeType type, bool required) {
  const auto found = attributes_.find(name);
  if (found == attributes_.end()) {
    check_model(!required, "it lacks the attribute {:?}", name);
    return nullptr;
  }
  check_model(found->second->type == type, "its attribute {:?} has the wrong type", name);
  unread_.erase(name);
  return found->second;
}

int64_t NodeReader::integer(std::string_view name, std::optional<int64_t> absent) {
  const AttributeProto* const attribute = find(name, AttributeType::integer, !absent);
  return attribute != nullptr ? attribute->integer : *absent;
}

std::optional<int64_t> NodeReader::optional_integer(std::string_view name) {
  return has(name) ? std::optional(integer(name)) : std::nullopt;
}

int64_t NodeReader::positive(std::string_view name, std::optional<int64_t> absent) {
  const int64_t value = integer(name, absent);
  check_model(value > 0 && value <= INT32_MAX, "its attribute {:?} can't be {}", name, value);
  return value;
}

bool NodeReader::flag(std::string_view name, bool absent) {
  const int64_t value = integer(name, absent ? 1 : 0);
  check_supported(value == 0 || value == 1, "{} = {}", name, value);
  return value == 1;
}

float NodeReader::real(std::string_view name, std::optional<float> absent) {
  const AttributeProto* const attribute = find(name, AttributeType::real, !absent);
  return attribute != nullptr ? attribute->real : *absent;
}

std::string_view NodeReader::string(std::string_view name, std::optional<std::string_view> absent) {
  const AttributeProto* const attribute = find(name, AttributeType::string, !absent);
  return attribute != nullptr ? attribute->string : *absent;
}

std::vector<int64_t> NodeReader::integers(std::string_view name) {
  const AttributeProto* const attribute = find(name, AttributeType::integers, false);
  return attribute != nullptr ? attribute->integers : std::vector<int64_t>();
}

std::vector<double> NodeReader::reals(std::string_view name) {
  const AttributeProto* const attribute = find(name, AttributeType::reals, false);
  if (attribute == nullptr) return {};
  return {attribute->reals.begin(), attribute->reals.end()};
}

std::vector<std::string_view> NodeReader::strings(std::string_view name) {
  const AttributeProto* const attribute = find(name, AttributeType::strings, false);
  return attribute != nullptr ? attribute->strings : std::vector<std::string_view>();
}

std::optional<DataType> NodeReader::type(std::string_view name) {
  const int64_t code = integer(name, 0);
  return code == 0 ? std::nullopt : std::optional(data_type(ElementType{code}));
}

std::optional<DataType> NodeReader::any_type(std::string_view name) {
  const int64_t code = integer(name, 0);
  return code == 0 ? std::nullopt : std::optional(onnx::any_type(ElementType{code}));
}

const ValueInfoProto& NodeReader::value_type(std::string_view name) {
  const AttributeProto& attribute = *find(name, AttributeType::type, true);
  check_model(attribute.value_type != nullptr, "its attribute {:?} holds no type", name);
  return *attribute.value_type;
}

Elements NodeReader::elements(std::string_view name) {
  using Type = AttributeType;
  const AttributeProto& attribute =
      *find(name, has(name) ? attributes_[name]->type : Type::tensor, true);
  switch (attribute.type) {
    case Type::real: return {value_of<float>({&attribute.real, 1}, true)};
    case Type::reals: return {value_of<float>(attribute.reals)};
    case Type::integer: return {value_of<int64_t>({&attribute.integer, 1}, true)};
    case Type::integers: return {value_of<int64_t>(attribute.integers)};
    case Type::string:
      return {value_of<int64_t>(tensors_.intern({&attribute.string, 1}), true), DataType::string};
    case Type::strings:
      return {value_of<int64_t>(tensors_.intern(attribute.strings)), DataType::string};
    default: break;
  }
  if (attribute.type == Type::sparse_tensor && attribute.sparse_tensor) {
    const SparseTensorProto& sparse = *attribute.sparse_tensor;
    return {tensors_.read(sparse), carried_type(sparse.values.type)};
  }
  check_model(attribute.type == Type::tensor && attribute.tensor,
              "its attribute {:?} holds no tensor", name);
  return {tensors_.read(*attribute.tensor), carried_type(attribute.tensor->type)};
}

Value NodeReader::tensor(std::string_view name) {
  const auto [stored, carried] = elements(name);
  check_supported(!carried, "element type {}", carried.value_or(DataType{}));
  return stored;
}

const GraphProto& NodeReader::graph(std::string_view name) {
  const AttributeProto& attribute = *find(name, AttributeType::graph, true);
  check_model(attribute.graph != nullptr, "its attribute {:?} holds no graph", name);
  return *attribute.graph;
}

ListArgument NodeReader::list_argument(std::string_view name, int64_t since, int index) {
  if (version_ >= since) return {.input = index};
  limit_inputs(index);
  return {has(name) ? std::optional(integers(name)) : std::nullopt};
}

}  // namespace ulna::onnx
