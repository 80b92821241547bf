// Prints how often the steps of a warm generation allocate, for the model in the folder given:
// greedy and then sampled, on one thread and then two.

#include <iostream>
#include <vector>

#include <ulna/generator.hpp>

#include "tests/support/counting/allocations.hpp"

namespace {

using ulna::test::allocations;

int64_t count_allocations(ulna::Generator& generator, const ulna::SamplingOptions& sampling) {
  // The prompt is past every window and rotary switch of the tests' models.
  const std::vector<ulna::Token> prompt(40, 5);
  constexpr int warming_steps = 3;
  generator.reset();
  ulna::Generation generation = generator.generate(
      prompt, {.max_tokens = 60, .stop = std::vector<ulna::Token>(), .sampling = sampling});
  for (int i = 0; i < warming_steps; ++i) generation.next();
  const int64_t before = allocations;
  while (generation.next()) continue;
  return allocations - before;
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 2) return 2;
  for (const int threads : {1, 2}) {
    const int64_t before = allocations;
    ulna::Generator generator(argv[1], {.threads = threads});
    // Loading allocates, so this would mean that the library isn't being counted.
    if (allocations == before) return 1;
    std::cout << count_allocations(generator, {}) << '\n';
    std::cout << count_allocations(generator,
                                   {.top_k = 40, .top_p = 0.9, .repetition_penalty = 1.1})
              << '\n';
  }
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
