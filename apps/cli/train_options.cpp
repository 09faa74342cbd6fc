#include "schedule_options.h"
#include "train.h"

namespace sfumato::cli {
namespace {

using enum Parser::Count;

void add_main_options(Parser& parser, TrainOptions& options) {
  FinetuneRequest& request = options.request;
  parser.text({"data", "DATA", "A folder of images, or a .jsonl or .csv list of them", Required},
              request.data);
  add_model_options(parser, options);
  parser.text({"-o,--output", "DIR", "Gets DIR/<name of DIR>.safetensors and the log", Required},
              request.output);
  parser.parsed({"--method", "NAME", "lora, lokr, full or embedding (default: lora)"},
                request.method, parse_method);
  parser.text({"--instance-prompt", "TEXT", "The caption of images that have none"},
              request.instance_prompt);
  parser.parsed({"--size", "N|WxH", "Images are scaled to about this area, in their own shape"},
                request.size, ImageSize::parse);
  parser.number<int64_t>("--steps", request.steps, "Steps in all; more of them extend a run");
  parser.number<int64_t>("--batch", request.batch, "Images in a step");
  parser.number<double>("--lr", request.rate, "The learning rate");
  parser.number<int64_t>("--seed", request.seed,
                         "Of the order, noise and new weights (default: 0)");
}

void add_dreambooth_options(Parser& parser, FinetuneRequest& request) {
  parser.group("DreamBooth");
  parser.text({"--class-prompt", "TEXT", "The subject's class; turns prior preservation on"},
              request.class_prompt);
  parser.text({"--class-images", "DIR", "Images of the class (default: the model draws them)"},
              request.class_images);
  parser.number<int64_t>("--class-count", request.class_count, "Class images to draw");
  parser.number<double>("--prior-weight", request.prior_weight,
                        "Of the class's loss; 0 only measures the drift (default: 1)");
}

void add_method_options(Parser& parser, FinetuneRequest& request) {
  parser.group("What is learnt");
  parser.number<int64_t>("--rank", request.rank, "Of a LoRA or a LoKr");
  parser.number<double>("--alpha", request.alpha, "Scales it by alpha / rank (default: the rank)");
  parser.number<int64_t>("--factor", request.factor,
                         "The side of LoKr's small factor (default: about a square root)");
  parser.flag("--convolutions", request.convolutions, "Also adapt the ResNet blocks");
  parser.flag("--text-encoders", request.text_encoders, "Also train the text encoders");
  parser.text({"--token", "WORD", "An embedding's new word (default: the name of DIR)"},
              request.token);
  parser.number<int64_t>("--vectors", request.vectors, "Vectors for that word (default: 1)");
  parser.text({"--initial-text", "TEXT", "What the word means at first (default: object)"},
              request.initial_text);
  parser.text(
      {"--start-from", "FILE", "An adapter or embedding of the same form, to train further"},
      request.start_from);
}

void add_objective_options(Parser& parser, FinetuneRequest& request) {
  parser.group("Objective");
  parser.number<double>("--min-snr", request.min_snr, "Min-SNR's gamma, such as 5 (default: off)");
  parser.number<double>("--noise-offset", request.noise_offset, "Such as 0.1 (default: 0)");
  parser.number<double>("--caption-dropout", request.caption_dropout,
                        "The share of samples that lose their caption (default: 0)");
}

void add_optimizer_options(Parser& parser, FinetuneRequest& request) {
  parser.group("Optimizer");
  parser.parsed({"--optimizer", "NAME", "adamw (default), sgd, adafactor, prodigy, lars or lamb"},
                request.optimizer, optimizer_named);
  parser.number<double>("--weight-decay", request.weight_decay,
                        "Default: 0.01 for adamw and lamb, else 0");
  parser.number<double>("--text-lr", request.text_rate, "The text encoders' rate (default: --lr)");
  add_schedule_options(parser, request);
  parser.number<double>("--clip", request.max_gradient_norm,
                        "The largest norm of a gradient; 0 for any (default: 1)");
  parser.number<double>("--ema", request.ema_decay,
                        "Save a moving average of the weights, with this decay");
}

void add_running_options(Parser& parser, FinetuneRequest& request) {
  parser.group("Running");
  parser.number<int64_t>("--validate-every", request.validate_every, "In steps; 0 is never");
  parser.number<int64_t>("--sample-every", request.sample_every, "In steps; 0 is never");
  parser.text({"--sample-prompt", "TEXT", "Default: the first image's caption"},
              request.sample_prompt);
  parser.number<int64_t>("--save-every", request.save_every, "In steps, besides every few minutes");
  parser.parsed({"--precision", "TYPE", "auto, f32 (exact) or int16; f16 or bf16 on a GPU"},
                request.precision, parse_precision);
  parser.flag("--eager", request.eager, "Run each operation as it comes, without compiling");
  parser.number<int>("--recompute", request.recompute,
                     "Blocks to compute twice (default: as few as fit the memory)");
}

}  // namespace

std::optional<TrainOptions> parse_train(int argc, char** argv) {
  TrainOptions options;
  FinetuneRequest& request = options.request;
  Parser parser("train",
                "Fine-tunes a model on your images. The same command again resumes the run. Size, "
                "steps, rate and rank default to what suits the method and the model.");
  add_main_options(parser, options);
  add_dreambooth_options(parser, request);
  add_method_options(parser, request);
  add_objective_options(parser, request);
  add_optimizer_options(parser, request);
  add_running_options(parser, request);
  add_common_options(parser, options, request.max_memory);
  add_profile_options(parser, options.profile);
  if (!parser.parse(argc, argv, [&] { request.check(); })) return std::nullopt;
  return options;
}

}  // namespace sfumato::cli
