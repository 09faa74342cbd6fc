#include <fmt/ranges.h>

#include "adapter_options.h"
#include "generate.h"
#include "sfumato/diffusion/model_folder.h"

namespace sfumato::cli {
namespace {

void add_file_options(Parser& parser, GenerateOptions& options) {
  add_model_options(parser, options);
  add_adapter_options(parser, options.add_ons);
  parser.text(
      {"-o,--output", "FILE|DIR", "A .png, .jpg or .webp file, or a folder (default: this folder)"},
      options.output);
}

void add_picture_options(Parser& parser, Request& request) {
  parser.parsed({"--size", "WxH", "Of the result, in pixels"}, request.size, ImageSize::parse);
  parser.number<int>("--steps", request.steps, "Sampling steps");
  parser.number<double>("--cfg", request.guidance, "The guidance scale; 1 turns guidance off");
  parser.parsed({"--sampler", "NAME", fmt::format("{}", fmt::join(sampler_names(), ", "))},
                request.sampler, parse_sampler);
  parser.parsed({"--schedule", "NAME", fmt::format("{}", fmt::join(schedule_names(), ", "))},
                request.schedule, parse_schedule);
  parser.number<int64_t>("--seed", request.seed, "Image k has this seed + k (default: random)");
  parser.number<int>("--count", request.count, "Images to make (default: one batch)");
  parser.number<int>("--batch", request.batch, "Images to sample at once (default: 1)");
}

}  // namespace

std::optional<GenerateOptions> parse_generate(int argc, char** argv) {
  GenerateOptions options;
  options.model = kDefaultModel;
  Parser parser("generate",
                "Makes images from text, or edits one. Size, steps, guidance and sampler default "
                "to the model's.");
  add_file_options(parser, options);
  add_prompt_options(parser, options.prompts, options.request);
  add_picture_options(parser, options.request);
  parser.parsed({"--precision", "TYPE", "auto, f32 (exact), int8 (fastest), int16, bf16 or f16"},
                options.request.precision, parse_precision);
  add_common_options(parser, options, options.request.max_memory);
  add_profile_options(parser, options.profile);
  add_edit_options(parser, options.request, options.edit_files);
  const auto check = [&] {
    options.prompts.check();
    if (options.prompts.image) return;  // The rest is checked once the image has filled it in.
    options.request.check();
    require(options.edit_files.refiner || !options.request.refiner.start,
            "--refiner-start applies only with --refiner");
  };
  if (!parser.parse(argc, argv, check)) return std::nullopt;
  if (options.prompts.image && !parser.was_given("--model")) options.model.clear();
  return options;
}

}  // namespace sfumato::cli
