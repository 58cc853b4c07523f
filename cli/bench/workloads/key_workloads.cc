// The workloads that only read and write keys.
#include "cli/bench/transport/messages.h"
#include "cli/bench/workloads/workload.h"

namespace holdfast::cli::bench {
namespace {
Status FoundOne(std::string_view answer) {
  HOLDFAST_ASSIGN(const auto page, ReadPage(answer));
  if (page.keys != 1) return Error(Code::kNotFound, "a key that was loaded is missing");
  return {};
}
}  // namespace

Request GetRequest(const Bench& bench, std::int64_t number) {
  return {"get", Method::kRange, GetMessage(bench.data.Key(number), bench.serializable), FoundOne};
}

Result<Workload> PrepareMixed(Bench& bench, std::int64_t read_percent) {
  // Puts alone need no keys, but must not spoil a set of other sizes.
  HOLDFAST_TRY(read_percent > 0 ? PreloadKeys(bench) : CountPreloadedKeys(bench));
  return Workload{[&bench, read_percent] {
    const std::int64_t number = bench.data.Pick(bench.random);
    if (bench.random.Percent(read_percent)) return GetRequest(bench, number);
    Request put{"put", Method::kPut, PutMessage(bench.data.Key(number), bench.data.Value(number))};
    put.stored_bytes = EstimateStoredBytes(put.body.size());
    return put;
  }};
}

Result<Workload> PrepareList(Bench& bench) {
  HOLDFAST_TRY(PreloadKeys(bench));
  return Workload{[&bench, stream = bench.session.values.Switch("stream")] {
    if (bench.lister.can_continue()) return bench.lister.Continue();
    const KeyRange all = bench.data.Slice(0, 1);
    return stream ? bench.lister.Stream(all) : bench.lister.Begin(all);
  }};
}
}  // namespace holdfast::cli::bench
