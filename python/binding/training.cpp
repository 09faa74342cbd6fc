// Optimizers, schedules and the training loop.

#include <fmt/ranges.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/unique_ptr.h>

#include "binding.h"
#include "sfumato/ops/creation.h"
#include "sfumato/ops/shared_batch.h"
#include "sfumato/optim/clipping.h"
#include "sfumato/train/parallel/process_group.h"
#include "sfumato/train/trainer.h"

namespace sfumato::python {
namespace {

/// An optimizer's kind and options.
struct Rule {
  OptimizerOptions options;
};

void bind_rules(nb::module_& module) {
  using Betas = std::pair<double, double>;
  nb::class_<Rule> rule(module, "Rule");
  module.def(
      "sgd",
      [](double momentum, double decay, bool nesterov) {
        return Rule{SgdOptions{momentum, decay, nesterov}};
      },
      "momentum"_a, "weight_decay"_a, "nesterov"_a);
  module.def(
      "adamw",
      +[](Betas betas, double epsilon, double decay) {
        return Rule{AdamWOptions{betas.first, betas.second, epsilon, decay}};
      },
      "betas"_a, "eps"_a, "weight_decay"_a);
  module.def(
      "lamb",
      +[](Betas betas, double epsilon, double decay) {
        return Rule{LambOptions{betas.first, betas.second, epsilon, decay}};
      },
      "betas"_a, "eps"_a, "weight_decay"_a);
  module.def(
      "lars",
      +[](double momentum, double decay, double trust) {
        return Rule{LarsOptions{momentum, decay, trust}};
      },
      "momentum"_a, "weight_decay"_a, "trust_coefficient"_a);
  module.def(
      "adafactor",
      +[](double rate, double threshold, double decay) {
        return Rule{AdafactorOptions{
            .decay_rate = rate, .clip_threshold = threshold, .weight_decay = decay}};
      },
      "decay_rate"_a, "clip_threshold"_a, "weight_decay"_a);
  module.def(
      "prodigy",
      +[](double decay, double coefficient) {
        return Rule{ProdigyOptions{.weight_decay = decay, .d_coefficient = coefficient}};
      },
      "weight_decay"_a, "d_coef"_a);
  module.def(
      "muon", +[](double momentum, double decay) { return Rule{MuonOptions{momentum, decay}}; },
      "momentum"_a, "weight_decay"_a);
}

/// A weight that has no gradient stays as it is.
void step(const Optimizer& optimizer, const std::vector<std::optional<Tensor>>& gradients,
          const std::vector<VariableHandle>& weights, const Tensor& rate) {
  require(gradients.size() == weights.size(), "each weight needs a gradient or None");
  Tensors all;
  for (size_t i = 0; i < weights.size(); ++i) {
    all.push_back(gradients[i] ? *gradients[i] : zeros(weights[i].variable.type()));
  }
  optimizer.prepare(all, rate);
  for (size_t i = 0; i < all.size(); ++i) {
    if (gradients[i]) optimizer.update(i, all[i], rate);
  }
}

void bind_optimizers(nb::module_& module) {
  nb::class_<Trainable>(module, "Trainable")
      .def(
          "__init__",
          [](Trainable* self, const std::string& name, const VariableHandle& weight, double factor,
             const Rule* rule) {
            new (self) Trainable{name, weight.variable, factor};
            if (rule != nullptr) self->optimizer = rule->options;
          },
          "name"_a, "weight"_a, "rate_factor"_a, "rule"_a.none());
  nb::class_<Optimizer>(module, "Optimizer")
      .def_static("make", [](const Trainables& weights,
                             const Rule& rule) { return Optimizer::make(weights, rule.options); })
      .def("step", step, kUnlocked)
      .def("state", [](const Optimizer& optimizer) {
        std::map<std::string, VariableHandle> state;
        for (const auto& [name, variable] : optimizer.state()) state[name].variable = variable;
        return state;
      });
  module.def("global_norm", global_norm, kUnlocked);
  module.def("clipping_factor", clipping_factor, kUnlocked);

  nb::class_<RateSchedule>(module, "Schedule",
                           "A rate that climbs in a line to `lr`, and then stays or falls to "
                           "`min_lr` at step `decay_end`. Call it with a step, counted from 0.")
      .def(
          "__init__",
          [](RateSchedule* self, double peak, int64_t warmup, const std::string& decay, int64_t end,
             double floor, double power) {
            const RateSchedule schedule{peak, warmup, decay_named(decay), end, floor, power};
            schedule.check();
            new (self) RateSchedule(schedule);
          },
          "lr"_a, nb::kw_only(), "warmup_steps"_a = 0, "decay"_a = "constant", "decay_end"_a = 0,
          "min_lr"_a = 0.0, "power"_a = 1.0)
      .def("__call__", &RateSchedule::operator(), "step"_a);
}

/// The package keeps `loss` and `batch` alive. Owning them would make a cycle that it cannot see.
TrainingTask make_task(const Trainables& weights,
                       const std::map<std::string, VariableHandle>& buffers, nb::handle loss,
                       nb::handle batch, const std::vector<Tensors>& examples,
                       const Fingerprint& fingerprint, bool gives_own_rows) {
  TrainingTask task{
      .weights = weights, .fingerprint = fingerprint, .gives_own_rows = gives_own_rows};
  for (const auto& [name, handle] : buffers) task.state.emplace(name, handle.variable);
  task.loss = [loss](const Tensors& inputs) { return call_with_tensors(loss, inputs).at(0); };
  task.batch = [batch](int64_t number) {
    const nb::gil_scoped_acquire locked;
    return nb::cast<Tensors>(batch(number));
  };
  for (const Tensors& example : examples) task.batch_types.push_back(types_of(example));
  return task;
}

TrainingOptions make_options(const std::filesystem::path& folder, int64_t steps, const Rule& rule,
                             const RateSchedule& rate, int64_t accumulation, double max_norm,
                             double ema_decay, DType precision, bool eager,
                             std::optional<int64_t> memory_budget, int64_t save_every_steps,
                             double save_every_seconds) {
  return {.folder = folder,
          .steps = steps,
          .optimizer = rule.options,
          .rate = rate,
          .accumulation = accumulation,
          .max_gradient_norm = max_norm,
          .ema_decay = ema_decay,
          .precision = precision,
          .eager = eager,
          .memory_budget = memory_budget,
          .save_every_steps = save_every_steps,
          .save_every_seconds = save_every_seconds};
}

void run(Trainer& trainer, nb::handle on_step, nb::handle on_save, nb::handle on_note,
         const std::vector<nb::handle>& hooks) {
  TrainingCallbacks callbacks{.on_step = notifying<const StepProgress&>(on_step),
                              .on_save = notifying<int64_t>(on_save),
                              .on_note = notifying<const std::string&>(on_note)};
  for (const nb::handle hook : hooks) {
    callbacks.hooks.push_back({.every = nb::cast<int64_t>(hook.attr("every")),
                               .at_start = nb::cast<bool>(hook.attr("at_start")),
                               .run = [hook](int64_t step) {
                                 const nb::gil_scoped_acquire locked;
                                 return nb::cast<Measurements>(hook(step));
                               }});
  }
  run_interruptibly([&] { trainer.run(callbacks); });
}

/// Gives variables that no Trainer knows of the values that they have on rank 0.
void follow_leader(const std::vector<VariableHandle>& handles) {
  const Variables variables = variables_of(handles);
  TensorTypes types;
  for (const Variable& variable : variables) types.push_back(variable.type());
  run_interruptibly([&] {
    ProcessGroup& group = ProcessGroup::world();
    group.together([&] {
      group.require_same({{"what is not trained", fmt::format("{}", types)}});
      for (const Variable& variable : variables) variable.assign(group.broadcast(variable.value()));
    });
  });
}

void bind_ranks(nb::module_& module) {
  module.def(
      "get_rank", +[] { return ProcessGroup::world().rank(); }, kUnlocked,
      "This process's number in its job. Rank 0 writes the files and gets the callbacks.");
  module.def(
      "get_world_size", +[] { return ProcessGroup::world().size(); }, kUnlocked,
      "How many processes the job has.");
  module.def("mean_over_ranks", mean_over_ranks, "input"_a, kUnlocked,
             "In a Trainer's loss, the mean of all processes' `input`. Elsewhere, `input`.");
  module.def(
      "rows_of",
      [](int64_t batch_size) {
        const auto [first, count] = ProcessGroup::world().rows_of(batch_size);
        return std::pair(first, count);
      },
      kUnlocked);
  module.def("follow_leader", follow_leader);
}

void bind_loop(nb::module_& module) {
  nb::class_<StepProgress>(module, "Progress", "What a step of training did.")
      .def_ro("step", &StepProgress::step, "How many are done: the first report says 1.")
      .def_ro("steps", &StepProgress::steps)
      .def_ro("loss", &StepProgress::loss)
      .def_ro("smoothed_loss", &StepProgress::smoothed_loss)
      .def_ro("lr", &StepProgress::rate, "The learning rate, as applied.")
      .def_ro("gradient_norm", &StepProgress::gradient_norm, "Before clipping.")
      .def_ro("loss_scale", &StepProgress::loss_scale)
      .def_ro("skipped", &StepProgress::skipped, "Whether the gradients overflowed float16.")
      .def_ro("seconds", &StepProgress::seconds)
      .def_ro("seconds_left", &StepProgress::seconds_left)
      .def("__repr__", [](const StepProgress& p) {
        return fmt::format("step {}/{}, loss {:.4g}, lr {:.3g}", p.step, p.steps, p.loss, p.rate);
      });

  nb::class_<TrainingTask>(module, "TrainingTask").def_static("make", make_task);
  nb::class_<TrainingOptions>(module, "TrainingOptions").def_static("make", make_options);
  nb::class_<Trainer>(module, "Trainer")
      .def("__init__",
           [](Trainer* self, const TrainingTask& task, const TrainingOptions& options) {
             run_interruptibly([&] { new (self) Trainer(task, options); });
           })
      .def("peak_bytes", [](const Trainer& trainer) { return trainer.memory().peak(); })
      .def("step", &Trainer::step)
      .def("weights", &Trainer::weights)
      .def("run", run, "on_step"_a.none(), "on_save"_a.none(), "on_note"_a.none(), "hooks"_a);
}

}  // namespace

void bind_training(nb::module_& module) {
  bind_rules(module);
  bind_optimizers(module);
  bind_ranks(module);
  bind_loop(module);
}

}  // namespace sfumato::python
