#pragma once

#include <charconv>
#include <functional>
#include <memory>
#include <stdexcept>
#include <string>

#include "sfumato/core/error.h"

namespace sfumato::cli {

/// A command line that is wrong whatever the files that it names hold.
class UsageError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Decimal only: CLI11 would read 010 as 8, and so draw another picture than the one asked for.
template <class T>
T parse_number(std::string_view option, std::string_view text) {
  T value{};
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  require(error != std::errc::result_out_of_range, "{} {} is out of range", option, text);
  require(error == std::errc() && end == text.end(), "{} takes a {}number, not {:?}", option,
          std::is_integral_v<T> ? "whole " : "", text);
  return value;
}

/// A command's options. It keeps CLI11, which is slow to compile, in one file.
class Parser {
 public:
  /// `Several` may be repeated too, and takes all the values that follow it, as a glob gives them.
  enum class Count : uint8_t { Optional, Required, Repeated, Several };

  struct Option {
    std::string name;  ///< "--size", "-o,--output", or a word for a positional one.
    std::string type;  ///< What the help calls its value.
    std::string help;
    Count count = Count::Optional;
  };

  Parser(const std::string& command, const std::string& description);
  ~Parser();

  /// The help lists the options that follow under this title.
  void group(const std::string& title);

  /// `take` gets each value that is given.
  void add(const Option& option, const std::function<void(const std::string&)>& take);

  /// `take` gets false for `--name=false`.
  void add_flag(const std::string& name, const std::string& help, std::function<void(bool)> take);

  template <class Target>
  void flag(const std::string& name, Target& target, const std::string& help) {
    add_flag(name, help, [&target](bool value) { target = value; });
  }

  template <class Target, class Parse>
  void parsed(const Option& option, Target& target, Parse parse) {
    add(option, [&target, parse](const std::string& text) { target = parse(text); });
  }

  template <class Target>
  void text(const Option& option, Target& target) {
    parsed(option, target, std::identity());
  }

  template <class T, class Target>
  void number(const std::string& name, Target& target, const std::string& help) {
    parsed({name, std::is_integral_v<T> ? "N" : "X", help}, target,
           [name](std::string_view text) { return parse_number<T>(name, text); });
  }

  /// `parse` calls `action` last, if the command line is sound. Its failure is no UsageError.
  void then(std::function<void()> action);

  /// Reads the arguments and calls `check`. Any failure of either is a UsageError.
  /// Returns false if help or a completion was asked for, and has been printed.
  bool parse(int argc, char** argv, const std::function<void()>& check);

  /// After reading: whether the command line or the config file has the option.
  bool was_given(const std::string& name) const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace sfumato::cli
