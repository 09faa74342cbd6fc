// Generating and fine-tuning. The keywords are the command line's options.

#include <nanobind/ndarray.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/variant.h>

#include "fetching.h"
#include "keywords.h"
#include "sfumato/core/system_memory.h"
#include "sfumato/diffusion/adapters/add_ons.h"
#include "sfumato/diffusion/editing/control_model.h"
#include "sfumato/diffusion/finetune/job.h"
#include "sfumato/diffusion/job.h"
#include "sfumato/diffusion/model_folder.h"
#include "sfumato/formats/files.h"
#include "sfumato/formats/image_reading.h"

namespace sfumato::python {
namespace {

/// By its name, or as a dtype.
template <class Field>
void read_precision(Keywords& keywords, Field& field) {
  const auto given = keywords.take<std::variant<DType, std::string>>("precision");
  const auto parse = [](const auto& value) { return parse_precision(fmt::to_string(value)); };
  if (given) field = std::visit(parse, *given);
}

namespace fs = std::filesystem;
using Pixels = nb::ndarray<const uint8_t, nb::shape<-1, -1, 3>, nb::c_contig, nb::device::cpu>;

ModelNames read_names(const std::string& model, Keywords& keywords) {
  ModelNames names{.model = model};
  keywords.parse("family", names.family, Family::parse);
  keywords.parse("prediction", names.prediction, parse_prediction);
  keywords.read("vae", names.vae);
  return names;
}

ModelSource open_source(const ModelNames& names, const ResolveOptions& how) {
  ModelOverrides overrides = {names.family, names.prediction};
  if (names.vae) overrides.vae = resolve_network(*names.vae, how);
  return ModelSource::open(resolve_model(names.model, how), overrides);
}

/// Null for None; else a path, or the bytes of a file.
template <class Picture>
std::shared_ptr<const Picture> picture_in(nb::handle given, const char* name,
                                          Picture (*decode)(std::string_view, std::string_view)) {
  if (given.is_none()) return nullptr;
  const bool is_file = !nb::isinstance<nb::bytes>(given);
  const std::string label = is_file ? nb::cast<fs::path>(given).string() : name;
  const nb::bytes bytes = is_file ? nb::bytes("") : nb::borrow<nb::bytes>(given);
  const std::string_view content(bytes.c_str(), bytes.size());
  const nb::gil_scoped_release unlocked;
  return std::make_shared<Picture>(is_file ? decode(read_file(label), label)
                                           : decode(content, label));
}

void read_edit(Keywords& keywords, Edit& edit) {
  const auto given = [&](const char* name) {
    return keywords.take<nb::object>(name).value_or(nb::none());
  };
  edit.image = picture_in<Image>(given("image"), "the image", decode_image);
  edit.mask = picture_in(given("mask"), "the mask", decode_mask);
  edit.depth = picture_in(given("depth"), "the depth map", decode_depth_map);
  keywords.read("strength", edit.strength);
  keywords.parse("extend", edit.extend, parse_margins);
  keywords.read("mask_blur", edit.mask_blur);
  keywords.parse("inpaint", edit.area, parse_inpaint_area);
  keywords.read("inpaint_padding", edit.padding);
  keywords.parse("inpaint_size", edit.inpaint_size, ImageSize::parse);
}

Request read_request(const std::string& prompt, Keywords& keywords) {
  Request request{.prompt = prompt};
  keywords.read("negative", request.negative);
  keywords.read("clip_skip", request.prompt_options.clip_skip);
  keywords.parse("emphasis", request.prompt_options.emphasis, parse_emphasis);
  keywords.parse("size", request.size, ImageSize::parse);
  keywords.read("steps", request.steps);
  keywords.read("cfg", request.guidance);
  keywords.parse("sampler", request.sampler, parse_sampler);
  keywords.parse("schedule", request.schedule, parse_schedule);
  keywords.read("seed", request.seed);
  keywords.read("count", request.count);
  keywords.read("batch", request.batch);
  read_precision(keywords, request.precision);
  keywords.parse("max_memory", request.max_memory, parse_bytes);
  keywords.read("hires", request.high_resolution.scale);
  keywords.read("hires_steps", request.high_resolution.steps);
  keywords.read("hires_strength", request.high_resolution.strength);
  keywords.read("refiner_start", request.refiner.start);
  read_edit(keywords, request.edit);
  return request;
}

AddOnChoices read_add_ons(Keywords& keywords) {
  AddOnChoices choices;
  std::vector<std::string> adapters;
  keywords.read("lora", adapters);
  for (const std::string& text : adapters) choices.adapters.push_back(AdapterChoice::parse(text));
  keywords.read("embedding", choices.embeddings);
  keywords.read("lora_dir", choices.folders);
  return choices;
}

/// Models that stay open. One thread may use it at a time, since a job's adapters are plugged in.
class Pipeline {
 public:
  static Pipeline* open(const std::string& model, const nb::dict& options, nb::handle on_note) {
    Keywords keywords(options);
    auto pipeline = std::make_unique<Pipeline>();
    ModelNames& names = pipeline->names_ = read_names(model, keywords);
    keywords.read("refiner", names.refiner);
    keywords.finish();
    const ResolveOptions how = fetching(notifying<const std::string&>(on_note), true);
    run_interruptibly([&] {
      pipeline->model_.emplace(open_source(names, how));
      if (!names.refiner) return;
      pipeline->refiner_.emplace(open_source({.model = *names.refiner, .vae = names.vae}, how));
    });
    return pipeline.release();
  }

  using Controls = std::vector<std::tuple<std::string, nb::object, double, bool>>;

  /// Returns the peak memory. With no `on_image` it only plans.
  int64_t run(const std::string& prompt, const nb::dict& options, const Controls& controls,
              nb::handle on_image, nb::handle on_progress, nb::handle on_note) {
    Keywords keywords(options);
    Request request = read_request(prompt, keywords);
    const AddOnChoices choices = read_add_ons(keywords);
    keywords.finish();
    ModelNames names = names_;
    for (const auto& [model, image, weight, finds_edges] : controls) {
      names.controls.push_back({model, weight, finds_edges});
      request.edit.controls.push_back({nullptr,
                                       picture_in<Image>(image, "a control image", decode_image),
                                       weight, finds_edges});
    }
    require(refiner_ || !request.refiner.start, "refiner_start needs a pipeline with a refiner");
    if (refiner_) request.refiner.model = &*refiner_;
    request.check();

    const Note note = notifying<const std::string&>(on_note);
    const auto tell = notifying<double>(on_progress);
    const bool only_plans = on_image.is_none();
    int64_t peak = 0;
    run_interruptibly([&] {
      const AddOns add_ons(choices, prompt, names.model);
      for (size_t i = 0; i < names.controls.size(); ++i) {
        const fs::path path = resolve_network(names.controls[i].model, fetching(note, !only_plans));
        request.edit.controls[i].model =
            std::make_shared<ControlModel>(ControlModel::open(path, model_->config));
      }
      const AddOns::InUse in_model(add_ons, *model_);
      std::optional<AddOns::InUse> in_refiner;
      if (refiner_) in_refiner.emplace(add_ons, *refiner_, AddOns::Parts::Words);
      const GenerationJob job(*model_, request);
      std::ranges::for_each(add_ons.notices(*model_, job.settings()), note);
      std::ranges::for_each(job.notices(), note);
      peak = job.plan().peak_bytes;
      if (only_plans) return;
      const auto hand_over = [&](int index, const Image& image) {
        const Parameters text = parameters_of(job.settings(), index, names, add_ons.credits());
        const nb::gil_scoped_acquire locked;
        on_image(nb::bytearray(image.pixels.data(), image.pixels.size()), image.width,
                 job.settings().seed + index, text.text());
      };
      job.run({hand_over, [&](const Progress& progress) {
                 if (tell) tell(progress.fraction);
               }});
    });
    return peak;
  }

 private:
  ModelNames names_;
  std::optional<DiffusionModel> model_, refiner_;
};

void read_method(Keywords& keywords, FinetuneRequest& request) {
  keywords.parse("method", request.method, parse_method);
  keywords.read("rank", request.rank);
  keywords.read("alpha", request.alpha);
  keywords.read("factor", request.factor);
  keywords.read("convolutions", request.convolutions);
  keywords.read("text_encoders", request.text_encoders);
  keywords.read("token", request.token);
  keywords.read("vectors", request.vectors);
  keywords.read("initial_text", request.initial_text);
  keywords.read("start_from", request.start_from);
}

void read_objective(Keywords& keywords, FinetuneRequest& request) {
  keywords.read("instance_prompt", request.instance_prompt);
  keywords.parse("size", request.size, ImageSize::parse);
  keywords.read("class_prompt", request.class_prompt);
  keywords.read("class_images", request.class_images);
  keywords.read("class_count", request.class_count);
  keywords.read("prior_weight", request.prior_weight);
  keywords.read("min_snr", request.min_snr);
  keywords.read("noise_offset", request.noise_offset);
  keywords.read("caption_dropout", request.caption_dropout);
}

void read_run(Keywords& keywords, FinetuneRequest& request) {
  keywords.read("steps", request.steps);
  keywords.read("batch", request.batch);
  keywords.read("accumulate", request.accumulation);
  keywords.read("seed", request.seed);
  keywords.parse("optimizer", request.optimizer, optimizer_named);
  keywords.read("weight_decay", request.weight_decay);
  keywords.read("lr", request.rate);
  keywords.read("text_lr", request.text_rate);
  keywords.parse("schedule", request.decay, decay_named);
  keywords.read("warmup", request.warmup_steps);
  keywords.read("decay_steps", request.decay_steps);
  keywords.read("clip", request.max_gradient_norm);
  keywords.read("ema", request.ema_decay);
  keywords.read("validate_every", request.validate_every);
  keywords.read("sample_every", request.sample_every);
  keywords.read("sample_prompt", request.sample_prompt);
  keywords.read("save_every", request.save_every);
  read_precision(keywords, request.precision);
  keywords.read("eager", request.eager);
  keywords.read("recompute", request.recompute);
  keywords.parse("max_memory", request.max_memory, parse_bytes);
}

/// Returns the result's path, the number of weights that are trained, and the peak memory.
std::tuple<fs::path, int64_t, int64_t> finetune(const fs::path& data, const std::string& model,
                                                const fs::path& output, const nb::dict& options,
                                                bool dry_run, nb::handle on_step,
                                                nb::handle on_validation, nb::handle on_note) {
  Keywords keywords(options);
  const ModelNames names = read_names(model, keywords);
  FinetuneRequest request{.data = data, .output = output};
  read_method(keywords, request);
  read_objective(keywords, request);
  read_run(keywords, request);
  keywords.finish();
  request.check();

  const FinetuneCallbacks callbacks{
      .on_step = notifying<const StepProgress&>(on_step),
      .on_validation = notifying<int64_t, const Measurements&>(on_validation),
      .on_note = notifying<const std::string&>(on_note)};
  std::tuple<fs::path, int64_t, int64_t> result;
  run_interruptibly([&] {
    FinetuneJob::check_paths(request);
    const ModelSource source = open_source(names, fetching(callbacks.on_note, !dry_run));
    FinetuneJob job(source, request, callbacks);
    const FinetuneSummary& summary = job.summary();
    result = {summary.result, summary.parameters, summary.memory.peak_bytes};
    std::ranges::for_each(summary.notices, callbacks.on_note);
    if (!dry_run) job.run();
  });
  return result;
}

std::string encoded(const Pixels& pixels, ImageFormat format, const std::string& parameters) {
  const nb::gil_scoped_release unlocked;
  const Image image{static_cast<int64_t>(pixels.shape(1)),
                    static_cast<int64_t>(pixels.shape(0)),
                    {pixels.data(), pixels.data() + pixels.size()}};
  return encode_image(image, format, parameters);
}

}  // namespace

void bind_diffusion(nb::module_& module) {
  nb::class_<Pipeline>(module, "Pipeline")
      .def_static("open", Pipeline::open, nb::rv_policy::take_ownership)
      .def("run", &Pipeline::run, "prompt"_a, "options"_a, "controls"_a, "on_image"_a.none(),
           "on_progress"_a.none(), "on_note"_a);
  module.def("finetune", finetune, "data"_a, "model"_a, "output"_a, "options"_a, "dry_run"_a,
             "on_step"_a.none(), "on_validation"_a.none(), "on_note"_a);
  module.def(
      "encode_png",
      [](const Pixels& pixels) {
        const std::string bytes = encoded(pixels, ImageFormat::Png, "");
        return nb::bytes(bytes.data(), bytes.size());
      },
      nb::sig("def encode_png(pixels: object, /) -> bytes"));
  module.def(
      "write_image",
      [](const fs::path& file, const Pixels& pixels, const std::string& parameters) {
        write_file_atomically(file, encoded(pixels, image_format_of(file), parameters));
      },
      nb::sig("def write_image(file: object, pixels: object, parameters: str, /) -> None"));
}

}  // namespace sfumato::python
