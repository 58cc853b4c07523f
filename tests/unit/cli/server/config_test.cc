#include "cli/server/config.h"

#include <gtest/gtest.h>

#include "cli/server/settings.h"

namespace holdfast::cli {
namespace {
using Texts = std::vector<std::string>;

Host Here() {
  return {"here", [](const std::string& towards) { return "facing-" + towards; }};
}

Result<MemberConfig> Member(Texts flags) {
  return ReadMemberConfig(conf::Read(ServeTable(), {std::move(flags), {}, {}}).value(), Here());
}

Result<ProxyConfig> Proxy(Texts flags) {
  return ReadProxyConfig(conf::Read(ProxyTable(), {std::move(flags), {}, {}}).value(), Here());
}

TEST(ConfigTest, WithNoFlagsAMemberHasEtcdsAddressesAndEachModulesOwnDefaults) {
  const MemberConfig config = Member({}).value();
  const MemberOptions& member = config.runtime.member;
  EXPECT_EQ(config.runtime.data_dir, "default.etcd");
  EXPECT_EQ(member.client_urls, Texts{"http://localhost:2379"});
  EXPECT_EQ(member.peer_urls, Texts{"http://localhost:2380"});
  EXPECT_EQ(member.timing.election_floor, Duration{});
  EXPECT_EQ(member.disk_stall_limit, MemberOptions().disk_stall_limit);
  EXPECT_EQ(member.snapshot_bytes, MemberOptions().snapshot_bytes);
  EXPECT_EQ(config.server.quota_bytes, ServerOptions().quota_bytes);
  EXPECT_EQ(config.server.max_request_bytes, ServerOptions().max_request_bytes);
  EXPECT_EQ(config.gateway.max_concurrent_streams, GatewayOptions().max_concurrent_streams);
  EXPECT_EQ(Proxy({"--endpoints=a:1"})->proxy.cache_bytes, ProxyOptions().cache_bytes);
  EXPECT_FALSE(config.client_tls || config.peer_tls);
}

TEST(ConfigTest, AProxyDiscoversPlainTextEndpointsOnlyIfItIsToldTo) {
  const auto endpoints = [](Texts flags) -> std::string {
    Host host = Here();
    host.dns.srv = [](const std::string& name) {
      if (name == "_etcd-client-ssl._tcp.test") return std::vector<Url>{{false, false, "a", 1}};
      if (name == "_etcd-client._tcp.test") return std::vector<Url>{{false, false, "b", 2}};
      return std::vector<Url>();
    };
    flags.emplace_back("--discovery-srv=test");
    const auto config = ReadProxyConfig(conf::Read(ProxyTable(), {flags, {}, {}}).value(), host);
    if (!config.ok()) return "refused";
    std::string all;
    for (const Url& url : config->proxy.endpoints) all += url.ToString() + " ";
    return all;
  };
  EXPECT_EQ(endpoints({"--cacert=ca.crt"}), "https://a:1 ");
  EXPECT_EQ(endpoints({"--insecure-discovery"}), "https://a:1 http://b:2 ");
  EXPECT_EQ(endpoints({}), "refused");
  EXPECT_EQ(endpoints({"--insecure-discovery", "--endpoints=c:3"}), "refused");
  EXPECT_EQ(endpoints({"--insecure-discovery", "--discovery-srv-name=other"}), "refused");
}

TEST(ConfigTest, ALoginLastsAsItDoesInEtcd) {
  const auto life = [](Texts flags) {
    const ServerOptions server = Member(std::move(flags))->server;
    return std::pair(server.token_ttl / 1s, server.extend_logins);
  };
  EXPECT_EQ(life({}), std::pair(300L, true));
  EXPECT_EQ(life({"--auth-token-ttl=0"}), std::pair(300L, true));
  EXPECT_EQ(life({"--auth-token=simple,ttl=9s", "--auth-token-ttl=7"}), std::pair(7L, true));
  EXPECT_EQ(life({"--auth-token=jwt", "--auth-token-ttl=7"}), std::pair(300L, false));
  EXPECT_EQ(life({"--auth-token=jwt,priv-key=k,ttl=1m30s"}), std::pair(90L, false));
  for (const std::string bad : {"", "oauth", "jwt,ttl", "jwt,ttl=5", "jwt,ttl=0s", "jwt,a=1,a=1"}) {
    EXPECT_FALSE(Member({"--auth-token=" + bad}).ok()) << bad;
  }
}

TEST(ConfigTest, IoThreadsFollowTheCoresUnlessTheyAreGiven) {
  const auto threads = [](std::size_t cores, Texts flags) {
    Host host = Here();
    host.cores = cores;
    const auto values = conf::Read(ServeTable(), {std::move(flags), {}, {}}).value();
    return ReadMemberConfig(values, host)->gateway.io_threads;
  };
  EXPECT_EQ(threads(2, {}), 0);
  EXPECT_EQ(threads(4, {}), 2);
  EXPECT_EQ(threads(64, {}), 8);
  EXPECT_EQ(threads(64, {"--io-threads=0"}), 0);
  EXPECT_EQ(threads(1, {"--io-threads=3"}), 3);
}

TEST(ConfigTest, ARequestCannotBeAllowedToOutgrowAPeerFrame) {
  const MemberConfig config = Member({"--max-request-bytes=1GiB"}).value();
  EXPECT_EQ(config.server.max_request_bytes, 128 << 20);
  EXPECT_NE(config.warnings.at(0).find("lowered to 128MiB"), std::string::npos);
}

TEST(ConfigTest, AdvertisedUrlsComeFromTheInitialClusterOrTheHostsName) {
  const auto config = Member({"--name=b", "--listen-client-urls=http://0.0.0.0:1",
                              "--initial-cluster=a=http://a:2,b=http://b:2,b=http://b:3"});
  EXPECT_EQ(config->runtime.member.client_urls, Texts{"http://here:1"});
  EXPECT_EQ(config->runtime.member.peer_urls, (Texts{"http://b:2", "http://b:3"}));
  EXPECT_EQ(config->runtime.member.initial_cluster.size(), 2);
}

TEST(ConfigTest, AJoiningMemberFindsItsOwnNameAndAddressAndTendsTheCluster) {
  const MemberOptions member = Member({"--join=seed", "--tls=m"})->runtime.member;
  EXPECT_EQ(member.name, "here");
  EXPECT_EQ(member.peer_urls, Texts{"https://facing-seed:2380"});
  EXPECT_EQ(member.voters, 3);
  EXPECT_EQ(member.dead_member_timeout, 5min);
  EXPECT_FALSE(Member({})->runtime.member.self_managed());
}

TEST(ConfigTest, ACertificateAdmitsAPeerOnlyIfItIsVerifiedAndARuleNamesIt) {
  const auto admits = [](Texts flags) {
    return Member(std::move(flags))->runtime.member.peer_certificates_admit;
  };
  EXPECT_TRUE(admits({"--tls=m", "--peer-cert-allowed-cn=m"}));
  EXPECT_TRUE(admits({"--tls=m", "--peer-cert-allowed-hostname=m"}));
  EXPECT_FALSE(admits({"--tls=m"}));
  EXPECT_FALSE(admits({"--peer-auto-tls", "--peer-cert-allowed-cn=m"}));
  EXPECT_FALSE(
      admits({"--tls=m", "--peer-cert-allowed-cn=m", "--listen-peer-urls=https://a:1,http://a:2"}));
}

TEST(ConfigTest, RetentionIsHoursADurationOrRevisions) {
  EXPECT_EQ(Member({"--auto-compaction-retention=2"})->server.auto_compaction_period, 2h);
  EXPECT_EQ(Member({"--auto-compaction-retention=5m"})->server.auto_compaction_period, 5min);
  EXPECT_EQ(Member({"--auto-compaction-retention=9", "--auto-compaction-mode=revision"})
                ->server.auto_compaction_revisions,
            9);
}

TEST(ConfigTest, OneFlagGivesMutualTlsOnEveryLink) {
  const auto config = Member({"--tls=certs/m1"});
  EXPECT_EQ(config->runtime.member.client_urls, Texts{"https://localhost:2379"});
  EXPECT_EQ(config->runtime.member.peer_urls, Texts{"https://localhost:2380"});
  const auto proxy = Proxy({"--endpoints=a:1", "--tls=certs/m1.crt"});
  EXPECT_TRUE(proxy->proxy.endpoints[0].tls && proxy->gateway.listen_urls[0].tls);
  for (const auto& port : {config->client_tls, config->peer_tls, proxy->client_tls}) {
    EXPECT_EQ(port.value().options.key_file, "certs/m1.key");
    EXPECT_EQ(port->options.trusted_ca_file, "certs/ca.crt");
    EXPECT_TRUE(port->options.client_cert_auth && !port->options.ignore_names);
  }
}

TEST(ConfigTest, AsInEtcdATrustedCaDemandsACertificateButOnlyClientCertAuthMakesItAUser) {
  const auto config = Member({"--cert-file=c", "--key-file=k", "--trusted-ca-file=ca"});
  EXPECT_TRUE(config->client_tls->options.client_cert_auth);
  EXPECT_TRUE(config->client_tls->options.ignore_names);
  EXPECT_EQ(config->warnings.size(), 1);  // The peer port is open to all.
}

TEST(ConfigTest, OptionalClientCertificatesLeaveThePeerPortShut) {
  const auto config = Member({"--tls=m1", "--client-cert-optional"});
  EXPECT_FALSE(config->client_tls->options.client_cert_auth);
  EXPECT_TRUE(config->peer_tls->options.client_cert_auth);
}

TEST(ConfigTest, OnlyAMemberOfAClusterThatMovesToTlsMayHavePeerTlsAndAPlainPeerPort) {
  const Texts flags{"--peer-cert-file=c", "--peer-key-file=k", "--peer-trusted-ca-file=ca",
                    "--peer-cert-allowed-cn=m", "--listen-peer-urls=http://a:1"};
  EXPECT_FALSE(Member(flags).ok());
  Host used = Here();
  used.has_data = [](const std::string& data_dir) { return data_dir == "default.etcd"; };
  Texts beside_tls = flags;
  beside_tls.emplace_back("--initial-cluster=default=http://a:1,b=https://b:1");
  for (const auto& config :
       {ReadMemberConfig(conf::Read(ServeTable(), {flags, {}, {}}).value(), used),
        Member(beside_tls)}) {
    EXPECT_TRUE(config.value().peer_tls);
    EXPECT_FALSE(config->runtime.member.peer_certificates_admit);
    EXPECT_EQ(config->warnings.size(), 1);
  }
}

TEST(ConfigTest, AProxyMayServePlainTextOverAnEncryptedUpstream) {
  const auto config = Proxy({"--endpoints=a:1", "--tls=p", "--listen-addr=http://127.0.0.1:2"});
  EXPECT_FALSE(config->client_tls);
  EXPECT_TRUE(config->upstream_tls && config->proxy.endpoints[0].tls);
}

TEST(ConfigTest, AProxyWithACertificateGuardsAListenerThatDemandsNone) {
  const auto guards = [](Texts flags) {
    flags.emplace_back("--endpoints=a:1");
    return Proxy(std::move(flags))->proxy.guard_listener;
  };
  EXPECT_TRUE(guards({"--cacert=ca", "--cert=c", "--key=k"}));
  EXPECT_TRUE(guards({"--cert=c", "--key=k", "--auto-tls"}));
  EXPECT_TRUE(guards({"--tls=p", "--client-cert-optional"}));
  EXPECT_TRUE(guards({"--tls=p", "--listen-addr=unix:///p"}));
  EXPECT_TRUE(guards({"--tls=p", "--listen-addr=https://b:1,http://b:2"}));
  EXPECT_FALSE(guards({"--tls=p", "--listen-metrics-urls=http://b:2"}));
  EXPECT_FALSE(guards({"--cacert=ca"}));
  EXPECT_FALSE(guards({"--cert=c", "--key=k", "--allow-open-listener"}));
}

TEST(ConfigTest, SettingsThatContradictEachOtherAreRefused) {
  for (const Texts& flags :
       std::vector<Texts>{{"--client-cert-auth"},
                          {"--peer-cert-allowed-cn=a"},
                          {"--listen-client-urls=https://a:1"},
                          {"--tls=m1", "--listen-peer-urls=http://a:1"},
                          {"--cert-file=c", "--key-file=k", "--listen-client-urls=http://a:1"},
                          {"--fixed-timeouts"},
                          {"--heartbeat-interval=100", "--election-timeout=499"},
                          {"--initial-cluster=http://a:1"},
                          {"--initial-cluster=a=http://a:1,b=http://a:1"},
                          {"--auto-compaction-mode=revision", "--auto-compaction-retention=5m"},
                          {"--backup-keep=3"},
                          {"--bootstrap", "--initial-cluster=a=http://a:1"}}) {
    EXPECT_FALSE(Member(flags).ok()) << flags.back();
  }
  EXPECT_FALSE(Proxy({}).ok());
  EXPECT_FALSE(Proxy({"--endpoints=127.0.0.1:2379"}).ok());
}

TEST(ConfigTest, TheExampleFilesAreValid) {
  EXPECT_EQ(Member({"--config-file=conf/examples/member.yaml"})->warnings, Texts{});
  EXPECT_EQ(Proxy({"--config-file=conf/examples/proxy.yaml"})->warnings, Texts{});
}

}  // namespace
}  // namespace holdfast::cli
