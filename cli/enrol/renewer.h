#pragma once
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/api/local_call.h"
#include "core/base/random.h"
#include "core/base/url.h"
#include "core/io/loop.h"
#include "tls/enrolment/host_folder.h"

namespace holdfast::cli {
struct RenewerOptions {
  tls::EnrolledHost host;  // Its pin and token id are taken from `token`.
  std::string token{};
  std::string crl_file{};
  // The client ports of members. It runs on a worker, so it may wait for DNS.
  std::function<std::vector<Url>()> endpoints{};
};

// Gets a host its certificate from the cluster, and keeps it fresh. It asks one member after the
// other, and pauses between such rounds for longer and longer.
class Renewer {
 public:
  static Result<std::unique_ptr<Renewer>> Open(Loop& loop, Logger& log, RenewerOptions options);
  ~Renewer();

  // These two run the loop. The first asks each member at most once. The second returns once the
  // files hold a usable certificate, and fails only if the cluster refuses or a file is bad.
  Status RenewNow();
  Status EnsureCertificate();

  // Renews from now on, and calls `on_stored` after each change of the files. `own` is this
  // process's member, which is asked first, or its proxy.
  void Start(Service& own, std::function<void()> on_stored);
  // These say what the cluster last said.
  void SetAuthorities(std::vector<std::string> fingerprints);
  void SetMembers(const std::vector<std::string>& client_urls);
  void SetRevoked(std::shared_ptr<const tls::RevokedNames> names) { revoked_ = std::move(names); }

  [[nodiscard]] Signer* signer() { return folder_->signer(); }
  [[nodiscard]] const tls::Holdings& held() const { return held_; }
  // Why the last round failed. Empty if it did not.
  [[nodiscard]] const std::string& problem() const { return problem_; }

 private:
  enum class Mode : std::uint8_t { kOneRound, kUntilUsable, kForEver };
  struct Prepared;

  Renewer(Loop& loop, Logger& log, RenewerOptions options, std::string secret,
          std::unique_ptr<tls::HostFolder> folder, tls::Holdings held);

  Status RunLoop(Mode mode);
  // Until the certificate is old enough to be renewed; negative if it is.
  [[nodiscard]] Duration TimeToRenewal() const;
  // Whether the host lacks something that any member can give, and whether it lacks the newest CA.
  [[nodiscard]] bool NeedsCertificate() const;
  [[nodiscard]] bool NeedsNewestAuthority() const;
  void Schedule();
  void OnTimer();
  void Prepare();
  void Ask(Prepared& prepared);
  void OnAnswer();
  void OnFailure(const Error& error);
  void EndRound(const Status& status);
  void ListMembers();
  void CheckInTouch();

  Loop& loop_;
  Logger& log_;
  const RenewerOptions options_;
  const std::string secret_;
  const std::unique_ptr<tls::HostFolder> folder_;
  tls::Holdings held_;
  Random random_;
  std::int64_t renew_at_percent_ = 0;  // Of the certificate's life.

  Mode mode_ = Mode::kOneRound;
  std::optional<Status> outcome_;  // Ends RunLoop.
  Service* own_ = nullptr;
  Service* member_ = nullptr;  // The same, if it is a member.
  std::function<void()> on_stored_;
  std::vector<std::string> authorities_;
  std::vector<Url> members_;
  std::shared_ptr<const tls::RevokedNames> revoked_;
  // The cluster knows of the certificate, and takes it. That is in doubt after a start and while
  // the host is cut off, as the cluster may have been restored or have replaced its CA.
  bool registered_ = false;
  Instant next_doubt_;

  bool in_round_ = false;
  // Those left to ask in this round, the next last. An empty one is `member_`.
  std::optional<std::vector<std::optional<Url>>> targets_;
  std::optional<Error> failure_;  // The most telling of this round.
  // The cluster was asked in vain, and did not say that this host's clock is wrong. Only then does
  // a member sign for itself: by a wrong clock, it would swap a good certificate for a useless one.
  bool asked_in_vain_ = false;
  int fruitless_rounds_ = 0;
  Instant next_round_;
  std::string problem_;

  std::unique_ptr<Service> endpoint_;
  std::shared_ptr<UnaryCall> call_;
  std::shared_ptr<UnaryCall> member_list_;
  std::shared_ptr<UnaryCall> health_;
  Timer timer_{loop_, [this] { OnTimer(); }};
  Timer answer_timer_{loop_, [this] { OnAnswer(); }};
  std::unique_ptr<Worker> worker_ = StartWorker(loop_);
};

// "2027-01-31T12:00:00Z"
std::string TimeText(std::int64_t seconds);
}  // namespace holdfast::cli
