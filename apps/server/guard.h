#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace sfumato::server {

/// Whether a host, by its name or its address, is this machine's loopback.
bool is_loopback(std::string_view host);

/// Decides who may ask, from the headers alone.
class Guard {
 public:
  /// The values of those headers; empty where there is none.
  struct Caller {
    std::string host;
    std::string origin;
    std::string authorization;
  };

  explicit Guard(const std::optional<std::string>& key);

  /// Throws a 403 for what another site's page may have sent.
  void check_site(const Caller& caller) const;

  /// Throws a 401 unless the key is there, as a bearer token or as the password of any user.
  void check_key(const Caller& caller) const;

 private:
  std::optional<std::string> key_hash_;
};

}  // namespace sfumato::server
