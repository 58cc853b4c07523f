# Proxies in the simulator.
add_library(holdfast_sim_proxy STATIC proxy/fleet.cc proxy/wire.cc proxy/client.cc
  proxy/outsider.cc)
target_link_libraries(holdfast_sim_proxy PUBLIC holdfast_sim holdfast_proxy_service)

add_library(simulate_proxies_main OBJECT proxy/main.cc proxy/checks.cc)
target_link_libraries(simulate_proxies_main PUBLIC holdfast_sim_proxy ${allocator})
add_executable(simulate_proxies)
target_link_libraries(simulate_proxies PRIVATE simulate_proxies_main)
seed_tests(simulate_proxies 45 15)

add_library(freshness_scenarios OBJECT proxy/freshness_test.cc)
target_compile_options(freshness_scenarios PRIVATE -O0)
target_link_libraries(freshness_scenarios PUBLIC holdfast_sim_proxy GTest::gtest_main)

add_executable(sim_proxy_test proxy/serving_test.cc proxy/failover_test.cc proxy/access_test.cc
  proxy/large_range_test.cc proxy/succession_test.cc proxy/zones_test.cc)
target_link_libraries(sim_proxy_test PRIVATE freshness_scenarios holdfast_sim_proxy GTest::gtest_main)
add_test(NAME sim_proxy COMMAND sim_proxy_test --gtest_brief=1)

target_compile_options(holdfast_sim_proxy PRIVATE -O1)
target_compile_options(simulate_proxies_main PRIVATE -O1)
target_compile_options(sim_proxy_test PRIVATE -O0)

planted_bug(planted_proxy_stale_read proxy/upstream/read_index_batcher.cc
  "wanted_ = sent_ + 1" "wanted_ = settled_ + 1" "a stale answer" simulate_proxies_main 1 400)
planted_bug(planted_proxy_age_from_the_answer proxy/upstream/read_index_batcher.cc
  "unsettled_[passed - settled_ - 1]" "env_.boot_clock()" "older than max_stale" freshness_scenarios
  --gtest_filter=*TheAgeCounts*)
planted_bug(planted_age_by_the_monotonic_clock proxy/upstream/read_index_batcher.cc
  "env_.boot_clock()" "BootTime(env_.now().time_since_epoch())"
  "older than max_stale" freshness_scenarios --gtest_filter=*Suspend*)
planted_bug(planted_proxy_ignores_unauthenticated proxy/upstream/callers.cc
  "  Caller& caller = *it->second;"
  "  if (Code(grant.refusal().code()) == Code::kUnauthenticated && it->second->identity) return false;\n  Caller& caller = *it->second;"
  "a revoked token still reads" simulate_proxies_main 1 400)
