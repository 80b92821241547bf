#include <algorithm>
#include <cmath>

#include <ulna/backend/elements.hpp>

#include "gles/device.hpp"
#include "gpu/operators/target.hpp"

namespace ulna::gles {
namespace {

template <class... Args>
void check_given(bool condition, fmt::format_string<const Args&...> why, const Args&... args) {
  if (!condition) throw Error(ErrorKind::invalid_argument, gpu::text<Args...>(why, args...));
}

/// Binds while it lives. A binding that stayed would keep the object after its deletion.
template <void Bind(GLenum, GLuint)>
class Bound {
 public:
  Bound(GLenum target, GLuint name) : target_(target) { Bind(target, name); }
  Bound(const Bound&) = delete;
  Bound& operator=(const Bound&) = delete;
  ~Bound() { Bind(target_, 0); }

 private:
  GLenum target_;
};

/// For the buffer that is bound to `target`.
void check_range(GLenum target, const GlBuffer& buffer, size_t bytes) {
  GLint64 size = 0;
  GLint is_mapped = GL_FALSE;
  glGetBufferParameteri64v(target, GL_BUFFER_SIZE, &size);
  glGetBufferParameteriv(target, GL_BUFFER_MAPPED, &is_mapped);
  const auto room = static_cast<uint64_t>(size);
  check_given(buffer.offset <= room && bytes <= room - buffer.offset,
              "GL buffer {} has {} bytes, but the tensor needs {} from offset {}", buffer.name,
              size, bytes, buffer.offset);
  check_given(is_mapped == GL_FALSE, "GL buffer {} is mapped; unmap it first", buffer.name);
}

/// `target` is the application's side of the copy.
void copy_between(GlDevice& device, GLenum target, const GlBuffer& buffer, Place own,
                  size_t bytes) {
  device.await_application();
  device.thread().call("copying a GL buffer", [&] {
    check_given(glIsBuffer(buffer.name) == GL_TRUE,
                "there is no GL buffer {} in the context that the session shares", buffer.name);
    const Bound<glBindBuffer> theirs(target, buffer.name);
    check_range(target, buffer, bytes);
    if (bytes == 0) return;
    const bool reads = target == GL_COPY_READ_BUFFER;
    glBindBuffer(reads ? GL_COPY_WRITE_BUFFER : GL_COPY_READ_BUFFER, own.buffer->name);
    device.copy_bound(reads ? buffer.offset : own.offset, reads ? own.offset : buffer.offset,
                      bytes);
    // What comes in is read by later commands of ours, but what goes out is read by another
    // context.
    if (!reads) device.finish();
  });
}

gpu::Picture picture_of(const GlTexture& texture, const TensorInfo& info) {
  constexpr int64_t longest_side = 1 << 14;
  const Shape& shape = info.shape;
  const auto is_colours = [&](int axis) {
    return shape[axis] == 1 || shape[axis] == 3 || shape[axis] == 4;
  };
  check_given(
      shape.rank() == 4 && shape[0] == 1 && (is_colours(3) || is_colours(1)) &&
          std::ranges::min(shape) > 0 && std::ranges::max(shape) <= longest_side &&
          (info.type == DataType::float32 || is_8_bit(info.type)) &&
          !info.quantization.per_channel(),
      "a texture can't be {}; it must be one picture of float32, int8 or uint8, with 1, 3 or "
      "4 channels first or last",
      to_string(info));
  const bool is_last = is_colours(3);
  const auto rows = static_cast<int>(shape[is_last ? 1 : 2]);
  const auto columns = static_cast<int>(shape[is_last ? 2 : 3]);
  const auto channels = static_cast<int>(shape[is_last ? 3 : 1]);
  gpu::Picture picture{.rows = rows,
                       .columns = columns,
                       .channels = channels,
                       .pixel_stride = is_last ? channels : 1,
                       .channel_stride = is_last ? 1 : rows * columns,
                       .is_bgr = texture.bgr,
                       .is_bottom_first = texture.bottom_first,
                       .type = gpu::element_of(info.type),
                       .scale = info.quantization.scale(),
                       .zero = static_cast<float>(info.quantization.zero_point())};
  for (int i = 0; i < channels; ++i) {
    picture.mean[i] = texture.mean[i];
    picture.deviation[i] = texture.deviation[i];
    check_given(std::isfinite(texture.mean[i]) && std::isnormal(texture.deviation[i]),
                "the texture's channel {} has mean {} and deviation {}; give those of the model", i,
                texture.mean[i], texture.deviation[i]);
  }
  return picture;
}

/// For the texture that is bound, unless binding it has failed.
void check_texture(GLuint name) {
  const GLenum error = glGetError();
  check_given(error == GL_NO_ERROR, "GL texture {} is not a GL_TEXTURE_2D; draw it into one", name);
  GLint base = 0;
  glGetTexParameteriv(GL_TEXTURE_2D, GL_TEXTURE_BASE_LEVEL, &base);
  const auto level = [&](GLenum property) {
    GLint value = 0;
    glGetTexLevelParameteriv(GL_TEXTURE_2D, base, property, &value);
    return value;
  };
  // A sampler would make sRGB linear, which no model expects.
  const GLint format = level(GL_TEXTURE_INTERNAL_FORMAT);
  check_given(level(GL_TEXTURE_WIDTH) > 0 && level(GL_TEXTURE_BLUE_SIZE) == 8 &&
                  level(GL_TEXTURE_BLUE_TYPE) == GL_UNSIGNED_NORMALIZED && format != GL_SRGB8 &&
                  format != GL_SRGB8_ALPHA8,
              "GL texture {} is empty, or has another format than GL_RGBA8 or GL_RGB8", name);
}

/// With it, a texture is complete whatever its own filters are.
class PlainSampler {
 public:
  PlainSampler() {
    glGenSamplers(1, &name_);
    glSamplerParameteri(name_, GL_TEXTURE_MIN_FILTER, GL_NEAREST);
    glSamplerParameteri(name_, GL_TEXTURE_MAG_FILTER, GL_NEAREST);
    glBindSampler(0, name_);
  }
  PlainSampler(const PlainSampler&) = delete;
  PlainSampler& operator=(const PlainSampler&) = delete;
  ~PlainSampler() { glDeleteSamplers(1, &name_); }

 private:
  GLuint name_ = 0;
};

}  // namespace

// A name becomes a buffer when it is first bound, but only in the contexts that share it.
bool GlDevice::shares_with_current_context() const {
  GLuint name = 0;
  thread_->call("starting", [&] { glGenBuffers(1, &name); });
  const bool was_buffer = glIsBuffer(name) == GL_TRUE;
  thread_->call("starting", [&] {
    glBindBuffer(GL_COPY_WRITE_BUFFER, name);
    glFinish();
  });
  const bool is_buffer = glIsBuffer(name) == GL_TRUE;
  thread_->clean_up([&] { glDeleteBuffers(1, &name); });
  return is_buffer && !was_buffer;
}

const Program& GlDevice::picture_kernel() {
  std::call_once(has_picture_,
                 [&] { picture_ = build({.name = "picture", .local = {8, 8, 1}}, {}); });
  return static_cast<const Program&>(*picture_);
}

// Another context is sure to see only what has finished. This changes none of the caller's state.
void GlDevice::await_application() const {
  check_given(is_shared_,
              "this session has a context of its own; set the option gles.context to "
              "current, and load the model while yours is");
  if (why_forked().empty() && eglGetCurrentContext() != EGL_NO_CONTEXT) glFinish();
}

void copy_buffer(GlDevice& device, const GlBuffer& from, Place to, size_t bytes) {
  copy_between(device, GL_COPY_READ_BUFFER, from, to, bytes);
}

void copy_buffer(GlDevice& device, Place from, const GlBuffer& to, size_t bytes) {
  copy_between(device, GL_COPY_WRITE_BUFFER, to, from, bytes);
}

void copy_picture(GlDevice& device, const GlTexture& from, Place to, const TensorInfo& info) {
  const gpu::Picture picture = picture_of(from, info);
  device.await_application();
  const Program& kernel = device.picture_kernel();
  const gpu::BufferPointer parameters =
      device.upload_parameters(kernel, std::as_bytes(std::span(&picture, 1)));
  device.thread().call("reading a GL texture", [&] {
    check_given(glIsTexture(from.name) == GL_TRUE,
                "there is no GL texture {} in the context that the session shares", from.name);
    const Bound<glBindTexture> texture(GL_TEXTURE_2D, from.name);
    check_texture(from.name);
    const PlainSampler sampler;
    device.dispatch({&kernel, {picture.columns, picture.rows, 1}, {to}, parameters.get()});
  });
}

}  // namespace ulna::gles
