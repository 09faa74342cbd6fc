#include "sfumato/diffusion/denoiser.h"

#include <numeric>

#include "sfumato/diffusion/editing/control_model.h"
#include "sfumato/diffusion/latents.h"
#include "sfumato/ops/ops.h"

namespace sfumato {
namespace {

/// What a refiner is told of the two branches' pictures, out of 10.
constexpr double kNegativeScore = 2.5;
constexpr double kPositiveScore = 6;

/// The arguments of the compiled function.
struct Operands {
  /// All but the last two are steady.
  Tensors flat() const {
    Tensors all = inputs.text;
    all.insert(all.end(), inputs.hints.begin(), inputs.hints.end());
    if (inputs.extra) all.push_back(inputs.extra);
    all.insert(all.end(), {branches, latents, timestep});
    return all;
  }

  /// The same arrangement, of the tensors that `flat` would list.
  Operands refilled(const Tensors& all) const {
    Operands result = *this;
    auto next = all.begin();
    for (Tensor& part : result.inputs.text) part = *next++;
    for (Tensor& hint : result.inputs.hints) hint = *next++;
    if (inputs.extra) result.inputs.extra = *next++;
    for (Tensor* last : {&result.branches, &result.latents, &result.timestep}) *last = *next++;
    return result;
  }

  Operands one_branch(int64_t branch) const {
    Operands result = *this;
    for (Tensor& part : result.inputs.text) {
      const int64_t rows = part.size(0) / branches.size(0);
      part = slice(part, 0, branch * rows, (branch + 1) * rows);
    }
    result.branches = slice(branches, 0, branch, branch + 1);
    return result;
  }

  Denoiser::Inputs inputs;
  Tensor branches;
  Tensor latents;
  Tensor timestep;
};

Operands placeholders(const Denoiser::Parts& parts, ImageSize canvas, int batch, int64_t branches) {
  const auto of = [](Shape shape) { return Tensor::placeholder({DType::F32, std::move(shape)}); };
  const ModelConfig& model = parts.model.config;
  Shape shape = latent_shape(model, canvas, batch);
  Operands arguments = {.branches = of({branches}), .latents = of(shape), .timestep = of({1})};
  for (TensorType part : parts.text) {
    part.shape[0] = parts.text_per_image ? branches * batch : branches;
    arguments.inputs.text.push_back(Tensor::placeholder(part));
  }
  arguments.inputs.hints.assign(parts.controls.size(), of({1, canvas.height, canvas.width, 3}));
  shape[1] = model.unet.in_channels - shape[1];
  if (shape[1] > 0) arguments.inputs.extra = of(shape);
  return arguments;
}

/// Each sample `times` in a row: a, a, b, b.
Tensor repeat_each(const Tensor& x, int64_t times) {
  Shape shape = x.shape();
  shape.insert(shape.begin() + 1, times);
  const Tensor repeated = broadcast_to(unsqueeze(x, 1), shape);
  shape = x.shape();
  shape[0] *= times;
  return reshape(repeated, shape);
}

/// SDXL's, for an image that is neither scaled nor cropped: a row for each of `branches`.
Tensor time_ids(const Family& family, ImageSize canvas, const Tensor& branches) {
  const auto each = [&](const std::vector<int64_t>& ids) {
    return repeat_each(Tensor::from(ids, {1, std::ssize(ids)}, DType::F32), branches.size(0));
  };
  const auto [width, height] = canvas;
  if (!family.takes_aesthetic_score) return each({height, width, 0, 0, height, width});
  const Tensor score = kNegativeScore + (kPositiveScore - kNegativeScore) * branches;
  return concat({each({height, width, 0, 0}), unsqueeze(score, 1)}, 1);
}

Tensors control_residuals(std::span<const Control> controls, const Operands& arguments,
                          const Conditioning& conditioning, const Tensor& branches) {
  Tensors total;
  for (size_t i = 0; i < controls.size(); ++i) {
    const auto& [name, config, network] = *controls[i].model;
    const Tensor hint = network.embed_hint(permute(arguments.inputs.hints[i], {0, 3, 1, 2}) / 255);
    const Tensor steered =
        config.global_pool_conditions ? reshape(branches, {-1, 1, 1, 1}) : full({}, 1);
    total = add_residuals(total, network(arguments.latents, arguments.timestep, conditioning, hint),
                          controls[i].weight * steered);
  }
  return total;
}

PlanStore::Planned plan_unet(const Denoiser::Parts& parts, double guidance, ImageSize canvas,
                             const Operands& layout, PlanStore& plans) {
  if (parts.model.config.unet.time_cond_proj_dim == 0) guidance = 0;  // One plan serves them all.
  std::string key = fmt::format("unet {} {}", fmt::ptr(&parts.model), guidance);
  std::vector<Control> controls;
  for (const Control& control : parts.controls) {
    controls.push_back({.model = control.model, .weight = control.weight});
    key += fmt::format(" {} {}", fmt::ptr(control.model.get()), control.weight);
  }
  const auto function = [=, &model = parts.model](const Tensors& flat) -> Tensors {
    const Operands arguments = layout.refilled(flat);
    const auto& [inputs, branch_list, latents, timestep] = arguments;
    const int64_t batch = latents.size(0);
    const Tensor branches = repeat_each(branch_list, batch);
    const int64_t images_per_text = branches.size(0) / inputs.text[0].size(0);
    Conditioning conditioning = {.context = repeat_each(inputs.text[0], images_per_text),
                                 .guidance = Tensor::from<double>({guidance}, {1}, DType::F32)};
    if (inputs.text.size() > 1) {
      conditioning.pooled_text = repeat_each(inputs.text[1], images_per_text);
      conditioning.time_ids = time_ids(model.config.family, canvas, branches);
    }
    return {model.unet(inputs.extra ? concat({latents, inputs.extra}, 1) : latents, timestep,
                       conditioning,
                       control_residuals(controls, arguments, conditioning, branches))};
  };
  std::vector<int> steady(layout.flat().size() - 2);
  std::iota(steady.begin(), steady.end(), 0);
  return plans.plan(key, function, types_of(layout.flat()), steady);
}

}  // namespace

Denoiser::Denoiser(const Parts& parts, const Settings& settings, ImageSize canvas, int batch,
                   bool split_guidance, PlanStore& plans)
    : batch_(batch),
      split_guidance_(split_guidance && settings.guided),
      guidance_(settings.guidance),
      branches_(settings.guided ? Tensor::from<float>({0, 1}, {2}) : Tensor::from<float>({1}, {1})),
      unet_(plan_unet(parts, guidance_, canvas,
                      placeholders(parts, canvas, batch, split_guidance_ ? 1 : branches_.size(0)),
                      plans)) {}

Tensor Denoiser::operator()(const Tensor& latents, float timestep, const Inputs& inputs) const {
  const Operands all = {inputs, branches_, latents, Tensor::from<float>({timestep}, {1})};
  const auto predict = [&](const Operands& arguments) {
    return unet_.function(arguments.flat())[0];
  };
  if (branches_.size(0) == 1) return predict(all);
  const Tensors branches = split_guidance_
                               ? Tensors{predict(all.one_branch(0)), predict(all.one_branch(1))}
                               : split(predict(all), 0, 2);
  return branches[0] + guidance_ * (branches[1] - branches[0]);
}

}  // namespace sfumato
