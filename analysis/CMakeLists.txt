add_library(uctrace_analysis STATIC
  callers.cc caveats.cc diagnosis.cc event_filter.cc finding.cc names.cc stack_groups.cc
  clocks/clocks.cc clocks/fit.cc clocks/host_clock.cc clocks/message_pairs.cc clocks/order_graph.cc
  clocks/synchronizing_collectives.cc
  findings/absent_rank.cc findings/backlog.cc findings/collective_counts.cc
  findings/collective_mismatch.cc findings/crash.cc findings/deadlock.cc findings/distant_adapter.cc
  findings/early_exit.cc findings/error_exit.cc findings/evidence.cc findings/extra_time.cc
  findings/failed_call.cc findings/leftover_collective.cc findings/slowdown.cc findings/unsafe_send.cc
  findings/gpu_error.cc findings/gpu_staging.cc findings/handle_leak.cc findings/handled_error.cc
  findings/healthy.cc findings/idle_gpu.cc findings/inconclusive.cc findings/killed.cc
  findings/last_words.cc findings/late_neighbour.cc findings/late_rank.cc
  findings/hot_call.cc findings/type_mismatch.cc findings/launcher_mismatch.cc findings/mpi_error.cc
  findings/output_lines.cc findings/process_evidence.cc findings/serialization.cc
  findings/settings_differ.cc findings/shared_core.cc findings/silent_host.cc findings/slow_transport.cc
  findings/ucx_errors.cc findings/ucx_unused.cc findings/unmatched_message.cc
  findings/unreachable.cc findings/wording.cc
  link/exchanges.cc link/gpu_flows.cc link/gpu_other_ends.cc link/links.cc link/messages.cc link/protocols.cc
  state/activity.cc state/comms.cc state/disagreements.cc state/ends.cc state/epochs.cc
  state/frames.cc state/group_nodes.cc state/message_matcher.cc state/needs.cc state/operation.cc state/outlook.cc
  state/receive_counts.cc state/rewind.cc state/roster.cc state/stall.cc state/wait_graph.cc
  state/broken_paths.cc state/fabric_errors.cc state/path_ends.cc
  state/lost_evidence.cc state/unreceived_tags.cc state/waits.cc
  totals/cpus.cc totals/gpu_traffic.cc totals/gpus.cc totals/label_totals.cc totals/pace.cc
  totals/profile.cc totals/site_totals.cc totals/statistics.cc totals/time_use.cc
  totals/timeline.cc totals/unreceived.cc)
target_link_libraries(uctrace_analysis PUBLIC uctrace_model fmt::fmt)
