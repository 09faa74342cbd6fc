// new_adapter MODEL FILE PROMPT lora|lokr|embedding RANK ALPHA FACTOR: saves an adapter of every
// layer that can be trained, or an embedding of RANK vectors for the word "<toy>", with random
// values. Beside it go the images that one process draws on the way.

#include <cstdio>
#include <exception>

#include "sfumato/core/torch_generator.h"
#include "sfumato/diffusion/adapters/add_ons.h"
#include "sfumato/diffusion/image_output.h"
#include "sfumato/diffusion/job.h"
#include "sfumato/ops/ops.h"

namespace sfumato {
namespace {

void disturb(const VariableMap& variables, double deviation) {
  TorchGenerator random(1);
  for (const auto& [name, variable] : variables) {
    variable.assign(variable.value() + deviation * random.normal(variable.type().shape));
  }
}

void run(const std::vector<std::string>& arguments) {
  DiffusionModel model(arguments.at(1));
  const std::filesystem::path file = arguments.at(2);
  const Request request = {.prompt = arguments.at(3),
                           .size = ImageSize{64, 64},
                           .steps = 2,
                           .guidance = 5,
                           .seed = 11,
                           .precision = Precision::F32};
  const auto draw = [&](const GenerationJob& job, const char* name) {
    ImageOutput output(file.parent_path() / name, "", 1);
    job.run({.image = [&](int, const Image& image) { output.save(image, 0, ""); }});
  };
  const auto train = [&](const auto& trained, double deviation) {
    const GenerationJob job(model, request);
    draw(job, "untrained.png");
    disturb(trained.variables(), deviation);
    draw(job, "trained.png");
    trained.save(file, {});
  };

  const std::string& kind = arguments.at(4);
  const int64_t rank = std::stoi(arguments.at(5));
  draw({model, request}, "before.png");
  AddOnChoices saved;
  if (kind == "embedding") {
    const TemporaryWords words(model);
    train(TextualInversion(model, {.word = "<toy>", .vectors = rank, .initial_text = "red fox"}),
          1);
    saved.embeddings = {file};
  } else {
    const bool is_lokr = kind == "lokr";
    train(AdapterSet(model,
                     {.kind = is_lokr ? AdapterOptions::Kind::Lokr : AdapterOptions::Kind::Lora,
                      .rank = rank,
                      .alpha = std::stod(arguments.at(6)),
                      .factor = std::stoi(arguments.at(7)),
                      .convolutions = true,
                      .text_encoders = true}),
          is_lokr ? 0.05 : 0.03);
    saved.adapters = {{file, {}}};
  }
  {
    const AddOns::InUse in_use(AddOns(saved, request.prompt, {}), model);
    draw({model, request}, "loaded.png");
  }
  draw({model, request}, "after.png");
}

}  // namespace
}  // namespace sfumato

int main(int argc, char** argv) try {
  sfumato::run({argv, argv + argc});
  return 0;
} catch (const std::exception& error) {
  std::fputs(error.what(), stderr);
  return 1;
}
