// Teaches a BERT to classify texts. DATA is a CSV file with the columns "text" and "label".

#include <algorithm>

#include "fine_tuning.h"
#include "sfumato/formats/csv.h"
#include "sfumato/formats/sha256.h"
#include "sfumato/formats/text_file.h"
#include "sfumato/models/bert.h"
#include "sfumato/models/classifier_folder.h"
#include "sfumato/text/unicode.h"

namespace example {
namespace {

using namespace sfumato;
namespace fs = std::filesystem;

constexpr int64_t kMaxTokens = 128;

Examples read_table(const fs::path& file) {
  const std::string text = read_text_file(file);
  check_utf8(text, file.string());
  const std::vector<CsvRow> rows = parse_csv(text, ',');
  require(!rows.empty() && rows[0].fields == std::vector<std::string>{"text", "label"},
          "the first line of {} must be text,label", file.string());
  Examples texts;
  for (size_t i = 1; i < rows.size(); ++i) {
    require(rows[i].well_quoted && rows[i].fields.size() == 2,
            "{}, line {}, is not a text and a label: put a text that has commas in quotes",
            file.string(), rows[i].line);
    texts[rows[i].fields[1]].push_back(rows[i].fields[0]);
  }
  return texts;
}

/// That of the longest text with [CLS] and [SEP], up to `limit`.
int64_t row_length(const Examples& texts, const Tokenizer& tokenizer, int64_t limit) {
  int64_t longest = 0;
  for (const auto& [label, members] : texts) {
    longest = std::max(longest, BertInput::length_for(tokenizer, members));
  }
  if (longest > limit) fmt::println(stderr, "Long texts are cut to {} tokens.", limit);
  return std::min(longest, limit);
}

void run(const Arguments& arguments) {
  const Examples texts = read_table(arguments.data);
  const Labels labels = labels_of(texts, arguments.data);

  const fs::path folder = resolve_classifier(arguments.model);
  Config file = with_labels(Config::read(folder / "config.json"), labels);
  file.set("architectures", std::vector<std::string>{"BertForSequenceClassification"});
  const BertConfig config = BertConfig::from(file);
  const Tokenizer tokenizer(folder);
  const int64_t length =
      row_length(texts, tokenizer, std::min(kMaxTokens, config.max_position_embeddings));
  const Weights body = Bert::load_weights(find_weights(folder)).trainable();
  const Weights head = Weights::initialise(/*seed=*/0);
  const BertClassifier model(body, head, config);

  const auto prepare = [&](const std::vector<std::string>& chosen) {
    const BertInput input = BertInput::from(tokenizer, chosen, length);
    return Tensors{input.ids, input.mask};
  };
  Tokenizer::Files files = tokenizer.files();
  files["config.json"] = file.to_json(2);
  fine_tune({.examples = texts,
             .digest = sha256_of_bytes(sha256_of(arguments.data) + sha256_of(find_weights(folder))),
             .body = body,
             .head = head,
             .prepare = prepare,
             .logits = [&](const Tensors& batch) { return model({batch[0], batch[1]}); },
             .files = files},
            arguments);
}

}  // namespace
}  // namespace example

int main(int argc, char** argv) try {
  example::run(example::Arguments::parse(argc, argv, /*default_rate=*/2e-5));
} catch (const std::exception& error) {
  fmt::println(stderr, "{}", error.what());
  return 1;
}
