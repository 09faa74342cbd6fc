#include "sfumato/formats/weight_choice.h"

#include <algorithm>
#include <charconv>

#include "sfumato/core/error.h"
#include "sfumato/core/strings.h"

namespace sfumato {
namespace {

using Names = std::vector<std::string>;

bool contains(const Names& names, const std::string& name) {
  return std::ranges::find(names, name) != names.end();
}

/// Removes the "-00001-of-00003" from a shard's name and returns the 3. Other names give 0.
size_t remove_shard_number(std::string& name) {
  constexpr size_t kDigits = 5;
  constexpr std::string_view kOf = "-of-";
  const size_t of = name.find(kOf);
  const size_t end = of + kOf.size() + kDigits;
  if (of == std::string::npos || of <= kDigits || end > name.size()) return 0;
  size_t count = 0;
  std::from_chars(name.data() + end - kDigits, name.data() + end, count);
  name.erase(name.begin() + static_cast<std::ptrdiff_t>(of - kDigits - 1),
             name.begin() + static_cast<std::ptrdiff_t>(end));
  return count;
}

/// `tag` is empty, or a dot and the variant.
WeightFiles find_set(const Names& names, std::string_view stem, std::string_view tag,
                     std::string_view extension) {
  const std::string single = fmt::format("{}{}.{}", stem, tag, extension);
  if (contains(names, single)) return {{single}, true};
  // diffusers has put the variant in two places.
  for (const std::string& index :
       {fmt::format("{}.{}.index{}.json", stem, extension, tag), single + ".index.json"}) {
    if (!contains(names, index)) continue;
    WeightFiles set{{index}};
    for (const std::string& name : names) {
      std::string unnumbered = name;
      const size_t shards = remove_shard_number(unnumbered);
      if (unnumbered != single) continue;
      set.names.push_back(name);
      set.complete = set.names.size() > shards;
    }
    return set;
  }
  return {};
}

}  // namespace

bool has_weight_extension(std::string_view name) { return without_weight_extension(name) != name; }

std::string_view without_weight_extension(std::string_view name) {
  const std::string lower = ascii_lower(name);
  for (const std::string_view extension : kWeightExtensions) {
    if (lower.ends_with(extension)) return name.substr(0, name.size() - extension.size());
  }
  return name;
}

WeightFiles choose_weights(const Names& names, std::initializer_list<std::string_view> variants) {
  WeightFiles incomplete;
  for (const std::string_view extension : {"safetensors", "bin"}) {
    for (const std::string_view variant : variants) {
      const std::string tag = variant.empty() ? "" : fmt::format(".{}", variant);
      for (const std::string_view stem : {"diffusion_pytorch_model", "model", "pytorch_model"}) {
        WeightFiles set = find_set(names, stem, tag, extension);
        if (set.complete) return set;
        if (incomplete.names.empty()) incomplete = std::move(set);
      }
    }
  }
  return incomplete;
}

}  // namespace sfumato
