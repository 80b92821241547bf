#include <algorithm>
#include <cstring>

#include <ulna/backend/cache.hpp>

#include "gles/device.hpp"

namespace ulna::gles {
namespace {

std::string source_of(const gpu::KernelSpec& spec, int arguments) {
  std::string source = gpu::text(
      "#version 310 es\nprecision highp float;\nprecision highp int;\n"
      "#define LOCAL_X {}\n#define LOCAL_Y {}\n#define TEAM {}\n#define ARGUMENTS {}\n",
      spec.local[0], spec.local[1], spec.team, arguments);
  for (const auto& [name, value] : spec.macros) source += gpu::text("#define {} {}\n", name, value);
  using Files = std::initializer_list<std::string_view>;
  int number = 0;
  for (const std::string_view file : Files{"parameters", "common", "numbers", "elements",
                                           "functions", spec.prelude, spec.name, "main"}) {
    source += gpu::text("#line 1 {}\n{}", ++number, kernel_source(file));
  }
  return source;
}

bool is_linked(GLuint program) {
  GLint status = GL_FALSE;
  glGetProgramiv(program, GL_LINK_STATUS, &status);
  return status == GL_TRUE;
}

/// A cached binary starts with its format. False if there is none, or the driver won't have it.
bool load_binary(GLuint program, std::span<const std::byte> binary) {
  GLenum format = 0;
  if (binary.size() <= sizeof format) return false;
  std::memcpy(&format, binary.data(), sizeof format);
  binary = binary.subspan(sizeof format);
  glProgramBinary(program, format, binary.data(), static_cast<GLsizei>(binary.size()));
  return glGetError() == GL_NO_ERROR && is_linked(program);
}

/// Empty if the driver keeps them to itself.
std::vector<std::byte> binary_of(GLuint program) {
  GLint formats = 0;
  GLint size = 0;
  glGetIntegerv(GL_NUM_PROGRAM_BINARY_FORMATS, &formats);
  glGetProgramiv(program, GL_PROGRAM_BINARY_LENGTH, &size);
  if (formats == 0 || size == 0) return {};
  GLenum format = 0;
  std::vector<std::byte> binary(sizeof format + size);
  glGetProgramBinary(program, size, &size, &format, &binary[sizeof format]);
  std::memcpy(binary.data(), &format, sizeof format);
  binary.resize(sizeof format + size);
  return binary;
}

void compile(const Program& program, const std::string& source) {
  const GLuint shader = glCreateShader(GL_COMPUTE_SHADER);
  const char* const text = source.c_str();
  glShaderSource(shader, 1, &text, nullptr);
  glCompileShader(shader);
  glAttachShader(program.name, shader);
  glProgramParameteri(program.name, GL_PROGRAM_BINARY_RETRIEVABLE_HINT, GL_TRUE);
  glLinkProgram(program.name);

  std::array<char, 2048> compiling{};
  std::array<char, 2048> linking{};
  glGetShaderInfoLog(shader, compiling.size(), nullptr, compiling.data());
  glGetProgramInfoLog(program.name, linking.size(), nullptr, linking.data());
  glDetachShader(program.name, shader);
  glDeleteShader(shader);
  if (is_linked(program.name)) return;
  throw Error(ErrorKind::backend,
              gpu::text("the driver can't compile the kernel {}; update it, or use the cpu back "
                        "end. It says:\n{}{}",
                        program.kernel, std::string_view(compiling.data()),
                        std::string_view(linking.data())));
}

/// Under `std140` every member counts as active, and they lie in the order of their declarations.
void find_parameters(Program& program) {
  GLint count = 0;
  glGetProgramInterfaceiv(program.name, GL_UNIFORM, GL_ACTIVE_RESOURCES, &count);
  for (GLint uniform = 0; uniform < count; ++uniform) {
    const std::array<GLenum, 5> asked{GL_TYPE, GL_BLOCK_INDEX, GL_OFFSET, GL_ARRAY_SIZE,
                                      GL_ARRAY_STRIDE};
    std::array<GLint, 5> answers{};
    glGetProgramResourceiv(program.name, GL_UNIFORM, uniform, asked.size(), asked.data(),
                           answers.size(), nullptr, answers.data());
    const auto [type, block, offset, size, stride] = answers;
    // NVIDIA's driver gives an atomic counter a block too.
    if (block < 0 || type == GL_UNSIGNED_INT_ATOMIC_COUNTER) continue;
    for (GLint i = 0; i < size; ++i) program.word_offsets.push_back(offset + i * stride);
  }
  std::ranges::sort(program.word_offsets);
  if (!program.word_offsets.empty())
    program.block_bytes = program.word_offsets.back() + sizeof(GLint);
}

}  // namespace

Program::~Program() {
  thread->clean_up([&] { glDeleteProgram(name); });
}

std::unique_ptr<gpu::Kernel> GlDevice::build(const gpu::KernelSpec& spec,
                                             const std::filesystem::path& cache) const {
  auto program = std::make_unique<Program>(thread_);
  program->kernel = spec.name;
  // No kernel's group is larger than the 128 that every device allows.
  program->local = spec.local;
  const std::string source = source_of(spec, traits().most_arguments);
  const Key key = traits().identity.with(source);
  const Buffer cached = read_cache(cache, key);
  std::vector<std::byte> binary;
  thread_->call("compiling a kernel", [&] {
    program->name = glCreateProgram();
    if (!load_binary(program->name, cached.bytes)) {
      compile(*program, source);
      if (!cache.empty()) binary = binary_of(program->name);
    }
    program->origin = glGetUniformLocation(program->name, "origin");
    program->starts = glGetUniformLocation(program->name, "starts");
    find_parameters(*program);
  });
  if (!binary.empty()) write_cache(cache, key, binary);
  return program;
}

}  // namespace ulna::gles
