#include "edit_options.h"

#include <map>

#include "common.h"
#include "sfumato/core/system_memory.h"
#include "sfumato/diffusion/editing/control_model.h"
#include "sfumato/formats/files.h"
#include "sfumato/formats/image_reading.h"

namespace sfumato::cli {
namespace {

namespace fs = std::filesystem;
using enum Parser::Count;

/// "MODEL:IMAGE[:WEIGHT]". Either name may hold colons, if it is a path that exists.
void add_control(const std::string& text, bool finds_edges, Edit& edit, EditFiles& files) {
  const auto exists = [](const std::string& path) {
    std::error_code unreadable;
    return fs::exists(path, unreadable);
  };
  size_t colon = text.find(':');
  for (size_t at = colon; at != std::string::npos; at = text.find(':', at + 1)) {
    if (exists(text.substr(0, at))) colon = at;
  }
  require(colon != std::string::npos && colon > 0 && colon + 1 < text.size(),
          "a ControlNet is given as MODEL:IMAGE or MODEL:IMAGE:WEIGHT, not {:?}", text);
  std::string image = text.substr(colon + 1);
  Control control = {.image = std::make_shared<Image>(), .finds_edges = finds_edges};
  if (const size_t last = image.rfind(':'); last != std::string::npos && !exists(image)) {
    control.weight = parse_number<double>("a ControlNet's weight", image.substr(last + 1));
    image.resize(last);
  }
  edit.controls.push_back(control);
  files.controls.push_back({text.substr(0, colon), image});
}

template <class T>
void add_picture(Parser& parser, const std::string& name, const std::string& help, fs::path& file,
                 std::shared_ptr<const T>& picture) {
  parser.add({name, "FILE", help}, [&](const std::string& text) {
    file = text;
    picture = std::make_shared<T>();
  });
}

void add_image_options(Parser& parser, Edit& edit, EditFiles& files) {
  parser.group("Editing");
  add_picture(parser, "--image", "The picture to start from", files.image, edit.image);
  parser.number<double>("--strength", edit.strength,
                        "How much of it changes, up to 1 (default: 0.8, or 1 with a mask)");
  add_picture(parser, "--mask", "White where the image is repainted", files.mask, edit.mask);
  parser.parsed({"--extend", "L,T,R,B", "Pixels to paint beyond the image's sides"}, edit.extend,
                parse_margins);
  parser.number<double>("--mask-blur", edit.mask_blur,
                        "Softens the seam outside the mask, in pixels (default: 4)");
  parser.parsed({"--inpaint", "whole|masked", "Draw all of the image, or zoom in on the mask"},
                edit.area, parse_inpaint_area);
  parser.number<int>("--inpaint-padding", edit.padding, "Pixels around the mask to zoom in on");
  parser.parsed({"--inpaint-size", "WxH", "Draw with so many pixels, and scale them to fit"},
                edit.inpaint_size, ImageSize::parse);
}

void add_steering_options(Parser& parser, Edit& edit, EditFiles& files) {
  parser.group("Steering");
  parser.add({"--control", "MODEL:IMAGE[:WEIGHT]", "A ControlNet and its picture", Repeated},
             [&](const std::string& text) { add_control(text, false, edit, files); });
  parser.add({"--canny", "MODEL:IMAGE[:WEIGHT]", "The same, shown the picture's edges", Repeated},
             [&](const std::string& text) { add_control(text, true, edit, files); });
  add_picture(parser, "--depth", "For a depth model: white is near", files.depth, edit.depth);
}

void add_pass_options(Parser& parser, Request& request, EditFiles& files) {
  HighResolution& second = request.high_resolution;
  parser.group("Further passes");
  parser.number<double>("--hires", second.scale,
                        "Draw so many times smaller first, then enlarge and draw over it");
  parser.number<int>("--hires-steps", second.steps, "Of the second pass (default: --steps)");
  parser.number<double>("--hires-strength", second.strength, "Of the second pass (default: 0.7)");
  parser.text({"--refiner", "MODEL", "A model that does the last steps"}, files.refiner);
  parser.number<double>("--refiner-start", request.refiner.start,
                        "Where it takes over, from 0 to 1 (default: 0.8)");
}

}  // namespace

void add_edit_options(Parser& parser, Request& request, EditFiles& files) {
  add_image_options(parser, request.edit, files);
  add_steering_options(parser, request.edit, files);
  add_pass_options(parser, request, files);
}

void read_pictures(const EditFiles& files, Edit& edit, std::optional<int64_t> max_memory) {
  int64_t room = max_memory ? *max_memory : available_memory();
  const auto read = [&room]<class Picture>(const fs::path& file, int64_t pixel_bytes,
                                           Picture (*decode)(std::string_view, std::string_view)) {
    const std::string bytes = read_file(file);
    const ImageSize size = image_size_in(bytes, file.native());
    const int64_t needed = size.width * size.height * pixel_bytes;
    require(needed <= room,
            "the {} pixels of {} alone take {} of memory, and the job has {}: scale it down", size,
            file.string(), format_bytes(needed), format_bytes(room));
    room -= needed;
    return std::make_shared<Picture>(decode(bytes, file.native()));
  };
  if (edit.image) edit.image = read(files.image, 3, decode_image);
  if (edit.mask) edit.mask = read(files.mask, 1, decode_mask);
  if (edit.depth) edit.depth = read(files.depth, sizeof(float), decode_depth_map);
  for (size_t i = 0; i < files.controls.size(); ++i) {
    const fs::path& file = files.controls[i].image;
    edit.controls[i].image =
        edit.image && file == files.image ? edit.image : read(file, 3, decode_image);
  }
}

void open_controls(const EditFiles& files, const ModelConfig& model, bool dry_run, Console& console,
                   Edit& edit) {
  std::map<std::string, std::shared_ptr<const ControlModel>> opened;
  for (size_t i = 0; i < files.controls.size(); ++i) {
    const std::string& name = files.controls[i].model;
    if (!opened.contains(name)) {
      opened[name] = std::make_shared<ControlModel>(
          ControlModel::open(fetch_network(name, dry_run, console), model));
    }
    edit.controls[i].model = opened[name];
  }
}

}  // namespace sfumato::cli
