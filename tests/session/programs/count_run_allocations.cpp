// Prints how often warm runs into the caller's buffers allocate, on one thread and then two.
//
//   count_run_allocations MODEL [FILE]...
//
// Each file is an input: its rank and extents as int64, and then its elements.

#include <fstream>
#include <iostream>
#include <vector>

#include <ulna/session.hpp>

#include "tests/support/counting/allocations.hpp"

namespace {

using ulna::test::allocations;

ulna::Tensor read_input(const char* path, ulna::DataType type) {
  std::ifstream file(path, std::ios::binary);
  file.exceptions(std::ios::failbit);
  const auto read_number = [&] {
    int64_t number = 0;
    file.read(reinterpret_cast<char*>(&number), sizeof number);
    return number;
  };
  ulna::Shape shape;
  for (int64_t rank = read_number(); rank > 0; --rank) shape.push_back(read_number());
  ulna::Tensor input(type, shape);
  file.read(reinterpret_cast<char*>(input.mutable_bytes().data()), std::ssize(input.bytes()));
  return input;
}

int64_t count_allocations(const ulna::Session& session, const std::vector<ulna::Tensor>& inputs) {
  constexpr int runs = 2;
  const std::vector<ulna::Tensor> outputs = session.run(inputs);
  for (int run = 0; run < runs; ++run) session.run_into(inputs, outputs);
  const int64_t before = allocations;
  for (int run = 0; run < runs; ++run) session.run_into(inputs, outputs);
  return allocations - before;
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc < 2) return 2;
  const ulna::Model model = ulna::Model::load(std::filesystem::path(argv[1]));
  // Loading allocates, so this would mean that the library isn't being counted.
  if (allocations < 10) return 1;
  if (argc != 2 + std::ssize(model.inputs())) return 2;
  std::vector<ulna::Tensor> inputs;
  for (const ulna::TensorSpec& spec : model.inputs())
    inputs.push_back(read_input(argv[2 + inputs.size()], spec.info.type));
  for (const int threads : {1, 2})
    std::cout << count_allocations(ulna::Session(model, {.threads = threads}), inputs) << '\n';
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
