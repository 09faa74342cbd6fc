#pragma once

#include <memory>
#include <string>

#include "guard.h"
#include "metrics.h"
#include "route.h"

namespace sfumato::server {

/// Answers on threads of its own while it lives. It keeps cpp-httplib, which is slow to compile, in
/// one file.
class HttpServer {
 public:
  struct Options {
    std::string host;
    int port;  ///< 0 for any that is free.
    int threads;
  };

  /// Throws if the address cannot be had.
  HttpServer(const Options& options, Routes routes, Guard guard, Metrics& metrics);

  /// Waits for the handlers that are running.
  ~HttpServer();

  int port() const;

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace sfumato::server
