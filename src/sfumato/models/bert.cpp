#include "sfumato/models/bert.h"

#include <algorithm>

#include "sfumato/autodiff/checkpoint.h"
#include "sfumato/formats/weight_file.h"
#include "sfumato/models/blocks.h"
#include "sfumato/models/config_reading.h"
#include "sfumato/ops/ops.h"

namespace sfumato {
namespace {

// BERT starts from small normal weights and no bias. The layers find them made.

Variable matrix(const Weights& weights, int64_t rows, int64_t columns, const BertConfig& config) {
  return weights.get("weight", {rows, columns}, Init::normal(config.initializer_range));
}

Linear dense(const Weights& weights, int64_t in, int64_t out, const BertConfig& config) {
  matrix(weights, out, in, config);
  weights.get("bias", {out}, Init::constant(0));
  return {weights, in, out};
}

Embedding table(const Weights& weights, int64_t count, const BertConfig& config) {
  matrix(weights, count, config.hidden_size, config);
  return {weights, count, config.hidden_size};
}

LayerNorm norm(const Weights& weights, const BertConfig& config) {
  return {weights / "LayerNorm", config.hidden_size, config.layer_norm_eps};
}

}  // namespace

BertConfig BertConfig::from(const Config& config) {
  if (config.get<std::string>("model_type", "bert") != "bert") config.invalid("model_type", "bert");
  config.expect_defaults({{"hidden_act", "gelu"},
                          {"position_embedding_type", "absolute"},
                          {"tie_word_embeddings", true},
                          {"is_decoder", false},
                          {"add_cross_attention", false}});

  BertConfig bert;
  bert.vocab_size = read_count(config, "vocab_size", bert.vocab_size);
  bert.hidden_size = read_count(config, "hidden_size", bert.hidden_size);
  bert.intermediate_size = read_count(config, "intermediate_size", bert.intermediate_size);
  bert.num_hidden_layers = read_count(config, "num_hidden_layers", bert.num_hidden_layers);
  bert.num_attention_heads = read_head_count(config, bert.hidden_size, bert.num_attention_heads);
  bert.max_position_embeddings =
      read_count(config, "max_position_embeddings", bert.max_position_embeddings);
  bert.type_vocab_size = read_count(config, "type_vocab_size", bert.type_vocab_size);
  bert.hidden_dropout_prob = config.get("hidden_dropout_prob", bert.hidden_dropout_prob);
  bert.attention_probs_dropout_prob =
      config.get("attention_probs_dropout_prob", bert.attention_probs_dropout_prob);
  bert.classifier_dropout = config.get("classifier_dropout", bert.hidden_dropout_prob);
  bert.initializer_range = config.get("initializer_range", bert.initializer_range);
  bert.layer_norm_eps = config.get("layer_norm_eps", bert.layer_norm_eps);
  bert.labels = read_labels(config);
  return bert;
}

int64_t BertInput::length_for(const Tokenizer& tokenizer, const std::vector<std::string>& texts) {
  int64_t longest = 0;
  for (const std::string& text : texts)
    longest = std::max(longest, std::ssize(tokenizer.encode(text)));
  return longest + 2;
}

BertInput BertInput::from(const Tokenizer& tokenizer, const std::vector<std::string>& texts,
                          int64_t length) {
  require(length >= 2, "a length of {} has no room for [CLS] and [SEP]", length);
  std::vector<int32_t> ids, mask;
  for (const std::string& text : texts) {
    const std::vector<int32_t> words = tokenizer.encode(text);
    const size_t row_end = ids.size() + length;
    ids.push_back(tokenizer.start_id());
    ids.insert(ids.end(), words.begin(), words.begin() + std::min(std::ssize(words), length - 2));
    ids.push_back(tokenizer.end_id());
    mask.resize(ids.size(), 1);
    ids.resize(row_end, tokenizer.pad_id());
    mask.resize(row_end, 0);
  }
  const Shape shape = {std::ssize(texts), length};
  return {Tensor::from(ids, shape), Tensor::from(mask, shape)};
}

Weights Bert::load_weights(const std::filesystem::path& file) {
  const TensorMap stored = read_weight_file(file).tensors;
  const char* prefix = stored.contains("embeddings.word_embeddings.weight") ? "bert." : "";
  TensorMap renamed;
  for (const auto& [stored_name, tensor] : stored) {
    std::string name = prefix + stored_name;
    if (name.ends_with(".gamma")) name = name.substr(0, name.rfind('.')) + ".weight";
    if (name.ends_with(".beta")) name = name.substr(0, name.rfind('.')) + ".bias";
    renamed.emplace(std::move(name), tensor);
  }
  return Weights::from(renamed, file.string());
}

Bert::Block::Block(const Weights& weights, const BertConfig& config)
    : path(weights.path()),
      heads(config.num_attention_heads),
      dropout(config.hidden_dropout_prob),
      attention_dropout(config.attention_probs_dropout_prob) {
  const int64_t width = config.hidden_size;
  query = dense(weights / "attention.self.query", width, width, config);
  key = dense(weights / "attention.self.key", width, width, config);
  value = dense(weights / "attention.self.value", width, width, config);
  attention_output = dense(weights / "attention.output.dense", width, width, config);
  attention_norm = norm(weights / "attention.output", config);
  intermediate = dense(weights / "intermediate.dense", width, config.intermediate_size, config);
  output = dense(weights / "output.dense", config.intermediate_size, width, config);
  output_norm = norm(weights / "output", config);
}

Tensor Bert::Block::operator()(const Tensor& x, const Tensor& mask) const {
  const Scope scope(path);
  const auto by_head = [&](const Linear& projection) { return split_heads(projection(x), heads); };
  return checkpoint([&] {
    Tensor h = attention_dropout.attention(by_head(query), by_head(key), by_head(value), mask);
    h = attention_norm(dropout(attention_output(join_heads(h))) + x);
    return output_norm(dropout(output(gelu(intermediate(h)))) + h);
  });
}

Bert::Bert(const Weights& weights, const BertConfig& config)
    : path_(weights.path()),
      max_length_(config.max_position_embeddings),
      dropout_(config.hidden_dropout_prob) {
  const Weights embeddings = weights / "embeddings";
  words_ = table(embeddings / "word_embeddings", config.vocab_size, config);
  positions_ = table(embeddings / "position_embeddings", max_length_, config);
  segments_ = table(embeddings / "token_type_embeddings", config.type_vocab_size, config);
  norm_ = norm(embeddings, config);
  for (int64_t i = 0; i < config.num_hidden_layers; ++i) {
    blocks_.emplace_back(weights / "encoder.layer" / i, config);
  }
  // A file may hold a pooler and heads besides, for other tasks.
  (weights / "encoder").require_all_used();
}

Tensor Bert::operator()(const BertInput& input) const {
  const Scope scope(path_);
  const auto& [ids, mask, segments] = input;
  require(ids.rank() == 2 && ids.size(1) <= max_length_,
          "BERT takes rows of at most {} token ids, not the shape {}", max_length_,
          to_string(ids.shape()));
  for (const Tensor& beside : {mask, segments}) {
    require(!beside || beside.shape() == ids.shape(),
            "BERT's mask and segments must have the shape of its ids, {}", to_string(ids.shape()));
  }
  const Tensor seen = mask ? reshape(not_equal(mask, 0), {ids.size(0), 1, 1, -1}) : Tensor();
  Tensor h = words_(ids) + segments_(segments ? segments : arange(1));
  h = dropout_(norm_(h + positions_(arange(ids.size(1)))));
  for (const Block& block : blocks_) h = block(h, seen);
  return h;
}

BertClassifier::BertClassifier(const Weights& body, const Weights& head, const BertConfig& config)
    : bert_(body / "bert", config),
      pooler_(dense(body / "bert.pooler.dense", config.hidden_size, config.hidden_size, config)),
      dropout_(config.classifier_dropout),
      classifier_(
          dense(head / "classifier", config.hidden_size, std::ssize(config.labels), config)) {}

Tensor BertClassifier::operator()(const BertInput& input) const {
  const Tensor states = bert_(input);
  const Tensor first = reshape(slice(states, 1, 0, 1), {states.size(0), -1});
  return classifier_(dropout_(tanh(pooler_(first))));
}

BertMaskedLanguageModel::BertMaskedLanguageModel(const Weights& weights, const BertConfig& config)
    : bert_(weights / "bert", config) {
  const Weights head = weights / "cls.predictions";
  path_ = head.path();
  transform_ = dense(head / "transform.dense", config.hidden_size, config.hidden_size, config);
  norm_ = norm(head / "transform", config);
  decoder_ = matrix(weights / "bert.embeddings.word_embeddings", config.vocab_size,
                    config.hidden_size, config);
  bias_ = head.get("bias", {config.vocab_size}, Init::constant(0));
}

Tensor BertMaskedLanguageModel::operator()(const BertInput& input) const {
  const Tensor states = bert_(input);
  const Scope scope(path_);
  return linear(norm_(gelu(transform_(states))), decoder_.value(), bias_.value());
}

}  // namespace sfumato
