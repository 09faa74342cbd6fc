#include "sfumato/diffusion/adapters/textual_inversion.h"

#include <algorithm>
#include <utility>

#include "sfumato/core/error.h"
#include "sfumato/core/finite.h"
#include "sfumato/formats/weight_file.h"
#include "sfumato/ops/ops.h"

namespace sfumato {
namespace {

constexpr int64_t kMaxVectors = 1024;
constexpr const char* kWordKey = "modelspec.trigger_phrase";

/// A1111's and ComfyUI's names for the vectors of each text encoder.
std::vector<std::string> tensor_names(bool is_xl) {
  if (is_xl) return {"clip_l", "clip_g"};
  return {"emb_params"};
}

/// Without what A1111's pickles nest them in, and the id of its placeholder.
TensorMap unwrapped(const TensorMap& tensors) {
  constexpr std::string_view kHolder = "string_to_param.";
  TensorMap vectors;
  for (const auto& [name, tensor] : tensors) {
    if (name.starts_with("string_to_token.")) continue;
    if (!name.starts_with(kHolder)) {
      vectors.emplace(name, tensor);
    } else if (const std::string last = name.substr(name.rfind('.') + 1);
               last.starts_with("clip_")) {
      vectors.emplace(last, tensor);
    } else {
      vectors.emplace(vectors.empty() ? "emb_params" : name, tensor);
    }
  }
  return vectors;
}

/// For SDXL, diffusers' trainer writes the second encoder's vectors to a file of their own.
Tensor second_half(const std::filesystem::path& file, const std::string& word) {
  const auto beside = file.parent_path() / ("learned_embeds_2" + file.extension().string());
  if (file.stem() != "learned_embeds" || !std::filesystem::exists(beside)) return {};
  const TensorMap tensors = read_weight_file(beside).tensors;
  return is_embedding(tensors) && tensors.contains(word) ? tensors.at(word) : Tensor();
}

std::shared_ptr<Variables> extra_rows(const DiffusionModel& model, size_t encoder) {
  return (model.weights.text_encoders[encoder] / "text_model.embeddings.token_embedding")
      .extra_rows();
}

/// `vectors` become the rows after the encoder's table, and `word` stands for their ids.
void add_word(DiffusionModel& model, size_t encoder, std::string_view word,
              const Variable& vectors) {
  Tokenizer& tokenizer = model.text_encoders[encoder].tokenizer;
  const int64_t table = model.config.text_encoders[encoder].vocab_size;
  require(tokenizer.vocabulary_size() <= table,
          "the model's tokenizer has {} tokens and its text encoder {}, so none can be added",
          tokenizer.vocabulary_size(), table);
  tokenizer.add_word(word, static_cast<int32_t>(table + tokenizer.new_id_count()),
                     static_cast<int32_t>(vectors.type().shape[0]));
  extra_rows(model, encoder)->push_back(vectors);
}

Tensor initial_vectors(const DiffusionModel::TextEncoder& encoder,
                       const InversionOptions& options) {
  const std::vector<int32_t> known = encoder.tokenizer.encode(options.initial_text);
  require(!known.empty(), "a new word needs some text to start from, such as its class");
  std::vector<int64_t> ids(options.vectors);
  for (size_t i = 0; i < ids.size(); ++i) ids[i] = known[i % known.size()];
  return encoder.model.embed(Tensor::from(ids, {options.vectors}));
}

/// A copy in F32, as [vectors, width].
Tensor read_vectors(const Tensor& stored, const std::string& file) {
  require(is_floating(stored.dtype()) && stored.element_count() > 0 &&
              stored.element_count() / stored.size(-1) <= kMaxVectors,
          "{} holds {}, but an embedding is 1 to {} floating vectors", file, stored.type(),
          kMaxVectors);
  require(all_finite(stored), "{} is damaged: it holds NaN or infinity", file);
  return reshape(Tensor::from(stored.to_vector(), stored.shape()), {-1, stored.size(-1)});
}

}  // namespace

bool is_embedding(const TensorMap& stored) {
  const TensorMap tensors = unwrapped(stored);
  const bool is_xl =
      tensors.size() == 2 && tensors.contains("clip_l") && tensors.contains("clip_g");
  return (is_xl || tensors.size() == 1) && std::ranges::all_of(tensors, [](const auto& entry) {
           return entry.second.rank() == 1 || entry.second.rank() == 2;
         });
}

TextualInversion::TextualInversion(DiffusionModel& model, const InversionOptions& options)
    : family_(model.config.family.kind), word_(options.word) {
  require(options.vectors >= 1 && options.vectors <= kMaxVectors,
          "a word cannot have {} vectors: it takes from 1 to {}", options.vectors, kMaxVectors);
  const std::vector<std::string> names = tensor_names(/*is_xl=*/model.text_encoders.size() > 1);
  for (size_t i = 0; i < names.size(); ++i) {
    const Variable vectors(initial_vectors(model.text_encoders[i], options));
    add_word(model, i, word_, vectors);
    variables_[names[i]] = vectors;
  }
}

void TextualInversion::save(const std::filesystem::path& file, const AdapterNotes& notes,
                            const TensorMap& values) const {
  Metadata metadata = common_metadata(file, "textual-inversion", family_, notes);
  metadata.emplace(kWordKey, word_);
  write_safetensors(file, values_to_save(variables_, values), metadata);
}

EmbeddingFile::EmbeddingFile(std::filesystem::path file) : file_(std::move(file)) {
  const WeightFile stored = read_weight_file(file_);
  require(is_embedding(stored.tensors),
          "{} is not a textual inversion, which holds one matrix, or clip_l and clip_g: an adapter "
          "goes to --lora",
          file_.string());
  const TensorMap tensors = unwrapped(stored.tensors);
  const Metadata& metadata = stored.metadata;
  stated_family_ = stated_family(metadata);
  const std::string& first = tensors.begin()->first;
  const bool is_keyed_by_word = tensors.size() == 1 && first != tensor_names(false)[0];
  word_ = is_keyed_by_word ? first : file_.stem().string();
  if (metadata.contains(kWordKey)) word_ = metadata.at(kWordKey);
  const Tensor second = tensors.size() == 1 ? second_half(file_, first) : Tensor();
  read(second ? TensorMap{{"clip_l", tensors.at(first)}, {"clip_g", second}} : tensors);
}

EmbeddingFile::EmbeddingFile(std::filesystem::path file, std::string word, const TensorMap& stored)
    : file_(std::move(file)), word_(std::move(word)) {
  require(is_embedding(stored),
          "{} holds an embedding for {:?} that is neither one matrix nor clip_l and clip_g",
          file_.string(), word_);
  read(unwrapped(stored));
}

void EmbeddingFile::read(const TensorMap& tensors) {
  const Tensors stored = tensors.size() == 1 ? Tensors{tensors.begin()->second}
                                             : Tensors{tensors.at("clip_l"), tensors.at("clip_g")};
  for (const Tensor& each : stored) vectors_.push_back(read_vectors(each, file_.string()));
  require(vectors_.front().size(0) == vectors_.back().size(0),
          "{} has {} vectors in clip_l and {} in clip_g, but they must be as many", file_.string(),
          vectors_.front().size(0), vectors_.back().size(0));
}

Lineage EmbeddingFile::lineage() const {
  Lineage lineage = {.has_two_encoders = vectors_.size() > 1, .stated = stated_family_};
  for (const Tensor& vectors : vectors_) lineage.text_width += vectors.size(1);
  return lineage;
}

void EmbeddingFile::add_to(DiffusionModel& model) const {
  // A refiner has the second of SDXL's encoders alone.
  const bool is_half = model.config.family.kind == Family::Kind::SdxlRefiner &&
                       vectors_.size() > model.text_encoders.size();
  if (!is_half) lineage().require_fit(file_, model.config);
  const Tensors used(vectors_.begin() + (is_half ? 1 : 0), vectors_.end());
  Shape widths;
  Shape expected;
  for (const Tensor& vectors : used) widths.push_back(vectors.size(1));
  for (const ClipConfig& clip : model.config.text_encoders) expected.push_back(clip.hidden_size);
  require(widths == expected, "{} has vectors of the widths {}, but this {} model takes {}",
          file_.string(), to_string(widths), model.config.family.kind, to_string(expected));
  try {
    for (size_t i = 0; i < used.size(); ++i) add_word(model, i, word_, Variable::frozen(used[i]));
  } catch (const Error& error) {
    fail("in {}, {}", file_.string(), error.what());
  }
}

TensorMap EmbeddingFile::tensors() const {
  const std::vector<std::string> names = tensor_names(/*is_xl=*/vectors_.size() > 1);
  TensorMap tensors;
  for (size_t i = 0; i < names.size(); ++i) tensors[names[i]] = vectors_[i];
  return tensors;
}

void EmbeddingFile::save(const std::filesystem::path& file) const {
  Metadata metadata = {{kWordKey, word_}};
  if (stated_family_) metadata.merge(family_metadata(*stated_family_));
  write_safetensors(file, tensors(), metadata);
}

TemporaryWords::TemporaryWords(DiffusionModel& model) : model_(model) {
  for (size_t i = 0; i < model.text_encoders.size(); ++i) {
    const auto rows = extra_rows(model, i);
    before_.push_back({model.text_encoders[i].tokenizer, rows, rows->size()});
  }
}

TemporaryWords::~TemporaryWords() {
  for (size_t i = 0; i < before_.size(); ++i) {
    model_.text_encoders[i].tokenizer = std::move(before_[i].tokenizer);
    before_[i].rows->resize(before_[i].row_blocks);
  }
}

}  // namespace sfumato
