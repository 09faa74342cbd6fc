// Says which class each text is in, with a fine-tuned BERT.

#include <algorithm>

#include "ranking.h"
#include "sfumato/compiler/compile.h"
#include "sfumato/models/bert.h"
#include "sfumato/models/classifier_folder.h"

int main(int argc, char** argv) try {
  using namespace sfumato;
  require(argc >= 3, "usage: classify_texts MODEL TEXT...");
  const std::filesystem::path folder = resolve_classifier(argv[1]);
  const Config file = Config::read(folder / "config.json");
  const BertConfig config = BertConfig::from(file);
  const auto classes = file.get("architectures", std::vector<std::string>());
  require(classes.size() == 1 && classes[0] == "BertForSequenceClassification",
          "{} has not learnt to classify texts: train it with finetune_texts", argv[1]);
  example::check_picks_one_label(file);

  const Tokenizer tokenizer(folder);
  const BertClassifier model(Bert::load_weights(find_weights(folder)), config);
  const Compiled classify = compile([&](const Tensors& in) { return Tensors{model({in[0]})}; });
  for (int i = 2; i < argc; ++i) {
    const int64_t needed = BertInput::length_for(tokenizer, {argv[i]});
    const int64_t length = std::min(needed, config.max_position_embeddings);
    if (length < needed) fmt::println(stderr, "Only the first {} tokens are read.", length);
    const BertInput input = BertInput::from(tokenizer, {argv[i]}, length);
    example::print_ranking(argv[i], classify({input.ids})[0], config.labels);
  }
} catch (const std::exception& error) {
  fmt::println(stderr, "{}", error.what());
  return 1;
}
