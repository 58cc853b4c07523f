#pragma once
#include <optional>
#include <string>
#include <string_view>

// An enrolment token: the fingerprint of the CA that its holder is to trust, and a secret.
namespace holdfast {
struct EnrolTokenText {
  static constexpr std::string_view kPrefix = "enrol_";
  static constexpr std::size_t kFingerprintDigits = 40;

  // Empty if the text does not have the form of one.
  static std::optional<EnrolTokenText> Parse(std::string_view text) {
    if (!text.starts_with(kPrefix)) return std::nullopt;
    text.remove_prefix(kPrefix.size());
    if (text.find_first_not_of("0123456789abcdef") != kFingerprintDigits ||
        text[kFingerprintDigits] != '_' ||
        text.find_first_not_of("0123456789abcdefghijklmnopqrstuvwxyz_") != std::string_view::npos) {
      return std::nullopt;
    }
    return EnrolTokenText{std::string(text.substr(0, kFingerprintDigits)),
                          std::string(text.substr(kFingerprintDigits + 1))};
  }
  [[nodiscard]] std::string ToString() const {
    return std::string(kPrefix) + authority + "_" + secret;
  }

  std::string authority;
  std::string secret;  // From MakeToken.
};
}  // namespace holdfast
