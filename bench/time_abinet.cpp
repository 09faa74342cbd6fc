// Prints the best seconds in which an ABINet reads a batch, with the pictures already decoded.
//
//   time_abinet MODEL BATCH THREADS RUNS PRECISION
//
// With 0 runs it prints where the time goes instead.

#include "kernel_times.h"
#include "sfumato/backend/cpu/cpu.h"
#include "sfumato/core/torch_generator.h"
#include "sfumato/ocr/model_file.h"

int main(int count, char** words) try {
  using namespace sfumato;
  require(count == 6, "usage: time_abinet MODEL BATCH THREADS RUNS PRECISION");
  set_thread_count(std::stoi(words[3]));
  const BackendScope scope(cpu_backend().with_precision(parse_precision(words[5])));
  const auto file = ocr::ModelFile::open(words[1]);
  const Abinet model(file.weights(), file.config);
  const Compiled read = compile([&](const Tensors& batch) { return Tensors{model(batch[0])}; });
  const Tensors batch = {
      TorchGenerator(0).normal(file.config.input_type(std::stoll(words[2])).shape)};
  if (const int runs = std::stoi(words[4]); runs > 0) {
    fmt::println("{}", best_seconds(read, batch, runs));
  } else {
    print_kernel_times(read, batch);
  }
} catch (const std::exception& error) {
  fmt::println(stderr, "{}", error.what());
  return 1;
}
