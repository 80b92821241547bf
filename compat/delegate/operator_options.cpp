#include "operator_options.hpp"

#include <algorithm>
#include <cstring>

#include "base/arithmetic.hpp"
#include "base/fail.hpp"

namespace ulna::delegate {
namespace {

using enum wire::Builtin;
using Table = wire::Options;

/// `members` has a letter for each of the struct's, up to the last that changes a result:
///   i  an int or a float         b  a bool
///   e  an enum                   p  an enum that counts from 1, where the file's counts from 0
///   l  eight ints, and then how many are in use
struct Layout {
  wire::Builtin code;
  Table table = Table::NONE;
  std::string_view members{};
  /// The field of the table for each member, if they aren't in order.
  std::string_view fields = "0123456";
};

constexpr auto layouts = std::to_array<Layout>({
    {CONV_2D, Table::Conv, "piieii"},
    {CONV_3D, Table::Conv3d, "piiiiiie", "02316754"},
    {CONV_3D_TRANSPOSE, Table::Conv3d, "piiiiiie", "02316754"},
    {DEPTHWISE_CONV_2D, Table::Depthwise, "piiieii"},
    {TRANSPOSE_CONV, Table::TransposeConv, "piie"},
    {AVERAGE_POOL_2D, Table::Pool, "piiiie"},
    {MAX_POOL_2D, Table::Pool, "piiiie"},
    {L2_POOL_2D, Table::Pool, "piiiie"},
    {FULLY_CONNECTED, Table::FullyConnected, "eebb"},
    {BATCH_MATMUL, Table::BatchMatMul, "bb"},
    {RESIZE_BILINEAR, Table::Bilinear, "bb", "23"},
    {RESIZE_NEAREST_NEIGHBOR, Table::Nearest, "bb"},
    {SVDF, Table::Svdf, "ieb"},
    {RNN, Table::Rnn, "eb"},
    {UNIDIRECTIONAL_SEQUENCE_RNN, Table::SequenceRnn, "beb"},
    {BIDIRECTIONAL_SEQUENCE_RNN, Table::BidirectionalRnn, "bebb"},
    {LSTM, Table::Lstm, "eiieb"},
    {UNIDIRECTIONAL_SEQUENCE_LSTM, Table::SequenceLstm, "eiibbb"},
    {BIDIRECTIONAL_SEQUENCE_LSTM, Table::BidirectionalLstm, "eiibbb"},
    {ADD, Table::Add, "eb"},
    {SUB, Table::Sub, "eb"},
    {MUL, Table::Mul, "e"},
    {DIV, Table::Div, "e"},
    {L2_NORMALIZATION, Table::L2Normalization, "e"},
    {SOFTMAX, Table::Softmax, "i"},
    {LEAKY_RELU, Table::LeakyRelu, "i"},
    {GELU, Table::Gelu, "b"},
    {LOCAL_RESPONSE_NORMALIZATION, Table::LocalResponse, "iiii"},
    {FAKE_QUANT, Table::FakeQuant, "iiib"},
    {MEAN, Table::Reduce, "b"},
    {SUM, Table::Reduce, "b"},
    {REDUCE_PROD, Table::Reduce, "b"},
    {REDUCE_MAX, Table::Reduce, "b"},
    {REDUCE_MIN, Table::Reduce, "b"},
    {REDUCE_ANY, Table::Reduce, "b"},
    {REDUCE_ALL, Table::Reduce, "b"},
    {CUMSUM, Table::Cumsum, "bb"},
    {CONCATENATION, Table::Concatenation, "ie"},
    {RESHAPE, Table::Reshape, "l"},
    {SQUEEZE, Table::Squeeze, "l"},
    {SPACE_TO_DEPTH, Table::SpaceToDepth, "i"},
    {DEPTH_TO_SPACE, Table::DepthToSpace, "i"},
    {GATHER, Table::Gather, "ii"},
    {PACK, Table::Pack, "ii"},
    {UNPACK, Table::Unpack, "ii"},
    {ONE_HOT, Table::OneHot, "i"},
    {MIRROR_PAD, Table::MirrorPad, "p"},
    {REVERSE_SEQUENCE, Table::ReverseSequence, "ii"},
    {STRIDED_SLICE, Table::StridedSlice, "iiiiib"},
    // The options of these only repeat what their tensors say.
    {ARG_MAX},
    {ARG_MIN},
    {CAST},
    {SHAPE},
    {SPARSE_TO_DENSE},
    {SPLIT},
    {SPLIT_V},
    {UNIQUE},
});

/// A struct whose last member came after TensorFlow Lite 2.3, and before LiteRT 1.1. A converter
/// raises the operator to `version` whenever that member has another value than its default.
struct LateMember {
  wire::Builtin code;
  int32_t version;
};

constexpr auto late_members = std::to_array<LateMember>({
    {ADD, 3},                           // pot_scale_int16
    {SUB, 5},                           // pot_scale_int16
    {GATHER, 5},                        // batch_dims
    {STRIDED_SLICE, 8},                 // offset
    {TRANSPOSE_CONV, 4},                // activation
    {UNIDIRECTIONAL_SEQUENCE_LSTM, 4},  // diagonal_recurrent_tensors
});

/// FULLY_CONNECTED's struct from `quant_spec_version` on.
struct FullyConnectedOptions {
  std::array<int32_t, 4> earlier;
  const uint8_t* quant_spec;
  int32_t quant_spec_size;
};

std::string_view members_present(const Layout& layout, const HostOptions& options) {
  const auto* late = std::ranges::find(late_members, options.code, &LateMember::code);
  const bool has_all =
      late == late_members.end() || options.from_litert || options.version >= late->version;
  return layout.members.substr(0, layout.members.size() - (has_all ? 0 : 1));
}

int32_t int_at(const std::byte* place) {
  int32_t value = 0;
  std::memcpy(&value, place, sizeof value);
  return value;
}

bool has_quant_spec(const HostOptions& options) {
  return options.code == FULLY_CONNECTED && options.version >= quant_spec_version &&
         int_at(options.data + offsetof(FullyConnectedOptions, quant_spec_size)) != 0;
}

flatbuffers::Offset<void> write_list(const std::byte* options,
                                     flatbuffers::FlatBufferBuilder& builder) {
  std::array<int32_t, 8> values{};
  std::memcpy(values.data(), options, sizeof values);
  const auto list =
      builder.CreateVector(values.data(), std::clamp(int_at(options + sizeof values), 0, 8));
  const flatbuffers::uoffset_t start = builder.StartTable();
  builder.AddOffset(flatbuffers::FieldIndexToOffset(0), list);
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
  const auto* layout = std::ranges::find(layouts, options.code, &Layout::code);
  check_supported(layout != layouts.end(), "the delegate can't read its options");
  check_supported(!has_quant_spec(options), "it has a quant_spec, which Ulna doesn't implement");
  if (layout->members == "l") return {layout->table, write_list(options.data, builder)};

  const std::string_view members = members_present(*layout, options);
  const flatbuffers::uoffset_t start = builder.StartTable();
  size_t offset = 0;
  for (size_t i = 0; i < members.size(); ++i) {
    const char kind = members[i];
    const flatbuffers::voffset_t field = flatbuffers::FieldIndexToOffset(layout->fields[i] - '0');
    if (kind == 'b') {
      builder.AddElement(field, std::to_integer<uint8_t>(options.data[offset++]));
      continue;
    }
    offset = round_up(offset, sizeof(int32_t));
    const int32_t value = int_at(options.data + offset);
    offset += sizeof value;
    kind == 'i' ? builder.AddElement(field, value)
                : builder.AddElement(field, static_cast<int8_t>(value - (kind == 'p' ? 1 : 0)));
  }
  return {layout->table, builder.EndTable(start)};
}

}  // namespace ulna::delegate
