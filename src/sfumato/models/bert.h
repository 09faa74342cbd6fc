#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "sfumato/formats/config.h"
#include "sfumato/models/labels.h"
#include "sfumato/nn/layers.h"
#include "sfumato/nn/training_layers.h"
#include "sfumato/text/tokenizer.h"

namespace sfumato {

/// The settings of transformers' BERT, with its defaults, which are BERT-base's.
struct BertConfig {
  /// Refuses a value that we do not implement.
  static BertConfig from(const Config& config);

  int64_t vocab_size = 30522;
  int64_t hidden_size = 768;
  int64_t intermediate_size = 3072;
  int64_t num_hidden_layers = 12;
  int64_t num_attention_heads = 12;
  int64_t max_position_embeddings = 512;
  int64_t type_vocab_size = 2;
  double hidden_dropout_prob = 0.1;
  double attention_probs_dropout_prob = 0.1;
  double classifier_dropout = 0.1;
  double initializer_range = 0.02;
  double layer_norm_eps = 1e-12;
  Labels labels = {"LABEL_0", "LABEL_1"};
};

/// All are [B, L], of an integer type.
struct BertInput {
  /// Rows of [CLS], a text and [SEP], cut or padded to `length`. It is host code, so the function
  /// that makes a batch may call it.
  static BertInput from(const Tokenizer& tokenizer, const std::vector<std::string>& texts,
                        int64_t length);

  /// The shortest rows that cut none of `texts`.
  static int64_t length_for(const Tokenizer& tokenizer, const std::vector<std::string>& texts);

  Tensor ids;
  Tensor mask = {};      ///< 0 at padding. With none, every token is seen.
  Tensor segments = {};  ///< Which text of a pair a token is in. With none, the first.
};

/// Devlin et al. 2018, "BERT: Pre-training of Deep Bidirectional Transformers for Language
/// Understanding", with no head.
class Bert {
 public:
  /// `Weights::load`, for files as they are published: early ones call a norm's weights gamma and
  /// beta, and those of a model with no head leave out the prefix "bert".
  static Weights load_weights(const std::filesystem::path& file);

  Bert(const Weights& weights, const BertConfig& config);

  /// The last layer's states [B, L, hidden_size].
  Tensor operator()(const BertInput& input) const;

 private:
  struct Block {
    Block(const Weights& weights, const BertConfig& config);
    Tensor operator()(const Tensor& x, const Tensor& mask) const;

    ModulePath path;
    int64_t heads;
    Dropout dropout, attention_dropout;
    Linear query, key, value, attention_output, intermediate, output;
    LayerNorm attention_norm, output_norm;
  };

  ModulePath path_;
  int64_t max_length_;
  Dropout dropout_;
  Embedding words_, positions_, segments_;
  LayerNorm norm_;
  std::vector<Block> blocks_;
};

/// Transformers' BertForSequenceClassification.
class BertClassifier {
 public:
  BertClassifier(const Weights& weights, const BertConfig& config)
      : BertClassifier(weights, weights, config) {}

  /// The last layer comes from `head`, so that a pretrained body can learn new classes.
  BertClassifier(const Weights& body, const Weights& head, const BertConfig& config);

  /// Logits [B, labels].
  Tensor operator()(const BertInput& input) const;

 private:
  Bert bert_;
  Linear pooler_;
  Dropout dropout_;
  Linear classifier_;
};

/// Transformers' BertForMaskedLM, which says what token belongs at each place.
class BertMaskedLanguageModel {
 public:
  BertMaskedLanguageModel(const Weights& weights, const BertConfig& config);

  /// Logits [B, L, vocab_size].
  Tensor operator()(const BertInput& input) const;

 private:
  Bert bert_;
  ModulePath path_;
  Linear transform_;
  LayerNorm norm_;
  Variable decoder_;  ///< The table of word embeddings itself.
  Variable bias_;
};

}  // namespace sfumato
