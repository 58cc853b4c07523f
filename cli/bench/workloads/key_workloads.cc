// The workloads that only read and write keys.
#include "cli/bench/transport/messages.h"
#include "cli/bench/workloads/lister.h"
#include "cli/bench/workloads/preload.h"

namespace holdfast::cli::bench {
namespace {
Status FoundOne(std::string_view answer) {
  const auto page = ReadPage(answer);
  HOLDFAST_TRY(page);
  if (page->keys != 1) return Error(Code::kNotFound, "a key that was loaded is missing");
  return {};
}

class Mixed final : public Workload {
 public:
  Mixed(Bench& bench, std::int64_t read_percent) : bench_(bench), read_percent_(read_percent) {}

  Status Prepare() override {
    // Puts alone need no keys, but must not spoil a set of other sizes.
    HOLDFAST_TRY(read_percent_ > 0 ? PreloadKeys(bench_) : CountPreloadedKeys(bench_));
    return {};
  }

 private:
  Request Next() override {
    const DataSet& data = bench_.data;
    const std::int64_t number = data.Pick(bench_.random);
    if (bench_.random.Percent(read_percent_)) return GetRequest(bench_, number);
    Request put{"put", Method::kPut, PutMessage(data.Key(number), data.Value(number))};
    put.stored_bytes = EstimateStoredBytes(put.body.size());
    return put;
  }

  Bench& bench_;
  std::int64_t read_percent_;
};

class List final : public Workload {
 public:
  explicit List(Bench& bench)
      : bench_(bench),
        stream_(bench.session.values.Switch("stream")),
        lister_(bench.session.values.Number("page"), bench.serializable) {}

  Status Prepare() override {
    HOLDFAST_TRY(PreloadKeys(bench_));
    return {};
  }

 private:
  Request Next() override {
    if (lister_.can_continue()) return lister_.Continue();
    const KeyRange all = bench_.data.Slice(0, 1);
    return stream_ ? lister_.Stream(all) : lister_.Begin(all);
  }

  Bench& bench_;
  bool stream_;
  Lister lister_;
};
}  // namespace

Request GetRequest(const Bench& bench, std::int64_t number) {
  return {"get", Method::kRange, GetMessage(bench.data.Key(number), bench.serializable), FoundOne};
}

std::unique_ptr<Workload> MakeMixed(Bench& bench, std::int64_t read_percent) {
  return std::make_unique<Mixed>(bench, read_percent);
}

std::unique_ptr<Workload> MakeList(Bench& bench) { return std::make_unique<List>(bench); }
}  // namespace holdfast::cli::bench
