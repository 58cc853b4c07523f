#pragma once
#include <cstdint>
#include <memory>

#include "core/api/service.h"
#include "core/api/state_machine.h"
#include "core/server/consensus.h"
#include "core/server/options.h"

namespace holdfast {
struct Store;

// The part of a member that holds the state and answers calls. Every call is authorised in one
// place and then handed to its family. Writes become commands in the log, and reads wait for a
// barrier. Locks and elections are the gateway's, so they are unimplemented here.
//
// A turn is BeginTurn, any number of Apply and Consensus callbacks, and EndTurn. Serve and the
// listeners of calls may run inside a turn or between two. Consensus must not run a callback of
// ours once the RpcServer is gone, nor may the hasher.
class RpcServer : public Service, public StateMachine, public Inspectable {
 public:
  // Does not call `consensus`.
  RpcServer(ServerOptions options, Consensus& consensus, ServerEnv world);
  ~RpcServer() override;

  void Serve(CallPtr call) override;

  [[nodiscard]] bool Understands(const LogEntry& entry) const override;
  Result<Outcome> Apply(const LogEntry& entry, bool wanted) override;
  std::unique_ptr<StateReader> Pin() override;
  std::unique_ptr<StateLoader> Load() override;
  [[nodiscard]] std::size_t bytes() const override;
  [[nodiscard]] bool NeedsClock() const override;
  [[nodiscard]] Duration rest() const override;

  [[nodiscard]] std::array<std::uint64_t, kTableNames.size()> digests() const override;
  std::unique_ptr<StateScan> Scan() override;
  // While it is set, entries change nothing, and a StateReader ends early with what cannot be
  // loaded.
  [[nodiscard]] std::optional<std::string> damage() const override;
  void InvalidateStreams() override;
  void SetCorruptAlarm(bool raised) override;
  Revision Rebase(std::int64_t jump) override;
  [[nodiscard]] std::vector<std::string> alarms() const override;
  void DescribeProxies(holdfastpb::DescribeResponse& out) const override;

  // Does the leader's chores, and ends the streams that this member should no longer hold.
  void BeginTurn(Instant now);
  // Flushes watchers and does one slice of background work. Returns when it next wants a turn;
  // `now` means at once.
  Instant EndTurn(Instant now);

  [[nodiscard]] Revision revision() const;
  [[nodiscard]] std::uint64_t keys() const;
  // Public for the simulator, which plants faults in it.
  Store& store();
  // Covers every table. It is equal on members that have applied the same index, whether they
  // replayed the log or loaded a snapshot.
  [[nodiscard]] std::uint64_t digest() const;

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};
}  // namespace holdfast
