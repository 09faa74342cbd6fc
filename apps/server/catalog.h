#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace sfumato::server {

/// The files that requests may name. A name is only ever compared with what a folder holds, so none
/// leads elsewhere or to the network. Folders are read at each call, which any thread may make.
class Catalog {
 public:
  enum class Kind : uint8_t { Model, Adapter, Embedding, Vae, ControlNet };

  struct Entry {
    bool operator==(const Entry&) const = default;

    std::string name;  ///< Its path within its kind's folder, without the extension.
    std::filesystem::path path;
  };

  /// `models` are served besides the folders, wherever they are.
  Catalog(std::vector<std::filesystem::path> folders, std::vector<Entry> models);

  /// The folder within a served one that files of this kind go in: "loras", "embeddings", ...
  static std::string_view folder_name(Kind kind);

  std::vector<Entry> list(Kind kind) const;

  /// By its name, with or without its folders and extension, or by an adapter's alias. Throws a 404
  /// if there is none.
  Entry find(Kind kind, std::string_view name) const;

  /// The last part of its name, which other programs know it by, if that finds it; else all of it.
  std::string short_name(Kind kind, const Entry& entry) const;

 private:
  std::vector<std::filesystem::path> folders_;
  std::vector<Entry> models_;
};

/// Text that changes when the file does, or any file of the folder.
std::string stamp_of(const std::filesystem::path& path);

}  // namespace sfumato::server
