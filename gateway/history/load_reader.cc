#include "gateway/history/load_reader.h"

#include <fmt/core.h>

#include <algorithm>
#include <optional>

#include "core/api/errors.h"
#include "core/api/history/limits.h"
#include "core/base/logger.h"
#include "gateway/common/base64.h"
#include "gateway/json/document.h"

namespace holdfast::gateway {
namespace {
constexpr int kLinesPerStep = 1024;
constexpr std::size_t kLineFraming = 16;
constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";

struct ExportedKey {
  std::optional<std::string> key;
  std::optional<std::string> value;
  bool leased = false;
};

Status ReadBytes(std::string_view name, const boost::json::value& given, bool base64,
                 std::optional<std::string>& out) {
  if (!given.is_string()) return WrongType(name, "a string", given);
  if (out) return Invalid(Quoted(name) + " repeats an earlier field");
  out = base64 ? DecodeBase64(given.get_string()) : std::string(given.get_string());
  return out ? Status() : Invalid(Quoted(name) + " is not base64");
}

// The other fields of a listed key are let through, so that a listing can be loaded too.
Status ReadField(std::string_view name, const boost::json::value& given, ExportedKey& out) {
  const auto is = [&](std::string_view known) { return IsSameName(name, known); };
  if (given.is_null() || is("mod_revision") || is("create_revision") || is("version")) return {};
  if (is("key") || is("key_base64")) return ReadBytes(name, given, !is("key"), out.key);
  if (is("value") || is("value_base64")) return ReadBytes(name, given, !is("value"), out.value);
  if (!is("lease")) return Invalid("unknown field " + Quoted(name) + "; a line has key and value");
  out.leased = given != "" && given != "0" && given != 0;
  return {};
}

std::string_view AdviceOn(std::string_view text) {
  if (text.find("}{") != std::string_view::npos) return "; curl needs --data-binary, not -d";
  if (Trimmed(text) == "{") return "; `jq -c .` puts each object on one line";
  return Trimmed(text).starts_with('[') ? "; `jq -c '.[]'` turns an array into lines" : "";
}

Result<ExportedKey> ReadExportedKey(std::string_view text) {
  if (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff") ||
      text.find('\0') != std::string_view::npos) {
    return Invalid("it is UTF-16, or is not text; save the file as UTF-8, uncompressed");
  }
  if (!IsUtf8(text)) return Invalid("it is not UTF-8; binary data goes in value_base64");
  JsonDocument document;
  if (!document.Parse(text).ok()) {
    return Invalid(R"(it is not one JSON object, such as {"key":"a","value":"b"}: it begins )" +
                   Quoted(text.substr(0, 40)) + std::string(AdviceOn(text)));
  }
  if (!document.RefuseRepeatedNames(text).ok()) return Invalid("it has the same field twice");
  if (const boost::json::value* detail = document.root().if_contains("detail");
      detail != nullptr && detail->is_string() && document.root().contains("status")) {
    return Invalid("the export failed here, with " + Quoted(std::string(detail->get_string())));
  }
  ExportedKey read;
  for (const boost::json::key_value_pair& field : document.root()) {
    HOLDFAST_TRY(ReadField(field.key(), field.value(), read));
  }
  if (!read.key || !read.value) return Invalid(read.key ? "it has no value" : "it has no key");
  return read;
}
}  // namespace

Status LoadReader::Add(std::string_view bytes) {
  while (!bytes.empty()) {
    if (std::exchange(after_return_, false) && bytes.front() == '\n') bytes.remove_prefix(1);
    const auto end = std::ranges::find_if(bytes, [](char c) { return c == '\n' || c == '\r'; });
    const auto size = static_cast<std::size_t>(end - bytes.begin());
    if (partial_.size() + size > max_line_bytes_) {
      return AtLine(errors::kRequestTooLarge.Because(
          fmt::format("it is longer than {} bytes", max_line_bytes_)));
    }
    partial_.append(bytes.substr(0, size));
    if (size == bytes.size()) break;
    after_return_ = bytes[size] == '\r';
    bytes.remove_prefix(size + 1);
    HOLDFAST_TRY(AddLine(partial_));
    partial_.clear();
    ++line_;
  }
  return {};
}

Status LoadReader::Finish() {
  HOLDFAST_TRY(AddLine(std::exchange(partial_, {})));
  EndStep();
  return {};
}

Status LoadReader::AddLine(std::string_view text) {
  if (text.starts_with(kByteOrderMark)) text.remove_prefix(kByteOrderMark.size());
  if (Trimmed(text).empty()) return {};
  Result<ExportedKey> read = ReadExportedKey(text);
  if (!read.ok()) return AtLine(errors::kBadArgument.Because(read.error().message));
  std::string key = std::move(read->key).value_or("");
  std::string value = std::move(read->value).value_or("");
  const std::size_t size = prefix_.size() + key.size() + value.size();
  bytes_ += static_cast<std::int64_t>(size);
  if (++keys_ > kMaxRewrittenKeys || bytes_ > kMaxLoadBytes) {
    return AtLine(errors::kRequestTooLarge.Because(
        fmt::format("one load may have {} keys and {} MiB; split the file", kMaxRewrittenKeys,
                    kMaxLoadBytes >> 20)));
  }
  leased_keys_ += read->leased ? 1 : 0;
  if (open_bytes_ + size > step_bytes_ || open_.lines_size() == kLinesPerStep) EndStep();
  open_bytes_ += size + kLineFraming;
  Step::Line& line = *open_.add_lines();
  line.set_key(std::move(key));
  line.set_value(std::move(value));
  line.set_number(line_);
  return {};
}

Error LoadReader::AtLine(const Error& error) const {
  return {error.code, error.message, fmt::format("line {}: {}", line_, error.detail)};
}

void LoadReader::EndStep() {
  if (open_.lines().empty()) return;
  open_.set_prefix(prefix_);
  steps_.push_back(std::exchange(open_, {}));
  open_bytes_ = 0;
}

Error StepError(const Error& error, std::int64_t first_line, int lines) {
  // gRPC refuses a message that is far too large before the cluster sees it.
  const bool too_large = (error == errors::kRequestTooLarge && lines == 1) ||
                         error.message.starts_with("grpc: received message larger");
  if (!too_large) return error;
  return errors::kRequestTooLarge.Because(
      fmt::format("line {}: its key and value exceed --max-request-bytes", first_line));
}
}  // namespace holdfast::gateway
