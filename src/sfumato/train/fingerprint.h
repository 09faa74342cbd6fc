#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace sfumato {

/// The settings and data that decide a run's weights, as names and values that a user can read:
/// {"rank", "16"}. A run resumes only with the same, and a refusal names those that differ.
using Fingerprint = std::vector<std::pair<std::string, std::string>>;

/// As JSON, and back. Bytes that are not UTF-8 are replaced.
std::string encode_fingerprint(const Fingerprint& fingerprint);
Fingerprint decode_fingerprint(const std::string& text, const std::string& source);

/// The first few changes, as in "rank was 16 and is now 8"; empty if there are none.
/// `saved` has been decoded from a file.
std::string describe_changes(const Fingerprint& saved, const Fingerprint& now);

/// The same in other words, which `phrase` makes of a name and its two values.
using ChangePhrase =
    std::function<std::string(std::string_view, std::string_view, std::string_view)>;
std::string describe_changes(const Fingerprint& saved, const Fingerprint& now,
                             const ChangePhrase& phrase);

}  // namespace sfumato
