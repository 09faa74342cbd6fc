#pragma once

#include <map>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

namespace sfumato::server {

/// Figures in Prometheus' text format. Any thread may call.
class Metrics {
 public:
  struct Name {
    std::string_view name;
    std::string_view help;
  };

  /// `labels`, such as `status="200"`, must hold nothing that a client chose.
  void count(const Name& counter, const std::string& labels = "", double amount = 1);
  void set(const Name& gauge, double value);
  void observe(const Name& histogram, double seconds);

  std::string text() const;

 private:
  struct Family {
    std::string header;
    std::vector<std::pair<std::string, double>> samples;  ///< By what follows the name.
  };

  double& sample(const Name& name, std::string_view type, const std::string& suffix);

  mutable std::mutex mutex_;
  std::map<std::string_view, Family> families_;
};

}  // namespace sfumato::server
