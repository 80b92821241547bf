#include <cfenv>
#include <cstdio>
#include <map>
#include <string>
#include <utility>

#include <GLES3/gl31.h>

#include "layer.hpp"

namespace ulna::layer {

std::atomic<GlFault> gl_fault = GlFault::none;
std::atomic<int> host_transfers = 0;

void require(bool holds, const char* what) {
  if (holds) return;
  std::fprintf(stderr, "the device can't have %s\n", what);
  std::abort();
}

namespace {

constexpr GLenum context_lost = 0x0507;
constexpr GLuint most_groups = 65535;
constexpr GLint64 largest_block = 1 << 27;

thread_local GLenum flagged = GL_NO_ERROR;

const std::map<GLenum, GLint64> least_limits{{GL_MAX_COMPUTE_WORK_GROUP_INVOCATIONS, 128},
                                             {GL_MAX_COMPUTE_WORK_GROUP_SIZE, 128},
                                             {GL_MAX_COMPUTE_WORK_GROUP_COUNT, most_groups},
                                             {GL_MAX_SHADER_STORAGE_BLOCK_SIZE, largest_block},
                                             {GL_MAX_COMPUTE_SHADER_STORAGE_BLOCKS, 4},
                                             {GL_MAX_SHADER_STORAGE_BUFFER_BINDINGS, 4},
                                             {GL_MAX_COMBINED_SHADER_OUTPUT_RESOURCES, 4}};

GLint64 limited(GLenum name, GLint64 value) {
  return is_device("minimum") && least_limits.contains(name) ? least_limits.at(name) : value;
}

/// llvmpipe then runs shaders on the caller's thread, in its rounding mode.
const bool runs_inline = is_device("truncating") && setenv("LP_NUM_THREADS", "0", 1) == 0;

/// The standard makes this exact, but llvmpipe's follows the rounding mode.
constexpr std::string_view round_even = R"(
vec4 nearest_even(vec4 x) {
  vec4 low = floor(abs(x)), rest = abs(x) - low;
  vec4 odd = low - 2.0 * floor(0.5 * low);
  vec4 rises = vec4(greaterThan(rest, vec4(0.5))) + vec4(equal(rest, vec4(0.5))) * odd;
  return mix(x, sign(x) * (low + rises), lessThan(abs(x), vec4(8388608.0)));
}
float nearest_even(float x) { return nearest_even(vec4(x)).x; }
#define roundEven nearest_even
)";

void validate(const std::string& source) {
  // NOLINTNEXTLINE(bugprone-command-processor): the command is fixed.
  FILE* const validator = popen("glslangValidator --stdin -S comp | grep -v '^stdin$'", "w");
  std::fputs(source.c_str(), validator);
  require(WEXITSTATUS(pclose(validator)) == 1, "a shader of which glslang has something to say");
}

void check_program(GLuint program) {
  GLint local[3]{};
  GLint blocks = 0;
  glGetProgramiv(program, GL_COMPUTE_WORK_GROUP_SIZE, local);
  glGetProgramInterfaceiv(program, GL_SHADER_STORAGE_BLOCK, GL_ACTIVE_RESOURCES, &blocks);
  require(local[0] * local[1] * local[2] <= 128, "so large a group");
  require(blocks <= 4, "so many storage blocks");
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {

void glGetInteger64v(GLenum name, GLint64* value) {
  ULNA_DRIVER(glGetInteger64v)(name, value);
  *value = limited(name, *value);
}

void glGetIntegeri_v(GLenum name, GLuint index, GLint* value) {
  ULNA_DRIVER(glGetIntegeri_v)(name, index, value);
  *value = static_cast<GLint>(limited(name, *value));
}

void glGetProgramResourceiv(GLuint program, GLenum kind, GLuint index, GLsizei count,
                            const GLenum* asked, GLsizei room, GLsizei* length, GLint* answers) {
  const auto ask = ULNA_DRIVER(glGetProgramResourceiv);
  ask(program, kind, index, count, asked, room, length, answers);
  if (!is_device("minimum") || kind != GL_UNIFORM) return;
  const GLenum property = GL_TYPE;
  GLint type = 0;
  ask(program, kind, index, 1, &property, 1, nullptr, &type);
  for (GLsizei i = 0; i < count && type == GL_UNSIGNED_INT_ATOMIC_COUNTER; ++i) {
    if (asked[i] == GL_BLOCK_INDEX) answers[i] = 0;
  }
}

void glShaderSource(GLuint shader, GLsizei /*count*/, const GLchar* const* texts,
                    const GLint* /*lengths*/) {
  std::string source = texts[0];
  if (is_device("minimum")) validate(source);
  if (runs_inline) source.insert(source.find("#line"), round_even);
  const char* const text = source.c_str();
  ULNA_DRIVER(glShaderSource)(shader, 1, &text, nullptr);
}

void glBindBufferBase(GLenum target, GLuint index, GLuint buffer) {
  require(!is_device("minimum") || index < 4, "so many bindings");
  ULNA_DRIVER(glBindBufferBase)(target, index, buffer);
}

void glDispatchCompute(GLuint x, GLuint y, GLuint z) {
  if (GlFault once = GlFault::dropped_dispatch;
      gl_fault.compare_exchange_strong(once, GlFault::none))
    return;
  if (gl_fault == GlFault::reported_reset) flagged = context_lost;
  if (gl_fault == GlFault::reported_reset || gl_fault == GlFault::silent_reset) return;
  if (is_device("minimum")) {
    GLint program = 0;
    glGetIntegerv(GL_CURRENT_PROGRAM, &program);
    check_program(program);
    require(x <= most_groups && y <= most_groups && z <= most_groups, "so many groups");
  }
  if (runs_inline) std::fesetround(FE_TOWARDZERO);
  ULNA_DRIVER(glDispatchCompute)(x, y, z);
  std::fesetround(FE_TONEAREST);
}

void glBufferData(GLenum target, GLsizeiptr size, const void* data, GLenum usage) {
  require(!is_device("minimum") || size <= largest_block, "so large a buffer");
  if (gl_fault == GlFault::out_of_memory) {
    flagged = GL_OUT_OF_MEMORY;
  } else {
    ULNA_DRIVER(glBufferData)(target, size, data, usage);
  }
}

void* glMapBufferRange(GLenum target, GLintptr offset, GLsizeiptr length, GLbitfield access) {
  // A device's own status has two words.
  if (length > 8) ++host_transfers;
  return ULNA_DRIVER(glMapBufferRange)(target, offset, length, access);
}

GLenum glGetError() {
  return flagged != GL_NO_ERROR ? std::exchange(flagged, GL_NO_ERROR) : ULNA_DRIVER(glGetError)();
}
}
// NOLINTEND(readability-identifier-naming)

}  // namespace ulna::layer
