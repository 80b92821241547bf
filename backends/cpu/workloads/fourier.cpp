#include "backends/cpu/kernels/fourier.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <complex>
#include <cstring>
#include <numbers>
#include <utility>
#include <vector>

#include "backends/cpu/rules.hpp"

namespace ulna::cpu {
namespace {

using kernels::Signals;

/// The points that are `part(i) / whole` of a clockwise turn round the unit circle.
Constant turns(const Key& key, int64_t count, int64_t whole, int64_t (*part)(int64_t)) {
  const auto fill = [=](const Context& /*context*/, std::span<std::byte> bytes) {
    auto* parts = reinterpret_cast<float*>(bytes.data());
    const double step = -2 * std::numbers::pi / static_cast<double>(whole);
    for (int64_t i = 0; i < count; ++i) {
      const double angle = step * static_cast<double>(part(i) % whole);
      parts[2 * i] = static_cast<float>(std::cos(angle));
      parts[2 * i + 1] = static_cast<float>(std::sin(angle));
    }
  };
  return Constant::derived(key.with(count), 2 * count * sizeof(float), fill);
}

/// The radix of the next pass, or 0 if every factor is too large for one. With even ones last, the
/// highest frequency meets no twiddle, and so is exactly real for a real signal.
int64_t radix_of(int64_t length) {
  for (int64_t radix = 3; radix <= kernels::FourierPass::max_radix; radix += 2) {
    if (length % radix == 0) return radix;
  }
  return length % 4 == 0 ? 4 : length % 2 == 0 ? 2 : 0;
}

bool splits_wholly(int64_t length) {
  while (length > 1 && radix_of(length) > 0) length /= radix_of(length);
  return length == 1;
}

/// Signals, and room for what the next step makes of them.
class SignalBuffers {
 public:
  /// With a vector to spare, and one more cache line so that arrays don't share the cache's sets.
  static int64_t array_size(int64_t elements) { return round_up(elements, 16) + 48; }

  SignalBuffers(float* memory, int64_t elements, int64_t width) : width_(width) {
    const int64_t size = array_size(elements);
    current = {memory, memory + size};
    next = {memory + 2 * size, memory + 3 * size};
  }

  int64_t width() const { return width_; }
  void advance() { std::swap(current, next); }

  Signals current;
  Signals next;

 private:
  int64_t width_;
};

/// The forward transform of a length that has only small factors.
class FactoredTransform {
 public:
  FactoredTransform(const Context& context, const kernels::FourierKernels& kernels, int64_t length)
      : kernels_(kernels),
        length_(length),
        roots_(turns(Key{}.with("roots of unity"), length, length, [](int64_t i) {
                 return i;
               }).get(context)) {
    for (int64_t left = length; left > 1; left /= radices_.back())
      radices_.push_back(radix_of(left));
  }

  int64_t length() const { return length_; }

  void operator()(SignalBuffers& buffers) const {
    int64_t left = length_;
    for (int64_t parts = 1; const int64_t radix : radices_) {
      kernels_.split({buffers.current, buffers.next, left, parts * buffers.width(), radix,
                      roots_.as<float>(), parts});
      buffers.advance();
      left /= radix;
      parts *= radix;
    }
  }

 private:
  const kernels::FourierKernels& kernels_;
  int64_t length_;
  Buffer roots_;
  std::vector<int64_t> radices_;
};

/// The same transform of the same arrays goes backwards if their parts change places.
Signals swapped(Signals signals) {
  return {signals.imaginary, signals.real};
}

/// The spectrum of the filter in Bluestein's convolution, divided by its length.
Constant chirp_filter(const FactoredTransform& transform, const Buffer& chirp, int64_t length,
                      int lanes) {
  const int64_t padded = transform.length();
  const auto fill = [=](const Context& context, std::span<std::byte> bytes) {
    std::vector<float> memory = context.workspace<float>(4 * SignalBuffers::array_size(padded));
    SignalBuffers buffers(memory.data(), padded, 1);
    for (int64_t i = 0; i < length; ++i) {
      for (const int64_t place : {i, (padded - i) % padded}) {
        buffers.current.real[place] = chirp.as<float>()[2 * i];
        buffers.current.imaginary[place] = -chirp.as<float>()[2 * i + 1];
      }
    }
    transform(buffers);
    auto* parts = reinterpret_cast<float*>(bytes.data());
    for (int64_t i = 0; i < padded; ++i) {
      parts[2 * i] = buffers.current.real[i] / static_cast<float>(padded);
      parts[2 * i + 1] = buffers.current.imaginary[i] / static_cast<float>(padded);
    }
  };
  return Constant::derived(Key{}.with("chirp filter", length, lanes), 8 * padded, fill);
}

/// Gives each lane of a vector a signal of its own. A length with a large factor goes Bluestein's
/// way, as a convolution whose length is a power of two.
class Fourier final : public CpuWorkload {
 public:
  Fourier(const op::Fourier& op, const NodeView& node, const Target& target)
      : kernels_(*target.kernels),
        op_(op),
        samples_(node.input_info().shape[node.input_info().shape.rank() - 2]),
        length_(op.hop > 0 ? node.input_info(1).shape[0] : samples_),
        bins_(op.one_sided ? length_ / 2 + 1 : length_),
        signals_(node.output_info().shape.elements() / (2 * bins_)),
        frames_(op.hop > 0 ? (samples_ - length_) / op.hop + 1 : signals_),
        width_(std::min<int64_t>(frames_, kernels_.floats.lanes)),
        transform_(node.context(), kernels_.fourier,
                   splits_wholly(length_) ? length_ : std::bit_ceil<uint64_t>(2 * length_)) {
    if (transform_.length() != length_) {
      chirp_ = turns(Key{}.with("chirp"), length_, 2 * length_, [](int64_t i) {
                 return i * i;
               }).get(node.context());
      filter_ =
          chirp_filter(transform_, chirp_, length_, kernels_.floats.lanes).get(node.context());
    }
    constexpr int64_t short_frame = 64;
    if (op.hop > 0 && op.real && !op.inverse && length_ <= short_frame) {
      const double angle = -2 * std::numbers::pi / static_cast<double>(length_);
      roots_.reserve(length_);
      for (int64_t i = 0; i < length_; ++i)
        roots_.push_back(std::polar(1.0, angle * static_cast<double>(i)));
    }
    threads_ = target.threads_for(4 * static_cast<double>(signals_ * transform_.length()));
    traits_.kernel = "fourier";
    reserve_shares(4 * sizeof(float) * SignalBuffers::array_size(transform_.length() * width_));
  }

 private:
  void compute(const Operands& operands) const override {
    const int64_t parts = op_.real ? 1 : 2;
    const int64_t step = parts * (op_.hop > 0 ? std::min(op_.hop, samples_) : length_);
    const int64_t groups = ceil_div(frames_, width_);
    const float* window = op_.hop > 0 ? data_of<float>(operands.inputs[1]) : nullptr;
    parallel_for(
        operands.context, threads_, signals_ / frames_ * groups, [&](int64_t task, int worker) {
          const int64_t batch = task / groups;
          const int64_t first = task % groups * width_;
          SignalBuffers buffers(reinterpret_cast<float*>(share_of(operands, worker)),
                                transform_.length() * width_, std::min(width_, frames_ - first));
          const float* from =
              data_of<float>(operands.inputs[0]) + batch * samples_ * parts + first * step;
          float* to = data_of<float>(operands.outputs[0]) + (batch * frames_ + first) * 2 * bins_;
          read(from, step, window, buffers);
          transform_.length() == length_ ? transform_(buffers) : convolve(buffers);
          write(buffers, to);
          for (int64_t i = 0; !roots_.empty() && i < buffers.width(); ++i)
            restore_phases(from + i * step, window, to + i * 2 * bins_);
        });
  }

  /// In float32, the few terms of a short and steady frame often cancel to exactly 0, whose phase a
  /// vocoder computes as 0 / 0. Such a frequency is summed again, in double precision.
  void restore_phases(const float* frame, const float* window, float* spectrum) const {
    for (int64_t bin = 0; bin < bins_; ++bin, spectrum += 2) {
      if (spectrum[0] != 0 || spectrum[1] != 0) continue;
      if (std::all_of(frame, frame + length_, [](float x) { return x == 0; })) return;
      std::complex<double> sum;
      for (int64_t i = 0, turn = 0; i < length_; ++i) {
        sum += roots_[turn] * (double{frame[i]} * window[i]);
        turn += turn + bin < length_ ? bin : bin - length_;
      }
      spectrum[0] = static_cast<float>(sum.real());
      spectrum[1] = static_cast<float>(sum.imag());
    }
  }

  /// Strides are in floats.
  void transpose(const float* from, int64_t from_stride, int64_t rows, int64_t columns,
                 float* to) const {
    if (rows == 1 || (from_stride == 1 && columns == 1)) {
      std::memcpy(to, from, 4 * rows * columns);
    } else {
      kernels_.moves.transpose(
          {bytes_of(from), 4 * from_stride, bytes_of(to), 4 * rows, rows, columns});
    }
  }

  /// The two arrays of `buffers.next` are neighbours, and so have room for both parts.
  void read(const float* from, int64_t step, const float* window, SignalBuffers& buffers) const {
    const int64_t width = buffers.width();
    const int64_t parts = op_.real ? 1 : 2;
    float* turned = buffers.next.real;
    transpose(from, step, width, parts * length_, turned);
    kernels_.fourier.modulate({.from = {turned, op_.real ? nullptr : turned + width},
                               .from_stride = parts * width,
                               .to = op_.inverse ? swapped(buffers.current) : buffers.current,
                               .to_stride = width,
                               .count = length_,
                               .factors = window});
  }

  void write(SignalBuffers& buffers, float* to) const {
    const int64_t width = buffers.width();
    float* turned = std::min(buffers.next.real, buffers.next.imaginary);
    kernels_.fourier.modulate({.from = op_.inverse ? swapped(buffers.current) : buffers.current,
                               .from_stride = width,
                               .to = {turned, turned + width},
                               .to_stride = 2 * width,
                               .count = bins_,
                               .scale = op_.inverse ? 1 / static_cast<float>(length_) : 1});
    transpose(turned, width, 2 * bins_, width, to);
  }

  void convolve(SignalBuffers& buffers) const {
    const int64_t width = buffers.width();
    const auto multiply = [&](const Buffer& factors, int64_t count) {
      kernels_.fourier.modulate(
          {buffers.current, width, buffers.next, width, count, factors.as<float>(), true});
      buffers.advance();
    };
    multiply(chirp_, length_);
    for (float* part : {buffers.current.real, buffers.current.imaginary})
      std::fill(part + length_ * width, part + transform_.length() * width, 0.0F);
    transform_(buffers);
    multiply(filter_, transform_.length());
    buffers.current = swapped(buffers.current);
    transform_(buffers);
    buffers.current = swapped(buffers.current);
    multiply(chirp_, length_);
  }

  const kernels::Kernels& kernels_;
  op::Fourier op_;
  int64_t samples_;
  int64_t length_;
  int64_t bins_;
  int64_t signals_;
  /// How many signals in a row are evenly spaced.
  int64_t frames_;
  int64_t width_;
  FactoredTransform transform_;
  Buffer chirp_;
  Buffer filter_;
  /// Empty unless frames are short.
  std::vector<std::complex<double>> roots_;
};

WorkloadPointer make(const op::Fourier& op, const NodeView& node, const Target& target) {
  const auto& [type, shape, quantization] = node.input_info();
  if (type != DataType::float32 || shape[shape.rank() - 2] > INT32_MAX) return make_plain(node);
  return std::make_unique<Fourier>(op, node, target);
}

}  // namespace

Rules fourier_rules() {
  return {rule_for<op::Fourier>(make)};
}

}  // namespace ulna::cpu
