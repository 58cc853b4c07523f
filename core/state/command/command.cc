#include "core/state/command/command.h"

#include <algorithm>
#include <limits>

namespace holdfast {
namespace {
constexpr std::uint64_t kPlainFormat = 1;
constexpr std::uint64_t kFormatWithLimits = 2;
constexpr std::uint64_t kFormatWithTime = 3;
constexpr std::uint64_t kMaxLimit = std::numeric_limits<std::int64_t>::max();
constexpr std::size_t kUsualPreamble = 80;
}  // namespace

std::string EncodeCommand(const Command& command) {
  std::string out;
  out.reserve(kUsualPreamble + command.extra.size() + command.request.size());
  const bool timed = command.limits && command.time > Duration();
  AppendVarint(out, timed ? kFormatWithTime : (command.limits ? kFormatWithLimits : kPlainFormat));
  AppendVarint(out, static_cast<std::uint64_t>(command.op));
  AppendPrincipal(out, command.principal);
  AppendVarint(out, command.stamp.session);
  if (command.stamp.session != 0) {
    AppendVarint(out, command.stamp.sequence);
    AppendVarint(out, command.stamp.floor);
  }
  if (const std::optional<Limits>& limits = command.limits) {
    for (const std::int64_t limit : {limits->work, limits->stored, limits->quota}) {
      AppendVarint(out, static_cast<std::uint64_t>(limit));
    }
  }
  if (timed) {
    AppendVarint(out, static_cast<std::uint64_t>(command.time.count()));
    AppendSized(out, command.address);
  }
  AppendSized(out, command.extra);
  out.append(command.request);
  return out;
}

std::optional<Command> DecodeCommand(std::string_view data) {
  ByteReader reader(data);
  const std::uint64_t format = reader.Varint();
  if (format < kPlainFormat || format > kFormatWithTime) return std::nullopt;
  const std::uint64_t op = reader.Varint();
  if (op == 0 || op > static_cast<std::uint64_t>(Op::kLast)) return std::nullopt;
  Command command{.op = static_cast<Op>(op), .principal = ReadPrincipal(reader)};
  command.stamp.session = reader.Varint();
  if (command.stamp.session != 0) {
    command.stamp.sequence = reader.Varint();
    command.stamp.floor = reader.Varint();
  }
  const auto number = [&] {
    return static_cast<std::int64_t>(std::min(reader.Varint(), kMaxLimit));
  };
  if (format >= kFormatWithLimits) command.limits = Limits{number(), number(), number()};
  if (format >= kFormatWithTime) {
    command.time = Duration(number());
    command.address = reader.Sized();
  }
  command.extra = reader.Sized();
  command.request = reader.rest();
  if (!reader.ok()) return std::nullopt;
  return command;
}

std::string EncodeSecrets(const Secrets& secrets) {
  std::string out;
  AppendSized(out, secrets.password_hash);
  AppendVarint(out, secrets.token.id);
  AppendSized(out, secrets.token.hash);
  AppendSized(out, secrets.signing_key);
  if (secrets.time) AppendVarint(out, static_cast<std::uint64_t>(*secrets.time));
  return out;
}

Secrets DecodeSecrets(std::string_view extra) {
  ByteReader reader(extra);
  Secrets secrets{std::string(reader.Sized()),
                  {reader.Varint(), std::string(reader.Sized())},
                  std::string(reader.Sized())};
  if (reader.ok() && !reader.empty()) secrets.time = static_cast<std::int64_t>(reader.Varint());
  return secrets;
}

void AppendRenewal(std::string& out, const Principal& principal, LeaseId lease) {
  AppendPrincipal(out, principal);
  AppendFixed(out, lease);
}

Renewal ReadRenewal(ByteReader& reader) { return {ReadPrincipal(reader), reader.Fixed<LeaseId>()}; }

void AppendRenewed(std::string& out, Renewed renewed) {
  AppendVarint(out, renewed ? static_cast<std::uint64_t>(*renewed) + 1 : 0);
}

Renewed ReadRenewed(ByteReader& reader) {
  const auto number = static_cast<std::int64_t>(reader.Varint());
  return number == 0 ? std::nullopt : Renewed(number - 1);
}

void AppendTime(std::string& out, ClusterTime time) {
  AppendVarint(out, static_cast<std::uint64_t>(time.time_since_epoch().count()));
}

ClusterTime ReadTime(ByteReader& reader) { return ClusterTime(Duration(reader.Varint())); }
}  // namespace holdfast
