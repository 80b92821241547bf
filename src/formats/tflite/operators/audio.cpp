#include <bit>
#include <cmath>
#include <numbers>

#include "formats/tflite/node.hpp"

// The front end of TensorFlow's speech models.

namespace ulna::tflite {
namespace {

using std::numbers::pi;

/// [samples, channels] -> [channels, frames, bins].
Term audio_spectrogram(const TfliteNode& node) {
  const int64_t size = node.settings.integer("window_size");
  const int64_t stride = node.settings.integer("stride");
  lower::require_rank(node.input(0).shape(), 2, "the sound");
  const Term x = node.input(0).transpose({1, 0});
  const Extent frames = x.extent(1) < size ? Extent(0) : (x.extent(1) - size) / stride + 1;
  const Term places =
      node.iota(frames, DataType::int64).unsqueeze(1) * stride + node.iota(size, DataType::int64);
  const Term hann =
      0.5 - (node.iota(size, DataType::float64) * (2 * pi / static_cast<double>(size)))
                    .apply(UnaryKind::cos) *
                0.5;
  const auto length = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(size)));
  const Term parts = (x.gather(1, places) * hann.cast(x.type()))
                         .pad(2, 0, length - size)
                         .unsqueeze(3)
                         .apply(op::Fourier{.one_sided = true, .real = true});
  const Term power = (parts * parts).sum(3).squeeze(3);
  return node.settings.flag("magnitude_squared") ? power : power.apply(UnaryKind::sqrt);
}

void check_spectrogram(const Operator& source) {
  check_model(source.settings.integer("window_size") >= 2 && source.settings.integer("stride") >= 1,
              "it needs a window_size of at least 2, and a stride of at least 1");
}

/// [bins, bands] of triangles, whose corners are evenly spaced in mels.
Term mel_filters(const TfliteNode& node, int64_t bins, int64_t bands) {
  const auto lowest = static_cast<double>(node.settings.integer("lower_frequency_limit"));
  const auto highest = static_cast<double>(node.settings.integer("upper_frequency_limit"));
  const int64_t rate = node.known_integer(1);
  check_model(bins >= 2 && rate > 0, "it can't have {} bins at {} samples a second", bins, rate);
  const double hertz_per_bin = 0.5 * static_cast<double>(rate) / static_cast<double>(bins - 1);
  const double first = std::floor(1.5 + lowest / hertz_per_bin);
  const double last = std::floor(highest / hertz_per_bin);
  check_model(last < static_cast<double>(bins), "{} Hz is above half of the sample rate, {}",
              highest, rate);

  const auto mels = [](double hertz) { return std::log1p(hertz / 700); };
  const double spacing = (mels(highest) - mels(lowest)) / static_cast<double>(bands + 1);
  const Term bin = node.iota(bins, DataType::float64).unsqueeze(1);
  const Term corner =
      ((bin * (hertz_per_bin / 700) + 1).apply(UnaryKind::log) - mels(lowest)) / spacing;
  const Term height =
      1 - (corner - (node.iota(bands, DataType::float64) + 1)).apply(UnaryKind::abs);
  return ((bin >= first) & (bin < last + 1))
      .select(height.clamp({.min = 0}), bin.scalar(0))
      .cast(DataType::float32);
}

/// A spectrogram of powers, and its sample rate -> [channels, frames, coefficients].
Term mfcc(const TfliteNode& node) {
  const int64_t bands = node.settings.integer("filterbank_channel_count");
  const Term x = node.input(0);
  lower::require_rank(x.shape(), 3, "the spectrogram");
  const Term energies =
      x.apply(UnaryKind::sqrt).apply(op::MatMul{}, {mel_filters(node, x.extent(2), bands)});
  const Term angles = (node.iota(bands, DataType::float64).unsqueeze(1) + 0.5) *
                      (pi / static_cast<double>(bands)) *
                      node.iota(node.settings.integer("dct_coefficient_count"), DataType::float64);
  const Term cosines = angles.apply(UnaryKind::cos) * std::sqrt(2 / static_cast<double>(bands));
  return energies.clamp({.min = 1e-12F})
      .apply(UnaryKind::log)
      .apply(op::MatMul{}, {cosines.cast(x.type())});
}

void check_mfcc(const Operator& source) {
  const Settings& settings = source.settings;
  const int64_t coefficients = settings.integer("dct_coefficient_count");
  const int64_t lowest = settings.integer("lower_frequency_limit");
  check_model(coefficients > 0 && coefficients <= settings.integer("filterbank_channel_count") &&
                  lowest >= 0 && lowest < settings.integer("upper_frequency_limit"),
              "it needs a range of frequencies, and no more coefficients than channels");
}

}  // namespace

std::vector<Rule> audio_rules() {
  return {
      {"AudioSpectrogram", 1, types::f32, audio_spectrogram, 0, check_spectrogram, true},
      {"Mfcc", 1, types::f32, mfcc, 0, check_mfcc, true},
  };
}

}  // namespace ulna::tflite
