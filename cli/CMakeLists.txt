find_package(CLI11 REQUIRED)

# What every command is written with.
add_library(uctrace_cli STATIC command.cc json_writer.cc output.cc table.cc)
target_link_libraries(uctrace_cli PUBLIC uctrace_model fmt::fmt
                                  PRIVATE nlohmann_json::nlohmann_json)

# What the commands that read event directories share.
add_library(uctrace_cli_reading STATIC caveat_report.cc filter_options.cc job_selection.cc
                                       job_summary.cc)
target_link_libraries(uctrace_cli_reading PUBLIC uctrace_cli uctrace_analysis uctrace_store)

add_executable(uctrace-ctl
  main.cc
  commands.cc
  commands/diagnose.cc
  commands/events.cc
  commands/list.cc
  commands/stack.cc
  commands/stats.cc
  views/diagnosis_json.cc
  views/diagnosis_text.cc
  views/events_json.cc
  views/events_text.cc
  views/stack_json.cc
  views/stack_text.cc
  views/stats_json.cc
  views/stats_text.cc
)
target_link_libraries(uctrace-ctl PRIVATE uctrace_cli_reading uctrace_symbols CLI11::CLI11)
# Parsing a command line takes no time, but optimising CLI11 does.
set_source_files_properties(main.cc PROPERTIES COMPILE_OPTIONS -O0)
