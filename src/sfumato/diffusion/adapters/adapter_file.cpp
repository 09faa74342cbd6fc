#include "sfumato/diffusion/adapters/adapter_file.h"

#include <array>
#include <cmath>
#include <map>
#include <utility>

#include "sfumato/core/error.h"
#include "sfumato/core/finite.h"
#include "sfumato/diffusion/sources/names.h"
#include "sfumato/ops/views.h"

namespace sfumato {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kFused = "in_proj";

/// diffusers keeps them in the header, and PEFT in a file beside the weights.
Config read_peft_settings(const fs::path& file, const Metadata& metadata, bool is_peft_file) {
  if (const auto found = metadata.find("lora_adapter_metadata"); found != metadata.end()) {
    return Config::parse(found->second, "the lora_adapter_metadata of " + file.string());
  }
  const fs::path beside = file.parent_path() / "adapter_config.json";
  return is_peft_file && fs::exists(beside) ? Config::read(beside) : Config();
}

/// PEFT reads the keys of a pattern as regular expressions for the end of a path. Its own are
/// paths.
std::optional<double> by_pattern(const Config& pattern, const std::string& path) {
  for (const std::string& key : pattern.keys()) {
    if (key.find_first_of("\\^$*+?()[]{}|") != std::string::npos) pattern.unsupported(key);
    if (path == key || path.ends_with("." + key)) return pattern.get<double>(key);
  }
  return std::nullopt;
}

/// Whole factors show no `rank`, but PEFT scales them by the one that it was given.
double peft_scale(const Config& peft, const LayerName& layer, std::optional<double> rank) {
  const std::string component = fmt::format("{}.", layer.component);
  const auto key = [&](const char* name) {
    return peft.has(component + name) ? component + name : std::string(name);
  };
  const auto setting = [&](const char* pattern, const char* name) {
    const auto own = by_pattern(peft.object(key(pattern)), layer.path);
    return own ? own : peft.find<double>(key(name));
  };
  // LoRA's config differs from LoKr's and LoHa's in its name for it.
  const auto alpha = setting("alpha_pattern", peft.has(key("alpha")) ? "alpha" : "lora_alpha");
  if (!rank) rank = setting("rank_pattern", "r");
  if (!alpha || !rank) return 1;
  const double scale = *alpha / (peft.get(key("use_rslora"), false) ? std::sqrt(*rank) : *rank);
  require(std::isfinite(scale), "{} has an alpha of {} for a rank of {}, which is no scale",
          peft.source(), *alpha, *rank);
  return scale;
}

double scale_of(const AdapterFile::Layer& layer, const Config& peft) {
  const std::optional<double> rank = layer.change.rank();
  const std::optional<double>& alpha = layer.change.alpha;
  if (!alpha) return peft_scale(peft, layer.name, rank);
  // kohya reads an alpha of 0 as none, and LyCORIS ignores that of whole factors.
  return rank && *alpha != 0 ? *alpha / *rank : 1;
}

/// The channels that a Linear's adapter takes.
int64_t input_width(const WeightChange& change) {
  const auto columns = [](const Factors& factors) {
    return factors && factors.down.rank() > 1 ? factors.down.size(1) : 1;
  };
  return columns(change.factors) * columns(change.kronecker);
}

}  // namespace

fs::path adapter_weights(const fs::path& path) {
  std::error_code unreadable;
  for (const char* name : {"adapter_model.safetensors", "pytorch_lora_weights.safetensors",
                           "adapter_model.bin", "pytorch_lora_weights.bin"}) {
    if (fs::exists(path / name, unreadable)) return path / name;
  }
  return path;
}

AdapterFile::AdapterFile(const fs::path& path) : file_(adapter_weights(path)) {
  std::error_code unreadable;
  require(!fs::is_directory(file_, unreadable),
          "{} is a folder with no adapter_model or pytorch_lora_weights file: name an adapter's "
          "file, or pass the folder to --lora-dir",
          file_.string());
  stored_ = read_weight_file(file_);
  AdapterParts parts = AdapterParts::read(stored_, file_.string());
  training_state_ = std::move(parts.training_state);
  for (const auto& [word, tensors] : parts.embeddings)
    embeddings_.emplace_back(file_, word, tensors);
  dialect_ = parts.has_mindpet_keys ? AdapterDialect::Mindpet
                                    : LayerName::parse(parts.layers.begin()->first).dialect;
  const Config peft = read_peft_settings(file_, stored_.metadata, dialect_ == AdapterDialect::Peft);
  for (const auto& [written, change] : parts.layers) {
    Layer layer = {written, LayerName::parse(written), change};
    layer.change.weight.scale = scale_of(layer, peft);
    if (layer.name.path.ends_with(kFused)) {
      add_projections(layer);
    } else {
      layers_.push_back(std::move(layer));
    }
  }
}

/// The query's, key's and value's rows are stacked in that order.
void AdapterFile::add_projections(const Layer& fused) {
  const WeightChange& whole = fused.change.weight;
  require(
      !whole.kronecker && !whole.hadamard && !whole.magnitudes,
      "{} adapts the fused layer {} with neither a plain LoRA nor a difference, so it cannot be "
      "split",
      file_.string(), some_of({fused.written}));
  int64_t index = 0;
  for (const std::string_view projection : kProjections) {
    Layer& layer = layers_.emplace_back(fused);
    std::string& path = layer.name.path;
    path.replace(path.size() - kFused.size(), kFused.size(), projection);
    Factors& factors = layer.change.weight.factors;
    for (Tensor* rows : {factors.up ? &factors.up : &factors.down, &layer.change.bias}) {
      if (!*rows) continue;
      require(rows->size(0) % 3 == 0, "{} is damaged: the {} rows of {} are not three projections",
              file_.string(), rows->size(0), some_of({fused.written}));
      *rows = split(*rows, 0, 3)[index];
    }
    ++index;
  }
}

void AdapterFile::check_values() const {
  for (const Layer& layer : layers_) {
    for (const auto& [part, tensor] : kohya_parts(layer.change)) {
      require(all_finite(tensor), "{} is damaged: {} holds NaN or infinity", file_.string(),
              some_of({layer.written + part}));
      tensor.release_pages();
    }
  }
}

Lineage AdapterFile::lineage() const {
  Lineage lineage = {.stated = stated_family(stored_.metadata)};
  for (const auto& [written, name, change] : layers_) {
    lineage.has_two_encoders = lineage.has_two_encoders || name.is_of_two_encoders;
    if (name.path.ends_with("attn2.to_k") || name.path.ends_with("attn2.to_v")) {
      lineage.text_width = input_width(change.weight);
    }
  }
  return lineage;
}

std::list<AdapterPlug> AdapterFile::plug_into(const DiffusionModel& model,
                                              AdapterStrength strength) const {
  lineage().require_fit(file_, model.config);
  std::map<std::pair<std::string_view, std::string>, std::shared_ptr<AdapterSocket>> sockets;
  for (const auto& [name, socket] : layers_of(model)) sockets[{name.component, name.path}] = socket;

  std::vector<std::string> strangers;
  std::vector<std::string> misfits;
  std::map<const AdapterSocket*, std::string> adapted;
  std::list<AdapterPlug> plugs;
  for (const Layer& layer : layers_) {
    const auto found = sockets.find({layer.name.component, layer.name.in(model.config.unet).path});
    if (found == sockets.end()) {
      strangers.push_back(layer.written);
      continue;
    }
    const std::shared_ptr<AdapterSocket>& socket = found->second;
    const auto [first, is_new] = adapted.emplace(socket.get(), layer.written);
    require(is_new, "{} adapts one layer twice, under the names {}", file_.string(),
            some_of({first->second, layer.written}));
    const auto plug = [&](AdaptedWeight AdapterSocket::* target, WeightChange change) {
      change.strength = layer.name.is_text() ? strength.text : strength.unet;
      if (!(*socket.*target).fits(change)) {
        misfits.push_back(layer.written);
      } else if (change.strength != 0) {
        plugs.emplace_back(socket, target, std::move(change));
      }
    };
    if (layer.change.weight.factors) plug(&AdapterSocket::weight, layer.change.weight);
    if (layer.change.bias) plug(&AdapterSocket::bias, {.factors = {layer.change.bias}});
  }
  const Family::Kind family = model.config.family.kind;
  require(strangers.empty(), "{} adapts layers that this {} model does not have: {}",
          file_.string(), family, some_of(strangers));
  require(misfits.empty(), "{} was made for a model with other widths than this {} one, in {}",
          file_.string(), family, some_of(misfits));
  return plugs;
}

}  // namespace sfumato
