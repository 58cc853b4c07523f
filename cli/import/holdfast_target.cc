#include "cli/import/target.h"
#include "core/api/errors.h"

namespace holdfast::cli::importing {
namespace {
class HoldfastWriter final : public TargetWriter {
 public:
  explicit HoldfastWriter(ClusterClient& cluster) : cluster_(cluster) {}

  Result<std::optional<State>> ReadState() override {
    const auto answer = cluster_.Ask<holdfastpb::ImportResponse>(Method::kImport, Step());
    if (!answer.ok() && answer.error().code == Code::kUnimplemented) {
      return errors::kCannotImport.Because(
          "the target is an etcd, or a Holdfast from before imports; for an etcd, add --into-etcd");
    }
    HOLDFAST_TRY(answer);
    return answer->has_state() ? std::optional(answer->state()) : std::nullopt;
  }

  // The target does not say what its --max-request-bytes is, so this finds out by trying.
  Status Take(const Step& step) override {
    for (;; max_bytes_ /= 2) {
      Status status = step.ByteSizeLong() <= max_bytes_ ? cluster_.Send(Method::kImport, step)
                                                        : SendParts(step);
      if (status.ok() || !TooLarge(status.error()) || max_bytes_ <= kMinPartBytes) return status;
    }
  }

  bool keeps_revisions() const override { return true; }

 private:
  static constexpr std::size_t kMinPartBytes = 1 << 10;

  // A request far over the limit is refused by gRPC's framing, with a code of its own.
  static bool TooLarge(const Error& error) {
    return error == errors::kRequestTooLarge ||
           (error.code == Code::kResourceExhausted && error != errors::kNoSpace &&
            error != errors::kTooManyRequests);
  }

  Status SendParts(const Step& whole) {
    const std::string bytes = whole.SerializeAsString();
    for (std::size_t offset = 0; offset < bytes.size(); offset += max_bytes_) {
      Step step;
      step.set_run(whole.run());
      step.mutable_part()->set_offset(offset);
      step.mutable_part()->set_data(bytes.substr(offset, max_bytes_));
      step.mutable_part()->set_last(offset + max_bytes_ >= bytes.size());
      HOLDFAST_TRY(cluster_.Send(Method::kImport, step));
    }
    return {};
  }

  ClusterClient& cluster_;
  std::size_t max_bytes_ = 1 << 20;
};
}  // namespace

std::unique_ptr<TargetWriter> MakeHoldfastWriter(ClusterClient& cluster) {
  return std::make_unique<HoldfastWriter>(cluster);
}
}  // namespace holdfast::cli::importing
