# Bugs at the edges of a cluster's life, which random seeds must find.
planted_bug(planted_second_cluster core/cluster/bootstrap.cc
  "(ping.token() == 0 || ping.token() == request().token())" "(founders_.size() == 1)"
  "founded a second cluster" simulate_main 1 1000)
planted_bug(planted_answer_before_catching_up core/cluster/lifecycle.cc
  "if (!caught_up_) return {kCatchingUp" "if (false) return {kCatchingUp"
  "a stale answer|an unauthorized" simulate_main 1 1000)
planted_bug(planted_learner_listed_as_voter core/cluster/cluster_calls.cc
  "set_islearner(info.learner)" "set_islearner(info.learner && !info.joining)"
  "as a voter" simulate_main 1 1000)
planted_bug(planted_progress_goes_back core/watch/stream.cc
  "hub_->dispatched < awaited_" "false" "progress went back" simulate_main 1 1000)
planted_bug(planted_lease_clock_runs_in_a_stall core/raft/replicated_clock.cc
  "if (now_ > overdue)" "if (false)" "nothing could commit" simulate_main 1 1000)
# Only about one seed in 600 shows this, so the search begins near one that does.
planted_bug(planted_late_renewal_with_full_ttl core/server/handlers/keep_alives.cc
  "TtlToAnswer(renewed.value_or(0), elapsed, repeated)" "renewed.value_or(0)"
  "ended early" simulate_main 940 1000)
planted_bug(planted_membership_call_without_read_index core/server/handlers/membership_calls.cc
  "context.authorizer.AfterReadIndex(std::move(request), serve)" "serve(std::move(request))"
  "an unauthorized Member" simulate_main 1 1000)
planted_bug(planted_rename_not_synced core/storage/files.cc
  "return files.SyncNames();" "return {};" "is lost|cannot start|two leaders|commits nothing"
  simulate_main 1 1000)

# Bugs that take a scripted order of events.
add_library(commit_rule_scenario OBJECT scenarios/commit_rule_test.cc)
add_library(mixed_versions_scenario OBJECT scenarios/mixed_versions_test.cc)
add_library(large_requests_scenario OBJECT scenarios/large_requests_test.cc)
foreach(scenario commit_rule_scenario mixed_versions_scenario large_requests_scenario)
  target_compile_options(${scenario} PRIVATE -O0)
  target_link_libraries(${scenario} PUBLIC holdfast_sim GTest::gtest_main)
endforeach()
planted_bug(planted_commit_by_counting core/raft/commit_rule.cc
  "if (held >= leader.term_start_index) " "" "is lost" commit_rule_scenario)
planted_bug(planted_repair_across_versions core/integrity/corruption_checker.cc
  "== own || !one_version)" "== own)" "repaired across versions" mixed_versions_scenario)
planted_bug(planted_revoke_in_one_turn core/state/store/deletion.cc
  "count > store.slice_keys" "false" "handled [0-9]+ records" large_requests_scenario
  --gtest_filter=*Revoke)

# The real directory, which the fake disk stands for.
add_library(real_disk_main OBJECT real_disk/sync_test.cc)
target_compile_options(real_disk_main PRIVATE -O0)
target_link_libraries(real_disk_main PUBLIC holdfast_storage GTest::gtest_main)
target_link_options(real_disk_main INTERFACE LINKER:--wrap=fsync,--wrap=fdatasync)
add_executable(real_disk_test ${PROJECT_SOURCE_DIR}/core/runtime/directory.cc)
target_compile_options(real_disk_test PRIVATE -O0)
target_link_libraries(real_disk_test PRIVATE real_disk_main)
add_test(NAME real_disk COMMAND real_disk_test --gtest_brief=1)
planted_bug(planted_directory_sync_does_nothing core/runtime/directory.cc
  "Synced(::fsync, descriptor_.get(), \"the directory\")" "{}" "the directory is not synced"
  real_disk_main)
