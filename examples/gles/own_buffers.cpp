// Classifies a digit that is in an application's own GL buffer, and then one that is in a texture.
// Neither passes through the host on its way to the model.
//
//   own_buffers examples/demo/digits.onnx

#include <algorithm>
#include <iostream>
#include <string_view>
#include <vector>

#include <EGL/egl.h>
#include <EGL/eglext.h>
#include <GLES3/gl31.h>

#include <ulna/ulna.hpp>

namespace {

constexpr int side = 8;
constexpr int classes = 10;
constexpr std::string_view seven =
    " ###### "
    "     ## "
    "    ##  "
    "  ##### "
    "   ##   "
    "   ##   "
    "  ##    "
    "  ##    ";

/// A real application has its context already, and usually a window.
bool make_context() {
  EGLDisplay display = eglGetPlatformDisplay(EGL_PLATFORM_SURFACELESS_MESA, nullptr, nullptr);
  eglInitialize(display, nullptr, nullptr);
  const EGLint version[] = {EGL_CONTEXT_MAJOR_VERSION, 3, EGL_NONE};
  EGLContext context = eglCreateContext(display, EGL_NO_CONFIG_KHR, EGL_NO_CONTEXT, version);
  return context != EGL_NO_CONTEXT &&
         eglMakeCurrent(display, EGL_NO_SURFACE, EGL_NO_SURFACE, context) == EGL_TRUE;
}

GLuint make_buffer(const std::vector<float>& values) {
  GLuint buffer = 0;
  glGenBuffers(1, &buffer);
  glBindBuffer(GL_COPY_READ_BUFFER, buffer);
  glBufferData(GL_COPY_READ_BUFFER, std::ssize(values) * 4, values.data(), GL_DYNAMIC_COPY);
  return buffer;
}

GLuint make_texture(const std::vector<float>& values) {
  std::vector<uint8_t> pixels;
  for (const float value : values)
    pixels.insert(pixels.end(), 4, static_cast<uint8_t>(255 * value));
  GLuint texture = 0;
  glGenTextures(1, &texture);
  glBindTexture(GL_TEXTURE_2D, texture);
  glTexImage2D(GL_TEXTURE_2D, 0, GL_RGBA8, side, side, 0, GL_RGBA, GL_UNSIGNED_BYTE, pixels.data());
  return texture;
}

/// Binding the buffer again is what shows this context the new scores.
std::ptrdiff_t best_of(GLuint buffer) {
  glBindBuffer(GL_COPY_READ_BUFFER, buffer);
  const auto* scores = static_cast<const float*>(
      glMapBufferRange(GL_COPY_READ_BUFFER, 0, 4 * classes, GL_MAP_READ_BIT));
  const std::ptrdiff_t best = std::max_element(scores, scores + classes) - scores;
  glUnmapBuffer(GL_COPY_READ_BUFFER);
  return best;
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 2 || !make_context()) {
    std::cerr << "usage: own_buffers digits.onnx, on a machine with Mesa\n";
    return 2;
  }
  const ulna::Session session(ulna::Model::load(argv[1]),
                              {.backends = {"gles"},
                               .shapes = {{"image", {1, 1, side, side}}},
                               .backend_options = {{"gles", {{"context", "current"}}}}});

  std::vector<float> image;
  for (const char mark : seven) image.push_back(mark == '#' ? 1 : 0);
  const ulna::GlBuffer scores{make_buffer(std::vector<float>(classes))};
  session.run_gl_into({ulna::GlBuffer{make_buffer(image)}}, {scores});
  std::cout << "The buffer shows a " << best_of(scores.name) << ".\n";

  const ulna::GlTexture frame{.name = make_texture(image), .mean = {0}, .deviation = {255}};
  session.run_gl_into({frame}, {scores});
  std::cout << "The texture shows a " << best_of(scores.name) << ".\n";
} catch (const ulna::Error& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
