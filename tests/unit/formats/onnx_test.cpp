#include "sfumato/formats/onnx.h"

#include <gmock/gmock.h>

#include <cstdlib>
#include <set>

#include "ops/cases.h"
#include "sfumato/autodiff/grad.h"
#include "sfumato/formats/files.h"
#include "sfumato/formats/safetensors.h"
#include "sfumato/ops/ops.h"
#include "support/scratch.h"
#include "support/tensors.h"

namespace sfumato::test {
namespace {

namespace fs = std::filesystem;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

const TensorType kRow{DType::F32, {1, 300}};

/// Exports a case with its weights as variables. Into `folder`, if there is one, go the model and a
/// file of its inputs and results.
void export_case(const Case& row, const char* folder) {
  Random random(1);
  TensorMap values;
  std::vector<OnnxModel::Input> declared;
  Tensors passed;
  Variables weights(row.inputs.size());
  for (size_t i = 0; i < row.inputs.size(); ++i) {
    const Input& input = row.inputs[i];
    const Tensor value = uniform(random, {input.dtype, input.shape}, input.low, input.high);
    if (input.is_weight) {
      weights[i] = Variable(value);
      continue;
    }
    declared.push_back({fmt::format("x{}", i), value.type()});
    passed.push_back(values[declared.back().name] = value);
  }
  const auto function = [&](const Tensors& inputs) -> Tensors {
    Tensors all;
    auto next = inputs.begin();
    for (const Variable& weight : weights) all.push_back(weight ? weight.value() : *next++);
    return {row.function(all)};
  };
  const OnnxModel model(function, declared);
  if (folder == nullptr) return;
  values["output"] = function(passed)[0];
  // Every other model has its weights in a file of their own.
  model.write(fs::path(folder) / (row.name + ".onnx"), row.name.size() % 2 * model.bytes());
  write_safetensors(fs::path(folder) / (row.name + ".safetensors"), values,
                    {{"tolerance", fmt::to_string(row.tolerance)}});
}

/// The gradient of a row's first input, which reaches the ops that only backward passes have.
Case gradient_of(Case row) {
  row.name += "_gradient";
  row.function = [forward = row.function](In x) {
    const auto loss = [&](In first) {
      Tensors all = x;
      all[0] = first[0];
      const Tensor y = cast(forward(all), DType::F32);
      Random random(2);
      return sum(y * uniform(random, y.type()));
    };
    return value_and_grad(loss, Tensors{x[0]}).gradients[0];
  };
  return row;
}

// tests/python/test_onnx.py names a folder, and runs what is written there in ONNX Runtime.
TEST(Onnx, ExportsEveryOpCaseThatDrawsNoRandomNumbers) {
  Cases rows = op_cases();
  for (const Case& row : op_cases()) {
    for (const char* kind : {"attention", "take", "gather", "max_pool", "conv", "group_norm"}) {
      if (row.name.starts_with(kind) && row.smooth && row.inputs[0].dtype == DType::F32) {
        rows.push_back(gradient_of(row));
      }
    }
  }
  std::set<std::string> refused;
  for (const Case& row : rows) {
    const std::string error = error_of([&] { export_case(row, std::getenv("ONNX_CASES")); });
    if (!error.empty()) refused.insert(error.substr(0, error.find(':')));
  }
  EXPECT_THAT(refused,
              ElementsAre("all_reduce has no form in ONNX", "random_uniform has no form in ONNX"));
}

TEST(Onnx, NamesTheOpAndTheModuleThatHaveNoForm) {
  const auto noisy = [](In x) -> Tensors {
    const Scope scope(std::make_shared<const std::string>("net.noise"));
    return {x[0] + random_uniform(sample_keys(1, 0, 1), {300})};
  };
  EXPECT_THAT(error_of([&] { OnnxModel(noisy, {{"x", kRow}}); }),
              HasSubstr("random_uniform in net.noise has no form in ONNX"));
}

TEST(Onnx, RefusesStateAndBadNames) {
  const Variable total(zeros(kRow));
  const auto counting = [&](In x) {
    total.assign(total.value() + x[0]);
    return x;
  };
  EXPECT_THAT(error_of([&] { OnnxModel(counting, {{"x", kRow}}); }), HasSubstr("keeps no state"));
  const auto same = [](In x) { return x; };
  const auto named = [&](const std::vector<std::string>& outputs) {
    return error_of([&] { OnnxModel(same, {{"x", kRow}}, outputs); });
  };
  EXPECT_THAT(named({"y"}), IsEmpty());
  EXPECT_THAT(named({"x"}), HasSubstr("more than one"));
  EXPECT_THAT(named({""}), HasSubstr("cannot name"));
  EXPECT_THAT(named({"y", "z"}), HasSubstr("2 names for 1 outputs"));
}

using OnnxFiles = Scratch;

TEST_F(OnnxFiles, AFailedWriteKeepsTheOlderModelAndItsWeights) {
  const fs::path file = folder / "net.onnx";
  const auto adding = [](const Tensor& weight) {
    return OnnxModel([&](In x) -> Tensors { return {x[0] + weight}; }, {{"x", kRow}});
  };
  const fs::path data = adding(full(kRow.shape, 1)).write(file, 0).at(1);
  const std::string before = read_file(file) + read_file(data);
  const OnnxModel broken = adding(Tensor::deferred(kRow, [](std::byte*) { fail("unreadable"); }));
  for (const int64_t limit : {int64_t{0}, OnnxModel::kMaxFileBytes}) {
    EXPECT_EQ(error_of([&] { broken.write(file, limit); }), "unreadable");
    EXPECT_EQ(read_file(file) + read_file(data), before);
    EXPECT_EQ(contents().size(), 2);
  }
}

}  // namespace
}  // namespace sfumato::test
