#include "formats/tosa/writer.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <ranges>

#include <tosa_generated.h>

#include "base/data_type.hpp"
#include "base/fail.hpp"

namespace ulna::tosa {
namespace {

using flatbuffers::Offset;
template <class Item>
using Written = Offset<flatbuffers::Vector<Item>>;

constexpr size_t data_alignment = 8;

template <class Enum>
uint32_t number(Enum value) {
  return static_cast<uint32_t>(value);
}

class Writer {
 public:
  Writer(const Context& context, const Block& block)
      : context_(context), block_(block), names_(block.tensors.size()) {}

  std::vector<std::byte> write() && {
    const auto inputs = names_of(block_.inputs);
    const auto outputs = names_of(block_.outputs);
    // Backwards, so that a result has been declared by now if anything needs it.
    std::vector<Offset<stored::Operator>> operators;
    for (const Operator& op : std::views::reverse(block_.operators)) {
      if (!names_[op.outputs[0]].IsNull()) operators.push_back(add_operator(op));
    }
    std::ranges::reverse(operators);

    const auto main = out_.CreateString("main");
    const auto operator_list = out_.CreateVector(operators);
    const auto tensors = out_.CreateVector(tensors_);
    const auto shapes = out_.CreateVector(shapes_);
    const auto block = CreateBlock(out_, main, operator_list, tensors, inputs, outputs, shapes);
    const auto region = CreateRegion(out_, main, out_.CreateVector(&block, 1));
    const auto regions = out_.CreateVector(&region, 1);
    out_.Finish(CreateFile(out_, stored::CreateVersion(out_, 1, 0, 0, false), regions), "TOSA");
    const auto bytes = std::as_bytes(std::span(out_.GetBufferPointer(), out_.GetSize()));
    return {bytes.begin(), bytes.end()};
  }

 private:
  Written<int32_t> list(const Shape& shape) {
    return out_.CreateVector(std::vector<int32_t>(shape.begin(), shape.end()));
  }

  /// The low `kept` bytes of each element of `size` bytes.
  Written<uint8_t> data(std::span<const std::byte> bytes, size_t size, size_t kept) {
    constexpr size_t largest_file = FLATBUFFERS_MAX_BUFFER_SIZE - (size_t{1} << 26);
    const size_t length = bytes.size() / size * kept;
    check_supported(out_.GetSize() + length < largest_file, "can't write a TOSA file of 2 GB");
    out_.ForceVectorAlignment(length, 1, data_alignment);
    uint8_t* to = nullptr;
    const Written<uint8_t> stored = out_.CreateUninitializedVector(length, &to);
    const size_t run = size == kept ? length : kept;
    for (size_t done = 0; done < length; done += run) {
      std::memcpy(to + done, &bytes[done / kept * size], run);
    }
    return stored;
  }

  Written<uint8_t> limit(const Operator& op, double value) {
    std::array<std::byte, data_alignment> bytes{};
    const DataType type = storage_of(block_.tensors[op.outputs[0]].type);
    store_elements(type, std::span<const double>(&value, 1), bytes.data());
    return data(bytes, 1, 1);
  }

  void declare(int index) {
    const Declaration& tensor = block_.tensors[index];
    const auto name = names_[index] = out_.CreateString(tensor.name);
    const Written<uint8_t> elements =
        tensor.data ? data(tensor.data.get(context_).bytes, size_of(storage_of(tensor.type)),
                           stored_size(tensor.type))
                    : Written<uint8_t>();
    if (tensor.type == Type::shape) {
      shapes_.push_back(stored::CreateShapeValue(out_, name, tensor.shape[0], elements));
    } else {
      tensors_.push_back(
          stored::CreateTensor(out_, name, list(tensor.shape), number(tensor.type), elements));
    }
  }

  Written<Offset<flatbuffers::String>> names_of(const std::vector<int>& tensors) {
    std::vector<Offset<flatbuffers::String>> names;
    for (const int tensor : tensors) {
      if (names_[tensor].IsNull()) declare(tensor);
      names.push_back(names_[tensor]);
    }
    return out_.CreateVector(names);
  }

  Offset<stored::Operator> add_operator(const Operator& op) {
    const auto inputs = names_of(op.inputs);
    const auto outputs = names_of(op.outputs);
    const Offset<stored::Empty> fields(attributes(op).o);
    return CreateOperator(out_, number(op.code), number(op.code), fields, inputs, outputs);
  }

  Offset<void> attributes(const Operator& op) {
    using namespace stored;
    const Attributes& a = op.attributes;
    // Made first and in a fixed order, so that every compiler writes the same bytes.
    const auto optional = [&](const Shape& shape) {
      return shape.rank() > 0 ? list(shape) : Written<int32_t>();
    };
    const Written<int32_t> kernel = optional(a.kernel);
    const Written<int32_t> stride = optional(a.stride);
    const Written<int32_t> pad = optional(a.pad);
    const uint32_t accumulator = number(a.accumulator);
    const uint32_t nan_mode = number(a.nan_mode);
    switch (fields_of(op.code)) {
      case Fields::empty: return CreateEmpty(out_).Union();
      case Fields::axis: return CreateAxis(out_, a.axis, nan_mode).Union();
      case Fields::average_pool:
        return CreateAveragePool(out_, kernel, stride, pad, accumulator).Union();
      case Fields::max_pool: return CreateMaxPool(out_, kernel, stride, pad, nan_mode).Union();
      case Fields::conv:
        return CreateConv(out_, pad, stride, list(a.dilation), false, accumulator).Union();
      case Fields::transposed_conv:
        return CreateTransposedConv(out_, pad, stride, false, accumulator).Union();
      case Fields::clamp: {
        const Written<uint8_t> min = limit(op, a.bounds.min);
        return CreateClamp(out_, min, limit(op, a.bounds.max), nan_mode).Union();
      }
      case Fields::shift: return CreateShift(out_, a.round).Union();
      case Fields::extremum: return CreateExtremum(out_, nan_mode).Union();
      case Fields::transpose: return CreateTranspose(out_, list(a.order)).Union();
      case Fields::resize: return CreateResize(out_, number(a.mode)).Union();
      case Fields::rescale:
        return CreateRescale(out_, a.scale32, number(a.rounding), a.per_channel, a.input_unsigned,
                             a.output_unsigned)
            .Union();
      case Fields::custom: break;
    }
    fail(ErrorKind::internal, "can't write a custom operator");
  }

  const Context& context_;
  const Block& block_;
  flatbuffers::FlatBufferBuilder out_;
  /// Null for tensors that have not been declared.
  std::vector<Offset<flatbuffers::String>> names_;
  std::vector<Offset<stored::Tensor>> tensors_;
  std::vector<Offset<stored::ShapeValue>> shapes_;
};

}  // namespace

std::vector<std::byte> write_block(const Context& context, const Block& block) {
  return Writer(context, block).write();
}

}  // namespace ulna::tosa
