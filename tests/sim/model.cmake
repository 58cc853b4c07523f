# The exhaustive search over small clusters of the real Raft, and bugs that it must catch.
add_library(raft_model_main OBJECT model/hosts.cc model/main.cc model/node.cc model/search.cc)
target_link_libraries(raft_model_main PUBLIC holdfast_raft)
add_executable(raft_model)
target_link_libraries(raft_model PRIVATE raft_model_main)
add_test(NAME raft_model COMMAND raft_model)

planted_bug(planted_model_read_at_commit_index core/raft/early_commit.cc
  "return std::max(committed_, leader.announced);" "return committed_;" "a stale read"
  raft_model_main)
planted_bug(planted_model_announce_before_sync core/raft/early_commit.cc
  "std::min(synced_, progress.next - 1)" "progress.next - 1" "is lost" raft_model_main)
planted_bug(planted_model_restart_forgotten core/raft/early_commit.cc
  "std::max(found->second.match, found->second.earlier_runs_end)" "found->second.match"
  "a stale read" raft_model_main)
planted_bug(planted_model_read_unconfirmed core/raft/quorum_read.cc
  "read.id > confirmed || " "" "a stale read" raft_model_main)
