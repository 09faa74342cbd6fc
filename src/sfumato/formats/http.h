#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "sfumato/core/error.h"

namespace sfumato {

/// The server could not be reached, or the transfer broke off.
class NetworkError : public Error {
 public:
  using Error::Error;
};

struct HttpRequest {
  std::string url;
  bool head = false;
  std::string final_header;  ///< Redirects are followed, but not from a response that has this.
  int64_t first_byte = 0;    ///< Asks for the rest from here on. A server may send it all anyway.

  /// Takes the body of a success, piece by piece, with the place of each in the whole file.
  std::function<void(int64_t offset, std::string_view bytes)> receive;
};

struct HttpResponse {
  int status = 0;

  /// Those of the redirects too, where no later response has the same. Names are in lower case.
  std::map<std::string, std::string> headers;

  /// Empty if there is none.
  std::string header(const std::string& name) const;
};

/// Sends one request at a time, keeps connections open, and stops at check_interrupt().
class HttpClient {
 public:
  /// `token`, if any, is sent as a bearer token, but never after a redirect to another origin.
  explicit HttpClient(std::string token);

  /// Throws a NetworkError unless a whole response arrives.
  HttpResponse send(const HttpRequest& request);

 private:
  std::string token_;
  std::unique_ptr<void, void (*)(void*)> curl_;
};

/// The authorities that HTTPS trusts: the file that the user names, or else the machine's.
std::optional<std::string> certificate_file();

inline constexpr std::string_view kNoCertificates =
    "HTTPS needs certificates: install ca-certificates, or name a file of them in SSL_CERT_FILE";

/// A relative path, percent-encoded for a URL.
std::string escape_url_path(std::string_view path);

}  // namespace sfumato
