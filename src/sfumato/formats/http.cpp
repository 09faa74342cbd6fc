#include "sfumato/formats/http.h"

#include <curl/curl.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <exception>

#include "sfumato/core/interrupt.h"
#include "sfumato/core/strings.h"

namespace sfumato {
namespace {

constexpr long kConnectSeconds = 10;
constexpr long kStallSeconds = 30;
constexpr long kOk = 200;
constexpr long kPartialContent = 206;

/// What libcurl's callbacks work on.
struct Transfer {
  CURL* curl;
  const HttpRequest& request;
  HttpResponse response;
  bool stopped = false;  ///< At the request's final header.
  int64_t received = 0;
  std::exception_ptr failure;  ///< An exception must not unwind through C.

  long status() const {
    long code = 0;
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &code);
    return code;
  }

  bool attempt(const std::function<void()>& work) {
    try {
      work();
    } catch (...) {
      failure = std::current_exception();
    }
    return failure == nullptr;
  }
};

size_t on_header_line(char* data, size_t /*one*/, size_t size, void* context) {
  Transfer& transfer = *static_cast<Transfer*>(context);
  if (!trim({data, size}).empty()) return size;  // An empty line ends a response's headers.
  transfer.attempt([&] {
    curl_header* header = nullptr;
    while ((header = curl_easy_nextheader(transfer.curl, CURLH_HEADER, -1, header)) != nullptr) {
      transfer.response.headers[ascii_lower(header->name)] = header->value;
    }
  });
  transfer.stopped = transfer.response.headers.contains(transfer.request.final_header);
  return transfer.stopped || transfer.failure ? CURL_WRITEFUNC_ERROR : size;
}

size_t on_body(char* data, size_t /*one*/, size_t size, void* context) {
  Transfer& transfer = *static_cast<Transfer*>(context);
  const long status = transfer.status();
  if (status != kOk && status != kPartialContent) return size;
  const int64_t offset = transfer.received + (status == kOk ? 0 : transfer.request.first_byte);
  transfer.received += static_cast<int64_t>(size);
  const bool taken = transfer.attempt([&] { transfer.request.receive(offset, {data, size}); });
  return taken ? size : CURL_WRITEFUNC_ERROR;
}

/// Called about once a second at least, even while nothing arrives.
int on_tick(void* context, curl_off_t, curl_off_t, curl_off_t, curl_off_t) {
  return static_cast<Transfer*>(context)->attempt(check_interrupt) ? 0 : 1;
}

void configure_connection(CURL* curl) {
  curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https");
  curl_easy_setopt(curl, CURLOPT_USERAGENT, "sfumato");
  curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(curl, CURLOPT_FOLLOWLOCATION, 1L);
  curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, kConnectSeconds);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, kStallSeconds);
  if (const auto file = certificate_file()) curl_easy_setopt(curl, CURLOPT_CAINFO, file->c_str());
}

}  // namespace

std::optional<std::string> certificate_file() {
  // The curl program reads these, but its library does not.
  for (const char* name : {"CURL_CA_BUNDLE", "SSL_CERT_FILE"}) {
    const char* file = std::getenv(name);
    if (file != nullptr && *file != '\0') return file;
  }
  // A libcurl that has been moved has lost its own. The rest are Debian's, Red Hat's and SUSE's.
  for (const char* file :
       {curl_version_info(CURLVERSION_NOW)->cainfo, "/etc/ssl/certs/ca-certificates.crt",
        "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem"}) {
    if (file != nullptr && access(file, R_OK) == 0) return file;
  }
  return std::nullopt;
}

std::string HttpResponse::header(const std::string& name) const {
  return headers.contains(name) ? headers.at(name) : "";
}

HttpClient::HttpClient(std::string token)
    : token_(std::move(token)), curl_(curl_easy_init(), curl_easy_cleanup) {
  require(curl_ != nullptr, "cannot start libcurl");
}

HttpResponse HttpClient::send(const HttpRequest& request) {
  CURL* curl = curl_.get();
  Transfer transfer{curl, request};
  std::array<char, CURL_ERROR_SIZE> cause{};
  configure_connection(curl);
  curl_easy_setopt(curl, CURLOPT_URL, request.url.c_str());
  curl_easy_setopt(curl, CURLOPT_NOBODY, long{request.head});
  if (request.first_byte > 0) {
    curl_easy_setopt(curl, CURLOPT_RANGE, fmt::format("{}-", request.first_byte).c_str());
  }
  if (!token_.empty()) {
    // libcurl keeps credentials from any other host, port or scheme than the URL's.
    curl_easy_setopt(curl, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
    curl_easy_setopt(curl, CURLOPT_XOAUTH2_BEARER, token_.c_str());
  }
  curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, on_header_line);
  curl_easy_setopt(curl, CURLOPT_HEADERDATA, &transfer);
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_body);
  curl_easy_setopt(curl, CURLOPT_WRITEDATA, &transfer);
  curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, on_tick);
  curl_easy_setopt(curl, CURLOPT_XFERINFODATA, &transfer);
  curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
  curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, cause.data());

  const CURLcode result = curl_easy_perform(curl);
  transfer.response.status = static_cast<int>(transfer.status());
  curl_easy_reset(curl);
  if (transfer.failure) std::rethrow_exception(transfer.failure);
  if (result == CURLE_SSL_CACERT_BADFILE && !certificate_file()) {
    throw NetworkError(std::string(kNoCertificates));
  }
  if (result != CURLE_OK && !transfer.stopped) {
    throw NetworkError(cause[0] != '\0' ? cause.data() : curl_easy_strerror(result));
  }
  return std::move(transfer.response);
}

std::string escape_url_path(std::string_view path) {
  std::string escaped;
  for (const std::string_view name : split(path, '/')) {
    const std::unique_ptr<char, decltype(&curl_free)> text(
        curl_easy_escape(nullptr, std::string(name).c_str(), 0), curl_free);
    escaped.append("/").append(text.get());
  }
  return escaped.substr(1);
}

}  // namespace sfumato
