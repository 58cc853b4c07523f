#pragma once
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "tests/sim/cluster.h"

namespace holdfast::sim {
// A watch stream, and a line for each thing that it has been told: "created", "key=value@revision",
// "progress 7", "compacted 7", "cancelled: reason" or "ended: message".
struct WatchLog {
  void AskProgress() const;

  CallPtr call;
  std::vector<std::string> lines;
  std::function<void(const std::string&)> on_line;
  bool reading = true;
};

// What a read found: "key=value" for each key, with spaces between.
struct Found {
  std::string pairs;
  std::int64_t revision = 0;
  std::int64_t version = 0;  // Of the last key.
  Duration staleness{};
};

// Calls a member or a proxy with one set of credentials. A key that ends in "*" is a prefix.
class Client : public Service {
 public:
  enum class Read : std::uint8_t { kLinearizable, kSerializable };

  Client(Cluster& cluster, Service& server, Credentials credentials = {})
      : cluster_(cluster),
        server_(server),
        credentials_(std::make_shared<Credentials>(std::move(credentials))) {}

  // Passes the call on, with these credentials in place of its own.
  void Serve(CallPtr call) override;

  void Get(const std::string& key, Read read, std::function<void(const Result<Found>&)> done);
  void Put(const std::string& key, const std::string& value, Cluster::Answer done);
  std::shared_ptr<WatchLog> Watch(const std::string& key, std::int64_t from = 0,
                                  bool previous = false, bool require_leader = false);

  // These run the scheduler until they are answered.
  Result<Found> Get(const std::string& key, Read read = Read::kLinearizable);
  Result<std::int64_t> Put(const std::string& key, const std::string& value);
  Status Compact(std::int64_t revision);
  // The request is in protobuf's text format.
  Result<std::string> Call(Method method, const std::string& text);
  // A proxy's, without "holdfast_proxy_".
  double Metric(const std::string& name);

  Freshness freshness;  // Of its reads.

 private:
  Cluster& cluster_;
  Service& server_;
  std::shared_ptr<const Credentials> credentials_;
};

// A request from protobuf's text format.
std::string Encode(Method method, const std::string& text);
// Credentials with the token in the answer to AuthInit, TenantAdd, TokenCreate or Authenticate.
Credentials TokenIn(const std::string& answer);
}  // namespace holdfast::sim
