#include "sfumato/nn/weights.h"

#include <algorithm>
#include <array>
#include <limits>
#include <optional>
#include <random>
#include <set>

#include "sfumato/core/error.h"
#include "sfumato/formats/weight_file.h"
#include "sfumato/ops/ops.h"

namespace sfumato {
namespace {

/// Our name for a tensor. Early diffusers named the VAE's attention differently.
std::string current_name(std::string name) {
  static constexpr std::array<std::pair<std::string_view, std::string_view>, 4> kRenamed = {{
      {".attentions.0.query.", ".attentions.0.to_q."},
      {".attentions.0.key.", ".attentions.0.to_k."},
      {".attentions.0.value.", ".attentions.0.to_v."},
      {".attentions.0.proj_attn.", ".attentions.0.to_out.0."},
  }};
  for (const auto& [old_part, new_part] : kRenamed) {
    const size_t at = name.find(old_part);
    if (at != std::string::npos) name.replace(at, old_part.size(), new_part);
  }
  return name;
}

/// Text encoders may store 0, 1, 2, ... beside their weights, and batch norms a count of steps.
bool is_spare(std::string_view name) {
  return name.ends_with("position_ids") || name.ends_with("num_batches_tracked");
}

Tensor draw(const Shape& shape, Init init, std::mt19937_64& random) {
  const auto scale = static_cast<float>(init.scale);
  std::vector<float> values(element_count(shape), scale);
  const auto fill = [&](auto distribution) {
    std::ranges::generate(values, [&] { return distribution(random); });
  };
  if (init.kind == Init::Kind::Uniform) fill(std::uniform_real_distribution<float>(-scale, scale));
  if (init.kind == Init::Kind::Normal) fill(std::normal_distribution<float>(0, scale));
  return Tensor::from(values, shape);
}

}  // namespace

struct Weights::Source {
  std::string model;
  std::string origin;
  TensorMap stored;
  std::optional<std::mt19937_64> random;  ///< Set if weights are initialised.
  bool trainable = false;                 ///< Whether stored weights are.
  VariableMap given;
  std::set<std::string> state;  ///< The names among those that are not weights.
  std::map<std::string, std::shared_ptr<AdapterSocket>> sockets;  ///< By prefix.
  std::map<std::string, std::shared_ptr<Variables>> extra_rows;   ///< By prefix.

  Variable make(const std::string& name, const Shape& shape, Init init) {
    if (random) return Variable(draw(shape, init, *random));
    const auto found = stored.find(name);
    require(found != stored.end(), "{} lacks the tensor {} {}, which the model's config calls for",
            origin, name, to_string(shape));
    require(is_floating(found->second.dtype()),
            "{} stores {} as {}, but weights must be f32, f16 or bf16", origin, name,
            found->second.dtype());
    if (!trainable) return Variable::frozen(found->second);
    return Variable(full(found->second.shape(), std::numeric_limits<double>::quiet_NaN()));
  }
};

Weights Weights::load(const std::filesystem::path& file, std::string model) {
  return from(read_weight_file(file).tensors, file.string(), std::move(model));
}

Weights Weights::from(const TensorMap& tensors, std::string origin, std::string model) {
  auto source = std::make_shared<Source>(std::move(model), std::move(origin));
  for (const auto& [name, tensor] : tensors) {
    if (!is_spare(name)) source->stored.emplace(current_name(name), tensor);
  }
  return {std::move(source), ""};
}

Weights Weights::sharing(VariableMap variables, std::string origin) {
  auto source = std::make_shared<Source>("", std::move(origin));
  source->given = std::move(variables);
  return {std::move(source), ""};
}

Weights Weights::initialise(uint64_t seed, std::string model) {
  auto source = std::make_shared<Source>(std::move(model), "the new model");
  source->random.emplace(seed);
  return {std::move(source), ""};
}

Weights Weights::trainable() const {
  auto source = std::make_shared<Source>(source_->model, source_->origin, source_->stored);
  source->trainable = true;
  return {std::move(source), prefix_};
}

Weights Weights::operator/(std::string_view name) const {
  return {source_, fmt::format("{}{}.", prefix_, name)};
}

Variable Weights::get(std::string_view name, const Shape& shape, Init init) const {
  const std::string whole_name = prefix_ + std::string(name);
  auto found = source_->given.find(whole_name);
  if (found == source_->given.end()) {
    found = source_->given.emplace(whole_name, source_->make(whole_name, shape, init)).first;
  }
  const Shape& actual = found->second.type().shape;
  require(actual == shape, "{} has {} in the shape {}, but the model's config calls for {}",
          source_->origin, whole_name, to_string(actual), to_string(shape));
  return found->second;
}

Variable Weights::state(std::string_view name, const Shape& shape, Init init) const {
  source_->state.insert(prefix_ + std::string(name));
  return get(name, shape, init);
}

void Weights::read() const {
  if (!source_->trainable) return;
  for (const auto& [name, variable] : given()) {
    const Tensor& stored = source_->stored.at(name);
    variable.assign(Tensor::from(stored.to_vector(), stored.shape()));
    stored.release_pages();
  }
}

std::shared_ptr<AdapterSocket> Weights::socket(const Shape& shape,
                                               std::optional<ConvOptions> convolution) const {
  auto& socket = source_->sockets[prefix_];
  if (!socket) {
    socket = std::make_shared<AdapterSocket>(prefix_.substr(0, prefix_.rfind('.')), shape,
                                             std::move(convolution));
  }
  return socket;
}

std::vector<std::shared_ptr<AdapterSocket>> Weights::sockets() const {
  std::vector<std::shared_ptr<AdapterSocket>> sockets;
  for (const auto& [prefix, socket] : source_->sockets) {
    if (prefix.starts_with(prefix_)) sockets.push_back(socket);
  }
  return sockets;
}

std::shared_ptr<Variables> Weights::extra_rows() const {
  auto& rows = source_->extra_rows[prefix_];
  if (!rows) rows = std::make_shared<Variables>();
  return rows;
}

ModulePath Weights::path() const {
  std::string path = source_->model.empty() ? prefix_ : source_->model + "." + prefix_;
  if (path.empty()) return nullptr;
  path.pop_back();
  return std::make_shared<const std::string>(std::move(path));
}

void Weights::require_all_used() const {
  for (const auto& [name, tensor] : source_->stored) {
    require(!name.starts_with(prefix_) || source_->given.contains(name),
            "{} holds {}, which the model's config has no place for, so the two do not belong "
            "together",
            source_->origin, name);
  }
}

VariableMap Weights::given() const {
  VariableMap variables = source_->given;
  std::erase_if(variables, [&](const auto& entry) { return !entry.first.starts_with(prefix_); });
  return variables;
}

VariableMap Weights::named_variables() const {
  VariableMap variables = given();
  std::erase_if(variables, [&](const auto& entry) { return source_->state.contains(entry.first); });
  return variables;
}

VariableMap Weights::named_state() const {
  VariableMap state = given();
  std::erase_if(state, [&](const auto& entry) { return !source_->state.contains(entry.first); });
  return state;
}

Variables Weights::variables() const {
  Variables variables;
  for (const auto& [name, variable] : named_variables()) variables.push_back(variable);
  return variables;
}

TensorMap Weights::tensors() const {
  TensorMap tensors;
  for (const auto& [name, variable] : given()) tensors.emplace(name, variable.value());
  return tensors;
}

}  // namespace sfumato
