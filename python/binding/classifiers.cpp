// ResNet, MobileNetV2 and BERT. Their variables belong to a module of Python's, which may freeze or
// replace them, so each call builds the network anew around those that it is given.

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/pair.h>

#include "binding.h"
#include "fetching.h"
#include "sfumato/models/bert.h"
#include "sfumato/models/classifier_folder.h"
#include "sfumato/models/image_classifier.h"
#include "sfumato/models/image_preprocessor.h"
#include "sfumato/ops/training_mode.h"

namespace sfumato::python {
namespace {

namespace fs = std::filesystem;
using Forward = std::function<Tensor(const Tensors& inputs)>;

/// One kind of network, as a folder's config describes it.
class Classifier {
 public:
  /// With `labels`, the last layer is new.
  static Classifier* open(const std::string& name, const std::string& task,
                          const std::optional<Labels>& labels, nb::handle on_note) {
    const ResolveOptions how = fetching(notifying<const std::string&>(on_note), true);
    fs::path folder;
    run_interruptibly([&] { folder = resolve_classifier(name, how); });
    return new Classifier(folder, task, labels);
  }

  Labels labels() const { return read_labels(config_); }

  /// The first values of the weights, and of the running statistics.
  std::pair<TensorMap, TensorMap> read(uint64_t seed) const {
    const fs::path file = find_weights(folder_);
    const Weights body = (tokenizer_ ? Bert::load_weights(file) : Weights::load(file)).trainable();
    const Weights head = has_new_head_ ? Weights::initialise(seed) : body;
    build_(body, head);
    body.read();
    TensorMap weights = body.tensors(), state;
    weights.merge(head.tensors());
    for (const auto& [name, variable] : body.named_state()) state.insert(weights.extract(name));
    return {weights, state};
  }

  /// With `keys`, for dropout, it runs as in training.
  Tensor run(const std::map<std::string, VariableHandle>& handles, const Tensors& inputs,
             const std::optional<Tensor>& keys) const {
    VariableMap variables;
    for (const auto& [name, handle] : handles) variables.emplace(name, handle.variable);
    const Weights weights = Weights::sharing(std::move(variables), "the module");
    std::optional<TrainingMode> training;
    if (keys) training.emplace(*keys);
    return build_(weights, weights)(inputs);
  }

  Tensor prepare_pictures(const std::vector<fs::path>& files) const { return preprocessor_(files); }

  /// With no `length`, the rows are as long as the longest text needs.
  Tensors prepare_texts(const std::vector<std::string>& texts,
                        std::optional<int64_t> length) const {
    const Tokenizer& tokenizer = tokenizer_.value();
    const BertInput input = BertInput::from(
        tokenizer, texts, length ? *length : BertInput::length_for(tokenizer, texts));
    return {input.ids, input.mask};
  }

  void save(const fs::path& folder, const TensorMap& weights) const {
    write_classifier(folder, weights, files_);
  }

 private:
  Classifier(const fs::path& folder, const std::string& task, const std::optional<Labels>& labels)
      : folder_(folder), config_(Config::read(folder / "config.json")), has_new_head_(labels) {
    if (labels) config_ = with_labels(config_, *labels);
    if (task == "pictures") {
      open_for_pictures();
    } else {
      open_for_texts(task == "masked words");
    }
    files_["config.json"] = config_.to_json(2);
  }

  void open_for_pictures() {
    build_ = [config = ImageClassifierConfig::from(config_)](auto& body, auto& head) -> Forward {
      return [model = ImageClassifier(body, head, config)](auto& in) { return model(in.at(0)); };
    };
    const Config settings = Config::read(folder_ / "preprocessor_config.json");
    preprocessor_ = ImagePreprocessor::from(settings);
    files_["preprocessor_config.json"] = settings.to_json(2);
  }

  void open_for_texts(bool fills_masks) {
    const std::vector<std::string> name = {fills_masks ? "BertForMaskedLM"
                                                       : "BertForSequenceClassification"};
    const BertConfig config = BertConfig::from(config_);
    require(fills_masks || has_new_head_ || config_.get("architectures", name) == name,
            "{} has not learnt to classify texts: pass labels=[...], and train it",
            config_.source());
    config_.set("architectures", name);
    const auto reading = [](auto model) -> Forward {
      return [model](const Tensors& in) { return model({in.at(0), in.at(1), in.at(2)}); };
    };
    build_ = [=](const Weights& body, const Weights& head) {
      return fills_masks ? reading(BertMaskedLanguageModel(body, config))
                         : reading(BertClassifier(body, head, config));
    };
    files_ = tokenizer_.emplace(folder_).files();
  }

  fs::path folder_;
  Config config_;
  bool has_new_head_;
  std::function<Forward(const Weights& body, const Weights& head)> build_;
  ImagePreprocessor preprocessor_;
  std::optional<Tokenizer> tokenizer_;
  Tokenizer::Files files_;  ///< To save beside the weights.
};

}  // namespace

void bind_classifiers(nb::module_& module) {
  nb::class_<Classifier>(module, "Classifier")
      .def_static("open", Classifier::open, "name"_a, "task"_a, "labels"_a.none(), "on_note"_a,
                  nb::rv_policy::take_ownership)
      .def_prop_ro("labels", &Classifier::labels)
      .def("read", &Classifier::read, kUnlocked)
      .def("run", &Classifier::run, "variables"_a, "inputs"_a, "keys"_a.none(), kUnlocked)
      .def("prepare_pictures", &Classifier::prepare_pictures, kUnlocked)
      .def("prepare_texts", &Classifier::prepare_texts, "texts"_a, "length"_a.none(), kUnlocked)
      .def("save", &Classifier::save, kUnlocked);
}

}  // namespace sfumato::python
