#include "files/scaling.hpp"

#include <algorithm>
#include <cmath>

#include "base/data_type.hpp"
#include "base/fail.hpp"
#include "base/parse.hpp"

namespace ulna::cli {
namespace {

struct Choice {
  PixelScaling scaling;
  std::string_view meaning;
};

std::vector<Choice> choices() {
  return {{{.deviation = {255}, .name = "unit"}, "0 to 1"},
          {{.mean = {127.5}, .deviation = {127.5}, .name = "signed"}, "-1 to 1"},
          {{.name = "raw"}, "as stored: 0 to 255, or to 65535 in a 16-bit image"},
          {{.mean = {123.675, 116.28, 103.53},
            .deviation = {58.395, 57.12, 57.375},
            .name = "imagenet"},
           "by ImageNet's mean and deviation, as in torchvision"},
          {{.mean = {103.939, 116.779, 123.68}, .bgr = true, .name = "caffe"},
           "0 to 255 less ImageNet's mean, in BGR order"}};
}

double pick(const std::vector<double>& values, int channel, double otherwise) {
  return values.empty() ? otherwise : values[values.size() == 1 ? 0 : channel];
}

std::string listed(const std::vector<double>& values) {
  return values.size() == 1 ? join(values) : text("[{}]", join(values));
}

uint16_t highest_sample(const Image& image) {
  uint16_t highest = 0;
  for (int64_t i = 0; i < image.samples(); ++i) highest = std::max(highest, image.sample(i));
  return highest;
}

}  // namespace

std::optional<PixelScaling> named_scaling(const std::string& name) {
  for (const Choice& choice : choices()) {
    if (equals_in_any_case(name, choice.scaling.name)) {
      return choice.scaling;
    }
  }
  return std::nullopt;
}

std::string scaling_choices() {
  std::string lines;
  for (const auto& [scaling, meaning] : choices()) {
    lines += text("\n  --pixels {:8}  {}", scaling.name, meaning);
  }
  return lines;
}

Scaler::Scaler(const Image& image, const TensorInfo& info,
               const std::optional<PixelScaling>& chosen, FunctionRef<TensorMetadata()> metadata)
    : info_(info),
      channel_of_(info),
      scaling_(chosen.value_or(PixelScaling{})),
      samples_per_level_(image.full_scale() / 255.0) {
  // As in TFLite's own libraries, a uint8 input takes the pixels themselves.
  if (!chosen && info.type != DataType::uint8) use_metadata(metadata());
  if (!chosen && !from_metadata_) use_default(image);
  check_channels(image.channels);
  if (chosen) check_range(image);
  if (keeps_samples()) check_samples_fit(image);
}

void Scaler::use_metadata(const TensorMetadata& metadata) {
  scaling_.mean.assign(metadata.mean.begin(), metadata.mean.end());
  scaling_.deviation.assign(metadata.deviation.begin(), metadata.deviation.end());
  from_metadata_ = !keeps_samples();
}

void Scaler::use_default(const Image& image) {
  if (!is_8_bit(info_.type)) {
    check_argument(!is_float(info_.type) && !info_.quantization,
                   "the model's file doesn't say how to scale pixels for its {} input; choose as "
                   "the model was trained:{}\n  --mean M --std S   (pixel - M) / S",
                   info_.type, scaling_choices());
    return;
  }
  // Eight bits hold the pixel itself, whatever real number that stands for.
  info_.quantization = {};
  if (info_.type == DataType::int8) scaling_.mean = {128};
  if (!image.deep) return;
  if (keeps_samples()) scaling_.deviation = {1};
  const int highest = highest_sample(image);
  check_argument(highest == 0 || highest > UINT8_MAX,
                 "the 16-bit image's samples reach only {}, so it would be black in the 8 bits of "
                 "the input; save it with 8 bits",
                 highest);
}

void Scaler::check_channels(int channels) const {
  const std::string source = from_metadata_          ? "the model's metadata"
                             : scaling_.name.empty() ? "--mean or --std"
                                                     : text("--pixels {}", scaling_.name);
  for (const size_t count : {scaling_.mean.size(), scaling_.deviation.size()}) {
    check_argument(count <= 1 || count == channels,
                   "the input has {}, but {} is for {}; give --mean and --std one number, or one "
                   "for each channel",
                   counted(channels, "channel"), source, count);
  }
}

/// Catches a flag that can't have been meant for this image, or for this input.
void Scaler::check_range(const Image& image) const {
  const auto beyond_8_bits = [](double value) { return value > 256; };
  check_argument(!image.deep || (std::ranges::none_of(scaling_.mean, beyond_8_bits) &&
                                 std::ranges::none_of(scaling_.deviation, beyond_8_bits)),
                 "--mean and --std apply to pixels of 0 to 255, even in a 16-bit image; divide "
                 "both by 257, or give --pixels unit or --pixels raw");
  if (scaling_.name.empty() || is_float(info_.type)) return;
  if (keeps_samples() && !info_.quantization) return;

  constexpr double fewest_levels = 16;
  constexpr double least_share = 0.75;
  const double black = (*this)(0, 0, 0);
  const double white = (*this)(image.full_scale(), 0, 0);
  const double held =
      std::min(white, highest_value(info_.type)) - std::max(black, lowest_value(info_.type));
  check_argument(held >= std::max(fewest_levels, least_share * (white - black)),
                 "--pixels {} would store black as {} and white as {}, so the {} input would lose "
                 "much of the image; choose another scaling, or leave the flag out",
                 scaling_.name, black, white, info_.type);
}

void Scaler::check_samples_fit(const Image& image) const {
  if (info_.quantization) return;
  constexpr double highest_float16 = 65504;
  const double most = info_.type == DataType::float16 ? highest_float16 : highest_value(info_.type);
  const int highest = highest_sample(image);
  check_argument(highest <= most,
                 "the image's samples reach {}, which the {} input can't hold; scale them with "
                 "--mean and --std",
                 highest, info_.type);
}

double Scaler::operator()(uint16_t sample, int channel, int64_t index) const {
  const double pixel = keeps_samples() ? sample : sample / samples_per_level_;
  const double real =
      (pixel - pick(scaling_.mean, channel, 0)) / pick(scaling_.deviation, channel, 1);
  if (is_float(info_.type)) return real;
  const int64_t group = channel_of_(index);
  return std::nearbyint(real / info_.quantization.scale(group)) +
         info_.quantization.zero_point(group);
}

std::string Scaler::describe() const {
  const bool rescaled = samples_per_level_ > 1 && !keeps_samples();
  std::string formula = rescaled ? text("pixel / {}", samples_per_level_) : "pixel";
  if (!scaling_.mean.empty()) formula += " - " + listed(scaling_.mean);
  if (!scaling_.deviation.empty() && scaling_.deviation != std::vector{1.0}) {
    if (!scaling_.mean.empty()) formula = text("({})", formula);
    formula += " / " + listed(scaling_.deviation);
  }
  return text("value = {}{}{}", formula, info_.quantization ? ", quantised" : "",
              from_metadata_ ? ", as the model's file says" : "");
}

}  // namespace ulna::cli
