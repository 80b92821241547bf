#include "formats/tosa/reader.hpp"

#include <algorithm>
#include <cstring>

#include <tosa_generated.h>

#include "base/arithmetic.hpp"
#include "base/data_type.hpp"
#include "base/fail.hpp"
#include "base/hash_map.hpp"
#include "formats/common/flat_buffers.hpp"
#include "formats/tosa/rules.hpp"

namespace ulna::tosa {
namespace {

using flat::items_of;
using flat::List;
using flat::Tables;
using flat::view_of;
using Bytes = std::span<const std::byte>;

constexpr int most_axes = 6;
constexpr std::string_view damaged =
    "the TOSA file is truncated or damaged; download or export the model again";

Bytes bytes_of(const List<uint8_t>* data) {
  return data ? std::as_bytes(std::span(data->data(), data->size())) : Bytes();
}

Shape shape_of(const List<int32_t>* list) {
  Shape shape;
  for (uint32_t i = 0; list && i < list->size(); ++i) shape.push_back(list->Get(i));
  return shape;
}

/// The one called "main", or else the only one.
template <class Table>
const Table& main_of(const Tables<Table>* tables, std::string_view kind) {
  const std::vector<const Table*> items = items_of(tables);
  for (const Table* item : items) {
    if (view_of(item->name()) == "main" || items.size() == 1) return *item;
  }
  fail(ErrorKind::invalid_model, "it has no {} called \"main\"", kind);
}

/// Why a type can't be used, or nothing if it can.
std::string_view objection_to(Type type) {
  switch (type) {
    case Type::int4: return "needs the extension EXT-INT4";
    case Type::bfloat16: return "needs the extension EXT-BF16";
    case Type::float8_e4m3: return "needs the extension EXT-FP8E4M3";
    case Type::float8_e5m2: return "needs the extension EXT-FP8E5M2";
    default: return type < Type::boolean || type > Type::shape ? "is not in TOSA 1.0" : "";
  }
}

Constant unpacked_int48(const Constant& packed) {
  constexpr size_t size = 6;
  const auto fill = [packed](const Context& context, std::span<std::byte> memory) {
    const Buffer source = packed.get(context);
    for (size_t i = 0; i < packed.size() / size; ++i) {
      int64_t value = 0;
      std::memcpy(reinterpret_cast<std::byte*>(&value) + 2, &source.bytes[i * size], size);
      value >>= 16;
      std::memcpy(&memory[i * sizeof value], &value, sizeof value);
    }
  };
  return Constant::derived(packed.key().with("int48"), packed.size() / size * 8, fill);
}

/// Puts each operator after those that it reads, which files needn't do.
void sort_operators(Block& block) {
  std::vector<bool> written(block.tensors.size());
  const auto write = [&](int tensor) {
    check_model(!written[tensor], "tensor {:?} has two sources", block.tensors[tensor].name);
    written[tensor] = true;
  };
  std::ranges::for_each(block.inputs, write);

  std::vector<Operator> sorted;
  std::vector<std::vector<size_t>> waiters(block.tensors.size());
  std::vector<int> missing(block.operators.size());
  std::vector<size_t> ready;
  for (size_t next = 0; next < block.operators.size(); ++next) {
    for (const int input : block.operators[next].inputs) {
      if (written[input]) continue;
      waiters[input].push_back(next);
      ++missing[next];
    }
    if (missing[next] == 0) ready.push_back(next);
    while (!ready.empty()) {
      sorted.push_back(std::move(block.operators[ready.back()]));
      ready.pop_back();
      for (const int output : sorted.back().outputs) {
        write(output);
        for (const size_t waiter : waiters[output]) {
          if (--missing[waiter] == 0) ready.push_back(waiter);
        }
      }
    }
  }
  for (const int output : block.outputs) waiters[output].push_back(0);
  for (size_t tensor = 0; tensor < waiters.size(); ++tensor) {
    check_model(written[tensor] || waiters[tensor].empty(),
                "tensor {:?} is never computed, or depends on itself", block.tensors[tensor].name);
  }
  block.operators = std::move(sorted);
}

class Reader {
 public:
  Reader(const std::shared_ptr<const ModelFile>& file, Refusals& refusals)
      : file_(file),
        refusals_(refusals),
        start_(reinterpret_cast<const uint8_t*>(file->bytes().data())),
        verifier_(flat::verifier_of(file->bytes())) {}

  Block read() && {
    check_version();
    const stored::Block& main =
        main_of(main_of(root<stored::File>().regions(), "region").blocks(), "block");
    for (const stored::Tensor* tensor : items_of(main.tensors())) declare(*tensor);
    for (const stored::ShapeValue* shape : items_of(main.shapes())) {
      declare(shape->name(), Type::shape, {shape->length()}, bytes_of(shape->data()));
    }
    block_.inputs = find_all(main.inputs());
    block_.outputs = find_all(main.outputs());
    for (const stored::Operator* op : items_of(main.operators())) add_operator(*op);
    if (refusals_.empty()) sort_operators(block_);
    return std::move(block_);
  }

 private:
  template <class Table>
  const Table& root() {
    check_model(verifier_.VerifyBuffer<Table>(), "{}", damaged);
    return *flatbuffers::GetRoot<Table>(start_);
  }

  void check_version() {
    const stored::Version& version = *root<stored::Header>().version();
    check_supported(version.first() == 1 && version.second() == 0,
                    "this is TOSA {}.{}.{}{}, and Ulna reads TOSA 1.0; export the model for that",
                    version.first(), version.second(), version.patch(),
                    std::string_view(version.draft() ? " (draft)" : ""));
  }

  void declare(const stored::Tensor& tensor) {
    Bytes data = bytes_of(tensor.data());
    if (tensor.offset() > 1) {
      const Bytes all = file_->bytes();
      check_model(tensor.offset() <= all.size() && tensor.size() <= all.size() - tensor.offset(),
                  "{}", damaged);
      data = all.subspan(tensor.offset(), tensor.size());
    }
    const auto type = static_cast<Type>(tensor.type());
    const Shape shape = shape_of(tensor.shape());
    if (!objection_to(type).empty())
      refusals_.add(to_string(type), std::string(objection_to(type)));
    if (shape.rank() > most_axes) {
      refusals_.add(text("a tensor with {} axes", shape.rank()), "is beyond level 8K");
    }
    if (tensor.variable()) refusals_.add("a variable", "needs the extension EXT-VARIABLE");
    if (tensor.unranked() || std::ranges::count(shape, free_extent) > 0) {
      refusals_.add("a tensor of unknown shape", "TOSA 1.0 needs every extent");
    } else {
      check_model(std::ranges::all_of(shape, [](int64_t extent) { return extent > 0; }),
                  "tensor {:?} has shape {}, but extents must be positive", view_of(tensor.name()),
                  shape);
    }
    declare(tensor.name(), type, shape, data);
  }

  void declare(const flatbuffers::String* name, Type type, const Shape& shape, Bytes data) {
    copier_.charge(view_of(name).size());
    const bool fresh =
        indices_.try_emplace(view_of(name), static_cast<int>(block_.tensors.size())).second;
    check_model(fresh, "two tensors are called {:?}", view_of(name));
    block_.tensors.push_back({std::string(view_of(name)), type, shape});
    data_.push_back(data);
  }

  std::vector<int> find_all(const Tables<flatbuffers::String>* names) {
    std::vector<int> found;
    for (const flatbuffers::String* name : items_of(names)) {
      copier_.charge(name->size() + sizeof(int));
      const auto index = indices_.find(view_of(name));
      if (index == indices_.end()) {
        fail(ErrorKind::invalid_model, "tensor {} is used but not declared", quote(view_of(name)));
      }
      found.push_back(index->second);
    }
    return found;
  }

  void add_operator(const stored::Operator& from) {
    Operator op{static_cast<Code>(from.code()), find_all(from.inputs()), find_all(from.outputs())};
    try {
      if (refusals_.empty() && is_constant(op.code)) {
        for (const int output : op.outputs) load_data(block_.tensors[output], data_[output]);
      }
      if (fields_of(op.code) != Fields::empty) read_attributes(from, op);
    } catch (const Error& error) {
      rethrow_at(describe(block_, op), error);
    }
    block_.operators.push_back(std::move(op));
  }

  /// Writers may pad the data, so it can be longer than the tensor needs.
  void load_data(Declaration& tensor, Bytes data) {
    const uint64_t needed = checked_mul(tensor.shape.elements(), stored_size(tensor.type));
    check_model(data.size() >= needed, "{}{} takes {} bytes, but has {}", tensor.type, tensor.shape,
                needed, data.size());
    data = data.first(to_size(needed));
    if (tensor.type == Type::boolean) {
      copier_.charge(needed);
      check_model(std::ranges::all_of(data, [](std::byte bits) { return bits <= std::byte{1}; }),
                  "a boolean is neither 0 nor 1");
    }
    const bool packed = tensor.type == Type::int48;
    tensor.data = data.empty()
                      ? Constant::copy_of(data)
                      : Constant::stored(file_, data, packed ? 1 : stored_size(tensor.type));
    if (packed) tensor.data = unpacked_int48(tensor.data);
  }

  template <class Table>
  const Table& fields(const stored::Operator& op) {
    check_model(op.attributes() != nullptr && op.tag() == op.code(), "its attributes are missing");
    const auto* table = reinterpret_cast<const Table*>(op.attributes());
    check_model(table->Verify(verifier_), "{}", damaged);
    return *table;
  }

  /// A clamp's limit is one element of its result's type.
  double read_limit(const Operator& op, const List<uint8_t>* stored) const {
    if (!refusals_.empty() || op.outputs.empty()) return 0;
    const DataType type = storage_of(block_.tensors[op.outputs[0]].type);
    check_model(bytes_of(stored).size() >= size_of(type), "a limit is missing");
    double limit = 0;
    if (type != DataType::boolean)
      load_elements(type, bytes_of(stored).data(), std::span(&limit, 1));
    return limit;
  }

  template <class Table>
  static Attributes window_of(const Table& table) {
    Attributes window{.stride = shape_of(table.stride()), .pad = shape_of(table.pad())};
    if constexpr (requires { table.kernel(); }) window.kernel = shape_of(table.kernel());
    if constexpr (requires { table.dilation(); }) window.dilation = shape_of(table.dilation());
    if constexpr (requires { table.accumulator(); }) {
      window.accumulator = Type{table.accumulator()};
    } else {
      window.nan_mode = NanMode{table.nan_mode()};
    }
    return window;
  }

  void read_attributes(const stored::Operator& from, Operator& op) {
    Attributes& to = op.attributes;
    switch (fields_of(op.code)) {
      case Fields::empty: break;
      case Fields::axis: {
        const auto& table = fields<stored::Axis>(from);
        to = {.axis = table.axis(), .nan_mode = NanMode{table.nan_mode()}};
        break;
      }
      case Fields::average_pool: to = window_of(fields<stored::AveragePool>(from)); break;
      case Fields::max_pool: to = window_of(fields<stored::MaxPool>(from)); break;
      case Fields::conv: to = window_of(fields<stored::Conv>(from)); break;
      case Fields::transposed_conv: to = window_of(fields<stored::TransposedConv>(from)); break;
      case Fields::clamp: {
        const auto& table = fields<stored::Clamp>(from);
        to.bounds = {read_limit(op, table.min()), read_limit(op, table.max())};
        to.nan_mode = NanMode{table.nan_mode()};
        break;
      }
      case Fields::shift: to.round = fields<stored::Shift>(from).round(); break;
      case Fields::extremum:
        to.nan_mode = NanMode{fields<stored::Extremum>(from).nan_mode()};
        break;
      case Fields::transpose: to.order = shape_of(fields<stored::Transpose>(from).order()); break;
      case Fields::resize: to.mode = ResizeMode{fields<stored::Resize>(from).mode()}; break;
      case Fields::rescale: {
        const auto& table = fields<stored::Rescale>(from);
        to = {.scale32 = table.scale32(),
              .rounding = RoundingMode{table.rounding()},
              .per_channel = table.per_channel(),
              .input_unsigned = table.input_unsigned(),
              .output_unsigned = table.output_unsigned()};
        break;
      }
      case Fields::custom: {
        const auto& table = fields<stored::Custom>(from);
        const Bytes options = bytes_of(table.options());
        to.name = text("{}:{}", view_of(table.domain()), view_of(table.name()));
        to.options.assign(options.begin(), options.end());
        copier_.charge(to.name.size() + options.size());
      }
    }
  }

  const std::shared_ptr<const ModelFile>& file_;
  Refusals& refusals_;
  const uint8_t* start_;
  flatbuffers::Verifier verifier_;
  Block block_;
  HashMap<std::string_view, int> indices_;
  /// For each tensor, what the file holds for it.
  std::vector<Bytes> data_;
  flat::Copier copier_{file_->bytes().size()};
};

}  // namespace

Block read_block(const std::shared_ptr<const ModelFile>& file, Refusals& refusals) {
  return Reader(file, refusals).read();
}

}  // namespace ulna::tosa
