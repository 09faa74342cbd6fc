#include "http_server.h"

// With the library's 5, a burst of clients would wait a second for the kernel to try again.
#define CPPHTTPLIB_LISTEN_BACKLOG 512
#include <httplib.h>

#include <atomic>
#include <thread>

#include "request_limits.h"
#include "sfumato/core/system_memory.h"

namespace sfumato::server {
namespace {

/// Beyond those that have a thread. More are closed at once.
constexpr size_t kWaitingConnections = 512;

constexpr size_t kMaxFormParts = 64;

constexpr Metrics::Name kRequests = {"sfumato_http_requests_total",
                                     "Requests, by route and status."};

HttpError too_large() {
  return {Status::TooLarge,
          fmt::format("the request is larger than the limit of {}", format_bytes(kMaxBodyBytes))};
}

/// A request's content, which counts against the limit for all requests while it lives.
class Content {
 public:
  explicit Content(std::atomic<int64_t>& all_bytes) : all_bytes_(all_bytes) {}
  Content(const Content&) = delete;
  Content& operator=(const Content&) = delete;
  ~Content() { all_bytes_ -= own_bytes_; }

  /// What is past a limit is read and dropped, so that the client gets to read the refusal.
  void read(const httplib::ContentReader& reader, bool is_form) {
    const auto receive = [&](const char* data, size_t size) {
      const auto bytes = static_cast<int64_t>(size);
      is_crowded_ = is_crowded_ || all_bytes_ + bytes > kMaxBodiesBytes;
      if (is_crowded_) return true;
      own_bytes_ += bytes;
      all_bytes_ += bytes;
      (is_form ? form.back().second : bytes_).append(data, size);
      return own_bytes_ <= kMaxBodyBytes;
    };
    const auto begin_part = [&](const httplib::FormData& part) {
      form.emplace_back(part.name, "");
      return form.size() <= kMaxFormParts;
    };
    const bool is_whole = is_form ? reader(begin_part, receive) : reader(receive);
    if (own_bytes_ > kMaxBodyBytes) throw too_large();
    require(form.size() <= kMaxFormParts, "the form has more than {} parts", kMaxFormParts);
    require(is_whole, "the body of the request is cut short or malformed");
    if (is_crowded_) {
      throw HttpError(Status::TooManyRequests, "too many large requests are open: try again");
    }
  }

  std::string_view bytes() const { return bytes_; }

  Form form;

 private:
  std::atomic<int64_t>& all_bytes_;
  int64_t own_bytes_ = 0;
  std::string bytes_;
  bool is_crowded_ = false;
};

void send(HttpResponse reply, httplib::Response& response) {
  reply.headers.insert({{"Cache-Control", "no-store"},
                        {"Content-Security-Policy", "default-src 'none'; frame-ancestors 'none'"},
                        {"Cross-Origin-Resource-Policy", "same-origin"},
                        {"X-Content-Type-Options", "nosniff"}});
  response.status = static_cast<int>(reply.status);
  for (const auto& [name, value] : reply.headers) response.set_header(name, value);
  response.set_content(std::move(reply.body), reply.type);
}

}  // namespace

class HttpServer::State {
 public:
  State(const Options& options, Routes routes, Guard guard, Metrics& metrics)
      : routes_(std::move(routes)), guard_(std::move(guard)), metrics_(metrics) {
    add_handlers();
    server_.new_task_queue = [threads = static_cast<size_t>(options.threads)] {
      return new httplib::ThreadPool(threads, threads, kWaitingConnections);
    };
    // Above ours, so that ours is met first, and has its own message.
    server_.set_payload_max_length(2 * kMaxBodyBytes);
    server_.set_tcp_nodelay(true);
    // After headers that it cannot parse, the library would read the body as the next request,
    // whose Host and Origin the sender chooses. Nor does an idle client then hold a thread.
    server_.set_keep_alive_max_count(1);
    // The library's SO_REUSEPORT would let a second server take half of the first one's clients.
    server_.set_socket_options(
        [](socket_t socket) { httplib::set_socket_opt(socket, SOL_SOCKET, SO_REUSEADDR, 1); });

    errno = 0;
    port_ = options.port == 0 ? server_.bind_to_any_port(options.host)
            : server_.bind_to_port(options.host, options.port) ? options.port
                                                               : -1;
    require(port_ > 0, "cannot listen on {}, port {}: {}", options.host, options.port,
            errno == EADDRINUSE ? "it is in use, so pass another --port"
            : errno == EACCES   ? "that takes privileges, so pass another --port"
                                : "that is no address of this machine");
    listener_ = std::jthread([this] { server_.listen_after_bind(); });
    server_.wait_until_ready();
  }

  ~State() { server_.stop(); }

  int port() const { return port_; }

 private:
  using Request = httplib::Request;
  using Response = httplib::Response;

  /// The library would read a body before anything was checked, unless its handler takes a reader.
  void add_handlers() {
    using enum httplib::Server::HandlerResponse;
    const auto with_body = [this](const Request& request, Response& response,
                                  const httplib::ContentReader& reader) {
      answer(request, response, &reader);
    };
    server_.Post(kAnyPath, with_body).Put(kAnyPath, with_body);
    server_.set_pre_routing_handler([this](const Request& request, Response& response) {
      if (request.method == "POST" || request.method == "PUT") return Unhandled;
      answer(request, response, nullptr);
      return Handled;
    });
  }

  void answer(const Request& request, Response& response, const httplib::ContentReader* reader) {
    const Route* route = nullptr;
    try {
      HttpRequest parsed = {.client_has_gone = request.is_connection_closed};
      route = &admit(request, parsed);
      Content content(body_bytes_);
      if (route->body != Body::None && reader != nullptr) {
        read(request, *reader, *route, content, parsed);
      }
      send(route->handle(parsed), response);
    } catch (const std::exception& error) {
      send(HttpResponse::error(status_of(error), error.what()), response);
    }
    metrics_.count(kRequests, fmt::format(R"(route="{}",status="{}")",
                                          route != nullptr ? route->path : "", response.status));
  }

  /// Finds the route and its parameters, if the caller may have it.
  const Route& admit(const Request& request, HttpRequest& parsed) const {
    const Guard::Caller caller = {request.get_header_value("Host"),
                                  request.get_header_value("Origin"),
                                  request.get_header_value("Authorization")};
    guard_.check_site(caller);
    const std::string method = request.method == "HEAD" ? "GET" : request.method;
    for (const Route& route : routes_) {
      auto names = name_of(route.method) == method ? route.match(request.path) : std::nullopt;
      if (!names) continue;
      if (route.needs_key) guard_.check_key(caller);
      parsed.parameters = *std::move(names);
      for (const Field& field : route.query) {
        const std::string name(field.name);
        if (request.has_param(name)) parsed.parameters[name] = request.get_param_value(name);
      }
      return route;
    }
    guard_.check_key(caller);
    for (const Route& route : routes_) {
      if (!route.match(request.path)) continue;
      throw HttpError(Status::WrongMethod, fmt::format("{} takes {}, and not {}", route.path,
                                                       name_of(route.method), method));
    }
    throw HttpError(Status::NotFound, "there is no such route: /openapi.json lists them");
  }

  static void read(const Request& request, const httplib::ContentReader& reader, const Route& route,
                   Content& content, HttpRequest& parsed) {
    if (request.get_header_value_u64("Content-Length") > kMaxBodyBytes) throw too_large();
    const bool is_form = route.body == Body::Form;
    require(request.is_multipart_form_data() == is_form, "this route {} multipart/form-data",
            is_form ? "takes" : "does not take");
    content.read(reader, is_form);
    if (is_form) route.read_form(content.form, parsed);
    if (route.body == Body::Json) parsed.fields = route.read_json(content.bytes());
    if (route.body == Body::Bytes) parsed.body = content.bytes();
  }

  static constexpr const char* kAnyPath = R"([\s\S]*)";

  Routes routes_;
  Guard guard_;
  Metrics& metrics_;
  std::atomic<int64_t> body_bytes_ = 0;
  int port_ = 0;
  httplib::Server server_;
  std::jthread listener_;
};

HttpServer::HttpServer(const Options& options, Routes routes, Guard guard, Metrics& metrics)
    : state_(std::make_unique<State>(options, std::move(routes), std::move(guard), metrics)) {}

HttpServer::~HttpServer() = default;

int HttpServer::port() const { return state_->port(); }

}  // namespace sfumato::server
