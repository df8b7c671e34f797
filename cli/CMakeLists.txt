find_package(CLI11 REQUIRED)
pkg_check_modules(NCURSES REQUIRED ncursesw)

# What every command is written with.
add_library(uctrace_cli STATIC command.cc print/json_writer.cc print/output.cc print/progress_bar.cc print/table.cc)
target_link_libraries(uctrace_cli PUBLIC uctrace_model fmt::fmt
                                  PRIVATE uctrace_os uctrace_config nlohmann_json::nlohmann_json)

# What prints a row for each event or rank.
add_library(uctrace_cli_views OBJECT
  commands/events.cc options/filter_options.cc options/job_selection.cc
  views/annotations_json.cc views/annotations_text.cc views/caveat_report.cc views/clocks.cc
  views/diagnosis_json.cc views/diagnosis_text.cc views/diff_json.cc views/diff_text.cc
  views/events_json.cc views/events_text.cc views/gap_report.cc views/gpus.cc views/job_summary.cc
  views/next_command.cc views/processes.cc views/stack_json.cc views/stack_symbols.cc
  views/stack_text.cc views/stats_json.cc views/stats_text.cc)
target_link_libraries(uctrace_cli_views PUBLIC uctrace_cli uctrace_jobs)

# The rest mostly waits for libraries and daemons.
add_library(uctrace_cli_commands OBJECT
  commands.cc
  bundle/archive.cc bundle/dumps.cc bundle/texts.cc
  certificates/authority.cc
  commands/bundle.cc commands/certificates.cc commands/diagnose.cc commands/diff.cc commands/doctor.cc commands/dump.cc
  commands/export.cc commands/fetch.cc commands/list.cc commands/prune.cc commands/ps.cc
  commands/report.cc commands/run.cc commands/slurm_epilog.cc commands/stack.cc commands/stats.cc
  commands/summary.cc commands/top.cc
  doctor/container.cc doctor/gpus.cc doctor/installation.cc doctor/machine.cc doctor/recording.cc doctor/sample_job.cc
  doctor/sample_rank.cc doctor/settings.cc doctor/work_paths.cc
  judge/judge.cc judge/tell.cc
  manual/completion.cc manual/man_pages.cc manual/manual.cc
  run/child.cc run/environment.cc run/session.cc run/summary.cc run/verdict_hook.cc
  slurm/verdict.cc
  top/frame.cc top/meter.cc top/screen.cc)
target_include_directories(uctrace_cli_commands SYSTEM PRIVATE ${UCX_INCLUDE_DIR})
target_link_libraries(uctrace_cli_commands PUBLIC
  uctrace_aging uctrace_cli uctrace_export uctrace_jobs uctrace_report
  ${NCURSES_LINK_LIBRARIES} ${CMAKE_DL_LIBS})
target_compile_options(uctrace_cli_commands PRIVATE -Og)
target_compile_definitions(uctrace_cli_commands PRIVATE
  UCTRACE_HAS_CUDA=$<IF:$<BOOL:${UCTRACE_CUDA_INCLUDE}>,true,false>
  UCTRACE_LIBRARY_ARCHITECTURE="${CMAKE_LIBRARY_ARCHITECTURE}")

# Parsing a command line takes no time, but optimising CLI11 does. As a library it is linked after
# the views and the store, or all code would get its unoptimised copies of std::string's functions.
add_library(uctrace_cli_main STATIC main.cc)
target_link_libraries(uctrace_cli_main PRIVATE uctrace_cli CLI11::CLI11)
set_source_files_properties(main.cc PROPERTIES COMPILE_OPTIONS -O0)

add_executable(uctrace-ctl $<TARGET_OBJECTS:uctrace_store> $<TARGET_OBJECTS:uctrace_cli_views>)
target_link_libraries(uctrace-ctl PRIVATE uctrace_cli_main uctrace_cli_commands)
add_dependencies(uctrace-ctl uctrace uctraced)  # `run` starts them.
