// The commands, and how failures become exit statuses.

#include <malloc.h>

#include <array>

#include "commands.h"
#include "completion.h"
#include "console.h"
#include "convert.h"
#include "doctor.h"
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

void run_generate(int argc, char** argv) {
  if (const auto options = parse_generate(argc, argv)) generate(*options);
}

void run_train(int argc, char** argv) {
  if (const auto options = parse_train(argc, argv)) train(*options);
}

constexpr std::array kCommands{
    Command{"generate", "PROMPT", "make images from text", run_generate},
    Command{"train", "DATA", "fine-tune a model on your images", run_train},
    Command{"serve", "", "run the web studio and the HTTP APIs", serve},
    Command{"ocr", "COMMAND", "read the words in pictures, or train a model to", run_ocr},
    Command{"inspect", "FILE", "say what a model, an adapter or a generated image is", inspect},
    Command{"convert", "IN OUT", "write a model or an adapter in another format", convert},
    Command{"doctor", "", "say what this machine has, and what to do about what it lacks", doctor},
    Command{"completion", "SHELL", "print the completion script for bash, zsh or fish",
            completion}};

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
    print_commands(stderr, "sfumato", kCommands);
    return kUsageError;
  }
  if (argv[1] == std::string_view("--version")) {
    fmt::println("sfumato {}", version());
  } else {
    run_command("sfumato", kCommands, argc, argv);
  }
  return 0;
}

}  // namespace
}  // namespace sfumato::cli

int main(int argc, char** argv) {
  using namespace sfumato::cli;
  give_back_large_blocks();
  fill_closed_streams();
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
