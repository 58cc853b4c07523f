#include "tests/unit/core/server/server_fixture.h"

#include <google/protobuf/message.h>
#include <google/protobuf/text_format.h>

#include "core/base/feature_level.h"

#include "core/api/errors.h"

namespace holdfast::fixture {
namespace {
namespace proto = google::protobuf;

std::unique_ptr<proto::Message> Make(const proto::Descriptor* type) {
  return std::unique_ptr<proto::Message>(
      proto::MessageFactory::generated_factory()->GetPrototype(type)->New());
}

std::string Encode(Method method, const std::string& text) {
  const auto message = Make(InfoOf(method).request());
  HOLDFAST_CHECK(proto::TextFormat::ParseFromString(text, message.get()));
  return message->SerializeAsString();
}

std::unique_ptr<proto::Message> Decode(Method method, const std::string& bytes) {
  auto message = Make(InfoOf(method).response());
  HOLDFAST_CHECK(message->ParseFromString(bytes));
  return message;
}
}  // namespace

void TextCall::Say(const std::string& text) { Deliver(Encode(info().method, text)); }

std::string TextCall::Text(const std::string& message) const {
  const auto answer = Decode(info().method, message);
  if (const auto* header = answer->GetDescriptor()->FindFieldByName("header")) {
    answer->GetReflection()->ClearField(answer.get(), header);
  }
  return answer->ShortDebugString();
}

std::string TextCall::Outcome() const {
  if (!status.ok()) return status.error().message;
  return sent.empty() ? "open" : Text(sent.back());
}

std::string TextCall::All() const {
  std::string all;
  for (const std::string& message : sent) all += Text(message) + '\n';
  return all;
}

std::string TextCall::Field(const std::string& name) const {
  const auto answer = Decode(info().method, sent.at(sent.size() - 1));
  return answer->GetReflection()->GetString(*answer,
                                            answer->GetDescriptor()->FindFieldByName(name));
}

Credentials Bearer(std::string token) {
  Credentials shown;
  shown.token = std::move(token);
  return shown;
}

Credentials Certificate(std::string name) {
  Credentials shown;
  shown.certificate_name = std::move(name);
  return shown;
}

Credentials Basic(std::string user, std::string password) {
  Credentials shown;
  shown.user = std::move(user);
  shown.password = std::move(password);
  return shown;
}

Credentials Through(Credentials client, Credentials proxy) {
  client.via = std::make_shared<const Credentials>(std::move(proxy));
  return client;
}

Node::Node(SharedLog& shared, std::uint64_t id, ServerOptions options) : log_(shared), random_(id) {
  member_status.self = MemberId{id};
  member_status.leader = MemberId{1};
  member_status.may_expire = id == 1;
  member_status.feature_level = kFeatureLevel;
  options.bcrypt_cost = 4;
  const auto random_bytes = [this](std::size_t size) {
    std::string bytes(size, '\0');
    for (char& byte : bytes) byte = static_cast<char>(random_.Next());
    return bytes;
  };
  frontend = std::make_unique<RpcServer>(options, machine, *this,
                                         ServerEnv{log, audit, hasher, random_bytes});
  Turn();
}

TextCallPtr Node::Start(Method method, const std::string& request, const Credentials& shown,
                        SessionStamp stamp) {
  return Start({method, std::make_shared<const Credentials>(shown), kNever, false, stamp},
               Encode(method, request));
}

TextCallPtr Node::Start(CallInfo info, std::string encoded) {
  auto call = std::make_shared<TextCall>(std::move(info), std::move(encoded));
  frontend->Serve(call);
  return call;
}

TextCallPtr Node::Run(Method method, const std::string& request, const Credentials& shown,
                      SessionStamp stamp) {
  TextCallPtr call = Start(method, request, shown, stamp);
  Settle();
  return call;
}

void Node::Turn() {
  const Instant now(log_.elapsed);
  woken_ = false;
  frontend->BeginTurn(now);
  machine.Continue();
  while (!lagging && Raw(member_status.applied) < log_.entries.size()) {
    const LogEntry entry = log_.entries[Raw(member_status.applied)];
    HOLDFAST_CHECK(machine.Understands(entry));
    Result<Outcome> outcome = machine.Apply(entry, proposals_.contains(entry.index));
    if (!outcome.ok() && outcome.error() == errors::kDeletionUnfinished) {
      woken_ = true;
      break;
    }
    ++member_status.applied;
    if (const auto waiter = proposals_.extract(entry.index)) waiter.mapped()(std::move(outcome));
  }
  woken_ = woken_ || (machine.deleting() && !machine.damage());
  while (!barriers_.empty() && barriers_.front().first <= member_status.applied) {
    const auto done = std::move(barriers_.front().second);
    barriers_.pop_front();
    done({});
  }
  if (frontend->EndTurn(now) <= now) woken_ = true;
}

void Node::Settle() {
  do {
    for (; !hasher.stopped && !hasher.jobs.empty(); ++hasher.ran) {
      const auto [job, done] = std::move(hasher.jobs.front());
      hasher.jobs.pop_front();
      job();
      done();
    }
    Turn();
  } while (woken_ || (!hasher.stopped && !hasher.jobs.empty()));
}

void Node::Pass(Duration time) {
  log_.elapsed += time;
  Settle();
}

void Node::Propose(std::string command, CallPtr /*call*/, bool /*urgent*/,
                   std::function<void(Result<Outcome>)> done) {
  const LogIndex index(log_.entries.size() + 1);
  log_.entries.push_back(
      {Term(1), index, EntryKind::kCommand, clock(), {}, SharedBytes(std::move(command))});
  proposals_.emplace(index, std::move(done));
  Wake();
}

void Node::ReadIndex(std::function<void(const Status&)> done) {
  barriers_.emplace_back(LogIndex(log_.entries.size()), std::move(done));
  Wake();
}

void Node::ServeCluster(CallPtr call, bool brief) {
  listed_briefly = brief;
  call->Reply("");
}
}  // namespace holdfast::fixture
