// Says what pictures show, with a ResNet or a MobileNetV2.

#include "ranking.h"
#include "sfumato/compiler/compile.h"
#include "sfumato/models/classifier_folder.h"
#include "sfumato/models/image_classifier.h"
#include "sfumato/models/image_preprocessor.h"

int main(int argc, char** argv) try {
  using namespace sfumato;
  require(argc >= 3, "usage: classify_pictures MODEL PICTURE...");
  const std::filesystem::path folder = resolve_classifier(argv[1]);
  const Config file = Config::read(folder / "config.json");
  const auto config = ImageClassifierConfig::from(file);
  example::check_picks_one_label(file);

  const auto prepare = ImagePreprocessor::from(Config::read(folder / "preprocessor_config.json"));
  const ImageClassifier model(Weights::load(find_weights(folder)), config);
  const Compiled classify = compile([&](const Tensors& in) { return Tensors{model(in[0])}; });
  for (int i = 2; i < argc; ++i) {
    example::print_ranking(argv[i], classify({prepare({argv[i]})})[0], config.labels);
  }
} catch (const std::exception& error) {
  fmt::println(stderr, "{}", error.what());
  return 1;
}
