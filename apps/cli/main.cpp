// The commands, and how failures become exit statuses.

#include <malloc.h>

#include "convert.h"
#include "generate.h"
#include "inspect.h"
#include "ocr.h"
#include "serve.h"
#include "sfumato/core/interrupt.h"
#include "sfumato/core/version.h"
#include "signals.h"
#include "train.h"

namespace sfumato::cli {
namespace {

constexpr int kFailure = 1;
constexpr int kUsageError = 2;

constexpr std::string_view kUsage = R"(Usage: sfumato COMMAND [OPTIONS]

Commands:
  generate PROMPT   make images from text
  train DATA        fine-tune a model on your images
  serve             run the web studio and the HTTP APIs
  ocr COMMAND       read the words in pictures, or train a model to
  inspect FILE      say what a model, an adapter or a generated image is
  convert IN OUT    write a model or an adapter in another format

sfumato COMMAND --help lists a command's options; sfumato --version prints the version.)";

/// Left alone, glibc raises these limits to the largest block that is freed. It then keeps tens of
/// megabytes of a photograph's drafts and libvips' strips, which no memory plan counts.
void give_back_large_blocks() {
  constexpr int kMebibyte = 1 << 20;
  mallopt(M_MMAP_THRESHOLD, kMebibyte);
  mallopt(M_TRIM_THRESHOLD, 2 * kMebibyte);
}

int report(std::string_view problem, int status) {
  std::fputs(fmt::format("sfumato: {}\n", problem).c_str(), stderr);
  return status;
}

int run(int argc, char** argv) {
  if (argc < 2) {
    fmt::println(stderr, "{}", kUsage);
    return kUsageError;
  }
  const std::string_view command = argv[1];
  if (command == "generate") {
    if (const auto options = parse_generate(argc - 1, argv + 1)) generate(*options);
  } else if (command == "train") {
    if (const auto options = parse_train(argc - 1, argv + 1)) train(*options);
  } else if (command == "serve") {
    serve(argc - 1, argv + 1);
  } else if (command == "ocr") {
    run_ocr(argc - 1, argv + 1);
  } else if (command == "inspect") {
    inspect(argc - 1, argv + 1);
  } else if (command == "convert") {
    convert(argc - 1, argv + 1);
  } else if (command == "--version") {
    fmt::println("sfumato {}", version());
  } else if (command == "--help" || command == "-h") {
    fmt::println("{}", kUsage);
  } else {
    throw UsageError(fmt::format("there is no command {:?} (see sfumato --help)", command));
  }
  return 0;
}

}  // namespace
}  // namespace sfumato::cli

int main(int argc, char** argv) {
  using namespace sfumato::cli;
  give_back_large_blocks();
  catch_stop_signals();
  try {
    return run(argc, argv);
  } catch (const UsageError& error) {
    return report(error.what(), kUsageError);
  } catch (const sfumato::Interrupted&) {
    return report("stopped", stopped_status());
  } catch (const std::bad_alloc&) {
    return report("out of memory: pass a lower --max-memory", kFailure);
  } catch (const std::exception& error) {
    return report(error.what(), kFailure);
  }
}
