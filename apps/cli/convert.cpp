#include "convert.h"

#include "common.h"
#include "sfumato/diffusion/adapters/adapter_tools.h"
#include "sfumato/diffusion/convert.h"
#include "sfumato/diffusion/inspect.h"
#include "sfumato/diffusion/onnx_export.h"
#include "sfumato/formats/files.h"
#include "sfumato/ocr/model_file.h"

namespace sfumato::cli {
namespace {

struct ConvertOptions {
  std::string in;
  std::filesystem::path out;
  ModelChoice choice;  ///< Its `model` is the one that an adapter is for.
  std::optional<AdapterDialect> dialect;
  NetworkExport onnx;
  bool quiet = false;
};

std::optional<ConvertOptions> parse(int argc, char** argv) {
  using enum Parser::Count;
  ConvertOptions options;
  Parser parser("convert", "Writes a model, an adapter or an embedding in another format.");
  parser.text({"in", "IN", "A file, a folder, a hub id, or starter", Required}, options.in);
  parser.text({"out", "OUT", "A new .safetensors, MindSpore .ckpt, .onnx or folder", Required},
              options.out);
  parser.flag("--quiet", options.quiet, "Print no progress and no messages");
  parser.group("Models");
  add_override_options(parser, options.choice);
  parser.group("Adapters");
  parser.parsed({"--to", "DIALECT", "kohya, diffusers, mindone or mindpet (default: by OUT)"},
                options.dialect, parse_adapter_dialect);
  parser.text({"--model", "MODEL", "What it is for, if the adapter does not show that"},
              options.choice.model);
  parser.group("ONNX");
  NetworkExport& onnx = options.onnx;
  parser.parsed({"--size", "WxH", "The size of the images (default: the model's own)"}, onnx.size,
                ImageSize::parse);
  parser.number<int>("--batch", onnx.batch, "The samples in each call (default: 1)");
  parser.text({"--part", "NAME", "Write only this network, such as unet, to OUT itself"},
              onnx.part);
  const auto check = [&] {
    for (const char* name : {"--size", "--batch", "--part"}) {
      require(names_onnx(options.out) || !parser.was_given(name), "{} is for an .onnx file", name);
    }
    onnx.check();
  };
  if (!parser.parse(argc, argv, check)) return std::nullopt;
  return options;
}

void convert_add_on(const ConvertOptions& options, Console& console) {
  const ModelChoice& choice = options.choice;
  std::optional<ModelConfig> model;
  if (!choice.model.empty()) {
    model = ModelConfig::from(open_model(choice, /*dry_run=*/false, console));
  }
  require(model || !(choice.family || choice.prediction || choice.vae),
          "--family, --prediction and --vae describe a model, which {} is not", options.in);
  convert_adapter(options.in, options.out, options.dialect, model ? &*model : nullptr);
}

std::vector<std::filesystem::path> convert_recogniser(const ConvertOptions& options) {
  const ModelChoice& choice = options.choice;
  require(!options.dialect && choice.model.empty() && !choice.family && !choice.prediction &&
              !choice.vae && !options.onnx.size && !options.onnx.part,
          "{} is an ABINet, whose conversion takes no option but --batch", options.in);
  return ocr::ModelFile::open(options.in).convert(options.out, options.onnx.batch);
}

}  // namespace

void convert(int argc, char** argv) {
  std::optional<ConvertOptions> options = parse(argc, argv);
  if (!options) return;
  Console console(options->quiet);
  if (options->in != "starter" && ocr::ModelFile::is_at(options->in)) {
    for (const auto& file : convert_recogniser(*options)) console.result(file.string());
    return;
  }
  const bool is_adapter = options->in != "starter" && is_add_on(options->in);
  const bool exports = !is_adapter && names_onnx(options->out);
  if (exports) {
    check_writable_file(options->out);
  } else {
    check_conversion_target(options->out);
  }
  std::vector written{options->out};
  if (is_adapter) {
    convert_add_on(*options, console);
  } else {
    require(!options->dialect && options->choice.model.empty(),
            "--to and --model are for adapters, and {} is none", options->in);
    options->choice.model = options->in;
    const ModelSource source = open_model(options->choice, /*dry_run=*/false, console);
    if (exports) {
      written = export_networks(source, options->out, options->onnx);
    } else {
      convert_model(source, options->out);
    }
  }
  for (const std::filesystem::path& file : written) console.result(file.string());
}

}  // namespace sfumato::cli
