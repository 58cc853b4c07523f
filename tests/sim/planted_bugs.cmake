# Bugs in Raft and in the code around it, which the simulator must catch.
planted_bug(planted_answer_before_sync core/raft/raft.cc
  "  written_ = log_.last_index();\n  return ready" "  synced_ = written_ = log_.last_index();\n  return ready"
  "is lost" simulate_main 1 400)
planted_bug(planted_read_joins_barrier core/replication/read_index_batcher.cc
  "  gathering_.push_back(std::move(done));"
  "  (groups_.empty() ? gathering_ : groups_.back().readers).push_back(std::move(done));"
  "a stale answer|revoked token" simulate_main 1 400)
planted_bug(planted_read_at_commit_index core/raft/early_commit.cc
  "return std::max(committed_, leader.announced);" "return committed_;"
  "a stale answer|revoked token" simulate_main 1 400)
planted_bug(planted_apply_twice core/replication/proposal_deduper.cc
  "if (origin.incarnation == sender.incarnation)" "if (origin.incarnation == 0)" "applied twice" simulate_main 1 400)
add_library(wipe_story OBJECT scenarios/wipe_test.cc)
target_compile_options(wipe_story PRIVATE -O0)
target_link_libraries(wipe_story PUBLIC holdfast_sim GTest::gtest_main)
planted_bug(planted_wipe_and_vote core/cluster/peer_admission.cc
  "directory, &MemberInfo::data_dir_id)" "ToList(request.peer_urls()), &MemberInfo::peer_urls)"
  "is lost" wipe_story)
