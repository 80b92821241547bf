#include <gmock/gmock.h>

#include <ulna/error.hpp>

#include "ops/op.hpp"

// A saved model can give these operators anything, so their shape rules are all that protects them.

namespace ulna {
namespace {

using enum DataType;

/// Operands that the operator takes.
struct RareCase {
  Op op;
  std::vector<TensorInfo> inputs;
  std::optional<Encoding> encoding{};
};

std::vector<RareCase> rare_cases() {
  const Quantization half(0.5F, 0);
  const TensorInfo one{float32, {1}};
  return {
      {op::Bitcast{}, {{int8, {3, 4}}}, Encoding{int32}},
      {op::CheckDistinct{}, {{int32, {2, 1}}}},
      {op::CheckRange{0, 7}, {{int64, {3}}}, Encoding{int8}},
      {op::Detect{.limit = 2, .classes_per_box = 3},
       {{float32, {1, 5, 4}},
        {float32, {4}},
        {float32, {5, 4}},
        {float32, {1, 5, 2}},
        {float32, {1, 5, 1}}}},
      {op::Determinant{}, {{float32, {2, 3, 3}}}},
      {op::Gru{.recurrence = {.bidirectional = true, .has_lengths = true},
               .linear_before_reset = true},
       {{float32, {2, 1, 12}},
        {float32, {12, 2}},
        {float32, {1, 4}},
        {float32, {4}},
        {int32, {1}}}},
      {op::LeadingZeros{}, {{int32, {3}}}},
      {op::LookupPair{}, {{int8, {3}}, {uint8, {3}}, {int8, {256, 256}}}},
      {op::Lstm{.recurrence = {.quantized = true}, .has_peepholes = true, .projects = true},
       {{float32, {2, 1, 8}},
        {int8, {8, 3}, half},
        {float32, {1, 3}},
        {float32, {1, 2}},
        {float32, {8}},
        {int8, {3, 2}, half},
        {float32, {3}}}},
      {op::PoolRegions{.kind = op::PoolRegions::Kind::sampled_average},
       {{float32, {1, 3, 3, 2}}, {float32, {2, 4}}, {int64, {2}}}},
      {op::QuantizedDivide{}, {{int16, {3}, half}, {int16, {3}, half}}},
      {op::QuantizedL2Normalize{}, {{uint8, {2, 3}, half}}},
      {op::QuantizedLstm{.normalizes = true},
       {{int32, {2, 1, 8}},
        {int8, {1, 3}, half},
        {int16, {1, 2}, {0x1p-11F, 0}},
        {int8, {8, 3}},
        {int16, {8}},
        {int16, {8}},
        {int32, {8}},
        {float32, {4, 4}},
        {int8, {3, 2}},
        {int32, {3}}}},
      {op::QuantizedProduct{}, {{int8, {2, 3}, half}}},
      {op::QuantizedSvdf{},
       {{int16, {2, 3, 4}, half}, {int16, {3, 4}, half}, {int32, {3}}},
       Encoding{int8, half}},
      {op::StatedRescale{.run = 2}, {{int32, {2, 3}}, {int64, {2, 4}}}, Encoding{int8}},
      {op::SuppressOverlaps{2}, {{float32, {1, 3, 4}}, {float32, {1, 2, 3}}, one, one, one}},
      {op::Svdf{}, {{float32, {2, 3, 4}}, {float32, {3, 4}}, {float32, {3}}, {float32, {2, 6}}}},
      {op::Unique{}, {{float32, {3, 2}}}},
      {op::Warp{}, {{float32, {1, 2, 2, 3}}, {float32, {1, 2, 3, 2}}}},
  };
}

/// Whether the shape rule accepts the case. If it does, evaluation must stay within its tensors,
/// which the sanitizers check, and may refuse only their values.
bool accepts_and_runs(const RareCase& given, std::byte fill) {
  std::vector<const TensorInfo*> infos;
  std::vector<Tensor> inputs;
  for (const TensorInfo& info : given.inputs) {
    infos.push_back(&info);
    std::ranges::fill(inputs.emplace_back(info).mutable_bytes(), fill);
  }
  std::vector<Tensor> outputs;
  try {
    for (const TensorInfo& info : given.op.infer_tensors(infos, given.encoding))
      outputs.emplace_back(info);
  } catch (const Error& error) {
    EXPECT_THAT(error.kind(), testing::AnyOf(ErrorKind::invalid_model, ErrorKind::unsupported));
    return false;
  }
  try {
    given.op.evaluate(Context(), inputs, outputs);
  } catch (const Error& error) {
    EXPECT_EQ(error.kind(), ErrorKind::invalid_argument);
    EXPECT_THAT(error.what(), testing::ContainsRegex("must be from|twice|region"));
  }
  return true;
}

std::vector<TensorInfo> damaged_forms(const TensorInfo& info) {
  std::vector<TensorInfo> forms{{info.type, {}, info.quantization}};
  for (const DataType type : {int8, int64, uint64, float64}) forms.push_back({type, info.shape});
  for (int axis = 0; axis < info.shape.rank(); ++axis) {
    for (const int64_t extent : {int64_t{0}, info.shape[axis] + 1}) {
      forms.emplace_back(info).shape[axis] = extent;
    }
  }
  return forms;
}

TEST(RareOperators, RefuseOrSurviveDamagedOperands) {
  for (const RareCase& sound : rare_cases()) {
    SCOPED_TRACE(sound.op.title());
    for (const std::byte fill : {std::byte{0}, std::byte{0x7F}, std::byte{0x80}, std::byte{0xFF}}) {
      EXPECT_TRUE(accepts_and_runs(sound, fill));
      for (size_t i = 0; i < sound.inputs.size(); ++i) {
        RareCase damaged = sound;
        for (const TensorInfo& form : damaged_forms(sound.inputs[i])) {
          damaged.inputs[i] = form;
          accepts_and_runs(damaged, fill);
        }
        damaged = sound;
        damaged.inputs.resize(i);
        accepts_and_runs(damaged, fill);
      }
    }
  }
}

TEST(RareOperators, RefuseOrSurviveDamagedAttributes) {
  for (const RareCase& sound : rare_cases()) {
    for (const Attribute& attribute : sound.op.attributes()) {
      if (!std::holds_alternative<int64_t>(attribute.value)) continue;
      SCOPED_TRACE(attribute.name);
      for (const int64_t value : {int64_t{INT32_MIN}, int64_t{-1}, int64_t{0}, INT64_MAX}) {
        RareCase damaged = sound;
        try {
          damaged.op = sound.op.with({attribute.name, value});
        } catch (const Error&) {
          continue;
        }
        accepts_and_runs(damaged, std::byte{0});
      }
    }
  }
}

}  // namespace
}  // namespace ulna
