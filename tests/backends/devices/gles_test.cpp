#include <numeric>
#include <thread>

#include <ulna/backend/copy.hpp>
#include <ulna/ulna.hpp>

#include "gles/displays.hpp"
#include "tests/backends/devices/device.hpp"

namespace ulna::test {
namespace {

using Function = GraphBuilder::Function;
using Floats = std::vector<float>;
using testing::ElementsAre;

class Gles : public testing::Test {
 protected:
  void SetUp() override {
    if (tested_backend() != "gles") GTEST_SKIP() << "for gles";
  }
  void TearDown() override { layer::gl_fault = layer::GlFault::none; }

  static Model applying(Function function, const TensorInfo& info) {
    GraphBuilder g;
    g.output("y", g.apply(function, g.input("x", info)));
    return g.build();
  }

  static Model negation(int64_t count) {
    return applying(Function::negate, {DataType::float32, {count}});
  }
  static Floats negated(const Session& session) {
    return session.run({Tensor({3}, Floats{1, 2, 3})})[0].to_floats();
  }
};

TEST_F(Gles, TwoSessionsShareOnePoolOfItsMemory) {
  const Options options = on_device({.pool = std::make_shared<MemoryPool>()});
  const Session small(negation(3), options);
  const Session large(negation(100'000), options);
  const Tensor ones({100'000}, Floats(100'000, 1));
  for (int turn = 0; turn < 2; ++turn) {
    EXPECT_THAT(negated(small), ElementsAre(-1, -2, -3));
    EXPECT_EQ(large.run({ones})[0].to_floats(), Floats(100'000, -1));
  }
  EXPECT_EQ(large.report().memory.blocks.at(0).memory, "gles");
  EXPECT_EQ(options.pool->arena_count(), 1);
  EXPECT_EQ(options.pool->reserved_bytes(), large.report().memory.arena_bytes);
}

TEST_F(Gles, ATensorAndItsPartMayBeMappedAtOnce) {
  const std::shared_ptr<gpu::Device> device = open_tested();
  HandleFactoryRegistry registry;
  device->add_factories(registry);
  const TensorHandleFactory& factory = *registry.find("gles");
  const auto whole = factory.make({DataType::float32, {8}}, device);
  const auto part = factory.make_sub_tensor(*whole, {DataType::float32, {4}}, 16, {4});
  EXPECT_THAT([&] { part->map(true); }, fails_with(ErrorKind::invalid_argument, "has no memory"));
  allocate_and_copy(floats({8}, {0, 1, 2, 3, 4, 5, 6, 7}).bytes(), *whole);
  const ScopedMap outer(*whole);
  const ScopedMap inner(*part);
  EXPECT_EQ(inner.data(), outer.data() + 16);
  EXPECT_EQ(reinterpret_cast<float*>(inner.data())[1], 5);
}

TEST_F(Gles, AFailedAllocationIsAnErrorThatPasses) {
  const Session session(negation(3), on_device());
  layer::gl_fault = layer::GlFault::out_of_memory;
  EXPECT_THAT([&] { negated(session); }, fails_with(ErrorKind::out_of_memory, "ran out of memory"));
  layer::gl_fault = layer::GlFault::none;
  EXPECT_THAT(negated(session), ElementsAre(-1, -2, -3));
}

TEST_F(Gles, ALostContextIsAnErrorWhetherOrNotTheDriverSaysSo) {
  for (const layer::GlFault fault : {layer::GlFault::dropped_dispatch, layer::GlFault::silent_reset,
                                     layer::GlFault::reported_reset}) {
    const Session session(negation(3), on_device());
    EXPECT_THAT(negated(session), ElementsAre(-1, -2, -3));
    layer::gl_fault = fault;
    EXPECT_THAT([&] { negated(session); }, fails_with(ErrorKind::backend, "lost its context"));
    layer::gl_fault = layer::GlFault::none;
    EXPECT_THAT([&] { negated(session); }, fails_with(ErrorKind::backend, "load the model again"));
  }
  EXPECT_THAT(negated(Session(negation(3), on_device())), ElementsAre(-1, -2, -3));
}

TEST_F(Gles, ATensorLargerThanTheStagingBuffersArrivesWhole) {
  const int64_t count = (9 << 20) / 4 + 3;
  Floats values(count);
  std::iota(values.begin(), values.end(), 1.0F);
  const Tensor result = Session(negation(count), on_device()).run({Tensor({count}, values)})[0];
  EXPECT_TRUE(std::ranges::equal(result.values<float>(), values, {}, std::negate{}));
}

/// An application, with a context of its own that is current.
class Application : public Gles {
 protected:
  void SetUp() override {
    Gles::SetUp();
    if (IsSkipped()) return;
    display_ = gles::headless_displays().at(0);
    eglInitialize(display_, nullptr, nullptr);
    const std::array<EGLint, 3> version{EGL_CONTEXT_MAJOR_VERSION, 3, EGL_NONE};
    context_ = eglCreateContext(display_, nullptr, EGL_NO_CONTEXT, version.data());
    ASSERT_TRUE(eglMakeCurrent(display_, EGL_NO_SURFACE, EGL_NO_SURFACE, context_));
  }

  void TearDown() override {
    if (context_ == EGL_NO_CONTEXT) return;
    EXPECT_EQ(glGetError(), GL_NO_ERROR);
    EXPECT_EQ(eglGetCurrentContext(), context_);
    eglMakeCurrent(display_, EGL_NO_SURFACE, EGL_NO_SURFACE, EGL_NO_CONTEXT);
    eglDestroyContext(display_, context_);
  }

  static Options sharing() {
    return on_device({.backend_options = {{"gles", {{"context", "current"}}}}});
  }

  static GLuint buffer_of(const Floats& values) {
    GLuint name = 0;
    glGenBuffers(1, &name);
    glBindBuffer(GL_COPY_READ_BUFFER, name);
    glBufferData(GL_COPY_READ_BUFFER, std::ssize(values) * 4, values.data(), GL_DYNAMIC_COPY);
    return name;
  }

  static Floats read(GLuint buffer, int count) {
    glBindBuffer(GL_COPY_READ_BUFFER, buffer);
    const auto* mapped = static_cast<const float*>(
        glMapBufferRange(GL_COPY_READ_BUFFER, 0, 4 * count, GL_MAP_READ_BIT));
    Floats values(mapped, mapped + count);
    glUnmapBuffer(GL_COPY_READ_BUFFER);
    return values;
  }

  /// Two rows of two pixels, whose bytes count up in tens.
  static GLuint texture_of(GLint format = GL_RGBA8) {
    std::array<uint8_t, 16> bytes{};
    for (size_t i = 0; i < bytes.size(); ++i) bytes[i] = static_cast<uint8_t>(10 * i);
    GLuint name = 0;
    glGenTextures(1, &name);
    glBindTexture(GL_TEXTURE_2D, name);
    glTexImage2D(GL_TEXTURE_2D, 0, format, 2, 2, 0, GL_RGBA, GL_UNSIGNED_BYTE, bytes.data());
    return name;
  }

  static Tensor seen_as(const TensorInfo& info, const GlTexture& texture) {
    GraphBuilder g;
    g.output("y", g.input("x", info));
    return Session(g.build(), sharing()).run_gl({texture})[0];
  }

  EGLDisplay display_ = EGL_NO_DISPLAY;
  EGLContext context_ = EGL_NO_CONTEXT;
};

TEST_F(Application, ItsBuffersNeverPassThroughTheHost) {
  const Session session(negation(3), sharing());
  const GLuint output = buffer_of({7, 7, 7, 7, 7});
  const GLuint input = buffer_of({0, 1, 2, 3});
  const int before = layer::host_transfers;
  session.run_gl_into({GlBuffer{input, 4}}, {GlBuffer{output, 4}});
  EXPECT_EQ(layer::host_transfers, before);
  GLint bound = 0;
  glGetIntegerv(GL_COPY_READ_BUFFER_BINDING, &bound);
  EXPECT_EQ(bound, input);
  EXPECT_THAT(read(output, 5), ElementsAre(7, -1, -2, -3, 7));
  EXPECT_THAT(read(input, 4), ElementsAre(0, 1, 2, 3));
  EXPECT_THAT(negated(session), ElementsAre(-1, -2, -3));
}

TEST_F(Application, BuffersAndTensorsMixOnAnyThread) {
  const Session session(negation(3), sharing());
  const GLuint buffer = buffer_of({0, 0, 0});
  glFinish();
  std::jthread([&] {
    session.run_gl_into({Tensor({3}, Floats{1, 2, 3})}, {GlBuffer{buffer}});
    EXPECT_THAT(session.run_gl({GlBuffer{buffer}})[0].to_floats(), ElementsAre(1, 2, 3));
  }).join();
  session.run_gl_into({GlBuffer{buffer}}, {GlBuffer{buffer}});
  EXPECT_THAT(read(buffer, 3), ElementsAre(1, 2, 3));
}

TEST_F(Application, ItsBuffersReachOtherBackEnds) {
  Options options = sharing();
  options.backends = {"cpu", "gles"};
  const GLuint buffer = buffer_of({1, 2, 3});
  Session(negation(3), options).run_gl_into({GlBuffer{buffer}}, {GlBuffer{buffer}});
  EXPECT_THAT(read(buffer, 3), ElementsAre(-1, -2, -3));
}

TEST_F(Application, ItsSessionsShareAPool) {
  Options options = sharing();
  options.pool = std::make_shared<MemoryPool>();
  const Session first(negation(3), options);
  const Session second(negation(3), options);
  EXPECT_EQ(negated(first), negated(second));
  EXPECT_EQ(options.pool->arena_count(), 1);
}

TEST_F(Application, ATextureBecomesAPicture) {
  const GlTexture raw{texture_of(), {}, {1, 1, 1, 1}};
  const Session session(applying(Function::negate, {DataType::float32, {1, 2, 2, 1}}), sharing());
  const GLuint output = buffer_of(Floats(4));
  const int before = layer::host_transfers;
  session.run_gl_into({raw}, {GlBuffer{output}});
  EXPECT_EQ(layer::host_transfers, before);
  EXPECT_NEAR(read(output, 4)[3], -(0.299 * 120 + 0.587 * 130 + 0.114 * 140), 1e-4);

  EXPECT_THAT(values_of(seen_as({DataType::uint8, {1, 2, 2, 3}}, raw)),
              ElementsAre(0, 10, 20, 40, 50, 60, 80, 90, 100, 120, 130, 140));
  const GlTexture turned{raw.name, {20, 10, 0}, {10, 20, 40}, true, true};
  EXPECT_THAT(values_of(seen_as({DataType::float32, {1, 3, 2, 2}}, turned)),
              ElementsAre(8, 12, 0, 4, 4, 6, 0, 2, 2, 3, 0, 1));
  // One row, of which the outer pixels lie beyond the outer texels' centres.
  EXPECT_THAT(values_of(seen_as({DataType::int8, {1, 1, 4, 4}, {2, -128}}, raw)),
              ElementsAre(-108, -103, -98, -93, -103, -98, -93, -88, -93, -88, -83, -78, -88, -83,
                          -78, -73));
}

TEST_F(Application, ADroppedPictureIsAnErrorOnItsWayToTheHostToo) {
  Options options = sharing();
  options.backends = {"cpu", "gles"};
  const Session session(applying(Function::negate, {DataType::float32, {1, 2, 2, 3}}), options);
  layer::gl_fault = layer::GlFault::dropped_dispatch;
  EXPECT_THAT(([&] { session.run_gl({GlTexture{texture_of(), {}, {1, 1, 1}}}); }),
              fails_with(ErrorKind::backend, "dropped work"));
}

TEST_F(Application, WrongObjectsAreRefusedByName) {
  const Session session(negation(3), sharing());
  const GLuint buffer = buffer_of({1, 2, 3});
  const auto expect_refusal = [](const std::string& words, auto work) {
    EXPECT_THAT(work, fails_with(ErrorKind::invalid_argument, words));
  };
  expect_refusal("no GL buffer 9999", [&] { session.run_gl({GlBuffer{9999}}); });
  expect_refusal("needs 12 from offset 4", [&] { session.run_gl({GlBuffer{buffer, 4}}); });
  expect_refusal("from offset", [&] { session.run_gl({GlBuffer{buffer, SIZE_MAX - 3}}); });
  expect_refusal("gles.context",
                 [&] { Session(negation(3), on_device()).run_gl({GlBuffer{buffer}}); });
  expect_refusal("list gles", [&] { Session(negation(3)).run_gl({GlBuffer{buffer}}); });
  expect_refusal("one picture", [&] { session.run_gl({GlTexture{texture_of()}}); });
  expect_refusal("can't be a texture",
                 [&] { session.run_gl_into({GlBuffer{buffer}}, {GlTexture{}}); });
  const TensorInfo picture{DataType::float32, {1, 2, 2, 3}};
  expect_refusal("give those of the model", [&] { seen_as(picture, {texture_of()}); });
  expect_refusal("another format",
                 [&] { seen_as(picture, {texture_of(GL_SRGB8_ALPHA8), {}, {1, 1, 1}}); });
  expect_refusal("no GL texture", [&] { seen_as(picture, {9999, {}, {1, 1, 1}}); });
  GLuint cube = 0;
  glGenTextures(1, &cube);
  glBindTexture(GL_TEXTURE_CUBE_MAP, cube);
  expect_refusal("not a GL_TEXTURE_2D", [&] { seen_as(picture, {cube, {}, {1, 1, 1}}); });
  glMapBufferRange(GL_COPY_READ_BUFFER, 0, 4, GL_MAP_READ_BIT);
  expect_refusal("unmap it", [&] { session.run_gl({GlBuffer{buffer}}); });
  glUnmapBuffer(GL_COPY_READ_BUFFER);
  std::jthread([&] {
    expect_refusal("eglMakeCurrent", [] { Session(negation(3), sharing()); });
  }).join();
  EXPECT_THAT(session.run_gl({GlBuffer{buffer}})[0].to_floats(), ElementsAre(-1, -2, -3));
}

TEST_F(Application, TwoOutputsMayNotOverlap) {
  GraphBuilder g;
  const auto x = g.input("x", {DataType::float32, {2}});
  g.output("y", g.apply(Function::negate, x));
  g.output("z", g.apply(Function::abs, x));
  const Session session(g.build(), sharing());
  const GLuint buffer = buffer_of({1, -2, 0, 0});
  EXPECT_THAT(
      ([&] { session.run_gl_into({GlBuffer{buffer}}, {GlBuffer{buffer, 4}, GlBuffer{buffer}}); }),
      fails_with(ErrorKind::invalid_argument, "overlap"));
  session.run_gl_into({GlBuffer{buffer}}, {GlBuffer{buffer, 8}, GlBuffer{buffer}});
  EXPECT_THAT(read(buffer, 4), ElementsAre(1, 2, -1, 2));
}

}  // namespace
}  // namespace ulna::test
