#include <cstring>
#include <optional>
#include <string>

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl_ext.h>
#include <sys/mman.h>

#include "layer.hpp"

namespace ulna::layer {

std::atomic<int> arm_imports = 0;

namespace {

bool is_board() {
  return is_device("mali") || is_device("adreno");
}

template <class T>
std::string bytes_of(T value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

std::string bytes_of(const char* text) {
  return {text, std::strlen(text) + 1};
}

std::optional<std::string> answer(cl_device_info name) {
  if (is_device("embedded") && name == CL_DEVICE_PROFILE) return bytes_of("EMBEDDED_PROFILE");
  if (is_device("discrete")) {
    if (name == CL_DEVICE_TYPE) return bytes_of<cl_device_type>(CL_DEVICE_TYPE_GPU);
    if (name == CL_DEVICE_MAX_COMPUTE_UNITS) return bytes_of<cl_uint>(132);
    if (name == CL_DEVICE_HOST_UNIFIED_MEMORY) return bytes_of<cl_bool>(CL_FALSE);
  }
  if (!is_board()) return std::nullopt;
  const bool is_mali = is_device("mali");
  switch (name) {
    case CL_DEVICE_TYPE: return bytes_of<cl_device_type>(CL_DEVICE_TYPE_GPU);
    case CL_DEVICE_NAME: return bytes_of(is_mali ? "Mali-G610" : "QUALCOMM Adreno(TM)");
    case CL_DEVICE_VENDOR: return bytes_of(is_mali ? "ARM" : "QUALCOMM");
    case CL_DEVICE_MAX_WORK_GROUP_SIZE: return bytes_of<size_t>(256);
    case CL_DEVICE_SINGLE_FP_CONFIG:
      return bytes_of<cl_device_fp_config>(CL_FP_ROUND_TO_NEAREST | CL_FP_INF_NAN |
                                           (is_mali ? CL_FP_FMA : 0));
    case CL_DEVICE_EXTENSIONS:
      return bytes_of(is_mali ? "cl_khr_fp16 cl_arm_integer_dot_product_int8 cl_arm_import_memory "
                                "cl_arm_import_memory_host cl_arm_import_memory_dma_buf"
                              : "cl_khr_fp16 cl_khr_integer_dot_product");
    default: return std::nullopt;
  }
}

/// What those compilers have and PoCL's lacks.
constexpr std::string_view common_extensions = R"(
#define OVERLOAD static __attribute__((overloadable, always_inline))
OVERLOAD int plain_dot(char4 a, char4 b) { return a.x * b.x + a.y * b.y + a.z * b.z + a.w * b.w; }
#if FLOAT16_SUMS
typedef _Float16 Halves __attribute__((ext_vector_type(4)));
#define half4 Halves
OVERLOAD float4 convert_float4(Halves x) { return __builtin_convertvector(x, float4); }
OVERLOAD Halves narrow(float4 x) { return __builtin_convertvector(x, Halves); }
OVERLOAD Halves vload4(size_t i, global const half* from) { return narrow(vload_half4(i, from)); }
OVERLOAD Halves fma(Halves a, Halves b, Halves c) {
  return narrow(convert_float4(a) * convert_float4(b) + convert_float4(c));
}
#endif
)";
constexpr std::string_view mali_extensions = R"(
#define cl_arm_integer_dot_product_int8 1
#define arm_dot plain_dot
)";
constexpr std::string_view adreno_extensions = R"(
#define __opencl_c_integer_dot_product_input_4x8bit_packed 1
#define dot_4x8packed_ss_int(a, b) plain_dot(as_char4((uint)(a)), as_char4((uint)(b)))
#undef fma
#define fma too_slow_to_use
)";

cl_mem import_memory(cl_context context, cl_mem_flags flags,
                     const cl_import_properties_arm* properties, void* memory, size_t size,
                     cl_int* status) {
  ++arm_imports;
  require(properties[0] == CL_IMPORT_TYPE_ARM && properties[2] == 0, "these properties");
  if (properties[1] == CL_IMPORT_TYPE_DMA_BUF_ARM)
    memory = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, *static_cast<int*>(memory), 0);
  return ULNA_DRIVER(clCreateBuffer)(context, flags | CL_MEM_USE_HOST_PTR, size, memory, status);
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {

cl_int clGetDeviceInfo(cl_device_id device, cl_device_info name, size_t room, void* value,
                       size_t* size) {
  const std::optional<std::string> own = answer(name);
  if (!own) return ULNA_DRIVER(clGetDeviceInfo)(device, name, room, value, size);
  if (value != nullptr) own->copy(static_cast<char*>(value), room);
  if (size != nullptr) *size = own->size();
  return CL_SUCCESS;
}

void* clGetExtensionFunctionAddressForPlatform(cl_platform_id platform, const char* name) {
  if (is_device("mali") && std::string_view(name) == "clImportMemoryARM")
    return reinterpret_cast<void*>(import_memory);
  return ULNA_DRIVER(clGetExtensionFunctionAddressForPlatform)(platform, name);
}

cl_program clCreateProgramWithSource(cl_context context, cl_uint /*count*/, const char** texts,
                                     const size_t* /*lengths*/, cl_int* status) {
  std::string source = texts[0];
  if (is_board())
    source.insert(0, is_device("mali") ? mali_extensions : adreno_extensions)
        .insert(0, common_extensions);
  const char* text = source.c_str();
  return ULNA_DRIVER(clCreateProgramWithSource)(context, 1, &text, nullptr, status);
}

cl_int clBuildProgram(cl_program program, cl_uint count, const cl_device_id* devices,
                      const char* options, void (*notify)(cl_program, void*), void* data) {
  require(!is_board() || std::strstr(options, "correctly-rounded") == nullptr, "exact division");
  return ULNA_DRIVER(clBuildProgram)(program, count, devices, options, notify, data);
}

cl_mem clCreateBuffer(cl_context context, cl_mem_flags flags, size_t size, void* memory,
                      cl_int* status) {
  require(!is_device("mali") || (flags & CL_MEM_USE_HOST_PTR) == 0,
          "the host's memory without a copy");
  return ULNA_DRIVER(clCreateBuffer)(context, flags, size, memory, status);
}

void* clEnqueueMapBuffer(cl_command_queue queue, cl_mem buffer, cl_bool blocks, cl_map_flags access,
                         size_t offset, size_t size, cl_uint count, const cl_event* after,
                         cl_event* event, cl_int* status) {
  cl_mem_flags flags = 0;
  clGetMemObjectInfo(buffer, CL_MEM_FLAGS, sizeof flags, &flags, nullptr);
  require(!is_device("mali") || (flags & CL_MEM_USE_HOST_PTR) == 0, "a map of imported memory");
  require(!is_device("discrete"), "a map that doesn't copy both ways");
  return ULNA_DRIVER(clEnqueueMapBuffer)(queue, buffer, blocks, access, offset, size, count, after,
                                         event, status);
}
}
// NOLINTEND(readability-identifier-naming)

}  // namespace ulna::layer
