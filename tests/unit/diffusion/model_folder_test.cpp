#include "sfumato/diffusion/model_folder.h"

#include "sfumato/diffusion/model.h"
#include "sfumato/formats/safetensors.h"
#include "support/scratch.h"

// tests/python/test_hub.py covers downloads.

namespace sfumato {
namespace {

using ModelFolder = test::Scratch;

TEST_F(ModelFolder, APathIsAFileOrADiffusersFolder) {
  EXPECT_REFUSAL(resolve_model(folder.string()), "has no model_index.json");
  const std::filesystem::path index = write("model_index.json", "{}");
  EXPECT_EQ(resolve_model(folder.string()), folder);
  EXPECT_EQ(resolve_model(index.string()), folder);
  const std::filesystem::path file = write("model.ckpt", "x");
  EXPECT_EQ(resolve_model(file.string()), file);
  EXPECT_REFUSAL(resolve_model("https://huggingface.co/a/b"), "as OWNER/NAME");
  for (const char* slip :
       {"/absent/model", "./absent", "absent", "a/b/c", "assets/startr", "absent/model.ckpt"}) {
    EXPECT_REFUSAL(resolve_model(slip), fmt::format("the model {} does not exist", slip));
  }
}

TEST_F(ModelFolder, AFolderCalledStarterIsNotNamedAsTheStarterModel) {
  EXPECT_EQ(name_to_resolve("starter"), "./starter");
  EXPECT_EQ(resolve_model(name_to_resolve("assets/starter")), "assets/starter");
}

TEST_F(ModelFolder, TakesTheFirstWholeSetOfWeights) {
  const auto found_after = [&](const char* added) {
    write(added, "x");
    return find_weights(folder).filename().string();
  };
  EXPECT_REFUSAL(found_after("model.non_ema.safetensors"), "has no weights");
  EXPECT_EQ(found_after("pytorch_model.bin"), "pytorch_model.bin");
  EXPECT_EQ(found_after("model.bf16.safetensors"), "model.bf16.safetensors");
  EXPECT_EQ(found_after("model.safetensors.index.fp16.json"), "model.bf16.safetensors");
  EXPECT_EQ(found_after("model.fp16-00001-of-00002.safetensors"), "model.bf16.safetensors");
  EXPECT_EQ(found_after("model-00002-of-00002.safetensors"), "model.bf16.safetensors");
  EXPECT_EQ(found_after("model.fp16-00002-of-00002.safetensors"),
            "model.safetensors.index.fp16.json");
  EXPECT_EQ(found_after("model.safetensors"), "model.safetensors");
  EXPECT_REFUSAL(find_weights(folder / "vae"), "vae is missing");
}

TEST_F(ModelFolder, ATextEncodersFlatNamesAreNested) {
  const std::filesystem::path copy = folder / "model";
  std::filesystem::copy("assets/starter", copy, std::filesystem::copy_options::recursive);
  const TensorMap nested = read_safetensors("assets/starter/text_encoder/model.safetensors");
  const TensorMap flat = tensors_under(nested, "text_model.");
  ASSERT_EQ(flat.size(), nested.size());
  write_safetensors(copy / "text_encoder/model.safetensors", flat);

  const DiffusionModel model(copy);
  for (const auto& [name, tensor] : nested) {
    EXPECT_TRUE(model.source.text_encoders[0].tensors.contains(name)) << name;
  }
}

}  // namespace
}  // namespace sfumato
