#include "sfumato/diffusion/settings.h"

#include <gmock/gmock.h>

#include <cmath>

#include "sfumato/diffusion/parameters.h"
#include "support/tensors.h"

namespace sfumato::test {
namespace {

using testing::HasSubstr;

ModelConfig model_with(const char* pipeline, Config scheduler, int64_t sample_size = 64) {
  return {.family = Family::from({{"_class_name", pipeline}}),
          .unet = {.sample_size = {sample_size, sample_size}, .cross_attention_dim = 768},
          .vae = {.block_out_channels = {32, 32, 32, 32}},
          .scheduler = std::move(scheduler)};
}

ModelConfig plain_model() {
  return model_with("StableDiffusionPipeline", {{"_class_name", "DDIMScheduler"}});
}

TEST(Request, RefusesWhatNoModelCanDo) {
  const auto problem = [](const Request& request) { return error_of([&] { request.check(); }); };
  EXPECT_EQ(problem({.size = ImageSize{8, 16384}, .steps = 1000, .guidance = 0, .seed = 0}), "");
  EXPECT_EQ(problem({.size = ImageSize{513, 1}}), "");
  EXPECT_THAT(problem({.size = ImageSize{0, INT64_MAX}}), HasSubstr("from 1 to 16384"));
  EXPECT_THAT(problem({.guidance = NAN}), HasSubstr("--cfg"));
  EXPECT_THAT(problem({.seed = INT64_MAX}), HasSubstr("--seed"));
  EXPECT_THAT(problem({.batch = 0}), HasSubstr("--batch"));
}

TEST(ImageSize, ParsesOneSideOrTwo) {
  EXPECT_EQ(format_as(ImageSize::parse("768X512")), "768x512");
  EXPECT_EQ(format_as(ImageSize::parse("64")), "64x64");
  for (const char* text : {"", "x", "512x", "8x8x8", "5.5x8", "99999999999999999999x8"}) {
    EXPECT_THAT(error_of([&] { ImageSize::parse(text); }), HasSubstr("WIDTHxHEIGHT")) << text;
  }
}

TEST(Settings, DefaultsSuitTheFamily) {
  const Settings settings = Settings::resolve(
      {},
      model_with("StableDiffusionXLPipeline", {{"_class_name", "EulerDiscreteScheduler"}}, 128));
  EXPECT_EQ(format_as(settings.size), "1024x1024");
  EXPECT_EQ(settings.sampler.kind(), SamplerKind::Euler);
  EXPECT_EQ(settings.guidance, 5);
  EXPECT_TRUE(settings.guided);
}

TEST(Settings, TurboIsToldByItsSchedulerAndSize) {
  const Config scheduler = {{"_class_name", "EulerAncestralDiscreteScheduler"},
                            {"timestep_spacing", "trailing"}};
  const Settings turbo = Settings::resolve({}, model_with("StableDiffusionXLPipeline", scheduler));
  EXPECT_EQ(turbo.steps, 4);
  EXPECT_FALSE(turbo.guided);
  EXPECT_TRUE(
      Settings::resolve({}, model_with("StableDiffusionXLPipeline", scheduler, 128)).guided);
}

TEST(Settings, AModelWithEmbeddedGuidanceHasOneBranch) {
  ModelConfig model =
      model_with("LatentConsistencyModelPipeline", {{"_class_name", "LCMScheduler"}});
  EXPECT_EQ(Settings::resolve({}, model).guidance, 1);
  model.unet.time_cond_proj_dim = 256;
  const Settings settings = Settings::resolve({}, model);
  EXPECT_EQ(settings.steps, 4);
  EXPECT_EQ(settings.guidance, 8);
  EXPECT_FALSE(settings.guided);
}

TEST(Settings, TheFoldersPreferencesYieldToTheRequest) {
  ModelConfig model = plain_model();
  model.preferences = {{"steps", 7}, {"cfg", 3}, {"sampler", "euler"}, {"schedule", "karras"}};
  const Settings preferred = Settings::resolve({.steps = 9}, model);
  EXPECT_EQ(preferred.steps, 9);
  EXPECT_EQ(preferred.guidance, 3);
  EXPECT_EQ(preferred.sampler.schedule(), NoiseSchedule::Karras);
  EXPECT_EQ(Settings::resolve({.sampler = SamplerKind::Ddim}, model).sampler.schedule(),
            NoiseSchedule::Uniform);

  model.preferences = Config::parse(R"({"steps": 0})", "sfumato.json");
  EXPECT_THAT(error_of([&] { Settings::resolve({}, model); }), HasSubstr("sfumato.json"));
}

TEST(Settings, TheCanvasSuitsTheVae) {
  ModelConfig model = plain_model();
  model.vae.block_out_channels.push_back(32);
  const Settings settings = Settings::resolve({.size = ImageSize{24, 32}}, model);
  EXPECT_EQ(format_as(settings.size), "24x32");
  EXPECT_EQ(format_as(settings.passes[0].canvas), "32x32");
}

TEST(Parameters, FollowA1111) {
  const Settings settings = Settings::resolve(
      {.prompt = "a fox,\nasleep", .negative = "blur", .seed = 40, .precision = Precision::Int16},
      plain_model());
  EXPECT_THAT(
      parameters_of(settings, 2, {"v1, \"new\""}).text(),
      testing::StartsWith("a fox,\nasleep\nNegative prompt: blur\nSteps: 25, Sampler: DDIM, "
                          "Schedule type: Uniform, CFG scale: 7.5, Seed: 42, Size: 512x512, "
                          R"(Model: "v1, \"new\"", RNG: CPU, Precision: int16, Version: )"));
}

}  // namespace
}  // namespace sfumato::test
