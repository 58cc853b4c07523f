// Writes a data set to a cluster before a run, and deletes it afterwards.
#include <fmt/core.h>

#include <algorithm>

#include "cli/bench/transport/messages.h"
#include "cli/bench/workloads/workload.h"
#include "cli/common/command.h"
#include "conf/units.h"
#include "core/api/etcd/kv.pb.h"
#include "core/base/logger.h"
#include "core/base/text.h"

namespace holdfast::cli::bench {
namespace {
// Within etcd's default limits of 128 operations and 1.5 MiB.
constexpr std::int64_t kPutsPerTxn = 128;
constexpr std::int64_t kBytesPerTxn = 512 << 10;
constexpr std::int64_t kTxnsInFlight = 8;
constexpr std::int64_t kKeysPerDelete = 2000;

// Its value is the sizes of the set's values, a colon, and how many keys are loaded.
std::string MarkerKey(const std::string& root) { return root + "loaded"; }

std::string SizesText(const DataSet::Shape& shape) {
  if (shape.min_bytes == shape.max_bytes) return std::to_string(shape.min_bytes);
  return fmt::format("{} to {}", shape.min_bytes, shape.max_bytes);
}

// The number of the first key that does not fit in a transaction which starts at `first`.
std::int64_t EndOfTxn(const DataSet& data, std::int64_t first) {
  const std::int64_t limit = std::min(first + kPutsPerTxn, data.shape().keys);
  std::int64_t end = first + 1;
  for (std::int64_t bytes = std::ssize(data.Value(first)); end < limit; ++end) {
    bytes += std::ssize(data.Value(end));
    if (bytes > kBytesPerTxn) break;
  }
  return end;
}

std::int64_t StoredBy(const DataSet& data, std::int64_t first, std::int64_t end) {
  const std::size_t key_bytes = data.Key(0).size();
  std::int64_t bytes = 0;
  for (std::int64_t i = first; i < end; ++i)
    bytes += EstimateStoredBytes(key_bytes + data.Value(i).size());
  return bytes;
}
}  // namespace

Result<std::int64_t> CountPreloadedKeys(Bench& bench) {
  const DataSet::Shape& shape = bench.data.shape();
  pb::RangeRequest request;
  request.set_key(MarkerKey(shape.root));
  HOLDFAST_ASSIGN(const auto marker, bench.session.Ask<pb::RangeResponse>(Method::kRange, request));
  if (marker.kvs().empty()) return 0;
  const auto words = SplitList(marker.kvs(0).value(), ':');
  if (words.size() != 2) return 0;
  if (words[0] != SizesText(shape)) {
    return UsageError(
        fmt::format("the data set has values of {} bytes; give those sizes, or "
                    "another --dataset",
                    Quoted(words[0])));
  }
  return std::max<std::int64_t>(0, conf::ParseNumber(words[1]).value_or(0));
}

Result<std::int64_t> PreloadKeys(Bench& bench) {
  const DataSet& data = bench.data;
  const std::int64_t keys = data.shape().keys;
  HOLDFAST_ASSIGN(const auto loaded, CountPreloadedKeys(bench));
  if (loaded >= keys) return 0;

  std::int64_t txns = 0;
  std::int64_t bytes = 0;
  for (std::int64_t first = loaded; first < keys; ++txns) {
    const std::int64_t end = EndOfTxn(data, first);
    bytes += StoredBy(data, std::exchange(first, end), end);
    if (bytes > bench.driver.write_budget()) {
      return UsageError(fmt::format(
          "{} keys would take more than the {} of --max-written; raise it if the cluster's quota "
          "has room",
          keys, conf::FormatBytes(bench.driver.write_budget())));
    }
  }

  std::int64_t next = loaded;
  HOLDFAST_TRY(bench.driver.Complete(
      fmt::format("loading {} keys", keys - next), Purpose::kPrepare, {kTxnsInFlight, txns}, [&] {
        const std::int64_t end = EndOfTxn(data, next);
        Request request{"load", Method::kTxn, "", {}, StoredBy(data, next, end)};
        for (; next < end; ++next) {
          AppendPut(request.body, PutMessage(data.Key(next), data.Value(next)));
        }
        return request;
      }));
  const std::string marker = fmt::format("{}:{}", SizesText(data.shape()), keys);
  HOLDFAST_TRY(
      bench.session.client.Ask(Method::kPut, PutMessage(MarkerKey(data.shape().root), marker)));
  return keys - loaded;
}

Status DeleteKeys(Bench& bench, const DataSet& data) {
  const std::string& root = data.shape().root;
  const KeyRange all = KeyRange::WithPrefix(root);
  pb::RangeRequest request = RangeRequestFor(all);
  request.set_count_only(true);
  HOLDFAST_ASSIGN(const auto found, bench.session.Ask<pb::RangeResponse>(Method::kRange, request));
  if (found.count() == 0) return {};

  // The marker goes first, so that a set which is half gone is never taken for a whole one.
  const std::int64_t parts = found.count() / kKeysPerDelete + 1;
  std::int64_t step = 0;
  return bench.driver.Complete("deleting the keys", Purpose::kCleanUp, {1, parts + 2}, [&] {
    const std::int64_t part = step++ - 1;
    const KeyRange range = part < 0       ? KeyRange::WithPrefix(MarkerKey(root))
                           : part < parts ? data.Slice(part, parts)
                                          : all;
    pb::DeleteRangeRequest deletion;
    deletion.set_key(range.WireKey());
    deletion.set_range_end(range.WireEnd());
    return Request{"delete", Method::kDeleteRange, deletion.SerializeAsString()};
  });
}

Status DeleteAllSets(Bench& bench, const std::string& parent_prefix) {
  const KeyRange all = KeyRange::WithPrefix(parent_prefix);
  pb::RangeRequest request = RangeRequestFor(all);
  request.set_keys_only(true);
  request.set_limit(1);
  while (true) {
    const auto first = bench.session.Ask<pb::RangeResponse>(Method::kRange, request);
    HOLDFAST_TRY(first);
    if (first->kvs().empty()) return {};
    const std::string& key = first->kvs(0).key();
    const std::size_t slash = key.find('/', parent_prefix.size());
    if (slash == std::string::npos) {
      request.set_key(key + '\0');  // No benchmark wrote this one.
      continue;
    }
    const std::string root = key.substr(0, slash + 1);
    HOLDFAST_TRY(DeleteKeys(bench, DataSet({root})));
    request.set_key(KeyRange::WithPrefix(root).end);
  }
}
}  // namespace holdfast::cli::bench
