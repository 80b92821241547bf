#include "files/sound.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdio>
#include <memory>
#include <numeric>
#include <vector>

#include <ulna/backend/context.hpp>

#include "base/data_type.hpp"
#include "base/fail.hpp"
#include "base/ports.hpp"
#include "os/shared_library.hpp"

namespace ulna::cli {
namespace {

template <class Function>
Function* function_of(const char* library, const char* package, const char* name) {
  void* const function = system_function(library, name);
  check_supported(function != nullptr,
                  "this recording needs {}; install it, as with `apt install {}`", library,
                  package);
  return reinterpret_cast<Function*>(function);
}

template <class Function>
Function* sndfile(const char* name) {
  return function_of<Function>("libsndfile.so.1", "libsndfile1", name);
}

/// libsndfile's `SF_INFO`.
struct SoundInfo {
  int64_t frames = 0;
  int rate = 0;
  int channels = 0;
  int format = 0;
  int sections = 0;
  int seekable = 0;
};

/// Gives the mean of the channels.
std::vector<float> decode_sound(std::string_view content, SoundInfo& info) {
  // The content may have come from a pipe, and decoders seek.
  const std::unique_ptr<FILE, int (*)(FILE*)> copy(std::tmpfile(), std::fclose);
  if (!copy || std::fwrite(content.data(), 1, content.size(), copy.get()) != content.size() ||
      std::fseek(copy.get(), 0, SEEK_SET) != 0) {
    fail(ErrorKind::io, "can't write a temporary copy of the recording; make room in /tmp");
  }
  constexpr int for_reading = 0x10;
  const std::unique_ptr<void, int (*)(void*)> file(
      sndfile<void*(int, int, SoundInfo*, int)>("sf_open_fd")(fileno(copy.get()), for_reading,
                                                              &info, 0),
      sndfile<int(void*)>("sf_close"));
  if (!file) {
    fail(ErrorKind::invalid_argument,
         "this can't be read as sound ({}); convert it to WAV, FLAC, Ogg or MP3",
         std::string_view(sndfile<const char*(void*)>("sf_strerror")(nullptr)));
  }
  auto* const read = sndfile<int64_t(void*, float*, int64_t)>("sf_readf_float");
  constexpr int64_t block_frames = 4096;
  std::vector<float> block(block_frames * info.channels);
  std::vector<float> samples;
  while (const int64_t frames =
             std::max<int64_t>(read(file.get(), block.data(), block_frames), 0)) {
    if (samples.size() + frames > samples.capacity())
      Context().require_room(samples.size(), 4 * sizeof(float));
    for (auto frame = block.begin(); frame != block.begin() + frames * info.channels;
         frame += info.channels)
      samples.push_back(std::accumulate(frame, frame + info.channels, 0.0F) /
                        static_cast<float>(info.channels));
  }
  check_argument(!samples.empty(), "the recording has no samples; it may be cut short");
  return samples;
}

std::vector<float> resampled(const std::vector<float>& samples, double from, double to) {
  using OneShot = const char*(double, double, unsigned, const void*, size_t, size_t*, void*, size_t,
                              size_t*, const void*, const void*, const void*);
  std::vector result =
      Context().workspace<float>(std::llround(static_cast<double>(samples.size()) * to / from));
  size_t count = 0;
  const char* const error = function_of<OneShot>("libsoxr.so.0", "libsoxr0", "soxr_oneshot")(
      from, to, 1, samples.data(), samples.size(), nullptr, result.data(), result.size(), &count,
      nullptr, nullptr, nullptr);
  if (error != nullptr)
    fail(ErrorKind::invalid_argument, "it can't be resampled: {}", std::string_view(error));
  result.resize(count);
  return result;
}

/// The one axis that is fixed and long, or else the last that is free.
int time_axis(const TensorSpec& spec) {
  const Shape& shape = spec.info.shape;
  const auto is_long = [](int64_t extent) { return extent > 1; };
  int axis = shape.rank() - 1;
  const bool has_long = std::ranges::any_of(shape, is_long);
  while (axis >= 0 && !(has_long ? is_long(shape[axis]) : shape[axis] == free_extent)) --axis;
  // After a free axis, a long one is more likely to hold features.
  const bool follows_free = has_long && axis > 1 && shape[axis - 1] == free_extent;
  const DataType type = spec.info.type;
  check_argument(axis >= 0 && std::ranges::count_if(shape, is_long) <= 1 && !follows_free &&
                     (is_float(type) || (type == DataType::int16 && !spec.info.quantization)),
                 "it is sound, but input {} is {}, which is no list of float or int16 samples; "
                 "give a .npy file",
                 quote(spec.name), declared_type(spec));
  return axis;
}

}  // namespace

bool is_sound(std::string_view content) {
  const auto has = [&](size_t place, std::string_view mark) {
    return content.substr(std::min(place, content.size())).starts_with(mark);
  };
  constexpr std::array marks{"fLaC",     "OggS",     "ID3",      "RF64",     "caff",    ".snd",
                             "\xFF\xFB", "\xFF\xFA", "\xFF\xF3", "\xFF\xF2", "\xFF\xE3"};
  return (has(0, "RIFF") && has(8, "WAVE")) || (has(0, "FORM") && has(8, "AIF")) ||
         std::ranges::any_of(marks, [&](const char* mark) { return has(0, mark); });
}

PreparedSound sound_to_tensor(std::string_view content, const TensorSpec& spec,
                              std::optional<int> rate) {
  const int axis = time_axis(spec);
  SoundInfo info;
  std::vector<float> samples = decode_sound(content, info);
  std::vector<std::string> steps{text("{} at {} Hz", counted(samples.size(), "sample"), info.rate)};
  if (info.channels > 1) steps.push_back(text("{} channels mixed", info.channels));
  if (!rate) steps.emplace_back("at that rate, which --sample-rate changes");
  if (rate && *rate != info.rate) {
    samples = resampled(samples, info.rate, *rate);
    steps.push_back(text("resampled to {} Hz", *rate));
  }
  Shape shape = Shape::filled(spec.info.shape.rank(), 1);
  shape[axis] = spec.info.shape[axis] == free_extent ? std::ssize(samples) : spec.info.shape[axis];
  if (shape[axis] < std::ssize(samples)) steps.push_back(text("cut to the first {}", shape[axis]));
  if (shape[axis] > std::ssize(samples))
    steps.push_back(text("padded with silence to {}", shape[axis]));

  const Tensor tensor(spec.info.type, shape);
  const std::span<std::byte> bytes = tensor.mutable_bytes();
  for (size_t i = 0; i < std::min(tensor.size(), samples.size()); ++i) {
    const double value =
        is_float(tensor.type()) ? samples[i] : std::nearbyint(samples[i] * 32768.0);
    store_elements(tensor.type(), std::span(&value, 1), &bytes[i * size_of(tensor.type())]);
  }
  return {tensor, join(steps)};
}

}  // namespace ulna::cli
