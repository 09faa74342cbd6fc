#include "guard.h"

#include <arpa/inet.h>
#include <openssl/crypto.h>

#include "pictures.h"
#include "route.h"
#include "sfumato/core/strings.h"
#include "sfumato/formats/sha256.h"

namespace sfumato::server {
namespace {

/// Of "localhost:7860" or "[::1]:7860".
std::string_view without_port(std::string_view authority) {
  const size_t colon = authority.find_last_not_of("0123456789");
  if (colon != std::string_view::npos && authority[colon] == ':') {
    authority = authority.substr(0, colon);
  }
  const bool is_bracketed = authority.starts_with('[') && authority.ends_with(']');
  return is_bracketed ? authority.substr(1, authority.size() - 2) : authority;
}

std::string key_in(std::string_view authorization) {
  const size_t space = std::min(authorization.find(' '), authorization.size());
  const std::string scheme = ascii_lower(authorization.substr(0, space));
  const std::string_view credentials = trim(authorization.substr(space));
  if (scheme == "bearer") return std::string(credentials);
  if (scheme != "basic") return "";
  try {
    const std::string pair = from_base64(credentials, "Authorization");
    return pair.substr(pair.find(':') + 1);
  } catch (const Error&) {
    return "";
  }
}

}  // namespace

bool is_loopback(std::string_view host) {
  const std::string name = ascii_lower(host);
  in_addr four{};
  in6_addr six{};
  return name == "localhost" ||
         (inet_pton(AF_INET, name.c_str(), &four) == 1 &&
          ntohl(four.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET) ||
         (inet_pton(AF_INET6, name.c_str(), &six) == 1 && IN6_IS_ADDR_LOOPBACK(&six));
}

Guard::Guard(const std::optional<std::string>& key) {
  if (key) key_hash_ = sha256_of_bytes(*key);
}

void Guard::check_site(const Caller& caller) const {
  // A site that points its own name at this machine is its own origin, but does not have the key.
  if (!key_hash_ && !is_loopback(without_port(caller.host))) {
    throw HttpError(Status::Forbidden,
                    "without an API key this server answers only to localhost: use that name, or "
                    "start it with --api-key");
  }
  const std::string origin = ascii_lower(caller.origin);
  const std::string host = ascii_lower(caller.host);
  if (!origin.empty() && origin != "http://" + host && origin != "https://" + host) {
    throw HttpError(Status::Forbidden,
                    "this server takes no requests from the pages of other sites");
  }
}

void Guard::check_key(const Caller& caller) const {
  if (!key_hash_) return;
  // Hashes are of one length, so the time tells nothing of the key's.
  const std::string given = sha256_of_bytes(key_in(caller.authorization));
  if (CRYPTO_memcmp(given.data(), key_hash_->data(), given.size()) != 0) {
    throw HttpError(
        Status::Unauthorized,
        "the API key is missing or wrong: send it as a bearer token, or as the password "
        "of any user");
  }
}

}  // namespace sfumato::server
