find_package(CLI11 REQUIRED)

# What every command is written with.
add_library(uctrace_cli STATIC command.cc json_writer.cc output.cc progress_bar.cc table.cc)
target_link_libraries(uctrace_cli PUBLIC uctrace_model fmt::fmt
                                  PRIVATE uctrace_os uctrace_config nlohmann_json::nlohmann_json)

# What the commands that talk to daemons share.
add_library(uctrace_cli_live STATIC live/daemon_client.cc live/daemons.cc live/live_jobs.cc
                                    live/next_command.cc live/node_settings.cc)
target_link_libraries(uctrace_cli_live PUBLIC uctrace_cli uctrace_config uctrace_os uctrace_proto
                                              uctrace_store)
target_compile_options(uctrace_cli_live PRIVATE -Og)  # It only waits for others.

# What Slurm and its epilog know of a job.
add_library(uctrace_cli_slurm STATIC slurm/job_nodes.cc slurm/notes.cc slurm/tool.cc)
target_link_libraries(uctrace_cli_slurm PUBLIC uctrace_cli_live)
target_compile_options(uctrace_cli_slurm PRIVATE -Og)

# What the commands that read event directories share.
add_library(uctrace_cli_reading STATIC caveat_report.cc filter_options.cc job_history.cc
                                       job_selection.cc job_summary.cc)
target_sources(uctrace_cli_reading PRIVATE gap_report.cc merged_history.cc)
target_link_libraries(uctrace_cli_reading PUBLIC uctrace_cli_live uctrace_analysis uctrace_store)
target_link_libraries(uctrace_cli_reading PUBLIC uctrace_cli_slurm)

# Asking other nodes.
add_library(uctrace_host_list STATIC remote/host_list.cc)
target_link_libraries(uctrace_host_list PUBLIC uctrace_config uctrace_os fmt::fmt)
add_library(uctrace_cli_remote STATIC
  commands/fetch.cc remote/access.cc remote/cluster.cc remote/incoming_dump.cc remote/job_search.cc
  remote/node_client.cc remote/process_search.cc remote/remote_job.cc remote/transfer.cc)
target_link_libraries(uctrace_cli_remote PUBLIC uctrace_cli_reading uctrace_host_list
                                                uctrace_remote_proto)
# The time goes to libraries and to waiting.
target_compile_options(uctrace_host_list PRIVATE -Og)
target_compile_options(uctrace_cli_remote PRIVATE -Og)

# Man pages and completion. It runs once, during the build.
add_library(uctrace_cli_manual STATIC manual/completion.cc manual/man_pages.cc manual/manual.cc)
target_link_libraries(uctrace_cli_manual PUBLIC uctrace_cli)
target_compile_options(uctrace_cli_manual PRIVATE -Og)

pkg_check_modules(ARCHIVE REQUIRED IMPORTED_TARGET libarchive)
add_library(uctrace_cli_bundle OBJECT bundle/archive.cc bundle/dumps.cc bundle/texts.cc
                                      commands/bundle.cc)
target_link_libraries(uctrace_cli_bundle PUBLIC uctrace_cli_reading PkgConfig::ARCHIVE)
target_compile_options(uctrace_cli_bundle PRIVATE -Og)  # The time goes to compression.

add_library(uctrace_cli_report OBJECT commands/report.cc)
target_link_libraries(uctrace_cli_report PUBLIC uctrace_cli_reading uctrace_report)
target_compile_options(uctrace_cli_report PRIVATE -Og)  # The time goes to the library.

add_library(uctrace_cli_doctor OBJECT
  commands/doctor.cc doctor/installation.cc doctor/machine.cc doctor/recording.cc
  doctor/sample_job.cc doctor/sample_rank.cc doctor/settings.cc doctor/work_paths.cc)
target_sources(uctrace_cli_doctor PRIVATE doctor/gpus.cc)
set_source_files_properties(doctor/gpus.cc PROPERTIES
  COMPILE_DEFINITIONS UCTRACE_HAS_CUDA=$<IF:$<BOOL:${UCTRACE_CUDA_INCLUDE}>,true,false>)
target_include_directories(uctrace_cli_doctor SYSTEM PRIVATE ${UCX_INCLUDE_DIR})
target_link_libraries(uctrace_cli_doctor PUBLIC uctrace_cli_live uctrace_cli_slurm ${CMAKE_DL_LIBS})
target_compile_options(uctrace_cli_doctor PRIVATE -Og)  # It only waits for others.

add_library(uctrace_cli_export OBJECT commands/export.cc)
target_link_libraries(uctrace_cli_export PUBLIC uctrace_cli_reading uctrace_export)
target_compile_options(uctrace_cli_export PRIVATE -Og)  # The time goes to the formats.

add_library(uctrace_cli_epilog OBJECT commands/slurm_epilog.cc slurm/verdict.cc)
target_link_libraries(uctrace_cli_epilog PUBLIC uctrace_cli_reading nlohmann_json::nlohmann_json)
target_compile_options(uctrace_cli_epilog PRIVATE -Og)  # It only waits for others.

pkg_check_modules(NCURSES REQUIRED ncursesw)
add_library(uctrace_cli_processes OBJECT commands/ps.cc commands/top.cc top/frame.cc top/meter.cc
                                         top/screen.cc views/processes.cc)
target_link_libraries(uctrace_cli_processes PUBLIC uctrace_cli_remote ${NCURSES_LINK_LIBRARIES})
target_compile_options(uctrace_cli_processes PRIVATE -Og)  # It only waits for others.

add_library(uctrace_cli_diff OBJECT commands/diff.cc views/diff_json.cc views/diff_text.cc)
target_link_libraries(uctrace_cli_diff PUBLIC uctrace_cli_reading)
target_compile_options(uctrace_cli_diff PRIVATE -Og)  # It only prints a few rows.

add_executable(uctrace-ctl
  commands.cc
  commands/diagnose.cc
  commands/dump.cc
  commands/events.cc
  commands/list.cc
  commands/prune.cc
  commands/run.cc
  commands/stack.cc
  commands/stats.cc
  run/child.cc
  run/environment.cc
  run/session.cc
  run/summary.cc
  run/work_path_check.cc
  stack_symbols.cc
  views/annotations_json.cc
  views/annotations_text.cc
  views/clocks.cc
  views/diagnosis_json.cc
  views/diagnosis_text.cc
  views/events_json.cc
  views/events_text.cc
  views/gpus.cc
  views/stack_json.cc
  views/stack_text.cc
  views/stats_json.cc
  views/stats_text.cc
  main.cc  # Last, or all code would get its unoptimised copies of std::string's functions.
)
target_link_libraries(uctrace-ctl PRIVATE uctrace_cli_reading uctrace_symbols CLI11::CLI11)
target_link_libraries(uctrace-ctl PRIVATE uctrace_cli_report)
target_link_libraries(uctrace-ctl PRIVATE uctrace_cli_bundle uctrace_cli_doctor uctrace_cli_epilog)
target_link_libraries(uctrace-ctl PRIVATE uctrace_aging uctrace_cli_manual uctrace_cli_remote)
target_link_libraries(uctrace-ctl PRIVATE uctrace_cli_export)
target_link_libraries(uctrace-ctl PRIVATE uctrace_cli_diff uctrace_cli_processes)
add_dependencies(uctrace-ctl uctrace uctraced)  # `run` starts them.
set_property(SOURCE run/environment.cc PROPERTY COMPILE_DEFINITIONS
             UCTRACE_LIBRARY_ARCHITECTURE="${CMAKE_LIBRARY_ARCHITECTURE}")
set_property(SOURCE commands/dump.cc commands/prune.cc commands/run.cc
                    run/session.cc run/summary.cc PROPERTY COMPILE_OPTIONS -Og)
# Parsing a command line takes no time, but optimising CLI11 does.
set_source_files_properties(main.cc PROPERTIES COMPILE_OPTIONS -O0)
