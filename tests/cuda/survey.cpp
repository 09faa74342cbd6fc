// cuda_survey DATA OUTPUT MODEL...: plans generation and LoRA training for each model on a mock
// GPU. Then, for each of three cards, NVRTC compiles every kernel in those plans, and cuDNN finds
// engines for one graph of each kind. With SURVEY_EVERY_ENGINE it finds them for all, and nothing
// is compiled. The findings are printed as JSON.

#include <fmt/ranges.h>

#include <iostream>
#include <set>

#include "cuda/mock_gpu.h"
#include "sfumato/backend/cuda/cuda.h"
#include "sfumato/backend/cuda/kernels/compiler.h"
#include "sfumato/backend/cuda/libraries.h"
#include "sfumato/backend/cuda/library.h"
#include "sfumato/backend/cuda/lowering.h"
#include "sfumato/diffusion/finetune/job.h"
#include "sfumato/diffusion/job.h"
#include "sfumato/ops/attention.h"

namespace sfumato::test {
namespace {

/// An A100, an RTX 4090 and an H100, from NVIDIA's data sheets.
struct Card {
  cuda::Target target;
  int shared_bytes;
  int threads;
  int blocks;
  int cache_mebibytes;

  std::string properties() const {
    return fmt::format(
        R"({{"deviceVer": {}, "multiProcessorCount": {}, "maxSharedMemoryPerBlockOptin": {},
        "maxThreadsPerSM": {}, "maxCtasPerSM": {}, "l2CacheSize": {}, "warpSize": 32,
        "maxSharedMemoryPerBlock": 49152, "reservedSharedMemoryPerBlock": 1024,
        "maxRegistersPerSM": 65536, "regsPerBlock": 65536, "maxThreadsPerBlock": 1024,
        "maxBlockSize": [1024, 1024, 64], "maxGridSize": [2147483647, 65535, 65535],
        "totalGlobalMem": 25769803776, "smClockRateKHz": 1700000, "memClockRateKHz": 2000000,
        "pciDeviceId": 0, "isTccDriver": 0, "supportCoopLaunch": 1, "cudaDeviceId": 0,
        "driverVer": 13000, "deviceName": "described"}})",
        target.architecture * 10, target.multiprocessors, shared_bytes, threads, blocks,
        cache_mebibytes << 20);
  }
};

constexpr std::array kCards{Card{{80, 108}, 163 << 10, 2048, 32, 40},
                            Card{{89, 128}, 99 << 10, 1536, 24, 72},
                            Card{{90, 132}, 227 << 10, 2048, 32, 50}};

/// What the plans ask of one card.
struct Demands {
  void add(const cuda::Calls& calls, const std::string& node) {
    for (const cuda::Call& call : calls) {
      if (const auto* launch = std::get_if<cuda::Launch>(&call)) sources.insert(launch->source);
      if (const auto* graph = std::get_if<cuda::DnnGraph>(&call)) graphs.emplace(node, *graph);
    }
  }

  Card card;
  std::set<cuda::Source> sources;
  std::map<std::string, cuda::DnnGraph> graphs;
  std::set<int64_t> heads_in_runs;  ///< The sizes of those that cuDNN is not asked to attend with.
};

struct Survey {
  void add(const Node& node, std::span<const Strides> strides, DType products) {
    const std::string name =
        fmt::format("{} {} {} {} {} in {}", node.op->name, node.attributes.describe(),
                    types_of(node.inputs), strides, node.types, products);
    if (!seen.insert(name).second) return;
    if (!cuda::has_routine(node)) {
      fallbacks.push_back(name);
      return;
    }
    for (Demands& each : demands) {
      const cuda::Routine routine = routine_for(each.card.target, products, node, strides);
      each.add(routine.calls, name);
      for (const auto& preparation : routine.preparations) {
        if (preparation) each.add(preparation->calls, name);
      }
      if (routine.name == "attention in runs" && !node.attributes.as<op::Attention>().causal) {
        each.heads_in_runs.insert(node.inputs[0].size(-1));
      }
    }
  }

  std::set<std::string> seen;
  std::vector<std::string> fallbacks;
  std::vector<Demands> demands;
};

/// The mock GPU's back end, which shows the survey every node of every plan.
class Observer final : public Backend {
 public:
  Observer(Survey& survey, const Backend& inner) : survey_(survey), inner_(inner) {}

  std::string name() const override { return inner_.name(); }
  Device* device() const override { return inner_.device(); }
  Precision precision() const override { return inner_.precision(); }
  bool supports(const Node& node) const override { return inner_.supports(node); }
  Tensors refine(const Tensors& outputs) const override { return inner_.refine(outputs); }

  const Backend& with_precision(Precision precision) const override {
    static std::map<Precision, Observer> siblings;
    return siblings.try_emplace(precision, survey_, inner_.with_precision(precision)).first->second;
  }

  Kernel prepare(const Node& node, std::span<const Strides> strides) const override {
    survey_.add(node, strides,
                precision() == Precision::F16    ? DType::F16
                : precision() == Precision::BF16 ? DType::BF16
                                                 : DType::F32);
    return inner_.prepare(node, strides);
  }

 private:
  Survey& survey_;
  const Backend& inner_;
};

std::string plan_jobs(const std::filesystem::path& folder, const std::filesystem::path& data,
                      const std::filesystem::path& output) {
  const DiffusionModel model(folder);
  const GenerationJob generation(model, {.prompt = "a fox"});
  std::map<std::string, int> kernels;
  for (const StepReport& step : generation.plan().denoisers[0].plan().steps()) {
    if (!step.hoisted) ++kernels[step.kernel];
  }
  FinetuneRequest request{.data = data, .output = output, .instance_prompt = "a fox"};
  request.max_memory = int64_t{8} << 30;
  const FinetuneJob training(model.source, request);
  return fmt::format(R"({{"unet_kernels": {}, "generation_bytes": {}, "training_bytes": {}}})",
                     kernels, generation.plan().peak_bytes, training.summary().memory.peak_bytes);
}

std::string check(const Demands& demands) {
  const std::vector sources(demands.sources.begin(), demands.sources.end());
  const bool tries_all = std::getenv("SURVEY_EVERY_ENGINE") != nullptr;
  const std::string report =
      tries_all ? "" : compile_unit(sources, demands.card.target.architecture).report;
  // Without a driver's library, even one that does nothing, cuDNN proposes no attention.
  cuda::Library::open("/usr/local/cuda/lib64/stubs/libcuda.so");
  cuda::Api cudnn;
  load_cudnn(cudnn);
  std::vector<std::string> refusals;
  std::set<cuda::DnnGraph::Operation::Kind> kinds;
  size_t engines = 0;
  for (const auto& [node, graph] : demands.graphs) {
    if (!kinds.insert(graph.operations[0].kind).second && !tries_all) continue;
    try {
      engines += count_engines(cudnn, graph, demands.card.properties());
    } catch (const cuda::NoEngine& refusal) {
      refusals.emplace_back(refusal.what());
    }
  }
  return fmt::format(
      R"({{"architecture": {}, "kernels": {}, "ptxas": {:?}, "graphs": {}, "engines": {}, )"
      R"("refusals": {}, "heads_in_runs": {}}})",
      demands.card.target.architecture, sources.size(), report, demands.graphs.size(), engines,
      refusals, std::vector(demands.heads_in_runs.begin(), demands.heads_in_runs.end()));
}

void run(const std::vector<std::string>& arguments) {
  cuda::substitute_api(&MockGpu::api());
  Survey survey;
  for (const Card& card : kCards) survey.demands.push_back({card});
  const Observer observer(survey, cuda_backend(0));
  const BackendScope scope(observer);
  std::vector<std::string> models;
  for (size_t i = 2; i < arguments.size(); ++i) {
    models.push_back(plan_jobs(arguments[i], arguments[0], arguments[1]));
  }
  std::vector<std::string> cards;
  cards.reserve(survey.demands.size());
  for (const Demands& demands : survey.demands) cards.push_back(check(demands));
  fmt::println(R"({{"models": [{}], "fallbacks": {}, "cards": [{}]}})", fmt::join(models, ", "),
               survey.fallbacks, fmt::join(cards, ", "));
}

}  // namespace
}  // namespace sfumato::test

int main(int argc, char** argv) {
  try {
    sfumato::test::run({argv + 1, argv + argc});
    return 0;
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
