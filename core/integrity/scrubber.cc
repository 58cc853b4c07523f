#include "core/integrity/scrubber.h"

#include "core/base/checksum.h"

namespace holdfast {
namespace {
constexpr std::uint8_t kScrubTag = 1;
constexpr std::size_t kSliceBytes = 128 << 10;
constexpr Duration kRoutinePause = 5ms;  // Between slices: about 25 MB/s.
// The same on busy and idle members, as the verifier expects all to take about as long.
constexpr Duration kVerifyPause = 1ms;
constexpr Duration kKeepListing = 30s;

std::uint32_t BucketOf(Table table, std::string_view name) {
  return Checksum(name, static_cast<std::uint64_t>(table)) % Scrubber::kBuckets;
}
}  // namespace

std::string ScrubCommand::Encode() const {
  std::string data;
  AppendFixed(data, kScrubTag);
  AppendFixed(data, requester);
  AppendFixed(data, verification);
  return data;
}

std::optional<ScrubCommand> ScrubCommand::Decode(std::string_view data) {
  ByteReader reader(data);
  if (reader.Fixed<std::uint8_t>() != kScrubTag) return std::nullopt;
  const auto requester = reader.Fixed<MemberId>();
  return ScrubCommand{requester, reader.Fixed<std::uint64_t>()};
}

void Scrubber::Begin(LogIndex index, const ScrubCommand& command) {
  if (command.verification == 0 && listing_) return;  // Somebody is waiting for the one under way.
  if (listing_ && hashing_) {
    report_.mutable_scrub_report()->clear_buckets();
    transport_.Send(command_.requester, report_);
  }
  index_ = index;
  command_ = command;
  invalid_ = false;
  digests_ = {};
  wanted_.clear();
  report_.Clear();
  report_.mutable_scrub_report()->set_verification(command.verification);
  for (std::size_t i = 0; i < kBuckets; ++i) report_.mutable_scrub_report()->add_buckets(0);
  hashing_ = state_.Scan();
  listing_ = command.verification != 0 ? state_.Scan() : nullptr;
  listing_until_ = kNever;
  env_.wake();
}

void Scrubber::Hash() {
  peer::ScrubReport& report = *report_.mutable_scrub_report();
  const bool more =
      hashing_->Next(kSliceBytes, [&](Table table, std::string_view name, std::uint64_t hash) {
        digests_.at(static_cast<std::size_t>(table)) += hash;
        if (!listing_) return;
        (*report.mutable_buckets())[static_cast<int>(BucketOf(table, name))] += hash;
        report.set_rows(report.rows() + 1);
      });
  if (more) return;
  hashing_.reset();
  if (!invalid_ && !state_.damage()) checker_.Record(index_, /*scrub=*/true, digests_);
  if (!listing_) return;
  transport_.Send(command_.requester, report_);
  listing_until_ = raft_.now() + kKeepListing;
}

void Scrubber::OnRowsRequest(const peer::RowsRequest& wanted) {
  if (!listing_ || hashing_ || wanted.verification() != command_.verification || !wanted_.empty())
    return;
  wanted_.insert(wanted.buckets().begin(), wanted.buckets().end());
  if (wanted_.empty()) listing_.reset();
  list_.Clear();
  list_.mutable_rows()->set_verification(command_.verification);
  listed_bytes_ = 0;
}

void Scrubber::List() {
  peer::RowsResponse& list = *list_.mutable_rows();
  const bool more =
      listing_->Next(kSliceBytes, [&](Table table, std::string_view name, std::uint64_t hash) {
        if (!wanted_.contains(BucketOf(table, name))) return;
        listed_bytes_ += name.size() + 16;
        if (listed_bytes_ > kMaxListedBytes) return list.set_cut_short(true);
        peer::RowsResponse::Row& row = *list.add_rows();
        row.set_table(static_cast<std::uint32_t>(table));
        row.set_name(std::string(name));
        row.set_hash(hash);
      });
  if (more) return;
  listing_.reset();
  wanted_.clear();
  transport_.Send(command_.requester, std::exchange(list_, {}));
}

Instant Scrubber::Flush() {
  if (hashing_) {
    if (raft_.now() < next_slice_) return next_slice_;
    next_slice_ = raft_.now() + (listing_ ? kVerifyPause : kRoutinePause);
    Hash();
    return next_slice_;
  }
  if (!wanted_.empty()) {
    List();
    return raft_.now();
  }
  if (raft_.now() >= listing_until_) listing_.reset();
  return kNever;
}
}  // namespace holdfast
