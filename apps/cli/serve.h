#pragma once

namespace sfumato::cli {

/// `sfumato serve`. Prints the URL once it listens, and returns after Ctrl-C or SIGTERM.
void serve(int argc, char** argv);

}  // namespace sfumato::cli
