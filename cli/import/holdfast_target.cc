#include "cli/import/target.h"
#include "core/api/errors.h"
#include "core/api/import_errors.h"

namespace holdfast::cli::importing {
namespace {
class Holdfast final : public Target {
 public:
  explicit Holdfast(Side& side) : side_(side) {}

  Result<std::optional<State>> Look() override {
    const auto answer = side_.Ask<holdfastpb::ImportResponse>(Method::kImport, Step());
    if (!answer.ok() && answer.error().code == Code::kUnimplemented) {
      return errors::kCannotImport.Because(
          "the target is an etcd, or a Holdfast from before imports; for an etcd, add --into-etcd");
    }
    HOLDFAST_TRY(answer);
    return answer->has_state() ? std::optional(answer->state()) : std::nullopt;
  }

  // The target does not say what its --max-request-bytes is, so this finds out by trying.
  Status Take(const Step& step) override {
    for (;; most_bytes_ /= 2) {
      Status status =
          step.ByteSizeLong() <= most_bytes_ ? side_.Tell(Method::kImport, step) : SendParts(step);
      if (status.ok() || !TooLarge(status.error()) || most_bytes_ <= kLeastPart) return status;
    }
  }

  bool exact() const override { return true; }

 private:
  static constexpr std::size_t kLeastPart = 1 << 10;

  // A request far over the limit is refused by gRPC's framing, with a code of its own.
  static bool TooLarge(const Error& error) {
    return error == errors::kRequestTooLarge ||
           (error.code == Code::kResourceExhausted && error != errors::kNoSpace &&
            error != errors::kTooManyRequests);
  }

  Status SendParts(const Step& whole) {
    const std::string bytes = whole.SerializeAsString();
    for (std::size_t offset = 0; offset < bytes.size(); offset += most_bytes_) {
      Step step;
      step.set_run(whole.run());
      step.mutable_part()->set_offset(offset);
      step.mutable_part()->set_data(bytes.substr(offset, most_bytes_));
      step.mutable_part()->set_last(offset + most_bytes_ >= bytes.size());
      HOLDFAST_TRY(side_.Tell(Method::kImport, step));
    }
    return {};
  }

  Side& side_;
  std::size_t most_bytes_ = 1 << 20;
};
}  // namespace

std::unique_ptr<Target> HoldfastTarget(Side& side) { return std::make_unique<Holdfast>(side); }
}  // namespace holdfast::cli::importing
