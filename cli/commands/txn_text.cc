#include "cli/commands/txn_text.h"

#include <absl/strings/escaping.h>
#include <absl/strings/str_split.h>

#include <array>
#include <map>

#include "cli/common/command.h"
#include "cli/common/output.h"
#include "conf/units.h"
#include "core/base/logger.h"
#include "core/base/text.h"
#include "gateway/v1/bodies/json.h"

namespace holdfast::cli {
namespace {
namespace pb = etcdserverpb;
using Words = std::vector<std::string>;

// Takes the quoted word at the front.
Result<std::string> TakeQuoted(std::string_view& rest) {
  const char quote = rest[0];
  std::size_t end = 1;
  while (end < rest.size() && rest[end] != quote) end += quote == '"' && rest[end] == '\\' ? 2 : 1;
  if (end >= rest.size()) return UsageError("a quote is not closed");
  const std::string inside(rest.substr(1, end - 1));
  rest.remove_prefix(end + 1);
  std::string word = inside;
  if (quote == '"' && !absl::CUnescape(inside, &word)) return UsageError("an escape is not known");
  return word;
}

// Each of `marks` is a word by itself.
Result<Words> SplitWords(std::string_view rest, const std::string& marks) {
  Words words;
  while (!(rest = Trimmed(rest)).empty()) {
    if (rest[0] == '"' || rest[0] == '\'') {
      HOLDFAST_ASSIGN(auto word, TakeQuoted(rest));
      words.push_back(std::move(word));
      continue;
    }
    words.emplace_back(rest.substr(0, std::max<std::size_t>(1, rest.find_first_of(marks + " \t"))));
    rest.remove_prefix(words.back().size());
  }
  return words;
}

Status SetOperand(pb::Compare& compare, const std::string& operand) {
  if (compare.target() == pb::Compare::VALUE) {
    compare.set_value(operand);
    return {};
  }
  if (compare.target() == pb::Compare::LEASE) {
    HOLDFAST_ASSIGN(const auto id, operand == "0" ? std::int64_t{0} : ParseLease(operand));
    compare.set_lease(id);
    return {};
  }
  const auto number = conf::ParseNumber(operand);
  if (!number) return UsageError(Quoted(operand) + " is not a number");
  if (compare.target() == pb::Compare::VERSION) compare.set_version(*number);
  if (compare.target() == pb::Compare::CREATE) compare.set_create_revision(*number);
  if (compare.target() == pb::Compare::MOD) compare.set_mod_revision(*number);
  return {};
}

Status ParseLine(std::string_view line, pb::Compare& compare) {
  const std::map<std::string, pb::Compare::CompareTarget> targets{
      {"value", pb::Compare::VALUE},     {"val", pb::Compare::VALUE},
      {"version", pb::Compare::VERSION}, {"ver", pb::Compare::VERSION},
      {"create", pb::Compare::CREATE},   {"c", pb::Compare::CREATE},
      {"mod", pb::Compare::MOD},         {"m", pb::Compare::MOD},
      {"lease", pb::Compare::LEASE}};
  const std::map<std::string, pb::Compare::CompareResult> results{{"=", pb::Compare::EQUAL},
                                                                  {"==", pb::Compare::EQUAL},
                                                                  {"!=", pb::Compare::NOT_EQUAL},
                                                                  {"<", pb::Compare::LESS},
                                                                  {">", pb::Compare::GREATER}};
  HOLDFAST_ASSIGN(const auto split, SplitWords(line, "()=!<>"));
  Words words = split;
  if (words.size() == 7 && words[5] == "=") {
    words[4] += "=";
    words.erase(words.begin() + 5);
  }
  if (words.size() != 6 || !targets.contains(words[0]) || words[1] != "(" || words[3] != ")" ||
      !results.contains(words[4])) {
    return UsageError(
        "a condition is value, version, create, mod or lease, then (KEY), then one of "
        "= != < >, then a value");
  }
  compare.set_target(targets.at(words[0]));
  compare.set_key(words[2]);
  compare.set_result(results.at(words[4]));
  return SetOperand(compare, words[5]);
}

Status ParseLine(std::string_view line, pb::RequestOp& step) {
  HOLDFAST_ASSIGN(const auto split, SplitWords(line, ""));
  const Words& words = split;
  const std::string verb = words.empty() ? "" : words[0];
  if (verb == "put" && (words.size() == 3 || (words.size() == 5 && words[3] == "--lease"))) {
    pb::PutRequest& put = *step.mutable_request_put();
    put.set_key(words[1]);
    put.set_value(words[2]);
    if (words.size() == 3) return {};
    HOLDFAST_ASSIGN(const auto lease, ParseLease(words[4]));
    put.set_lease(lease);
    return {};
  }
  const bool prefix = words.size() == 3 && words[2] == "--prefix";
  if ((verb != "get" && verb != "del") || (words.size() != 2 && !prefix) || words[1].empty()) {
    return UsageError(
        "a step is `put KEY VALUE [--lease ID]`, `get KEY [--prefix]` or "
        "`del KEY [--prefix]`");
  }
  verb == "get" ? Select(*step.mutable_request_range(), words[1], prefix)
                : Select(*step.mutable_request_delete_range(), words[1], prefix);
  return {};
}

template <typename List>
Status ParseLines(const Words& lines, List& list) {
  for (const std::string& line : lines) {
    const Status status = ParseLine(line, *list.Add());
    if (!status.ok()) return UsageError(Quoted(line) + ": " + status.error().detail);
  }
  return {};
}
}  // namespace

Result<pb::TxnRequest> ParseTxn(const TxnLines& lines) {
  pb::TxnRequest request;
  HOLDFAST_TRY(ParseLines(lines.conditions, *request.mutable_compare()));
  HOLDFAST_TRY(ParseLines(lines.success, *request.mutable_success()));
  HOLDFAST_TRY(ParseLines(lines.failure, *request.mutable_failure()));
  return request;
}

Result<pb::TxnRequest> ParseTxn(std::string_view text) {
  if (text.starts_with("\ufeff")) text.remove_prefix(3);
  const std::size_t first = text.find_first_not_of(" \t\r\n");
  if (first == std::string_view::npos) return UsageError("the transaction is empty");
  if (text[first] == '{') return gateway::ParseTxn(text);
  std::array<Words, 3> parts;
  std::size_t part = 0;
  for (std::string& line : Words(absl::StrSplit(std::string(text), '\n'))) {
    if (Trimmed(line).empty()) {
      ++part;
    } else if (part < parts.size()) {
      parts[part].push_back(std::move(line));
    } else {
      return UsageError(Quoted(line) + " comes after the third empty line, which ends the input");
    }
  }
  return ParseTxn(TxnLines{parts[0], parts[1], parts[2]});
}
}  // namespace holdfast::cli
