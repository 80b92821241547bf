#include "formats/tflite/reader.hpp"

#include <algorithm>
#include <array>

#include <schema_generated.h>

#include "base/data_type.hpp"
#include "base/fail.hpp"
#include "base/tensor_info.hpp"
#include "formats/common/flat_buffers.hpp"
#include "formats/common/packed_integers.hpp"
#include "formats/tflite/weights.hpp"

namespace ulna::tflite {
namespace {

using flat::items_of;
using flat::length_of;
using flat::List;
using flat::Tables;

struct StoredType {
  const char* name;
  std::optional<DataType> type;
  /// For integers narrower than their type.
  int packed_bits = 0;
  Declaration::Kind kind = Declaration::Kind::plain;
};

/// Indexed by the format's codes.
constexpr std::array<StoredType, 23> stored_types{{
    {"float32", DataType::float32},
    {"float16", DataType::float16},
    {"int32", DataType::int32},
    {"uint8", DataType::uint8},
    {"int64", DataType::int64},
    {"string", {}},
    {"bool", DataType::boolean},
    {"int16", DataType::int16},
    {"complex64", carrier_of(DataType::complex64), 0, Declaration::Kind::complex},
    {"int8", DataType::int8},
    {"float64", DataType::float64},
    {"complex128", {}},
    {"uint64", DataType::uint64},
    {"resource", DataType::int32, 0, Declaration::Kind::resource},
    {"variant", {}},
    {"uint32", DataType::uint32},
    {"uint16", DataType::uint16},
    {"int4", DataType::int8, 4},
    {"bfloat16", DataType::bfloat16},
    {"int2", DataType::int8, 2},
    {"uint4", DataType::uint8, 4},
    {"float8_e4m3fn", {}},
    {"float8_e5m2", {}},
}};

template <class Table>
const Table& element(const Tables<Table>* tables, int64_t index, std::string_view what) {
  check_model(index >= 0 && index < length_of(tables), "there is no {} {}", what, index);
  return *tables->Get(index);
}

const wire::Model& verified_root(std::span<const std::byte> bytes) {
  flatbuffers::Verifier verifier = flat::verifier_of(bytes);
  check_model(wire::VerifyModelBuffer(verifier),
              "it begins as a TFLite model, but is truncated or damaged; download it again");
  return *wire::GetModel(bytes.data());
}

class Reader : flat::Copier {
 public:
  Reader(std::shared_ptr<const ModelFile> file,
         std::span<const std::span<const std::byte>> external)
      : Copier(file->bytes().size()),
        file_(std::move(file)),
        model_(verified_root(file_->bytes())),
        external_(external) {}

  std::shared_ptr<const Structure> read() && {
    check_supported(model_.version() == 3, "it has schema version {}, and Ulna reads only 3",
                    model_.version());
    check_model(length_of(model_.subgraphs()) > 0, "it has no subgraph");
    for (const wire::Subgraph* subgraph : *model_.subgraphs()) read_subgraph(*subgraph);
    for (const wire::Signature* entry : items_of(model_.signatures())) read_signature(*entry);
    for (const wire::NamedBuffer* entry : items_of(model_.metadata())) {
      if (copy(entry->name()) != "TFLITE_METADATA") continue;
      // One that can't be found is empty, which is an error only for those who read it.
      structure_->metadata.emplace();
      if (entry->buffer() >= length_of(model_.buffers())) continue;
      const wire::Buffer& buffer = *model_.buffers()->Get(entry->buffer());
      structure_->metadata = locate(buffer.data(), buffer.offset(), buffer.size());
    }
    return std::move(structure_);
  }

 private:
  std::span<const std::byte> locate(const List<uint8_t>* data, uint64_t offset, uint64_t size) {
    const std::span<const std::byte> all = file_->bytes();
    if (offset <= 1) {
      return data == nullptr ? all.first(0) : std::as_bytes(std::span(data->data(), data->size()));
    }
    check_model(offset <= all.size() && size <= all.size() - offset,
                "its data lie past the end of the file, which is truncated; download it again");
    return all.subspan(offset, size);
  }

  // ---- Tensors ----

  Declaration read_tensor(const wire::Tensor& source) {
    charge(sizeof(Declaration));
    Declaration tensor{.name = copy(source.name()), .variable = source.variable()};
    try {
      const StoredType& stored = read_type(source, tensor);
      read_shape(source, tensor);
      check_supported(source.external_buffer() <= external_.size(), "weights in a separate file");
      if (source.quantization() != nullptr && tensor.kind != Declaration::Kind::complex)
        read_quantization(*source.quantization(), tensor.info);
      if (tensor.kind != Declaration::Kind::resource) read_data(source, stored, tensor);
    } catch (const Error& error) {
      if (!is_about_the_model(error)) throw;
      if (error.kind() != ErrorKind::unsupported) {
        fail(ErrorKind::invalid_model, "tensor {}: {}", quote(tensor.name), error.what());
      }
      tensor.refusal = error.what();
    }
    return tensor;
  }

  static const StoredType& read_type(const wire::Tensor& source, Declaration& tensor) {
    const auto code = static_cast<uint8_t>(source.type());
    check_supported(code < stored_types.size(), "tensors of type {}", code);
    const StoredType& stored = stored_types[code];
    check_supported(stored.type.has_value(), "{} tensors", stored.name);
    tensor.kind = stored.kind;
    tensor.info.type = *stored.type;
    return stored;
  }

  void read_shape(const wire::Tensor& source, Declaration& tensor) {
    check_supported(length_of(source.shape()) <= Shape::max_rank, "tensors of more than {} axes",
                    Shape::max_rank);
    Shape& shape = tensor.info.shape;
    shape = Shape(copy_as<int64_t>(source.shape()));
    const std::vector<int64_t> free = copy_as<int64_t>(source.free_shape());
    tensor.has_rank = shape.rank() > 0 || source.has_rank();
    tensor.free_shape = shape;
    for (int axis = 0; axis < shape.rank(); ++axis) {
      const bool listed = std::ssize(free) == shape.rank() && free[axis] == -1;
      if (listed || shape[axis] == -1) tensor.free_shape[axis] = free_extent;
      if (shape[axis] == -1) shape[axis] = 1;
      check_model(shape[axis] >= 0, "it has a negative extent");
    }
  }

  void read_quantization(const wire::Quantization& source, TensorInfo& info) {
    if (source.scheme_type() != wire::Scheme::NONE) {
      check_supported(source.scheme_as_Blocks() != nullptr, "custom or multi-axis quantisation");
      return;
    }
    std::vector<float> scales = copy_as<float>(source.scales());
    // Converters leave scales on floats, and a scale of 0 on plain integers.
    if (!is_integer(info.type) || scales.empty() || scales == std::vector{0.0F}) return;
    std::vector<int32_t> zero_points = copy_as<int32_t>(source.zero_points());
    if (zero_points.size() <= 1) {
      zero_points.assign(scales.size(), zero_points.empty() ? 0 : zero_points.front());
    }
    // Old converters gave a bias the axis of its weights.
    const int axis = info.shape.rank() == 1 ? 0 : source.axis();
    info.quantization = Quantization(std::move(scales), std::move(zero_points), axis);
    check_model(quantization_fits(info), "{} can't have {} scales along axis {}", info,
                info.quantization.scales().size(), axis);
  }

  Constant constant_of(const wire::Tensor& source, std::span<const std::byte> range,
                       size_t alignment) {
    if (source.external_buffer() == 0) return Constant::stored(file_, range, alignment);
    if (range.size() <= buffer_alignment ||
        reinterpret_cast<uintptr_t>(range.data()) % alignment != 0)
      return Constant::copy_of(range);
    return Constant::provided(
        borrowed_.with(source.external_buffer(), range.size()), range.size(),
        [range](const Context& /*context*/) { return Buffer{range, nullptr}; });
  }

  void read_data(const wire::Tensor& source, const StoredType& stored, Declaration& tensor) {
    std::span<const std::byte> range;
    if (source.external_buffer() != 0) {
      range = external_[source.external_buffer() - 1];
    } else if (source.buffer() != 0) {
      const wire::Buffer& buffer = element(model_.buffers(), source.buffer(), "buffer");
      range = locate(buffer.data(), buffer.offset(), buffer.size());
    }
    const TensorInfo& info = tensor.info;
    if (range.empty() && source.sparsity() == nullptr) {
      check_supported(stored.packed_bits == 0, "{} tensors that are not constant", stored.name);
      return;
    }
    if (source.sparsity() != nullptr) {
      check_supported(stored.packed_bits == 0, "sparse {} tensors", stored.name);
      tensor.data = densified(constant_of(source, range, 1), info, read_layout(*source.sparsity()));
    } else if (stored.packed_bits != 0) {
      tensor.data = unpacked(constant_of(source, range, 1), info, stored.packed_bits);
    } else {
      check_model(range.size() >= info.bytes(), "{} takes {} bytes, but its buffer has {}", info,
                  info.bytes(), range.size());
      range = range.first(info.bytes());
      if (info.type == DataType::boolean) charge(range.size());
      check_model(info.type != DataType::boolean ||
                      std::ranges::all_of(range, [](std::byte x) { return x <= std::byte{1}; }),
                  "it holds a boolean that is neither 0 nor 1");
      tensor.data = constant_of(source, range, size_of(info.type));
    }
  }

  std::vector<int32_t> read_indices(wire::Indices type, const void* table) {
    if (table == nullptr) return {};
    switch (type) {
      case wire::Indices::Ints:
        return copy_as<int32_t>(static_cast<const wire::Ints*>(table)->values());
      case wire::Indices::Shorts:
        return copy_as<int32_t>(static_cast<const wire::Shorts*>(table)->values());
      case wire::Indices::Bytes:
        return copy_as<int32_t>(static_cast<const wire::Bytes*>(table)->values());
      default: return {};
    }
  }

  SparseLayout read_layout(const wire::Sparsity& source) {
    SparseLayout layout{copy_as<int32_t>(source.order()), copy_as<int32_t>(source.blocked_axes())};
    for (size_t i = 0; i < length_of(source.levels()); ++i) {
      const wire::Level& level = *source.levels()->Get(i);
      layout.levels.push_back({level.compressed(), level.extent(),
                               read_indices(level.segments_type(), level.segments()),
                               read_indices(level.indices_type(), level.indices())});
    }
    return layout;
  }

  static const wire::Blocks* blocks_of(const wire::Tensor& tensor) {
    return tensor.quantization() == nullptr ? nullptr : tensor.quantization()->scheme_as_Blocks();
  }

  /// Turns blockwise weights into floats. Their scales are tensors that may come after them.
  void read_blocks(const wire::Blocks& blocks, const wire::Subgraph& subgraph,
                   const Declarations& all, int bits, Declaration& tensor) {
    const auto constant = [&](int64_t index) {
      check_model(index >= 0 && index < std::ssize(all) && all[index]->data,
                  "the scales or zero points of tensor {:?} are missing", tensor.name);
      check_model(blocks_of(*subgraph.tensors()->Get(index)) == nullptr,
                  "the scales or zero points of tensor {:?} are themselves in blocks", tensor.name);
      return Value{all[index]->info, all[index]->data};
    };
    if (!tensor.data || tensor.info.shape.rank() == 0) {
      tensor.refusal = "blockwise quantisation of anything but weights";
      return;
    }
    Shape block(copy_as<int64_t>(blocks.shape()));
    if (block.rank() == 0) {
      block = Shape::filled(tensor.info.shape.rank() - 1, 1);
      block.push_back(blocks.size());
    }
    std::optional<Value> zero_points;
    if (blocks.zero_points() >= 0) zero_points = constant(blocks.zero_points());
    tensor.data = dequantized_blocks({tensor.info, tensor.data}, bits, block,
                                     constant(blocks.scales()), zero_points);
    tensor.info.type = DataType::float32;
  }

  // ---- Operators ----

  template <class Number>
  std::vector<double> read_numbers(const uint8_t* field, bool list) {
    if (!list) return {static_cast<double>(flatbuffers::ReadScalar<Number>(field))};
    return copy_as<double>(reinterpret_cast<const List<Number>*>(follow(field)));
  }

  static const uint8_t* follow(const uint8_t* field) {
    return field + flatbuffers::ReadScalar<flatbuffers::uoffset_t>(field);
  }

  void read_setting(const char* name, flatbuffers::TypeCode code, const uint8_t* field,
                    Settings& settings) {
    const bool list = code.is_repeating != 0;
    switch (code.base_type) {
      case flatbuffers::ET_STRING:
        return settings.set(name,
                            copy(reinterpret_cast<const flatbuffers::String*>(follow(field))));
      case flatbuffers::ET_FLOAT: return settings.set(name, read_numbers<float>(field, list));
      case flatbuffers::ET_INT: return settings.set(name, read_numbers<int32_t>(field, list));
      case flatbuffers::ET_LONG: return settings.set(name, read_numbers<int64_t>(field, list));
      default: return settings.set(name, read_numbers<uint8_t>(field, list));
    }
  }

  /// Copies one member of a union of options. The members that the schema lacks say nothing.
  void read_settings(const flatbuffers::TypeTable& members, int64_t member, const void* options,
                     Operator& node) {
    const std::span codes(members.values, members.num_elems);
    const auto found = std::ranges::find(codes, member);
    if (options == nullptr || member == 0 || found == codes.end()) return;
    const flatbuffers::TypeTable& type =
        *members.type_refs[members.type_codes[found - codes.begin()].sequence_ref]();
    const auto& table = *static_cast<const flatbuffers::Table*>(options);
    const auto end = flatbuffers::ReadScalar<flatbuffers::voffset_t>(table.GetVTable());
    size_t index = 0;
    for (size_t slot = flatbuffers::FieldIndexToOffset(0); slot < end; slot += 2, ++index) {
      if (!table.CheckField(slot)) continue;
      if (index >= type.num_elems) {
        node.has_unknown_option = true;
        return;
      }
      read_setting(type.names[index], type.type_codes[index], table.GetAddressOf(slot),
                   node.settings);
    }
  }

  void read_custom_settings(const wire::Operator& source, Operator& node) {
    const std::span<const std::byte> bytes = locate(
        source.custom_options(), source.custom_options_offset(), source.custom_options_size());
    charge(bytes.size());
    node.custom_options.assign(bytes.begin(), bytes.end());
    const CustomAttributes attributes = read_custom_options(node.custom_options);
    for (const auto& [name, words] : attributes.strings) node.settings.set(name, words);
    for (const auto& [name, tensor] : attributes.tensors) {
      std::vector<double> numbers(tensor.size());
      load_elements(tensor.type(), tensor.bytes().data(), numbers);
      node.settings.set(name, std::move(numbers));
    }
  }

  Declarations resolve(const List<int32_t>* indices, const Declarations& all, bool optional) {
    Declarations tensors;
    for (const int32_t index : copy_as<int32_t>(indices)) {
      check_model(index >= (optional ? -1 : 0) && index < std::ssize(all), "there is no tensor {}",
                  index);
      tensors.push_back(index < 0 ? nullptr : all[index]);
    }
    return tensors;
  }

  /// A program copies the names of these.
  Declarations named(Declarations tensors) {
    for (const Declaration* tensor : tensors) charge(tensor == nullptr ? 0 : tensor->name.size());
    return tensors;
  }

  Operator read_operator(const wire::Operator& source, const Declarations& all) {
    charge(sizeof(Operator));
    const wire::Code& code = element(model_.codes(), source.code(), "operator code");
    const auto builtin = std::max(code.builtin(), static_cast<wire::Builtin>(code.short_builtin()));
    Operator node{.custom = builtin == wire::Builtin::CUSTOM,
                  .version = code.version(),
                  .inputs = resolve(source.inputs(), all, true),
                  .outputs = named(resolve(source.outputs(), all, true)),
                  .intermediates = resolve(source.intermediates(), all, true)};
    node.name = node.custom ? copy(code.custom()) : wire::EnumNameBuiltin(builtin);
    if (node.name.empty()) node.name = text("operator {}", static_cast<int>(builtin));
    if (node.custom) {
      read_custom_settings(source, node);
      return node;
    }
    read_settings(*wire::OptionsTypeTable(), static_cast<int64_t>(source.options_type()),
                  source.options(), node);
    read_settings(*wire::MoreOptionsTypeTable(), static_cast<int64_t>(source.more_options_type()),
                  source.more_options(), node);
    return node;
  }

  // ---- Graphs ----

  void read_subgraph(const wire::Subgraph& source) {
    Declarations& all = tensors_.emplace_back();
    const size_t first = structure_->tensors.size();
    for (size_t i = 0; i < length_of(source.tensors()); ++i) {
      all.push_back(&structure_->tensors.emplace_back(read_tensor(*source.tensors()->Get(i))));
      structure_->tensors.back().index = static_cast<int>(i);
    }
    for (size_t i = 0; i < all.size(); ++i) {
      const wire::Blocks* blocks = blocks_of(*source.tensors()->Get(i));
      if (blocks == nullptr || !all[i]->refusal.empty()) continue;
      const int packed_bits =
          stored_types[static_cast<uint8_t>(source.tensors()->Get(i)->type())].packed_bits;
      read_blocks(*blocks, source, all, packed_bits != 0 ? packed_bits : 8,
                  structure_->tensors[first + i]);
    }
    Subgraph subgraph{named(resolve(source.inputs(), all, false)),
                      named(resolve(source.outputs(), all, false))};
    for (size_t i = 0; i < length_of(source.operators()); ++i) {
      subgraph.operators.push_back(read_operator(*source.operators()->Get(i), all));
    }
    subgraph.tensors = all;
    structure_->subgraphs.push_back(std::move(subgraph));
  }

  std::vector<Signature::Alias> read_aliases(const Tables<wire::Alias>* source,
                                             const Declarations& all) {
    std::vector<Signature::Alias> aliases;
    for (const wire::Alias* alias : items_of(source)) {
      check_model(alias->tensor() < all.size(), "there is no tensor {}", alias->tensor());
      aliases.push_back({copy(alias->name()), all[alias->tensor()]});
    }
    return aliases;
  }

  void read_signature(const wire::Signature& source) {
    check_model(source.subgraph() < tensors_.size(), "there is no subgraph {}", source.subgraph());
    const Declarations& all = tensors_[source.subgraph()];
    structure_->signatures.push_back({copy(source.name()), source.subgraph(),
                                      read_aliases(source.inputs(), all),
                                      read_aliases(source.outputs(), all)});
  }

  std::shared_ptr<const ModelFile> file_;
  const wire::Model& model_;
  std::span<const std::span<const std::byte>> external_;
  /// Nothing tells whether another load has the same memory.
  Key borrowed_ = Key::unique();
  std::shared_ptr<Structure> structure_ = std::make_shared<Structure>();
  /// By subgraph.
  std::vector<Declarations> tensors_;
};

}  // namespace

std::shared_ptr<const Structure> read_structure(
    const std::shared_ptr<const ModelFile>& file,
    std::span<const std::span<const std::byte>> external_buffers) {
  return Reader(file, external_buffers).read();
}

}  // namespace ulna::tflite
