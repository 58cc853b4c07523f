#include "tls/context.h"

#include <gtest/gtest.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>

#include "tls/authority.h"
#include "tls/pem.h"

namespace holdfast::tls {
namespace {
namespace fs = std::filesystem;

#define EXPECT_MENTIONS(text, part) EXPECT_NE((text).find(part), std::string::npos) << (text)

struct Lines final : Logger {
  void Write(LogLevel /*level*/, std::string_view line) override { (text += line) += '\n'; }
  std::string text;
};

// Two ciphers joined in memory, which have exchanged a greeting if they could.
struct Link {
  Link(const Context& from, const Context& to, std::string_view host = "localhost")
      : client(from.Connect(host)), server(to.Accept()) {
    Settle();
    if (client_error.empty() && server_error.empty()) Send("hello");
  }
  void Send(const std::string& text) {
    ASSERT_TRUE(client->Seal(text, upward).ok());
    Settle();
  }
  void Settle() {
    const auto feed = [&](Cipher& side, std::string& in, std::string& out, std::string& error) {
      // In pieces that split records and their headers.
      const std::string bytes = std::exchange(in, "");
      for (std::size_t at = 0; error.empty() && at <= bytes.size(); at += 1001) {
        const Status status = side.Open(bytes.substr(at, 1001), received, out);
        if (!status.ok()) error = status.error().ToString();
      }
    };
    do {
      feed(*client, downward, upward, client_error);
      feed(*server, upward, downward, server_error);
    } while (!downward.empty());
  }
  [[nodiscard]] bool works() const { return received == "hello"; }

  std::unique_ptr<Cipher> client, server;
  std::string upward, downward, received, client_error, server_error;
};

class TlsTest : public testing::Test {
 protected:
  TlsTest() {
    for (const std::string& folder : {ours_, theirs_})
      EXPECT_TRUE(CreateAuthority(folder, 9000h).ok());
  }
  ~TlsTest() override { fs::remove_all(root_); }

  Options Holding(const std::string& name, Role role, Duration lifetime = 9000h,
                  const std::string& issuer = "") {
    const std::string folder = issuer.empty() ? ours_ : issuer;
    Holder holder{name, role, {}, lifetime};
    if (role != Role::kClient) holder.hosts = {"localhost", "127.0.0.1"};
    EXPECT_TRUE(Issue(folder, holder).ok());
    Options options;
    options.cert_file = folder + "/" + name + ".crt";
    options.key_file = folder + "/" + name + ".key";
    options.trusted_ca_file = ours_ + "/ca.crt";
    options.crl_file = ours_ + "/ca.crl";
    options.crl_may_be_absent = true;
    options.client_cert_auth = true;
    return options;
  }
  std::shared_ptr<Context> Load(Use use, Options options) {
    return Context::Load(use, std::move(options), log_).value();
  }
  std::shared_ptr<Context> Server() { return Load(Use::kServer, Holding("m1", Role::kMember)); }
  std::shared_ptr<Context> Client() { return Load(Use::kClient, Holding("app", Role::kClient)); }
  static void Write(const std::string& path, const std::string& text) {
    std::ofstream(path) << text;
  }

  std::string root_ = testing::TempDir() + "holdfast-tls-" + std::to_string(getpid());
  std::string ours_ = root_ + "/ours";
  std::string theirs_ = root_ + "/theirs";
  Lines log_;
};

TEST_F(TlsTest, CarriesBytesAndNamesTheCallerInBothVersions) {
  for (const Version version : {Version::kTls12, Version::kTls13}) {
    Options options = Holding("app", Role::kClient);
    options.min_version = options.max_version = version;
    Link link(*Load(Use::kClient, options), *Server(), "127.0.0.1");
    link.Send(std::string(100'000, 'x'));
    EXPECT_EQ(link.received, "hello" + std::string(100'000, 'x'));
    EXPECT_EQ(link.server->peer_name(), "app");
  }
  EXPECT_EQ(log_.text, "");
}

TEST_F(TlsTest, BothSidesNameTheCauseOfAFailedHandshake) {
  const auto both_say = [](const Link& link, const char* cause) {
    EXPECT_MENTIONS(link.client_error, cause);
    EXPECT_MENTIONS(link.server_error, cause);
    EXPECT_EQ(link.received, "");
  };
  const auto calling = [&](const Options& options) {
    return Link(*Load(Use::kClient, options), *Server());
  };
  const auto serving = [&](const Options& options) {
    return Link(*Client(), *Load(Use::kServer, options));
  };
  both_say(calling(Holding("app", Role::kClient, 9000h, theirs_)), "unknown CA");
  both_say(serving(Holding("m1", Role::kMember, 9000h, theirs_)), "unknown CA");
  both_say(calling(Holding("old", Role::kClient, -1h)), "expired");
  both_say(serving(Holding("old", Role::kMember, -1h)), "expired");
  both_say(Link(*Client(), *Server(), "elsewhere"), "wrong name");
  Options nameless;
  nameless.trusted_ca_file = ours_ + "/ca.crt";
  both_say(calling(nameless), "no certificate");
  nameless.max_version = Version::kTls12;
  both_say(calling(nameless), "no certificate");
  Options modern = Holding("m1", Role::kMember);
  modern.min_version = Version::kTls13;
  both_say(Link(*Load(Use::kClient, nameless), *Load(Use::kServer, modern)), "no TLS version");
}

TEST_F(TlsTest, PlainHttpIsAnsweredInPlainHttp) {
  std::string plain;
  std::string wire;
  const Status status = Server()->Accept()->Open("GET / HTTP/1.1\r\n\r\n", plain, wire);
  EXPECT_MENTIONS(status.error().detail, "plain HTTP on a TLS port");
  const std::string body = wire.substr(wire.find("\r\n\r\n") + 4);
  EXPECT_MENTIONS(body, "use https://");
  EXPECT_MENTIONS(wire, "Content-Length: " + std::to_string(body.size()) + "\r\n");
}

TEST_F(TlsTest, OnlyAMembersCertificatePassesAsAPeer) {
  const auto member = Load(Use::kPeer, Holding("m1", Role::kMember));
  EXPECT_TRUE(Link(*Load(Use::kPeer, Holding("m2", Role::kMember)), *member).works());
  EXPECT_TRUE(Link(*member, *member, "").works());
  EXPECT_FALSE(Link(*Client(), *Server(), "").works());
  for (const Role role : {Role::kClient, Role::kProxy}) {
    // Not even under a member's name.
    const auto other = Load(Use::kPeer, Holding("m3", role));
    EXPECT_MENTIONS(Link(*other, *member).server_error, "cannot be a peer");
    EXPECT_MENTIONS(Link(*member, *other, "").client_error, "wrong use");
  }
}

TEST_F(TlsTest, AllowedNamesAndHostsAdmitNobodyElse) {
  Options options = Holding("m1", Role::kMember);
  options.allowed_names = {"friend"};
  options.allowed_hosts = {"127.0.0.1"};
  const auto server = Load(Use::kServer, options);
  EXPECT_TRUE(Link(*Load(Use::kClient, Holding("friend", Role::kClient)), *server).works());
  EXPECT_TRUE(Link(*Load(Use::kClient, Holding("proxy", Role::kProxy)), *server).works());
  EXPECT_MENTIONS(Link(*Client(), *server).server_error, "none of the allowed names");
}

TEST_F(TlsTest, AnOptionalCertificateIsStillVerified) {
  Options options = Holding("m1", Role::kMember);
  options.client_cert_auth = false;
  const auto server = Load(Use::kServer, options);
  Options nameless;
  nameless.trusted_ca_file = options.trusted_ca_file;
  const Link link(*Load(Use::kClient, nameless), *server);
  EXPECT_TRUE(link.works());
  EXPECT_EQ(link.server->peer_name(), "");
  EXPECT_FALSE(
      Link(*Load(Use::kClient, Holding("root", Role::kClient, 9000h, theirs_)), *server).works());
}

TEST_F(TlsTest, RevokingANameEndsTheSessionsOfAllItsCertificatesAndNoOthers) {
  const auto server = Server();
  const Link first(*Client(), *server);
  const auto renewed = Client();
  const Link second(*renewed, *server);
  const Link other(*Load(Use::kClient, Holding("other", Role::kClient)), *server);
  ASSERT_TRUE(Revoke(ours_, "app").ok());
  Write(ours_ + "/m1.key", "");  // A bad key must not hold the revocation up.
  const std::uint64_t before = server->generation();
  server->Reload();
  EXPECT_GT(server->generation(), before);
  EXPECT_FALSE(first.server->Recheck().ok());
  EXPECT_FALSE(second.server->Recheck().ok());
  EXPECT_TRUE(other.server->Recheck().ok());
  EXPECT_MENTIONS(Link(*renewed, *server).client_error, "revoked");

  // Deleting the list revives nobody, and issuing again gives a new key.
  const std::string old_key = *ReadFile(ours_ + "/app.key");
  const auto successor = Client();
  EXPECT_NE(*ReadFile(ours_ + "/app.key"), old_key);
  fs::remove(ours_ + "/ca.crl");
  server->Reload();
  EXPECT_FALSE(Link(*renewed, *server).works());
  EXPECT_TRUE(Link(*successor, *server).works());
}

TEST_F(TlsTest, AHalfWrittenBundleKeepsTheOldOneAndSaysSoOnce) {
  const auto server = Server();
  const auto friendly = Client();
  const auto stranger = Load(Use::kClient, Holding("app", Role::kClient, 9000h, theirs_));
  const std::string theirs = *ReadFile(theirs_ + "/ca.crt");
  const std::string bundle = theirs + *ReadFile(ours_ + "/ca.crt");
  for (const std::size_t size : {theirs.size() + 8, theirs.size() + 100, bundle.size() - 3}) {
    Write(ours_ + "/ca.crt", bundle.substr(0, size));
    server->Reload();
    EXPECT_TRUE(Link(*friendly, *server).works()) << size;
    EXPECT_FALSE(Link(*stranger, *server).works()) << size;
  }
  EXPECT_EQ(log_.text, "TLS: " + Quoted(ours_ + "/ca.crt") +
                           " is damaged or half written; keeping the old one\n");
  Write(ours_ + "/ca.crt", bundle);
  server->Reload();
  EXPECT_TRUE(Link(*stranger, *server).works());
}

TEST_F(TlsTest, ACertificateIsTakenOnlyWithItsKeyAndWhileItIsValid) {
  const auto server = Server();
  const auto client = Client();
  const auto install = [&](const std::string& from, const char* to) {
    Write(ours_ + to, *ReadFile(from));
    server->Reload();
    return Link(*client, *server).client->peer_name();
  };
  const Options next = Holding("next", Role::kMember);
  EXPECT_EQ(install(next.cert_file, "/m1.crt"), "m1");
  EXPECT_MENTIONS(log_.text, "is not the key of");
  EXPECT_EQ(install(next.key_file, "/m1.key"), "next");
  EXPECT_EQ(install(Holding("next", Role::kMember, -1h).cert_file, "/m1.crt"), "next");
  EXPECT_MENTIONS(log_.text, "expired on");
}

TEST_F(TlsTest, AWorkingCertificateIsNeverSwappedForOneThatDoesLess) {
  const auto complaint = [&](Use use, const Holder& next, const std::string& issuer,
                             const std::vector<std::string>& own_hosts = {"localhost"}) {
    Options options = Holding("m1", Role::kMember);
    options.own_hosts = own_hosts;
    const auto context = Load(use, options);
    const std::string before = context->client_certificate();
    EXPECT_TRUE(Issue(issuer, next).ok());
    for (const char* kind : {".crt", ".key"})
      Write(ours_ + "/m1" + kind, *ReadFile(issuer + "/" + next.name + kind));
    context->Reload();
    const std::string said = context->report().not_reloaded;
    EXPECT_EQ(context->client_certificate() == before, !said.empty());
    return said;
  };
  const Holder client{"app", Role::kClient, {}};
  const Holder proxy{"proxy", Role::kProxy, {}};
  const Holder member{"m2", Role::kMember, {"localhost"}};
  const Holder moved{"m3", Role::kMember, {"elsewhere", "127.0.0.1"}};
  const Holder stranger{"m4", Role::kMember, {"elsewhere"}};
  EXPECT_MENTIONS(complaint(Use::kServer, client, ours_), "is not for servers");
  EXPECT_EQ(complaint(Use::kClient, client, ours_), "");
  EXPECT_MENTIONS(complaint(Use::kPeer, proxy, ours_), "cannot be a peer");
  EXPECT_MENTIONS(complaint(Use::kServer, moved, ours_), "not valid for \"localhost\"");
  EXPECT_EQ(complaint(Use::kServer, moved, ours_, {"0.0.0.0"}), "");
  EXPECT_MENTIONS(complaint(Use::kServer, stranger, ours_, {"0.0.0.0"}), "wrong name");
  for (const Use use : {Use::kServer, Use::kClient, Use::kPeer}) {
    EXPECT_EQ(complaint(use, member, ours_), "");
    EXPECT_MENTIONS(complaint(use, member, theirs_), "unknown CA");
  }
}

TEST_F(TlsTest, PeersTakeABundleWithoutTheirCaOnlyTogetherWithANewCertificate) {
  const auto peer = Load(Use::kPeer, Holding("m1", Role::kMember));
  const Link old(*peer, *peer);
  Holding("m1", Role::kMember, 9000h, theirs_);
  const auto install = [&](const char* name) { Write(ours_ + name, *ReadFile(theirs_ + name)); };
  install("/ca.crt");
  peer->Reload();
  EXPECT_MENTIONS(peer->report().not_reloaded, "unknown CA");
  EXPECT_TRUE(old.server->Recheck().ok());
  install("/m1.crt");
  install("/m1.key");
  peer->Reload();
  EXPECT_EQ(peer->report().not_reloaded, "");
  EXPECT_TRUE(Link(*peer, *peer).works());
  EXPECT_EQ(old.server->Recheck().error().code, Code::kUnavailable);
  EXPECT_EQ(old.client->Recheck().error().code, Code::kUnavailable);
}

TEST_F(TlsTest, ARenewalKeepsTheRoleTheHostsAndTheKeyEvenIfTheFilesHaveBeenMovedAway) {
  const std::vector<std::string> hosts{"*.example.com", "10.0.0.1", "::1"};
  const std::string stem = ours_ + "/node";
  for (const Role role : {Role::kMember, Role::kProxy}) {
    ASSERT_TRUE(Issue(ours_, {"node", role, hosts}).value().new_key);
    fs::rename(stem + ".key", root_ + "/moved.key");
    for (const bool without_certificate : {false, true}) {
      if (without_certificate) fs::remove(stem + ".crt");
      const Issued issued = Issue(ours_, {"node", {}, {}}).value();
      EXPECT_EQ(issued.role, role);
      EXPECT_EQ(issued.hosts, hosts);
      EXPECT_TRUE(ReadIdentity(stem + ".crt", root_ + "/moved.key").ok());
      EXPECT_FALSE(fs::exists(stem + ".key"));
    }
  }
  EXPECT_EQ(Issue(ours_, {"node", {}, {"other"}}).value().role, Role::kProxy);
  ASSERT_TRUE(Revoke(ours_, "node").ok());
  const Issued successor = Issue(ours_, {"node", {}, {}}).value();
  EXPECT_TRUE(successor.new_key && successor.role == Role::kProxy);
  EXPECT_EQ(successor.hosts, std::vector<std::string>{"other"});
}

TEST_F(TlsTest, ARenewalThatWouldChangeTheRoleOrLoseAKeyIsRefused) {
  const Options app = Holding("app", Role::kClient);
  EXPECT_MENTIONS(Issue(ours_, {"app", {}, {"host"}}).error().message, "give --role");
  Write(app.key_file, *ReadFile(Holding("other", Role::kClient).key_file));
  EXPECT_MENTIONS(Issue(ours_, {"app", {}, {}}).error().message, "give --new-key");
  EXPECT_TRUE(Issue(ours_, {"app", {}, {}, 1h, /*new_key=*/true}).ok());
  EXPECT_TRUE(ReadIdentity(app.cert_file, app.key_file).ok());
}

TEST_F(TlsTest, ACertificateNearItsEndWarnsOnce) {
  Load(Use::kServer, Holding("m1", Role::kMember, 24h * 29))->Reload();
  EXPECT_MENTIONS(log_.text, "the certificate of \"m1\"");
  EXPECT_MENTIONS(log_.text, " expires on ");
  EXPECT_EQ(log_.text.find('\n'), log_.text.size() - 1);
}

TEST_F(TlsTest, CipherSuitesAreHonoured) {
  const auto with = [&](Use use, const char* suite) {
    Options options = Holding("m1", Role::kMember);
    options.max_version = Version::kTls12;
    options.cipher_suites = {suite};
    return Context::Load(use, options, log_);
  };
  const auto server = with(Use::kServer, "TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305").value();
  EXPECT_TRUE(Link(*Client(), *server).works());
  const auto other = with(Use::kClient, "TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256").value();
  EXPECT_MENTIONS(Link(*other, *server).server_error, "no cipher suite in common");
  EXPECT_FALSE(with(Use::kServer, "TLS_RSA_WITH_NULL_SHA").ok());
  EXPECT_FALSE(with(Use::kServer, "ALL").ok());
}

TEST_F(TlsTest, CheckingCallersWithoutACaIsRefused) {
  Options options = Holding("m1", Role::kMember);
  options.trusted_ca_file.clear();
  EXPECT_MENTIONS(Context::Load(Use::kServer, options, log_).error().message, "needs a trusted CA");
}

TEST_F(TlsTest, AnAuthorityGuardsItsFolder) {
  EXPECT_EQ(CreateAuthority(ours_, 1h).error().code, Code::kAlreadyExists);
  for (const char* name : {"ca", "CA", "../x", "", ".hidden", "a b"}) {
    EXPECT_FALSE(Issue(ours_, {name, Role::kClient, {}, 1h}).ok()) << name;
  }
  EXPECT_FALSE(Issue(ours_, {"m1", Role::kMember, {"a,URI:b"}, 1h}).ok());
  EXPECT_FALSE(Issue(ours_, {"m1", Role::kMember, {"host:2379"}, 1h}).ok());
  EXPECT_EQ(fs::status(Holding("app", Role::kClient).key_file).permissions(),
            fs::perms::owner_read | fs::perms::owner_write);
}
}  // namespace
}  // namespace holdfast::tls
