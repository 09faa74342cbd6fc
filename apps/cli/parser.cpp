#include "parser.h"

#include <CLI/CLI.hpp>
#include <sstream>

#include "config_file.h"

#include "completion.h"
#include "sfumato/core/strings.h"

namespace sfumato::cli {
namespace {

/// A type such as "cpu|cuda[:N]" lists them. Words in capitals stand for what the user makes up.
void offer_values(const CLI::Option& option, const Completion& completion) {
  const std::string type = option.get_type_name();
  for (std::string_view value : split(type, '|')) {
    value = value.substr(0, value.find('['));
    if (!value.empty() && ascii_lower(value) == value) completion.offer(value);
  }
}

void complete(const CLI::App& app, const Completion& completion) {
  const CLI::Option* previous = app.get_option_no_throw(std::string(completion.previous));
  if (previous != nullptr && previous->nonpositional() && previous->get_items_expected_max() > 0) {
    return offer_values(*previous, completion);
  }
  for (const CLI::Option* option : app.get_options()) {
    if (!option->nonpositional()) offer_values(*option, completion);
    if (!completion.start.starts_with('-')) continue;
    for (const std::string& name : option->get_lnames()) {
      completion.offer("--" + name, option->get_description());
    }
  }
}

}  // namespace

/// CLI11's TOML, from a file as any editor saves it. A key may have "_" for "-", as kohya's do.
class ConfigReader final : public CLI::ConfigTOML {
 public:
  explicit ConfigReader(const CLI::App& app) : app_(app) {}

  std::vector<CLI::ConfigItem> from_config(std::istream& /*unbounded*/) const override {
    const auto name = app_.get_config_ptr()->as<std::string>();
    std::istringstream text(read_config_file(name));
    std::vector<CLI::ConfigItem> items = ConfigBase::from_config(text);
    for (CLI::ConfigItem& item : items) {
      std::ranges::replace(item.name, '_', '-');
      require(app_.get_option_no_throw("--" + item.name) != nullptr ||
                  app_.get_option_no_throw(item.name) != nullptr,
              "{} sets {:?}, which is no option (see {} --help)", name, item.name, app_.get_name());
    }
    return items;
  }

 private:
  const CLI::App& app_;
};

struct Parser::State {
  CLI::App app;
  std::vector<std::function<void()>> actions;
};

Parser::Parser(const std::string& command, const std::string& description)
    : state_(std::make_unique<State>()) {
  state_->app.name("sfumato " + command)->description(description);
}

Parser::~Parser() = default;

void Parser::group(const std::string& title) { state_->app.option_defaults()->group(title); }

void Parser::add(const Option& option, const std::function<void(const std::string&)>& take) {
  using Texts = std::vector<std::string>;
  const auto take_all = [take](const Texts& texts) {
    for (const std::string& text : texts) take(text);
  };
  CLI::App& app = state_->app;
  CLI::Option* added = option.count == Count::Repeated || option.count == Count::Several
                           ? app.add_option_function<Texts>(option.name, take_all, option.help)
                           : app.add_option_function<std::string>(option.name, take, option.help);
  added->type_name(option.type)->required(option.count == Count::Required);
  added->allow_extra_args(option.count == Count::Several);
}

void Parser::add_flag(const std::string& name, const std::string& help,
                      std::function<void(bool)> take) {
  state_->app.add_flag_function(
      name, [take = std::move(take)](int64_t count) { take(count > 0); }, help);
}

void Parser::then(std::function<void()> action) { state_->actions.push_back(std::move(action)); }

bool Parser::parse(int argc, char** argv, const std::function<void()>& check) {
  CLI::App& app = state_->app;
  app.set_config("--config", "", "A TOML file of options; those given here win")->type_name("FILE");
  app.config_formatter(std::make_shared<ConfigReader>(app));
  app.allow_config_extras(CLI::config_extras_mode::error);
  if (const auto completion = Completion::requested(argc, argv)) {
    complete(app, *completion);
    return false;
  }
  try {
    app.parse(argc, argv);
    check();
  } catch (const CLI::Success& help) {
    app.exit(help);
    return false;
  } catch (const CLI::ParseError& error) {
    throw UsageError(fmt::format("{} (see {} --help)", error.what(), app.get_name()));
  } catch (const Error& error) {
    throw UsageError(error.what());
  }
  for (const auto& action : state_->actions) action();
  return true;
}

bool Parser::was_given(const std::string& name) const { return state_->app.count(name) > 0; }

}  // namespace sfumato::cli
