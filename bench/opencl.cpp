// Times the opencl back end's matrix product beside CLBlast's, on the first device. Each has its
// weights on the device, and is timed from the host's memory and back.

#define CL_HPP_TARGET_OPENCL_VERSION 120
#define CL_HPP_MINIMUM_OPENCL_VERSION 120
#include <algorithm>
#include <chrono>
#include <cmath>
#include <iostream>
#include <random>

#include <CL/opencl.hpp>
#include <clblast.h>

#include <ulna/ulna.hpp>

#include "base/fail.hpp"

namespace ulna {
namespace {

struct Problem {
  std::string_view model;
  int64_t rows;
  int64_t depth;
  int64_t columns;
};

// A convolution has a row for each pixel, and its window's channels as depth.
constexpr auto problems = std::to_array<Problem>({
    {"ResNet-50", 12544, 147, 64},
    {"ResNet-50", 3136, 64, 256},
    {"ResNet-50", 3136, 576, 64},
    {"ResNet-50", 784, 512, 128},
    {"ResNet-50", 784, 1152, 128},
    {"ResNet-50", 196, 256, 1024},
    {"ResNet-50", 196, 2304, 256},
    {"ResNet-50", 49, 2048, 512},
    {"ResNet-50", 49, 4608, 512},
    {"ResNet-50", 1, 2048, 1000},
    {"MiniLM", 128, 384, 384},
    {"MiniLM", 128, 384, 1536},
    {"MiniLM", 128, 1536, 384},
});

Tensor random_matrix(int64_t rows, int64_t columns) {
  std::mt19937 random(rows);
  std::normal_distribution<float> normal;
  const Tensor matrix(DataType::float32, {rows, columns});
  for (float& value : matrix.mutable_values<float>()) value = normal(random);
  return matrix;
}

template <class Work>
double least_seconds(const Work& work) {
  double least = HUGE_VAL;
  for (int run = 0; run < 10; ++run) {
    const auto start = std::chrono::steady_clock::now();
    work();
    const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
    least = std::min(least, taken.count());
  }
  return least;
}

double time_ulna(const Tensor& a, const Tensor& b, const Tensor& result) {
  GraphBuilder builder;
  builder.output("y", builder.matmul(builder.input("x", a.info()), builder.constant(b)));
  const Session session(builder.build(), {.backends = {"opencl"},
                                          .backend_options = {{"opencl", {{"device", "0"}}}}});
  return least_seconds([&] { session.run_into({&a, 1}, {&result, 1}); });
}

/// The better of the two layouts of `b`. `result` is that of the usual one.
double time_clblast(const Tensor& a, const Tensor& b, const Tensor& result) {
  static const cl::Device device = [] {
    std::vector<cl::Device> devices;
    cl::Platform::getDefault().getDevices(CL_DEVICE_TYPE_ALL, &devices);
    return devices.at(0);
  }();
  static const cl::Context context(device);
  cl::CommandQueue queue(context, device);
  const auto upload = [&](const Tensor& tensor) {
    return cl::Buffer(context, CL_MEM_COPY_HOST_PTR, tensor.bytes().size(),
                      tensor.mutable_bytes().data());
  };
  const std::array buffers{upload(a), upload(b), upload(result)};
  const size_t rows = a.shape()[0];
  const size_t depth = a.shape()[1];
  const size_t columns = b.shape()[1];

  using clblast::Transpose;
  double least = HUGE_VAL;
  for (const Transpose layout : {Transpose::kYes, Transpose::kNo}) {
    const auto multiply = [&] {
      queue.enqueueWriteBuffer(buffers[0], CL_FALSE, 0, a.bytes().size(), a.bytes().data());
      const clblast::StatusCode status = clblast::Gemm(
          clblast::Layout::kRowMajor, Transpose::kNo, layout, rows, columns, depth, 1.0F,
          buffers[0](), 0, depth, buffers[1](), 0, layout == Transpose::kYes ? depth : columns,
          0.0F, buffers[2](), 0, columns, &queue());
      const cl_int read = queue.enqueueReadBuffer(buffers[2], CL_TRUE, 0, result.bytes().size(),
                                                  result.mutable_bytes().data());
      check_argument(status == clblast::StatusCode::kSuccess && read == CL_SUCCESS,
                     "CLBlast failed with status {}", static_cast<int>(status));
    };
    least = std::min(least, least_seconds(multiply));
  }
  return least;
}

void print_row(const Problem& problem) {
  const auto& [model, rows, depth, columns] = problem;
  const Tensor a = random_matrix(rows, depth);
  const Tensor b = random_matrix(depth, columns);
  const Tensor ours(DataType::float32, {rows, columns});
  const Tensor theirs(ours.info());
  const double own_seconds = time_ulna(a, b, ours);
  const double peer_seconds = time_clblast(a, b, theirs);
  const auto close = [](float x, float y) { return std::abs(x - y) < 1e-2F; };
  check_argument(std::ranges::equal(ours.values<float>(), theirs.values<float>(), close),
                 "the products differ");
  std::cout << text("| {} | {} × {} × {} | {:.2f} | {:.2f} | {:.1f} |\n", model, rows, depth,
                    columns, 1e3 * own_seconds, 1e3 * peer_seconds, peer_seconds / own_seconds)
            << std::flush;
}

}  // namespace
}  // namespace ulna

int main() try {
  std::cout << "| Model | Rows × depth × columns | Ulna ms | CLBlast ms | Ratio |\n"
               "|---|---|--:|--:|--:|\n";
  for (const ulna::Problem& problem : ulna::problems) ulna::print_row(problem);
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
