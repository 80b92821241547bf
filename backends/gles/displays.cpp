#include "gles/displays.hpp"

#include <algorithm>

#include <EGL/eglext.h>

#include "gpu/device.hpp"

namespace ulna::gles {
namespace {

template <class Function>
Function find_function(const char* name) {
  return reinterpret_cast<Function>(eglGetProcAddress(name));
}

std::vector<EGLDeviceEXT> all_devices() {
  const auto list = find_function<PFNEGLQUERYDEVICESEXTPROC>("eglQueryDevicesEXT");
  const auto describe = find_function<PFNEGLQUERYDEVICESTRINGEXTPROC>("eglQueryDeviceStringEXT");
  EGLint count = 0;
  if (list == nullptr || describe == nullptr || list(0, nullptr, &count) == EGL_FALSE) return {};
  std::vector<EGLDeviceEXT> devices(count);
  if (count > 0) list(count, devices.data(), &count);
  devices.resize(count);
  std::ranges::stable_partition(devices, [&](EGLDeviceEXT device) {
    return !gpu::has_extension(describe(device, EGL_EXTENSIONS), "EGL_MESA_device_software");
  });
  return devices;
}

}  // namespace

std::vector<EGLDisplay> headless_displays() {
  const char* const platforms = eglQueryString(EGL_NO_DISPLAY, EGL_EXTENSIONS);
  const auto open = find_function<PFNEGLGETPLATFORMDISPLAYEXTPROC>("eglGetPlatformDisplayEXT");
  std::vector<EGLDisplay> displays;
  if (gpu::has_extension(platforms, "EGL_EXT_platform_device")) {
    for (EGLDeviceEXT device : all_devices())
      displays.push_back(open(EGL_PLATFORM_DEVICE_EXT, device, nullptr));
  }
  if (displays.empty()) {
    // Vendors' own drivers for boards have neither platform, but their default needs no screen.
    displays.push_back(gpu::has_extension(platforms, "EGL_MESA_platform_surfaceless")
                           ? open(EGL_PLATFORM_SURFACELESS_MESA, nullptr, nullptr)
                           : eglGetDisplay(EGL_DEFAULT_DISPLAY));
  }
  std::erase(displays, EGL_NO_DISPLAY);
  return displays;
}

}  // namespace ulna::gles
