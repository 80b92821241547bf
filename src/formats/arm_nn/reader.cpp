// Each kind of layer has a table of its own, so this reads them by their rules, and not by a
// schema.

#include <algorithm>
#include <cmath>
#include <unordered_map>

#include "base/data_type.hpp"
#include "base/fail.hpp"
#include "base/parse.hpp"
#include "base/tensor_info.hpp"
#include "formats/arm_nn/network.hpp"
#include "formats/arm_nn/rules.hpp"
#include "formats/common/flat_buffers.hpp"

namespace ulna::arm_nn {
namespace {

void require_sound(bool is_sound) {
  check_model(is_sound, "it is truncated or damaged; copy it again, or save the network again");
}

/// Verifies each field as it is read. One that the file leaves out has no fields.
class Table {
 public:
  Table(flatbuffers::Verifier& verifier, const flatbuffers::Table* table)
      : verifier_(&verifier), table_(table) {
    require_sound(table == nullptr || (table->VerifyTableStart(verifier) && verifier.EndTable()));
  }

  explicit operator bool() const { return table_ != nullptr; }
  bool has(int field) const { return table_ != nullptr && table_->CheckField(offset_of(field)); }

  template <class Number>
  Number number(int field, Number otherwise = {}) const {
    if (!has(field)) return otherwise;
    require_sound(table_->VerifyField<Number>(*verifier_, offset_of(field), sizeof(Number)));
    return table_->GetField<Number>(offset_of(field), otherwise);
  }

  std::array<uint32_t, 2> pair(int field) const {
    std::array<uint32_t, 2> numbers{};
    require_sound(has(field) &&
                  table_->VerifyField<decltype(numbers)>(*verifier_, offset_of(field), 4));
    std::memcpy(numbers.data(), table_->GetAddressOf(offset_of(field)), sizeof numbers);
    return numbers;
  }

  Table table(int field) const { return {*verifier_, pointer<flatbuffers::Table>(field)}; }

  template <class Item>
  const flat::List<Item>* list(int field) const {
    const auto* const items = pointer<flat::List<Item>>(field);
    require_sound(verifier_->VerifyVector(items));
    return items;
  }

  const flatbuffers::String* words(int field) const {
    const auto* const words = pointer<flatbuffers::String>(field);
    require_sound(verifier_->VerifyString(words));
    return words;
  }

  std::vector<Table> tables(int field) const {
    std::vector<Table> all;
    for (const auto* item : flat::items_of(list<flatbuffers::Offset<flatbuffers::Table>>(field)))
      all.emplace_back(*verifier_, item);
    return all;
  }

 private:
  static flatbuffers::voffset_t offset_of(int field) {
    return flatbuffers::FieldIndexToOffset(static_cast<flatbuffers::voffset_t>(field));
  }

  template <class Target>
  const Target* pointer(int field) const {
    if (!has(field)) return nullptr;
    require_sound(table_->VerifyOffset(*verifier_, offset_of(field)));
    return table_->GetPointer<const Target*>(offset_of(field));
  }

  flatbuffers::Verifier* verifier_;
  const flatbuffers::Table* table_;
};

DataType type_of(Element element) {
  switch (element) {
    case Element::float16: return DataType::float16;
    case Element::float32: return DataType::float32;
    case Element::bfloat16: return DataType::bfloat16;
    case Element::old_uint8:
    case Element::uint8: return DataType::uint8;
    case Element::int8:
    case Element::symmetric_int8: return DataType::int8;
    case Element::old_int16:
    case Element::int16: return DataType::int16;
    case Element::int32: return DataType::int32;
    case Element::int64: return DataType::int64;
    case Element::boolean: return DataType::boolean;
  }
  fail(ErrorKind::unsupported, "Arm NN's element type {} is unknown", static_cast<int>(element));
}

class Reader : flat::Copier {
 public:
  explicit Reader(std::shared_ptr<const ModelFile> file)
      : Copier(file->bytes().size()),
        file_(std::move(file)),
        verifier_(flat::verifier_of(file_->bytes())) {}

  Network read() {
    require_sound(verifier_.VerifyOffset(0) != 0);
    const Table root(verifier_, flatbuffers::GetRoot<flatbuffers::Table>(file_->bytes().data()));
    Network network{.has_old_depthwise_weights = root.table(3).number<uint32_t>(1) == 0};
    for (const Table& any : root.tables(0)) {
      charge(sizeof(Layer));
      network.layers.push_back(read_layer(static_cast<Kind>(any.number<uint8_t>(0)), any.table(1),
                                          network.layers.size()));
    }
    for (Layer& layer : network.layers) {
      for (Connection& input : layer.inputs) {
        const auto source = places_.find(input.layer);
        check_model(
            source != places_.end() && input.output < network.layers[source->second].outputs.size(),
            "layer {} reads an output that no layer has", quote(layer.name));
        input.layer = source->second;
      }
    }
    return network;
  }

 private:
  Layer read_layer(Kind kind, const Table& stored, size_t place) {
    const bool is_port = kind == Kind::input || kind == Kind::output;
    const Table base = is_port ? stored.table(0).table(0) : stored.table(0);
    require_sound(base && places_.try_emplace(base.number<uint32_t>(0), place).second);
    Layer layer{.kind = kind, .rule = find_rule(kind), .name = copy(base.words(1))};
    if (is_port) layer.binding = stored.table(0).number<int32_t>(1);
    for (const Table& slot : base.tables(3)) {
      charge(sizeof(Connection));
      const auto [source, output] = slot.pair(1);
      Connection& input = layer.inputs.emplace_back(Connection{source, output});
      if (slot.number<uint8_t>(2) != 0) input.view = read_declaration(slot.table(3));
    }
    for (const Table& slot : base.tables(4))
      layer.outputs.push_back(read_declaration(slot.table(1)));
    if (layer.rule == nullptr) return layer;

    int field = 1;
    if (!layer.rule->fields.empty()) read_fields(stored.table(field++), layer.rule->fields, layer);
    const bool is_nested = layer.rule->constants == lstm_constants;
    const Table holder = is_nested ? stored.table(std::exchange(field, 0)) : stored;
    for (int i = 0; i < layer.rule->constants; ++i)
      layer.constants.push_back(read_constant(holder.table(field + i)));
    return layer;
  }

  void read_fields(const Table& stored, std::string_view fields, Layer& layer) {
    int index = 0;
    for (; !fields.empty(); ++index) {
      const std::string_view field = fields.substr(0, fields.find(' '));
      fields.remove_prefix(std::min(field.size() + 1, fields.size()));
      const size_t colon = field.find(':');
      const char type = colon == std::string_view::npos ? 'u' : field[colon + 1];
      const size_t equals = field.find('=');
      const double otherwise =
          equals == std::string_view::npos ? 0 : *parse_number<double>(field.substr(equals + 1));
      if (type == 'o') {
        read_fields(stored.table(index), origin_fields, layer);
      } else {
        layer.descriptor.set(field.substr(0, std::min(colon, equals)),
                             read_numbers(stored, index, type, otherwise));
      }
    }
    constexpr int most_fields = 32;
    for (; index < most_fields; ++index) layer.has_unknown_field |= stored.has(index);
  }

  std::vector<double> read_numbers(const Table& stored, int index, char type, double otherwise) {
    if (type == 'U') return copy_as<double>(stored.list<uint32_t>(index));
    if (type == 'I') return copy_as<double>(stored.list<int32_t>(index));
    if (type == 'L') {
      std::vector<double> joined;
      for (const Table& list : stored.tables(index))
        std::ranges::copy(copy_as<double>(list.list<uint32_t>(0)), std::back_inserter(joined));
      return joined;
    }
    if (!stored.has(index)) return {otherwise};
    if (type == 'b') return {static_cast<double>(stored.number<uint8_t>(index))};
    if (type == 'i') return {static_cast<double>(stored.number<int32_t>(index))};
    if (type == 'f') return {stored.number<float>(index)};
    return {static_cast<double>(stored.number<uint32_t>(index))};
  }

  Declaration read_declaration(const Table& stored) {
    charge(sizeof(Declaration));
    const auto element = static_cast<Element>(stored.number<uint8_t>(1));
    Declaration tensor{{type_of(element), Shape(copy_as<int64_t>(stored.list<uint32_t>(0)))}};
    Shape& shape = tensor.info.shape;
    const auto dimensionality = static_cast<Dimensionality>(stored.number<uint32_t>(6, 1));
    if (dimensionality == Dimensionality::scalar) shape = {1};
    tensor.has_rank = dimensionality != Dimensionality::unknown && shape.rank() > 0;
    const std::vector<uint8_t> is_stated = copy(stored.list<uint8_t>(7));
    for (int axis = 0; axis < shape.rank(); ++axis) {
      // Release 20.08 can only leave an extent at 0.
      if (shape[axis] == 0 || (axis < std::ssize(is_stated) && is_stated[axis] == 0))
        shape[axis] = free_extent;
    }

    tensor.scales = copy(stored.list<float>(4));
    tensor.axis = static_cast<int>(std::min<uint32_t>(stored.number<uint32_t>(5), INT8_MAX));
    if (tensor.scales.empty()) tensor.scales = {stored.number<float>(2, 1)};
    const DataType type = tensor.info.type;
    if (!is_integer(type) || size_of(type) > 2) return tensor;
    const bool is_symmetric = element == Element::symmetric_int8 || type == DataType::int16;
    const int32_t zero_point = is_symmetric ? 0 : stored.number<int32_t>(3);
    const auto is_usable = [](float scale) { return std::isfinite(scale) && scale > 0; };
    check_model(std::ranges::all_of(tensor.scales, is_usable),
                "a tensor of {} has no positive scale; set one in its TensorInfo", type);
    check_supported(zero_point >= lowest_value(type) && zero_point <= highest_value(type),
                    "the offset {} is beyond the range of {}", zero_point, type);
    if (tensor.scales.size() == 1) tensor.info.quantization = {tensor.scales.front(), zero_point};
    return tensor;
  }

  Declaration read_constant(const Table& stored) {
    if (!stored) return {};
    Declaration tensor = read_declaration(stored.table(0));
    const TensorInfo& info = tensor.info;
    const Table data = stored.table(2);
    const auto bytes_of = [](const auto* list) {
      using Item = typename std::remove_pointer_t<decltype(list)>::return_type;
      return std::span(reinterpret_cast<const std::byte*>(list != nullptr ? list->Data() : nullptr),
                       flat::length_of(list) * sizeof(Item));
    };
    // The file also says which list it is, but release 20.08 leaves that out for int8.
    const size_t width = size_of(info.type);
    const std::span<const std::byte> bytes = width == 1   ? bytes_of(data.list<int8_t>(0))
                                             : width == 2 ? bytes_of(data.list<int16_t>(0))
                                             : width == 4 ? bytes_of(data.list<int32_t>(0))
                                                          : bytes_of(data.list<int64_t>(0));
    check_model(is_settled(tensor) && info.bytes() == bytes.size(), "a constant of {} has {} bytes",
                info.shape, bytes.size());
    if (info.type != DataType::boolean) {
      tensor.data = Constant::stored(file_, bytes, size_of(info.type));
      return tensor;
    }
    charge(bytes.size());
    std::vector<std::byte> truths(bytes.begin(), bytes.end());
    for (std::byte& truth : truths) truth = std::min(truth, std::byte{1});
    tensor.data = Constant::copy_of(truths);
    return tensor;
  }

  std::shared_ptr<const ModelFile> file_;
  flatbuffers::Verifier verifier_;
  /// By the index that the file gives a layer.
  std::unordered_map<size_t, size_t> places_;
};

}  // namespace

bool is_settled(const Declaration& tensor) {
  return tensor.has_rank && std::ranges::count(tensor.info.shape, free_extent) == 0;
}

Network read_network(const std::shared_ptr<const ModelFile>& file) {
  return Reader(file).read();
}

}  // namespace ulna::arm_nn
