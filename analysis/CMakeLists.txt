add_library(uctrace_analysis STATIC
  caveats.cc
  diagnosis.cc
  event_filter.cc
  finding.cc
  links.cc
  names.cc
  stack_groups.cc
  statistics.cc
  timeline.cc
)
target_sources(uctrace_analysis PRIVATE
  findings/backlog.cc
  findings/handle_leak.cc
  findings/late_rank.cc
  findings/serialization.cc
  findings/settings_differ.cc
  findings/shared_core.cc
  findings/slow_transport.cc
  findings/ucx_unused.cc
  findings/unmatched_message.cc
  measures/time_use.cc
  measures/unreceived.cc
  measures/wording.cc
)
target_link_libraries(uctrace_analysis PUBLIC uctrace_model fmt::fmt)
