#include "operator_options.hpp"

#include <algorithm>
#include <cstring>
#include <initializer_list>

#include "base/arithmetic.hpp"
#include "base/fail.hpp"

namespace ulna::delegate {
namespace {

using namespace wire;
using enum Builtin;
using Table = wire::Options;
using Field = flatbuffers::voffset_t;

enum class MemberType : uint8_t {
  number,         ///< An `int` or a `float`.
  flag,           ///< A `bool`.
  choice,         ///< An `enum`, which is a byte in the file.
  choice_from_1,  ///< An `enum` that counts from 1, where the file's counts from 0.
  list,           ///< Eight `int`s, and then how many are in use. It is its struct's only member.
};
using enum MemberType;

/// Marks a member that came after TensorFlow Lite 2.3, and before LiteRT 1.1. A converter raises
/// the operator to `version` whenever that member has another value than its default.
struct Since {
  int32_t version = INT32_MIN;
};

/// A member of one of the host's C structs, with the field of the file's table that it came from.
struct Member {
  MemberType type;
  Field field;
  Since since{};
};

struct OptionsStruct {
  std::initializer_list<Builtin> operators;
  Table table = Table::NONE;
  /// In the struct's order, up to the last that changes a result.
  std::initializer_list<Member> members{};
};

// clang-format off
constexpr std::initializer_list<OptionsStruct> options_structs{
    {{CONV_2D}, Table::Conv, {{choice_from_1, Conv::VT_PADDING}, {number, Conv::VT_STRIDE_W},
     {number, Conv::VT_STRIDE_H}, {choice, Conv::VT_ACTIVATION}, {number, Conv::VT_DILATION_W},
     {number, Conv::VT_DILATION_H}}},
    {{CONV_3D, CONV_3D_TRANSPOSE}, Table::Conv3d, {{choice_from_1, Conv3d::VT_PADDING},
     {number, Conv3d::VT_STRIDE_W}, {number, Conv3d::VT_STRIDE_H}, {number, Conv3d::VT_STRIDE_D},
     {number, Conv3d::VT_DILATION_W}, {number, Conv3d::VT_DILATION_H},
     {number, Conv3d::VT_DILATION_D}, {choice, Conv3d::VT_ACTIVATION}}},
    {{DEPTHWISE_CONV_2D}, Table::Depthwise, {{choice_from_1, Depthwise::VT_PADDING},
     {number, Depthwise::VT_STRIDE_W}, {number, Depthwise::VT_STRIDE_H},
     {number, Depthwise::VT_MULTIPLIER}, {choice, Depthwise::VT_ACTIVATION},
     {number, Depthwise::VT_DILATION_W}, {number, Depthwise::VT_DILATION_H}}},
    {{TRANSPOSE_CONV}, Table::TransposeConv, {{choice_from_1, TransposeConv::VT_PADDING},
     {number, TransposeConv::VT_STRIDE_W}, {number, TransposeConv::VT_STRIDE_H},
     {choice, TransposeConv::VT_ACTIVATION, Since{4}}}},
    {{AVERAGE_POOL_2D, MAX_POOL_2D, L2_POOL_2D}, Table::Pool, {{choice_from_1, Pool::VT_PADDING},
     {number, Pool::VT_STRIDE_W}, {number, Pool::VT_STRIDE_H}, {number, Pool::VT_SIZE_W},
     {number, Pool::VT_SIZE_H}, {choice, Pool::VT_ACTIVATION}}},
    {{FULLY_CONNECTED}, Table::FullyConnected, {{choice, FullyConnected::VT_ACTIVATION},
     {choice, FullyConnected::VT_SHUFFLED}, {flag, FullyConnected::VT_KEEP_AXES},
     {flag, FullyConnected::VT_ASYMMETRIC}}},
    {{BATCH_MATMUL}, Table::BatchMatMul, {{flag, BatchMatMul::VT_TRANSPOSED_A},
     {flag, BatchMatMul::VT_TRANSPOSED_B}}},
    {{RESIZE_BILINEAR}, Table::Bilinear, {{flag, Bilinear::VT_ALIGN_CORNERS},
     {flag, Bilinear::VT_HALF_PIXEL}}},
    {{RESIZE_NEAREST_NEIGHBOR}, Table::Nearest, {{flag, Nearest::VT_ALIGN_CORNERS},
     {flag, Nearest::VT_HALF_PIXEL}}},
    {{SVDF}, Table::Svdf, {{number, Svdf::VT_RANK}, {choice, Svdf::VT_ACTIVATION},
     {flag, Svdf::VT_ASYMMETRIC}}},
    {{RNN}, Table::Rnn, {{choice, Rnn::VT_ACTIVATION}, {flag, Rnn::VT_ASYMMETRIC}}},
    {{UNIDIRECTIONAL_SEQUENCE_RNN}, Table::SequenceRnn, {{flag, SequenceRnn::VT_TIME_MAJOR},
     {choice, SequenceRnn::VT_ACTIVATION}, {flag, SequenceRnn::VT_ASYMMETRIC}}},
    {{BIDIRECTIONAL_SEQUENCE_RNN}, Table::BidirectionalRnn,
     {{flag, BidirectionalRnn::VT_TIME_MAJOR}, {choice, BidirectionalRnn::VT_ACTIVATION},
     {flag, BidirectionalRnn::VT_MERGED}, {flag, BidirectionalRnn::VT_ASYMMETRIC}}},
    {{LSTM}, Table::Lstm, {{choice, Lstm::VT_ACTIVATION}, {number, Lstm::VT_CELL_CLIP},
     {number, Lstm::VT_PROJECTION_CLIP}, {choice, Lstm::VT_BASIC}, {flag, Lstm::VT_ASYMMETRIC}}},
    {{UNIDIRECTIONAL_SEQUENCE_LSTM}, Table::SequenceLstm, {{choice, SequenceLstm::VT_ACTIVATION},
     {number, SequenceLstm::VT_CELL_CLIP}, {number, SequenceLstm::VT_PROJECTION_CLIP},
     {flag, SequenceLstm::VT_TIME_MAJOR}, {flag, SequenceLstm::VT_ASYMMETRIC},
     {flag, SequenceLstm::VT_DIAGONAL, Since{4}}}},
    {{BIDIRECTIONAL_SEQUENCE_LSTM}, Table::BidirectionalLstm,
     {{choice, BidirectionalLstm::VT_ACTIVATION}, {number, BidirectionalLstm::VT_CELL_CLIP},
     {number, BidirectionalLstm::VT_PROJECTION_CLIP}, {flag, BidirectionalLstm::VT_MERGED},
     {flag, BidirectionalLstm::VT_TIME_MAJOR}, {flag, BidirectionalLstm::VT_ASYMMETRIC}}},
    {{ADD}, Table::Add, {{choice, Sum::VT_ACTIVATION}, {flag, Sum::VT_POWER_OF_TWO, Since{3}}}},
    {{SUB}, Table::Sub, {{choice, Sum::VT_ACTIVATION}, {flag, Sum::VT_POWER_OF_TWO, Since{5}}}},
    {{MUL}, Table::Mul, {{choice, Activated::VT_ACTIVATION}}},
    {{DIV}, Table::Div, {{choice, Activated::VT_ACTIVATION}}},
    {{L2_NORMALIZATION}, Table::L2Normalization, {{choice, Activated::VT_ACTIVATION}}},
    {{SOFTMAX}, Table::Softmax, {{number, Softmax::VT_BETA}}},
    {{LEAKY_RELU}, Table::LeakyRelu, {{number, LeakyRelu::VT_ALPHA}}},
    {{GELU}, Table::Gelu, {{flag, Gelu::VT_APPROXIMATE}}},
    {{LOCAL_RESPONSE_NORMALIZATION}, Table::LocalResponse, {{number, LocalResponse::VT_RADIUS},
     {number, LocalResponse::VT_BIAS}, {number, LocalResponse::VT_ALPHA},
     {number, LocalResponse::VT_BETA}}},
    {{FAKE_QUANT}, Table::FakeQuant, {{number, FakeQuant::VT_MIN}, {number, FakeQuant::VT_MAX},
     {number, FakeQuant::VT_BITS}, {flag, FakeQuant::VT_NARROW}}},
    {{MEAN, SUM, REDUCE_PROD, REDUCE_MAX, REDUCE_MIN, REDUCE_ANY, REDUCE_ALL}, Table::Reduce,
     {{flag, Reduce::VT_KEEP_AXES}}},
    {{CUMSUM}, Table::Cumsum, {{flag, Cumsum::VT_EXCLUSIVE}, {flag, Cumsum::VT_REVERSE}}},
    {{CONCATENATION}, Table::Concatenation, {{number, Concatenation::VT_AXIS},
     {choice, Concatenation::VT_ACTIVATION}}},
    {{RESHAPE}, Table::Reshape, {{list, Reshape::VT_SHAPE}}},
    {{SQUEEZE}, Table::Squeeze, {{list, Squeeze::VT_AXES}}},
    {{SPACE_TO_DEPTH}, Table::SpaceToDepth, {{number, Block::VT_SIZE}}},
    {{DEPTH_TO_SPACE}, Table::DepthToSpace, {{number, Block::VT_SIZE}}},
    {{GATHER}, Table::Gather, {{number, Gather::VT_AXIS},
     {number, Gather::VT_BATCH_AXES, Since{5}}}},
    {{PACK}, Table::Pack, {{number, Stack::VT_COUNT}, {number, Stack::VT_AXIS}}},
    {{UNPACK}, Table::Unpack, {{number, Stack::VT_COUNT}, {number, Stack::VT_AXIS}}},
    {{ONE_HOT}, Table::OneHot, {{number, OneHot::VT_AXIS}}},
    {{MIRROR_PAD}, Table::MirrorPad, {{choice_from_1, MirrorPad::VT_SYMMETRIC}}},
    {{REVERSE_SEQUENCE}, Table::ReverseSequence, {{number, ReverseSequence::VT_TIME_AXIS},
     {number, ReverseSequence::VT_BATCH_AXIS}}},
    {{STRIDED_SLICE}, Table::StridedSlice, {{number, StridedSlice::VT_BEGIN_MASK},
     {number, StridedSlice::VT_END_MASK}, {number, StridedSlice::VT_ELLIPSIS_MASK},
     {number, StridedSlice::VT_NEW_AXIS_MASK}, {number, StridedSlice::VT_SHRINK_MASK},
     {flag, StridedSlice::VT_RELATIVE_END, Since{8}}}},
    // The options of these only repeat what their tensors say.
    {{ARG_MAX, ARG_MIN, CAST, SHAPE, SPARSE_TO_DENSE, SPLIT, SPLIT_V, UNIQUE}},
};
// clang-format on

/// FULLY_CONNECTED's struct from `quant_spec_version` on.
struct FullyConnectedOptions {
  std::array<int32_t, 4> earlier;
  const uint8_t* quant_spec;
  int32_t quant_spec_size;
};

int32_t int_at(const std::byte* place) {
  int32_t value = 0;
  std::memcpy(&value, place, sizeof value);
  return value;
}

bool has_quant_spec(const HostOptions& options) {
  return options.code == FULLY_CONNECTED && options.version >= quant_spec_version &&
         int_at(options.data + offsetof(FullyConnectedOptions, quant_spec_size)) != 0;
}

flatbuffers::Offset<void> write_list(const std::byte* options, Field field,
                                     flatbuffers::FlatBufferBuilder& builder) {
  std::array<int32_t, 8> values{};
  std::memcpy(values.data(), options, sizeof values);
  const auto items =
      builder.CreateVector(values.data(), std::clamp(int_at(options + sizeof values), 0, 8));
  const flatbuffers::uoffset_t start = builder.StartTable();
  builder.AddOffset(field, items);
  return builder.EndTable(start);
}

}  // namespace

bool is_litert(litert::Context& context) {
  // No host tells a delegate its version, but only these keep an external context of this kind.
  constexpr int32_t kind = litert::ExternalContext::buffers;
  if (context.get_external == nullptr || context.set_external == nullptr) return false;
  if (context.get_external(&context, kind) != nullptr) return true;
  litert::ExternalContext probe{.kind = kind};
  context.set_external(&context, kind, &probe);
  const bool kept = context.get_external(&context, kind) == &probe;
  context.set_external(&context, kind, nullptr);
  return kept;
}

StoredOptions write_options(const HostOptions& options, flatbuffers::FlatBufferBuilder& builder) {
  if (options.data == nullptr) return {};
  const auto* known = std::ranges::find_if(options_structs, [&](const OptionsStruct& candidate) {
    return std::ranges::count(candidate.operators, options.code) > 0;
  });
  check_supported(known != options_structs.end(), "the delegate can't read its options");
  check_supported(!has_quant_spec(options), "it has a quant_spec, which Ulna doesn't implement");
  const auto& [operators, table, members] = *known;
  if (members.size() == 1 && members.begin()->type == list) {
    return {table, write_list(options.data, members.begin()->field, builder)};
  }

  const flatbuffers::uoffset_t start = builder.StartTable();
  size_t offset = 0;
  for (const auto& [type, field, since] : members) {
    if (options.version < since.version && !options.from_litert) break;
    if (type == flag) {
      builder.AddElement(field, std::to_integer<uint8_t>(options.data[offset++]));
      continue;
    }
    offset = round_up(offset, sizeof(int32_t));
    const int32_t value = int_at(options.data + offset) - (type == choice_from_1 ? 1 : 0);
    offset += sizeof value;
    type == number ? builder.AddElement(field, value)
                   : builder.AddElement(field, static_cast<int8_t>(value));
  }
  return {table, builder.EndTable(start)};
}

}  // namespace ulna::delegate
