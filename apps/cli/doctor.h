#pragma once

namespace sfumato::cli {

/// `sfumato doctor`: what this machine has, and what to do about what it lacks. It uses no network.
void doctor(int argc, char** argv);

}  // namespace sfumato::cli
