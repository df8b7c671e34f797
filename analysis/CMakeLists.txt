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
target_link_libraries(uctrace_analysis PUBLIC uctrace_model fmt::fmt)
