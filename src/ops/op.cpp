#include "ops/op.hpp"

#include <algorithm>
#include <bit>

#include "base/arithmetic.hpp"
#include "base/limits.hpp"
#include "base/tensor_info.hpp"
#include "ops/definition.hpp"
#include "ops/fields.hpp"

namespace ulna {
namespace {

const op::Definition* find_definition(std::string_view kind) {
  for (const auto family : op::families) {
    for (const op::Definition& definition : family()) {
      if (definition.name == kind) return &definition;
    }
  }
  return nullptr;
}

const op::Definition& listed_definition(std::string_view kind) {
  const op::Definition* definition = find_definition(kind);
  if (definition == nullptr) fail(ErrorKind::internal, "no family lists the operator {}", kind);
  return *definition;
}

void for_each_field(const op::Definition& definition, void* op,
                    FunctionRef<void(const op::Field&)> visit) {
  if (definition.fields != nullptr) definition.fields(op, {visit});
}

}  // namespace

Op::Op(std::string_view kind, const void* op) : Op(listed_definition(kind), op) {}

Op::Op(const op::Definition& definition, const void* op)
    : definition_(&definition), kind_(definition.name), data_(definition.make(op)) {}

Op Op::parse(std::string_view kind, int version, std::span<const Attribute> attributes) {
  const op::Definition* definition = find_definition(kind);
  check_supported(definition != nullptr && definition->implementation == nullptr,
                  "operator {:?} is unknown", kind);
  Op op(*definition, nullptr);
  for (const Attribute& attribute : attributes) op.assign(attribute);
  check_supported(version >= 1 && version <= op.newest_version(), "version {} of {} is unknown",
                  version, kind);
  return op;
}

std::vector<Op> Op::all() {
  std::vector<Op> ops;
  for (const auto family : op::families) {
    for (const op::Definition& definition : family()) ops.push_back({definition, nullptr});
  }
  return ops;
}

std::string Op::title() const {
  return definition_->title != nullptr ? definition_->title(data_.get()) : std::string(kind_);
}

int Op::version(size_t inputs) const {
  return definition_->version != nullptr ? definition_->version(data_.get(), inputs) : 1;
}

int Op::newest_version() const {
  return definition_->newest_version;
}

bool Op::is_opaque() const {
  return definition_->implementation != nullptr;
}

bool Op::is_elementwise() const {
  return definition_->is_elementwise;
}

bool Op::is_pure() const {
  return !is_opaque() && !definition_->needs_run;
}

Key Op::key() const {
  Key key = Key{}.with(kind_);
  for_each_field(*definition_, data_.get(), [&](const op::Field& field) {
    std::visit([&](const auto& value) { key = key.with(value); }, op::read(field));
    if (const Extents* moving = find_moving(field.name)) {
      for (const Extent extent : *moving) key = key.with(extent.formula_index());
    }
  });
  return is_opaque() ? key.with(std::bit_cast<uintptr_t>(definition_->implementation(data())))
                     : key;
}

std::vector<Attribute> Op::attributes() const {
  if (moves()) fix_attributes();
  std::vector<Attribute> attributes;
  for_each_field(*definition_, data_.get(), [&](const op::Field& field) {
    attributes.push_back({field.name, op::read(field)});
  });
  return attributes;
}

std::optional<Attribute::Value> Op::attribute(std::string_view name) const {
  if (const Extents* moving = find_moving(name)) return Shape(*moving);
  std::optional<Attribute::Value> value;
  for_each_field(*definition_, data_.get(), [&](const op::Field& field) {
    if (field.name == name) value = op::read(field);
  });
  return value;
}

void Op::assign(const Attribute& attribute) {
  bool known = false;
  for_each_field(*definition_, data_.get(), [&](const op::Field& field) {
    if (field.name != attribute.name) return;
    op::write(field, attribute.value);
    known = true;
  });
  check_supported(known, "attribute {:?} of {} is unknown", attribute.name, kind_);
}

Op Op::copy() const {
  Op copied = sample();
  copied.moving_ = moving_;
  return copied;
}

const Extents* Op::find_moving(std::string_view name) const {
  if (!moves()) return nullptr;
  const auto found = std::ranges::find(*moving_, name, &MovingAttribute::name);
  return found == moving_->end() ? nullptr : &found->extents;
}

void Op::fix_attributes() const {
  for (const MovingAttribute& attribute : *moving_) static_cast<void>(Shape(attribute.extents));
}

std::string_view Op::assign_numbers(std::string_view name, const Shape& numbers) {
  std::string_view kept;
  for_each_field(*definition_, data_.get(), [&](const op::Field& field) {
    if (field.name != name) return;
    const bool is_list = std::holds_alternative<Shape*>(field.member) ||
                         std::holds_alternative<op::Field::Pair>(field.member);
    op::write(field, is_list ? Attribute::Value(numbers) : numbers[0]);
    kept = field.name;
  });
  if (kept.empty()) fail(ErrorKind::internal, "{} has no attribute {}", kind_, name);
  return kept;
}

Op Op::with_extents(std::string_view name, const Extents& list) const {
  Op changed = sample();
  name = changed.assign_numbers(name, list.samples());
  std::vector<MovingAttribute> moving = moves() ? *moving_ : std::vector<MovingAttribute>();
  std::erase_if(moving, [&](const MovingAttribute& attribute) { return attribute.name == name; });
  if (list.moves()) moving.push_back({name, list});
  if (!moving.empty())
    changed.moving_ = std::make_shared<std::vector<MovingAttribute>>(std::move(moving));
  return changed;
}

Extents Op::extents(std::string_view name) const {
  if (const Extents* moving = find_moving(name)) return *moving;
  const Attribute::Value value = attribute(name).value();
  const auto* list = std::get_if<Shape>(&value);
  return list != nullptr ? Extents(*list) : Extents{std::get<int64_t>(value)};
}

Op Op::at(FormulaValues values) const {
  if (!moves()) return *this;
  Op fixed = sample();
  for (const auto& [name, extents] : *moving_) fixed.assign_numbers(name, extents.at(values));
  return fixed;
}

Op Op::with(const Attribute& attribute) const {
  if (find_moving(attribute.name) != nullptr) fix_attributes();
  Op changed = copy();
  changed.assign(attribute);
  return changed;
}

const Bounds* Op::bounds() const {
  return definition_->bounds != nullptr ? definition_->bounds(data_.get()) : nullptr;
}

Op Op::with(const Bounds& bounds) const {
  if (definition_->bounds == nullptr) fail(ErrorKind::internal, "{} has no bounds", kind_);
  Op changed = copy();
  *definition_->bounds(changed.data_.get()) = bounds;
  return changed;
}

// Each run checks the size of a tensor that moves, so the sample will do here.
void check_tensor(const ValueInfo& info) {
  check_supported(is_core_type(info.type), "core operators can't take or give {}", info.type);
  // An empty tensor counts too, so that its strides can't overflow.
  auto bytes = static_cast<int64_t>(size_of(info.type));
  for (const Extent extent : info.shape) {
    check_model(extent >= 0, "{} has a negative extent", info);
    // Asking makes a guard, so that an extent of 0 or 1 stays so, whatever formula gives it.
    static_cast<void>(extent > 1 || extent == 0);
    bytes = checked_mul(bytes, std::max<int64_t>(extent.sample(), 1));
  }
  check_supported(bytes <= limits::tensor_bytes,
                  "{} is larger than the 1 TiB that Ulna allows a tensor", info);
  // So a `size_t` can hold any extent, stride or offset within a tensor of a graph.
  if (!is_addressable(bytes)) fail_unaddressable(to_string(info), static_cast<double>(bytes));
  if (!info.quantization) return;
  check_model(is_integer(info.type), "{} can't be quantised", info);
  if (!info.quantization.per_channel()) return;
  const int axis = info.quantization.axis();
  const size_t count = info.quantization.scales().size();
  check_model(axis >= 0 && axis < info.shape.rank() && info.shape[axis] == count,
              "{} can't have {} scales along axis {}", info, count, axis);
}

std::vector<ValueInfo> Op::infer(std::span<const ValueInfo* const> inputs,
                                 const std::optional<Encoding>& encoding) const {
  try {
    for (const ValueInfo* input : inputs) check_tensor(*input);
    std::vector<ValueInfo> results = definition_->infer(data_.get(), {*this, inputs, encoding});
    for (const ValueInfo& result : results) check_tensor(result);
    if (encoding && !results.empty()) {
      check_supported(encoding->type == results[0].type, "gives {}, not {}", results[0].type,
                      encoding->type);
      check_supported(encoding->quantization == results[0].quantization,
                      "can't change the quantisation of {}", results[0]);
    }
    return results;
  } catch (const Error& error) {
    rethrow_at(title(), error);
  }
}

std::vector<TensorInfo> Op::infer_tensors(std::span<const TensorInfo* const> inputs,
                                          const std::optional<Encoding>& encoding) const {
  std::vector<ValueInfo> operands;
  operands.reserve(inputs.size());
  std::vector<const ValueInfo*> addresses;
  addresses.reserve(inputs.size());
  for (const TensorInfo* input : inputs) addresses.push_back(&operands.emplace_back(*input));
  const std::vector<ValueInfo> results = infer(addresses, encoding);
  return {results.begin(), results.end()};
}

void Op::evaluate(const Context& context, std::span<const Tensor> inputs,
                  std::span<const Tensor> outputs) const {
  const bool empty = std::ranges::all_of(outputs, [](auto& tensor) { return tensor.size() == 0; });
  if (empty && !is_opaque()) return;
  definition_->evaluate(context, data(), inputs, outputs);
  const Bounds* limits = bounds();
  if (limits != nullptr && !limits->unbounded() && as<op::Clamp>() == nullptr) {
    const op::Clamp clamp{*limits};
    listed_definition(op::Clamp::name).evaluate(context, &clamp, outputs, outputs);
  }
}

int64_t Op::multiply_adds(std::span<const ValueInfo* const> inputs, const Shape& output) const {
  if (definition_->multiply_adds == nullptr) return 0;
  return definition_->multiply_adds(data(), {*this, inputs, std::nullopt}, output);
}

}  // namespace ulna
